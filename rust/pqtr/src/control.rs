//! Threads, interruption and progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::chain::Tasks;
use crate::error::{Error, Result};

/// Below this many floating-point operations, waking a thread costs more than it saves.
const MIN_PARALLEL_WORK: usize = 1 << 20;

/// How a call runs. It never changes the result.
///
/// By default work spreads over the caller's rayon pool; use
/// [`ThreadPool::install`](rayon::ThreadPool::install) to choose the number of threads. Build it
/// with `..Control::default()`, since it may gain fields.
#[derive(Clone, Debug, Default)]
pub struct Control {
    /// Stay on the calling thread, and touch no pool.
    pub serial: bool,
    /// Set this flag from another thread to end the call with [`Error::Interrupted`].
    pub stop: Option<Arc<AtomicBool>>,
    /// Where a long call counts its steps, for another thread to read.
    pub progress: Option<Arc<Progress>>,
}

/// How far a call has come.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicUsize,
    total: AtomicUsize,
}

impl Progress {
    /// The steps done and the steps in all, which is 0 until the call knows.
    pub fn steps(&self) -> (usize, usize) {
        (self.done.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed))
    }
}

impl Control {
    /// Says that this many steps are to come.
    pub(crate) fn expect(&self, steps: usize) {
        self.progress.iter().for_each(|p| _ = p.total.fetch_add(steps, Ordering::Relaxed));
    }

    pub(crate) fn advance(&self, steps: usize) {
        self.progress.iter().for_each(|p| _ = p.done.fetch_add(steps, Ordering::Relaxed));
    }

    pub(crate) fn check(&self) -> Result<()> {
        match &self.stop {
            Some(stop) if stop.load(Ordering::Relaxed) => Err(Error::Interrupted),
            _ => Ok(()),
        }
    }

    /// The control for a step of about `work` floating-point operations.
    pub(crate) fn for_work(&self, work: usize) -> Self {
        Self { serial: self.serial || work < MIN_PARALLEL_WORK, ..self.clone() }
    }

    /// The control for whole fits to so many `values`, which run side by side only if they are small.
    pub(crate) fn side_by_side(&self, values: usize) -> Self {
        Self { serial: self.serial || values > 1 << 22, ..self.clone() }
    }

    /// For the inner calls of one that counts its own steps.
    pub(crate) fn without_progress(&self) -> Self {
        Self { progress: None, ..self.clone() }
    }

    pub(crate) fn threads(&self) -> usize {
        if self.serial { 1 } else { rayon::current_num_threads() }
    }

    /// Moves into the pool once, so that the steps of `job` do not each wait for a thread to wake.
    pub(crate) fn enter<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        if self.serial { job() } else { rayon::scope(|_| job()) }
    }

    pub(crate) fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> Result<A> + Send,
        second: impl FnOnce() -> Result<B> + Send,
    ) -> Result<(A, B)> {
        let tasks = Tasks::default();
        let (a, b) = if self.serial {
            (first(), second())
        } else {
            rayon::join(|| tasks.run(first), || tasks.run(second))
        };
        Ok((a?, b?))
    }

    /// As [`map`](Self::map), for a job that cannot fail and gives nothing.
    pub(crate) fn each<I: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        job: impl Fn(I) + Sync,
    ) -> Result<()> {
        let done = self.map(items, |item| {
            job(item);
            Ok(())
        });
        done.map(drop)
    }

    /// Runs `job` on each item. The error returned is the first in order, on any thread count.
    pub(crate) fn map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        job: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let checked = |item| self.check().and_then(|()| job(item));
        if self.serial {
            return items.into_iter().map(checked).collect();
        }
        let (items, tasks): (Vec<I>, _) = (items.into_iter().collect(), Tasks::default());
        let results: Vec<_> =
            items.into_par_iter().with_max_len(1).map(|item| tasks.run(|| checked(item))).collect();
        results.into_iter().collect()
    }
}
