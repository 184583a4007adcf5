//! How a store's items differ from a writer's, and the swaps that would repair them. No I/O.

use std::cmp::Ordering;

use super::target::Target;
use crate::dataset::order::{compare_items, same_salt, say_the_same};
use crate::model::{ItemKind, ItemText, tombstone};
use crate::stores::Swap;
use crate::stores::database::ItemCounts;
use crate::stores::database::record::{Digest, StoreKey};
use crate::stores::write_order::WriteStage;

/// How a stored item differs from the writer's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mismatch {
    /// Its version is lower.
    Older,
    /// Its version is higher.
    Newer,
    /// It is a form that the writer has seen replaced, though its version is no lower.
    Replaced,
    /// It is the same item, written as other JSON.
    SameVersion,
    /// It is no item at all.
    Unreadable,
    /// There is none, or only a tombstone with a lower version.
    Missing,
    /// Versions do not order the two, or the writer has no such item.
    Unordered,
    /// Both are deleted, and the store's tombstone is missing or lower.
    Tombstone,
}

#[derive(Debug)]
pub(super) struct Difference {
    pub(super) mismatch: Mismatch,
    pub(super) id: StoreKey,
    held: Option<String>,
    /// Writing the writer's item would lower the version under the key.
    pub(super) lowers_version: bool,
}

#[derive(Debug, Default)]
pub(super) struct Differences {
    pub(super) items: Vec<Difference>,
    /// The digest of the stored items that were compared.
    pub(super) digest: Digest,
    /// How many entries the store has, tombstones too.
    pub(super) stored: ItemCounts,
    /// How many flags both the store and the writer have.
    pub(super) shared_flags: u64,
    /// Whether any of those has the same salt in both, which two environments would not.
    pub(super) has_same_salt: bool,
    /// How many have different salts. They are counted only until one has the same.
    pub(super) other_salts: u64,
}

impl Differences {
    /// Compares what is stored under some keys.
    pub(super) fn of_keys(
        stored: impl IntoIterator<Item = (StoreKey, Option<String>)>,
        target: &Target,
    ) -> Self {
        let mut differences = Self::default();
        for (id, held) in stored {
            differences.add(id, held, target);
        }
        differences
    }

    pub(super) fn add(&mut self, id: StoreKey, held: Option<String>, target: &Target) {
        let ours = target.wanted(&id);
        let theirs = held.as_deref().map(|json| match ours {
            Some(ours) if ours.json == json && !json.is_empty() => Some(ours),
            _ => ItemText::stored(id.0, &id.1, json),
        });
        *self.stored.of_mut(id.0) += u64::from(held.is_some());
        theirs
            .flatten()
            .into_iter()
            .for_each(|text| self.digest.add(text));
        let both = ours.zip(theirs.flatten());
        if let Some((ours, theirs)) = both.filter(|(ours, theirs)| {
            id.0 == ItemKind::Flag && !ours.is_deleted && !theirs.is_deleted
        }) {
            self.shared_flags += 1;
            // One salt in common settles whose store it is.
            let is_same = (!self.has_same_salt)
                .then(|| same_salt(ours, theirs))
                .flatten();
            self.has_same_salt |= is_same == Some(true);
            self.other_salts += u64::from(is_same == Some(false));
        }
        let mismatch = match theirs {
            None => ours.map(|it| {
                if it.is_deleted {
                    Mismatch::Tombstone
                } else {
                    Mismatch::Missing
                }
            }),
            Some(None) => Some(Mismatch::Unreadable),
            Some(Some(theirs)) => compare_item(theirs, ours, || target.has_replaced(&id, theirs)),
        };
        let lowers_version = both.is_some_and(|(ours, theirs)| {
            let [ours, theirs] = [ours, theirs].map(ItemText::service_version);
            ours.zip(theirs).is_some_and(|(ours, theirs)| ours < theirs)
        });
        self.items.extend(mismatch.map(|mismatch| Difference {
            mismatch,
            id,
            held,
            lowers_version,
        }));
    }

    pub(super) fn count(&self, mismatch: Mismatch, kind: Option<ItemKind>) -> u64 {
        let is_counted =
            |it: &&Difference| it.mismatch == mismatch && kind.is_none_or(|kind| kind == it.id.0);
        self.items.iter().filter(is_counted).count() as u64
    }

    /// Whether every difference, tombstones aside, is of this kind.
    pub(super) fn has_only(&self, mismatch: Mismatch) -> bool {
        let mut mismatches = self.items.iter().map(|it| it.mismatch);
        mismatches.all(|it| it == mismatch || it == Mismatch::Tombstone)
    }

    pub(super) fn has(&self, mismatch: Mismatch) -> bool {
        self.count(mismatch, None) > 0
    }
}

/// `None` if there is nothing to write.
fn compare_item(
    theirs: ItemText<'_>,
    ours: Option<ItemText<'_>>,
    is_replaced: impl Fn() -> bool,
) -> Option<Mismatch> {
    if theirs.is_deleted && ours.is_none_or(|ours| ours.is_deleted) {
        return (theirs.version < ours?.version).then_some(Mismatch::Tombstone);
    }
    if ours.is_some_and(|ours| ours.json == theirs.json) {
        return None;
    }
    Some(match ours.map(|ours| (ours, compare_items(theirs, ours))) {
        Some((_, Some(Ordering::Less))) => Mismatch::Older,
        Some((ours, Some(Ordering::Equal))) if say_the_same(ours, theirs) => Mismatch::SameVersion,
        _ if is_replaced() => Mismatch::Replaced,
        Some((_, Some(Ordering::Greater))) => Mismatch::Newer,
        Some((ours, None)) if ours.is_deleted && Some(ours.version) < theirs.service_version() => {
            Mismatch::Newer
        }
        Some((ours, None)) if theirs.is_deleted && theirs.version < ours.version => {
            Mismatch::Missing
        }
        _ => Mismatch::Unordered,
    })
}

/// The swaps are in an order that is safe for readers that see them one by one.
pub(super) fn swaps_for(differences: Vec<Difference>, target: &Target) -> Vec<Swap> {
    let swap = |Difference { id, held, .. }| Swap {
        json: target.wanted(&id).map(|text| match text.is_deleted {
            true => tombstone(text.key, text.version).to_string(),
            false => text.json.to_owned(),
        }),
        kind: id.0,
        key: id.1,
        held,
    };
    let mut swaps = Vec::from_iter(differences.into_iter().map(swap));
    swaps.sort_by_cached_key(|swap| WriteStage::of(swap.kind, swap.json.as_deref()));
    swaps
}
