//! Which flags are served, where they came from and how fresh they are.
//!
//! Three suppliers offer whole copies of the flags: sources through [`Dataset::commit`], the cache
//! file through [`Dataset::restore`], and a store through [`Dataset::offer_stored`]. [`candidates`]
//! decides which copy is served, with the help of [`order`]. Overrides lie over whichever that is.
//!
//! [`Dataset::publish`] then swaps in the flags together with their provenance, so readers never
//! wait and never see one without the other. Items are decoded at their first read, so an *audit*
//! checks them all, to list in the status those that cannot be decoded.

mod candidates;
mod feed;
mod fingerprint;
mod freshness;
mod history;
mod listeners;
mod offers;
pub(crate) mod order;
mod overrides;
mod provenance;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::sleep;

use self::candidates::{Candidate, Candidates, time_until_store_is_wanted};
pub(crate) use self::feed::Audience;
use self::feed::{Feed, Touched, touched_by};
pub use self::feed::{FlagSet, RawItem, Update, Updates};
pub(crate) use self::fingerprint::Fingerprints;
pub(crate) use self::freshness::Freshness;
pub use self::history::{ChangedItem, HistoryEntry};
use self::history::{History, Transition};
use self::listeners::Listeners;
pub(crate) use self::listeners::Subscription;
use self::offers::Draft;
pub(crate) use self::offers::{Cached, Receipt, StoredCopy};
pub(crate) use self::order::Rank;
pub(crate) use self::overrides::Layer;
use self::overrides::Overrides;
pub(crate) use self::provenance::{Basis, Family, Provenance, Supplier, Validator};
pub use self::provenance::{Origin, Undecodable};
use crate::error::{SourceError, SourceErrorKind};
use crate::logging;
use crate::model::{ChangeSet, Contents, ItemKind, Key, Retire, Snapshot};
use crate::runtime::{Clock, Moment, blocking};
use crate::sdk_key::SdkKey;

/// After this many invalid transfers in a row, the selector itself is the suspect.
const MAX_INVALID_TRANSFERS: u32 = 3;
/// The audit waits this long, so that on one core the application's first reads come first.
const AUDIT_DELAY: Duration = Duration::from_millis(20);

pub(crate) struct Dataset {
    served: ArcSwap<Served>,
    /// Every publisher holds this lock. Readers do not touch it.
    guarded: Mutex<Guarded>,
    listeners: Listeners,
    pub(crate) history: History,
    pub(crate) fingerprints: Arc<Fingerprints>,
    audit_wanted: Notify,
    retire: Retire,
    key: Arc<ArcSwap<SdkKey>>,
    clock: Clock,
    started: Moment,
}

struct Guarded {
    candidates: Candidates,
    overrides: Overrides,
    feed: Feed,
    invalid_transfers: u32,
    /// Nothing is published while this is above zero.
    freezes: usize,
}

/// The flags that readers get, and what is known of them.
#[derive(Clone, Debug)]
pub(crate) struct Served {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) provenance: Provenance,
    /// A source has delivered or confirmed flags, though newer ones may be served.
    pub(crate) has_live_source: bool,
    /// This number stays the same until the contents are replaced.
    pub(crate) revision: u64,
}

impl Deref for Served {
    type Target = Snapshot;

    #[inline]
    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl Dataset {
    pub(crate) fn new(key: Arc<ArcSwap<SdkKey>>, clock: Clock, retire: Retire) -> Self {
        let started = clock.moment();
        let nothing = Provenance::of_nothing(SdkKey::clone(&key.load()), started);
        Self {
            served: ArcSwap::from_pointee(Served {
                snapshot: Arc::default(),
                provenance: nothing.clone(),
                has_live_source: false,
                revision: 0,
            }),
            guarded: Mutex::new(Guarded {
                candidates: Candidates::new(nothing),
                overrides: Overrides::default(),
                feed: Feed::default(),
                invalid_transfers: 0,
                freezes: 0,
            }),
            listeners: Listeners::default(),
            history: History::default(),
            fingerprints: Arc::default(),
            audit_wanted: Notify::new(),
            retire,
            key,
            clock,
            started,
        }
    }

    /// A dataset with no key and no background work.
    pub(crate) fn detached() -> Self {
        let key = Arc::new(ArcSwap::from_pointee(SdkKey::none()));
        Self::new(key, Clock::default(), Arc::new(drop))
    }

    /// Borrows what is served for a moment, without writing to shared memory.
    #[inline]
    pub(crate) fn load(&self) -> Guard<Arc<Served>> {
        self.served.load()
    }

    /// Returns what is served, to keep.
    pub(crate) fn current(&self) -> Arc<Served> {
        self.served.load_full()
    }

    /// The SDK key now in force.
    pub(crate) fn key(&self) -> SdkKey {
        SdkKey::clone(&self.key.load())
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Follows one flag, or with `None` every flag.
    pub(crate) fn listen(&self, flag: Option<Key>) -> Subscription {
        self.listeners.subscribe(flag)
    }

    pub(crate) fn subscribe(&self, audience: Audience) -> Updates {
        let mut guarded = self.guarded.lock();
        let served = Some(self.current()).filter(|served| served.has_data());
        let first = served.map(|served| Update {
            touched: None,
            snapshot: FlagSet(served),
        });
        guarded.feed.subscribe(audience, first)
    }

    /// Whether the application wants to hear of changes.
    pub(crate) fn is_followed(&self) -> bool {
        !self.listeners.is_empty() || self.guarded.lock().feed.has_application()
    }

    /// Ends the streams of changes. Flags can still be read.
    pub(crate) fn close(&self) {
        let wakers = self.guarded.lock().feed.close();
        wakers.into_iter().for_each(Waker::wake);
        self.listeners.close();
        self.history.close();
    }

    pub(crate) fn history_of(&self, flag: &str) -> Vec<HistoryEntry> {
        self.history.entries_of(flag, &self.current())
    }

    // Offers from sources and the cache file.

    /// Does the work of a source's update, which can take long.
    ///
    /// One source delivers at a time, so no other's update comes between this and its commit.
    pub(crate) fn draft(
        &self,
        changes: ChangeSet,
        from: &Supplier,
        key: &SdkKey,
    ) -> Result<Draft, SourceError> {
        let base = {
            let candidates = &self.guarded.lock().candidates;
            match changes.replaces_all {
                true => &candidates.served,
                false => candidates.base(from, key, "the client was sent only changes")?,
            }
            .contents
            .clone()
        };
        let mut draft = self.compile(&base, changes, key.clone());
        draft.provenance.family = Some(from.family.clone());
        Ok(draft)
    }

    /// About how many bytes [`draft`](Self::draft) would read.
    pub(crate) fn work_for(&self, changes: &ChangeSet) -> usize {
        let guarded = self.guarded.lock();
        changes.byte_size() + guarded.candidates.own().contents.work_beyond(changes)
    }

    /// Keeps a source's update, and serves it unless newer flags are held. Returns false for a last
    /// resort that is of no use.
    pub(crate) fn commit(&self, mut draft: Draft, from: &Supplier, receipt: Receipt) -> bool {
        let (mut guarded, now) = (self.guarded.lock(), self.clock.moment());
        let candidates = &mut guarded.candidates;
        if from.rank < candidates.own().provenance.rank {
            return false;
        }
        receipt.stamp(&mut draft.provenance, from, now);
        let base = candidates.own().revision;
        let is_new_connection = candidates.own().provenance.connection != Some(receipt.connection);
        let own = Candidate {
            contents: draft.contents,
            provenance: draft.provenance,
            revision: candidates.next_revision(),
        };
        let revisions = (base, own.revision);
        let before = candidates.served.revision;
        candidates.offer_own(own, now);
        let is_delta_served = (before, candidates.served.revision) == revisions;
        let is_set_aside = candidates.served.revision != revisions.1 && !from.is_last_resort();
        guarded.invalid_transfers = 0;
        self.publish(guarded, draft.touched.filter(|_| is_delta_served));
        if is_set_aside && is_new_connection {
            logging::warn!(source = %from.name, "the source has older flags than those that are served");
        }
        true
    }

    /// [`draft`](Self::draft) and [`commit`](Self::commit) in one, under the key now in force.
    pub(crate) fn commit_now(
        &self,
        changes: ChangeSet,
        from: &Supplier,
        freshness: Freshness,
    ) -> Result<bool, SourceError> {
        let receipt = Receipt {
            connection: 0,
            poll_interval: Duration::ZERO,
            freshness,
            heard: None,
        };
        Ok(self.commit(self.draft(changes, from, &self.key())?, from, receipt))
    }

    /// A source says that the flags which it can build on are current.
    pub(crate) fn confirm(
        &self,
        from: &Supplier,
        key: &SdkKey,
        receipt: Receipt,
    ) -> Result<(), SourceError> {
        let (mut guarded, now) = (self.guarded.lock(), self.clock.moment());
        let what = "the client was said to be current";
        let mut own = guarded.candidates.base(from, key, what)?.clone();
        receipt.stamp(&mut own.provenance, from, now);
        guarded.candidates.offer_own(own, now);
        guarded.invalid_transfers = 0;
        self.publish(guarded, None);
        Ok(())
    }

    /// Says how fresh a source's flags are, now that its stream has ended, stalled or gone on.
    pub(crate) fn set_freshness(&self, freshness: Freshness) {
        let mut guarded = self.guarded.lock();
        guarded.candidates.own_mut().provenance.freshness = freshness;
        self.publish(guarded, None);
    }

    /// The selector and ETag that a source may resume from: none, unless its family sent the flags.
    pub(crate) fn basis_for(&self, source: &Supplier, key: &SdkKey) -> Basis {
        let guarded = self.guarded.lock();
        let own = &guarded.candidates.own().provenance;
        match own.belongs_to(&source.family, key) {
            true => own.basis.clone(),
            false => Basis::default(),
        }
    }

    pub(crate) fn set_validator(&self, validator: Validator) {
        let mut guarded = self.guarded.lock();
        let own = &mut guarded.candidates.own_mut().provenance;
        // Relay Proxy's offline mode gives no selector, and one ETag whatever its flags are.
        if own.family != Some(Family::Fdv2) || own.basis.selector.is_some() {
            own.basis.validator = Some(validator);
        }
    }

    pub(crate) fn note_invalid_transfer(&self, from: &Supplier, key: &SdkKey) {
        let guarded = &mut *self.guarded.lock();
        let own = &mut guarded.candidates.own_mut().provenance;
        guarded.invalid_transfers += u32::from(own.belongs_to(&from.family, key));
        if guarded.invalid_transfers == MAX_INVALID_TRANSFERS {
            (own.basis, guarded.invalid_transfers) = (Basis::default(), 0);
        }
    }

    /// Whether an FDv1 change of this version is newer than what it would replace.
    pub(crate) fn is_patch_newer(&self, changes: &ChangeSet, version: u64) -> bool {
        let guarded = self.guarded.lock();
        let contents = &guarded.candidates.own().contents;
        let changes = changes.changes.iter();
        let mut held = changes.filter_map(|change| contents.text_of(change.kind, &change.key));
        held.all(|held| version > held.version)
    }

    /// Whether a last resort would be kept.
    pub(crate) fn admits_last_resort(&self) -> bool {
        self.guarded.lock().candidates.own().provenance.rank <= Rank::LastResort
    }

    /// Takes the cache file's flags, unless a source has delivered any.
    pub(crate) fn restore(&self, flags: ChangeSet, about: Cached) {
        let key = self.key();
        // The file names the key's environment, unless the key is new and the service has yet to
        // confirm that it opens the same one as the old key, which is its stand-in until then.
        if let (Some(id), None) = (&about.environment, key.stand_in()) {
            key.set_environment_id(id);
        }
        self.take_cached(flags, about);
    }

    fn take_cached(&self, flags: ChangeSet, about: Cached) {
        let draft = self.compile(&Contents::default(), flags, self.key());
        let (mut guarded, now) = (self.guarded.lock(), self.clock.moment());
        let provenance = Provenance {
            rank: Rank::Cache,
            origin: Some(Origin::Cache),
            family: about.family,
            environment: about.environment,
            freshness: about.freshness.unwrap_or(Freshness::unknown(now)),
            reported_heard: about.freshness.and(about.heard),
            seen_at: now,
            ..draft.provenance
        };
        let candidates = &mut guarded.candidates;
        if candidates.own().provenance.rank < Rank::Cache {
            let cached = Candidate {
                contents: draft.contents,
                provenance,
                revision: candidates.next_revision(),
            };
            candidates.offer_own(cached, now);
            self.publish(guarded, None);
        }
    }

    fn compile(&self, base: &Contents, mut changes: ChangeSet, key: SdkKey) -> Draft {
        let touched = (!changes.replaces_all).then(|| touched_by(&changes));
        let mut provenance = Provenance::of_nothing(key, self.started);
        provenance.basis.selector = changes.selector.take();
        let contents = base.after(changes);
        // Telling listeners what has changed takes an audit, and this is the place for long work.
        provenance.note_audit(&contents, base.has_data && !self.listeners.is_empty());
        Draft {
            contents,
            provenance,
            touched,
        }
    }

    // Offers from a store.

    pub(crate) fn time_until_store_is_wanted(&self, cache_time: Duration) -> Option<Duration> {
        time_until_store_is_wanted(&self.load().provenance, cache_time, self.clock.moment())
    }

    /// Fails if a store that names this environment is not this client's.
    pub(crate) fn check_store(&self, environment: Option<&str>) -> Result<(), SourceError> {
        match environment.zip(self.key().environment_id()) {
            Some((theirs, ours)) if theirs != *ours => Err(SourceError::new(
                SourceErrorKind::StoreError,
                format_args!("it has the flags of the environment {theirs:?}, and not {ours:?}"),
            )),
            _ => Ok(()),
        }
    }

    /// Serves a store's flags, unless newer ones are held. With no sources, none are newer.
    pub(crate) fn offer_stored(&self, copy: StoredCopy, cache_time: Duration, has_sources: bool) {
        let mut provenance = Provenance {
            rank: Rank::Store,
            origin: Some(Origin::Store),
            environment: copy.environment,
            freshness: copy.freshness,
            reported_heard: copy.heard,
            ..Provenance::of_nothing(self.key(), copy.seen_at)
        };
        provenance.note_audit(&copy.contents, false);
        let (mut guarded, now) = (self.guarded.lock(), self.clock.moment());
        let candidates = &mut guarded.candidates;
        let served = &candidates.served.provenance;
        if time_until_store_is_wanted(served, cache_time, now) != Some(Duration::ZERO) {
            return;
        }
        // A store that names no environment is taken for that of the flags that are served.
        provenance.key = served.key.clone();
        let stored = Candidate {
            contents: copy.contents,
            provenance,
            revision: candidates.next_revision(),
        };
        let touched = candidates.offer_stored(stored, !has_sources, now);
        self.publish(guarded, touched);
    }

    // Publishing what is served.

    /// Shows readers the copy that is served, and then tells whoever follows it.
    ///
    /// `touched` is all that differs from what they had, if that is known.
    fn publish(&self, guarded: MutexGuard<'_, Guarded>, touched: Option<Touched>) {
        if guarded.freezes > 0 {
            return;
        }
        let (before, copy) = (self.current(), &guarded.candidates.served);
        let has_new_contents = copy.revision != before.revision;
        let snapshot = match has_new_contents {
            true => {
                let mut contents = copy.contents.clone();
                // A flag file may be a relay's answer that someone has edited.
                if copy.provenance.family == Some(Family::Files) {
                    contents.disregard_marks();
                }
                Arc::new(Snapshot {
                    overrides: guarded.overrides.over(&contents),
                    contents,
                    retire: Some(Arc::clone(&self.retire)),
                })
            }
            false => Arc::clone(&before.snapshot),
        };
        let after = Arc::new(Served {
            snapshot,
            provenance: copy.provenance.clone(),
            has_live_source: guarded.candidates.own().provenance.rank == Rank::Live,
            revision: copy.revision,
        });
        self.served.store(Arc::clone(&after));
        if has_new_contents {
            self.fingerprints.note_change();
        }
        if after.provenance.awaits_audit {
            self.audit_wanted.notify_one();
        }

        let is_same_rank = after.provenance.rank == before.provenance.rank;
        let update = |touched: Option<Touched>| Update {
            touched: touched.filter(|_| is_same_rank).map(Arc::new),
            snapshot: FlagSet(Arc::clone(&after)),
        };
        let wakers = match (after.has_data(), is_same_rank && !has_new_contents) {
            (false, _) => Vec::new(),
            (true, true) => guarded.feed.post_provenance(&update(Some(Touched::new()))),
            (true, false) => guarded.feed.post(&update(touched)),
        };
        let changed_at = has_new_contents.then(|| self.clock.moment());
        drop(guarded);

        wakers.into_iter().for_each(Waker::wake);
        if let Some(at) = changed_at {
            let overridden = after.overrides.iter().flat_map(|it| it.texts());
            overrides::warn_of_unmatched(&before, &after, overridden.map(|it| (it.kind, it.key)));
            self.announce(&before, &after, at);
        }
    }

    /// Tells the history and the listeners of new contents.
    fn announce(&self, before: &Served, after: &Served, at: Moment) {
        let differences = || before.contents.differences(&after.contents);
        let changed_items = match before.has_data() {
            true => differences(),
            // A first load is one entry, but for the overrides that come with it.
            false => (after.contents.relay_overrides())
                .map(|item| (item.text().kind, Key::new(item.text().key)))
                .collect(),
        };
        let affected = (!self.listeners.is_empty()).then(|| match before.has_data() {
            true => after.affected_flags(&changed_items),
            false => after.affected_by_all(&differences()),
        });
        self.history.note(Transition {
            before: Arc::clone(&before.snapshot),
            after: Arc::clone(&after.snapshot),
            changed_items,
            origin: match &after.provenance.origin {
                Some(Origin::Source { name }) => Arc::clone(name),
                Some(Origin::Store) => "store".into(),
                Some(Origin::Cache) | None => "cache".into(),
            },
            at,
        });
        if let Some(affected) = affected {
            self.listeners.notify(affected, after);
        }
    }

    /// Waits until flags are served that have had no audit, and audits them.
    pub(crate) async fn audit_when_wanted(&self) {
        self.audit_wanted.notified().await;
        sleep(AUDIT_DELAY).await;
        let served = self.current();
        if !served.provenance.awaits_audit {
            return;
        }
        let revision = served.revision;
        let undecodable = blocking(move || Undecodable::list(&served.contents)).await;

        let mut guarded = self.guarded.lock();
        let copies = guarded.candidates.all_mut();
        for copy in copies.filter(|copy| copy.revision == revision) {
            copy.provenance.undecodable = Arc::clone(&undecodable);
            copy.provenance.awaits_audit = false;
        }
        self.publish(guarded, None);
    }

    /// Changes one layer of overrides. Any thread may, at any time.
    pub(crate) fn edit_overrides(&self, layer: Layer, changes: &ChangeSet) {
        let mut guarded = self.guarded.lock();
        let changed = guarded.overrides.edit(layer, changes);
        if changed.is_empty() {
            return;
        }
        let edit_of = |item| (guarded.overrides.last_edit(layer, item), item);
        let edits = Vec::from_iter(changed.iter().map(edit_of));
        let before = self.current();
        let mut after = Served::clone(&before);
        Arc::make_mut(&mut after.snapshot).overrides = guarded.overrides.over(&before.contents);
        let after = Arc::new(after);
        self.served.store(Arc::clone(&after));
        let at = self.clock.moment();
        drop(guarded);

        overrides::log_edits(layer, &edits);
        let edited = changed.iter().map(|(kind, key)| (*kind, key.as_str()));
        overrides::warn_of_unmatched(&before, &after, edited);
        self.history.note(Transition {
            before: Arc::clone(&before.snapshot),
            after: Arc::clone(&after.snapshot),
            changed_items: changed.clone(),
            origin: match layer {
                Layer::File(_) => "overrides file".into(),
                Layer::Code => "set_override".into(),
            },
            at,
        });
        if !self.listeners.is_empty() {
            self.listeners
                .notify(after.affected_flags(&changed), &after);
        }
    }

    pub(crate) fn override_definitions(&self, kind: ItemKind) -> BTreeMap<String, Value> {
        overrides::definitions(&self.load(), kind)
    }

    // Taking over another client's flags.

    /// Takes the flags of `other` as if from a cache file, if it is of this environment. `other` is
    /// frozen, since a reader that moved from it to this dataset could otherwise go backward.
    pub(crate) fn inherit(&self, other: &Arc<Self>) -> Option<Frozen> {
        let (key, their_key) = (self.key(), other.key());
        if !key.shares_key_with(&their_key) {
            return None;
        }
        key.replace(&their_key);
        let (served, now) = (other.freeze(), self.clock.moment());
        let theirs = &served.provenance;
        if theirs.rank > Rank::LastResort && theirs.key.is_sibling_of(&their_key) {
            let mut flags = ChangeSet::full();
            for item in served.contents.texts() {
                flags.put_text(item.kind, item.key, item.json.into());
            }
            flags.selector = theirs.basis.selector.clone();
            let dated = |freshness: Freshness| Freshness::dated(freshness.confirmed_at(now), now);
            let about = Cached {
                family: theirs.family.clone(),
                environment: theirs.environment.clone(),
                freshness: dated(theirs.freshness),
                heard: theirs.heard().and_then(dated),
            };
            match their_key.stand_in() {
                // The flags came with the old key, and say nothing of the new one's environment.
                Some(_) => self.take_cached(flags, about),
                None => self.restore(flags, about),
            }
        }
        Some(Frozen(Arc::downgrade(other)))
    }

    /// Stops publishing, and returns the flags that stay served. They begin to age.
    fn freeze(&self) -> Arc<Served> {
        let mut guarded = self.guarded.lock();
        guarded.freezes += 1;
        let mut served = Served::clone(&self.current());
        if served.provenance.freshness == Freshness::Live {
            served.provenance.freshness = Freshness::as_of(self.clock.moment());
        }
        self.served.store(Arc::new(served));
        self.current()
    }

    /// Replaces this history's first load with the other's history, and any change of overrides.
    pub(crate) fn continue_history(&self, Frozen(other): &Frozen) {
        let Some(other) = other.upgrade() else { return };
        let [before, after] = [&*other, self].map(|it| Arc::clone(&it.current().snapshot));
        if before.has_data() != after.has_data() {
            return;
        }
        let [old, new] = [&before, &after].map(|it| it.overrides.as_deref().cloned());
        self.history.inherit(&other.history);
        self.history.note(Transition {
            changed_items: old
                .unwrap_or_default()
                .differences(&new.unwrap_or_default()),
            before,
            after,
            origin: "overrides file".into(),
            at: self.clock.moment(),
        });
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let provenance = &self.load().provenance;
        f.debug_tuple("Dataset").field(provenance).finish()
    }
}

/// While this lives, the dataset goes on serving the flags that it had.
#[derive(Debug)]
pub(crate) struct Frozen(Weak<Dataset>);

impl Drop for Frozen {
    fn drop(&mut self) {
        if let Some(dataset) = self.0.upgrade() {
            let mut guarded = dataset.guarded.lock();
            guarded.freezes -= 1;
            dataset.publish(guarded, None);
        }
    }
}
