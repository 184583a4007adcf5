//! What only a check of every item can tell: which are undecodable, who refers to whom, and which
//! flags browsers see.

use std::sync::Arc;

use super::Contents;
use super::dependents::Dependents;
use super::trie::Trie;
use crate::model::{CompiledFlag, Definition, Entry, ItemKind, Segment};

#[derive(Clone, Default)]
pub(crate) struct Audit {
    pub(super) dependents: Dependents,
    pub(super) flags_for_browsers: Trie<Entry<CompiledFlag>>,
    undecodable_flags: Trie<Entry<CompiledFlag>>,
    undecodable_segments: Trie<Entry<Segment>>,
}

impl Audit {
    /// The audit of `new`, given that this is the audit of `old`. It costs what differs, and logs
    /// each item that is newly undecodable.
    pub(super) fn after(&self, old: &Contents, new: &Contents) -> Self {
        let mut audit = self.clone();
        let Self {
            dependents,
            flags_for_browsers,
            undecodable_flags,
            undecodable_segments,
        } = &mut audit;
        (old.flags.entries).differences(&new.flags.entries, &mut |removed, added| {
            follow(removed, added, dependents, undecodable_flags);
            match added.filter(|added| added.visibility().browsers) {
                Some(added) => flags_for_browsers.insert(Arc::clone(added)),
                None => removed.and_then(|removed| flags_for_browsers.remove(&removed.key)),
            };
        });
        (old.segments.entries).differences(&new.segments.entries, &mut |removed, added| {
            follow(removed, added, dependents, undecodable_segments);
        });
        audit
    }

    /// The kind, key and cause of each item that cannot be decoded, in no set order.
    pub(crate) fn undecodable(&self) -> impl Iterator<Item = (ItemKind, &str, &str)> {
        failures(&self.undecodable_flags).chain(failures(&self.undecodable_segments))
    }
}

/// Takes in the change of one entry.
fn follow<T: Definition>(
    removed: Option<&Arc<Entry<T>>>,
    added: Option<&Arc<Entry<T>>>,
    dependents: &mut Dependents,
    undecodable: &mut Trie<Entry<T>>,
) {
    if let Some(removed) = removed {
        undecodable.remove(&removed.key);
    }
    if let Some(added) = added.filter(|added| added.failure().is_some()) {
        added.log_failure();
        undecodable.insert(Arc::clone(added));
    }
    let [before, after] = [removed, added].map(|entry| {
        move || {
            let links = entry.into_iter();
            links.flat_map(|entry| entry.references().map(|to| (&entry.key, to)))
        }
    });
    if !before().eq(after()) {
        before().for_each(|(key, to)| dependents.unlink((T::KIND, key), to));
        after().for_each(|(key, to)| dependents.link((T::KIND, key), to));
    }
}

fn failures<T: Definition>(
    entries: &Trie<Entry<T>>,
) -> impl Iterator<Item = (ItemKind, &str, &str)> {
    let entries = entries.iter();
    entries.filter_map(|entry| Some((T::KIND, entry.key.as_str(), entry.failure()?)))
}
