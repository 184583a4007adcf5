//! What the schedule does when a source, or the application, has something to say.

use std::time::Duration;

use tokio::time::Instant;

use super::turn::{Directive, Timer, Turn};
use super::{Phase, Schedule};
use crate::duration::rounded;
use crate::error::Circumstance;
use crate::retry::Action;
use crate::sources::{Pace, SourceError, SourceErrorKind, SourceKind};

/// A TTL from the service is used only within these bounds.
const SERVER_TTLS: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::data_system) enum Success {
    /// Data with a selector, or word that the data held is current.
    Conclusive,
    /// Data without a selector, after which the next initializer is still tried.
    Provisional,
}

impl Schedule {
    /// Part of a transfer arrived, and more is due after `pause` at the soonest.
    pub(in crate::data_system) fn progressed(&mut self, now: Instant, pause: Duration) {
        let first_result_time = self.first_result_time();
        let Phase::Active(turn) = &mut self.phase else {
            return;
        };
        let Some(attempt) = &mut turn.attempt else {
            return;
        };
        // One part of a load may go on while another sits out the server's wait.
        let from = self.slots[turn.slot].after_server_wait(now + pause);
        turn.first_result.restart(from + first_result_time);
        attempt.response = Timer::Off;
        attempt.stall.set(from + self.timers.stalled_transfer);
    }

    /// The attempt sits out a wait that the server asked for.
    pub(in crate::data_system) fn paused(&mut self, now: Instant, pause: Duration) {
        self.progressed(now, pause);
        if let Some(attempt) = self.running() {
            self.hold_endpoint(attempt.slot, now + pause);
        }
    }

    pub(in crate::data_system) fn transfer_dropped(&mut self) {
        if let Phase::Active(turn) = &mut self.phase
            && let Some(attempt) = &mut turn.attempt
        {
            attempt.stall = Timer::Off;
        }
    }

    pub(in crate::data_system) fn succeeded(&mut self, now: Instant, success: Success) {
        let Phase::Active(turn) = &mut self.phase else {
            return;
        };
        let Some(attempt) = &mut turn.attempt else {
            return;
        };
        let slot = &mut self.slots[turn.slot];
        let (pace, runs_once) = (slot.spec.pace, slot.runs_once);
        if let Pace::Stream { reset_threshold } = pace
            && !attempt.has_succeeded
        {
            attempt.health.set(now + reset_threshold);
        }
        attempt.has_succeeded = true;
        attempt.response = Timer::Off;
        attempt.stall = match pace {
            Pace::Poll { .. } => Timer::Running(now + self.timers.stalled_transfer),
            Pace::Stream { .. } => Timer::Off,
        };
        turn.has_succeeded = true;
        turn.is_conclusive |= success == Success::Conclusive;
        turn.last_error = None;
        (turn.first_result, turn.fallback) = (Timer::Off, Timer::Off);
        slot.spec.retrier.succeeded();

        self.holds_remote_data = slot.spec.kind != SourceKind::File;
        self.has_succeeded = true;
        self.is_initialised |= turn.is_conclusive || !runs_once;
        self.fruitless_rounds = 0;
        self.slots
            .iter_mut()
            .for_each(|slot| slot.had_fruitless_turn = false);

        // A poll ends by itself, and may have more to commit first.
        if matches!(pace, Pace::Stream { .. }) && (runs_once || turn.directive().is_some()) {
            self.close_attempt(now);
        }
    }

    pub(in crate::data_system) fn directed(&mut self, now: Instant, ttl: Option<Duration>) {
        let first_result_by = now + self.first_result_time();
        let Some(index) = self.running().map(|attempt| attempt.slot) else {
            return;
        };
        if self.fallback().contains(&index) {
            let end = now + self.directive_length(ttl);
            self.directed_until = self.directed_until.max(Some(end));
        } else if self.slots[index].spec.kind != SourceKind::Fdv1
            && let Phase::Active(turn) = &mut self.phase
            && let Some(attempt) = &mut turn.attempt
        {
            attempt.directive = Some(Directive { ttl });
            turn.first_result.set(first_result_by);
        }
    }

    pub(in crate::data_system) fn ended(&mut self, now: Instant, result: Result<(), SourceError>) {
        let Phase::Active(turn) = &self.phase else {
            return;
        };
        let Some(attempt) = &turn.attempt else { return };
        let slot = &mut self.slots[turn.slot];
        let error = match (result, slot.spec.pace) {
            (Err(error), _) => error,
            (Ok(()), Pace::Stream { .. }) => SourceError::terminal("the source ended by itself"),
            (Ok(()), Pace::Poll { .. }) if !attempt.has_succeeded => {
                SourceError::invalid_data("the poll neither delivered nor confirmed data")
            }
            (Ok(()), Pace::Poll { .. }) => {
                slot.poll_succeeded();
                return self.close_attempt(now);
            }
        };
        self.failed(now, error);
    }

    pub(super) fn failed(&mut self, now: Instant, error: SourceError) {
        let Phase::Active(turn) = &mut self.phase else {
            return;
        };
        let (index, is_directed) = (turn.slot, turn.directive().is_some());
        let slot = &mut self.slots[index];
        // A directive outranks the failure that it came with, so nothing is counted.
        let verdict = if is_directed {
            slot.spec.retrier.uncounted(error, &mut self.jitter)
        } else {
            slot.failed(now, error, &self.timers, &mut self.jitter)
        };
        let is_parked = !is_directed && !slot.runs_once && verdict.action == Action::Park;
        let is_fruitless = !turn.has_succeeded;
        if turn.fallback == Timer::Off {
            turn.fallback
                .set(now + self.jitter.up_to_a_quarter_off(self.timers.fallback_after));
        }
        turn.last_error = Some(verdict.error.clone());

        if let Some(asked) = verdict.server_wait {
            // With its jitter, or a fleet would be let go all in the same second.
            self.hold_endpoint(index, now + verdict.wait.min(asked + asked / 2));
        }
        if is_parked || verdict.error.circumstance != Circumstance::Goodbye {
            self.report(index, verdict.error, is_parked.then_some(verdict.wait));
        }
        if !is_parked {
            return self.close_attempt(now);
        }
        if is_fruitless {
            self.note_fruitless_turn(index, now);
        }
        let not_before = now + self.jitter.up_to_half_off(self.timers.failover_delay);
        self.phase = Phase::Choosing {
            from: index + 1,
            not_before,
        };
    }

    /// Ends the attempt, and with it the turn if the source runs once or was given a directive.
    pub(super) fn close_attempt(&mut self, now: Instant) {
        let Phase::Active(turn) = &mut self.phase else {
            return;
        };
        let (index, has_succeeded) = (turn.slot, turn.has_succeeded);
        if let Some(directive) = turn.attempt.take().and_then(|attempt| attempt.directive) {
            self.obey(now, index, directive, has_succeeded);
        } else if self.slots[index].runs_once {
            let end = if turn.is_conclusive {
                0
            } else {
                self.synchronizers.start
            };
            self.phase = Phase::Round(index + 1..end);
        }
    }

    fn obey(&mut self, now: Instant, index: usize, directive: Directive, has_data: bool) {
        let length = self.directive_length(directive.ttl);
        self.directed_until = Some(now + length);
        if self.fallback().is_empty() {
            let message = format_args!(
                "the service directs clients to FDv1 for {}, and no `fdv1_fallback` is configured",
                rounded(length)
            );
            self.report(
                index,
                SourceError::new(SourceErrorKind::Unknown, message),
                None,
            );
        }
        if self.is_on_demand() && !has_data {
            self.phase = Phase::Round(self.fallback());
        } else {
            self.finish_round(now);
        }
    }

    fn directive_length(&mut self, ttl: Option<Duration>) -> Duration {
        match ttl.filter(|ttl| SERVER_TTLS.contains(ttl)) {
            Some(ttl) => ttl + self.jitter.up_to(ttl / 4),
            None => self.jitter.up_to_half_off(self.timers.fdv1_ttl),
        }
    }

    fn hold_endpoint(&mut self, index: usize, until: Instant) {
        self.slots[index].hold_for_server(until);
        if let Some(endpoint) = self.slots[index].spec.endpoint.clone() {
            let twins = self
                .slots
                .iter_mut()
                .filter(|slot| slot.spec.endpoint.as_ref() == Some(&endpoint));
            twins.for_each(|slot| slot.hold_for_server(until));
        }
    }

    /// Runs the initializers again, if there is no synchronizer and they are not running already.
    pub(in crate::data_system) fn refresh(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Idle) {
            self.directed_until.take_if(|end| *end <= now);
            let initializers = 0..self.synchronizers.start;
            self.phase = Phase::Round(
                self.directed_until
                    .map_or(initializers, |_| self.fallback()),
            );
        }
    }

    /// Ends every wait but the server's, and goes back to the first source that is then available.
    pub(in crate::data_system) fn retry_now(&mut self, now: Instant) {
        self.slots.iter_mut().for_each(super::Slot::end_own_wait);
        let start = self.candidates().start;
        match &self.phase {
            Phase::Idle => self.refresh(now),
            Phase::Round(_) => {}
            Phase::Active(turn) if self.is_worth_finishing(turn, now) => {}
            Phase::Active(_) | Phase::Choosing { .. } => {
                self.phase = Phase::Choosing {
                    from: start,
                    not_before: now,
                };
            }
        }
    }

    fn is_worth_finishing(&self, turn: &Turn, now: Instant) -> bool {
        self.slots[turn.slot].runs_once
            || turn.directive().is_some()
            || (turn.attempt.is_some()
                && !turn.is_overdue()
                && self.available_ahead_of(turn.slot, now).is_none())
    }

    /// Starts afresh: nothing that the service said to the old key holds for the new one, except
    /// the waits it asked for.
    pub(in crate::data_system) fn key_changed(&mut self, now: Instant) {
        for slot in &mut self.slots {
            slot.end_own_wait();
            slot.proved_healthy();
        }
        self.directed_until = None;
        let initializers = 0..self.synchronizers.start;
        match &self.phase {
            _ if self.is_on_demand() => self.phase = Phase::Round(initializers),
            Phase::Active(turn) if initializers.contains(&turn.slot) => {
                self.phase = Phase::Round(turn.slot..initializers.end);
            }
            _ => self.finish_round(now),
        }
    }
}
