//! What only a check of every item can tell: which are undecodable, who refers to whom, which flags
//! browsers see, and the sum of all hashes.

use std::sync::Arc;

use super::dependents::Dependents;
use super::trie::Trie;
use super::{Contents, Table};
use crate::model::{CompiledFlag, Definition, Entry, ItemKind, Segment};

#[derive(Clone, Default)]
pub(crate) struct Audit {
    pub(super) dependents: Dependents,
    pub(super) flags: Findings<CompiledFlag>,
    pub(super) segments: Findings<Segment>,
}

/// What is known of the items of one kind.
pub(super) struct Findings<T> {
    undecodable: Trie<Entry<T>>,
    pub(super) for_browsers: Trie<Entry<T>>,
    pub(super) sum_of_hashes: u64,
}

impl Audit {
    /// The audit of `new`, given that this is the audit of `old`. It costs what differs, and logs
    /// each item that is newly undecodable.
    pub(super) fn after(&self, old: &Contents, new: &Contents) -> Self {
        let mut audit = self.clone();
        let dependents = &mut audit.dependents;
        follow(&old.flags, &new.flags, dependents, &mut audit.flags);
        follow(
            &old.segments,
            &new.segments,
            dependents,
            &mut audit.segments,
        );
        audit
    }

    /// The kind, key and cause of each item that cannot be decoded, in no set order.
    pub(crate) fn undecodable(&self) -> impl Iterator<Item = (ItemKind, &str, &str)> {
        failures(&self.flags.undecodable).chain(failures(&self.segments.undecodable))
    }
}

impl<T: Definition> Findings<T> {
    fn add(&mut self, entry: &Arc<Entry<T>>) {
        if entry.failure().is_some() {
            entry.log_failure();
            self.undecodable.insert(Arc::clone(entry));
        }
        if entry.visibility().browsers {
            self.for_browsers.insert(Arc::clone(entry));
        }
        self.sum_of_hashes = self.sum_of_hashes.wrapping_add(entry.hash());
    }

    fn remove(&mut self, entry: &Entry<T>) {
        self.undecodable.remove(&entry.key);
        self.for_browsers.remove(&entry.key);
        self.sum_of_hashes = self.sum_of_hashes.wrapping_sub(entry.hash());
    }
}

// Deriving these would ask the same of `T`.
impl<T> Clone for Findings<T> {
    fn clone(&self) -> Self {
        Self {
            undecodable: self.undecodable.clone(),
            for_browsers: self.for_browsers.clone(),
            ..*self
        }
    }
}

impl<T> Default for Findings<T> {
    fn default() -> Self {
        Self {
            undecodable: Trie::Empty,
            for_browsers: Trie::Empty,
            sum_of_hashes: 0,
        }
    }
}

fn follow<T: Definition>(
    old: &Table<T>,
    new: &Table<T>,
    dependents: &mut Dependents,
    findings: &mut Findings<T>,
) {
    old.entries
        .differences(&new.entries, &mut |removed, added| {
            removed.inspect(|entry| findings.remove(entry));
            added.inspect(|entry| findings.add(entry));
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
        });
}

fn failures<T: Definition>(
    entries: &Trie<Entry<T>>,
) -> impl Iterator<Item = (ItemKind, &str, &str)> {
    let entries = entries.iter();
    entries.filter_map(|entry| Some((T::KIND, entry.key.as_str(), entry.failure()?)))
}
