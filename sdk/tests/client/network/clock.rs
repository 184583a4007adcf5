//! A runtime with real sockets, whose clock moves only when a test moves it.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use flagkeel::Client;
use tokio::runtime::{Builder, Handle};

use crate::support::wait_until;

pub(super) struct Clock {
    runtime: Handle,
    _alive: mpsc::Sender<()>,
}

impl Clock {
    pub(super) fn stopped() -> Self {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .build()
            .unwrap();
        let (alive, dropped) = mpsc::channel();
        // A paused clock jumps ahead whenever the runtime is idle, unless a blocking task runs.
        let brake = runtime.spawn_blocking(move || dropped.recv());
        let handle = runtime.handle().clone();
        thread::spawn(move || runtime.block_on(brake));
        Self {
            runtime: handle,
            _alive: alive,
        }
    }

    pub(super) fn runtime(&self) -> Handle {
        self.runtime.clone()
    }

    /// When this returns, the tasks that it woke have had a turn.
    pub(super) fn advance(&self, time: Duration) {
        let advanced = self.runtime.spawn(async move {
            tokio::time::advance(time).await;
            tokio::task::yield_now().await;
        });
        pollster::block_on(advanced).unwrap();
    }

    /// Moves to just past the end of a wait, since timers are rounded up to a millisecond.
    pub(super) fn pass(&self, wait: Duration) {
        self.advance(wait + Duration::from_millis(1));
    }
}

/// The wait of the synchronizer at `place`, once it has one. On a stopped clock it is exact.
#[track_caller]
pub(super) fn wait_of(client: &Client, place: usize) -> Duration {
    let mut wait = Duration::ZERO;
    wait_until("the source to wait", || {
        wait = client.status().synchronizers()[place]
            .next_attempt_in
            .unwrap_or_default();
        !wait.is_zero()
    });
    wait
}
