//! The flags and segments of one moment.
//!
//! An update costs what it changes, since each snapshot shares the rest with the one before.

mod apply;
mod audit;
mod contents;
mod dependents;
mod flag_list;
#[cfg(test)]
mod tests;
mod trie;

use std::borrow::Cow;
use std::sync::Arc;
use std::{fmt, mem, ptr};

use hashbrown::HashSet;

pub(crate) use self::contents::Contents;
use self::contents::Table;
use self::dependents::{Dependency, Dependents, dependencies};
pub(crate) use self::flag_list::FlagList;
use super::{
    CompiledFlag, Entry, ItemKind, ItemText, Key, Segment, SegmentMembers, Variation, Visibility,
};
use crate::context::hash_text;

/// Takes a snapshot's contents from whichever thread lets go of it last, to have them freed
/// elsewhere. It must not block.
pub(crate) type Retire = Arc<dyn Fn(Contents) + Send + Sync>;

/// What flags are evaluated on. It never changes.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    pub(crate) contents: Contents,
    /// Flags and segments that take the place of those in `contents`. A relay's overrides are in
    /// both, since they are stored and passed on with the flags.
    pub(crate) overrides: Option<Arc<Contents>>,
    pub(crate) retire: Option<Retire>,
}

impl Snapshot {
    #[cfg(test)]
    pub(crate) fn from_items(items: impl IntoIterator<Item = super::Item>) -> Self {
        let mut contents = Contents::empty_set();
        items.into_iter().for_each(|item| contents.insert(item));
        Self {
            contents,
            overrides: None,
            retire: None,
        }
    }

    /// Tells whether there is a full set.
    #[inline]
    pub(crate) fn has_data(&self) -> bool {
        self.contents.has_data
    }

    /// Finds a flag that is not deleted.
    #[inline(always)]
    pub(crate) fn find_flag(&self, key: &str) -> Option<&Arc<Entry<CompiledFlag>>> {
        let found = match &self.overrides {
            None => self.contents.flags.find(key),
            Some(_) => self.find_among_overrides(key),
        };
        found.filter(|entry| !entry.is_deleted())
    }

    #[inline(never)]
    fn find_among_overrides(&self, key: &str) -> Option<&Arc<Entry<CompiledFlag>>> {
        let (hash, overrides) = (hash_text(key), self.overrides.as_ref()?);
        let overriding = overrides.flags.entries.find(hash, key);
        overriding.or_else(|| self.contents.flags.entries.find(hash, key))
    }

    /// Like [`find_flag`](Self::find_flag), for a key that is already hashed.
    pub(crate) fn flag(&self, key: &Key) -> Option<&Arc<Entry<CompiledFlag>>> {
        self.overriding(key)
            .or_else(|| self.contents.flags.entries.get(key))
            .filter(|entry| !entry.is_deleted())
    }

    #[inline(always)]
    pub(crate) fn is_overridden(&self, key: &Key) -> bool {
        self.overriding(key).is_some()
    }

    /// The service's flag, beneath this client's override and any relay's.
    pub(crate) fn original_flag(&self, key: &Key) -> Option<&CompiledFlag> {
        self.contents.flags.real(key)?.live()
    }

    /// The values of the service's flag, even if that cannot be decoded as a whole.
    pub(crate) fn original_variations(&self, key: &Key) -> Cow<'_, [Variation]> {
        let Some(entry) = self.contents.flags.real(key) else {
            return Cow::default();
        };
        if let Some(flag) = with_values(entry) {
            return Cow::Borrowed(&flag.variations);
        }
        let text = entry.text();
        let json = &text.replaced_json();
        let values = ItemText { json, ..text }.variation_texts();
        let read = |json| Variation::new(json).unwrap_or(Variation::Unreadable);
        values.into_iter().map(read).collect()
    }

    /// That of the service's flag. If it cannot be decoded, only an override of it can be seen.
    pub(crate) fn visibility(&self, key: &Key) -> Visibility {
        let Some(entry) = self.contents.flags.real(key) else {
            return Visibility::default();
        };
        match self.is_overridden(key) && with_values(entry).is_none() {
            true => Visibility::said_in(&entry.text().replaced_json()).unwrap_or_default(),
            false => entry.visibility(),
        }
    }

    #[inline(always)]
    pub(crate) fn overriding(&self, key: &Key) -> Option<&Arc<Entry<CompiledFlag>>> {
        self.overrides.as_ref()?.flags.get(key)
    }

    #[inline]
    pub(crate) fn overriding_segment(&self, key: &Key) -> Option<&Arc<Entry<Segment>>> {
        self.overrides.as_ref()?.segments.entries.get(key)
    }

    /// Every override of one kind, in no set order.
    pub(crate) fn overrides_of(&self, kind: ItemKind) -> impl Iterator<Item = ItemText<'_>> {
        let all = self.overrides.iter().flat_map(|items| items.texts());
        all.filter(move |item| item.kind == kind)
    }

    /// Whether an item's override is a relay's, and not this client's own.
    pub(crate) fn is_overridden_by_relay(&self, kind: ItemKind, key: &str) -> bool {
        let overriding = self.overrides.as_ref().and_then(|it| it.text_of(kind, key));
        let both = overriding.zip(self.contents.text_of(kind, key));
        both.is_some_and(|(overriding, held)| ptr::eq(overriding.json, held.json))
    }

    fn dependencies_of_overrides(&self) -> impl Iterator<Item = Dependency<'_>> {
        let overrides = self.overrides.iter();
        overrides.flat_map(|items| dependencies(&items.flags).chain(dependencies(&items.segments)))
    }

    /// The flags among `changed`, and then those that depend on any of it, each once.
    pub(crate) fn affected_flags(&self, changed: &[(ItemKind, Key)]) -> Vec<Key> {
        let dependents = &self.contents.audit().dependents;
        dependents.affected_flags(changed, self.dependencies_of_overrides())
    }

    /// The same, when `changed` names every item. That needs no audit.
    pub(crate) fn affected_by_all(&self, changed: &[(ItemKind, Key)]) -> Vec<Key> {
        Dependents::default().affected_flags(changed, self.dependencies_of_overrides())
    }

    /// The flags that may evaluate differently on `earlier`, each once.
    pub(crate) fn flags_changed_since(&self, earlier: &Self) -> Vec<Key> {
        let [now, before] = [self, earlier].map(|it| it.overrides.as_deref());
        let overrides = now.into_iter().chain(before).flat_map(Contents::texts);
        let changed_overrides = overrides.filter(|item| {
            let [now, before] = [now, before].map(|it| it?.text_of(item.kind, item.key));
            now != before
        });
        let mut changed = self.contents.differences(&earlier.contents);
        changed.extend(changed_overrides.map(|item| (item.kind, Key::new(item.key))));
        self.affected_flags(&changed)
    }

    /// Whether a flag refers to a big segment, directly or through other items.
    pub(crate) fn reaches_big_segment(&self, flag: &Key) -> bool {
        let (mut pending, mut seen) = (vec![(ItemKind::Flag, flag)], HashSet::new());
        while let Some((kind, key)) = pending.pop() {
            if !seen.insert((kind, key)) {
                continue;
            }
            if kind == ItemKind::Flag {
                pending.extend(self.flag(key).into_iter().flat_map(|it| it.references()));
            } else if let Some(entry) = self.overriding_segment(key).or(self.original_segment(key))
            {
                let members = entry.live().map(|segment| &segment.membership);
                if matches!(members, Some(SegmentMembers::Big(_))) {
                    return true;
                }
                pending.extend(entry.references());
            }
        }
        false
    }

    /// The service's segment or its deletion, whether or not it is overridden.
    pub(crate) fn original_segment(&self, key: &Key) -> Option<&Arc<Entry<Segment>>> {
        self.contents.segments.entries.get(key)
    }
}

/// `None` for a flag that cannot be decoded, and for its stand-in, which has no variations.
fn with_values(entry: &Entry<CompiledFlag>) -> Option<&CompiledFlag> {
    entry.live().filter(|flag| !flag.variations.is_empty())
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if let Some(retire) = &self.retire {
            retire(mem::take(&mut self.contents));
        }
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Snapshot").field(&self.contents).finish()
    }
}
