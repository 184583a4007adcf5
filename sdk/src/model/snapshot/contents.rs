//! A full set of flags and segments. Clones share all that they have not changed.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::audit::Audit;
use super::trie::Trie;
use crate::context::hash_text;
use crate::model::{CompiledFlag, Definition, Entry, Item, ItemKind, ItemText, Key, Mark, Segment};

#[derive(Clone, Default)]
pub(crate) struct Contents {
    /// False only before the first full set.
    pub(crate) has_data: bool,
    pub(super) flags: Table<CompiledFlag>,
    pub(super) segments: Table<Segment>,
    pub(super) audit: Arc<OnceLock<Audit>>,
}

impl Contents {
    pub(crate) fn empty_set() -> Self {
        Self {
            has_data: true,
            ..Self::default()
        }
    }

    /// Only for contents that have no audit, such as overrides.
    pub(crate) fn insert(&mut self, entry: Item) {
        match entry {
            Item::Flag(flag) => drop(self.flags.insert(flag)),
            Item::Segment(segment) => drop(self.segments.insert(segment)),
        }
    }

    /// The opposite of [`insert`](Self::insert), for the same contents.
    pub(crate) fn remove(&mut self, kind: ItemKind, key: &Key) {
        match kind {
            ItemKind::Flag => drop(self.flags.remove(key)),
            ItemKind::Segment => drop(self.segments.remove(key)),
        }
    }

    /// How much text there is.
    pub(crate) fn byte_size(&self) -> usize {
        self.flags.sizes.all + self.segments.sizes.all
    }

    /// What is held under a key, which may be a tombstone.
    pub(crate) fn text_of(&self, kind: ItemKind, key: &str) -> Option<ItemText<'_>> {
        match kind {
            ItemKind::Flag => self.flags.find(key).map(|entry| entry.text()),
            ItemKind::Segment => self.segments.find(key).map(|entry| entry.text()),
        }
    }

    /// Every entry, tombstones too, in no set order.
    pub(crate) fn texts(&self) -> impl Iterator<Item = ItemText<'_>> {
        let flags = self.flags.entries.iter().map(|entry| entry.text());
        flags.chain(self.segments.entries.iter().map(|entry| entry.text()))
    }

    /// The entries that are a relay's overrides, in no set order.
    pub(crate) fn relay_overrides(&self) -> impl Iterator<Item = Item> {
        let flags = self.flags.relay_overrides.iter().cloned();
        let segments = self.segments.relay_overrides.iter().cloned();
        flags.map(Item::Flag).chain(segments.map(Item::Segment))
    }

    /// Makes ordinary items of those that are marked as a relay's overrides.
    pub(crate) fn disregard_marks(&mut self) {
        self.flags.disregard_marks();
        self.segments.disregard_marks();
    }

    /// The item beneath any relay's override. A tombstone counts as no item.
    pub(crate) fn real_item(&self, kind: ItemKind, key: &Key) -> Option<ItemText<'_>> {
        match kind {
            ItemKind::Flag => self.flags.real(key).map(|entry| entry.text()),
            ItemKind::Segment => self.segments.real(key).map(|entry| entry.text()),
        }
    }

    /// How many [real items](Self::real_item) there are of one kind.
    pub(crate) fn count(&self, kind: ItemKind) -> usize {
        match kind {
            ItemKind::Flag => self.flags.count(),
            ItemKind::Segment => self.segments.count(),
        }
    }

    /// The sum of every entry's [hash](Entry::hash), unless the budget runs out.
    pub(crate) fn sum_of_hashes(&self, budget: &mut usize) -> Option<u64> {
        let flags = self.flags.sum_of_hashes(budget)?;
        Some(flags.wrapping_add(self.segments.sum_of_hashes(budget)?))
    }

    /// The flags that browsers may see. It looks at all flags unless they are audited.
    pub(super) fn flags_for_browsers(&self) -> Trie<Entry<CompiledFlag>> {
        if let Some(audit) = self.audit.get() {
            return audit.flags_for_browsers.clone();
        }
        let mut found = Trie::Empty;
        let visible = (self.flags.entries.iter()).filter(|it| it.visibility().browsers);
        visible.for_each(|entry| drop(found.insert(Arc::clone(entry))));
        found
    }

    /// The items that a read has reached.
    pub(crate) fn texts_read(&self) -> impl Iterator<Item = ItemText<'_>> {
        self.flags.texts_read().chain(self.segments.texts_read())
    }

    /// Whether a read has reached this item.
    pub(crate) fn is_read(&self, kind: ItemKind, key: &Key) -> bool {
        match kind {
            ItemKind::Flag => self
                .flags
                .entries
                .get(key)
                .is_some_and(|it| it.is_compiled()),
            ItemKind::Segment => self
                .segments
                .entries
                .get(key)
                .is_some_and(|it| it.is_compiled()),
        }
    }

    /// The items that refer to this one, which need not exist.
    pub(crate) fn referrers(&self, kind: ItemKind, key: &Key) -> Vec<(ItemKind, Key)> {
        self.audit().dependents.referrers(kind, key)
    }

    /// The segments that some item refers to, and that have not even a tombstone.
    pub(crate) fn missing_segments(&self) -> Vec<Key> {
        let referred = self.audit().dependents.segments();
        let missing = referred.filter(|key| self.segments.entries.get(key).is_none());
        missing.cloned().collect()
    }

    /// Whether this is a flag that is off, and so looks nothing else up.
    pub(crate) fn is_off(&self, kind: ItemKind, key: &Key) -> bool {
        let flag = self.flags.entries.get(key).and_then(|entry| entry.live());
        kind == ItemKind::Flag && flag.is_some_and(|flag| !flag.on)
    }

    /// Checks every item, unless that has been done. It takes longer than loading them did.
    pub(crate) fn audit(&self) -> &Audit {
        let from_nothing = || Audit::default().after(&Self::default(), self);
        self.audit.get_or_init(from_nothing)
    }

    pub(crate) fn is_audited(&self) -> bool {
        self.has_data && self.audit.get().is_some()
    }

    /// The items that are not the same in `other`. A tombstone counts as no item.
    pub(crate) fn differences(&self, other: &Self) -> Vec<(ItemKind, Key)> {
        let mut found = Vec::new();
        self.flags.differences(&other.flags, &mut found);
        self.segments.differences(&other.segments, &mut found);
        found
    }
}

impl fmt::Debug for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Contents")
            .field("has_data", &self.has_data)
            .finish_non_exhaustive()
    }
}

/// The entries of one kind.
pub(crate) struct Table<T> {
    pub(super) entries: Trie<Entry<T>>,
    /// Those of the entries that are marked as a relay's overrides.
    relay_overrides: Trie<Entry<T>>,
    /// The real items that those lie over. No tombstone is among them.
    beneath: Trie<Entry<T>>,
    /// How many of the entries are not tombstones.
    live: usize,
    pub(super) sizes: TextSizes,
}

/// Bytes of text.
#[derive(Clone, Copy, Default)]
pub(super) struct TextSizes {
    all: usize,
    /// Of the entries whose text is a part of a transfer.
    pub(super) shared: usize,
    /// Of that whole transfer.
    pub(super) transfer: usize,
}

impl<T: Definition> Table<T> {
    #[inline(always)]
    pub(super) fn find(&self, key: &str) -> Option<&Arc<Entry<T>>> {
        self.entries.find(hash_text(key), key)
    }

    /// Not inlined, since every read would carry the code though few have overrides to look in.
    #[inline(never)]
    pub(super) fn get(&self, key: &Key) -> Option<&Arc<Entry<T>>> {
        self.entries.get(key)
    }

    fn sum_of_hashes(&self, budget: &mut usize) -> Option<u64> {
        let add = |sum: u64, entry: &Arc<Entry<T>>| Some(sum.wrapping_add(entry.hash(budget)?));
        self.entries.iter().try_fold(0, add)
    }

    /// The entry beneath any relay's override. A tombstone counts as none.
    pub(super) fn real(&self, key: &Key) -> Option<&Arc<Entry<T>>> {
        match self.relay_overrides.get(key) {
            Some(_) => self.beneath.get(key),
            None => self.entries.get(key).filter(|entry| !entry.is_deleted()),
        }
    }

    fn disregard_marks(&mut self) {
        (self.relay_overrides, self.beneath) = (Trie::Empty, Trie::Empty);
    }

    fn count(&self) -> usize {
        self.live + self.beneath.iter().count() - self.relay_overrides.iter().count()
    }

    fn texts_read(&self) -> impl Iterator<Item = ItemText<'_>> {
        let read = self.entries.iter().filter(|entry| entry.is_compiled());
        read.map(|entry| entry.text())
    }

    /// Returns the entry that was replaced.
    pub(crate) fn insert(&mut self, entry: Arc<Entry<T>>) -> Option<Arc<Entry<T>>> {
        self.live += usize::from(!entry.is_deleted());
        self.sizes.all += entry.json.len();
        if let Some(bytes) = entry.json.transfer_bytes() {
            self.sizes.shared += entry.json.len();
            self.sizes.transfer = bytes;
        }
        let is_override =
            !entry.is_deleted() && Mark::of(&entry.json).is_some_and(Mark::is_override);
        let overriding = is_override.then(|| Arc::clone(&entry));
        let replaced = self.entries.insert(entry);
        replaced.iter().for_each(|entry| self.discount(entry));
        if let Some(entry) = overriding {
            if let Some(real) = entry.text().original().filter(|real| !real.is_deleted) {
                let json = Box::<str>::from(real.json).into();
                (self.beneath).insert(Arc::new(Entry::new(entry.key.clone(), json)));
            }
            self.relay_overrides.insert(entry);
        }
        replaced
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<Arc<Entry<T>>> {
        let removed = self.entries.remove(key);
        removed.inspect(|entry| self.discount(entry))
    }

    fn discount(&mut self, entry: &Entry<T>) {
        self.relay_overrides.remove(&entry.key);
        self.beneath.remove(&entry.key);
        self.live -= usize::from(!entry.is_deleted());
        self.sizes.all -= entry.json.len();
        if entry.json.transfer_bytes().is_some() {
            self.sizes.shared -= entry.json.len();
        }
    }

    fn differences<'a>(&'a self, other: &'a Self, found: &mut Vec<(ItemKind, Key)>) {
        let text = |entry: Option<&'a Arc<Entry<T>>>| {
            entry
                .filter(|entry| !entry.is_deleted())
                .map(|entry| &*entry.json)
        };
        self.entries
            .differences(&other.entries, &mut |ours, theirs| {
                let differing = ours.or(theirs).filter(|_| text(ours) != text(theirs));
                found.extend(differing.map(|entry| (T::KIND, entry.key.clone())));
            });
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            relay_overrides: self.relay_overrides.clone(),
            beneath: self.beneath.clone(),
            ..*self
        }
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            entries: Trie::Empty,
            relay_overrides: Trie::Empty,
            beneath: Trie::Empty,
            live: 0,
            sizes: TextSizes::default(),
        }
    }
}
