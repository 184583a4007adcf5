//! Flags and segments that the application lays over the service's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, mem};

use serde_json::Value;

use crate::logging;
use crate::model::{Change, ChangeSet, Contents, Effect, Item, ItemKind, ItemText, Key, Snapshot};

/// Where overrides come from. A greater layer wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Layer {
    /// With the file's place in the list.
    File(Reverse<usize>),
    Code,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::File(_) => "File",
            Self::Code => "Code",
        })
    }
}

/// Each of the client's own overrides of one kind, by key, in wire format.
pub(super) fn definitions(served: &Snapshot, kind: ItemKind) -> BTreeMap<String, Value> {
    let definition = |item: ItemText<'_>| Some((item.key.to_owned(), item.json.parse().ok()?));
    let is_own = |item: &ItemText<'_>| !served.is_overridden_by_relay(kind, item.key);
    let own = served.overrides_of(kind).filter(is_own);
    own.filter_map(definition).collect()
}

/// The effect of an edit on one item of one layer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OverrideChange {
    Set,
    Cleared,
    /// It is cleared, and another layer overrides it.
    StillOverridden,
}

pub(super) fn log_edits(by: Layer, edits: &[(OverrideChange, &(ItemKind, Key))]) {
    for (edit, what) in [
        (OverrideChange::Set, "set"),
        (OverrideChange::Cleared, "cleared"),
        (
            OverrideChange::StillOverridden,
            "cleared, but others of the same keys remain",
        ),
    ] {
        let [flags, segments] = [ItemKind::Flag, ItemKind::Segment].map(|kind| {
            let wanted = edits
                .iter()
                .filter(|(it, (of, _))| (*it, *of) == (edit, kind));
            Vec::from_iter(wanted.map(|(_, (_, key))| key))
        });
        if !flags.is_empty() {
            logging::warn!(?flags, %by, "local overrides are {what}");
        }
        if !segments.is_empty() {
            logging::warn!(?segments, %by, "local overrides are {what}");
        }
    }
}

/// Warns of each of `items` that has just come to be overridden with no item beneath.
pub(super) fn warn_of_unmatched<'a>(
    before: &Snapshot,
    after: &Snapshot,
    items: impl Iterator<Item = (ItemKind, &'a str)>,
) {
    for (kind, key) in items {
        if is_unmatched(after, kind, key) && !is_unmatched(before, kind, key) {
            logging::warn!(?key, "a {kind} is overridden, but there is no such {kind}");
        }
    }
}

fn is_unmatched(flags: &Snapshot, kind: ItemKind, key: &str) -> bool {
    let original = flags.contents.text_of(kind, key);
    let overriding = flags
        .overrides
        .as_ref()
        .and_then(|it| it.text_of(kind, key));
    flags.has_data() && overriding.is_some() && original.is_none_or(|it| it.is_deleted)
}

#[derive(Debug, Default)]
pub(super) struct Overrides {
    /// In order, so that a later entry takes the place of an earlier one.
    layers: BTreeMap<Layer, LayerItems>,
    /// All layers as one.
    merged: Contents,
}

type LayerItems = BTreeMap<(ItemKind, String), Item>;

impl Overrides {
    /// Applies `changes` to one layer, and gives the items that they alter. It costs what it changes.
    pub(super) fn edit(&mut self, layer: Layer, changes: &ChangeSet) -> Vec<(ItemKind, Key)> {
        let items = self.layers.entry(layer).or_default();
        let replaced = changes.replaces_all.then(|| mem::take(items));
        let replaced = replaced.into_iter().flatten();
        let mut before = BTreeMap::from_iter(replaced.map(|(id, item)| (id, Some(item))));
        for Change { kind, key, effect } in &changes.changes {
            let id = (*kind, key.clone());
            let removed = items.remove(&id);
            let held = before.entry(id.clone()).or_insert(removed);
            if let Effect::Put(json) = effect {
                let unchanged = held.clone().filter(|held| *held.text().json == **json);
                let item = unchanged.unwrap_or_else(|| Item::compile(*kind, key, json));
                items.insert(id, item);
            }
        }
        before.retain(|id, held| held.as_ref().map(Item::text) != items.get(id).map(Item::text));
        let merge = |id: (ItemKind, String)| {
            let (kind, key) = (id.0, Key::new(&id.1));
            match self.layers.values().rev().find_map(|items| items.get(&id)) {
                Some(item) => self.merged.insert(item.clone()),
                None => self.merged.remove(kind, &key),
            }
            (kind, key)
        };
        before.into_keys().map(merge).collect()
    }

    pub(super) fn last_edit(&self, layer: Layer, (kind, key): &(ItemKind, Key)) -> OverrideChange {
        let id = (*kind, key.as_str().to_owned());
        let has_it = |items: &LayerItems| items.contains_key(&id);
        if self.layers.get(&layer).is_some_and(has_it) {
            OverrideChange::Set
        } else if self.layers.values().any(has_it) {
            OverrideChange::StillOverridden
        } else {
            OverrideChange::Cleared
        }
    }

    /// These overrides, laid over a relay's in `flags`. `None` if nothing is overridden.
    pub(super) fn over(&self, flags: &Contents) -> Option<Arc<Contents>> {
        let mut all = self.merged.clone();
        for item in flags.relay_overrides() {
            if all.text_of(item.text().kind, item.text().key).is_none() {
                all.insert(item);
            }
        }
        let is_any = all.texts().next().is_some();
        is_any.then(|| Arc::new(all))
    }
}
