//! A short name for a set of flags, which is the same in every process that holds them.
//!
//! It is the sum of a hash of each item. An item keeps its hash, so only those that have changed are
//! read again. Nothing is worked out until somebody asks.

use std::sync::{Arc, Weak};

use arc_swap::ArcSwapOption;

use super::item_hash::item_hash;
use crate::model::{Contents, Snapshot};

#[derive(Debug, Default)]
pub(crate) struct Fingerprints {
    /// The flags that were last asked about, and their sum.
    last: ArcSwapOption<(Weak<Snapshot>, u64)>,
}

impl Fingerprints {
    /// `None` if there is no full set. Overrides do not count.
    pub(crate) fn of(&self, flags: &Arc<Snapshot>) -> Option<u64> {
        let asked = Arc::downgrade(flags);
        let sum = match self.last.load_full().as_deref() {
            Some((before, sum)) if before.ptr_eq(&asked) => *sum,
            _ => sum_beneath_overrides(&flags.contents),
        };
        self.last.store(Some(Arc::new((asked, sum))));
        flags.has_data().then_some(sum)
    }
}

fn sum_beneath_overrides(flags: &Contents) -> u64 {
    let sum = flags.hashes(item_hash).fold(0, u64::wrapping_add);
    flags.relay_overrides().fold(sum, |sum, item| {
        let real = item.text().original().filter(|real| !real.is_deleted);
        sum.wrapping_sub(item_hash(item.text()))
            .wrapping_add(real.map_or(0, item_hash))
    })
}

/// `None` if nothing is overridden.
pub(crate) fn overrides_fingerprint(flags: &Snapshot) -> Option<u64> {
    let hashes = flags.overrides.as_ref()?.texts().map(item_hash);
    Some(hashes.fold(0, u64::wrapping_add))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Item, ItemKind};

    #[test]
    fn asking_keeps_no_flag_in_memory() {
        let flag = Item::compile(ItemKind::Flag, "f", "{}");
        let flags = Arc::new(Snapshot::from_items([flag]));
        let entry = Arc::downgrade(flags.find_flag("f").unwrap());
        let fingerprints = Fingerprints::default();
        assert!(fingerprints.of(&flags).is_some());
        drop(flags);
        assert!(entry.upgrade().is_none());
    }
}
