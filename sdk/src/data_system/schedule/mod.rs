//! The schedule: which source runs, and when.
//!
//! It is a plain state machine with no clock, I/O or randomness of its own. Its driver passes each
//! [`Input`] to [`Schedule::handle`], makes [`Schedule::running`] come true, and sleeps until
//! [`Schedule::next_deadline`].

mod active;
mod choosing;
mod commands;
mod deadlines;
mod directives;
mod expiry;
mod outputs;
mod results;
mod slot;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use self::active::ActiveSource;
use self::deadlines::{Deadline, Deadlines};
use self::slot::Slot;
use super::{Incident, SourceList};
use crate::dataset::Freshness;
use crate::error::SourceError;
use crate::retry::timers::Timers;
use crate::retry::{Doubling, Jitter};

/// Where the first-result time and the response timeout stop doubling.
const MAX_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub(super) struct Schedule {
    timers: Timers,
    jitter: Jitter,
    /// In the order of the roster.
    slots: Vec<Slot>,
    synchronizers: Range<usize>,
    deadlines: Deadlines,
    phase: Phase,
    /// The fallback of the latest directive. It counts while that directive's deadline is set.
    fallback: Option<usize>,
    /// Rounds since the last success in which every synchronizer had a turn.
    failed_cycles: u32,
    attempts_begun: u64,
    restarts: u64,
    has_succeeded: bool,
    is_ready: bool,
    is_failing: bool,
    skips_last_resorts: bool,
    /// What the sources have shown. It is live while a stream that has delivered is connected.
    freshness: Option<Freshness<Instant>>,
    incidents: Vec<Incident>,
}

#[derive(Clone, Debug)]
enum Phase {
    /// These slots are to run once each, until one has the service's data.
    Round(Range<usize>),
    /// The first available candidate is to start, looking on from `after` and wrapping round.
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
    /// What began like a transfer was none.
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
    /// Data with a selector, or word that the data held is current.
    Conclusive,
    /// Data without a selector, after which the next initializer is still tried.
    Provisional,
}

/// One attempt of one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AttemptId {
    /// The source's place in the roster.
    pub(super) slot: usize,
    serial: u64,
}

impl Schedule {
    /// Nothing runs until the first input.
    pub(super) fn new(source_list: &SourceList, jitter: Jitter) -> Self {
        let synchronizers = source_list.synchronizers.clone();
        // With no synchronizer nothing runs by itself, so a fallback too runs once per request.
        let runs_once = |index| index < synchronizers.start || synchronizers.is_empty();
        let slots = source_list
            .sources
            .iter()
            .zip(&source_list.fallbacks)
            .enumerate();
        Self {
            timers: source_list.timers.clone(),
            jitter,
            slots: slots
                .map(|(index, (source, to))| Slot::new(source.spec.clone(), runs_once(index), *to))
                .collect(),
            deadlines: Deadlines::default(),
            phase: Phase::Round(0..synchronizers.start),
            fallback: None,
            failed_cycles: 0,
            attempts_begun: 0,
            restarts: 0,
            has_succeeded: false,
            is_ready: false,
            is_failing: false,
            skips_last_resorts: false,
            freshness: None,
            incidents: Vec::new(),
            synchronizers,
        }
    }

    /// The one way in. Whatever the input, it acts on every deadline that has passed, so a chatty
    /// source cannot starve one.
    pub(super) fn handle(&mut self, now: Instant, input: Input) {
        // The input comes before the other deadlines, since it may have been waiting to be read
        // while the process was suspended. It must not see a wait that is over, though.
        while self.deadlines.take_due(now, Deadline::is_a_wait).is_some() {}
        match input {
            Input::Tick => {}
            Input::Received(bytes) => self.received(now, bytes),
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
        while let Some(deadline) = self.deadlines.take_due(now, |_| true) {
            self.expire(now, deadline);
        }
        self.advance(now);
    }

    fn active(&self) -> Option<&ActiveSource> {
        match &self.phase {
            Phase::Active(active) => Some(active),
            _ => None,
        }
    }

    /// Ends the turn, if there is one.
    fn enter(&mut self, now: Instant, phase: Phase) {
        self.stop_being_live(now);
        self.deadlines.clear_all(Deadline::is_of_active_source);
        self.phase = phase;
    }

    /// The flags were current until `time`, or until a transfer began that never ended.
    fn stop_being_live(&mut self, time: Instant) {
        if self.freshness == Some(Freshness::Live) {
            self.freshness = Some(Freshness::as_of(
                self.transfer_began().map_or(time, |began| began.min(time)),
            ));
        }
    }

    fn transfer_began(&self) -> Option<Instant> {
        Some(self.active()?.attempt.as_ref()?.transfer?.began)
    }

    fn is_on_demand(&self) -> bool {
        self.synchronizers.is_empty()
    }

    fn first_result_time(&self) -> Duration {
        Doubling::new(self.timers.first_result, MAX_TIMEOUT).after(self.failed_cycles)
    }

    fn report(&mut self, index: usize, error: SourceError, parked_for: Option<Duration>) {
        self.is_failing = true;
        self.incidents.push(Incident {
            source: Arc::clone(&self.slots[index].spec.supplier.name),
            error,
            parked_for,
        });
    }
}
