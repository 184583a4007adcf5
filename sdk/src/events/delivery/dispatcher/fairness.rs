//! Whether a new batch or a kept one is sent next, and when a new one may have a summary.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::batch::{Batch, MAX_REQUEST_BYTES};
use super::outbox::Outbox;

/// With this many summaries kept, or a full request of them, new counts gather into one summary.
const MAX_KEPT_SUMMARIES: usize = 64;
/// How long the counts gather at first before they are tried anyway. The time doubles.
const FIRST_GATHERING: Duration = Duration::from_secs(30);

/// New batches and kept ones take turns, so that neither can shut the other out.
///
/// Requests that follow a failure alternate separately. Under a rate limit every second request
/// fails, and plain alternation would give all of those to one side.
#[derive(Debug, Default)]
pub(super) struct RetryFairness {
    was_last_new: bool,
    was_last_delivered: bool,
    is_new_next_after_failure: bool,
}

impl RetryFairness {
    pub(super) fn is_new_batch_next(&self) -> bool {
        if self.was_last_delivered {
            !self.was_last_new
        } else {
            self.is_new_next_after_failure
        }
    }

    pub(super) fn sent(&mut self, is_new: bool) {
        self.was_last_new = is_new;
        if !self.was_last_delivered {
            self.is_new_next_after_failure = !is_new;
        }
    }

    pub(super) fn delivered(&mut self, was_the_last: bool) {
        self.was_last_delivered = true;
        self.is_new_next_after_failure &= !was_the_last;
    }

    /// Tells whether the request before this one went through.
    pub(super) fn failed(&mut self) -> bool {
        mem::take(&mut self.was_last_delivered)
    }
}

/// Limits the summaries that an outage piles up, since one that has been sent cannot be added to.
#[derive(Debug, Default)]
pub(super) struct SummaryLimit {
    /// While too many are kept: when the next may go, and how long the one after it must wait.
    gathering: Option<(Instant, Duration)>,
    /// If the last new batch went through, the kept ones are at fault and the limits are doubled.
    pub(super) are_new_batches_taken: bool,
}

impl SummaryLimit {
    /// Whether a new batch may have a summary.
    pub(super) fn allows(&mut self, now: Instant, outbox: &Outbox) -> bool {
        let sizes = || outbox.iter().map(Batch::summary_bytes);
        let kept = || sizes().filter(|bytes| *bytes > 0);
        let scale = 1 + usize::from(self.are_new_batches_taken);
        if kept().count() < scale * MAX_KEPT_SUMMARIES
            && kept().sum::<usize>() < scale * MAX_REQUEST_BYTES
        {
            self.gathering = None;
            return true;
        }
        let first = (now + FIRST_GATHERING, 2 * FIRST_GATHERING);
        self.gathering.get_or_insert(first).0 <= now
    }

    pub(super) fn sent(&mut self, now: Instant) {
        self.gathering = self.gathering.map(|(_, wait)| (now + wait, 2 * wait));
    }
}
