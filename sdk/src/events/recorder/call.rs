//! The steps of recording one call.

use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use super::{Recorder, Shard};
use crate::context::Context;
use crate::duration::unix_millis;
use crate::eval::FlagEntry;
use crate::events::recorded::{EventBody, Feature, RecordedEvent};
use crate::events::{Evaluation, is_sampled, weight};
use crate::model::CompiledFlag;

/// One call that is being recorded.
pub(super) struct Call<'a> {
    pub(super) recorder: &'a Recorder,
    pub(super) shard: &'a Shard,
    pub(super) context: &'a Context,
}

impl Call<'_> {
    #[inline]
    pub(super) fn count(&self, evaluation: &Evaluation<'_>) {
        let counts = &self.recorder.shared_counts;
        if !counts.count(&self.shard.tally, evaluation) {
            self.shard.dropped.add(1);
        }
    }

    #[inline(always)]
    pub(super) fn index(&self) {
        match self.mark_seen() {
            Some(true) => self.push(|| EventBody::Index),
            Some(false) => self.shard.deduplicated.add(1),
            None => {}
        }
    }

    /// Tells whether the context is new, or returns `None` if none of it is ever described.
    #[inline(always)]
    pub(super) fn mark_seen(&self) -> Option<bool> {
        let members = self.recorder.redactor.described(self.context);
        let identity = members
            .map(|member| member.identity)
            .reduce(u64::wrapping_add)?;
        Some(self.recorder.seen.insert(identity))
    }

    #[inline]
    pub(super) fn full_events(
        &self,
        evaluation: &Evaluation<'_>,
        entry: &FlagEntry,
        flag: &CompiledFlag,
    ) {
        let (analytics, outcome) = (&flag.analytics, evaluation.outcome);
        let feature = || Feature {
            flag: entry.clone(),
            outcome,
            default: (evaluation.default)(),
            with_reason: evaluation.with_reason || outcome.tracks_reason(),
            prerequisite_of: evaluation.prerequisite_of.cloned(),
        };
        if (analytics.track_events || outcome.tracks_reason())
            && is_sampled(analytics.sampling_ratio)
        {
            self.push(|| EventBody::Feature(feature()));
        }
        if self.is_before(analytics.debug_until) && is_sampled(analytics.sampling_ratio) {
            self.push(|| EventBody::Debug(feature()));
        }
    }

    #[inline]
    fn is_before(&self, unix_ms: u64) -> bool {
        self.recorder.server_time.load(Relaxed) < unix_ms
            && unix_millis(SystemTime::now()) < unix_ms
    }

    #[inline(never)]
    pub(super) fn push(&self, body: impl FnOnce() -> EventBody) {
        let address = self.context.members().as_ptr().addr();
        let event = || {
            let event = RecordedEvent {
                created: SystemTime::now(),
                context: self.context.clone(),
                body: body(),
            };
            let mut bytes = event.body.weight();
            // The events of one request share their context, which takes its memory once.
            if self.shard.last_context.load(Relaxed) != address {
                bytes = bytes.saturating_add(weight::of_context(self.context));
            }
            (event, bytes)
        };
        if self.recorder.buffer.push(event) {
            self.shard.last_context.store(address, Relaxed);
        } else {
            self.shard.dropped.add(1);
        }
    }
}
