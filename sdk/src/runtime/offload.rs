//! Taking work that is long, or that blocks, off the async threads.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use crate::{contain, logging};

/// Work on more bytes than this leaves the async threads.
const HEAVY_BYTES: usize = 128 * 1024;

/// Runs `work`, which reads about `bytes` bytes, without stalling the runtime's other tasks.
pub(crate) async fn compute<T>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T
where
    T: Send + 'static,
{
    if bytes < HEAVY_BYTES {
        work()
    } else {
        blocking(work).await
    }
}

/// Runs `work` on a thread that may block or, if the system gives none, on this one.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    #[cfg(test)]
    if STAYS_HERE.get() {
        return work();
    }
    let (sender, outcome) = oneshot::channel();
    let span = logging::current_span();
    let work = AssertUnwindSafe(move || span.in_scope(work));
    let job = move || drop(sender.send(catch_unwind(work)));
    let job = Arc::new(Mutex::new(Some(job)));
    let queued = Arc::clone(&job);
    // Tokio panics when it has no such thread and cannot start one.
    if contain::call(|| spawn_blocking(move || run_once(&queued))).is_err() {
        run_once(&job);
    }
    match outcome.await {
        Ok(Ok(output)) => output,
        Ok(Err(panic)) => resume_unwind(panic),
        Err(_never_sent) => pending().await,
    }
}

fn run_once(job: &Mutex<Option<impl FnOnce()>>) {
    let job = job.lock().take();
    job.into_iter().for_each(|job| job());
}

#[cfg(test)]
thread_local! {
    static STAYS_HERE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// With no second thread, a seed decides the order of everything.
#[cfg(test)]
pub(crate) fn keep_work_on_this_thread() {
    STAYS_HERE.set(true);
}
