//! What the schedule remembers of a source from one turn to the next.

use std::time::Duration;

use reqwest::Url;

use super::MAX_TIMEOUT;
use crate::error::{FailureDetail, SourceError};
use crate::retry::timers::Timers;
use crate::retry::{Action, Doubling, Jitter, Verdict};
use crate::sources::{Pace, SourceSpec};

/// Polls in a row that must succeed before a source counts as healthy again.
const HEALTHY_POLLS: u32 = 2;

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub(super) spec: SourceSpec,
    /// It runs as part of a round, and keeps to no interval.
    pub(super) runs_once: bool,
    /// Where a directive that it gets sends the client.
    pub(super) fallback: Option<usize>,
    pub(super) has_failed_in_cycle: bool,
    pub(super) is_wait_a_park: bool,
    timeouts: u32,
    polls_in_a_row: u32,
}

impl Slot {
    pub(super) fn new(mut spec: SourceSpec, runs_once: bool, fallback: Option<usize>) -> Self {
        if let Pace::Poll { interval } = spec.pace
            && !runs_once
        {
            spec.retrier = spec.retrier.at_interval(interval);
        }
        Self {
            spec,
            runs_once,
            fallback,
            has_failed_in_cycle: false,
            is_wait_a_park: false,
            timeouts: 0,
            polls_in_a_row: 0,
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self.spec.pace, Pace::Stream { .. })
    }

    pub(super) fn stream_host(&self) -> Option<impl PartialEq + use<>> {
        let endpoint = self.spec.endpoint.as_ref().filter(|_| self.is_stream());
        endpoint.map(Url::origin)
    }

    pub(super) fn is_last_resort(&self) -> bool {
        self.spec.supplier.is_last_resort()
    }

    pub(super) fn response_timeout(&self, timers: &Timers) -> Duration {
        Doubling::new(timers.response_timeout, MAX_TIMEOUT).after(self.timeouts)
    }

    /// How long an attempt may bring nothing. The source's own timeout, if it has one, comes first.
    pub(super) fn answer_timeout(&self, timers: &Timers, first_result: Duration) -> Duration {
        let response = self.response_timeout(timers);
        timers.stalled_transfer
            + match self.spec.pace {
                Pace::Poll { .. } => response,
                // A service that has been slow to answer gets as much longer here too.
                Pace::Stream { .. } => first_result + (response - timers.response_timeout),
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

    /// Counts a failure. Gives its verdict, and how long the source is to wait.
    pub(super) fn failed(
        &mut self,
        error: SourceError,
        timers: &Timers,
        jitter: &mut Jitter,
    ) -> (Verdict, Duration) {
        // A whole fleet that was waiting on one server times out in the same second.
        let timeout = match error.detail {
            FailureDetail::SlowResponse => self.response_timeout(timers),
            FailureDetail::SilentFor(silence) => silence,
            FailureDetail::Ordinary | FailureDetail::Goodbye => Duration::ZERO,
        };
        let spread = jitter.up_to((timeout / 4).min(timers.max_retry_delay));
        if error.detail == FailureDetail::SlowResponse {
            self.timeouts = self.timeouts.saturating_add(1);
        }
        let verdict = self.spec.retrier.failed(error, jitter);
        self.polls_in_a_row = 0;
        self.is_wait_a_park = verdict.action == Action::Park;
        let wait = verdict.wait + spread;
        (verdict, wait)
    }
}
