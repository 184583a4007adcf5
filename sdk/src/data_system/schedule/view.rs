//! What the schedule tells its driver and the status.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{AttemptId, Phase, Schedule};
use crate::sources::{Pace, SourceSpec};
use crate::status::{Outlook, Plan, SourcePlan, SourceState};

impl Schedule {
    /// The one attempt that should be under way.
    pub(in crate::data_system) fn running(&self) -> Option<AttemptId> {
        let Phase::Active(turn) = &self.phase else {
            return None;
        };
        Some(AttemptId {
            slot: turn.slot,
            serial: turn.attempt.as_ref()?.serial,
        })
    }

    pub(in crate::data_system) fn spec(&self, attempt: AttemptId) -> &SourceSpec {
        &self.slots[attempt.slot].spec
    }

    pub(in crate::data_system) fn response_timeout(&self, attempt: AttemptId) -> Duration {
        self.slots[attempt.slot].response_timeout(&self.timers)
    }

    pub(in crate::data_system) fn is_initialised(&self) -> bool {
        self.is_initialised
    }

    /// A stream is connected and has delivered, so any change would arrive at once.
    pub(in crate::data_system) fn is_live(&self) -> bool {
        matches!(&self.phase, Phase::Active(turn)
            if matches!(self.slots[turn.slot].spec.pace, Pace::Stream { .. })
                && turn.attempt.as_ref().is_some_and(|attempt| attempt.has_succeeded))
    }

    /// Sources that run once each are under way.
    pub(in crate::data_system) fn is_in_round(&self) -> bool {
        matches!(&self.phase, Phase::Active(turn) if self.slots[turn.slot].runs_once)
    }

    pub(in crate::data_system) fn plan(&self, now: Instant) -> Plan {
        let of = |index| self.source_plan(index, now);
        Plan {
            synchronizers: self.synchronizers.clone().map(of).collect(),
            fdv1_fallback: self.fallback().map(of).next(),
            directed_until: self.directed_until,
            outlook: self.outlook(now),
        }
    }

    fn source_plan(&self, index: usize, now: Instant) -> SourcePlan {
        let slot = &self.slots[index];
        let turn = match &self.phase {
            Phase::Active(turn) if turn.slot == index => Some(turn),
            _ => None,
        };
        let state = match turn {
            Some(_) => SourceState::Active,
            None if slot.is_parked(now) => SourceState::Parked,
            None if slot.is_available(now) => SourceState::Available,
            None => SourceState::Waiting,
        };
        SourcePlan {
            name: Arc::clone(&slot.spec.name),
            state,
            next_attempt: slot.waits_until(now),
            park_count: slot.spec.retrier.park_count(),
        }
    }

    fn outlook(&self, now: Instant) -> Outlook {
        let candidates = &self.slots[self.candidates()];
        match self.phase {
            Phase::Idle => Outlook::Idle,
            Phase::Choosing { .. } if candidates.iter().all(|slot| slot.is_parked(now)) => {
                let unparks = candidates.iter().filter_map(|slot| slot.waits_until(now));
                unparks
                    .chain(self.directed_until)
                    .min()
                    .map_or(Outlook::Idle, Outlook::HeldUntil)
            }
            _ => Outlook::Trying,
        }
    }
}
