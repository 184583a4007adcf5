//! The flags and segments that callers are to hold, and how two such sets differ.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flagkeel::sources::ItemKind;
use flagkeel::{FlagSet, RawItem, Update};
use sha2::{Digest, Sha256};

use super::overriding::Overrides;
use super::own_item::{OwnItem, is_override, unmarked_members};

/// The prefix of a selector that this relay, or one upstream of it, has made up.
pub(super) const OWN_SELECTOR_PREFIX: &str = "flagkeel-";

/// A flag or segment, or its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Item<'a> {
    pub(super) kind: ItemKind,
    pub(super) key: &'a str,
    pub(super) version: u64,
    pub(super) json: Option<&'a str>,
    pub(super) mark: Option<&'a str>,
    /// This relay has made it, and has not had it from upstream.
    pub(super) is_own: bool,
}

impl<'a> Item<'a> {
    /// `None` for what is no item at all, such as `null`. It would cost other SDKs every flag.
    fn received(raw: RawItem<'a>) -> Option<Self> {
        let is_object = raw.json()?.trim_start().starts_with('{');
        is_object.then(|| Self {
            kind: raw.kind(),
            key: raw.key(),
            version: raw.version(),
            json: raw.json(),
            mark: raw.mark(),
            is_own: false,
        })
    }

    /// The mark that says what a relay made the item from. The version is then that relay's own.
    pub(super) fn mark(self) -> Option<&'a str> {
        // A rewritten item keeps upstream's version.
        self.mark.filter(|mark| *mark != "rewritten")
    }

    /// Whether both are one override, whatever lies beneath it.
    pub(super) fn is_same_override(self, other: Self) -> bool {
        let definition = |item: Self| is_override(item.mark).then(|| unmarked_members(item.json));
        definition(self).is_some_and(|it| Some(it) == definition(other))
    }

    /// Its JSON for callers. An override from upstream says so, since it may have ended there.
    pub(super) fn text(self) -> Option<Cow<'a, str>> {
        Some(match self.mark {
            // The mark is the first member.
            Some(mark @ "override") if !self.is_own => {
                self.json?.replacen(mark, "passed-on", 1).into()
            }
            _ => self.json?.into(),
        })
    }

    /// A set's digest is the sum of its items', so a change costs only what it changes.
    pub(super) fn digest(self) -> u128 {
        let hash = Sha256::new()
            .chain_update([u8::from(self.kind == ItemKind::Flag)])
            .chain_update((self.key.len() as u64).to_be_bytes())
            .chain_update(self.key)
            .chain_update(self.text().unwrap_or_default().as_bytes())
            .finalize();
        u128::from_be_bytes(std::array::from_fn(|index| hash[index]))
    }
}

/// A client's flags as callers get them. Clones are cheap.
#[derive(Clone)]
pub(super) struct Catalog {
    flags: FlagSet,
    /// The items that do not go out as they were received.
    own: Arc<OwnItems>,
    pub(super) overrides: Arc<Overrides>,
}

type OwnItems = BTreeMap<ItemKind, BTreeMap<String, OwnItem>>;
type Id<'a> = (ItemKind, &'a str);

impl Catalog {
    /// `update` is what led from `before` to `flags`, unless only overrides have changed.
    pub(super) fn new(
        flags: FlagSet,
        overrides: &Arc<Overrides>,
        before: Option<&Self>,
        update: Option<&Update>,
    ) -> Self {
        let mut next = Self {
            own: Arc::default(),
            overrides: Arc::clone(overrides),
            flags,
        };
        let mut own = before.map_or_else(Arc::default, |it| Arc::clone(&it.own));
        let suspects = match before {
            Some(before) => before.suspects(&next, update),
            None => next.ids().chain(overrides.ids()).collect(),
        };
        for (kind, key) in suspects {
            let sent = before.and_then(|it| it.get(kind, key));
            let item = OwnItem::of(&next.flags, overrides, (kind, key), sent);
            if item.as_ref() != own.get(&kind).and_then(|items| items.get(key)) {
                let items = Arc::make_mut(&mut own).entry(kind).or_default();
                match item {
                    Some(item) => items.insert(key.to_owned(), item),
                    None => items.remove(key),
                };
            }
        }
        next.own = own;
        next
    }

    /// Upstream's name for exactly these items.
    pub(super) fn selector(&self) -> Option<&str> {
        self.flags.selector().filter(|_| self.overrides.is_empty())
    }

    /// Whether upstream numbers this item, so that it comes back with a higher version if it is
    /// deleted and made again. An override, or a flag in a file, starts afresh.
    pub(super) fn has_lasting_version(&self, item: &Item) -> bool {
        let selector = self.flags.selector();
        !item.is_own && selector.is_some_and(|it| !it.starts_with(OWN_SELECTOR_PREFIX))
    }

    pub(super) fn get<'a>(&'a self, kind: ItemKind, key: &'a str) -> Option<Item<'a>> {
        let received = || self.flags.get(kind, key).and_then(Item::received);
        self.own(kind, key).or_else(received)
    }

    fn own<'a>(&'a self, kind: ItemKind, key: &'a str) -> Option<Item<'a>> {
        let own = self.own.get(&kind)?.get(key)?;
        Some(Item {
            kind,
            key,
            version: own.version,
            json: Some(&own.json),
            mark: own.mark.as_deref(),
            is_own: true,
        })
    }

    pub(super) fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let is_shown = |item: &Item| self.own(item.kind, item.key).is_none();
        let received = self.flags.items().filter_map(Item::received);
        let own = self.own.iter().flat_map(|(kind, items)| {
            let keys = items.keys();
            keys.filter_map(|key| self.own(*kind, key))
        });
        received.filter(is_shown).chain(own)
    }

    fn ids(&self) -> impl Iterator<Item = Id<'_>> {
        self.flags.items().map(|item| (item.kind(), item.key()))
    }

    /// The items that may not be the same in `next`.
    fn suspects<'a>(&'a self, next: &'a Self, update: Option<&'a Update>) -> BTreeSet<Id<'a>> {
        let mut suspects = BTreeSet::from_iter(self.overrides.suspects(&next.overrides));
        let changes = update.into_iter().flat_map(Update::changes);
        suspects.extend(changes.map(|item| (item.kind(), item.key())));
        if update.is_some_and(Update::is_full) {
            suspects.extend(self.ids());
        }
        suspects
    }

    /// Each item that is not the same in `next`: what it was, and what it is or its deletion.
    pub(super) fn changes_to<'a>(
        &'a self,
        next: &'a Self,
        update: Option<&'a Update>,
    ) -> Vec<(Option<Item<'a>>, Item<'a>)> {
        let changes = update.into_iter().flat_map(Update::changes);
        let deletions = changes.filter(|item| item.json().is_none());
        let deletions =
            BTreeMap::from_iter(deletions.map(|it| ((it.kind(), it.key()), it.version())));
        let change = |(kind, key)| match (self.get(kind, key), next.get(kind, key)) {
            (Some(before), Some(after)) if before.text() == after.text() => None,
            (before, Some(after)) => Some((before, after)),
            (before, None) => {
                let stated = deletions.get(&(kind, key)).copied().unwrap_or(0);
                let deletion = Item {
                    version: stated.max(before?.version.saturating_add(1)),
                    json: None,
                    mark: None,
                    ..before?
                };
                Some((before, deletion))
            }
        };
        let suspects = self.suspects(next, update).into_iter();
        suspects.filter_map(change).collect()
    }
}
