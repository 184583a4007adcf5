//! What a writer does next, going by the store's record. No I/O.
//!
//! Any number of processes may write to one store, some with older flags, and some that keep no
//! record. Versions decide whose flags are the newer wherever they can. After them come the sets
//! that a writer or the record remembers, and last of all the clocks.

use std::time::Duration;

use tokio::time::Instant;

use super::goal::Goal;
use super::standings::{Authority, Differences, Standing};
use crate::duration::{millis, unix_millis};
use crate::model::ItemKind;
use crate::runtime::Moment;
use crate::stores::database::ItemCounts;
use crate::stores::database::census::StoreKey;
use crate::stores::database::record::Record;
use crate::stores::database::tending::UNTENDED_AFTER;

/// A writer that has just started believes its source over what it cannot date, for this long.
const NEWCOMER_FOR: Duration = Duration::from_secs(60);
/// A writer that is behind leaves the others this long to refill the store.
const DEFER_REFILL: Duration = Duration::from_secs(3);
/// A source that is merely late has caught up by then.
const LASTING_DISPUTE: Duration = Duration::from_secs(30);

/// The store, as a writer last saw it.
#[derive(Clone, Debug)]
pub(super) struct Sight {
    pub(super) is_initialized: bool,
    pub(super) counts: Option<ItemCounts>,
    pub(super) text: Option<String>,
    pub(super) record: Option<Record>,
    /// If not, the record lives in this process alone.
    pub(super) is_shared: bool,
}

impl Sight {
    pub(super) fn has_lost_items(&self) -> bool {
        let is_short = |(record, counts): (&Record, _)| {
            record.has_more(ItemKind::Flag, counts) || record.has_more(ItemKind::Segment, counts)
        };
        !self.is_initialized || self.record.as_ref().zip(self.counts).is_some_and(is_short)
    }

    pub(super) fn digest(&self) -> Option<u64> {
        self.record.as_ref().map(|record| record.digest)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Chore {
    Wait,
    /// Say in the record that the flags are still these, and how current they are.
    Vouch,
    /// Say in the record that the store is being looked after, and no more.
    Attend,
    WriteChanges,
    /// Compare every item, and mend what may be mended.
    Audit,
    /// The same as a matter of routine, unless another writer takes it on first.
    RoutineAudit,
    /// Write everything, and read nothing.
    Fill,
}

impl Chore {
    pub(super) fn is_bulk(self) -> bool {
        matches!(self, Self::Audit | Self::RoutineAudit | Self::Fill)
    }
}

/// Where the record's flags lie in time, seen from the writer's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Level,
    Earlier,
    Later,
    Unknown,
}

impl Place {
    fn is_no_later(self) -> bool {
        matches!(self, Self::Earlier | Self::Level)
    }
}

/// The store has items that may be newer than the writer's.
#[derive(Debug)]
struct Dispute {
    since: Moment,
    example: StoreKey,
    /// The writer's digest, the record's, and whether items were lost, at the last look.
    between: (u64, Option<u64>, bool),
    look_again_at: Instant,
    /// The store is not what its record says, and has been so for two looks.
    is_mixed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Course {
    /// When another writer last set the record.
    company_at: Option<Instant>,
    dispute: Option<Dispute>,
    behind_at: Option<Instant>,
    /// Since when audits have left differences that may be another SDK's news.
    inexact_since: Option<Moment>,
    /// An audit has begun and not ended, so the store may be wrong.
    pub(super) owes_audit: bool,
    audits_begun: u32,
    has_audited: bool,
}

impl Course {
    pub(super) fn chore(&mut self, sight: &Sight, goal: &Goal, now: Moment) -> Chore {
        let place = place_of(sight, goal);
        let is_lost = sight.has_lost_items();
        let was_just_behind = self
            .behind_at
            .is_some_and(|time| now.instant < time + DEFER_REFILL);
        if !is_lost && (place == Place::Later || self.dispute.is_some()) {
            self.behind_at = Some(now.instant);
        }
        if (place == Place::Later && !self.is_alone(now)) || (is_lost && was_just_behind) {
            return Chore::Wait;
        }
        if !sight.is_initialized {
            let is_first = sight.record.is_none() && self.audits_begun == 0;
            return if is_first { Chore::Fill } else { Chore::Audit };
        }
        let is_known = |digest| goal.knows_the_way_from(digest);
        let knows_the_way = !is_lost && place.is_no_later() && sight.digest().is_some_and(is_known);
        let between = (goal.census.digest, sight.digest(), sight.has_lost_items());
        match &self.dispute {
            Some(dispute) if now.instant >= dispute.look_again_at => Chore::Audit,
            Some(dispute) if dispute.between == between && dispute.is_mixed => Chore::Attend,
            Some(dispute) if dispute.between == between && !knows_the_way => Chore::Wait,
            _ if !knows_the_way => Chore::Audit,
            _ if place != Place::Level || goal.unsettled_keys().next().is_some() => {
                Chore::WriteChanges
            }
            _ if self.owes_audit => Chore::Audit,
            _ if is_audit_due(sight, goal, now) => Chore::RoutineAudit,
            _ => Chore::Vouch,
        }
    }

    pub(super) fn begin_audit(&mut self) {
        self.audits_begun = self.audits_begun.saturating_add(1);
        self.owes_audit = true;
    }

    pub(super) fn end_audit(&mut self, is_exact: bool, now: Moment) {
        self.owes_audit = false;
        self.inexact_since = (!is_exact).then(|| self.inexact_since.unwrap_or(now));
    }

    /// Notes a record that another writer has set. One that is behind too is no company.
    pub(super) fn note_record(&mut self, before: Option<&Record>, after: &Record, now: Instant) {
        let vouching = |record: &Record| (record.digest, record.confirmed_at_ms);
        if !after.mixed || before.map(vouching) != Some(vouching(after)) {
            self.company_at = Some(now);
        }
    }

    /// Keys that are in dispute are among the unsettled ones, and no change of the writer's own.
    pub(super) fn authority_over_changes(&self) -> Authority {
        match self.dispute {
            Some(_) => Authority::FillGaps,
            None => Authority::OwnChanges,
        }
    }

    /// What an audit may change.
    pub(super) fn authority(
        &mut self,
        found: &Differences,
        sight: &Sight,
        goal: &Goal,
        now: Moment,
    ) -> Authority {
        let heard = goal.heard_at_ms();
        let may_fill = self.is_alone(now) || !sight.is_initialized;
        let at_most_gaps = match may_fill {
            true => Authority::FillGaps,
            false => Authority::Yield,
        };
        let record = sight.record.as_ref();
        let is_no_older = place_of(sight, goal).is_no_later();
        let since_heard = heard.saturating_add(1)..=unix_millis(now.date);
        if !is_no_older && record.is_some_and(|it| since_heard.contains(&it.rewound_at_ms)) {
            return match may_fill && sight.has_lost_items() {
                true => Authority::FillGaps,
                false => Authority::Nothing,
            };
        }
        if found.has(Standing::Ahead) {
            return at_most_gaps;
        }
        // Writers write whole sets, so one item can speak for all.
        if found.has(Standing::Behind) {
            return Authority::Everything;
        }
        if let Some(record) = record.filter(|record| record.digest == found.census.digest) {
            let are_ours_newer =
                is_no_older || heard > record.heard_at_ms.min(unix_millis(now.date));
            return match are_ours_newer {
                true => Authority::Everything,
                false => Authority::Yield,
            };
        }
        // A second try, but no third: an item that the store refuses would fail them all.
        let is_newcomer = !self.has_audited
            && self.audits_begun <= 2
            && unix_millis(now.date).saturating_sub(heard) <= millis(NEWCOMER_FOR);
        // What the source has not brought since it was first seen is no news. That is tried once.
        let is_before_heard = |since: &mut Moment| heard > unix_millis(since.date);
        let has_heard_since = self.inexact_since.take_if(is_before_heard).is_some();
        match is_newcomer || has_heard_since {
            true => Authority::Everything,
            false => Authority::FillGaps,
        }
    }

    pub(super) fn note_agreement(&mut self) {
        (self.dispute, self.behind_at, self.has_audited) = (None, None, true);
    }

    /// `is_as_recorded` says that the store is just what its record describes. If it is not, another
    /// writer may only be halfway through a write, so the record is not marked at the first look.
    pub(super) fn note_dispute(
        &mut self,
        example: StoreKey,
        is_as_recorded: bool,
        sight: &Sight,
        goal: &Goal,
        now: Moment,
    ) {
        let between = (goal.census.digest, sight.digest(), sight.has_lost_items());
        let is_second_look = self
            .dispute
            .as_ref()
            .is_some_and(|last| last.between.1 == between.1);
        self.dispute = Some(Dispute {
            since: self.dispute.as_ref().map_or(now, |last| last.since),
            example,
            between,
            look_again_at: now.instant + audit_interval(sight, goal),
            is_mixed: !is_as_recorded && is_second_look,
        });
        self.has_audited = true;
    }

    /// An item that has long been in dispute, with no other writer to account for it.
    pub(super) fn lasting_dispute(&self, now: Moment) -> Option<&StoreKey> {
        let dispute = self.dispute.as_ref().filter(|_| self.is_alone(now))?;
        (now.instant - dispute.since.instant >= LASTING_DISPUTE).then_some(&dispute.example)
    }

    fn is_alone(&self, now: Moment) -> bool {
        self.company_at
            .is_none_or(|time| now.instant >= time + UNTENDED_AFTER)
    }
}

fn place_of(sight: &Sight, goal: &Goal) -> Place {
    let Some(record) = &sight.record else {
        return Place::Unknown;
    };
    let ours = goal.census.digest;
    if record.digest == ours {
        return Place::Level;
    }
    if goal.last_agreed() == Some(record.digest) {
        return Place::Earlier;
    }
    match (goal.has_held(record.digest), record.has_passed(ours)) {
        (true, false) => Place::Earlier,
        (false, true) => Place::Later,
        // A change and its undoing lead back to the same digest, so both can hold.
        (true, true) | (false, false) => Place::Unknown,
    }
}

fn is_audit_due(sight: &Sight, goal: &Goal, now: Moment) -> bool {
    let (now, longest) = (unix_millis(now.date), millis(audit_interval(sight, goal)));
    // One that is too far off was set by a clock that is wrong.
    let pending = now.saturating_add(1)..=now.saturating_add(2 * longest);
    let record = sight.record.as_ref();
    record.is_some_and(|record| !pending.contains(&record.audit_due_ms))
}

/// Audits read 50 KB a second. Writers with no record to share each make their own, and less often.
pub(super) fn audit_interval(sight: &Sight, goal: &Goal) -> Duration {
    let shortest = if sight.is_shared { 5 } else { 60 };
    let seconds = goal.contents().byte_size() as u64 / 50_000;
    Duration::from_secs(seconds.clamp(shortest, 600))
}
