//! Ways to wait.

use std::future::pending;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep_until};

use super::alarm::real_sleep;
use crate::duration::FOREVER;

/// Bounds a caller's wait, on any executor and by the real clock.
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let out_of_time = async { OptionFuture::from(real_sleep(limit.min(FOREVER))).await };
    tokio::select! {
        biased;
        output = work => Some(output),
        _ = out_of_time => None,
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
