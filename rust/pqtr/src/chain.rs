//! The longest chain of a call's tasks, which bounds its gain from any number of cores.
//!
//! With the feature `chain`, run a call in a pool of one thread. Its time less [`spared`] is that chain.

#[cfg(feature = "chain")]
use std::{cell::Cell, time::Duration, time::Instant};

#[cfg(feature = "chain")]
thread_local! {
    static SPARED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// The time that this thread has spent on tasks that could have run beside longer ones.
#[cfg(feature = "chain")]
pub fn spared() -> Duration {
    SPARED.get()
}

/// Tasks that may run side by side.
#[derive(Default)]
pub(crate) struct Tasks {
    #[cfg(feature = "chain")]
    longest: std::sync::Mutex<Duration>,
}

impl Tasks {
    #[cfg(not(feature = "chain"))]
    #[inline(always)]
    pub(crate) fn run<T>(&self, task: impl FnOnce() -> T) -> T {
        task()
    }

    #[cfg(feature = "chain")]
    pub(crate) fn run<T>(&self, task: impl FnOnce() -> T) -> T {
        let (start, before) = (Instant::now(), spared());
        let result = task();
        let chain = start.elapsed().saturating_sub(spared() - before);
        let mut longest = self.longest.lock().expect("no task panics while it holds this");
        SPARED.set(spared() + chain.min(*longest));
        *longest = chain.max(*longest);
        result
    }
}
