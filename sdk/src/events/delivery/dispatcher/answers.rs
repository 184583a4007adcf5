//! What becomes of a batch once its request has ended.

use std::error::Error;
use std::{io, iter, mem};

use tokio::time::Instant;

use super::batch::Batch;
use super::sending::InFlight;
use super::{Closing, Dispatcher, Loss};
use crate::error::SourceError;
use crate::retry::{Action, Verdict};

/// Enough halvings to get from a full request to one event. Past that, with no success, each waits.
const FREE_SPLITS: u32 = 24;
/// A batch that fails alone this often is split, to free the events that are not at fault.
const LONE_FAILURES_TO_SPLIT: u32 = 3;
/// One that cannot be split is dropped after this many. Random failures, at any rate, do that to
/// fewer than one batch in a million.
const LONE_FAILURES_TO_DROP: u32 = 20;
/// A first park is this many times shorter. A gateway that is being deployed can answer 404 for a
/// few seconds, and a full park would overflow the buffer.
const FIRST_PARK_DIVISOR: u32 = 10;
/// At close, failures that bring no success are this many times closer than a hung request's repeat.
const RETRIES_PER_RESEND: u32 = 4;
/// At close, once this many requests in a row have found the service gone, the rest are not made.
const MAX_HOPELESS_REQUESTS: u32 = 16;

impl Dispatcher {
    pub(super) fn answered(&mut self, now: Instant, number: u64, result: Result<(), SourceError>) {
        let Some(flight) = (self.flights)
            .extract_if(.., |flight| flight.number == number)
            .next()
        else {
            return;
        };
        if result.is_ok() {
            self.last_taken = self.last_taken.max(Some(number));
        }
        self.resize_window(result.as_ref().err());
        if flight.is_first {
            self.summary_limit.are_new_batches_taken = result.is_ok();
        }
        self.backlog.has_new_batch_failed = flight.is_first && result.is_err();
        let place = self.outbox.place_of(flight.batch);
        let mut batch = place.and_then(|place| self.outbox.batches.remove(place));
        if let Some(batch) = &mut batch {
            batch.flights -= 1;
        }
        match (batch, result) {
            (Some(batch), Ok(())) => self.delivered(&batch),
            (Some(batch), Err(error)) => self.failed(now, &flight, batch, error),
            // Its double has settled the batch.
            (None, Ok(())) => {}
            (None, Err(error)) => self.note_server_wait(now, error),
        }
    }

    fn resize_window(&mut self, error: Option<&SourceError>) {
        let under_way = self.flights.len();
        if let Some(error) = error {
            if error.status_code() == Some(429) {
                self.window.rate_limited();
            }
            return self.window.failed(under_way);
        }
        // The batch that was just taken is still in the outbox.
        if self.backlog.is_empty() && self.outbox.batches.len() <= under_way + 1 {
            self.window.caught_up();
        }
        self.window.succeeded(under_way);
    }

    fn delivered(&mut self, batch: &Batch) {
        self.log.delivered(batch);
        self.rules.retrier.reset();
        self.pauses.end_own();
        self.fairness.delivered(self.outbox.is_empty());
        (self.splits_since_success, self.last_error, self.was_parked) = (0, None, false);
        self.hopeless_requests = 0;
    }

    /// Whether the request was under way at a failure that no success has followed.
    pub(super) fn predates_failure(&self, flight: &InFlight) -> bool {
        self.last_error.is_some() && flight.number < self.posts_at_failure
    }

    fn failed(&mut self, now: Instant, flight: &InFlight, mut batch: Batch, error: SourceError) {
        let (status, follows_success) = (error.status_code(), self.fairness.failed());
        let is_key_old = flight.key != self.key.for_events();
        // That says nothing of the key in force, and so does not park delivery.
        if is_key_old && status.is_some_and(|it| self.rules.key_refusals.contains(&it)) {
            self.old_key_refused(now, &flight.key);
            self.last_error = Some(error.clone());
            self.note_server_wait(now, error);
            return self.outbox.batches.push_front(batch);
        }
        // A gateway's failure does not tell what the service behind it did.
        batch.history.is_in_doubt |= matches!(status, None | Some(502 | 504));
        // Requests that were under way together count as one failure, or each would double the wait.
        if self.predates_failure(flight) && !self.is_closing() {
            self.note_server_wait(now, error);
            return self.outbox.batches.push_back(batch);
        }
        let verdict = self.rules.retrier.failed(error, &mut self.jitter);
        if let Some(wait) = verdict.server_wait {
            self.pauses.obey_server(now + wait);
        }
        let history = &mut batch.history;
        // A rate limit, too, refuses the request that follows a success.
        let is_rate_limit = status == Some(429) || verdict.server_wait.is_some();
        history.lone_failures += u32::from(follows_success && !is_rate_limit);
        // Relay Proxy answers 400 to a body that is too large.
        let is_malformed = verdict.action == Action::Retry && status == Some(400);
        let is_refused_again =
            is_malformed && (mem::replace(&mut history.had_400, true) || self.closing.is_some());
        // A service can refuse everything for a while. It is the batch that is at fault only if
        // something else was sent and taken between two of its refusals.
        let is_at_fault =
            (history.posts_at_refusal).is_some_and(|at| flight.last_taken >= Some(at));
        // With many requests under way, it is sent again before any later one can have been taken.
        // So what cannot be split goes by its first refusal.
        let is_refusal = verdict.action == Action::ReducePageSize || is_malformed;
        if is_refusal && history.lone_refusals == 0 {
            history.posts_at_refusal = Some(self.posts);
        }
        if verdict.action == Action::ReducePageSize || is_refused_again {
            self.shrink(now, batch, verdict, is_at_fault);
        } else if let Some(closing) = self.closing {
            self.failed_at_close(now, closing, batch, verdict);
        } else {
            let is_suspect = is_key_old || batch.history.lone_failures > 0;
            let verdict = self.pause(now, verdict, is_suspect);
            self.log.failed(now, &verdict);
            (self.last_error, self.posts_at_failure) = (Some(verdict.error), self.posts);
            self.keep(now, batch);
        }
    }

    fn note_server_wait(&mut self, now: Instant, error: SourceError) {
        let verdict = self.rules.retrier.uncounted(error, &mut self.jitter);
        if let Some(wait) = verdict.server_wait {
            self.pauses.obey_server(now + wait);
        }
    }

    /// A failure that may be the batch's own does not hold back new ones, unless the server or the
    /// application chose the wait.
    fn pause(&mut self, now: Instant, mut verdict: Verdict, is_suspect: bool) -> Verdict {
        let is_park = verdict.action == Action::Park;
        if is_imposed(&verdict) {
            self.pauses.hold_all(now + verdict.wait, is_park);
            return verdict;
        }
        let may_be_the_batch = match verdict.error.status_code() {
            Some(400 | 500) => !is_park,
            Some(401) | None => false,
            // A firewall can refuse one batch for its content, and take all others.
            Some(_) => is_park && is_suspect,
        };
        // Holding back one suspect batch does not use up the short park of all delivery.
        let is_first = match may_be_the_batch {
            true => self.last_error.is_none(),
            false => !self.was_parked,
        };
        if is_park && is_first {
            verdict.wait /= FIRST_PARK_DIVISOR;
            self.rules.retrier.reset_parks();
        }
        if !may_be_the_batch {
            self.was_parked |= is_park;
            self.pauses.hold_all(now + verdict.wait, is_park);
            return verdict;
        }
        self.pauses.hold_retries(now, now + verdict.wait);
        if is_park {
            // Nothing is parked, so a park that does come must not be the longer for it.
            verdict.action = Action::Retry;
            self.rules.retrier.reset();
        }
        verdict
    }

    /// Puts a batch behind the others, unless it has shown that it fails while they do not.
    fn keep(&mut self, now: Instant, mut batch: Batch) {
        let history = batch.history;
        let is_suspect = history.lone_failures >= LONE_FAILURES_TO_SPLIT;
        // Parts have IDs of their own, so the service could not tell if it had them already.
        if is_suspect && batch.is_divisible() && !history.is_in_doubt {
            return self.outbox.batches.extend(batch.split());
        }
        if history.lone_failures >= LONE_FAILURES_TO_DROP {
            let events = iter::from_fn(|| batch.drop_event()).count() as u64;
            if events == 0 {
                return self.log.lost(now, Loss::FailsAlone, batch.amount());
            }
            // The summary is unlikely to be at fault.
            self.log.lost(now, Loss::FailsAlone, events);
            batch.history.lone_failures = 0;
        }
        if !batch.is_empty() {
            self.outbox.batches.push_back(batch);
        }
    }

    /// Splits a batch that may be too large. One that cannot be split is dropped if it is at fault,
    /// and otherwise goes behind the others.
    fn shrink(&mut self, now: Instant, mut batch: Batch, verdict: Verdict, is_at_fault: bool) {
        let waited_splits = self.splits_since_success.checked_sub(FREE_SPLITS);
        let mut repeats = None;
        // An event that waits to be shown at fault must not use up other batches' free splits.
        if batch.history.lone_refusals == 0 {
            self.splits_since_success = self.splits_since_success.saturating_add(1);
        }
        let mut parts = Vec::new();
        if batch.is_divisible() {
            parts = batch.split();
        } else if is_at_fault {
            let loss = Loss::Refused(verdict.error.status_code());
            self.log.lost(now, loss, batch.amount());
        } else {
            let refusals = &mut batch.history.lone_refusals;
            (repeats, *refusals) = (refusals.checked_sub(1), refusals.saturating_add(1));
            self.outbox.batches.push_back(batch);
        }
        if is_imposed(&verdict) && self.closing.is_none() {
            self.pauses.hold_all(now + verdict.wait, false);
        }
        let Some(doublings) = waited_splits.max(repeats) else {
            self.pauses.release_retries();
            return self.outbox.put_first(parts);
        };
        let wait = match self.closing {
            Some(closing) => closing.resend_after / RETRIES_PER_RESEND,
            None => self
                .jitter
                .up_to_half_off(self.rules.split_waits.after(doublings)),
        };
        self.pauses.hold_retries(now, now + wait);
        self.outbox.batches.extend(parts);
        self.log.failed(now, &verdict);
        self.last_error = Some(verdict.error);
    }

    /// A failure that may pass is tried again until the deadline. Any other gets one attempt.
    fn failed_at_close(&mut self, now: Instant, closing: Closing, batch: Batch, verdict: Verdict) {
        // A name can fail to resolve while its service restarts, but then it has worked before.
        let is_offline = is_unreachable(&verdict.error) && !batch.key.was_accepted();
        let may_pass =
            verdict.server_wait.is_some() || (verdict.action == Action::Retry && !is_offline);
        let is_gone = is_offline || verdict.error.status_code() == Some(401);
        self.hopeless_requests += u32::from(is_gone && !may_pass);
        self.last_error = Some(verdict.error);
        if may_pass {
            let wait = closing.resend_after / RETRIES_PER_RESEND;
            self.pauses.hold_retries(now, now + wait);
        }
        if may_pass || !batch.history.is_tried_at_close || batch.is_in_flight() {
            self.outbox.batches.push_back(batch);
        } else {
            self.log.lost(now, Loss::Closed, batch.amount());
        }
        if self.hopeless_requests >= MAX_HOPELESS_REQUESTS {
            self.discard_all(now);
        }
    }
}

/// Whether the service's name did not resolve, or the machine has no route to it.
fn is_unreachable(error: &SourceError) -> bool {
    iter::successors(error.source(), |&cause| cause.source()).any(|cause| {
        let kind = cause.downcast_ref().map(io::Error::kind);
        kind == Some(io::ErrorKind::NetworkUnreachable)
            || cause.downcast_ref().is_some_and(reqwest::Error::is_dns)
    })
}

/// Whether the server or the application chose the wait.
fn is_imposed(verdict: &Verdict) -> bool {
    verdict.server_wait.is_some() || verdict.is_chosen
}
