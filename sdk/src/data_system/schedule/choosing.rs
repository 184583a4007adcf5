//! Which source is to run next.

use tokio::time::Instant;

use super::active::{ActiveSource, OpenAttempt};
use super::slot::Slot;
use super::{Deadline, Phase, Schedule};
use crate::data_system::Outlook;
use crate::dataset::Family;
use crate::sources::Pace;

impl Schedule {
    /// Starts whatever can start.
    pub(super) fn advance(&mut self, now: Instant) {
        if let Phase::Round(remaining) = &self.phase {
            let can_run = |index: &usize| self.is_available(*index) && !self.is_skipped(*index);
            match remaining.clone().find(can_run) {
                Some(index) => self.activate(index, now),
                None => self.finish_round(now),
            }
        }
        let next = match &self.phase {
            Phase::Choosing { .. } if self.deadlines.has(Deadline::PauseAfterPark) => None,
            Phase::Choosing { after } => self.available_after(*after).next(),
            Phase::Active(active) => self.successor(active),
            Phase::Round(_) | Phase::Idle => None,
        };
        if let Some(index) = next {
            self.activate(index, now);
        }
        self.begin_attempt(now);
        self.is_failing |= matches!(self.outlook(), Outlook::HeldUntil(_));
    }

    pub(super) fn finish_round(&mut self, now: Instant) {
        self.is_ready |= self.has_succeeded;
        match self.is_on_demand() {
            true => self.enter(now, Phase::Idle),
            false => self.enter(now, Phase::Choosing { after: None }),
        }
    }

    /// The source to move to, if one is wanted and available. Until then the current one runs on.
    fn successor(&self, active: &ActiveSource) -> Option<usize> {
        let slot = &self.slots[active.slot];
        if active.directive().is_some() || slot.runs_once {
            return None;
        }
        let mut others = self
            .available_after(Some(active.slot))
            .filter(|next| *next != active.slot);
        if slot.is_last_resort() && active.last_error.is_none() {
            // Two files that both work would take turns without end.
            let better = others.find(|next| !self.slots[*next].is_last_resort());
            return better.filter(|_| active.has_succeeded || active.is_overdue());
        }
        let ahead = self
            .available_ahead_of(active.slot)
            .filter(|_| active.wants_recovery);
        ahead.or_else(|| {
            others
                .next()
                .filter(|_| active.is_overdue() || slot.is_last_resort())
        })
    }

    fn activate(&mut self, slot: usize, now: Instant) {
        self.enter(
            now,
            Phase::Active(ActiveSource {
                slot,
                ..ActiveSource::default()
            }),
        );
        self.deadlines
            .set(Deadline::FirstResult, now + self.first_result_time());
        self.inherit_retry_wait(slot);
        if !self.slots[slot].runs_once && self.candidates().next() != Some(slot) {
            let time = self.jitter.up_to_a_quarter_off(self.timers.recover_after);
            self.deadlines.set(Deadline::Recovery, now + time);
        }
    }

    /// A stream goes on from the retry wait of those ahead of it on the same host. A fleet that has
    /// backed off from a host would otherwise start over on it.
    fn inherit_retry_wait(&mut self, index: usize) {
        if let [ahead @ .., slot] = &mut self.slots[..=index] {
            let host = slot.stream_host();
            let is_alike = |other: &&Slot| host.is_some() && other.stream_host() == host;
            for other in ahead.iter().filter(is_alike) {
                slot.spec.retrier.keep_up_with(&other.spec.retrier);
            }
        }
    }

    fn begin_attempt(&mut self, now: Instant) {
        let first_result = self.first_result_time();
        let is_due =
            |active: &ActiveSource| active.attempt.is_none() && self.is_available(active.slot);
        let (true, Phase::Active(active)) = (self.active().is_some_and(is_due), &mut self.phase)
        else {
            return;
        };
        let slot = &mut self.slots[active.slot];
        slot.is_wait_a_park = false;
        if let Pace::Poll { interval } = slot.spec.pace
            && !slot.runs_once
        {
            // An outage or a directive sends a whole fleet to the same source in the same second,
            // and its polls would stay in step for good.
            let is_after_failover =
                !active.has_attempted && active.slot != self.synchronizers.start;
            let delay = is_after_failover.then(|| self.jitter.up_to(interval * 4 / 5));
            let next = now + interval + delay.unwrap_or_default();
            self.deadlines.set(Deadline::OwnWait(active.slot), next);
        }
        self.deadlines.set(
            Deadline::Answer,
            now + slot.answer_timeout(&self.timers, first_result),
        );
        self.attempts_begun += 1;
        active.has_attempted = true;
        active.attempt = Some(OpenAttempt {
            serial: self.attempts_begun,
            ..OpenAttempt::default()
        });
    }

    /// The slots that may keep the flags current at present, the best first.
    pub(super) fn candidates(&self) -> impl Iterator<Item = usize> + Clone {
        let is_directed = self.deadlines.has(Deadline::Fdv1Ttl);
        let fallback = self.fallback.filter(|_| is_directed);
        let is_allowed = move |index: &usize| match self.slots[*index].spec.supplier.family {
            Family::Fdv2 => !is_directed,
            Family::Fdv1 if is_directed && fallback.is_none() => false,
            _ => Some(*index) != fallback,
        };
        let listed = self.synchronizers.clone().filter(is_allowed);
        fallback
            .into_iter()
            .chain(listed)
            .filter(|index| !self.is_skipped(*index))
    }

    /// The available candidates, from the one behind `slot` and wrapping round.
    fn available_after(&self, slot: Option<usize>) -> impl Iterator<Item = usize> {
        let place = self.candidates().position(|index| Some(index) == slot);
        let passed = place.map_or(0, |place| place + 1);
        let in_order = self
            .candidates()
            .skip(passed)
            .chain(self.candidates().take(passed));
        in_order.filter(|index| self.is_available(*index))
    }

    /// The best available candidate that is ahead of `slot`. A last resort is ahead of none.
    pub(super) fn available_ahead_of(&self, slot: usize) -> Option<usize> {
        let mut ahead = self.candidates().take_while(|index| *index != slot);
        ahead.find(|index| self.is_available(*index) && !self.slots[*index].is_last_resort())
    }

    pub(super) fn is_skipped(&self, index: usize) -> bool {
        self.skips_last_resorts && self.slots[index].is_last_resort()
    }

    /// When a source becomes available, if it is not yet.
    pub(super) fn waits_until(&self, index: usize) -> Option<Instant> {
        let own = self.deadlines.get(Deadline::OwnWait(index));
        own.max(self.deadlines.get(Deadline::ServerWait(index)))
    }

    pub(super) fn is_available(&self, index: usize) -> bool {
        self.waits_until(index).is_none()
    }

    pub(super) fn is_parked(&self, index: usize) -> bool {
        self.slots[index].is_wait_a_park && !self.is_available(index)
    }

    /// Notes that a source had its turn and brought nothing.
    pub(super) fn note_brought_nothing(&mut self, index: usize) {
        // On demand there are no synchronizers, so each such turn counts as a round.
        if self.slots[index].runs_once && !self.is_on_demand() {
            return;
        }
        self.slots[index].has_failed_in_cycle = true;
        let is_spent = |index: usize| {
            let slot = &self.slots[index];
            slot.has_failed_in_cycle || slot.is_last_resort() || self.is_parked(index)
        };
        if self.is_on_demand() || self.candidates().all(is_spent) {
            self.begin_cycle(self.failed_cycles.saturating_add(1));
        }
    }

    pub(super) fn begin_cycle(&mut self, failed_cycles: u32) {
        self.failed_cycles = failed_cycles;
        self.slots
            .iter_mut()
            .for_each(|slot| slot.has_failed_in_cycle = false);
    }
}
