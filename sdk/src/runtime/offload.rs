//! Taking work that is long, or that blocks, off the async threads.

use std::panic::resume_unwind;

use tokio::task::{JoinError, spawn_blocking};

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

/// Runs `work` on a thread that may block.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    #[cfg(test)]
    if STAYS_HERE.get() {
        return work();
    }
    match spawn_blocking(work)
        .await
        .map_err(JoinError::try_into_panic)
    {
        Ok(output) => output,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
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
