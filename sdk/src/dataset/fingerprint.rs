//! A short name for a set of flags, which is the same in every process that holds them.
//!
//! It is the sum of a hash of each item, so a change costs only what it changes. Nothing is worked
//! out until somebody asks.

use std::sync::Arc;

use arc_swap::ArcSwapOption;

use super::item_hash::item_hash;
use crate::model::{Contents, ItemText, Snapshot};

#[derive(Debug, Default)]
pub(crate) struct Fingerprints {
    /// The flags that were last asked about, and their sum.
    last: ArcSwapOption<(Arc<Snapshot>, u64)>,
}

impl Fingerprints {
    /// `None` if there is no full set. Overrides do not count.
    pub(crate) fn of(&self, flags: &Arc<Snapshot>) -> Option<u64> {
        let sum = match self.last.load_full().as_deref() {
            Some((before, sum)) => sum.wrapping_add(change(&before.contents, &flags.contents)),
            None => flags.contents.texts().map(term).fold(0, u64::wrapping_add),
        };
        self.last.store(Some(Arc::new((Arc::clone(flags), sum))));
        flags.has_data().then_some(sum)
    }

    pub(super) fn are_wanted(&self) -> bool {
        self.last.load().is_some()
    }
}

fn change(before: &Contents, after: &Contents) -> u64 {
    let changes = before.differences(after).into_iter().map(|(kind, key)| {
        let term_in = |contents: &Contents| contents.text_of(kind, key.as_str()).map_or(0, term);
        term_in(after).wrapping_sub(term_in(before))
    });
    changes.fold(0, u64::wrapping_add)
}

fn term(item: ItemText<'_>) -> u64 {
    if item.is_deleted { 0 } else { item_hash(item) }
}
