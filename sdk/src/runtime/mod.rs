//! Where the SDK's background work runs, and how callers wait for it.

mod latch;
mod wait;

use std::io;
use std::panic::resume_unwind;
use std::thread;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::Instant;

pub(crate) use self::latch::Latch;
pub(crate) use self::wait::{block_on, until, within};
use crate::error::ConfigError;

/// Work on more bytes than this leaves the async threads.
const HEAVY_BYTES: usize = 128 * 1024;

/// A place to run one long task.
#[derive(Debug)]
pub(crate) struct Host {
    handle: Handle,
    own: Option<OwnRuntime>,
}

impl Host {
    /// A thread of the SDK's own, which no load on the application's runtime can hold up.
    pub(crate) fn own_thread() -> Result<Self, ConfigError> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .thread_name("flagkeel")
            .build()
            .map_err(no_thread)?;
        Ok(Self {
            handle: runtime.handle().clone(),
            own: Some(OwnRuntime(Some(runtime))),
        })
    }

    pub(crate) fn borrowed(handle: Handle) -> Self {
        Self { handle, own: None }
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }

    pub(crate) fn clock(&self) -> Clock {
        Clock(Some(self.handle.clone()))
    }

    /// Runs `task`, and drops `last` when nothing that the task started runs any more.
    ///
    /// That also happens if the task panics or a borrowed runtime shuts down.
    pub(crate) fn run(
        self,
        task: impl Future<Output = ()> + Send + 'static,
        last: impl Send + 'static,
    ) -> Result<(), ConfigError> {
        let Some(runtime) = self.own else {
            self.handle.spawn(async move {
                let _last = last;
                task.await;
            });
            return Ok(());
        };
        let thread = thread::Builder::new()
            .name("flagkeel".into())
            .spawn(move || {
                let _last = last;
                runtime.run(task);
            });
        thread.map(drop).map_err(no_thread)
    }
}

fn no_thread(error: io::Error) -> ConfigError {
    ConfigError::new(format!("a background thread cannot be started: {error}"))
}

/// A runtime whose drop waits for nothing, be it a hung DNS lookup, and is allowed in async code.
#[derive(Debug)]
struct OwnRuntime(Option<Runtime>);

impl OwnRuntime {
    fn run(self, task: impl Future<Output = ()>) {
        if let Some(runtime) = &self.0 {
            runtime.block_on(task);
        }
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// The time as the background task sees it, from any thread. A test's runtime may have paused it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock(Option<Handle>);

impl Clock {
    pub(crate) fn now(&self) -> Instant {
        let _entered = self.0.as_ref().map(Handle::enter);
        Instant::now()
    }
}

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
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| error.try_into_panic())
    {
        Ok(output) => output,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}
