//! Ways to wait.

use std::future::pending;
use std::time::Duration;

use futures_timer::Delay;
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep_until};

use crate::duration::FOREVER;

/// Bounds a caller's wait. It needs no tokio timer, so it holds on any executor, and when the
/// SDK's own runtime is stuck or gone.
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = work => Some(output),
        () = async { Delay::new(limit.min(FOREVER)).await } => None,
    }
}

/// Waits for `work` on this thread.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    // Inside a tokio task, a spent cooperative budget would never be renewed while we block.
    pollster::block_on(unconstrained(work))
}

/// Sleeps until `deadline`, or for ever if there is none.
pub(crate) async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}
