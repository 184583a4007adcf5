//! Short ways to play to a client, and to say what it should do.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Fault, Step, Subject, TICK};
use crate::status::{SourceStatus, State};

impl Subject {
    pub(crate) fn play(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.step(*step));
    }

    pub(crate) fn fail(&mut self, fault: Fault) {
        self.step(Step::Fail(fault));
    }

    pub(crate) fn pass(&mut self, time: Duration) {
        let end = self.now() + time;
        while self.now() < end {
            self.wait(end);
        }
    }

    /// Asserts that the next attempt to begin is of this source, and after so many seconds.
    #[track_caller]
    pub(crate) fn expect(&mut self, name: &str, seconds: RangeInclusive<f64>) {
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
    pub(crate) fn expect_no_change(&mut self, time: Duration) {
        let (end, before) = (self.now() + time, self.call());
        while self.now() < end {
            self.wait(end);
            assert_eq!(self.call(), before);
        }
    }

    pub(crate) fn running(&self) -> Option<&'static str> {
        self.call().map(|call| call.name)
    }

    pub(crate) fn state(&self) -> State {
        self.status().state()
    }

    pub(crate) fn synchronizer(&self, place: usize) -> SourceStatus {
        self.status().synchronizers().remove(place)
    }

    pub(crate) fn last_error(&self) -> String {
        let status = self.status();
        status
            .last_error()
            .map(ToString::to_string)
            .unwrap_or_default()
    }
}
