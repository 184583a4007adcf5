//! A map whose clones share all that they have not changed.
//!
//! It is a tree of small hash tables. A table that gets full is split 16 ways by four bits of its
//! keys' hashes, so a lookup among 100,000 keys follows three pointers and then probes one table.
//! An edit copies only that table and the nodes above it.

use std::sync::Arc;
use std::{array, iter, mem, slice};

use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::model::Key;

const BITS: u32 = 4;
const WIDTH: usize = 1 << BITS;
/// What a hash table of 128 slots holds.
const MAX_LEAF: usize = 112;
/// The tables use the lowest and the highest bits of a hash, so the tree uses those between.
const FIRST_BIT: u32 = 8;
const MAX_DEPTH: u32 = 12;

/// A map of values that know their own key.
#[derive(Default)]
pub(super) enum Trie<V> {
    #[default]
    Empty,
    /// Holds at least one value, as does a branch.
    Leaf(Arc<HashTable<Arc<V>>>),
    Branch(Arc<[Trie<V>; WIDTH]>),
}

impl<V: AsRef<Key>> Trie<V> {
    /// `hash` is `hash_text` of the key.
    #[inline(always)]
    pub(super) fn find(&self, hash: u64, key: &str) -> Option<&Arc<V>> {
        self.leaf(hash, 0)?
            .find(hash, |value| key_of(value).is(key))
    }

    #[inline]
    pub(super) fn get(&self, key: &Key) -> Option<&Arc<V>> {
        self.find(key.text_hash(), key.as_str())
    }

    /// Returns the value that had the same key.
    pub(super) fn insert(&mut self, value: Arc<V>) -> Option<Arc<V>> {
        self.insert_at(value, 0)
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<Arc<V>> {
        // Removing nothing must copy nothing.
        self.get(key)?;
        self.remove_at(key, 0)
    }

    /// Visits each key whose value is not the very same in both, with its value in each. What the
    /// two share is passed over, so this costs what differs.
    pub(super) fn differences<'a>(
        &'a self,
        other: &'a Self,
        visit: &mut impl FnMut(Option<&'a Arc<V>>, Option<&'a Arc<V>>),
    ) {
        self.differences_at(other, 0, visit);
    }

    fn differences_at<'a>(
        &'a self,
        other: &'a Self,
        depth: u32,
        visit: &mut impl FnMut(Option<&'a Arc<V>>, Option<&'a Arc<V>>),
    ) {
        match (self, other) {
            (Self::Leaf(ours), Self::Leaf(theirs)) if Arc::ptr_eq(ours, theirs) => {}
            (Self::Branch(ours), Self::Branch(theirs)) if Arc::ptr_eq(ours, theirs) => {}
            (Self::Branch(ours), Self::Branch(theirs)) => {
                for (ours, theirs) in iter::zip(&**ours, &**theirs) {
                    ours.differences_at(theirs, depth + 1, visit);
                }
            }
            _ => {
                for ours in self.iter() {
                    let theirs = other.twin(ours, depth);
                    if theirs.is_none_or(|theirs| !Arc::ptr_eq(ours, theirs)) {
                        visit(Some(ours), theirs);
                    }
                }
                let is_added = |theirs: &&Arc<V>| self.twin(theirs, depth).is_none();
                for added in other.iter().filter(is_added) {
                    visit(None, Some(added));
                }
            }
        }
    }

    /// The value with the same key as `of`.
    fn twin(&self, of: &Arc<V>, depth: u32) -> Option<&Arc<V>> {
        let is_twin = |value: &Arc<V>| Arc::ptr_eq(value, of) || key_of(value) == key_of(of);
        self.leaf(hash_of(of), depth)?.find(hash_of(of), is_twin)
    }

    #[inline]
    fn leaf(&self, hash: u64, mut depth: u32) -> Option<&HashTable<Arc<V>>> {
        let mut node = self;
        while let Self::Branch(slots) = node {
            node = &slots[slot(hash, depth)];
            depth += 1;
        }
        match node {
            Self::Leaf(table) => Some(table),
            _ => None,
        }
    }

    fn insert_at(&mut self, value: Arc<V>, depth: u32) -> Option<Arc<V>> {
        let hash = hash_of(&value);
        let table = match self {
            Self::Branch(slots) => {
                return Arc::make_mut(slots)[slot(hash, depth)].insert_at(value, depth + 1);
            }
            Self::Empty => {
                *self = Self::Leaf(Arc::default());
                return self.insert_at(value, depth);
            }
            Self::Leaf(table) => Arc::make_mut(table),
        };
        if let Some(held) = table.find_mut(hash, |held| key_of(held) == key_of(&value)) {
            return Some(mem::replace(held, value));
        }
        if table.len() < MAX_LEAF || depth == MAX_DEPTH {
            table.insert_unique(hash, value, hash_of);
            return None;
        }
        let mut slots: [Self; WIDTH] = array::from_fn(|_| Self::Empty);
        for value in table.drain().chain([value]) {
            slots[slot(hash_of(&value), depth)].insert_at(value, depth + 1);
        }
        *self = Self::Branch(Arc::new(slots));
        None
    }

    fn remove_at(&mut self, key: &Key, depth: u32) -> Option<Arc<V>> {
        let hash = key.text_hash();
        let (removed, is_emptied) = match self {
            Self::Empty => return None,
            Self::Leaf(table) => {
                let table = Arc::make_mut(table);
                let held = table.find_entry(hash, |held| key_of(held) == key).ok()?;
                (Some(held.remove().0), table.is_empty())
            }
            Self::Branch(slots) => {
                let slots = Arc::make_mut(slots);
                let removed = slots[slot(hash, depth)].remove_at(key, depth + 1);
                (removed, slots.iter().all(Self::is_empty))
            }
        };
        if is_emptied {
            *self = Self::Empty;
        }
        removed
    }
}

impl<V> Trie<V> {
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<V>> {
        let mut path = SmallVec::<[_; 8]>::new();
        path.push(slice::from_ref(self).iter());
        let leaves = iter::from_fn(move || {
            loop {
                match path.last_mut()?.next() {
                    Some(Self::Leaf(table)) => return Some(&**table),
                    Some(Self::Branch(slots)) => path.push(slots.iter()),
                    Some(Self::Empty) => {}
                    None => drop(path.pop()),
                }
            }
        });
        leaves.flatten()
    }
}

#[inline]
fn key_of<V: AsRef<Key>>(value: &Arc<V>) -> &Key {
    V::as_ref(value)
}

fn hash_of<V: AsRef<Key>>(value: &Arc<V>) -> u64 {
    key_of(value).text_hash()
}

#[inline]
fn slot(hash: u64, depth: u32) -> usize {
    (hash >> (FIRST_BIT + depth * BITS)) as usize % WIDTH
}

// Deriving this would ask the same of `V`.
impl<V> Clone for Trie<V> {
    fn clone(&self) -> Self {
        match self {
            Self::Empty => Self::Empty,
            Self::Leaf(table) => Self::Leaf(Arc::clone(table)),
            Self::Branch(slots) => Self::Branch(Arc::clone(slots)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::test_support::seeded;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..seeded() })]

        #[test]
        fn a_trie_is_a_set_whose_clones_never_change(
            filled in prop_oneof![0..3_u8, 100..130_u8],
            edits in prop::collection::vec((any::<bool>(), any::<u8>()), 0..40),
        ) {
            let (mut trie, mut model) = (Trie::default(), BTreeSet::new());
            let mut history = Vec::new();
            let (filling, emptying) = ((0..filled).map(|n| (true, n)), (0..=u8::MAX).map(|n| (false, n)));
            for (step, (insert, n)) in filling.chain(edits).chain(emptying).enumerate() {
                let key = Key::new(&n.to_string());
                if insert {
                    prop_assert_eq!(trie.insert(Arc::new(key.clone())).is_none(), model.insert(n));
                } else {
                    prop_assert_eq!(trie.remove(&key).is_some(), model.remove(&n));
                }
                prop_assert_eq!((trie.get(&key).is_some(), trie.is_empty()), (insert, model.is_empty()));
                if step % 16 == 0 {
                    history.push((trie.clone(), model.clone()));
                }
            }
            for ((trie, model), (later, later_model)) in history.iter().zip(history.iter().rev()) {
                let mut only_in_one = BTreeSet::new();
                trie.differences(later, &mut |a, b| {
                    only_in_one.extend(a.xor(b).map(|key| key.as_str().parse::<u8>().unwrap()));
                });
                prop_assert_eq!(only_in_one, model ^ later_model);
            }
            for (trie, model) in history {
                let mut held: Vec<u8> = trie.iter().map(|key| key.as_str().parse().unwrap()).collect();
                held.sort_unstable();
                prop_assert_eq!(held, Vec::from_iter(model));
            }
        }
    }
}
