//! What the checker knows of one source: how long it must wait, and how long it may.

use std::time::Duration;

use tokio::time::Instant;

use crate::data_system::tests::rig::{Call, Fault, Part, secs};
use crate::status::{SourceState, SourceStatus};

/// A time that jitter leaves open.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub(super) opens: Instant,
    pub(super) closes: Instant,
}

impl Window {
    pub(super) fn at(time: Instant) -> Self {
        Self {
            opens: time,
            closes: time,
        }
    }

    pub(super) fn after(now: Instant, least: Duration, most: Duration) -> Self {
        Self {
            opens: now + least,
            closes: now + most,
        }
    }

    pub(super) fn or_later(self, other: Self) -> Self {
        Self {
            opens: self.opens.max(other.opens),
            closes: self.closes.max(other.closes),
        }
    }

    pub(super) fn contains(self, time: Instant) -> bool {
        (self.opens..=self.closes).contains(&time)
    }
}

pub(super) struct Record {
    pub(super) part: Part,
    own_wait: Window,
    pub(super) server_wait: Window,
    /// When the status has said that the wait ends, to which it is then held.
    pub(super) promise: Option<Instant>,
    is_parked: bool,
    retries: u32,
    parks: u32,
    timeouts: u32,
    good_polls: u32,
}

fn doubled(first: Duration, times: u32, ceiling: u64) -> Duration {
    (first * (1 << times.min(16))).min(secs(ceiling))
}

pub(super) fn parks(fault: Fault) -> bool {
    match fault {
        Fault::Status(status) | Fault::Busy(status, _) => matches!(status, 401 | 403 | 404),
        _ => matches!(fault, Fault::Terminal | Fault::Panic),
    }
}

impl Record {
    pub(super) fn new(part: Part, now: Instant) -> Self {
        Self {
            part,
            own_wait: Window::at(now),
            server_wait: Window::at(now),
            promise: None,
            is_parked: false,
            retries: 0,
            parks: 0,
            timeouts: 0,
            good_polls: 0,
        }
    }

    fn wait(&self) -> Window {
        self.own_wait.or_later(self.server_wait)
    }

    fn response_timeout(&self) -> Duration {
        doubled(secs(15), self.timeouts, 120)
    }

    pub(super) fn began(&mut self, now: Instant, call: Call, may_stagger: bool) {
        assert!(
            self.wait().opens <= now,
            "{} is contacted during its wait",
            call.name
        );
        assert!(
            self.promise.is_none_or(|time| time <= now),
            "it began before the status said"
        );
        assert_eq!(call.response_timeout, self.response_timeout());
        let interval = self.part.interval.unwrap_or_default();
        let most = if may_stagger {
            interval * 9 / 5
        } else {
            interval
        };
        (self.own_wait, self.promise) = (Window::after(now, interval, most), None);
        self.is_parked = false;
    }

    pub(super) fn failed(&mut self, now: Instant, fault: Fault) {
        let interval = self.part.interval.unwrap_or_default();
        self.is_parked = parks(fault);
        let mut most = if self.is_parked {
            self.parks += 1;
            doubled(secs(300).max(interval), self.parks - 1, 3600)
        } else {
            self.retries += 1;
            self.part
                .interval
                .unwrap_or(doubled(secs(1), self.retries - 1, 30))
        };
        let mut least = (most / 2).max(interval);
        match fault {
            Fault::Busy(_, asked) => (least, most) = (least.max(asked), most.max(asked) * 3 / 2),
            Fault::Silence(time) => most += (time / 4).min(secs(30)),
            Fault::SlowResponse => {
                most += self.response_timeout() / 4;
                self.timeouts += 1;
            }
            _ => {}
        }
        self.own_wait = self.own_wait.or_later(Window::after(now, least, most));
        (self.promise, self.good_polls) = (None, 0);
    }

    pub(super) fn polled(&mut self) {
        self.good_polls += 1;
        if self.good_polls >= 2 {
            self.forgive();
        }
    }

    pub(super) fn forgive(&mut self) {
        (self.retries, self.parks, self.timeouts) = (0, 0, 0);
    }

    pub(super) fn hold(&mut self, until: Window) {
        (self.server_wait, self.promise) = (self.server_wait.or_later(until), None);
    }

    pub(super) fn hurry(&mut self, now: Instant) {
        (self.own_wait, self.promise, self.is_parked) = (Window::at(now), None, false);
    }

    pub(super) fn check(&mut self, now: Instant, shown: &SourceStatus, is_active: bool) {
        let name = self.part.name;
        let free_at = now + shown.next_attempt_in.unwrap_or_default();
        let wait = self
            .promise
            .map_or(self.wait(), Window::at)
            .or_later(Window::at(now));
        assert!(
            wait.contains(free_at),
            "{name} has the wrong wait: {shown:?}"
        );
        self.promise = Some(free_at);
        let state = match shown.next_attempt_in {
            _ if is_active => SourceState::Active,
            None => SourceState::Available,
            Some(_) if self.is_parked => SourceState::Parked,
            Some(_) => SourceState::Waiting,
        };
        assert_eq!(
            (&*shown.name, shown.state, shown.park_count),
            (name, state, self.parks)
        );
    }
}
