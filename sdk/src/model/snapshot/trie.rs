//! A map whose clones share all that they have not changed.
//!
//! A key's hash is read four bits at a time, each picking one of a node's 16 slots. A lookup among
//! 100,000 keys follows four or five pointers, and an edit copies only the nodes on that path.

use std::sync::Arc;
use std::{array, iter, mem, slice};

use smallvec::SmallVec;

use crate::context::hash_salted;
use crate::model::Key;

const BITS: u32 = 4;
const WIDTH: usize = 1 << BITS;

/// A map of values that know their own key.
#[derive(Default)]
pub(super) enum Trie<V> {
    #[default]
    Empty,
    Leaf(Arc<V>),
    /// Holds at least two values.
    Branch(Arc<[Trie<V>; WIDTH]>),
}

impl<V: AsRef<Key>> Trie<V> {
    /// `hash` is `hash_text` of the key.
    #[inline]
    pub(super) fn find(&self, hash: u64, key: &str) -> Option<&Arc<V>> {
        let mut node = self;
        let mut depth = 0;
        loop {
            match node {
                Self::Branch(slots) => node = &slots[slot(hash, key, depth)],
                Self::Leaf(value) => return (key_of(value).as_str() == key).then_some(value),
                Self::Empty => return None,
            }
            depth += 1;
        }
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
        match (self, other) {
            (Self::Empty, Self::Empty) => {}
            (Self::Leaf(ours), Self::Leaf(theirs)) if Arc::ptr_eq(ours, theirs) => {}
            (Self::Branch(ours), Self::Branch(theirs)) if Arc::ptr_eq(ours, theirs) => {}
            (Self::Branch(ours), Self::Branch(theirs)) => {
                iter::zip(&**ours, &**theirs).for_each(|(a, b)| a.differences(b, visit));
            }
            // One side has a single value at most, so these scans take linear time.
            _ => {
                let twin = |trie: &'a Self, of| trie.iter().find(|v| key_of(v) == key_of(of));
                for ours in self.iter() {
                    let theirs = twin(other, ours);
                    if theirs.is_none_or(|theirs| !Arc::ptr_eq(ours, theirs)) {
                        visit(Some(ours), theirs);
                    }
                }
                let added = other.iter().filter(|theirs| twin(self, theirs).is_none());
                added.for_each(|theirs| visit(None, Some(theirs)));
            }
        }
    }

    fn insert_at(&mut self, value: Arc<V>, depth: u32) -> Option<Arc<V>> {
        match self {
            Self::Empty => {
                *self = Self::Leaf(value);
                None
            }
            Self::Leaf(held) if key_of(held) == key_of(&value) => Some(mem::replace(held, value)),
            Self::Leaf(held) => {
                let mut slots: [Self; WIDTH] = array::from_fn(|_| Self::Empty);
                let at = slot_of(key_of(held), depth);
                slots[at] = mem::take(self);
                *self = Self::Branch(Arc::new(slots));
                self.insert_at(value, depth)
            }
            Self::Branch(slots) => {
                Arc::make_mut(slots)[slot_of(key_of(&value), depth)].insert_at(value, depth + 1)
            }
        }
    }

    /// The key must be present.
    fn remove_at(&mut self, key: &Key, depth: u32) -> Option<Arc<V>> {
        let Self::Branch(slots) = self else {
            return match mem::take(self) {
                Self::Leaf(value) => Some(value),
                _ => None,
            };
        };
        let slots = Arc::make_mut(slots);
        let removed = slots[slot_of(key, depth)].remove_at(key, depth + 1);
        let mut used = slots.iter_mut().filter(|slot| !slot.is_empty());
        if let (Some(only @ Self::Leaf(_)), None) = (used.next(), used.next()) {
            *self = mem::take(only);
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
        iter::from_fn(move || {
            loop {
                match path.last_mut()?.next() {
                    Some(Self::Leaf(value)) => return Some(value),
                    Some(Self::Branch(slots)) => path.push(slots.iter()),
                    Some(Self::Empty) => {}
                    None => drop(path.pop()),
                }
            }
        })
    }
}

#[inline]
fn key_of<V: AsRef<Key>>(value: &Arc<V>) -> &Key {
    V::as_ref(value)
}

fn slot_of(key: &Key, depth: u32) -> usize {
    slot(key.text_hash(), key.as_str(), depth)
}

/// Keys whose whole hashes are equal are told apart by further hashes.
#[inline]
fn slot(hash: u64, key: &str, depth: u32) -> usize {
    let bits = hash
        .checked_shr(depth * BITS)
        .unwrap_or_else(|| hash_salted(key, depth.into()));
    bits as usize % WIDTH
}

// Deriving this would ask the same of `V`.
impl<V> Clone for Trie<V> {
    fn clone(&self) -> Self {
        match self {
            Self::Empty => Self::Empty,
            Self::Leaf(value) => Self::Leaf(Arc::clone(value)),
            Self::Branch(slots) => Self::Branch(Arc::clone(slots)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::client::read::fixtures::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_trie_is_a_set_whose_clones_never_change(edits in prop::collection::vec((any::<bool>(), 0..60_u8), 0..200)) {
            let (mut trie, mut model) = (Trie::default(), BTreeSet::new());
            let mut history = Vec::new();
            for (insert, n) in edits {
                let key = Key::new(&n.to_string());
                if insert {
                    prop_assert_eq!(trie.insert(Arc::new(key.clone())).is_none(), model.insert(n));
                } else {
                    prop_assert_eq!(trie.remove(&key).is_some(), model.remove(&n));
                }
                prop_assert_eq!((trie.get(&key).is_some(), trie.is_empty()), (insert, model.is_empty()));
                history.push((trie.clone(), model.clone()));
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
