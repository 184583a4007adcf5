//! What the schedule remembers of a source from one turn to the next.

use std::time::Duration;

use tokio::time::Instant;

use super::MAX_PATIENCE;
use crate::error::Circumstance;
use crate::retry::timers::Timers;
use crate::retry::{Action, Doubling, Jitter, Verdict};
use crate::sources::{Pace, SourceError, SourceSpec};

/// Polls in a row that must succeed before a source counts as healthy again.
const HEALTHY_POLLS: u32 = 2;

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub(super) spec: SourceSpec,
    /// It runs as part of a round, and keeps to no interval.
    pub(super) runs_once: bool,
    pub(super) had_fruitless_turn: bool,
    /// The end of its own wait: a retry, a park or a poll's interval.
    own_wait: Option<Instant>,
    /// The end of a wait that the server asked for, which nothing cuts short.
    server_wait: Option<Instant>,
    is_wait_a_park: bool,
    timeouts: u32,
    polls_in_a_row: u32,
}

impl Slot {
    pub(super) fn new(mut spec: SourceSpec, runs_once: bool) -> Self {
        if let Pace::Poll { interval } = spec.pace
            && !runs_once
        {
            spec.retrier = spec.retrier.at_interval(interval);
        }
        Self {
            spec,
            runs_once,
            had_fruitless_turn: false,
            own_wait: None,
            server_wait: None,
            is_wait_a_park: false,
            timeouts: 0,
            polls_in_a_row: 0,
        }
    }

    /// When it becomes available, if it is not yet.
    pub(super) fn waits_until(&self, now: Instant) -> Option<Instant> {
        self.own_wait.max(self.server_wait).filter(|end| *end > now)
    }

    pub(super) fn is_available(&self, now: Instant) -> bool {
        self.waits_until(now).is_none()
    }

    pub(super) fn is_parked(&self, now: Instant) -> bool {
        self.is_wait_a_park && !self.is_available(now)
    }

    pub(super) fn response_timeout(&self, timers: &Timers) -> Duration {
        Doubling::new(timers.response_timeout, MAX_PATIENCE).after(self.timeouts)
    }

    /// How long a poll may show no sign of life. Its own timeout, if it has one, comes first.
    pub(super) fn poll_timeout(&self, timers: &Timers) -> Duration {
        self.response_timeout(timers) + timers.stalled_transfer
    }

    /// With `stagger`, a poll's next one comes a random part of an interval late. Clients that
    /// began polling in the same second would otherwise stay in step for good.
    pub(super) fn begin(&mut self, now: Instant, stagger: Option<&mut Jitter>) {
        self.is_wait_a_park = false;
        if let Pace::Poll { interval } = self.spec.pace
            && !self.runs_once
        {
            let delay = stagger.map(|jitter| jitter.up_to(interval * 4 / 5));
            self.own_wait = Some(now + interval + delay.unwrap_or_default());
        }
    }

    pub(super) fn poll_succeeded(&mut self) {
        self.polls_in_a_row = self.polls_in_a_row.saturating_add(1);
        if self.polls_in_a_row >= HEALTHY_POLLS {
            self.proved_healthy();
        }
    }

    pub(super) fn proved_healthy(&mut self) {
        self.spec.retrier.reset();
        self.timeouts = 0;
    }

    pub(super) fn failed(
        &mut self,
        now: Instant,
        error: SourceError,
        timers: &Timers,
        jitter: &mut Jitter,
    ) -> Verdict {
        // A whole fleet that was waiting on one server times out in the same second.
        let timeout = match error.circumstance {
            Circumstance::SlowResponse => self.response_timeout(timers),
            Circumstance::SilentFor(silence) => silence,
            Circumstance::Ordinary | Circumstance::Goodbye => Duration::ZERO,
        };
        let spread = jitter.up_to((timeout / 4).min(timers.max_retry_delay));
        if error.circumstance == Circumstance::SlowResponse {
            self.timeouts = self.timeouts.saturating_add(1);
        }
        let verdict = self.spec.retrier.failed(error, jitter);
        self.polls_in_a_row = 0;
        self.own_wait = self.own_wait.max(Some(now + verdict.wait + spread));
        self.is_wait_a_park = verdict.action == Action::Park;
        verdict
    }

    pub(super) fn hold_for_server(&mut self, until: Instant) {
        self.server_wait = self.server_wait.max(Some(until));
    }

    pub(super) fn after_server_wait(&self, time: Instant) -> Instant {
        self.server_wait.map_or(time, |end| end.max(time))
    }

    pub(super) fn end_own_wait(&mut self) {
        self.own_wait = None;
        self.is_wait_a_park = false;
    }
}
