//! Working out the contents that a change set leads to.

use std::sync::Arc;
use std::thread;

use super::dependents::Dependents;
use super::{Contents, Table, parallel};
use crate::logging;
use crate::model::{Change, ChangeSet, Definition, Effect, Entry, Item, ItemKind, Key};

/// Less JSON than this is compiled sooner than another thread could be started on it.
const BYTES_PER_THREAD: usize = 256 << 10;
const MAX_THREADS: usize = 4;

impl Contents {
    /// These contents after `set`. Text that they already have is not compiled again.
    pub(crate) fn after(&self, set: ChangeSet) -> Self {
        let mut new = match set.replaces_all {
            true => Self::empty_set(),
            false => self.clone(),
        };
        let helpers = self.helpers_for(&set);
        let compile = |Change { kind, key, effect }| match effect {
            Effect::Put(json) => (kind, Some(self.entry_for(kind, &key, json)), key),
            Effect::Delete { .. } => (kind, None, key),
        };
        for (kind, entry, key) in parallel::map(set.changes, helpers, compile) {
            let dependents = &mut new.dependents;
            match (entry, kind) {
                (Some(Item::Flag(flag)), _) => {
                    edit(&mut new.flags, dependents, &key, Some(flag));
                }
                (Some(Item::Segment(segment)), _) => {
                    edit(&mut new.segments, dependents, &key, Some(segment));
                }
                (None, ItemKind::Flag) => edit(&mut new.flags, dependents, &key, None),
                (None, ItemKind::Segment) => edit(&mut new.segments, dependents, &key, None),
            }
        }
        new
    }

    /// The entry that this text compiles to.
    pub(crate) fn entry_for(&self, kind: ItemKind, key: &str, json: Box<str>) -> Item {
        match kind {
            ItemKind::Flag => Item::Flag(reuse_or_compile(&self.flags, key, json)),
            ItemKind::Segment => Item::Segment(reuse_or_compile(&self.segments, key, json)),
        }
    }

    /// How many more threads to compile on. An application waits for its first flags, but from
    /// then on has better uses for its cores.
    fn helpers_for(&self, set: &ChangeSet) -> usize {
        let wanted = (set.byte_size() / BYTES_PER_THREAD).min(MAX_THREADS);
        if self.has_data || wanted <= 1 {
            return 0;
        }
        thread::available_parallelism().map_or(0, |cores| cores.get().min(wanted) - 1)
    }
}

fn edit<T: Definition>(
    table: &mut Table<T>,
    dependents: &mut Dependents,
    key: &str,
    added: Option<Arc<Entry<T>>>,
) {
    let removed = match &added {
        Some(entry) => table.insert(Arc::clone(entry)),
        None => table.remove(&Key::new(key)),
    };
    let before = || {
        removed
            .iter()
            .flat_map(|entry| entry.references().map(|to| (&entry.key, to)))
    };
    let after = || {
        added
            .iter()
            .flat_map(|entry| entry.references().map(|to| (&entry.key, to)))
    };
    if !before().eq(after()) {
        before().for_each(|(key, to)| dependents.unlink((T::KIND, key), to));
        after().for_each(|(key, to)| dependents.link((T::KIND, key), to));
    }
}

/// Since the same text is compiled only once, an undecodable item is logged only once.
fn reuse_or_compile<T: Definition>(old: &Table<T>, key: &str, json: Box<str>) -> Arc<Entry<T>> {
    if let Some(held) = old.find(key).filter(|held| held.json == json) {
        return Arc::clone(held);
    }
    let entry = Entry::from_text(key, json);
    if let Some(cause) = entry.failure() {
        logging::error!(
            kind = %T::KIND,
            ?key,
            ?cause,
            "an item cannot be decoded; flags that reach it give their default"
        );
    }
    Arc::new(entry)
}
