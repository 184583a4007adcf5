//! The flags and segments of one moment.

mod apply;
mod dependents;
mod parallel;
mod trie;

use std::sync::Arc;
use std::{fmt, mem};

pub(crate) use self::apply::apply;
use self::dependents::Dependents;
use self::trie::Trie;
use crate::context::hash_text;
use crate::model::ItemKind;
use crate::model::{CompiledFlag, Definition, Entry, Item, Key, Segment};

pub(crate) type Retire = Arc<dyn Fn(Retired) + Send + Sync>;

/// The flags and segments of one moment. It never changes.
pub(crate) struct Snapshot {
    pub(crate) contents: Contents,
    /// Flags that take the place of those in `contents`.
    pub(crate) overrides: Option<Arc<Table<CompiledFlag>>>,
    /// Takes the contents when the last reader lets go.
    pub(crate) retire: Option<Retire>,
}

/// What a replaced snapshot held. Dropping it frees whatever no later snapshot shares.
pub(crate) struct Retired {
    _contents: Contents,
}

#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub(crate) has_data: bool,
    pub(crate) revision: u64,
    pub(crate) flags: Table<CompiledFlag>,
    pub(crate) segments: Table<Segment>,
    pub(crate) dependents: Dependents,
}

/// The entries of one kind.
pub(crate) struct Table<T> {
    pub(crate) entries: Trie<Entry<T>>,
    /// Those of the entries that could not be decoded.
    undecodable: Trie<Entry<T>>,
}

impl Snapshot {
    /// Makes a snapshot that holds just these items, apart from any store.
    pub(crate) fn from_items(items: impl IntoIterator<Item = Item>) -> Self {
        let mut contents = Contents {
            has_data: true,
            ..Contents::default()
        };
        for item in items {
            match item {
                Item::Flag(flag) => drop(contents.flags.insert(flag)),
                Item::Segment(segment) => drop(contents.segments.insert(segment)),
            }
        }
        Self {
            contents,
            overrides: None,
            retire: None,
        }
    }

    /// The same flags under the overrides of `other`.
    pub(crate) fn with_overrides_of(self: Arc<Self>, other: &Self) -> Arc<Self> {
        match other.overrides.clone() {
            None => self,
            overrides => Arc::new(Self {
                contents: self.contents.clone(),
                overrides,
                retire: None,
            }),
        }
    }

    /// How many commits led to it. A change of overrides is none.
    pub(crate) fn revision(&self) -> u64 {
        self.contents.revision
    }

    /// Tells whether a full set has been committed.
    #[inline]
    pub(crate) fn has_data(&self) -> bool {
        self.contents.has_data
    }

    /// The version held under a key, which may be a tombstone's.
    pub(crate) fn version_of(&self, kind: ItemKind, key: &str) -> Option<u64> {
        match kind {
            ItemKind::Flag => self.contents.flags.find(key).map(|entry| entry.version),
            ItemKind::Segment => self.contents.segments.find(key).map(|entry| entry.version),
        }
    }

    /// The kind, key and cause of each item that could not be decoded, in no set order.
    pub(crate) fn undecodable(&self) -> impl Iterator<Item = (ItemKind, &str, &str)> {
        self.contents
            .flags
            .failures()
            .chain(self.contents.segments.failures())
    }

    /// Finds a flag that is not deleted.
    #[inline]
    pub(crate) fn find_flag(&self, key: &str) -> Option<&Arc<Entry<CompiledFlag>>> {
        let overriding = self
            .overrides
            .as_ref()
            .and_then(|overrides| overrides.find(key));
        overriding
            .or_else(|| self.contents.flags.find(key))
            .filter(|entry| !entry.is_deleted())
    }

    /// Like [`find_flag`](Self::find_flag), for a key that is already hashed.
    pub(crate) fn flag(&self, key: &Key) -> Option<&Arc<Entry<CompiledFlag>>> {
        self.overriding(key)
            .or_else(|| self.contents.flags.entries.get(key))
            .filter(|entry| !entry.is_deleted())
    }

    #[inline]
    pub(crate) fn is_overridden(&self, key: &Key) -> bool {
        self.overriding(key).is_some()
    }

    /// The service's flag, whether or not it is overridden.
    pub(crate) fn original_flag(&self, key: &Key) -> Option<&CompiledFlag> {
        self.contents.flags.entries.get(key)?.live()
    }

    #[inline]
    fn overriding(&self, key: &Key) -> Option<&Arc<Entry<CompiledFlag>>> {
        self.overrides.as_ref()?.entries.get(key)
    }

    /// Finds a segment that is not deleted.
    pub(crate) fn segment(&self, key: &Key) -> Option<&Arc<Entry<Segment>>> {
        self.contents
            .segments
            .entries
            .get(key)
            .filter(|entry| !entry.is_deleted())
    }

    /// Every flag that is not deleted, in no set order.
    pub(crate) fn flags(&self) -> impl Iterator<Item = &Arc<Entry<CompiledFlag>>> {
        let originals = self
            .contents
            .flags
            .entries
            .iter()
            .filter(|entry| !self.is_overridden(&entry.key));
        let overriding = self
            .overrides
            .iter()
            .flat_map(|overrides| overrides.entries.iter());
        originals
            .chain(overriding)
            .filter(|entry| !entry.is_deleted())
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if let Some(retire) = &self.retire {
            retire(Retired {
                _contents: mem::take(&mut self.contents),
            });
        }
    }
}

impl<T: Definition> Table<T> {
    #[inline]
    pub(crate) fn find(&self, key: &str) -> Option<&Arc<Entry<T>>> {
        self.entries.find(hash_text(key), key)
    }

    /// Returns the entry that was replaced.
    pub(crate) fn insert(&mut self, entry: Arc<Entry<T>>) -> Option<Arc<Entry<T>>> {
        if entry.failure().is_some() {
            self.undecodable.insert(Arc::clone(&entry));
        } else {
            self.undecodable.remove(&entry.key);
        }
        self.entries.insert(entry)
    }

    pub(crate) fn remove(&mut self, key: &Key) -> Option<Arc<Entry<T>>> {
        self.undecodable.remove(key);
        self.entries.remove(key)
    }

    fn failures(&self) -> impl Iterator<Item = (ItemKind, &str, &str)> {
        let entries = self.undecodable.iter();
        entries.filter_map(|entry| Some((T::KIND, entry.key.as_str(), entry.failure()?)))
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            undecodable: self.undecodable.clone(),
        }
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            entries: Trie::Empty,
            undecodable: Trie::Empty,
        }
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("has_data", &self.has_data())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Retired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retired").finish_non_exhaustive()
    }
}
