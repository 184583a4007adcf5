//! Working out the contents that a change set leads to, and which flags it affects.

use std::sync::Arc;

use super::dependents::Dependents;
use super::snapshot::{Contents, Table};
use crate::change_set::{Action, Change, ChangeSet, ItemKind};
use crate::model::{Definition, Entry, Key};

/// Returns the new contents, and the flags that may now evaluate differently.
pub(super) fn apply(old: &Contents, set: &ChangeSet) -> (Contents, Vec<Key>) {
    let mut new = if set.replaces_all {
        Contents::default()
    } else {
        old.clone()
    };
    new.has_data |= set.replaces_all;
    new.revision = old.revision + 1;
    for change in &set.changes {
        match change.kind {
            ItemKind::Flag => edit(&old.flags, &mut new.flags, &mut new.dependents, change),
            ItemKind::Segment => edit(
                &old.segments,
                &mut new.segments,
                &mut new.dependents,
                change,
            ),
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

fn edit<T: Definition>(
    old: &Table<T>,
    new: &mut Table<T>,
    dependents: &mut Dependents,
    change: &Change,
) {
    let (removed, added) = match &change.action {
        Action::Put(json) => {
            let entry = reuse_or_compile(old, &change.key, json.get());
            (new.insert(Arc::clone(&entry)), Some(entry))
        }
        Action::Delete { .. } => (new.remove(&Key::new(&change.key)), None),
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
        tracing::error!(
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
