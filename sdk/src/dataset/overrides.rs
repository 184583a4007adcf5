//! Flags that the application lays over the service's.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Dataset, Served};
use crate::logging;
use crate::model::{ChangeSet, CompiledFlag, Effect, Entry, ItemKind, Key, Snapshot, Table};

/// Where overrides come from. A later layer wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Layer {
    File,
    Code,
}

impl Dataset {
    /// Changes one layer of overrides. Any thread may, at any time.
    pub(crate) fn edit_overrides(&self, layer: Layer, changes: &ChangeSet) {
        let mut guarded = self.guarded.lock();
        let keys = guarded.overrides.edit(layer, changes);
        if keys.is_empty() {
            return;
        }
        let (set, cleared): (Vec<_>, Vec<_>) = keys
            .iter()
            .partition(|key| guarded.overrides.has(layer, key));
        let before = self.current();
        let mut after = Served::clone(&before);
        Arc::make_mut(&mut after.snapshot).overrides = guarded.overrides.table();
        let after = Arc::new(after);
        self.served.store(Arc::clone(&after));
        drop(guarded);

        let (covered, cleared) = cleared
            .into_iter()
            .partition(|key| after.is_overridden(key));
        for (flags, what) in [
            (set, "set"),
            (cleared, "cleared"),
            (covered, "cleared, but others of the same flags remain"),
        ] {
            if !flags.is_empty() {
                logging::warn!(?flags, by = ?layer, "local overrides are {what}");
            }
        }
        warn_of_strays(&before, &after);
        let changed: Vec<_> = keys.into_iter().map(|key| (ItemKind::Flag, key)).collect();
        if !self.listeners.is_empty() {
            self.notify(&changed, &after);
        }
    }
}

/// Names each override that has just turned out to have no flag, whether it came first or last.
pub(super) fn warn_of_strays(before: &Snapshot, after: &Snapshot) {
    let is_stray = |key: &Key, flags: &Snapshot| {
        let original = flags.contents.text_of(ItemKind::Flag, key.as_str());
        flags.has_data() && flags.is_overridden(key) && original.is_none_or(|it| it.is_deleted)
    };
    for key in after.all_overrides().map(|flag| &flag.key) {
        if is_stray(key, after) && !is_stray(key, before) {
            logging::warn!(?key, "a flag is overridden, but there is no such flag");
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Overrides(BTreeMap<(Layer, String), Arc<Entry<CompiledFlag>>>);

impl Overrides {
    /// Applies `changes` to one layer, and gives the keys that they touch.
    fn edit(&mut self, layer: Layer, changes: &ChangeSet) -> Vec<Key> {
        let before = self.0.clone();
        self.0
            .retain(|(held_in, _), _| !(changes.replaces_all && *held_in == layer));
        for change in &changes.changes {
            let id = (layer, change.key.clone());
            match &change.effect {
                Effect::Put(json) => {
                    let unchanged = before.get(&id).filter(|held| *held.json == **json);
                    let compile = || Arc::new(Entry::compile(&change.key, json));
                    self.0
                        .insert(id, unchanged.map_or_else(compile, Arc::clone))
                }
                Effect::Delete { .. } => self.0.remove(&id),
            };
        }
        let differs = |id| before.get(id).map(Arc::as_ptr) != self.0.get(id).map(Arc::as_ptr);
        let ids = before
            .keys()
            .chain(self.0.keys().filter(|id| !before.contains_key(id)));
        ids.filter(|id| differs(*id))
            .map(|(_, key)| Key::new(key))
            .collect()
    }

    fn has(&self, layer: Layer, key: &Key) -> bool {
        self.0.contains_key(&(layer, key.as_str().to_owned()))
    }

    /// All layers as one, or `None` if nothing is overridden.
    fn table(&self) -> Option<Arc<Table<CompiledFlag>>> {
        let mut table = Table::default();
        self.0
            .values()
            .for_each(|entry| drop(table.insert(Arc::clone(entry))));
        (!self.0.is_empty()).then(|| Arc::new(table))
    }
}
