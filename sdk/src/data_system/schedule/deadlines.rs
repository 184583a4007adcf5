//! What the schedule does as time passes.

use tokio::time::Instant;

use super::turn::{Timer, Turn};
use super::{Phase, Schedule};
use crate::duration::rounded;
use crate::error::Circumstance;
use crate::sources::SourceError;

impl Schedule {
    /// The earliest time after `now` at which [`advance`](Self::advance) may have work to do.
    pub(in crate::data_system) fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let of_phase = match &self.phase {
            Phase::Idle => return None,
            Phase::Round(_) => Some(now),
            Phase::Choosing { not_before, .. } => Some(*not_before).filter(|time| *time > now),
            Phase::Active(turn) => turn.deadlines().min(),
        };
        // Any source whose wait ends may be the one that a move is waiting for.
        let waits = self
            .slots
            .iter()
            .filter(|slot| !slot.runs_once)
            .filter_map(|slot| slot.waits_until(now));
        let directive_end = self.directed_until.filter(|_| !self.is_on_demand());
        waits.chain(of_phase).chain(directive_end).min()
    }

    pub(super) fn check_directive_end(&mut self, now: Instant) {
        if self.is_on_demand() || self.directed_until.take_if(|end| *end <= now).is_none() {
            return;
        }
        let not_before = match self.phase {
            Phase::Choosing { not_before, .. } => not_before,
            _ => now,
        };
        self.phase = Phase::Choosing {
            from: self.synchronizers.start,
            not_before,
        };
    }

    pub(super) fn check_turn(&mut self, now: Instant) {
        self.check_attempt(now);
        self.check_first_result(now);
        self.check_fallback(now);
        self.check_move(now);
    }

    fn check_attempt(&mut self, now: Instant) {
        let Phase::Active(turn) = &mut self.phase else {
            return;
        };
        let Some(attempt) = &mut turn.attempt else {
            return;
        };
        let slot = &mut self.slots[turn.slot];
        if attempt.response.fires(now) {
            let error = SourceError::slow_response(slot.poll_timeout(&self.timers));
            self.failed(now, error);
        } else if attempt.stall.fires(now) {
            let stall = self.timers.stalled_transfer;
            let error =
                SourceError::network(format_args!("a transfer stalled for {}", rounded(stall)));
            self.failed(now, error.under(Circumstance::SilentFor(stall)));
        } else if attempt.health.fires(now) {
            slot.proved_healthy();
        }
    }

    fn check_first_result(&mut self, now: Instant) {
        let waited = rounded(self.first_result_time());
        let Phase::Active(turn) = &mut self.phase else {
            return;
        };
        if !turn.first_result.fires(now) {
            return;
        }
        let (index, is_directed) = (turn.slot, turn.directive().is_some());
        let error = gave_nothing(turn, format!("no result within {waited}"));
        self.report(index, error, None);
        self.note_fruitless_turn(index, now);
        if is_directed || self.slots[index].runs_once {
            self.close_attempt(now);
        }
    }

    fn check_fallback(&mut self, now: Instant) {
        let Phase::Active(turn) = &mut self.phase else {
            return;
        };
        if turn.fallback.fires(now) {
            let (index, error) = (turn.slot, gave_nothing(turn, "still failing".to_owned()));
            self.report(index, error, None);
        }
    }

    /// Moves to another source if one is wanted and available. Until then the current one runs on.
    fn check_move(&mut self, now: Instant) {
        let Phase::Active(turn) = &mut self.phase else {
            return;
        };
        turn.recovery.fires(now);
        let (index, is_overdue) = (turn.slot, turn.is_overdue());
        let wants_recovery = turn.recovery == Timer::Elapsed;
        if turn.directive().is_some() || self.slots[index].runs_once {
            return;
        }
        let ahead = self
            .available_ahead_of(index, now)
            .filter(|_| wants_recovery);
        let other = self
            .available_from(index + 1, now)
            .find(|next| is_overdue && *next != index);
        if let Some(next) = ahead.or(other) {
            self.activate(next, now);
        }
    }
}

/// The error for a timer that ran out, which keeps the cause if there is one.
fn gave_nothing(turn: &Turn, what: String) -> SourceError {
    match turn.last_error.clone() {
        Some(cause) => cause.context(what),
        None => SourceError::network(what),
    }
}
