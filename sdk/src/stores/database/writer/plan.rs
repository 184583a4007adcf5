//! Which of the differences that a writer finds it may repair. No I/O.
//!
//! Any number of processes may write to one store, some with older flags, and some that keep no
//! record. [`order`](crate::dataset::order) decides whose flags are the newer. A writer that loses
//! still raises versions and refills a kind that is lost, but no longer vouches for the record. It
//! leaves another environment's store alone.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::differences::{Difference, Differences, Mismatch, swaps_for};
use super::planner::Action;
use super::target::Target;
use crate::dataset::Rank;
use crate::dataset::order::{Recency, Versions, is_newer};
use crate::model::ItemKind;
use crate::runtime::Moment;
use crate::sdk_key::SdkKey;
use crate::stores::Swap;
use crate::stores::database::record::StoreKey;
use crate::stores::database::view::StoreView;

const TAKE_OVER: &str = "give each environment a prefix of its own or, to take this one over, \
                         stop its writers and empty it";

#[derive(Debug)]
pub(super) struct WritePlan {
    pub(super) swaps: Vec<Swap>,
    /// The writer's flags are the newer.
    pub(super) is_newer: bool,
    /// Afterwards the store has just the writer's flags.
    pub(super) is_exact: bool,
    /// Every item has been compared.
    pub(super) is_whole: bool,
    /// The differences that are left will not be tried again until the next full comparison.
    pub(super) is_settled: bool,
    /// The plan puts back lost flags, from a copy that may be older than the record's.
    pub(super) is_a_refill: bool,
    /// The store is known not to be what its record says.
    pub(super) is_mixed: bool,
    /// An item begins again at a lower version.
    pub(super) rewinds: bool,
    /// An item that the store has at a higher version.
    pub(super) newer_item: Option<StoreKey>,
    pub(super) is_refused: bool,
}

/// What a writer knows, apart from the items.
pub(super) struct Evidence<'a> {
    pub(super) view: &'a StoreView,
    pub(super) target: &'a Target,
    pub(super) now: Moment,
    pub(super) action: Action,
    /// The record describes the writer's flags, or a set that they have come from.
    pub(super) follows_record: bool,
    /// Another writer renews the record.
    pub(super) has_other_writer: bool,
    pub(super) differed_in_last_comparison: bool,
    pub(super) is_dispute_lasting: bool,
    /// The age to assume for undated items: since the writer last compared them, if it ever has.
    pub(super) undated_age: Option<Duration>,
}

impl Evidence<'_> {
    pub(super) fn plan(&self, found: Differences) -> WritePlan {
        let Self {
            view, target, now, ..
        } = *self;
        let compares_all = self.action == Action::CompareAll;
        let is_recorded = view.digest() == Some(found.digest.sum);
        let is_led_by_us = self.follows_record || !self.has_other_writer;
        let is_refused = compares_all && looks_foreign(&found, view, target, self.has_other_writer);
        // A writer that has heard nothing since some item's version fell cannot trust versions.
        let rewound = view.age_of(|record| record.rewound_at_ms);
        let has_missed_rewind =
            !self.follows_record && rewound.is_some_and(|it| it.age(now) < target.heard().age(now));
        let may_raise = !compares_all || !(is_refused || has_missed_rewind);
        let is_newer = !compares_all || (may_raise && self.is_ahead(&found, is_recorded));

        let may_fill = !is_refused && (is_led_by_us || !view.is_initialized);
        let fills =
            |kind| may_fill && found.count(Mismatch::Missing, Some(kind)) > found.stored.of(kind);
        let (fills_flags, has_older) = (
            fills(ItemKind::Flag),
            may_raise && found.has(Mismatch::Older),
        );
        // A flag that is written may refer to any segment, and a spare one does no harm.
        let fills_segments = fills_flags || fills(ItemKind::Segment) || has_older;
        // A store that is only behind lacks a flag because it is new, and not because it was deleted.
        let is_only_behind = has_older && !found.has(Mismatch::Newer);
        let is_allowed = |it: &Difference| match it.mismatch {
            Mismatch::Newer => false,
            // While the store follows another writer, our changes may be old ones from a lagging
            // server.
            Mismatch::SameVersion | Mismatch::Unordered => {
                is_newer && (compares_all || is_led_by_us)
            }
            _ if is_newer => true,
            Mismatch::Older | Mismatch::Unreadable => may_raise,
            Mismatch::Missing if it.id.0 == ItemKind::Flag => fills_flags || is_only_behind,
            Mismatch::Missing => fills_segments,
            Mismatch::Replaced => is_only_behind,
            Mismatch::Tombstone => false,
        };
        let (allowed, mut left): (Vec<_>, Vec<_>) = found.items.into_iter().partition(is_allowed);
        left.retain(|it| it.mismatch != Mismatch::Tombstone);

        let is_whole = self.action != Action::WriteChanges;
        let is_exact = left.is_empty() && (is_whole || !self.differed_in_last_comparison);
        let is_settled = is_whole || self.differed_in_last_comparison;
        // Marking the record as mixed makes every reader reload, so a brief difference does not.
        let is_lasting = is_settled || self.is_dispute_lasting;
        let is_unrecorded = !allowed.is_empty() || (!is_recorded && is_led_by_us);
        let newer = left.into_iter().find(|it| it.mismatch == Mismatch::Newer);
        WritePlan {
            is_newer,
            is_exact,
            is_whole,
            is_settled,
            is_a_refill: fills_flags && !is_newer,
            is_mixed: !is_exact && is_lasting && is_unrecorded,
            rewinds: allowed.iter().any(|it| it.lowers_version),
            newer_item: newer.map(|it| it.id),
            is_refused,
            swaps: swaps_for(allowed, target),
        }
    }

    /// Whether the writer's flags are newer than the whole store's.
    fn is_ahead(&self, found: &Differences, is_recorded: bool) -> bool {
        let Self {
            view, target, now, ..
        } = *self;
        // Another SDK may have written changes that a writer with no source will never receive.
        if found.has(Mismatch::Newer) || !(is_recorded || target.has_source(now)) {
            return false;
        }
        if self.follows_record && (is_recorded || found.has_only(Mismatch::Missing)) {
            return true;
        }
        let versions = Versions {
            differ: true,
            has_higher: found.has(Mismatch::Older) || found.has(Mismatch::Replaced),
            has_lower: false,
        };
        // Our server may lag and not say so, so only higher versions overrule another active
        // writer.
        if self.has_other_writer && !self.follows_record && !versions.has_higher {
            return false;
        }
        let heard = view.age_of(|record| record.heard_at_ms);
        let heard = heard.filter(|_| is_recorded).map(|it| it.age(now));
        let recency = |age, rank| Recency { age, rank };
        let ours = recency(Some(target.heard().age(now)), Rank::Live);
        let theirs = recency(heard.or(self.undated_age), Rank::Store);
        found.has_only(Mismatch::SameVersion) || is_newer(versions, ours, theirs)
    }
}

/// The store's environment and the writer's, if both are named and they differ.
pub(super) fn other_environment<'a>(
    view: &'a StoreView,
    target: &'a Target,
) -> Option<(&'a str, &'a str)> {
    let theirs = view.record.as_ref()?.environment.as_deref()?;
    let ours = target.provenance.environment.as_deref()?;
    (theirs != ours).then_some((theirs, ours))
}

/// Whether the store is another environment's, going by its key and salts where names do not tell.
/// A store with none of our flags may only be out of date, unless it has a name or a writer.
pub(super) fn looks_foreign(
    found: &Differences,
    view: &StoreView,
    target: &Target,
    has_other_writer: bool,
) -> bool {
    let record = view.record.as_ref();
    let is_named = record.is_some_and(|record| record.environment.is_some());
    let is_ours = (is_named && target.provenance.environment.is_some())
        || record.is_some_and(|record| record.key == Some(key_name(&target.provenance.key)));
    let have_flags = found.digest.counts.flags > 0 && target.digest.counts.flags > 0;
    let is_claimed = have_flags && (is_named || has_other_writer);
    let is_other = match found.shared_flags {
        0 => is_claimed,
        shared => !found.has_same_salt && 2 * found.other_salts >= shared,
    };
    !is_ours && is_other
}

/// Why the writer leaves the store alone, if it does.
pub(super) fn refusal(view: &StoreView, target: &Target, looks_foreign: bool) -> Option<String> {
    let cause = match other_environment(view, target) {
        Some((theirs, ours)) => {
            format!("it has the flags of the environment {theirs:?}, and not {ours:?}")
        }
        None if looks_foreign => {
            "its flags have other salts, so they are taken to be another environment's".into()
        }
        None => return None,
    };
    Some(format!("{cause}; {TAKE_OVER}"))
}

/// Tells SDK keys apart, and gives none away.
pub(super) fn key_name(key: &SdkKey) -> String {
    let hash = Sha256::digest(format!("flagkeel-record:{}", key.expose()));
    const_hex::encode(&hash[..8])
}
