//! A few numbers that tell one set of flags from any other.

use xxhash_rust::xxh64::Xxh64;

use super::ItemCounts;
use crate::model::{Contents, ItemKind, ItemText};

pub(super) type StoreKey = (ItemKind, String);

/// Tombstones are left out, since processes with the same flags may know of different ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Census {
    /// A sum, so that it does not depend on order and a change costs what it changes.
    pub(super) digest: u64,
    pub(super) counts: ItemCounts,
}

impl Census {
    pub(super) fn of(contents: &Contents) -> Self {
        let mut census = Self::default();
        contents.texts().for_each(|text| census.add(text));
        census
    }

    /// This census of `before`, made into that of `after`. `keys` has each difference once.
    pub(super) fn after<'a>(
        mut self,
        keys: impl IntoIterator<Item = &'a StoreKey>,
        before: &Contents,
        after: &Contents,
    ) -> Self {
        for (kind, key) in keys {
            if let Some(text) = before.text_of(*kind, key) {
                self.remove(text);
            }
            if let Some(text) = after.text_of(*kind, key) {
                self.add(text);
            }
        }
        self
    }

    pub(super) fn add(&mut self, text: ItemText<'_>) {
        if !text.is_deleted {
            self.digest = self.digest.wrapping_add(hash_of(text));
            *self.counts.of_mut(text.kind) += 1;
        }
    }

    fn remove(&mut self, text: ItemText<'_>) {
        if !text.is_deleted {
            self.digest = self.digest.wrapping_sub(hash_of(text));
            let count = self.counts.of_mut(text.kind);
            *count = count.saturating_sub(1);
        }
    }
}

/// It is part of the stored format.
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
