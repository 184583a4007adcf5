//! What a writer wants the store to hold, and what it has seen replaced. No I/O.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use crate::dataset::order::Versions;
use crate::dataset::{Freshness, Provenance, Update};
use crate::model::hashed_full_form;
use crate::model::{ChangeSet, Contents, ItemKind, ItemText};
use crate::runtime::Moment;
use crate::stores::database::DynFlagStore;
use crate::stores::database::record::{Digest, StoreKey, hash_of};

/// How many of its earlier sets a writer remembers by their digests.
const SETS_REMEMBERED: usize = 256;
/// How many earlier forms of one item a writer remembers.
const FORMS_REMEMBERED: usize = 16;
/// A source that is this late in confirming the flags counts as lost.
const LATENESS: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub(super) struct Target {
    /// The source's flags, completed for other SDKs, and with stand-ins for those that the store cannot hold.
    pub(super) contents: Contents,
    /// The source's flags as they were given, if those must be completed.
    given: Contents,
    pub(super) provenance: Provenance,
    pub(super) digest: Digest,
    /// What is wrong with each item that the store cannot hold.
    pub(super) oversized: BTreeMap<StoreKey, String>,
    /// The keys that have changed since they were last written.
    pub(super) pending: BTreeSet<StoreKey>,
    /// The keys that have changed since the store had these flags, each with the forms that it has
    /// had. Such a form is older than ours, whatever its version says.
    pub(super) replaced: BTreeMap<StoreKey, Vec<u64>>,
    /// The digests since then, oldest first.
    earlier: Vec<u64>,
    /// The version of each deletion that the flags no longer show.
    deleted: HashMap<StoreKey, u64>,
    is_served: bool,
}

impl Target {
    pub(super) fn new(first: &Update, store: &dyn DynFlagStore) -> Self {
        let mut target = Self {
            contents: Contents::default(),
            given: Contents::default(),
            provenance: first.snapshot().0.provenance.clone(),
            digest: Digest::default(),
            oversized: BTreeMap::new(),
            pending: BTreeSet::new(),
            replaced: BTreeMap::new(),
            earlier: Vec::new(),
            deleted: HashMap::new(),
            is_served: true,
        };
        target.take(first.snapshot().contents(), store);
        target
    }

    pub(super) fn follow(&mut self, update: &Update, store: &dyn DynFlagStore) {
        let provenance = update.snapshot().0.provenance.clone();
        let is_foreign = provenance.may_differ_in_environment(&self.provenance);
        let is_continued = !update.is_full() || provenance.connection == self.provenance.connection;
        let (before, digest) = (self.contents.clone(), self.digest);
        (self.provenance, self.is_served) = (provenance, true);
        self.take(update.snapshot().contents(), store);

        let changed = before.differences(&self.contents).into_iter();
        let mut keys = BTreeSet::from_iter(changed.map(|(kind, key)| (kind, key.as_str().into())));
        keys.iter().for_each(|id| _ = self.deleted.remove(id));
        for deletion in update
            .changes()
            .filter(|_| !update.is_full())
            .filter(|it| it.json().is_none())
        {
            let id = (deletion.kind(), deletion.key().to_owned());
            self.deleted.insert(id.clone(), deletion.version());
            keys.insert(id);
        }
        // Lower versions on a new connection may only show that its server lags.
        if is_foreign || (!is_continued && Versions::of(&self.contents, &before).has_lower) {
            self.settle();
            self.earlier.clear();
            return;
        }
        for id in &keys {
            let forms = self.replaced.entry(id.clone()).or_default();
            // The first form stays, since a store that has been unreachable still has that one.
            forms.truncate(FORMS_REMEMBERED - 1);
            forms.extend(before.text_of(id.0, &id.1).map(hash_of));
        }
        self.pending.append(&mut keys);
        if (1..SETS_REMEMBERED).contains(&self.earlier.len()) && digest != self.digest {
            self.earlier.push(digest.sum);
        }
    }

    fn take(&mut self, flags: &Contents, store: &dyn DynFlagStore) {
        let is_from_service = self.provenance.is_from_service();
        // A service's texts are shared with the client. Others are each completed only once.
        let is_completed = self.given.has_data && !is_from_service;
        let (base, changed) = match is_completed {
            true => (self.contents.clone(), self.given.differences(flags)),
            false => {
                self.oversized.clear();
                (flags.clone(), self.contents.differences(flags))
            }
        };
        let mut changes = ChangeSet::partial();
        for (kind, key) in changed {
            let key = key.as_str();
            self.oversized.remove(&(kind, key.to_owned()));
            match flags
                .text_of(kind, key)
                .and_then(|item| self.text_for(item, store))
            {
                json if json.as_deref() == base.text_of(kind, key).map(|it| it.json) => {}
                Some(json) => changes.put_text(kind, key, json.into_owned().into()),
                None => changes.delete(kind, key, 0),
            }
        }
        let contents = match changes.changes.is_empty() {
            true => base,
            false => base.after(changes),
        };
        self.digest = self.digest.after(&self.contents, &contents);
        self.contents = contents;
        self.given = match is_from_service {
            true => Contents::default(),
            false => flags.clone(),
        };
    }

    /// An item as other SDKs need to find it in the store. `None` if there is no place for it.
    fn text_for<'a>(
        &mut self,
        item: ItemText<'a>,
        store: &dyn DynFlagStore,
    ) -> Option<Cow<'a, str>> {
        let ItemText { kind, key, .. } = item;
        // Other SDKs' writers would not replace an override with the service's next version.
        let json = match item.under_service_version() {
            Some(renumbered) => renumbered.into(),
            None if item.is_deleted || self.provenance.is_from_service() => item.json.into(),
            None => hashed_full_form(item),
        };
        let cause = if !json.trim_start().starts_with('{') {
            format!("a {kind} must be a JSON object")
        } else if store.can_hold(kind, key, &json) {
            return Some(json);
        } else {
            let size = json.len();
            let cause = format!("is {size} bytes, and it or its key is over the store's limit");
            let oversized_item = format!("the {kind} `{key:.40}` {cause}");
            self.oversized
                .insert((kind, key.to_owned()), oversized_item);
            format!("this {kind} {cause}")
        };
        let item = ItemText::parse(kind, key, &json).unwrap_or(item);
        let stand_in = item.small_stand_in(&cause);
        store
            .can_hold(kind, key, &stand_in)
            .then(|| stand_in.into())
    }

    /// The client serves other flags now, so nothing vouches for these any more.
    pub(super) fn displace(&mut self) {
        self.is_served = false;
        if self.provenance.freshness == Freshness::Live {
            self.provenance.freshness = self.heard();
        }
    }

    /// Whether a source still keeps the flags current.
    pub(super) fn has_source(&self, now: Moment) -> bool {
        let Provenance {
            freshness,
            poll_interval,
            ..
        } = self.provenance;
        self.is_served && freshness.age(now) <= poll_interval.saturating_add(LATENESS)
    }

    pub(super) fn heard(&self) -> Freshness {
        self.provenance.heard().unwrap_or(self.provenance.freshness)
    }

    /// What should be under a key. A deletion may have no text.
    pub(super) fn wanted<'a>(&'a self, id: &'a StoreKey) -> Option<ItemText<'a>> {
        let deletion = || Some(ItemText::deletion(id.0, &id.1, *self.deleted.get(id)?));
        self.contents.text_of(id.0, &id.1).or_else(deletion)
    }

    /// Every key that should have an item or a tombstone.
    pub(super) fn keys(&self) -> impl Iterator<Item = (ItemKind, &str)> {
        let held = self.contents.texts().map(|text| (text.kind, text.key));
        held.chain(self.deleted.keys().map(|(kind, key)| (*kind, &**key)))
    }

    pub(super) fn pending_bytes(&self) -> usize {
        let texts = self.pending.iter().filter_map(|id| self.wanted(id));
        texts.map(|text| text.json.len()).sum()
    }

    pub(super) fn has_replaced(&self, id: &StoreKey, form: ItemText<'_>) -> bool {
        self.replaced
            .get(id)
            .is_some_and(|forms| forms.contains(&hash_of(form)))
    }

    /// Whether the flags have had this digest since the store last had them.
    pub(super) fn has_had(&self, digest: u64) -> bool {
        self.earlier.contains(&digest)
    }

    /// Notes that the store and its record have these flags.
    pub(super) fn settle(&mut self) {
        (self.pending, self.replaced) = Default::default();
        self.earlier = vec![self.digest.sum];
    }
}
