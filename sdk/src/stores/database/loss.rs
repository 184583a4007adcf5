//! Noticing that a store has lost items or gone back, and doing without them safely. No I/O.
//!
//! Redis evicts a whole hash at a time. A segment that is gone matches nobody, so a flag that
//! admits whoever is outside it would admit everyone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::ItemCounts;
use super::census::StoreKey;
use super::record::Record;
use crate::model::{ChangeSet, Contents, Item, ItemKind, ItemText};

/// Whether an item of this kind that a store lacks may have been lost, and not just deleted.
pub(super) fn may_lack(kind: ItemKind, counts: ItemCounts, record: Option<&Record>) -> bool {
    counts.of(kind) == 0 || record.is_some_and(|record| record.has_more(kind, counts))
}

/// What is known of the store that some items were loaded from, which its record does not describe.
pub(super) struct Evidence<'a> {
    pub(super) record: Option<&'a Record>,
    /// Whether a writer would have set the record right, had the items been deleted on purpose.
    pub(super) is_tended: bool,
    /// Whether the load before this one lacked items too.
    pub(super) was_damaged: bool,
    /// Whether a flag file is served, which shows that there are meant to be flags.
    pub(super) has_last_resort: bool,
    /// The items that this process has had from the store, or from the cache file.
    pub(super) earlier: Vec<ItemText<'a>>,
}

/// The flags to serve in place of a load that lacks some.
pub(super) struct Salvage {
    pub(super) flags: ChangeSet,
    pub(super) lost: ItemKind,
}

impl Evidence<'_> {
    /// `None` if nothing is lost. Otherwise what was read before stands in for what is, and a flag
    /// that needs anything else is left out.
    pub(super) fn salvage(&self, loaded: &Contents) -> Option<Salvage> {
        let mut counts = ItemCounts::default();
        loaded
            .texts()
            .for_each(|text| *counts.of_mut(text.kind) += 1);
        let lacks_flags = self.lacks_flags(counts, loaded);
        let may_lack_any = may_lack(ItemKind::Segment, counts, self.record);
        // One write after an eviction brings the hash back, with that one segment in it.
        let vanished: HashSet<_> = self.vanished(ItemKind::Segment, loaded).collect();
        let is_lost = |key: &str| may_lack_any || vanished.contains(key);
        let lacks_segments = (may_lack_any || !vanished.is_empty())
            && dangling_segments(loaded).any(|it| is_lost(&it));
        let lost = match (lacks_flags, lacks_segments) {
            (true, _) => ItemKind::Flag,
            (false, true) => ItemKind::Segment,
            (false, false) => return None,
        };
        let stands_in = |text: &&ItemText<'_>| lacks_flags || text.kind == ItemKind::Segment;
        let earlier = self.earlier.iter().filter(stands_in).copied();
        let keyed = |text: ItemText<'_>| ((text.kind, text.key.to_owned()), text.json.to_owned());
        let mut items: BTreeMap<_, _> = earlier.chain(loaded.texts()).map(keyed).collect();
        leave_out_what_dangles(&mut items);
        let mut flags = ChangeSet::full();
        for ((kind, key), json) in items {
            flags.put_text(kind, key, json.into());
        }
        Some(Salvage { flags, lost })
    }

    fn lacks_flags(&self, counts: ItemCounts, loaded: &Contents) -> bool {
        let has_more = |record: &Record| record.has_more(ItemKind::Flag, counts);
        let is_short = self.record.is_some_and(has_more);
        let vanished = || self.vanished(ItemKind::Flag, loaded).count() as u64;
        match counts.flags {
            0 => is_short || self.has_last_resort || vanished() > 0,
            // A few writes after an eviction are no refill.
            held => (is_short && self.is_tended) || (self.was_damaged && vanished() > held),
        }
    }

    /// The keys that had an item, and now have not even a tombstone.
    fn vanished<'a>(
        &'a self,
        kind: ItemKind,
        loaded: &'a Contents,
    ) -> impl Iterator<Item = &'a str> {
        let live = self
            .earlier
            .iter()
            .filter(move |it| it.kind == kind && !it.is_deleted);
        live.map(|it| it.key)
            .filter(move |key| loaded.text_of(kind, key).is_none())
    }
}

fn references_of(kind: ItemKind, key: &str, json: &str) -> Vec<StoreKey> {
    let item = Item::compile(kind, key, json);
    let references = item.references().into_iter();
    references
        .map(|(kind, key)| (kind, key.as_str().to_owned()))
        .collect()
}

/// The segments that some item refers to, and that are not there.
fn dangling_segments(loaded: &Contents) -> impl Iterator<Item = String> {
    let users = loaded.texts().filter(|it| it.json.contains("segmentMatch"));
    users
        .flat_map(|text| references_of(text.kind, text.key, text.json))
        .filter(|(kind, key)| *kind == ItemKind::Segment && loaded.text_of(*kind, key).is_none())
        .map(|(_, key)| key)
}

/// Removes each item that refers to one that is not there, and then those that refer to it.
fn leave_out_what_dangles(items: &mut BTreeMap<StoreKey, String>) {
    let mut users = HashMap::<StoreKey, Vec<StoreKey>>::new();
    for (id, json) in &*items {
        for used in references_of(id.0, &id.1, json) {
            users.entry(used).or_default().push(id.clone());
        }
    }
    let absent = users.keys().filter(|id| !items.contains_key(*id));
    let mut gone: BTreeSet<_> = absent.cloned().collect();
    while let Some(id) = gone.pop_first() {
        items.remove(&id);
        gone.extend(users.remove(&id).into_iter().flatten());
    }
}

/// Whether any item has a lower version in `loaded` than in `served`.
pub(super) fn goes_back(served: &Contents, loaded: &Contents) -> bool {
    loaded.texts().any(|text| {
        let held = served.text_of(text.kind, text.key);
        held.is_some_and(|held| held.json != text.json && held.version > text.version)
    })
}
