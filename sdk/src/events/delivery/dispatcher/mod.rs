//! The dispatcher: which events are sent, when, and what becomes of a batch that fails.
//!
//! It is a plain state machine with no clock, I/O or randomness of its own. Its loop passes what
//! happens to [`Dispatcher::handle`], carries out each [`Dispatcher::next_step`], and sleeps until
//! [`Dispatcher::next_deadline`].
//!
//! A batch stays in the outbox until the service takes it, and is sent again under the same ID. New
//! batches and kept ones take turns. [`Dispatcher::failed`] sorts the failures, and [`backoff`]
//! has the waits. With the default retry policy:
//!
//! | Answer | The batch | What waits |
//! |---|---|---|
//! | None, 408, 429, or a 5xx but 500 | Is kept | All delivery |
//! | 500, or a first 400 | Is kept | Only retries |
//! | 401 | Is kept | All delivery is parked |
//! | Another 4xx, if the batch is a suspect | Is kept | Only retries |
//! | Another 4xx otherwise | Is kept | All delivery is parked |
//! | 413, or a second 400 | Is [split](Dispatcher::shrink) | Nothing, at first |
//!
//! A batch is a *suspect* if it has an old key, or has failed straight after a success, even before a
//! split. So a healthy client's first 403 parks nothing, and the next batch's 403 parks delivery.
//!
//! A kept batch loses events only if it fails while others are taken ([`Dispatcher::keep`] and
//! [`Dispatcher::shrink`]), if there is no room for it or no time at close ([`Dispatcher::shed`]
//! and [`Dispatcher::failed_at_close`]), or if its key was replaced and is refused ([`keys`]).

mod backoff;
mod batch;
mod fairness;
mod forwarding;
mod keys;
mod outbox;
mod report;
mod requests;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::time::Duration;
use std::{io, iter, mem};

use bytes::Bytes;
use http::HeaderMap;
use tokio::time::Instant;

use self::backoff::Backoff;
use self::batch::Batch;
pub(super) use self::batch::MAX_REQUEST_BYTES;
use self::fairness::{RetryFairness, SummaryLimit};
use self::forwarding::Backlog;
pub(super) use self::forwarding::{Claim, Envelope, Forwarded, HeldBytes};
use self::keys::Keys;
use self::outbox::Outbox;
use self::report::{DeliveryLog, Loss};
pub(super) use self::report::{Notice, Progress};
pub(super) use self::requests::INITIAL_WINDOW;
use self::requests::{InFlight, Requests};
use crate::error::SourceError;
use crate::events::Drained;
use crate::retry::{Action, Doubling, Jitter, Retrier, Verdict};
use crate::sdk_key::SdkKey;

/// This many halvings get from a full request to one event. After so many splits with no success,
/// each further one waits.
const FREE_SPLITS: u32 = 24;
/// A batch that fails this often straight after another was taken is split, to free the events
/// that are not at fault.
const FAILURES_TO_SPLIT: u32 = 3;
/// A batch that cannot be split is dropped after this many such failures. Random failures, at any
/// rate, do that to fewer than one batch in a million.
const FAILURES_TO_DROP: u32 = 20;
const MAX_RESEND_AFTER: Duration = Duration::from_secs(2);
/// At close, a failed request is retried after [`Closing::resend_after`] divided by this.
const RETRIES_PER_RESEND: u32 = 4;
/// At close, once this many requests in a row have found the service gone, the rest are not made.
const MAX_HOPELESS_REQUESTS: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub(super) flush: Duration,
    pub(super) forget_contexts: Duration,
    pub(super) has_timers: bool,
}

#[derive(Clone, Debug)]
pub(super) struct DispatchRules {
    pub(super) timing: Timing,
    /// How many events may be kept.
    pub(super) capacity: usize,
    /// The statuses by which the service says that it does not take a key.
    pub(super) key_refusals: &'static [u16],
    pub(super) retrier: Retrier,
    /// The waits between splits that bring no success.
    pub(super) split_waits: Doubling,
}

/// The events that were recorded while one key was in force.
#[derive(Debug)]
pub(super) struct KeyedEvents {
    pub(super) key: SdkKey,
    pub(super) contents: Drained,
}

#[derive(Debug)]
pub(super) enum DeliveryInput {
    /// The application has asked for this many flushes in all.
    Flush(u64),
    RetryNow,
    KeyChanged,
    /// What [`DeliveryStep::Collect`] found, oldest first. The last has the key now in force.
    Collected(Vec<KeyedEvents>),
    Forwarded(Forwarded),
    /// How the [`Post`] with this number went.
    Answered(u64, Result<(), SourceError>),
    /// Nothing more is recorded, and there is this long to deliver the rest.
    Close(Duration),
    /// No more steps will be carried out.
    Stopped,
}

#[derive(Debug)]
pub(super) enum DeliveryStep {
    /// Take what has been recorded, and hand it over before anything else.
    Collect,
    Send(Post),
    ForgetContexts,
    Log(Notice),
}

/// One request.
#[derive(Debug)]
pub(super) struct Post {
    pub(super) number: u64,
    /// The same for each attempt of a batch.
    pub(super) batch: u64,
    pub(super) key: SdkKey,
    /// If another SDK recorded the batch: its headers, in place of this client's.
    pub(super) sender_headers: Option<HeaderMap>,
    pub(super) json: Bytes,
}

#[derive(Debug)]
pub(super) struct Dispatcher {
    timing: Timing,
    capacity: usize,
    key_refusals: &'static [u16],
    keys: Keys,
    outbox: Outbox,
    backlog: Backlog,
    requests: Requests,
    backoff: Backoff,
    fairness: RetryFairness,
    summary_limit: SummaryLimit,
    log: DeliveryLog,
    flush_at: Option<Instant>,
    forget_at: Option<Instant>,
    closing: Option<Closing>,
    /// The last flush asked for.
    flush: u64,
    collection: Option<Urgency>,
    /// Requests that have found the service gone for good, while closing and since the last success.
    hopeless_requests: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// Once the events collected before have been tried. Until then the recorder holds new ones.
    InTurn,
    AtOnce,
}

#[derive(Clone, Copy, Debug)]
struct Closing {
    deadline: Instant,
    /// How long a request may go unanswered before it is made a second time.
    resend_after: Duration,
}

impl Dispatcher {
    pub(super) fn new(rules: DispatchRules, key: SdkKey, jitter: Jitter) -> Self {
        Self {
            timing: rules.timing,
            capacity: rules.capacity,
            key_refusals: rules.key_refusals,
            keys: Keys::new(key),
            outbox: Outbox::default(),
            backlog: Backlog::default(),
            requests: Requests::default(),
            backoff: Backoff::new(rules.retrier, rules.split_waits, jitter),
            fairness: RetryFairness::default(),
            summary_limit: SummaryLimit::default(),
            log: DeliveryLog::default(),
            flush_at: None,
            forget_at: None,
            closing: None,
            flush: 0,
            collection: None,
            hopeless_requests: 0,
        }
    }

    /// Sets the timers going.
    pub(super) fn start(&mut self, now: Instant) {
        let timing = self.timing;
        self.flush_at = timing.has_timers.then(|| now + timing.flush);
        self.forget_at = timing.has_timers.then(|| now + timing.forget_contexts);
    }

    pub(super) fn handle(&mut self, now: Instant, input: DeliveryInput) {
        match input {
            DeliveryInput::Flush(flush) => {
                self.flush = self.flush.max(flush);
                self.want_collection(Urgency::InTurn);
            }
            DeliveryInput::RetryNow => self.backoff.end_all_but_server_wait(),
            DeliveryInput::KeyChanged => self.want_collection(Urgency::AtOnce),
            DeliveryInput::Collected(collections) => self.collected(now, collections),
            DeliveryInput::Forwarded(batch) => {
                self.requests.window.limit = batch.max_requests;
                self.backlog.push(batch, self.flush);
            }
            DeliveryInput::Answered(number, result) => self.answered(now, number, result),
            DeliveryInput::Close(grace) => self.close(now, grace),
            DeliveryInput::Stopped => {
                self.requests.abandon_all();
                self.discard_all(now);
                self.log.finish();
            }
        }
    }

    /// What to do now. Call it until it gives nothing.
    pub(super) fn next_step(&mut self, now: Instant) -> Option<DeliveryStep> {
        let timing = self.timing;
        if fires(&mut self.forget_at, now, timing.forget_contexts) {
            return Some(DeliveryStep::ForgetContexts);
        }
        if fires(&mut self.flush_at, now, timing.flush) {
            self.want_collection(Urgency::InTurn);
        }
        self.backlog.admit(&mut self.outbox, &self.keys);
        let is_closing = self.is_closing();
        let lost = self.keys.settle(now, &mut self.outbox, is_closing);
        self.log.lost(now, Loss::OtherEnvironment, lost);
        if self.is_time_to_collect(now) {
            self.collection = None;
            return Some(DeliveryStep::Collect);
        }
        if let Some(post) = self.next_post(now) {
            return Some(DeliveryStep::Send(post));
        }
        self.shed(now);
        self.log.next().map(DeliveryStep::Log)
    }

    /// The earliest time after `now` at which there may be a step.
    pub(super) fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let pauses = self.backoff.ends().filter(|_| !self.outbox.is_empty());
        let hangs = (self.closing.iter()).flat_map(|it| self.requests.resend_times(*it));
        let timers = [
            self.flush_at,
            self.forget_at,
            self.keys.next_check(now),
            self.closing.map(|closing| closing.deadline),
        ];
        let all = timers.into_iter().flatten().chain(pauses).chain(hangs);
        all.filter(|deadline| *deadline > now).min()
    }

    pub(super) fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    pub(super) fn is_finished(&self) -> bool {
        let is_empty = self.outbox.is_empty() && self.backlog.is_empty();
        self.is_closing() && self.collection.is_none() && is_empty
    }

    /// Whether a failure or the server holds back even new batches.
    pub(super) fn is_paused(&self, now: Instant) -> bool {
        self.backoff.for_new(now).is_some()
    }

    pub(super) fn progress(&self, now: Instant) -> Progress {
        let is_at_rest = self.requests.is_empty() && !self.outbox.is_empty();
        let own = self.outbox.iter().filter(|batch| !batch.is_forwarded());
        let events: usize = self.outbox.iter().map(Batch::event_count).sum();
        let settled_flush = (self.outbox.settled_flush()).min(self.backlog.settled_flush());
        Progress {
            totals: self.log.totals,
            held_events: events + self.backlog.event_count(),
            held_bytes: own.map(Batch::event_bytes).sum(),
            seen_flush: self.flush,
            settled_flush,
            held_until: self.backoff.for_retries(now).filter(|_| is_at_rest),
            is_parked: is_at_rest && self.backoff.is_parked(now),
            last_error: self.backoff.last_error.clone(),
            last_batch_size: self.outbox.last_collection_size,
        }
    }

    /// Offers each batch of the environment to `take`, with its key, its sender's headers, its ID
    /// and its JSON. Those that are not taken stay.
    pub(super) fn hand_over(
        &mut self,
        mut take: impl FnMut(&SdkKey, Option<HeaderMap>, Option<u64>, &[u8]) -> bool,
    ) {
        let mut stays = |batch: &Batch| {
            let (key, headers) = (&batch.key, batch.sender_headers());
            let is_ours = self.keys.is_of_current_environment(key);
            !(is_ours && take(key, headers, batch.id, &batch.to_json()))
        };
        self.outbox.batches.retain(&mut stays);
        while let Some(batch) = self.backlog.pop() {
            self.outbox.batches.extend(Some(batch).filter(&mut stays));
        }
    }

    // What becomes of a batch once its request has ended.

    fn answered(&mut self, now: Instant, number: u64, result: Result<(), SourceError>) {
        let held = self.backlog.is_empty().then_some(self.outbox.batches.len());
        let Some(flight) = self.requests.end(number, result.as_ref().err(), held) else {
            return;
        };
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
            // The batch was sent twice at close, and the other request has settled it.
            (None, Ok(())) => {}
            (None, Err(error)) => self.backoff.note_server_wait(now, error),
        }
    }

    fn delivered(&mut self, batch: &Batch) {
        self.log.delivered(batch);
        self.backoff.succeeded();
        self.fairness.delivered(self.outbox.is_empty());
        self.hopeless_requests = 0;
    }

    /// Splits the batch if it may be too large, and otherwise keeps it and begins a wait.
    fn failed(&mut self, now: Instant, flight: &InFlight, mut batch: Batch, error: SourceError) {
        let (status, follows_success) = (error.status_code(), self.fairness.failed());
        let is_key_old = flight.key != self.keys.current.for_events();
        // The refusal of an old key says nothing of the current one, so it does not park delivery.
        if is_key_old && status.is_some_and(|it| self.key_refusals.contains(&it)) {
            self.keys.note_refusal(now, &flight.key);
            self.backoff.last_error = Some(error.clone());
            self.backoff.note_server_wait(now, error);
            return self.outbox.batches.push_front(batch);
        }
        // A gateway's failure does not tell what the service behind it did.
        batch.history.may_be_delivered |= matches!(status, None | Some(502 | 504));
        // Requests that were under way together count as one failure, or each would double the wait.
        if self.backoff.predates_failure(flight.number) && !self.is_closing() {
            self.backoff.note_server_wait(now, error);
            return self.outbox.batches.push_back(batch);
        }
        let verdict = self.backoff.count(now, error);
        let history = &mut batch.history;
        // A rate limit also refuses the request after a success, through no fault of the batch.
        let is_rate_limit = status == Some(429) || verdict.server_wait.is_some();
        history.failures_after_success += u32::from(follows_success && !is_rate_limit);
        history.is_suspect |= history.failures_after_success > 0;
        // Relay Proxy answers 400 to a body that is too large.
        let is_malformed = verdict.action == Action::Retry && status == Some(400);
        let is_refused_again =
            is_malformed && (mem::replace(&mut history.had_400, true) || self.closing.is_some());
        // A service can refuse everything for a while. It is the batch that is at fault only if
        // something else was taken since an earlier refusal of it, or of the batch it was part of.
        let is_at_fault =
            (history.posts_at_refusal).is_some_and(|at| flight.last_taken >= Some(at));
        // With many requests under way, a batch is sent again before any later one can have been
        // taken. So a batch that cannot be split keeps the mark of its first refusal.
        let is_refusal = verdict.action == Action::ReducePageSize || is_malformed;
        if is_refusal && history.refusals_when_unsplittable == 0 {
            history.posts_at_refusal = Some(self.requests.posts);
        }
        if verdict.action == Action::ReducePageSize || is_refused_again {
            self.shrink(now, batch, verdict, is_at_fault);
        } else if let Some(closing) = self.closing {
            self.failed_at_close(now, closing, batch, verdict);
        } else {
            let is_suspect = is_key_old || batch.history.is_suspect;
            let verdict = self.backoff.pause(now, verdict, is_suspect);
            self.log.failed(now, &verdict);
            self.backoff.last_error = Some(verdict.error);
            self.backoff.posts_at_failure = self.requests.posts;
            self.keep(now, batch);
        }
    }

    /// Puts a batch behind the others, unless it has shown that it fails while they do not.
    fn keep(&mut self, now: Instant, mut batch: Batch) {
        let history = batch.history;
        let should_split = history.failures_after_success >= FAILURES_TO_SPLIT;
        // Parts have IDs of their own, so the service could not tell if it had them already.
        if should_split && batch.is_divisible() && !history.may_be_delivered {
            return self.outbox.batches.extend(batch.split());
        }
        if history.failures_after_success >= FAILURES_TO_DROP {
            let events = iter::from_fn(|| batch.drop_event()).count() as u64;
            if events == 0 {
                return self.log.lost(now, Loss::FailsAlone, batch.amount());
            }
            // The summary is unlikely to be at fault, so it gets as many tries again.
            self.log.lost(now, Loss::FailsAlone, events);
            batch.history.failures_after_success = 0;
        }
        if !batch.is_empty() {
            self.outbox.batches.push_back(batch);
        }
    }

    /// Splits a batch that may be too large. One that cannot be split is dropped if it is at fault,
    /// and otherwise goes behind the others.
    ///
    /// Unlike [`keep`](Self::keep), this splits a batch that may have been delivered, since an earlier
    /// try of the same bytes would have been refused too. Only if the service took them then, and
    /// refuses them now, do the events arrive twice.
    fn shrink(&mut self, now: Instant, mut batch: Batch, verdict: Verdict, is_at_fault: bool) {
        let earlier_splits = self.backoff.splits_since_success;
        // An event that waits to be shown at fault must not use up other batches' free splits.
        if batch.history.refusals_when_unsplittable == 0 {
            self.backoff.splits_since_success = earlier_splits.saturating_add(1);
        }
        let (mut parts, mut earlier_refusals) = (Vec::new(), 0);
        if batch.is_divisible() {
            parts = batch.split();
        } else if is_at_fault {
            let loss = Loss::Refused(verdict.error.status_code());
            self.log.lost(now, loss, batch.amount());
        } else {
            earlier_refusals = batch.history.refusals_when_unsplittable;
            batch.history.refusals_when_unsplittable = earlier_refusals.saturating_add(1);
            self.outbox.batches.push_back(batch);
        }
        if verdict.is_imposed() && self.closing.is_none() {
            self.backoff.hold_all(now + verdict.wait, false);
        }
        if earlier_splits < FREE_SPLITS && earlier_refusals == 0 {
            self.backoff.release_retries();
            return self.outbox.put_first(parts);
        }
        // The free splits are used up, or this piece was refused before. Each repeat doubles the wait.
        let extra_splits = earlier_splits.saturating_sub(FREE_SPLITS);
        let doublings = extra_splits.max(earlier_refusals.saturating_sub(1));
        let wait = match self.closing {
            Some(closing) => closing.resend_after / RETRIES_PER_RESEND,
            None => self.backoff.wait_between_splits(doublings),
        };
        self.backoff.hold_retries(now, now + wait);
        self.outbox.batches.extend(parts);
        self.log.failed(now, &verdict);
        self.backoff.last_error = Some(verdict.error);
    }

    /// A failure that may pass is tried again until the deadline. Any other gets one attempt.
    fn failed_at_close(&mut self, now: Instant, closing: Closing, batch: Batch, verdict: Verdict) {
        // A name can fail to resolve while its service restarts, but then it has worked before.
        let is_offline = is_unreachable(&verdict.error) && !batch.key.was_accepted();
        let may_pass =
            verdict.server_wait.is_some() || (verdict.action == Action::Retry && !is_offline);
        let is_gone = is_offline || verdict.error.status_code() == Some(401);
        self.hopeless_requests += u32::from(is_gone && !may_pass);
        self.backoff.last_error = Some(verdict.error);
        if may_pass {
            let wait = closing.resend_after / RETRIES_PER_RESEND;
            self.backoff.hold_retries(now, now + wait);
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

    // Choosing the next request.

    fn next_post(&mut self, now: Instant) -> Option<Post> {
        if self.is_paused(now) {
            return None;
        }
        loop {
            let with_summary = self.is_closing() || self.summary_limit.allows(now, &self.outbox);
            let place = match self.closing {
                Some(closing) => self.choose_at_close(now, closing)?,
                None => self.choose(now, with_summary)?,
            };
            if self.outbox.batches[place].id.is_some() || self.seal(now, place, with_summary) {
                let batch = &mut self.outbox.batches[place];
                self.fairness.sent(!batch.history.is_tried);
                batch.history.is_tried_at_close = self.closing.is_some();
                return Some(self.requests.start(now, batch));
            }
        }
    }

    /// Chooses a new batch and a kept one in turn.
    fn choose(&self, now: Instant, with_summary: bool) -> Option<usize> {
        let first = |is_wanted: &dyn Fn(&Batch) -> bool| {
            let mut batches = self.outbox.iter();
            batches.position(|batch| {
                is_wanted(batch)
                    && !self.keys.awaits_key(batch)
                    && self.requests.has_room_for(batch, &self.backoff)
            })
        };
        let new =
            first(&|batch| !batch.history.is_tried && (with_summary || batch.event_count() > 0));
        let kept = first(&|batch| batch.history.is_tried)
            .filter(|_| self.backoff.for_retries(now).is_none());
        if self.fairness.is_new_batch_next() {
            new.or(kept)
        } else {
            kept.or(new)
        }
    }

    /// A request that hangs is made again, and otherwise several batches go side by side.
    fn choose_at_close(&mut self, now: Instant, closing: Closing) -> Option<usize> {
        let (outbox, backoff) = (&self.outbox, &self.backoff);
        if !(self.requests).has_room_at_close(now, closing, outbox, backoff) {
            return None;
        }
        if let Some(place) = self.requests.next_to_resend(now, closing, &self.outbox) {
            self.outbox.batches[place].history.may_be_delivered = true;
            return Some(place);
        }
        let are_retries_held = self.backoff.for_retries(now).is_some();
        let is_ready = |batch: &Batch| {
            let is_repeat =
                batch.history.posts_at_refusal.is_some() || batch.history.is_tried_at_close;
            let is_held = are_retries_held && is_repeat;
            !is_held && !batch.is_in_flight() && !self.keys.awaits_key(batch)
        };
        self.outbox.iter().position(is_ready)
    }

    /// Cuts one request's worth off the batch at `place`, and puts it there with an ID. Returns
    /// false if that was still too large, and has been split or dropped.
    fn seal(&mut self, now: Instant, place: usize, with_summary: bool) -> bool {
        let rest = &mut self.outbox.batches[place];
        let is_part = rest.history.is_tried;
        let mut head = rest.cut(with_summary || is_part);
        if rest.is_empty() {
            self.outbox.batches.remove(place);
        }
        if head.is_oversized() {
            if head.is_divisible() {
                self.outbox.put_first(head.split());
            } else {
                self.log.lost(now, Loss::Oversized, head.amount());
            }
            return false;
        }
        if head.summary_bytes() > 0 && !is_part {
            self.summary_limit.sent(now);
        }
        head.id = Some(self.requests.posts);
        self.outbox.batches.insert(place, head);
        true
    }

    /// Whether a batch is kept for later, and not just on its way out.
    fn waits(&self, batch: &Batch, now: Instant) -> bool {
        batch.history.is_tried || self.keys.awaits_key(batch) || self.is_paused(now)
    }

    /// Drops what is past the limits or, while closing, what there is no time for.
    fn shed(&mut self, now: Instant) {
        let Some(Closing { deadline, .. }) = self.closing else {
            let is_kept = |batch: &Batch| {
                !batch.is_forwarded() && self.waits(batch, now) && !batch.is_in_flight()
            };
            let places = 0..self.outbox.batches.len();
            let kept: Vec<_> = places
                .filter(|place| is_kept(&self.outbox.batches[*place]))
                .collect();
            let drop_first =
                |it: &Batch| it.history.failures_after_success > 1 || self.keys.awaits_key(it);
            let amount = self.outbox.trim(&kept, self.capacity, drop_first);
            return self.log.lost(now, Loss::NoRoom, amount);
        };
        let is_held_too_long = self.backoff.for_new(now) >= Some(deadline);
        if now >= deadline || (is_held_too_long && self.requests.is_empty()) {
            self.discard_all(now);
        }
    }

    // Collecting and closing.

    fn want_collection(&mut self, urgency: Urgency) {
        self.collection = self.collection.max(Some(urgency));
    }

    fn is_time_to_collect(&self, now: Instant) -> bool {
        let is_due_out = |batch: &Batch| {
            !batch.is_forwarded() && batch.event_count() > 0 && !self.waits(batch, now)
        };
        match self.collection {
            None => false,
            Some(Urgency::AtOnce) => true,
            Some(Urgency::InTurn) => {
                !self.requests.is_sending_own() && !self.outbox.iter().any(is_due_out)
            }
        }
    }

    fn collected(&mut self, now: Instant, mut collections: Vec<KeyedEvents>) {
        if let Some(latest) = collections.last_mut() {
            if self.keys.set_current(&latest.key) {
                self.backoff.end_all_but_server_wait();
            }
            latest.key = latest.key.for_events();
        }
        let dropped = self.outbox.add(collections, self.flush);
        self.log.lost(now, Loss::UnknownKeys, dropped);
    }

    fn close(&mut self, now: Instant, grace: Duration) {
        self.closing.get_or_insert(Closing {
            deadline: now + grace,
            resend_after: MAX_RESEND_AFTER.min(grace / 2),
        });
        (self.flush_at, self.forget_at) = (None, None);
        (self.flush, self.backoff.splits_since_success) = (u64::MAX, 0);
        self.backoff.end_all_but_server_wait();
        self.want_collection(Urgency::AtOnce);
    }

    fn discard_all(&mut self, now: Instant) {
        let amount = self.outbox.discard() + self.backlog.discard();
        self.log.lost(now, Loss::Closed, amount);
    }
}

/// Whether a repeating timer is due. If so, it is set again.
fn fires(timer: &mut Option<Instant>, now: Instant, period: Duration) -> bool {
    let due = timer.as_mut().filter(|due| **due <= now);
    due.map(|due| *due = now + period).is_some()
}

/// Whether the service's name did not resolve, or the machine has no route to it.
fn is_unreachable(error: &SourceError) -> bool {
    iter::successors(error.source(), |&cause| cause.source()).any(|cause| {
        let kind = cause.downcast_ref().map(io::Error::kind);
        kind == Some(io::ErrorKind::NetworkUnreachable)
            || cause.downcast_ref().is_some_and(reqwest::Error::is_dns)
    })
}
