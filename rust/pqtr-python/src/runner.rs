//! Runs a job without the GIL, on the right threads, and stops it on Ctrl-C.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};
use std::time::Duration;

use ndarray::{Array, Dimension};
use numpy::{IntoPyArray, PyArray};
use pqtr::{Control, Progress};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::errors::to_python;

/// How often a waiting caller looks for signals.
const POLL: Duration = Duration::from_millis(50);
/// How long an interrupted job gets to stop. Only a factorisation takes longer, and reads no input.
const GRACE: Duration = Duration::from_millis(400);
const MAX_THREADS: isize = 1024;

/// Makes an array on this thread, without the GIL.
pub(crate) fn detached<D: Dimension>(
    py: Python<'_>,
    job: impl FnOnce() -> pqtr::Result<Array<f64, D>> + Send,
) -> PyResult<Bound<'_, PyArray<f64, D>>> {
    Ok(py.detach(job).map_err(to_python)?.into_pyarray(py))
}

/// Runs `job`. A `brief` one stays on this thread: waking another would take longer than the job.
pub(crate) fn run<T: Send + 'static>(
    py: Python<'_>,
    n_jobs: Option<isize>,
    brief: bool,
    job: impl FnOnce(Control) -> pqtr::Result<T> + Send + 'static,
) -> PyResult<T> {
    run_watched(py, n_jobs, brief, None, job)
}

/// As [`run`], calling `watcher(done, total)` while it waits.
pub(crate) fn run_watched<T: Send + 'static>(
    py: Python<'_>,
    n_jobs: Option<isize>,
    brief: bool,
    watcher: Option<Py<PyAny>>,
    job: impl FnOnce(Control) -> pqtr::Result<T> + Send + 'static,
) -> PyResult<T> {
    if n_jobs.is_some_and(|count| count == 0 || count > MAX_THREADS) {
        let expected = format!("None, 1 to {MAX_THREADS} threads, or -1 for all cores");
        return Err(PyValueError::new_err(format!(
            "n_jobs: expected {expected}, got {}",
            n_jobs.unwrap_or(0)
        )));
    }
    if brief {
        return py
            .detach(|| job(Control { serial: true, ..Control::default() }))
            .map_err(to_python);
    }
    let stop = Arc::new(AtomicBool::new(false));
    let progress = Arc::new(Progress::default());
    let control =
        Control { serial: false, stop: Some(stop.clone()), progress: Some(progress.clone()) };
    let report = || watcher.iter().try_for_each(|w| w.call1(py, progress.steps()).map(drop));
    let (sender, mut receiver) = mpsc::channel();
    pool(py, thread_count(n_jobs))?.spawn(move || {
        // An interrupted caller no longer listens.
        let _ = sender.send(catch_unwind(AssertUnwindSafe(|| job(control))));
    });
    let mut wait = |timeout| {
        let receiver = &mut receiver;
        py.detach(move || receiver.recv_timeout(timeout).ok())
    };
    loop {
        if let Some(outcome) = wait(POLL) {
            report()?;
            return outcome.unwrap_or_else(|panic| resume_unwind(panic)).map_err(to_python);
        }
        if let Err(signal) = py.check_signals().and_then(|()| report()) {
            stop.store(true, Ordering::Relaxed);
            wait(GRACE);
            return Err(signal);
        }
    }
}

fn thread_count(n_jobs: Option<isize>) -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    // joblib limits OpenMP in its workers, and knows nothing of rayon.
    let from_environment =
        ["RAYON_NUM_THREADS", "OMP_NUM_THREADS"].into_iter().filter_map(|name| {
            std::env::var(name).ok()?.parse().ok().filter(|count| (1..=MAX_THREADS).contains(count))
        });
    match n_jobs.into_iter().chain(from_environment).next().unwrap_or(-1) {
        count @ 1.. => count as usize,
        all_but => CORES.saturating_add_signed(all_but + 1).max(1),
    }
}

/// The pool of this process. The GIL is held here, so a `fork` cannot catch the lock taken.
fn pool(_: Python<'_>, threads: usize) -> PyResult<Arc<ThreadPool>> {
    static CACHE: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    let pool = match cache.take() {
        Some((owner, pool)) if owner == process && pool.current_num_threads() == threads => pool,
        stale => {
            // A forked child has the pool without its threads, and may not even drop it.
            std::mem::forget(stale.filter(|(owner, _)| *owner != process));
            let builder =
                ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("pqtr-{i}"));
            Arc::new(builder.build().map_err(|error| PyRuntimeError::new_err(error.to_string()))?)
        }
    };
    *cache = Some((process, pool.clone()));
    Ok(pool)
}
