//! The schedule: which source runs, and when.
//!
//! It is a plain state machine with no clock, I/O or randomness of its own. The driver passes each
//! [`Input`] to [`Schedule::handle`], runs the attempt that [`Schedule::running`] names, and sleeps
//! until [`Schedule::next_deadline`].
//!
//! The initializers run once each, in a *round*. Then one synchronizer at a time is *active*, and
//! makes one attempt after another. By default they are an FDv2 stream, an FDv2 poll and an FDv1
//! stream, in that order. When an attempt fails, the retry policy chooses an [`Action`]:
//!
//! - *Retry*, by default for a network error, bad data, 400, 408, 429 or 5xx. The source stays
//!   active, and tries again after 1 s, doubling to 30 s, or at its next poll. If it is still
//!   failing at the `Fallback` deadline, the next available source takes over.
//! - *Park*, by default for 401 or any other 4xx. [`Schedule::park`] takes the source out of use
//!   until its `Unpark` deadline, and the next available source takes over.
//!
//! A source is *available* unless it has one of three waits, which go on while another is active:
//! a park (`Unpark`), a retry wait or poll interval (`OwnWait`), or a `Retry-After` (`ServerWait`).
//! No source is given up for good, and the flags that are held are served throughout.

mod active;
mod deadlines;
mod slots;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use self::active::{ActiveSource, Directive, ENOUGH_BYTES, OpenAttempt};
use self::deadlines::{Deadline, Deadlines};
use self::slots::Slots;
use super::{Activity, Incident, Outlook, SourceList};
use crate::dataset::{Family, Freshness};
use crate::duration::rounded;
use crate::error::{FailureDetail, SourceError, SourceErrorKind};
use crate::retry::timers::Timers;
use crate::retry::{Action, Jitter, Verdict};
use crate::sources::{Pace, SourceSpec};

/// A stream's flags count as behind once a change has been on its way for this long.
const MAX_LAG: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(super) struct Schedule {
    timers: Timers,
    jitter: Jitter,
    slots: Slots,
    deadlines: Deadlines,
    phase: Phase,
    attempts_begun: u64,
    restarts: u64,
    has_succeeded: bool,
    is_ready: bool,
    is_failing: bool,
    /// How fresh the flags are. They are live while a stream that has delivered is connected.
    freshness: Option<Freshness<Instant>>,
    incidents: Vec<Incident>,
}

#[derive(Clone, Debug)]
enum Phase {
    /// These slots are to run once each, until one has the service's data.
    Round(Range<usize>),
    /// The first available synchronizer is to start, looking on from `after` and wrapping round.
    Choosing {
        after: Option<usize>,
    },
    Active(ActiveSource),
    /// There is no synchronizer, and the round is over.
    Idle,
}

/// Everything that can happen to the schedule.
#[derive(Clone, Debug)]
pub(super) enum Input {
    /// Time has passed.
    Tick,
    /// This many more bytes of a transfer have arrived.
    Received(usize),
    /// The bytes that arrived turned out not to be a transfer.
    NoTransfer,
    /// The attempt sits out a wait that the server asked for.
    Paused(Duration),
    Succeeded(Success),
    /// The service directs the client to FDv1, for this long if it says.
    Directed(Option<Duration>),
    Ended(Result<(), SourceError>),
    /// The dataset holds better flags than a last resort's, and always will.
    LastResortsOutranked,
    Refresh,
    RetryNow,
    KeyChanged,
    /// The client is closing, and this is the last input.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Success {
    /// Data with a selector, or a confirmation that the data held is current.
    Conclusive,
    /// Data without a selector, after which the next initializer is still tried.
    Provisional,
}

/// One attempt of one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AttemptId {
    /// The source's index in the [`SourceList`].
    pub(super) slot: usize,
    serial: u64,
}

impl Schedule {
    /// Nothing runs until the first input.
    pub(super) fn new(list: &SourceList, jitter: Jitter) -> Self {
        let slots = Slots::new(list);
        Self {
            timers: list.timers.clone(),
            jitter,
            phase: Phase::Round(slots.initializers()),
            slots,
            deadlines: Deadlines::default(),
            attempts_begun: 0,
            restarts: 0,
            has_succeeded: false,
            is_ready: false,
            is_failing: false,
            freshness: None,
            incidents: Vec::new(),
        }
    }

    /// The one way in. Whatever the input, it acts on every deadline that has passed, so a chatty
    /// source cannot starve one.
    pub(super) fn handle(&mut self, now: Instant, input: Input) {
        // The input comes before the other deadlines, since it may have been waiting to be read
        // while the process was suspended. It must not see a wait that is over, though.
        self.deadlines.clear_expired_waits(now);
        match input {
            Input::Tick => {}
            Input::Received(bytes) => self.progressed(now, now, bytes),
            Input::NoTransfer => self.drop_transfer(),
            Input::Paused(pause) => self.paused(now, pause),
            Input::Succeeded(success) => self.succeeded(now, success),
            Input::Directed(ttl) => self.directed(now, ttl),
            Input::Ended(result) => self.ended(now, result),
            Input::LastResortsOutranked => self.skip_last_resorts(now),
            Input::Refresh => self.refresh(now),
            Input::RetryNow => self.retry_now(now),
            Input::KeyChanged => self.key_changed(now),
            Input::Closed => return self.enter(now, Phase::Idle),
        }
        while let Some(deadline) = self.deadlines.take_due(now) {
            self.expire(now, deadline);
        }
        self.advance(now);
    }

    // Failures and deadlines.

    fn failed(&mut self, now: Instant, error: SourceError) {
        if let FailureDetail::SilentFor(silence) = error.detail {
            self.stop_being_live(now.checked_sub(silence).unwrap_or(now));
        }
        let Phase::Active(active) = &mut self.phase else {
            return;
        };
        let (index, is_directed) = (active.slot, active.directive().is_some());
        let (slot, jitter) = (&mut self.slots[index], &mut self.jitter);
        // A directive outranks the failure that it came with, so nothing is counted.
        let (verdict, wait) = match is_directed {
            true => (slot.spec.retrier.uncounted(error, jitter), Duration::ZERO),
            false => slot.failed(error, &self.timers, jitter),
        };
        if !active.has_failed_too_long && !self.deadlines.has(Deadline::Fallback) {
            let time = jitter.up_to_a_quarter_off(self.timers.fallback_after);
            self.deadlines.set(Deadline::Fallback, now + time);
        }
        active.last_error = Some(verdict.error.clone());
        if let Some(asked) = verdict.server_wait {
            // The wait keeps its jitter, or a fleet would come back all in the same second.
            self.hold_endpoint(index, now + verdict.wait.min(asked + asked / 2));
        }
        match verdict.action {
            _ if is_directed => {}
            // An initializer needs no failover, since its round goes on to the next one anyway.
            Action::Park if self.slots[index].runs_once => self.deadlines.park(index, now + wait),
            Action::Park => return self.park(now, index, now + wait, verdict),
            _ => self.deadlines.extend(Deadline::OwnWait(index), now + wait),
        }
        if verdict.error.detail != FailureDetail::Goodbye {
            self.report(index, verdict.error, None);
        }
        self.close_attempt(now);
    }

    /// Takes the active synchronizer out of use until its `Unpark` deadline, and has the next
    /// available one start at `PauseAfterPark`. If none is available, the first to become so starts.
    ///
    /// By default a park lasts 5 minutes, less up to half for jitter. It doubles, up to an hour,
    /// with each further park until the source proves healthy: a stream by staying up for a minute,
    /// and a poll by two successes in a row. The end of a park interrupts nothing. The source runs
    /// again at the next failover, or once the active source's `Recovery` deadline has passed.
    /// [`retry_now`](Self::retry_now) and a [new key](Self::key_changed) end every park.
    fn park(&mut self, now: Instant, index: usize, until: Instant, verdict: Verdict) {
        self.deadlines.park(index, until);
        self.report(index, verdict.error, Some(verdict.wait));
        if self.active().is_some_and(|active| !active.has_succeeded) {
            self.slots.note_brought_nothing(index, &self.deadlines);
        }
        self.enter(now, Phase::Choosing { after: Some(index) });
        let pause = self.jitter.up_to_half_off(self.timers.failover_delay);
        self.deadlines.set(Deadline::PauseAfterPark, now + pause);
    }

    /// Has every source that uses the endpoint of this one obey a wait that the server asked for.
    fn hold_endpoint(&mut self, index: usize, until: Instant) {
        for other in self.slots.sharing_endpoint_with(index) {
            self.deadlines.obey_server(other, until);
        }
    }

    fn report(&mut self, index: usize, error: SourceError, parked_for: Option<Duration>) {
        self.is_failing = true;
        self.incidents.push(Incident {
            source: Arc::clone(&self.slots[index].spec.supplier.name),
            error,
            parked_for,
        });
    }

    fn expire(&mut self, now: Instant, deadline: Deadline) {
        if deadline == Deadline::Fdv1Ttl && !self.slots.is_on_demand() {
            return self.enter(now, Phase::Choosing { after: None });
        }
        let first_result = self.first_result_time();
        let Phase::Active(active) = &mut self.phase else {
            return;
        };
        let (index, stall) = (active.slot, self.timers.stalled_transfer);
        let slot = &mut self.slots[index];
        match deadline {
            // These deadlines only kept a source from starting, which `advance` may now do.
            Deadline::Unpark(_)
            | Deadline::OwnWait(_)
            | Deadline::ServerWait(_)
            | Deadline::PauseAfterPark
            | Deadline::Fdv1Ttl => {}
            Deadline::Answer if active.transfer_began().is_some() => {
                self.deadlines.set(deadline, now + stall);
            }
            Deadline::Answer => {
                let waited = slot.answer_timeout(&self.timers, first_result);
                self.failed(now, SourceError::slow_response(waited));
            }
            Deadline::Stall => self.failed(now, silence("a transfer stalled", stall)),
            Deadline::Silence => {
                let timeout = slot.spec.read_timeout.unwrap_or_default();
                self.failed(now, silence("the stream was silent", timeout));
            }
            Deadline::Lag => self.stop_being_live(now),
            Deadline::Healthy => slot.proved_healthy(),
            Deadline::FirstResult => {
                active.has_missed_first_result = true;
                let is_over = active.directive().is_some() || slot.runs_once;
                let error = active.timeout(format!("no result within {}", rounded(first_result)));
                self.report(index, error, None);
                self.slots.note_brought_nothing(index, &self.deadlines);
                if is_over {
                    self.close_attempt(now);
                }
            }
            Deadline::Fallback => {
                active.has_failed_too_long = true;
                let error = active.timeout("still failing".to_owned());
                self.report(index, error, None);
            }
            Deadline::Recovery => active.wants_recovery = true,
        }
    }

    // Starting and stopping sources.

    /// Starts whatever can start.
    fn advance(&mut self, now: Instant) {
        if let Phase::Round(remaining) = &self.phase {
            match self.slots.first_available_of(remaining, &self.deadlines) {
                Some(index) => self.activate(index, now),
                None => self.finish_round(now),
            }
        }
        let next = match &self.phase {
            Phase::Choosing { .. } if self.deadlines.has(Deadline::PauseAfterPark) => None,
            Phase::Choosing { after } => self.slots.available_after(*after, &self.deadlines).next(),
            Phase::Active(active) => self.slots.successor(active, &self.deadlines),
            Phase::Round(_) | Phase::Idle => None,
        };
        if let Some(index) = next {
            self.activate(index, now);
        }
        self.begin_attempt(now);
        self.is_failing |= matches!(self.outlook(), Outlook::HeldUntil(_));
    }

    fn activate(&mut self, index: usize, now: Instant) {
        self.enter(now, Phase::Active(ActiveSource::new(index)));
        let first_result_by = now + self.first_result_time();
        self.deadlines.set(Deadline::FirstResult, first_result_by);
        self.slots.inherit_retry_wait(index);
        let is_best = self.slots.candidates(&self.deadlines).next() == Some(index);
        if !self.slots[index].runs_once && !is_best {
            let time = self.jitter.up_to_a_quarter_off(self.timers.recover_after);
            self.deadlines.set(Deadline::Recovery, now + time);
        }
    }

    /// Begins an attempt of the active source, if it has none and is not waiting.
    fn begin_attempt(&mut self, now: Instant) {
        let first_result = self.first_result_time();
        let Phase::Active(active) = &mut self.phase else {
            return;
        };
        if active.attempt.is_some() || !self.deadlines.is_available(active.slot) {
            return;
        }
        let slot = &self.slots[active.slot];
        if let Pace::Poll { interval } = slot.spec.pace
            && !slot.runs_once
        {
            // An outage or a directive sends a whole fleet to the same source in the same second,
            // and its polls would stay in step for good.
            let is_after_failover =
                !active.has_attempted && active.slot != self.slots.synchronizers.start;
            let delay = is_after_failover.then(|| self.jitter.up_to(interval * 4 / 5));
            let next = now + interval + delay.unwrap_or_default();
            self.deadlines.set(Deadline::OwnWait(active.slot), next);
        }
        let timeout = slot.answer_timeout(&self.timers, first_result);
        self.deadlines.set(Deadline::Answer, now + timeout);
        self.attempts_begun += 1;
        active.has_attempted = true;
        active.attempt = Some(OpenAttempt::new(self.attempts_begun));
    }

    /// Ends the attempt. Its source stays active, unless it runs once or was given a directive.
    fn close_attempt(&mut self, now: Instant) {
        self.stop_being_live(now);
        self.deadlines.clear_all(Deadline::is_of_attempt);
        let Phase::Active(active) = &mut self.phase else {
            return;
        };
        let (index, has_succeeded) = (active.slot, active.has_succeeded);
        if let Some(directive) = active.attempt.take().and_then(|attempt| attempt.directive) {
            self.start_fdv1_fallback(now, index, directive, has_succeeded);
        } else if self.slots[index].runs_once {
            let remaining = match active.is_conclusive {
                true => 0..0,
                false => index + 1..self.slots.initializers().end,
            };
            self.enter(now, Phase::Round(remaining));
        }
    }

    fn finish_round(&mut self, now: Instant) {
        self.is_ready |= self.has_succeeded;
        match self.slots.is_on_demand() {
            true => self.enter(now, Phase::Idle),
            false => self.enter(now, Phase::Choosing { after: None }),
        }
    }

    /// Stops the active source, if there is one, and moves to `phase`.
    fn enter(&mut self, now: Instant, phase: Phase) {
        self.stop_being_live(now);
        self.deadlines.clear_all(Deadline::is_of_active_source);
        self.phase = phase;
    }

    /// The flags were current until `time`, or until a transfer began that never ended.
    fn stop_being_live(&mut self, time: Instant) {
        if self.freshness == Some(Freshness::Live) {
            let began = self.active().and_then(ActiveSource::transfer_began);
            self.freshness = Some(Freshness::as_of(began.map_or(time, |it| it.min(time))));
        }
    }

    // What an attempt reports.

    /// Part of a transfer has arrived, and more is due from `resumes` on.
    fn progressed(&mut self, now: Instant, resumes: Instant, bytes: usize) {
        let first_result_time = self.first_result_time();
        let Phase::Active(active) = &mut self.phase else {
            return;
        };
        let Some(attempt) = &mut active.attempt else {
            return;
        };
        let deadlines = &mut self.deadlines;
        // One part of a load may go on while another sits out the server's wait.
        let server_wait = deadlines.get(Deadline::ServerWait(active.slot));
        let from = server_wait.map_or(resumes, |end| end.max(resumes));
        let had_missed = std::mem::take(&mut active.has_missed_first_result);
        if had_missed || deadlines.has(Deadline::FirstResult) {
            deadlines.set(Deadline::FirstResult, from + first_result_time);
        }
        if attempt.transfer.is_none() && self.freshness == Some(Freshness::Live) {
            deadlines.set(Deadline::Lag, now + MAX_LAG);
        }
        if attempt.count_bytes(now, bytes) {
            deadlines.set(Deadline::Stall, from + self.timers.stalled_transfer);
        }
        if !self.slots[active.slot].is_stream() {
            deadlines.clear(Deadline::Answer);
        }
        // While a transfer is under way, `Stall` takes the place of `Silence`.
        deadlines.clear(Deadline::Silence);
    }

    fn paused(&mut self, now: Instant, pause: Duration) {
        if let Some(attempt) = self.running() {
            self.hold_endpoint(attempt.slot, now + pause);
            self.progressed(now, now + pause, ENOUGH_BYTES);
        }
    }

    fn drop_transfer(&mut self) {
        let Some((index, attempt)) = self.phase.attempt() else {
            return;
        };
        attempt.transfer = None;
        self.deadlines
            .clear_all(|name| matches!(name, Deadline::Stall | Deadline::Lag));
        if attempt.has_succeeded && self.slots[index].is_stream() {
            self.freshness = Some(Freshness::Live);
        }
    }

    fn succeeded(&mut self, now: Instant, success: Success) {
        let freshness = self.freshness_of_success(now);
        let Phase::Active(active) = &mut self.phase else {
            return;
        };
        let Some(attempt) = &mut active.attempt else {
            return;
        };
        let (deadlines, slot) = (&mut self.deadlines, &mut self.slots[active.slot]);
        deadlines.clear_all(Deadline::is_met_by_success);
        match slot.spec.pace {
            // A poll ends by itself, and may have more to commit first.
            Pace::Poll { .. } => deadlines.set(Deadline::Stall, now + self.timers.stalled_transfer),
            Pace::Stream { reset_threshold } if !attempt.has_succeeded => {
                deadlines.set(Deadline::Healthy, now + reset_threshold);
            }
            Pace::Stream { .. } => {}
        }
        if let Some(timeout) = slot.spec.read_timeout {
            deadlines.set(Deadline::Silence, now + timeout);
        }
        (attempt.has_succeeded, attempt.transfer) = (true, None);
        active.succeeded(success);
        slot.spec.retrier.succeeded();

        self.has_succeeded = true;
        self.is_ready |= active.is_conclusive || !slot.runs_once;
        let is_over = slot.is_stream() && (slot.runs_once || active.directive().is_some());
        if !slot.is_last_resort() {
            (self.freshness, self.is_failing) = (Some(freshness), false);
            self.slots.skips_last_resorts = true;
            self.slots.begin_cycle(0);
        }
        if is_over {
            self.close_attempt(now);
        }
    }

    fn ended(&mut self, now: Instant, result: Result<(), SourceError>) {
        let Some((index, attempt)) = self.phase.attempt() else {
            return;
        };
        let slot = &mut self.slots[index];
        let error = match result {
            Err(error) => error,
            Ok(()) if slot.is_stream() => SourceError::terminal("the source ended by itself"),
            Ok(()) if !attempt.has_succeeded => {
                SourceError::invalid_data("the poll neither delivered nor confirmed data")
            }
            Ok(()) => {
                slot.poll_succeeded();
                return self.close_attempt(now);
            }
        };
        self.failed(now, error);
    }

    // The fallback to FDv1 that the service can direct.

    /// An FDv2 source obeys a directive when its attempt ends. For any other source, a directive
    /// only extends the one in force.
    fn directed(&mut self, now: Instant, ttl: Option<Duration>) {
        let first_result_by = now + self.first_result_time();
        let Some((index, attempt)) = self.phase.attempt() else {
            return;
        };
        let directive = Directive { ttl };
        if self.slots[index].spec.supplier.family == Family::Fdv2 {
            attempt.directive = Some(directive);
            self.deadlines.set(Deadline::FirstResult, first_result_by);
        } else if self.deadlines.has(Deadline::Fdv1Ttl) {
            let length = directive.length(&self.timers, &mut self.jitter);
            self.deadlines.extend(Deadline::Fdv1Ttl, now + length);
        }
    }

    fn start_fdv1_fallback(&mut self, now: Instant, index: usize, by: Directive, has_data: bool) {
        let length = by.length(&self.timers, &mut self.jitter);
        self.deadlines.set(Deadline::Fdv1Ttl, now + length);
        self.slots.fallback = self.slots[index].fallback;
        if self.slots.fallback.is_none() {
            let message = format_args!(
                "the service directs clients to FDv1 for {}, and this one is set not to fall back",
                rounded(length)
            );
            let error = SourceError::new(SourceErrorKind::Unknown, message);
            self.report(index, error, None);
        }
        if self.slots.is_on_demand() && !has_data {
            self.enter(now, Phase::Round(self.slots.only_fallback()));
        } else {
            self.finish_round(now);
        }
    }

    // What the rest of the client asks for.

    /// Runs the initializers again, if there is no synchronizer and they are not running already.
    fn refresh(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Idle) {
            self.phase = Phase::Round(match self.deadlines.get(Deadline::Fdv1Ttl) {
                Some(end) if end > now => self.slots.only_fallback(),
                _ => self.slots.initializers(),
            });
        }
    }

    /// Ends every wait but the server's, and goes back to the first source that is then available.
    fn retry_now(&mut self, now: Instant) {
        self.restarts += 1;
        self.deadlines.clear_all(Deadline::is_chosen_by_client);
        match &self.phase {
            Phase::Idle => self.refresh(now),
            Phase::Round(_) => {}
            Phase::Active(active) if self.slots.is_worth_finishing(active, &self.deadlines) => {}
            Phase::Active(_) | Phase::Choosing { .. } => {
                self.enter(now, Phase::Choosing { after: None });
            }
        }
    }

    /// Starts afresh: nothing that the service said to the old key holds for the new one, except
    /// the waits it asked for.
    fn key_changed(&mut self, now: Instant) {
        self.restarts += 1;
        self.deadlines.clear_all(Deadline::is_chosen_by_client);
        self.deadlines.clear(Deadline::Fdv1Ttl);
        self.slots.reset_backoff();
        self.is_failing = true;
        let initializers = self.slots.initializers();
        match &self.phase {
            _ if self.slots.is_on_demand() => self.enter(now, Phase::Round(initializers)),
            Phase::Round(_) => {}
            Phase::Active(active) if initializers.contains(&active.slot) => {
                self.enter(now, Phase::Round(active.slot..initializers.end));
            }
            _ => self.finish_round(now),
        }
    }

    fn skip_last_resorts(&mut self, now: Instant) {
        self.slots.skips_last_resorts = true;
        match self.active().map(|active| &self.slots[active.slot]) {
            Some(slot) if !slot.is_last_resort() => {}
            Some(slot) if slot.runs_once => self.close_attempt(now),
            Some(_) => self.enter(now, Phase::Choosing { after: None }),
            None => {}
        }
    }

    // What the driver and the status read.

    /// The one attempt that should be under way.
    pub(super) fn running(&self) -> Option<AttemptId> {
        let active = self.active()?;
        Some(AttemptId {
            slot: active.slot,
            serial: active.attempt.as_ref()?.serial,
        })
    }

    /// When the schedule is next due an input. On demand, it sets no timer between rounds.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let is_idle = matches!(self.phase, Phase::Idle);
        self.deadlines.earliest().filter(|_| !is_idle)
    }

    pub(super) fn spec(&self, attempt: AttemptId) -> &SourceSpec {
        &self.slots[attempt.slot].spec
    }

    pub(super) fn response_timeout(&self, attempt: AttemptId) -> Duration {
        self.slots[attempt.slot].response_timeout(&self.timers)
    }

    /// `None` until a source has succeeded. A last resort does not count.
    pub(super) fn freshness(&self) -> Option<Freshness<Instant>> {
        self.freshness
    }

    /// What the freshness would be if the attempt under way succeeded now. A poll's answer is as
    /// old as its first byte.
    pub(super) fn freshness_of_success(&self, now: Instant) -> Freshness<Instant> {
        match self.active() {
            Some(active) if self.slots[active.slot].is_stream() => Freshness::Live,
            other => Freshness::as_of(other.and_then(ActiveSource::transfer_began).unwrap_or(now)),
        }
    }

    /// Whether the active source is one of a round, which runs once.
    pub(super) fn is_in_round(&self) -> bool {
        self.active()
            .is_some_and(|active| self.slots[active.slot].runs_once)
    }

    pub(super) fn take_incidents(&mut self) -> Vec<Incident> {
        std::mem::take(&mut self.incidents)
    }

    pub(super) fn activity(&self) -> Activity {
        let active = self.active().map(|active| active.slot);
        Activity {
            is_ready: self.is_ready,
            is_failing: self.is_failing,
            plan: self.slots.plan(active, self.outlook(), &self.deadlines),
            restarts: self.restarts,
        }
    }

    fn outlook(&self) -> Outlook {
        match self.phase {
            Phase::Idle => Outlook::Idle,
            Phase::Choosing { .. } => self.slots.outlook(&self.deadlines),
            Phase::Round(_) | Phase::Active(_) => Outlook::Trying,
        }
    }

    fn active(&self) -> Option<&ActiveSource> {
        match &self.phase {
            Phase::Active(active) => Some(active),
            _ => None,
        }
    }

    fn first_result_time(&self) -> Duration {
        self.slots.first_result_time(&self.timers)
    }
}

impl Phase {
    /// The attempt under way, and its source's slot.
    fn attempt(&mut self) -> Option<(usize, &mut OpenAttempt)> {
        match self {
            Self::Active(active) => Some((active.slot, active.attempt.as_mut()?)),
            _ => None,
        }
    }
}

fn silence(what: &str, time: Duration) -> SourceError {
    SourceError::network(format_args!("{what} for {}", rounded(time)))
        .with_detail(FailureDetail::SilentFor(time))
}
