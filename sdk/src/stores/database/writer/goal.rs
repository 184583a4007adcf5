//! What a writer wants the store to hold, and what it wanted before. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use crate::dataset::{FlagSet, Freshness, Update};
use crate::duration::unix_millis;
use crate::model::{Contents, ItemKind, ItemText};
use crate::runtime::Moment;
use crate::stores::database::census::{Census, StoreKey, hash_of};

/// How many of its earlier sets a writer knows again.
const SETS_REMEMBERED: usize = 256;
/// The same for the earlier forms of one item.
const FORMS_REMEMBERED: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Goal {
    flags: FlagSet,
    pub(super) census: Census,
    pub(super) freshness: Freshness,
    /// The version of each deletion that the flags no longer show.
    deleted: HashMap<StoreKey, u64>,
    /// The keys that the store may not have right, each with the forms that it has had since the
    /// store last did. Such a form is older than ours whatever its version says.
    unsettled: BTreeMap<StoreKey, Vec<Form>>,
    /// The digests before this one, newest first.
    earlier: VecDeque<u64>,
    /// The digest that the store last agreed with, and how many have come since.
    agreed: Option<(u64, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Text { hash: u64 },
    Tombstone { version: u64 },
}

impl Form {
    pub(super) fn of(text: ItemText<'_>) -> Self {
        match text.is_deleted {
            true => Self::Tombstone {
                version: text.version,
            },
            false => Self::Text {
                hash: hash_of(text),
            },
        }
    }
}

impl Goal {
    pub(super) fn new(flags: FlagSet) -> Self {
        Self {
            census: Census::of(flags.contents()),
            freshness: flags.0.label.freshness,
            flags,
            deleted: HashMap::new(),
            unsettled: BTreeMap::new(),
            earlier: VecDeque::new(),
            agreed: None,
        }
    }

    pub(super) fn follow(&mut self, update: &Update) {
        let (before, after) = (self.contents(), update.snapshot().contents());
        let mut keys = BTreeSet::new();
        let mut deletions = Vec::new();
        if update.is_full() {
            let differences = before.differences(after).into_iter();
            keys.extend(differences.map(|(kind, key)| (kind, key.as_str().to_owned())));
        } else {
            for item in update.changes() {
                let id = (item.kind(), item.key().to_owned());
                deletions.extend(item.json().is_none().then(|| (id.clone(), item.version())));
                keys.insert(id);
            }
        }
        let census = self.census.after(&keys, before, after);
        for id in keys {
            let form = self.wanted(&id).map(Form::of);
            self.deleted.remove(&id);
            let forms = self.unsettled.entry(id).or_default();
            // The first stays, since it is what a store that has been away still has.
            forms.truncate(FORMS_REMEMBERED - 1);
            forms.extend(form);
        }
        self.deleted.extend(deletions);
        if census != self.census {
            self.earlier.truncate(SETS_REMEMBERED - 1);
            self.earlier.push_front(self.census.digest);
            self.agreed = self.agreed.map(|(digest, since)| (digest, since + 1));
        }
        (self.census, self.flags) = (census, update.snapshot().clone());
        self.freshness = self.flags.0.label.freshness;
    }

    /// The client serves other flags now, so nothing vouches for these any more.
    pub(super) fn stop_vouching(&mut self, now: Moment) {
        if self.freshness == Freshness::Live {
            self.freshness = Freshness::as_of(now);
        }
    }

    pub(super) fn contents(&self) -> &Contents {
        self.flags.contents()
    }

    /// When a source last delivered or confirmed the flags. A quiet stream does neither.
    pub(super) fn heard_at_ms(&self) -> u64 {
        let heard_at = self.flags.0.label.heard_at;
        heard_at.map_or(0, |moment| unix_millis(moment.date))
    }

    /// What should be under a key. A deletion may have no text.
    pub(super) fn wanted<'a>(&'a self, id: &'a StoreKey) -> Option<ItemText<'a>> {
        let deletion = || Some(deletion_of(id, *self.deleted.get(id)?));
        self.contents().text_of(id.0, &id.1).or_else(deletion)
    }

    /// Every key that should have an item or a tombstone.
    pub(super) fn keys(&self) -> impl Iterator<Item = (ItemKind, &str)> {
        let held = self.contents().texts().map(|text| (text.kind, text.key));
        held.chain(self.deleted.keys().map(|(kind, key)| (*kind, &**key)))
    }

    pub(super) fn unsettled_keys(&self) -> impl Iterator<Item = &StoreKey> {
        self.unsettled.keys()
    }

    pub(super) fn earlier_forms(&self, id: &StoreKey) -> &[Form] {
        self.unsettled.get(id).map_or(&[], Vec::as_slice)
    }

    pub(super) fn has_held(&self, digest: u64) -> bool {
        self.earlier.contains(&digest)
    }

    pub(super) fn last_agreed(&self) -> Option<u64> {
        self.agreed.map(|(digest, _)| digest)
    }

    /// Whether the unsettled keys are all that a store with this digest can lack.
    pub(super) fn knows_the_way_from(&self, digest: u64) -> bool {
        self.agreed.is_some_and(|(agreed, since)| {
            let mut passed = self.earlier.iter().take(since);
            [agreed, self.census.digest].contains(&digest) || passed.any(|held| *held == digest)
        })
    }

    /// Notes that the store and its record have these flags.
    pub(super) fn settle(&mut self) {
        self.unsettled.clear();
        self.agreed = Some((self.census.digest, 0));
    }

    /// Notes keys under which the store has something else, which may be newer.
    pub(super) fn dispute(&mut self, keys: impl IntoIterator<Item = StoreKey>) {
        for id in keys {
            self.unsettled.entry(id).or_default();
        }
    }
}

fn deletion_of((kind, key): &StoreKey, version: u64) -> ItemText<'_> {
    ItemText {
        kind: *kind,
        key,
        version,
        json: "",
        is_deleted: true,
    }
}
