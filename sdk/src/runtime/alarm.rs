//! The timer that bounds callers' waits.
//!
//! It has a thread of its own, so it holds on any executor, and when a client's runtime is stuck or
//! gone. `fork` leaves that thread behind, so each process starts its own.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;
use std::{io, process, thread};

use arc_swap::ArcSwapOption;
use tokio::runtime::{Builder, Handle};
use tokio::time::{Sleep, sleep};

/// With the ID of the process that it runs in.
static RUNTIME: ArcSwapOption<(u32, Handle)> = ArcSwapOption::const_empty();

/// Starts this process's timer, unless it is running.
pub(super) fn start() -> io::Result<Handle> {
    let id = process::id();
    if let Some((_, handle)) = RUNTIME.load().as_deref().filter(|(owner, _)| *owner == id) {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_time().build()?;
    let handle = runtime.handle().clone();
    let runtime = super::OwnRuntime(Some(runtime));
    let thread = thread::Builder::new().name("flagkeel-timer".into());
    thread.spawn(move || runtime.run(pending()))?;
    RUNTIME.store(Some(Arc::new((id, handle.clone()))));
    Ok(handle)
}

/// Sleeps by the real clock. Gives `None` if the system has no thread to spare for that.
pub(super) fn real_sleep(time: Duration) -> Option<Sleep> {
    let runtime = start().ok()?;
    let _entered = runtime.enter();
    Some(sleep(time))
}
