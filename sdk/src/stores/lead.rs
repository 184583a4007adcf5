//! Which of two copies of an environment's flags is the newer, as far as their versions tell.

use std::cmp::Ordering;

use serde::Deserialize;

use crate::model::{ChangeSet, Contents, Effect};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lead {
    /// They are the same.
    Neither,
    Ours,
    Theirs,
    /// They differ, and no version says which came later, or some say one and some the other.
    Unclear,
}

impl Lead {
    pub(super) fn of(theirs: &ChangeSet, ours: &Contents) -> Self {
        let (mut are_ahead, mut are_behind, mut in_both) = (false, false, 0);
        let mut differ = false;
        for change in &theirs.changes {
            let Effect::Put(json) = &change.effect else {
                continue;
            };
            match ours.text_of(change.kind, &change.key) {
                Some(text) if text.json == &**json => in_both += 1,
                Some(text) => {
                    let order = version_in(json).cmp(&text.version);
                    are_ahead |= order == Ordering::Greater;
                    are_behind |= order == Ordering::Less;
                    differ = true;
                }
                None => differ = true,
            }
        }
        match (are_ahead, are_behind) {
            (true, false) => Self::Theirs,
            (false, true) => Self::Ours,
            _ if differ || in_both != ours.texts().count() => Self::Unclear,
            _ => Self::Neither,
        }
    }
}

/// The version that an item's JSON has, or 0.
pub(super) fn version_in(json: &str) -> u64 {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    serde_json::from_str(json).map_or(0, |item: Versioned| item.version)
}
