//! The dispatcher: which events are sent, and when.
//!
//! It is a plain state machine with no clock, I/O or randomness of its own. Its loop passes what
//! happens to [`Dispatcher::handle`], carries out each [`Dispatcher::next_step`], and sleeps until
//! [`Dispatcher::next_deadline`].

mod answers;
mod batch;
mod fairness;
mod forwarding;
mod key_changes;
mod outbox;
mod pauses;
mod report;
mod sending;
#[cfg(test)]
mod tests;
mod window;

use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use tokio::time::Instant;

use self::batch::Batch;
pub(super) use self::batch::MAX_REQUEST_BYTES;
use self::fairness::{RetryFairness, SummaryLimit};
use self::forwarding::Backlog;
pub(super) use self::forwarding::{Claim, Envelope, Forwarded, HeldBytes};
use self::key_changes::RefusedKey;
use self::outbox::Outbox;
use self::pauses::Pauses;
use self::report::{DeliveryLog, Loss};
pub(super) use self::report::{Notice, Progress};
use self::sending::InFlight;
pub(super) use self::window::INITIAL_WINDOW;
use self::window::Window;
use crate::error::SourceError;
use crate::events::Drained;
use crate::retry::{Doubling, Jitter, Retrier};
use crate::sdk_key::SdkKey;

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

/// What was recorded while one key was in force.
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
    rules: DispatchRules,
    jitter: Jitter,
    key: SdkKey,
    refused_keys: Vec<RefusedKey>,
    outbox: Outbox,
    backlog: Backlog,
    flights: Vec<InFlight>,
    window: Window,
    posts: u64,
    /// How many requests had been made when a failure last led to a wait.
    posts_at_failure: u64,
    /// The latest request that the service has taken.
    last_taken: Option<u64>,
    pauses: Pauses,
    /// Whether delivery has been parked since the last success.
    was_parked: bool,
    fairness: RetryFairness,
    summary_limit: SummaryLimit,
    log: DeliveryLog,
    flush_at: Option<Instant>,
    forget_at: Option<Instant>,
    closing: Option<Closing>,
    /// The last flush asked for.
    flush: u64,
    collection: Option<Urgency>,
    /// Batches refused for their size since the last success.
    splits_since_success: u32,
    /// Requests that have found the service gone for good, while closing and since the last success.
    hopeless_requests: u32,
    /// Set from a failure until the next success.
    last_error: Option<SourceError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// When what was collected before has had its try. Until then the recorder holds the events.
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
            rules,
            jitter,
            key,
            refused_keys: Vec::new(),
            outbox: Outbox::default(),
            backlog: Backlog::default(),
            flights: Vec::new(),
            window: Window::default(),
            posts: 0,
            posts_at_failure: 0,
            last_taken: None,
            pauses: Pauses::default(),
            was_parked: false,
            fairness: RetryFairness::default(),
            summary_limit: SummaryLimit::default(),
            log: DeliveryLog::default(),
            flush_at: None,
            forget_at: None,
            closing: None,
            flush: 0,
            collection: None,
            splits_since_success: 0,
            hopeless_requests: 0,
            last_error: None,
        }
    }

    /// Sets the timers going.
    pub(super) fn start(&mut self, now: Instant) {
        let timing = self.rules.timing;
        self.flush_at = timing.has_timers.then(|| now + timing.flush);
        self.forget_at = timing.has_timers.then(|| now + timing.forget_contexts);
    }

    pub(super) fn handle(&mut self, now: Instant, input: DeliveryInput) {
        match input {
            DeliveryInput::Flush(flush) => {
                self.flush = self.flush.max(flush);
                self.want_collection(Urgency::InTurn);
            }
            DeliveryInput::RetryNow => self.pauses.end_own(),
            DeliveryInput::KeyChanged => self.want_collection(Urgency::AtOnce),
            DeliveryInput::Collected(collections) => self.collected(now, collections),
            DeliveryInput::Forwarded(batch) => {
                self.window.limit = batch.max_requests;
                self.backlog.push(batch, self.flush);
            }
            DeliveryInput::Answered(number, result) => self.answered(now, number, result),
            DeliveryInput::Close(grace) => self.close(now, grace),
            DeliveryInput::Stopped => {
                self.flights.clear();
                self.discard_all(now);
                self.log.finish();
            }
        }
    }

    /// What to do now. Call it until it gives nothing.
    pub(super) fn next_step(&mut self, now: Instant) -> Option<DeliveryStep> {
        let timing = self.rules.timing;
        if fires(&mut self.forget_at, now, timing.forget_contexts) {
            return Some(DeliveryStep::ForgetContexts);
        }
        if fires(&mut self.flush_at, now, timing.flush) {
            self.want_collection(Urgency::InTurn);
        }
        self.admit_forwarded();
        self.settle_old_keys(now);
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
        let pauses = self.pauses.ends().filter(|_| !self.outbox.is_empty());
        let hangs = self.closing.iter().flat_map(|closing| {
            let flights = self.flights.iter();
            flights.map(|flight| flight.began + closing.resend_after)
        });
        let timers = [
            self.flush_at,
            self.forget_at,
            self.next_key_check(now),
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
        self.pauses.for_new(now).is_some()
    }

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
            Some(Urgency::InTurn) => !self.is_sending_own() && !self.outbox.iter().any(is_due_out),
        }
    }

    fn collected(&mut self, now: Instant, mut collections: Vec<KeyedEvents>) {
        if let Some(latest) = collections.last_mut() {
            self.use_key(&latest.key);
            latest.key = latest.key.for_events();
        }
        let dropped = self.outbox.add(collections, self.flush);
        self.log.lost(now, Loss::UnknownKeys, dropped);
    }

    fn close(&mut self, now: Instant, grace: Duration) {
        self.closing.get_or_insert(Closing {
            deadline: now + grace,
            resend_after: sending::MAX_RESEND_AFTER.min(grace / 2),
        });
        (self.flush_at, self.forget_at) = (None, None);
        (self.flush, self.splits_since_success) = (u64::MAX, 0);
        self.pauses.end_own();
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
