//! The record that writers keep beside the items, and its digest, which tells one set of flags from
//! any other. docs/stores.md has the format.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::Xxh64;

use super::ItemCounts;
use crate::model::{Contents, ItemKind, ItemText};

const VERSION: u32 = 1;
/// Every process reads the record again and again, so its list of changes is kept to this size.
const MAX_CHANGES_BYTES: usize = 16 * 1024;

/// Times are in Unix milliseconds, by the clock of the writer that last confirmed the flags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    version: u32,
    #[serde(with = "hex")]
    pub(super) digest: u64,
    pub(super) flags: u64,
    pub(super) segments: u64,
    /// The items are not all as the digest says, so something else has written to the store.
    pub(super) mixed: bool,
    /// A writer has begun to change items, so a mismatch with the digest is its unfinished write.
    pub(super) writing: bool,
    pub(super) confirmed_at_ms: u64,
    /// The writer that set `confirmed_at_ms`, and so may take it back.
    #[serde(with = "hex")]
    pub(super) confirmed_by: u64,
    /// When the flag service was last heard. It rises with each newer set.
    pub(super) heard_at_ms: u64,
    /// When a writer heard of the last item that began again at a lower version.
    pub(super) rewound_at_ms: u64,
    pub(super) changed_at_ms: u64,
    pub(super) checked_at_ms: u64,
    #[serde(rename = "auditDueMs")]
    pub(super) comparison_due_ms: u64,
    /// Oldest first.
    changes: Vec<KeyChanges>,
    /// Whether the writer that last confirmed the flags used the database's clock.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) store_clock: bool,
    #[serde(rename = "environmentId", skip_serializing_if = "Option::is_none")]
    pub(super) environment: Option<Arc<String>>,
    /// A hash of that writer's SDK key.
    #[serde(rename = "keyFingerprint", skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<String>,
}

/// The keys that changed between one digest and the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct KeyChanges {
    #[serde(with = "hex")]
    from: u64,
    keys: Vec<StoreKey>,
}

impl Record {
    pub(super) fn new(digest: Digest) -> Self {
        let mut record = Self {
            version: VERSION,
            ..Self::default()
        };
        record.describe(digest);
        record
    }

    /// A record that cannot be read counts as none.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let record: Self = serde_json::from_str(text).ok()?;
        (record.version == VERSION).then_some(record)
    }

    pub(super) fn text(&self) -> String {
        json_of(self)
    }

    /// What has changed since the store had this digest, if that was lately.
    pub(super) fn keys_since(&self, digest: u64) -> Option<BTreeSet<StoreKey>> {
        let first = self
            .changes
            .iter()
            .rposition(|change| change.from == digest)?;
        let changes = self.changes.iter().skip(first);
        Some(
            changes
                .flat_map(|change| change.keys.iter().cloned())
                .collect(),
        )
    }

    pub(super) fn has_passed(&self, digest: u64) -> bool {
        self.changes.iter().any(|change| change.from == digest)
    }

    /// Moves on to another set of flags, which differs in `keys`.
    pub(super) fn advance(&mut self, digest: Digest, keys: BTreeSet<StoreKey>) {
        self.changes.push(KeyChanges {
            from: self.digest,
            keys: keys.into_iter().collect(),
        });
        self.trim_changes(MAX_CHANGES_BYTES);
        self.describe(digest);
    }

    /// Keeps just the latest changes that fit in so many bytes.
    pub(super) fn trim_changes(&mut self, most_bytes: usize) {
        let mut bytes = 0;
        let is_too_many = |change: &KeyChanges| {
            bytes += json_of(change).len() + 1;
            bytes > most_bytes
        };
        if let Some(last_dropped) = self.changes.iter().rposition(is_too_many) {
            self.changes.drain(..=last_dropped);
        }
    }

    fn describe(&mut self, Digest { sum, counts }: Digest) {
        (self.digest, self.flags, self.segments) = (sum, counts.flags, counts.segments);
    }
}

fn json_of(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Other languages read JSON numbers as floats, which cannot hold these.
mod hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(number: &u64, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{number:016x}"))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        u64::from_str_radix(&String::deserialize(from)?, 16).map_err(D::Error::custom)
    }
}

pub(super) type StoreKey = (ItemKind, String);

/// Tombstones are left out, since processes with the same flags may know of different ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Digest {
    /// A sum, so that it does not depend on order and a change costs what it changes.
    pub(super) sum: u64,
    pub(super) counts: ItemCounts,
}

impl Digest {
    /// This digest of `before`, made into that of `after`.
    pub(super) fn after(mut self, before: &Contents, after: &Contents) -> Self {
        for (kind, key) in before.differences(after) {
            let [old, new] = [before, after].map(|it| it.text_of(kind, key.as_str()));
            if let Some(old) = old.filter(|old| !old.is_deleted) {
                self.sum = self.sum.wrapping_sub(hash_of(old));
                *self.counts.of_mut(kind) -= 1;
            }
            new.into_iter().for_each(|new| self.add(new));
        }
        self
    }

    pub(super) fn add(&mut self, text: ItemText<'_>) {
        if !text.is_deleted {
            self.sum = self.sum.wrapping_add(hash_of(text));
            *self.counts.of_mut(text.kind) += 1;
        }
    }
}

/// This hash is part of the stored format, and cannot change.
pub(super) fn hash_of(text: ItemText<'_>) -> u64 {
    let kind = match text.kind {
        ItemKind::Flag => "flag",
        ItemKind::Segment => "segment",
    };
    let mut hasher = Xxh64::new(0);
    for part in [kind, "\0", text.key, "\0", text.json] {
        hasher.update(part.as_bytes());
    }
    hasher.digest()
}

impl ItemCounts {
    pub(super) fn of(mut self, kind: ItemKind) -> u64 {
        *self.of_mut(kind)
    }

    pub(super) fn of_mut(&mut self, kind: ItemKind) -> &mut u64 {
        match kind {
            ItemKind::Flag => &mut self.flags,
            ItemKind::Segment => &mut self.segments,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ItemKind;
    use crate::stores::ItemCounts;

    fn advance(record: &mut Record, digest: u64, keys: impl IntoIterator<Item = String>) {
        let keys = keys.into_iter().map(|key| (ItemKind::Flag, key)).collect();
        let counts = ItemCounts::default();
        record.advance(
            Digest {
                sum: digest,
                counts,
            },
            keys,
        );
    }

    #[test]
    fn the_oldest_changes_make_way_and_the_rest_still_lead_to_the_present() {
        let mut record = Record::new(Digest::default());
        (1..=2_000).for_each(|n| advance(&mut record, n, [format!("flag-\"{n}\"")]));
        assert!(record.text().len() < 17 * 1024);
        assert_eq!(record.keys_since(0), None);
        assert_eq!(record.keys_since(1_900).unwrap().len(), 100);

        advance(&mut record, 0, (0..2_000).map(|n| format!("flag-{n}")));
        assert_eq!(record.keys_since(1_999), None);
        assert_eq!(record.keys_since(2_000), None);
        assert_eq!(Record::parse(&record.text()), Some(record));
    }
}
