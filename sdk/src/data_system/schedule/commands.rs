//! What the schedule does when the rest of the client has something to say.

use tokio::time::Instant;

use super::active::ActiveSource;
use super::{Deadline, Phase, Schedule};

impl Schedule {
    /// Runs the initializers again, if there is no synchronizer and they are not running already.
    pub(super) fn refresh(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Idle) {
            self.phase = match self.deadlines.get(Deadline::Fdv1Ttl) {
                Some(end) if end > now => self.round_of_fallback(),
                _ => Phase::Round(0..self.synchronizers.start),
            };
        }
    }

    /// Ends every wait but the server's, and goes back to the first source that is then available.
    pub(super) fn retry_now(&mut self, now: Instant) {
        self.end_own_waits();
        match &self.phase {
            Phase::Idle => self.refresh(now),
            Phase::Round(_) => {}
            Phase::Active(active) if self.is_worth_finishing(active) => {}
            Phase::Active(_) | Phase::Choosing { .. } => {
                self.enter(now, Phase::Choosing { after: None });
            }
        }
    }

    /// Starts afresh: nothing that the service said to the old key holds for the new one, except
    /// the waits it asked for.
    pub(super) fn key_changed(&mut self, now: Instant) {
        self.end_own_waits();
        self.slots.iter_mut().for_each(|slot| slot.proved_healthy());
        self.deadlines.clear(Deadline::Fdv1Ttl);
        self.is_failing = true;
        let initializers = 0..self.synchronizers.start;
        match &self.phase {
            _ if self.is_on_demand() => self.enter(now, Phase::Round(initializers)),
            Phase::Round(_) => {}
            Phase::Active(active) if initializers.contains(&active.slot) => {
                self.enter(now, Phase::Round(active.slot..initializers.end));
            }
            _ => self.finish_round(now),
        }
    }

    pub(super) fn skip_last_resorts(&mut self, now: Instant) {
        self.skips_last_resorts = true;
        match self.active().map(|active| active.slot) {
            Some(index) if !self.is_skipped(index) => {}
            Some(index) if self.slots[index].runs_once => self.close_attempt(now),
            Some(_) => self.enter(now, Phase::Choosing { after: None }),
            None => {}
        }
    }

    fn end_own_waits(&mut self) {
        self.restarts += 1;
        self.deadlines
            .clear_all(|name| matches!(name, Deadline::OwnWait(_) | Deadline::PauseAfterPark));
        self.slots
            .iter_mut()
            .for_each(|slot| slot.is_wait_a_park = false);
    }

    fn is_worth_finishing(&self, active: &ActiveSource) -> bool {
        self.slots[active.slot].runs_once
            || active.directive().is_some()
            || (active.attempt.is_some()
                && !active.is_overdue()
                && self.available_ahead_of(active.slot).is_none())
    }
}
