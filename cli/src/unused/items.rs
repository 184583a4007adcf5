//! The flags and segments, and which of them refer to which.

use std::collections::{BTreeMap, BTreeSet};

use flagkeel::FlagSet;
use flagkeel::sources::ItemKind;

use crate::raw_members::{RawMembers, readable};

pub(super) type Table<'a> = BTreeMap<&'a str, RawMembers<'a>>;
pub(super) type ItemId<'a> = (ItemKind, &'a str);

pub(super) struct Items<'a> {
    pub(super) flags: Table<'a>,
    pub(super) segments: Table<'a>,
    references: BTreeMap<ItemId<'a>, Vec<ItemId<'a>>>,
}

impl<'a> Items<'a> {
    pub(super) fn new(set: &'a FlagSet) -> Self {
        let (mut flags, mut segments) = (Table::new(), Table::new());
        let mut references = BTreeMap::new();
        for item in set.items() {
            let table = match item.kind() {
                ItemKind::Flag => &mut flags,
                ItemKind::Segment => &mut segments,
                _ => continue,
            };
            let members = RawMembers::of(item.json());
            let mut needed = references_of(&members);
            // A relay's override will end, and the flag beneath it then needs its own again.
            if let Some(original) = item.original_json().filter(|it| Some(&**it) != item.json()) {
                needed.extend(references_of(&RawMembers::of(Some(&original))));
            }
            let needed = needed.iter().filter_map(|(kind, key)| set.get(*kind, key));
            let needed = needed.map(|it| (it.kind(), it.key()));
            references.insert((item.kind(), item.key()), needed.collect());
            table.insert(item.key(), members);
        }
        Self {
            flags,
            segments,
            references,
        }
    }

    /// These flags, and whatever they refer to, however indirectly.
    pub(super) fn needed_by(&self, flags: impl Iterator<Item = &'a str>) -> BTreeSet<ItemId<'a>> {
        let mut reached = BTreeSet::new();
        let mut pending: Vec<_> = flags.map(|key| (ItemKind::Flag, key)).collect();
        while let Some(item) = pending.pop() {
            if reached.insert(item) {
                pending.extend(self.references.get(&item).into_iter().flatten());
            }
        }
        reached
    }

    /// For each item, the others that refer to it directly.
    pub(super) fn referrers(&self) -> BTreeMap<ItemId<'a>, BTreeSet<ItemId<'a>>> {
        let mut referrers = BTreeMap::<_, BTreeSet<_>>::new();
        for (from, references) in &self.references {
            for to in references {
                referrers.entry(*to).or_default().insert(*from);
            }
        }
        referrers
    }
}

/// The objects in a member that is a list.
pub(super) fn objects<'a>(
    of: &RawMembers<'a>,
    name: &str,
) -> impl Iterator<Item = RawMembers<'a>> + use<'a> {
    (of.list(name).into_iter()).map(|it| RawMembers::of(Some(it.get())))
}

/// The references of a flag that is off count too, since it may be turned on.
fn references_of(item: &RawMembers<'_>) -> Vec<(ItemKind, String)> {
    let flags = objects(item, "prerequisites").map(|it| (ItemKind::Flag, it.value("key")));
    let segments = objects(item, "rules")
        .flat_map(|rule| objects(&rule, "clauses"))
        .filter(|clause| clause.value("op") == "segmentMatch")
        .flat_map(|clause| clause.list("values"))
        .filter_map(|key| Some((ItemKind::Segment, readable(key)?)));
    (flags.chain(segments))
        .filter_map(|(kind, key)| Some((kind, key.as_str()?.to_owned())))
        .collect()
}
