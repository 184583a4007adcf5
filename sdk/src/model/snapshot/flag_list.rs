//! A snapshot's flags, or a part of them, in an order that holds.

use std::sync::Arc;

use super::Snapshot;
use super::trie::Trie;
use crate::model::{CompiledFlag, Entry};

/// Flags of one snapshot. Going through them costs nothing for the flags that are left out.
#[derive(Clone)]
pub(crate) struct FlagList {
    /// The service's flags, some of which may be overridden or deleted. It is dropped first, so that
    /// the snapshot is the last to hold them, and has them freed in the background.
    originals: Trie<Entry<CompiledFlag>>,
    pub(crate) snapshot: Arc<Snapshot>,
    is_for_browsers: bool,
}

impl FlagList {
    pub(crate) fn new(snapshot: Arc<Snapshot>, is_for_browsers: bool) -> Self {
        let originals = match is_for_browsers {
            true => snapshot.contents.flags_for_browsers(),
            false => snapshot.contents.flags.entries.clone(),
        };
        Self {
            originals,
            snapshot,
            is_for_browsers,
        }
    }

    /// Lists the flags in no set order, but in the same one each time.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Entry<CompiledFlag>>> {
        let snapshot = &*self.snapshot;
        let originals = (self.originals.iter()).filter(|it| !snapshot.is_overridden(&it.key));
        // An override is as visible to browsers as the flag that it stands in for.
        let overrides = (snapshot.overrides.iter())
            .flat_map(|overrides| overrides.flags.entries.iter())
            .filter(|it| !self.is_for_browsers || snapshot.visibility(&it.key).browsers);
        originals.chain(overrides).filter(|it| !it.is_deleted())
    }
}
