//! Which flags are served, where they came from and how fresh they are.
//!
//! Sources, the cache file and a store all offer their flags here, and [`candidates`] serves the
//! newest, by the one rule in [`order`]. One swap then publishes the flags with their provenance, so readers never wait and
//! never see one without the other.

mod auditing;
mod candidates;
mod feed;
mod fingerprint;
mod freshness;
mod history;
mod inheriting;
mod item_hash;
mod listeners;
mod offers;
pub(crate) mod order;
mod overrides;
mod provenance;
mod store_offers;
mod supplier;
#[cfg(test)]
mod tests;
mod update;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::task::Waker;

use arc_swap::{ArcSwap, Guard};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use self::candidates::Candidates;
pub(crate) use self::feed::Audience;
use self::feed::Feed;
pub use self::feed::Updates;
pub(crate) use self::fingerprint::{Fingerprints, overrides_fingerprint};
pub(crate) use self::freshness::Freshness;
pub use self::history::{ChangedItem, HistoryEntry};
use self::history::{History, Transition};
pub(crate) use self::inheriting::Frozen;
pub(crate) use self::item_hash::hashed_full_form;
use self::listeners::Listeners;
pub(crate) use self::listeners::Subscription;
pub(crate) use self::offers::{Cached, Receipt};
pub(crate) use self::overrides::Layer;
use self::overrides::Overrides;
pub(crate) use self::provenance::{Basis, Provenance, Validator};
pub use self::provenance::{Origin, Undecodable};
pub(crate) use self::store_offers::StoredCopy;
pub(crate) use self::supplier::{Family, Rank, Supplier};
use self::update::Touched;
pub use self::update::{FlagSet, RawItem, Update};
use crate::model::{Key, Retire, Snapshot};
use crate::runtime::{Clock, Moment};
use crate::sdk_key::SdkKey;

pub(crate) struct Dataset {
    served: ArcSwap<Served>,
    /// Whoever publishes takes turns by this lock. Readers do not touch it.
    guarded: Mutex<Guarded>,
    listeners: Listeners,
    history: History,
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
    /// The same for as long as the contents are.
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
        overrides::warn_of_unmatched(&before, &after);
        if let Some(at) = changed_at {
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
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Dataset")
            .field(&self.load().provenance)
            .finish()
    }
}
