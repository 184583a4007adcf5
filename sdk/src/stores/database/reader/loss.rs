//! Noticing that a store has lost items or gone back, and doing without them safely. No I/O.
//!
//! Redis evicts a whole hash at a time. A segment that is gone matches nobody, so a flag that
//! admits whoever is outside it would admit everyone.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use crate::dataset::order::{Versions, compare_items};
use crate::model::{ChangeSet, Contents, ItemKind, ItemText, Key};

const GONE_BACK: &str = "it has gone back to older flags";
const EMPTIED: &str = "it has been emptied";
const LOST_FLAGS: &str = "it has lost flags, as Redis does when it may evict any key";
const LOST_SEGMENTS: &str = "it has lost segments, as Redis does when it may evict any key";

/// The flags to serve for what a store has.
#[derive(Clone, Debug, Default)]
pub(super) struct Recovered {
    /// The contents have no data if the store has nothing to give.
    pub(super) contents: Contents,
    pub(super) loss: Option<&'static str>,
    /// The flags that are served though the store has lost them.
    kept: BTreeSet<String>,
}

impl Recovered {
    pub(super) fn whole(contents: Contents) -> Self {
        Self {
            contents,
            ..Self::default()
        }
    }
}

/// What is known of the store that some items were loaded from.
pub(super) struct Evidence {
    /// The flags served from the store before, or else those that the client has from elsewhere.
    pub(super) earlier: Recovered,
    /// The items are just those that its record describes.
    pub(super) is_recorded: bool,
    /// The store's record is older than one that it had before.
    pub(super) has_gone_back: bool,
    /// The store has been emptied, and a full set has been written since.
    pub(super) is_refilled: bool,
    pub(super) expects_flags: bool,
    /// A writer has begun a write, and the flags are fewer than its record says.
    pub(super) is_incomplete: bool,
}

impl Evidence {
    /// Earlier copies stand in for what is lost, and a flag that needs anything else is left out.
    pub(super) fn recover(self, loaded: Contents) -> Recovered {
        let earlier = &self.earlier.contents;
        // Another SDK's texts of the same versions are no newer.
        let version =
            |it: &Contents, kind, key: &Key| it.text_of(kind, key.as_str()).map(|it| it.version);
        let is_change =
            |(kind, key): &(_, Key)| version(&loaded, *kind, key) != version(earlier, *kind, key);
        let is_older = self.has_gone_back
            && earlier.has_data
            && loaded.differences(earlier).iter().any(is_change)
            && Versions::of(&loaded, earlier).order() != Some(Ordering::Greater);
        match (self.is_recorded, is_older) {
            (true, false) => return Recovered::whole(loaded),
            (true, true) => {
                return Recovered {
                    loss: Some(GONE_BACK),
                    ..self.earlier
                };
            }
            (false, _) => {}
        }
        let (kept, mut loss) = match self.has_gone_back && !self.is_refilled {
            true => (self.newer_than(&loaded), GONE_BACK),
            false => (self.lost_flags(&loaded), LOST_FLAGS),
        };
        if loaded.texts().next().is_none() {
            loss = EMPTIED;
        }
        if kept.is_empty() && self.expects_flags && flags_in(&loaded).all(|it| it.is_deleted) {
            return Recovered {
                loss: Some(loss),
                ..Recovered::default()
            };
        }
        let mut contents = with(loaded, &kept);
        let lacks_segments = !contents.missing_segments().is_empty();
        loop {
            let missing = contents.missing_segments();
            let copies = missing
                .iter()
                .filter_map(|key| earlier.text_of(ItemKind::Segment, key.as_str()));
            match &*Vec::from_iter(copies) {
                [] => break,
                copies => contents = with(contents, copies),
            }
        }
        let kept_flags = kept.iter().filter(|item| item.kind == ItemKind::Flag);
        Recovered {
            contents: without_what_dangles(contents),
            loss: (!kept.is_empty() || self.is_incomplete)
                .then_some(loss)
                .or(lacks_segments.then_some(LOST_SEGMENTS)),
            kept: kept_flags.map(|flag| flag.key.to_owned()).collect(),
        }
    }

    /// The earlier items that `loaded` lacks, or has at a lower version.
    fn newer_than(&self, loaded: &Contents) -> Vec<ItemText<'_>> {
        let is_newer = |ours: &ItemText<'_>| match loaded.text_of(ours.kind, ours.key) {
            Some(theirs) if ours.version <= theirs.version => false,
            Some(theirs) => compare_items(*ours, theirs).is_some(),
            None => !ours.is_deleted,
        };
        self.earlier.contents.texts().filter(is_newer).collect()
    }

    /// The flags that have gone with no tombstone, unless the write of a full set removed them. A
    /// full set leaves some flag as it was, or at least brings more flags than it takes away.
    fn lost_flags(&self, loaded: &Contents) -> Vec<ItemText<'_>> {
        let Recovered { contents, kept, .. } = &self.earlier;
        let now = |flag: &ItemText<'_>| loaded.text_of(flag.kind, flag.key).map(|it| it.version);
        // Flags that were written since an earlier loss, and are still there, are no sign of a full
        // set.
        let is_suspect = |flag: &ItemText<'_>| {
            kept.is_empty() || self.is_incomplete || kept.contains(flag.key) || now(flag).is_none()
        };
        let (suspects, others): (Vec<_>, Vec<_>) = flags_in(contents)
            .filter(|flag| !flag.is_deleted)
            .partition(is_suspect);
        let is_any_as_it_was = suspects.iter().any(|flag| now(flag) == Some(flag.version));
        let vanished = Vec::from_iter(suspects.into_iter().filter(|flag| now(flag).is_none()));
        let stored = flags_in(loaded).count();
        let is_rewritten = is_any_as_it_was
            || stored.saturating_sub(others.len()) > vanished.len()
            || (self.is_refilled && stored > 0);
        if is_rewritten && !self.is_incomplete {
            Vec::new()
        } else {
            vanished
        }
    }
}

fn flags_in(contents: &Contents) -> impl Iterator<Item = ItemText<'_>> {
    contents.texts().filter(|item| item.kind == ItemKind::Flag)
}

fn with(contents: Contents, items: &[ItemText<'_>]) -> Contents {
    let mut changes = ChangeSet::partial();
    for item in items {
        changes.put_text(item.kind, item.key, item.json.into());
    }
    contents.after(changes)
}

/// Removes each item that can reach a missing segment. They are left out, and not made to fail when
/// they reach it, since a relay passes the flags on to SDKs that would take it for a miss.
fn without_what_dangles(contents: Contents) -> Contents {
    let missing = contents.missing_segments().into_iter();
    let mut gone = Vec::from_iter(missing.map(|key| (ItemKind::Segment, key)));
    let (mut changes, mut seen) = (ChangeSet::partial(), BTreeSet::new());
    while let Some((kind, key)) = gone.pop() {
        for (kind, key) in contents.referrers(kind, &key) {
            if !contents.is_off(kind, &key) && seen.insert((kind, key.as_str().to_owned())) {
                changes.delete(kind, key.as_str(), 0);
                gone.push((kind, key));
            }
        }
    }
    contents.after(changes)
}
