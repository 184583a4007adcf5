//! What the schedule tells its driver and the status.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{AttemptId, Deadline, Phase, Schedule};
use crate::data_system::{Activity, Incident, Outlook, Plan, SourcePlan, SourceState};
use crate::dataset::Freshness;
use crate::sources::SourceSpec;

impl Schedule {
    /// The one attempt that should be under way.
    pub(in crate::data_system) fn running(&self) -> Option<AttemptId> {
        let active = self.active()?;
        Some(AttemptId {
            slot: active.slot,
            serial: active.attempt.as_ref()?.serial,
        })
    }

    /// When the schedule is next due an input. On demand, it sets no timer between rounds.
    pub(in crate::data_system) fn next_deadline(&self) -> Option<Instant> {
        self.deadlines
            .earliest()
            .filter(|_| !matches!(self.phase, Phase::Idle))
    }

    pub(in crate::data_system) fn spec(&self, attempt: AttemptId) -> &SourceSpec {
        &self.slots[attempt.slot].spec
    }

    pub(in crate::data_system) fn response_timeout(&self, attempt: AttemptId) -> Duration {
        self.slots[attempt.slot].response_timeout(&self.timers)
    }

    /// `None` until a source has succeeded. A last resort does not count.
    pub(in crate::data_system) fn freshness(&self) -> Option<Freshness<Instant>> {
        self.freshness
    }

    /// What the freshness would be if the attempt under way succeeded now. A poll's answer is as
    /// old as its first byte.
    pub(in crate::data_system) fn freshness_of_success(&self, now: Instant) -> Freshness<Instant> {
        match self.active() {
            Some(active) if self.slots[active.slot].is_stream() => Freshness::Live,
            _ => Freshness::as_of(self.transfer_began().unwrap_or(now)),
        }
    }

    /// Sources that run once each are under way.
    pub(in crate::data_system) fn is_in_round(&self) -> bool {
        self.active()
            .is_some_and(|active| self.slots[active.slot].runs_once)
    }

    pub(in crate::data_system) fn take_incidents(&mut self) -> Vec<Incident> {
        std::mem::take(&mut self.incidents)
    }

    pub(in crate::data_system) fn activity(&self) -> Activity {
        let mut unlisted = self.synchronizers.end..self.slots.len();
        let fallback = self.fallback.filter(|index| unlisted.contains(index));
        let of = |index| self.source_plan(index);
        Activity {
            is_ready: self.is_ready,
            is_failing: self.is_failing,
            plan: Plan {
                synchronizers: self.synchronizers.clone().map(of).collect(),
                fdv1_fallback: fallback.or_else(|| unlisted.next()).map(of),
                directed_until: self.deadlines.get(Deadline::Fdv1Ttl),
                outlook: self.outlook(),
            },
            restarts: self.restarts,
        }
    }

    fn source_plan(&self, index: usize) -> SourcePlan {
        let spec = &self.slots[index].spec;
        SourcePlan {
            name: Arc::clone(&spec.supplier.name),
            state: match self.active() {
                Some(active) if active.slot == index => SourceState::Active,
                _ if self.is_parked(index) => SourceState::Parked,
                _ if self.is_available(index) => SourceState::Available,
                _ => SourceState::Waiting,
            },
            next_attempt: self.waits_until(index),
            park_count: spec.retrier.park_count(),
        }
    }

    pub(super) fn outlook(&self) -> Outlook {
        match self.phase {
            Phase::Idle => Outlook::Idle,
            Phase::Choosing { .. } if self.candidates().all(|index| self.is_parked(index)) => {
                let unparks = self
                    .candidates()
                    .filter_map(|index| self.waits_until(index));
                let first = unparks.chain(self.deadlines.get(Deadline::Fdv1Ttl)).min();
                first.map_or(Outlook::Idle, Outlook::HeldUntil)
            }
            _ => Outlook::Trying,
        }
    }
}
