//! What a writer puts in the record. No I/O.

use std::collections::BTreeSet;
use std::time::Duration;

use super::plan::{WritePlan, key_name};
use super::planner::comparison_interval;
use super::target::Target;
use crate::dataset::Freshness;
use crate::duration::millis;
use crate::runtime::Moment;
use crate::stores::database::record::Record;
use crate::stores::database::view::StoreView;

/// After this long with no change, readers have caught up and the record can be small again.
const TRIM_CHANGES_AFTER: Duration = Duration::from_secs(120);

/// A writer, at one moment.
#[derive(Clone, Copy)]
pub(super) struct Stamp<'a> {
    pub(super) writer: u64,
    pub(super) view: &'a StoreView,
    pub(super) target: &'a Target,
    pub(super) now: Moment,
}

impl Stamp<'_> {
    /// The record before `plan` is carried out, if it needs one.
    pub(super) fn before(self, plan: &WritePlan) -> Option<Record> {
        let mut record = match self.view.record.clone() {
            // Readers must learn that the flags may be older before they find them.
            _ if plan.is_a_refill => self.describing(plan),
            Some(record) => record,
            None if plan.is_exact => {
                let mut first = self.describing(plan);
                first.confirmed_at_ms = 0;
                first
            }
            None => return None,
        };
        record.writing = true;
        Some(record)
    }

    /// The record after `plan` has been carried out.
    pub(super) fn after(self, plan: &WritePlan) -> Option<Record> {
        let mut record = match plan.is_exact {
            true => self.describing(plan),
            false => self.view.record.clone()?,
        };
        record.mixed |= plan.is_mixed;
        // `writing` stays set only for a write under way that is another writer's.
        let is_same_set = self.view.digest() == Some(record.digest);
        record.writing &= plan.swaps.is_empty() && !plan.is_whole && is_same_set;
        Some(record)
    }

    /// The record of a store that has the writer's flags, if it is due to be renewed. One writer
    /// renews it, until another has fresher flags or sees it stand still.
    pub(super) fn renewed(self) -> Option<Record> {
        let (view, now) = (self.view, self.now);
        let mut record = view.record.clone()?;
        let ours = self.target.provenance.freshness.age(now);
        let theirs = view.age_of(|record| record.confirmed_at_ms);
        let theirs = theirs.map_or(Duration::MAX, |theirs| theirs.age(now));
        let (is_own, interval) = (record.confirmed_by == self.writer, view.look_interval());
        let renew_after = if is_own {
            interval * 9 / 10
        } else {
            interval * 5 / 2
        };
        let is_due = self.target.has_source(now) && view.still_for(now.instant) >= renew_after;
        let is_fresher = ours.saturating_add(renew_after) < theirs;
        // A stream that has timed out turns out not to have been current since its last byte.
        let is_overstated = is_own && theirs.saturating_add(Duration::from_secs(1)) < ours;
        (is_due || is_fresher || is_overstated).then(|| {
            self.confirm(&mut record);
            record
        })
    }

    fn describing(self, plan: &WritePlan) -> Record {
        let (view, target) = (self.view, self.target);
        let heard = view.date_of(target.heard(), self.now);
        let mut record = match view.record.clone() {
            Some(record) if record.digest == target.digest.sum && record.confirmed_at_ms > 0 => {
                self.renewed().unwrap_or(record)
            }
            before => {
                let mut record = before.unwrap_or_else(|| Record::new(target.digest));
                if record.digest != target.digest.sum {
                    let written = plan.swaps.iter().map(|swap| (swap.kind, swap.key.clone()));
                    let keys = BTreeSet::from_iter(written.chain(target.replaced.keys().cloned()));
                    record.advance(target.digest, keys);
                }
                if plan.is_newer {
                    // Each set is dated after the last, so that readers know a record that has gone back.
                    record.heard_at_ms = record.heard_at_ms.saturating_add(1);
                } else {
                    record.heard_at_ms = heard;
                    record.trim_changes(0);
                }
                record.changed_at_ms = view.date_of(Freshness::Live, self.now);
                self.confirm(&mut record);
                record
            }
        };
        if plan.rewinds {
            record.rewound_at_ms = heard;
        }
        // Only a full comparison shows that nothing else is in the store.
        record.mixed = !plan.is_exact || (record.mixed && !plan.is_whole);
        record
    }

    fn confirm(self, record: &mut Record) {
        let (view, provenance) = (self.view, &self.target.provenance);
        let date_of = |freshness| view.date_of(freshness, self.now);
        if record.store_clock != view.has_clock() && view.has_clock() {
            record.heard_at_ms = record.heard_at_ms.min(date_of(Freshness::Live));
        }
        record.store_clock = view.has_clock();
        record.checked_at_ms = date_of(Freshness::Live);
        (record.confirmed_at_ms, record.confirmed_by) =
            (date_of(provenance.freshness), self.writer);
        record.heard_at_ms = record.heard_at_ms.max(date_of(self.target.heard()));
        record.comparison_due_ms =
            record.checked_at_ms + millis(comparison_interval(view, self.target));
        record.environment = provenance.environment.clone().or(record.environment.take());
        record.key = Some(key_name(&provenance.key));
        if record.checked_at_ms.abs_diff(record.changed_at_ms) > millis(TRIM_CHANGES_AFTER) {
            record.trim_changes(512);
        }
    }
}
