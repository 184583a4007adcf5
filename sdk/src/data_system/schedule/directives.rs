//! The fallback to FDv1 that the service can direct.

use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::Instant;

use super::active::{ActiveSource, Directive};
use super::{Deadline, Phase, Schedule};
use crate::dataset::Family;
use crate::duration::rounded;
use crate::error::{SourceError, SourceErrorKind};

/// A TTL from the service is used only within these bounds.
const SERVER_TTLS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);

impl Schedule {
    pub(super) fn directed(&mut self, now: Instant, ttl: Option<Duration>) {
        let first_result_by = now + self.first_result_time();
        let Phase::Active(ActiveSource {
            slot,
            attempt: Some(attempt),
            ..
        }) = &mut self.phase
        else {
            return;
        };
        if self.slots[*slot].spec.supplier.family == Family::Fdv2 {
            attempt.directive = Some(Directive { ttl });
            self.deadlines.set(Deadline::FirstResult, first_result_by);
        } else if self.deadlines.has(Deadline::Fdv1Ttl) {
            let length = self.directive_length(ttl);
            self.deadlines.extend(Deadline::Fdv1Ttl, now + length);
        }
    }

    pub(super) fn obey(
        &mut self,
        now: Instant,
        index: usize,
        directive: Directive,
        has_data: bool,
    ) {
        let length = self.directive_length(directive.ttl);
        self.deadlines.set(Deadline::Fdv1Ttl, now + length);
        self.fallback = self.slots[index].fallback;
        if self.fallback.is_none() {
            let message = format_args!(
                "the service directs clients to FDv1 for {}, and this one is set not to fall back",
                rounded(length)
            );
            self.report(
                index,
                SourceError::new(SourceErrorKind::Unknown, message),
                None,
            );
        }
        if self.is_on_demand() && !has_data {
            self.enter(now, self.round_of_fallback());
        } else {
            self.finish_round(now);
        }
    }

    pub(super) fn directive_ended(&mut self, now: Instant) {
        if !self.is_on_demand() {
            self.enter(now, Phase::Choosing { after: None });
        }
    }

    pub(super) fn round_of_fallback(&self) -> Phase {
        Phase::Round(self.fallback.map_or(0..0, |index| index..index + 1))
    }

    fn directive_length(&mut self, ttl: Option<Duration>) -> Duration {
        match ttl.filter(|ttl| SERVER_TTLS.contains(ttl)) {
            Some(ttl) => ttl + self.jitter.up_to(ttl / 4),
            None => self.jitter.up_to_half_off(self.timers.fdv1_ttl),
        }
    }
}
