//! Two subjects that tests drive in the same way: the bare schedule, and the real loop.

mod bare;
mod cast;
mod cue;
mod looped;
mod stage;

use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::Instant;

pub(super) use self::bare::Bare;
pub(super) use self::cast::*;
pub(super) use self::cue::{Cue, Fault};
pub(super) use self::looped::Looped;
pub(super) use self::stage::Stage;
use crate::status::{SourceStatus, State, Status};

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
pub(super) enum Order {
    RetryNow,
    ChangeKey,
    Refresh,
}

/// Each method returns once the subject has done all that it will do at that time.
pub(super) trait Subject {
    fn now(&self) -> Instant;
    fn call(&self) -> Option<Call>;
    fn status(&self) -> Status;
    /// Has the running source do something.
    fn cue(&mut self, cue: Cue);
    fn order(&mut self, order: Order);
    /// Lets time pass until the subject acts, or until `limit`.
    fn wait(&mut self, limit: Instant);
    /// Moves the clock while the subject cannot act, as when a process is suspended.
    fn jump(&mut self, by: Duration);

    fn play(&mut self, cues: &[Cue]) {
        cues.iter().for_each(|cue| self.cue(*cue));
    }

    fn fail(&mut self, fault: Fault) {
        self.cue(Cue::Fail(fault));
    }

    fn pass(&mut self, time: Duration) {
        let end = self.now() + time;
        while self.now() < end {
            self.wait(end);
        }
    }

    /// Asserts that the next attempt to begin is of this source, and after so many seconds.
    #[track_caller]
    fn expect(&mut self, name: &str, seconds: RangeInclusive<f64>) {
        let (start, before) = (self.now(), self.call());
        let end = start + Duration::from_secs_f64(*seconds.end()) + TICK;
        while self.call().is_none_or(|call| Some(call) == before) {
            assert!(self.now() < end, "{name} is late: {:?}", self.status());
            self.wait(end);
        }
        let waited = (self.now() - start).as_secs_f64();
        assert_eq!(self.running(), Some(name), "after {waited} s");
        assert!(waited >= *seconds.start(), "{name} began after {waited} s");
    }

    /// Asserts that no attempt begins or ends for so long.
    #[track_caller]
    fn expect_no_change(&mut self, time: Duration) {
        let (end, before) = (self.now() + time, self.call());
        while self.now() < end {
            self.wait(end);
            assert_eq!(self.call(), before);
        }
    }

    fn running(&self) -> Option<&'static str> {
        self.call().map(|call| call.name)
    }

    fn state(&self) -> State {
        self.status().state()
    }

    fn synchronizer(&self, place: usize) -> SourceStatus {
        self.status().synchronizers().remove(place)
    }

    fn last_error(&self) -> String {
        let status = self.status();
        status
            .last_error()
            .map(ToString::to_string)
            .unwrap_or_default()
    }
}

/// Runs `test` on both subjects, with several seeds so that its bounds meet some jitter.
pub(super) fn on_both(cast: Cast, test: impl Fn(&mut dyn Subject)) {
    for seed in 0..16 {
        test(&mut Bare::new(&cast, seed));
    }
    for seed in 16..18 {
        test(&mut Looped::new(&cast, seed));
    }
}
