//! Flags that the application lays over the service's.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{ChangeSet, CompiledFlag, Effect, Entry, Key, Table};

/// Where overrides come from. A later layer wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Layer {
    File,
    Code,
}

#[derive(Debug, Default)]
pub(super) struct Overrides(BTreeMap<(Layer, String), Arc<Entry<CompiledFlag>>>);

impl Overrides {
    /// Applies `changes` to one layer, and gives the keys that they touch.
    pub(super) fn edit(&mut self, layer: Layer, changes: &ChangeSet) -> Vec<Key> {
        let before = self.0.clone();
        self.0
            .retain(|(held_in, _), _| !(changes.replaces_all && *held_in == layer));
        for change in &changes.changes {
            let id = (layer, change.key.clone());
            match &change.effect {
                Effect::Put(json) => {
                    let unchanged = before.get(&id).filter(|held| held.json == *json);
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

    /// All layers as one, or `None` if nothing is overridden.
    pub(super) fn table(&self) -> Option<Arc<Table<CompiledFlag>>> {
        let mut table = Table::default();
        self.0
            .values()
            .for_each(|entry| drop(table.insert(Arc::clone(entry))));
        (!self.0.is_empty()).then(|| Arc::new(table))
    }
}
