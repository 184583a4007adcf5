//! The schedule: which source runs, and when.
//!
//! It is a plain state machine with no clock, I/O or randomness of its own. Its driver tells it
//! what happened, calls [`Schedule::advance`], makes [`Schedule::running`] come true, and sleeps
//! until [`Schedule::next_deadline`].

mod deadlines;
mod inputs;
mod slot;
mod turn;
mod view;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub(super) use self::inputs::Success;
use self::slot::Slot;
use self::turn::{Timer, Turn};
use crate::retry::timers::Timers;
use crate::retry::{Doubling, Jitter};
use crate::sources::{Pace, SourceError, SourceKind, SourceSpec};

/// Where the first-result time and the response timeout stop doubling.
const MAX_PATIENCE: Duration = Duration::from_secs(120);

/// The sources, in their roles.
#[derive(Clone, Debug)]
pub(super) struct Roster {
    pub(super) initializers: Vec<SourceSpec>,
    pub(super) synchronizers: Vec<SourceSpec>,
    pub(super) fdv1_fallback: Option<SourceSpec>,
}

#[derive(Clone, Debug)]
pub(super) struct Schedule {
    timers: Timers,
    jitter: Jitter,
    /// The initializers, the synchronizers, and then any FDv1 fallback.
    slots: Vec<Slot>,
    synchronizers: Range<usize>,
    phase: Phase,
    directed_until: Option<Instant>,
    /// Rounds since the last success in which every synchronizer had a turn.
    fruitless_rounds: u32,
    attempts_begun: u64,
    has_succeeded: bool,
    is_initialised: bool,
    /// A file initializer must not replace data that came from a service, by way of a cache or not.
    holds_remote_data: bool,
    incidents: Vec<Incident>,
}

#[derive(Clone, Debug)]
enum Phase {
    /// These slots are to run once each, until one has the service's data.
    Round(Range<usize>),
    /// The first candidate that is available, looking from `from` and wrapping round, is to start.
    Choosing {
        from: usize,
        not_before: Instant,
    },
    Active(Turn),
    /// There is no synchronizer, and the round is over.
    Idle,
}

/// One attempt of one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AttemptId {
    /// The source's place in the roster, read as one list.
    pub(super) slot: usize,
    serial: u64,
}

/// A failure for the status and the log.
#[derive(Clone, Debug)]
pub(super) struct Incident {
    pub(super) source: Arc<str>,
    pub(super) error: SourceError,
    pub(super) parked_for: Option<Duration>,
}

impl Schedule {
    pub(super) fn new(
        roster: Roster,
        timers: Timers,
        has_cached_data: bool,
        jitter: Jitter,
    ) -> Self {
        let Roster {
            initializers,
            synchronizers,
            fdv1_fallback,
        } = roster;
        let range = initializers.len()..initializers.len() + synchronizers.len();
        let specs = initializers
            .into_iter()
            .chain(synchronizers)
            .chain(fdv1_fallback);
        // With no synchronizer nothing runs by itself, so the fallback too runs once per request.
        let runs_once = |index| index < range.start || range.is_empty();
        Self {
            timers,
            jitter,
            slots: specs
                .enumerate()
                .map(|(index, spec)| Slot::new(spec, runs_once(index)))
                .collect(),
            phase: Phase::Round(0..range.start),
            directed_until: None,
            fruitless_rounds: 0,
            attempts_begun: 0,
            has_succeeded: false,
            is_initialised: false,
            holds_remote_data: has_cached_data,
            incidents: Vec::new(),
            synchronizers: range,
        }
    }

    /// Acts on every deadline that has passed, and starts whatever can start.
    pub(super) fn advance(&mut self, now: Instant) {
        self.check_directive_end(now);
        self.check_turn(now);
        self.continue_round(now);
        self.choose(now);
        self.begin_attempt(now);
    }

    pub(super) fn take_incidents(&mut self) -> Vec<Incident> {
        std::mem::take(&mut self.incidents)
    }

    fn continue_round(&mut self, now: Instant) {
        let Phase::Round(remaining) = &self.phase else {
            return;
        };
        let next = remaining.clone().find(|&index| {
            let slot = &self.slots[index];
            let is_outranked = slot.spec.kind == SourceKind::File && self.holds_remote_data;
            slot.is_available(now) && !is_outranked
        });
        match next {
            Some(index) => self.activate(index, now),
            None => self.finish_round(now),
        }
    }

    fn finish_round(&mut self, now: Instant) {
        self.is_initialised |= self.has_succeeded;
        self.phase = if self.is_on_demand() {
            Phase::Idle
        } else {
            Phase::Choosing {
                from: self.candidates().start,
                not_before: now,
            }
        };
    }

    fn choose(&mut self, now: Instant) {
        let Phase::Choosing { from, not_before } = self.phase else {
            return;
        };
        let next = self.available_from(from, now).next();
        if let Some(index) = next.filter(|_| not_before <= now) {
            self.activate(index, now);
        }
    }

    fn activate(&mut self, index: usize, now: Instant) {
        let mut turn = Turn::new(index, now + self.first_result_time());
        if self.synchronizers.contains(&index) && index != self.synchronizers.start {
            turn.recovery
                .set(now + self.jitter.up_to_a_quarter_off(self.timers.recover_after));
        }
        self.phase = Phase::Active(turn);
    }

    fn begin_attempt(&mut self, now: Instant) {
        let Phase::Active(turn) = &mut self.phase else {
            return;
        };
        let slot = &mut self.slots[turn.slot];
        if turn.attempt.is_some() || !slot.is_available(now) {
            return;
        }
        // An outage or a directive sends a whole fleet to the same source in the same second.
        let arrived_in_a_crowd = !turn.has_attempted && turn.slot != self.synchronizers.start;
        slot.begin(now, arrived_in_a_crowd.then_some(&mut self.jitter));
        self.attempts_begun += 1;
        let response = match slot.spec.pace {
            Pace::Poll { .. } => Timer::Running(now + slot.poll_timeout(&self.timers)),
            Pace::Stream { .. } => Timer::Off,
        };
        turn.begin_attempt(self.attempts_begun, response);
    }

    /// The slots that may keep the flags current at present.
    fn candidates(&self) -> Range<usize> {
        match self.directed_until {
            Some(_) => self.fallback(),
            None => self.synchronizers.clone(),
        }
    }

    /// Empty if none is configured.
    fn fallback(&self) -> Range<usize> {
        self.synchronizers.end..self.slots.len()
    }

    fn available_from(&self, from: usize, now: Instant) -> impl Iterator<Item = usize> + use<'_> {
        let Range { start, end } = self.candidates();
        let from = from.clamp(start, end);
        (from..end)
            .chain(start..from)
            .filter(move |&index| self.slots[index].is_available(now))
    }

    fn available_ahead_of(&self, index: usize, now: Instant) -> Option<usize> {
        self.available_from(0, now)
            .next()
            .filter(|first| *first < index)
    }

    fn is_on_demand(&self) -> bool {
        self.synchronizers.is_empty()
    }

    fn first_result_time(&self) -> Duration {
        Doubling::new(self.timers.first_result, MAX_PATIENCE).after(self.fruitless_rounds)
    }

    fn report(&mut self, index: usize, error: SourceError, parked_for: Option<Duration>) {
        let source = Arc::clone(&self.slots[index].spec.name);
        self.incidents.push(Incident {
            source,
            error,
            parked_for,
        });
    }

    /// Notes that a source had its turn and brought nothing.
    fn note_fruitless_turn(&mut self, index: usize, now: Instant) {
        // On demand there are no synchronizers, so each such turn counts as a round.
        if !self.synchronizers.contains(&index) && !self.is_on_demand() {
            return;
        }
        self.slots[index].had_fruitless_turn = true;
        let all = &mut self.slots[self.synchronizers.clone()];
        if all
            .iter()
            .all(|slot| slot.had_fruitless_turn || slot.is_parked(now))
        {
            all.iter_mut()
                .for_each(|slot| slot.had_fruitless_turn = false);
            self.fruitless_rounds = self.fruitless_rounds.saturating_add(1);
        }
    }
}
