//! What a writer puts in the record. No I/O.

use std::collections::BTreeSet;
use std::time::Duration;

use super::course::{Sight, audit_interval};
use super::goal::Goal;
use crate::duration::{millis, unix_millis};
use crate::runtime::Moment;
use crate::stores::database::census::StoreKey;
use crate::stores::database::record::Record;

/// A little under the time between a writer's looks, so that each look renews the record once.
const RENEW_AFTER_MS: u64 = 900;
/// After this long with no change, readers have caught up and the record can be small again.
const FORGET_CHANGES_AFTER: Duration = Duration::from_secs(120);
/// Readers pay for a mixed store, so a second audit soon makes sure of it.
const CONFIRM_MIXED_AFTER: Duration = Duration::from_secs(5);

/// What a writer has found or done since it looked at the record.
#[derive(Debug, Default)]
pub(super) struct Stamp {
    /// The store has the writer's flags, in so far as versions tell.
    pub(super) agrees: bool,
    /// `None` if nothing new is known of that.
    pub(super) is_mixed: Option<bool>,
    /// The keys in which the writer's flags may differ from those that the record describes.
    pub(super) keys: BTreeSet<StoreKey>,
    /// The writer's flags are not known to be the later, so the change is no step to remember.
    pub(super) is_a_guess: bool,
    pub(super) rewinds: bool,
    pub(super) begins_writing: bool,
    pub(super) is_an_audit: bool,
}

impl Stamp {
    pub(super) fn agreeing() -> Self {
        Self {
            agrees: true,
            ..Self::default()
        }
    }

    pub(super) fn marking_mixed() -> Self {
        Self {
            is_mixed: Some(true),
            ..Self::default()
        }
    }

    /// The record as it should be, or `None` if it will do as it is.
    pub(super) fn onto(
        &self,
        sight: &Sight,
        goal: &Goal,
        writer: u64,
        moment: Moment,
    ) -> Option<Record> {
        if !self.agrees && self.is_mixed.is_none() && !self.begins_writing {
            return None;
        }
        let first = || self.agrees.then(|| Record::new(goal.census));
        let mut record = sight.record.clone().or_else(first)?;
        let now = unix_millis(moment.date);
        if self.agrees {
            self.vouch(&mut record, goal, writer, moment);
        }
        if self.is_an_audit {
            record.audit_due_ms = now + millis(audit_interval(sight, goal));
        }
        if self.is_mixed == Some(true) && !record.mixed {
            record.audit_due_ms = now + millis(CONFIRM_MIXED_AFTER);
        }
        record.writing = self.begins_writing;
        record.mixed = self.is_mixed.unwrap_or(record.mixed);
        if now.abs_diff(record.changed_at_ms) > millis(FORGET_CHANGES_AFTER) {
            record.forget_changes();
        }
        if now.abs_diff(record.checked_at_ms) >= RENEW_AFTER_MS {
            record.checked_at_ms = now;
        }
        Some(record).filter(|record| Some(record) != sight.record.as_ref())
    }

    fn vouch(&self, record: &mut Record, goal: &Goal, writer: u64, moment: Moment) {
        let (now, heard) = (unix_millis(moment.date), goal.heard_at_ms());
        let confirmed = unix_millis(goal.freshness.confirmed_at(moment));
        let is_change = record.digest != goal.census.digest;
        if is_change {
            record.advance(goal.census, &self.keys);
            (record.changed_at_ms, record.checked_at_ms) = (now, now);
            record.heard_at_ms = heard;
            if self.is_a_guess {
                record.forget_changes();
            }
        }
        // A stream that has timed out turns out not to have been current since its last byte.
        let may_lower = record.confirmed_by == writer || record.confirmed_at_ms > now;
        let is_news = confirmed.abs_diff(record.confirmed_at_ms) >= RENEW_AFTER_MS;
        if is_change || (is_news && (may_lower || confirmed > record.confirmed_at_ms)) {
            (record.confirmed_at_ms, record.confirmed_by) = (confirmed, writer);
            record.heard_at_ms = heard.max(record.heard_at_ms.min(now));
        }
        if self.rewinds {
            record.rewound_at_ms = heard;
        }
    }
}
