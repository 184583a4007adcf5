//! Working out the contents that a change set leads to, and which flags it affects.

use std::sync::Arc;
use std::thread;

use super::dependents::Dependents;
use super::parallel;
use super::{Contents, Table};
use crate::logging;
use crate::model::{Change, ChangeSet, Effect, ItemKind};
use crate::model::{Definition, Entry, Item, Key};

/// Less JSON than this is compiled sooner than another thread could be started on it.
const BYTES_PER_THREAD: usize = 256 << 10;
const MAX_THREADS: usize = 4;

/// Returns the new contents, and the flags that may now evaluate differently.
pub(crate) fn apply(old: &Contents, set: &ChangeSet) -> (Contents, Vec<Key>) {
    let mut new = if set.replaces_all {
        Contents::default()
    } else {
        old.clone()
    };
    new.has_data |= set.replaces_all;
    new.revision = old.revision + 1;
    let items = parallel::map(&set.changes, helpers(old, set), |change| item(old, change));
    for (change, item) in set.changes.iter().zip(items) {
        let (key, dependents) = (&*change.key, &mut new.dependents);
        match (item, change.kind) {
            (Some(Item::Flag(flag)), _) => edit(&mut new.flags, dependents, key, Some(flag)),
            (Some(Item::Segment(segment)), _) => {
                edit(&mut new.segments, dependents, key, Some(segment));
            }
            (None, ItemKind::Flag) => edit(&mut new.flags, dependents, key, None),
            (None, ItemKind::Segment) => edit(&mut new.segments, dependents, key, None),
        }
    }

    // Until there is a full set, readers see no flags at all.
    let nothing = Contents::default();
    let visible = if old.has_data { old } else { &nothing };
    let mut changed = Vec::new();
    find_changes(&visible.flags, &new.flags, set, &mut changed);
    find_changes(&visible.segments, &new.segments, set, &mut changed);
    let affected = new.dependents.affected_flags(&changed);
    (new, affected)
}

/// How many more threads to compile on. An application waits for its first flags, but from then on
/// has better uses for its cores.
fn helpers(old: &Contents, set: &ChangeSet) -> usize {
    let wanted = (set.byte_size() / BYTES_PER_THREAD).min(MAX_THREADS);
    if old.has_data || wanted <= 1 {
        return 0;
    }
    thread::available_parallelism().map_or(0, |cores| cores.get().min(wanted) - 1)
}

/// What a change leaves under its key.
fn item(old: &Contents, change: &Change) -> Option<Item> {
    let Effect::Put(json) = &change.effect else {
        return None;
    };
    let (key, json) = (&*change.key, json.get());
    Some(match change.kind {
        ItemKind::Flag => Item::Flag(reuse_or_compile(&old.flags, key, json)),
        ItemKind::Segment => Item::Segment(reuse_or_compile(&old.segments, key, json)),
    })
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
fn reuse_or_compile<T: Definition>(old: &Table<T>, key: &str, json: &str) -> Arc<Entry<T>> {
    if let Some(held) = old.find(key).filter(|held| held.was_compiled_from(json)) {
        return Arc::clone(held);
    }
    let entry = Entry::compile(key, json);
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

fn find_changes<T: Definition>(
    old: &Table<T>,
    new: &Table<T>,
    set: &ChangeSet,
    changed: &mut Vec<(ItemKind, Key)>,
) {
    // Unchanged text keeps its entry, so addresses tell whether anything differs.
    let address = |table: &Table<T>, key: &Key| {
        table
            .entries
            .get(key)
            .filter(|entry| !entry.is_deleted())
            .map(Arc::as_ptr)
    };
    let named = set.changes.iter().filter(|change| change.kind == T::KIND);
    let named = named.map(|change| Key::new(&change.key));
    let left_out = set
        .replaces_all
        .then(|| old.entries.iter())
        .into_iter()
        .flatten();
    let left_out = left_out.filter(|entry| new.entries.get(&entry.key).is_none());
    let candidates = named.chain(left_out.map(|entry| entry.key.clone()));
    let differing = candidates.filter(|key| address(old, key) != address(new, key));
    changed.extend(differing.map(|key| (T::KIND, key)));
}
