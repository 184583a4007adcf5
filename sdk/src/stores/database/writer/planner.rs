//! What a writer does next, going by the store's record and by what it last found there. No I/O.

use std::time::Duration;

use tokio::time::Instant;

use super::plan::{Evidence, WritePlan, other_environment, refusal};
use super::target::Target;
use crate::runtime::Moment;
use crate::stores::database::record::Record;
use crate::stores::database::record::StoreKey;
use crate::stores::database::view::StoreView;

/// A dispute is reported after this long. A source that is merely late has caught up by then.
const LASTING_DISPUTE: Duration = Duration::from_secs(30);
/// Routine full comparisons read this much a second, on average.
const ROUTINE_BYTES_A_SECOND: u64 = 50_000;
/// The full comparisons that a dispute calls for read at most this much a second.
const DISPUTE_BYTES_A_SECOND: u64 = 2_000_000;
/// Writers that hear of one change do so within this time of each other.
const MOMENT: Duration = Duration::from_secs(1);
const SHORTEST_COMPARISON_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Wait,
    /// Say in the record that the flags are still these, and how current they are.
    Vouch,
    /// Compare the keys that the source has changed, and write them.
    WriteChanges,
    /// Compare every item, and repair what may be repaired.
    CompareAll,
    /// Replace everything, unless it is another environment's.
    Fill,
}

/// The store has flags that may be newer than the writer's.
#[derive(Debug)]
struct Dispute {
    /// Whether it is over the whole set. If not, it ends when the pending keys can be written.
    is_whole: bool,
    since: Moment,
    newer_item: Option<StoreKey>,
    is_refused: bool,
    compared_at: Moment,
    inputs: Inputs,
}

/// What a dispute is judged by: both digests, a loss, the writer's source and other writers.
type Inputs = (u64, Option<u64>, bool, bool, bool);

#[derive(Debug, Default)]
pub(super) struct Planner {
    /// This writer's ID in the record, which tells its confirmations from other writers'.
    pub(super) id: u64,
    /// Until when another writer counts as active.
    other_writer_until: Option<Instant>,
    /// The writer's digest, if the store has had it and has moved on.
    overtaken: Option<u64>,
    dispute: Option<Dispute>,
    /// Since when changes have been waiting to be written.
    pending_since: Option<Instant>,
    /// Until when a store that was another environment's is left to that one's writers.
    refused_until: Option<Instant>,
    /// When the last full comparison ended, and the store's revision before it began.
    last_comparison: Option<(Instant, Option<u64>)>,
    /// A full comparison has begun and not ended, so the store may be wrong.
    pub(super) owes_comparison: bool,
    pub(super) has_agreed: bool,
}

impl Planner {
    pub(super) fn new(id: u64) -> Self {
        Self {
            id,
            ..Self::default()
        }
    }

    /// Notes that another process has set the record.
    pub(super) fn note_other_writer(&mut self, view: &StoreView, now: Instant) {
        self.other_writer_until =
            Some(now + view.writer_timeout().saturating_sub(view.still_for(now)));
    }

    pub(super) fn action(&mut self, view: &StoreView, target: &Target, now: Moment) -> Action {
        if other_environment(view, target).is_some() {
            self.refused_until = Some(now.instant + view.writer_timeout());
        }
        if self.refused_until.is_some_and(|until| now.instant < until) {
            return Action::Wait;
        }
        let (record, ours) = (view.record.as_ref(), target.digest.sum);
        let (is_lost, has_other_writer) = (is_lost(view), self.has_other_writer(now));
        let follows = self.follows_record(view, target, now);
        if follows || record.is_some_and(|record| record.has_passed(ours)) {
            self.overtaken = Some(ours).filter(|_| !follows);
        }
        let is_behind = self.overtaken == Some(ours) || (is_lost && self.dispute.is_some());
        if has_other_writer && is_behind {
            return Action::Wait;
        }
        if follows && !is_lost && record.is_some_and(|record| !record.mixed) {
            self.dispute
                .take_if(|dispute| dispute.is_whole || target.pending.is_empty());
        }
        let is_refused = self
            .dispute
            .as_ref()
            .is_some_and(|dispute| dispute.is_refused);
        let has_changes =
            !target.pending.is_empty() && target.has_source(now) && !is_lost && !is_refused;
        let is_past = |since: Instant| now.instant >= since + MOMENT;
        let is_stuck =
            |it: &Dispute| !it.is_whole && it.inputs.0 == ours && is_past(it.since.instant);
        let is_comparison_due = |(at, _)| now.instant >= at + comparison_interval(view, target);
        if self.dispute.as_ref().is_some_and(is_stuck)
            && self.last_comparison.is_none_or(is_comparison_due)
        {
            return Action::CompareAll;
        }
        self.pending_since = has_changes.then(|| self.pending_since.unwrap_or(now.instant));
        // The writer that the store follows is given a moment to write the same change first.
        let is_our_turn = !has_other_writer || self.pending_since.is_some_and(is_past);
        if has_changes && (follows || (self.dispute.is_some() && is_our_turn)) {
            self.pending_since = None;
            return Action::WriteChanges;
        }
        let is_writing = record.is_some_and(|record| record.writing);
        if is_writing && has_other_writer {
            return Action::Wait;
        }
        if let Some(dispute) = &self.dispute {
            return if self.is_dispute_due(dispute, view, target, now) {
                Action::CompareAll
            } else {
                Action::Wait
            };
        }
        let is_first = self.last_comparison.is_none() && !self.has_agreed && target.has_source(now);
        if is_first && !view.is_initialized && record.is_none() {
            return Action::Fill;
        }
        let is_in_doubt =
            is_lost || is_writing || self.owes_comparison || view.digest() != Some(ours);
        match is_in_doubt || self.is_comparison_due(view, target, now.instant) {
            true => Action::CompareAll,
            false => Action::Vouch,
        }
    }

    /// The writer that vouches for the record makes the full comparisons, unless nothing was
    /// written.
    fn is_comparison_due(&self, view: &StoreView, target: &Target, now: Instant) -> bool {
        let is_due = |record: &Record, (at, revision): (Instant, Option<u64>)| match record.mixed {
            true => now >= at + SHORTEST_COMPARISON_INTERVAL,
            false => {
                now >= at + comparison_interval(view, target)
                    && (revision.is_none() || revision != view.revision)
            }
        };
        let own = view
            .record
            .as_ref()
            .filter(|record| record.confirmed_by == self.id);
        own.is_some_and(|record| self.last_comparison.is_none_or(|last| is_due(record, last)))
    }

    fn is_dispute_due(
        &self,
        dispute: &Dispute,
        view: &StoreView,
        target: &Target,
        now: Moment,
    ) -> bool {
        let waited = now.instant - dispute.compared_at.instant;
        let is_unchanged = view.revision.is_some()
            && self
                .last_comparison
                .is_some_and(|(_, it)| it == view.revision);
        if self.has_other_writer(now) && !is_lost(view) {
            return !is_unchanged && waited >= 12 * comparison_interval(view, target);
        }
        let may_win_now =
            dispute.newer_item.is_none() && has_heard_since(dispute.compared_at, target, now);
        let is_new = may_win_now || dispute.inputs != self.inputs(view, target, now);
        let pause =
            Duration::from_secs(target.contents.byte_size() as u64 / DISPUTE_BYTES_A_SECOND);
        (is_new && waited >= pause)
            || (!is_unchanged && waited >= comparison_interval(view, target))
    }

    /// The facts that decide which of the differences that `action` finds may be repaired.
    pub(super) fn evidence<'a>(
        &self,
        action: Action,
        view: &'a StoreView,
        target: &'a Target,
        now: Moment,
    ) -> Evidence<'a> {
        let dispute = self.dispute.as_ref();
        let is_newcomer = self.last_comparison.is_none() && !self.has_agreed;
        Evidence {
            view,
            target,
            now,
            action,
            follows_record: self.follows_record(view, target, now),
            has_other_writer: self.has_other_writer(now),
            differed_in_last_comparison: self.differed_in_last_comparison(),
            is_dispute_lasting: dispute.is_some_and(|it| now.instant >= it.since.instant + MOMENT),
            undated_age: (!is_newcomer).then(|| {
                dispute
                    .filter(|it| it.is_whole)
                    .map_or(Duration::ZERO, |it| now.instant - it.compared_at.instant)
            }),
        }
    }

    /// Notes that `plan` has been carried out. `revision` is the store's before it was made.
    pub(super) fn conclude(
        &mut self,
        plan: WritePlan,
        revision: Option<u64>,
        view: &StoreView,
        target: &Target,
        now: Moment,
    ) {
        self.has_agreed |= plan.is_exact;
        if plan.is_whole {
            (self.last_comparison, self.owes_comparison) = (Some((now.instant, revision)), false);
        } else if self.differed_in_last_comparison() {
            return;
        }
        self.dispute = (!plan.is_exact).then(|| Dispute {
            since: self.dispute.as_ref().map_or(now, |last| last.since),
            is_whole: plan.is_settled,
            newer_item: plan.newer_item,
            is_refused: plan.is_refused,
            compared_at: now,
            inputs: self.inputs(view, target, now),
        });
    }

    /// Why the store does not have the writer's flags, if somebody has to act.
    pub(super) fn error(&self, view: &StoreView, target: &Target, now: Moment) -> Option<String> {
        let dispute = self.dispute.as_ref();
        if let Some(refusal) = refusal(view, target, dispute.is_some_and(|it| it.is_refused)) {
            return Some(refusal);
        }
        let is_lasting = |it: &&Dispute| now.instant >= it.since.instant + LASTING_DISPUTE;
        let lasting = dispute
            .filter(is_lasting)
            .filter(|_| !self.has_other_writer(now));
        if let Some((kind, key)) = lasting.and_then(|dispute| dispute.newer_item.as_ref()) {
            return Some(format!(
                "it has items that may be newer than this client's, such as the {kind} {key:?}; \
                 if they are wrong, empty the store and it will be filled again"
            ));
        }
        let mut others = target.oversized.values();
        let first = others.next()?;
        let more = match others.len() {
            0 => String::new(),
            count => format!(", nor {count} more"),
        };
        Some(format!(
            "{first}, so the store's readers cannot use it{more}"
        ))
    }

    /// Whether the record describes the writer's flags, or a set that they have come from.
    fn follows_record(&self, view: &StoreView, target: &Target, now: Moment) -> bool {
        let ours = target.digest.sum;
        // A change and its undoing lead back to one digest, so the dates must say who is ahead.
        let is_later = || {
            let theirs = view.age_of(|record| record.heard_at_ms);
            theirs.is_none_or(|theirs| target.heard().age(now) <= theirs.age(now))
        };
        view.record.as_ref().is_some_and(|record| {
            record.digest == ours
                || (target.has_had(record.digest)
                    && (record.confirmed_by == self.id || !record.has_passed(ours) || is_later()))
        })
    }

    fn differed_in_last_comparison(&self) -> bool {
        self.dispute.as_ref().is_some_and(|it| it.is_whole)
    }

    fn has_other_writer(&self, now: Moment) -> bool {
        self.other_writer_until
            .is_some_and(|until| now.instant < until)
    }

    fn inputs(&self, view: &StoreView, target: &Target, now: Moment) -> Inputs {
        let (has_source, has_other_writer) = (target.has_source(now), self.has_other_writer(now));
        (
            target.digest.sum,
            view.digest(),
            is_lost(view),
            has_source,
            has_other_writer,
        )
    }
}

pub(super) fn is_lost(view: &StoreView) -> bool {
    !view.is_initialized || view.is_short()
}

fn has_heard_since(moment: Moment, target: &Target, now: Moment) -> bool {
    target.has_source(now) && target.heard().age(now) < now.instant - moment.instant
}

/// Writers with no record to share each make their own full comparisons, and so less often.
pub(super) fn comparison_interval(view: &StoreView, target: &Target) -> Duration {
    let shortest = SHORTEST_COMPARISON_INTERVAL * if view.keeps_record { 1 } else { 12 };
    let at_pace = Duration::from_secs(target.contents.byte_size() as u64 / ROUTINE_BYTES_A_SECOND);
    at_pace.clamp(shortest, Duration::from_secs(600))
}
