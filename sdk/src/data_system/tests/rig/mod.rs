//! A whole client on a paused clock, whose sources do what a test tells them.

mod expectations;
mod script;
mod sources;
mod step;
mod subject;

use std::time::Duration;

pub(super) use self::script::Script;
pub(super) use self::sources::*;
pub(super) use self::step::{Fault, Step};
pub(super) use self::subject::Subject;

/// The resolution of tokio's timers.
pub(super) const TICK: Duration = Duration::from_millis(1);

pub(super) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// An attempt under way, as its source sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Call {
    pub(super) slot: usize,
    pub(super) name: &'static str,
    pub(super) serial: u64,
    pub(super) response_timeout: Duration,
}

/// What the application asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    RetryNow,
    ChangeKey,
    Refresh,
}

/// Runs `test` with several seeds, so that its bounds meet some jitter.
pub(super) fn with_seeds(setup: Setup, test: impl Fn(&mut Subject)) {
    for seed in 0..16 {
        test(&mut Subject::new(&setup, seed));
    }
}
