//! Ways to wait.
//!
//! The timer that bounds callers' waits has a thread of its own, so it holds on any executor, and
//! when a client's runtime is stuck or gone. `fork` leaves that thread behind, so each process
//! starts its own.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;
use std::{io, process, thread};

use arc_swap::ArcSwapOption;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep, sleep_until};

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

static RUNTIME: PerProcess<Handle> = PerProcess::new();

/// Starts this process's timer, unless it is running.
pub(super) fn start() -> io::Result<Handle> {
    RUNTIME.get_or_make(process::id(), || {
        let runtime = Builder::new_current_thread().enable_time().build()?;
        let handle = runtime.handle().clone();
        let runtime = super::OwnRuntime(Some(runtime));
        let thread = thread::Builder::new().name("flagkeel-timer".into());
        thread.spawn(move || runtime.run(pending()))?;
        Ok(handle)
    })
}

/// Sleeps by the real clock. Gives `None` if the system has no thread to spare for that.
fn real_sleep(time: Duration) -> Option<Sleep> {
    let runtime = start().ok()?;
    let _entered = runtime.enter();
    Some(sleep(time))
}

/// A value that is made once in each process. Each process also has a lock of its own, since `fork`
/// may copy one that is held.
struct PerProcess<T>(ArcSwapOption<(u32, Mutex<Option<T>>)>);

impl<T: Clone> PerProcess<T> {
    const fn new() -> Self {
        Self(ArcSwapOption::const_empty())
    }

    fn get_or_make(&self, process: u32, make: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let ours = loop {
            let held = self.0.load_full();
            match held {
                Some(ours) if ours.0 == process => break ours,
                _ => self
                    .0
                    .compare_and_swap(&held, Some(Arc::new((process, Mutex::new(None))))),
            };
        };
        let mut value = ours.1.lock();
        match &*value {
            Some(value) => Ok(value.clone()),
            None => Ok(value.insert(make()?).clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn threads_that_race_share_one_value_and_a_fork_makes_its_own() {
        let (cell, made) = (PerProcess::new(), AtomicU32::new(0));
        let make = || {
            // It gives the others time to find that there is no value yet.
            thread::sleep(Duration::from_millis(20));
            Ok(made.fetch_add(1, Ordering::Relaxed))
        };
        assert!(
            cell.get_or_make(1, || Err(io::Error::other("no thread")))
                .is_err()
        );
        for (process, expected) in [(1, 0), (2, 1)] {
            thread::scope(|scope| {
                for _ in 0..8 {
                    scope.spawn(|| assert_eq!(cell.get_or_make(process, make).unwrap(), expected));
                }
            });
        }
    }
}
