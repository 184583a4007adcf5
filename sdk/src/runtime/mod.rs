//! Where the SDK's background work runs, and how callers wait for it.

mod clock;
mod latch;
mod offload;
mod wait;

use std::io;
use std::thread;

use tokio::runtime::{Builder, Handle, Runtime};

pub(crate) use self::clock::{Clock, Moment};
pub(crate) use self::latch::Latch;
#[cfg(test)]
pub(crate) use self::offload::keep_work_on_this_thread;
pub(crate) use self::offload::{blocking, compute};
pub(crate) use self::wait::{block_on, until, within};
use crate::contain;
use crate::duration::FOREVER;
use crate::error::ConfigError;
use crate::logging::{Instrument, Span};

/// A place to run one long task.
#[derive(Debug)]
pub(crate) struct Host {
    handle: Handle,
    own: Option<OwnRuntime>,
    span: Span,
}

impl Host {
    /// The application's runtime, if it gives one. If not, a thread of the SDK's own, which no load
    /// on the application can hold up.
    pub(crate) fn on(runtime: Option<Handle>, span: Span) -> Result<Self, ConfigError> {
        wait::start().map_err(no_thread)?;
        if let Some(handle) = runtime {
            return Ok(Self {
                handle,
                own: None,
                span,
            });
        }
        let runtime = Builder::new_current_thread()
            .enable_all()
            .thread_name("flagkeel")
            .thread_keep_alive(FOREVER)
            .build()
            .map_err(no_thread)?;
        Ok(Self {
            handle: runtime.handle().clone(),
            own: Some(OwnRuntime(Some(runtime))),
            span,
        })
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }

    pub(crate) fn clock(&self) -> Clock {
        Clock::of(self.handle.clone())
    }

    /// Runs `task`, and drops `last` when nothing that the task started runs any more.
    ///
    /// That also happens if the task panics or a borrowed runtime shuts down.
    pub(crate) fn run(
        self,
        task: impl Future<Output = ()> + Send + 'static,
        last: impl Send + 'static,
    ) -> Result<(), ConfigError> {
        // A debug build copies a future into each frame that hands it on.
        let task = Box::pin(task);
        let Some(runtime) = self.own else {
            let task = async move {
                let _last = last;
                task.await;
            };
            self.handle.spawn(task.instrument(self.span));
            return Ok(());
        };
        let thread = thread::Builder::new()
            .name("flagkeel".into())
            .spawn(move || {
                let _span = self.span.entered();
                let _last = last;
                runtime.run(async {
                    // One thread for blocking work is started now. If the system later gives no
                    // more, such work waits for that one, whereas with none tokio would panic.
                    let _ = contain::call(|| tokio::task::spawn_blocking(|| ()));
                    task.await;
                });
            });
        thread.map(drop).map_err(no_thread)
    }
}

fn no_thread(error: io::Error) -> ConfigError {
    ConfigError::new(format!("a background thread cannot be started: {error}")).caused_by(error)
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
