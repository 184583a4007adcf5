//! How long delivery waits after a failure, and whether all of it waits or only the retries.
//!
//! By default a retry waits 1 second, doubling to 30. A park holds back all delivery: the first for
//! 30 seconds, and later ones for 5 minutes, doubling to an hour. Jitter takes up to half off each.
//! A success, `retry_now` or a new key ends every wait but one that the server asked for.

use std::time::Duration;

use tokio::time::Instant;

use crate::error::SourceError;
use crate::retry::{Action, Doubling, Jitter, Retrier, Verdict};

/// A first park is this many times shorter. A gateway that is being deployed can answer 404 for a
/// few seconds, and a full park would overflow the buffer.
const FIRST_PARK_DIVISOR: u32 = 10;

#[derive(Debug)]
pub(super) struct Backoff {
    retrier: Retrier,
    split_waits: Doubling,
    jitter: Jitter,
    /// Nothing is sent before this, whatever happens.
    server: Option<Instant>,
    /// Nothing is sent before this.
    all: Option<Instant>,
    /// Nothing is sent again before this. New batches go.
    retries: Option<Instant>,
    /// Whether `all` is a park.
    is_park: bool,
    /// Whether delivery has been parked since the last success.
    was_parked: bool,
    /// Set from a failure until the next success.
    pub(super) last_error: Option<SourceError>,
    /// How many requests had been made when a failure last led to a wait.
    pub(super) posts_at_failure: u64,
    pub(super) splits_since_success: u32,
}

impl Backoff {
    pub(super) fn new(retrier: Retrier, split_waits: Doubling, jitter: Jitter) -> Self {
        Self {
            retrier,
            split_waits,
            jitter,
            server: None,
            all: None,
            retries: None,
            is_park: false,
            was_parked: false,
            last_error: None,
            posts_at_failure: 0,
            splits_since_success: 0,
        }
    }

    pub(super) fn succeeded(&mut self) {
        self.retrier.reset();
        self.end_all_but_server_wait();
        (self.splits_since_success, self.last_error, self.was_parked) = (0, None, false);
    }

    /// Counts a failure, and obeys its `Retry-After`.
    pub(super) fn count(&mut self, now: Instant, error: SourceError) -> Verdict {
        let verdict = self.retrier.failed(error, &mut self.jitter);
        self.server = self.server.max(verdict.server_wait.map(|wait| now + wait));
        verdict
    }

    /// Obeys the `Retry-After` of a failure that is not counted.
    pub(super) fn note_server_wait(&mut self, now: Instant, error: SourceError) {
        let verdict = self.retrier.uncounted(error, &mut self.jitter);
        self.server = self.server.max(verdict.server_wait.map(|wait| now + wait));
    }

    /// Whether the request with this number was under way at a failure that no success has followed.
    pub(super) fn predates_failure(&self, number: u64) -> bool {
        self.last_error.is_some() && number < self.posts_at_failure
    }

    /// Begins the wait that a failure leads to, and returns the verdict as it was applied.
    ///
    /// Only retries wait after a 400 or a 500, and after a 4xx such as 403 if the batch
    /// `is_suspect`. All delivery waits otherwise, or if the server or the policy chose the wait.
    pub(super) fn pause(
        &mut self,
        now: Instant,
        mut verdict: Verdict,
        is_suspect: bool,
    ) -> Verdict {
        let is_park = verdict.action == Action::Park;
        if verdict.is_imposed() {
            self.hold_all(now + verdict.wait, is_park);
            return verdict;
        }
        let only_retries_wait = match verdict.error.status_code() {
            Some(400 | 500) => !is_park,
            Some(401) | None => false,
            // A firewall can refuse one batch for its content, and take all others.
            Some(_) => is_park && is_suspect,
        };
        // Holding back only the retries does not use up the short park of all delivery.
        let is_first = match only_retries_wait {
            true => self.last_error.is_none(),
            false => !self.was_parked,
        };
        if is_park && is_first {
            verdict.wait /= FIRST_PARK_DIVISOR;
            self.retrier.reset_parks();
        }
        if !only_retries_wait {
            self.was_parked |= is_park;
            self.hold_all(now + verdict.wait, is_park);
            return verdict;
        }
        self.hold_retries(now, now + verdict.wait);
        if is_park {
            // Nothing is parked, so a park that does come must not be the longer for it.
            verdict.action = Action::Retry;
            self.retrier.reset();
        }
        verdict
    }

    pub(super) fn wait_between_splits(&mut self, doublings: u32) -> Duration {
        self.jitter
            .up_to_half_off(self.split_waits.after(doublings))
    }

    pub(super) fn hold_all(&mut self, end: Instant, is_park: bool) {
        (self.all, self.is_park) = (Some(end), is_park);
    }

    /// A wait that is under way stays as it is. New batches that fail would otherwise put the
    /// retries off for ever.
    pub(super) fn hold_retries(&mut self, now: Instant, end: Instant) {
        self.retries = self.retries.filter(|held| *held > now).or(Some(end));
    }

    pub(super) fn release_retries(&mut self) {
        self.retries = None;
    }

    pub(super) fn end_all_but_server_wait(&mut self) {
        (self.all, self.retries, self.is_park) = (None, None, false);
    }

    /// When new batches may go, unless they may now.
    pub(super) fn for_new(&self, now: Instant) -> Option<Instant> {
        self.server.max(self.all).filter(|end| *end > now)
    }

    /// When kept batches may go, unless they may now.
    pub(super) fn for_retries(&self, now: Instant) -> Option<Instant> {
        self.ends().max().filter(|end| *end > now)
    }

    pub(super) fn is_parked(&self, now: Instant) -> bool {
        self.is_park && self.all > Some(now)
    }

    pub(super) fn ends(&self) -> impl Iterator<Item = Instant> {
        [self.server, self.all, self.retries].into_iter().flatten()
    }
}
