//! The flags and segments that callers are to hold, and how two such sets differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flagkeel::sources::ItemKind;
use flagkeel::{FlagSet, RawItem, Update};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::overriding::stand_in;

/// What a selector starts with that this relay, or one upstream of it, has made up.
pub(super) const OWN_SELECTOR_PREFIX: &str = "flagkeel-";

/// Each override's definition, by key.
pub(super) type Overrides = BTreeMap<String, Value>;

/// A flag or segment, or its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Item<'a> {
    pub(super) kind: ItemKind,
    pub(super) key: &'a str,
    pub(super) version: u64,
    pub(super) json: Option<&'a str>,
}

impl<'a> From<RawItem<'a>> for Item<'a> {
    fn from(raw: RawItem<'a>) -> Self {
        Self {
            kind: raw.kind(),
            key: raw.key(),
            version: raw.version(),
            json: raw.json(),
        }
    }
}

impl Item<'_> {
    /// A set's digest is the sum of its items', so a change costs only what it changes.
    pub(super) fn digest(self) -> u128 {
        let hash = Sha256::new()
            .chain_update([u8::from(self.kind == ItemKind::Flag)])
            .chain_update((self.key.len() as u64).to_be_bytes())
            .chain_update(self.key)
            .chain_update(self.json.unwrap_or_default())
            .finalize();
        u128::from_be_bytes(std::array::from_fn(|index| hash[index]))
    }
}

/// A client's flags, with its overrides in their places. Clones are cheap.
#[derive(Clone)]
pub(super) struct Catalog {
    flags: FlagSet,
    /// The version and the text of each overridden flag.
    stand_ins: Arc<BTreeMap<String, (u64, String)>>,
}

impl Catalog {
    pub(super) fn new(flags: FlagSet, overrides: &Overrides) -> Self {
        let stand_ins = overrides.iter().map(|(key, definition)| {
            let original = flags.get(ItemKind::Flag, key);
            let version = original.map_or(1, |original| original.version());
            let original = original.and_then(|original| original.json());
            (
                key.clone(),
                (version, stand_in(key, version, definition, original)),
            )
        });
        Self {
            stand_ins: Arc::new(stand_ins.collect()),
            flags,
        }
    }

    /// Upstream's name for exactly these items.
    pub(super) fn selector(&self) -> Option<&str> {
        self.flags.selector().filter(|_| self.stand_ins.is_empty())
    }

    /// Whether upstream numbers this item, so that it comes back with a higher version if it is
    /// deleted and made again. An override, or a flag in a file, starts afresh.
    pub(super) fn has_lasting_version(&self, item: &Item) -> bool {
        let is_stand_in = item.kind == ItemKind::Flag && self.stand_ins.contains_key(item.key);
        let selector = self.flags.selector();
        !is_stand_in && selector.is_some_and(|it| !it.starts_with(OWN_SELECTOR_PREFIX))
    }

    pub(super) fn get<'a>(&'a self, kind: ItemKind, key: &'a str) -> Option<Item<'a>> {
        match self.stand_ins.get(key).filter(|_| kind == ItemKind::Flag) {
            Some((version, json)) => Some(Item {
                kind,
                key,
                version: *version,
                json: Some(json),
            }),
            None => self.flags.get(kind, key).map(Item::from),
        }
    }

    pub(super) fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let is_shown =
            |item: &Item| item.kind != ItemKind::Flag || !self.stand_ins.contains_key(item.key);
        let originals = self.flags.items().map(Item::from).filter(is_shown);
        let stand_ins = self.stand_ins.keys();
        originals.chain(stand_ins.filter_map(|key| self.get(ItemKind::Flag, key)))
    }

    /// Each item that is not the same in `next`: what it was, and what it is or its deletion.
    ///
    /// `update` is what led there, unless only overrides did.
    pub(super) fn changes_to<'a>(
        &'a self,
        next: &'a Self,
        update: Option<&'a Update>,
    ) -> Vec<(Option<Item<'a>>, Item<'a>)> {
        let overridden = self.stand_ins.keys().chain(next.stand_ins.keys());
        let mut suspects =
            BTreeSet::from_iter(overridden.map(|key| (ItemKind::Flag, key.as_str())));
        let mut deletions = BTreeMap::new();
        for item in update.into_iter().flat_map(Update::changes) {
            suspects.insert((item.kind(), item.key()));
            if item.json().is_none() {
                deletions.insert((item.kind(), item.key()), item.version());
            }
        }
        if update.is_some_and(Update::is_full) {
            suspects.extend(self.items().map(|item| (item.kind, item.key)));
        }
        let change = |(kind, key)| match (self.get(kind, key), next.get(kind, key)) {
            (before, after) if before == after => None,
            (before, Some(after)) => Some((before, after)),
            (before, None) => {
                let stated = deletions.get(&(kind, key)).copied().unwrap_or(0);
                let deletion = Item {
                    version: stated.max(before?.version.saturating_add(1)),
                    json: None,
                    ..before?
                };
                Some((before, deletion))
            }
        };
        suspects.into_iter().filter_map(change).collect()
    }
}
