//! Processes that share a store. Each has the real dataset, writer and reader, and a test plays its
//! source.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::MemoryStore;
use crate::callback::Callback;
use crate::dataset::{Dataset, Family, Freshness, Served, Supplier};
use crate::model::{ChangeSet, ItemKind};
use crate::retry::Jitter;
use crate::runtime::{Clock, Host, Latch, Moment, keep_work_on_this_thread};
use crate::sdk_key::SdkKey;
use crate::stores::database::census::StoreKey;
use crate::stores::{Need, PersistentStore, StoreReport, StoreSettings, StoredFlags};

pub(super) const CACHE_TIME: Duration = Duration::from_secs(15);

/// One state of the service.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Edition(pub(super) BTreeMap<StoreKey, Value>);

pub(super) fn constant(version: u64, value: i64) -> Value {
    json!({"version": version, "offVariation": 0, "variations": [value]})
}

/// The same, as made with this salt.
pub(super) fn salted(salt: &str, version: u64, value: i64) -> Value {
    let mut flag = constant(version, value);
    flag["salt"] = salt.into();
    flag
}

impl Edition {
    /// A flag `gate` that admits whoever is not in the segment `blocked`, and a flag `limit`.
    pub(super) fn with_limit(version: u64, value: i64) -> Self {
        let clause = json!({"op": "segmentMatch", "values": ["blocked"], "negate": true});
        let gate = json!({"version": 1, "rules": [{"variation": 0, "clauses": [clause]}]});
        let mut edition = Self::default().with("gate", gate);
        let blocked = (ItemKind::Segment, "blocked".to_owned());
        edition.0.insert(blocked, json!({"version": 1}));
        edition.with("limit", constant(version, value))
    }

    pub(super) fn with(mut self, key: &str, flag: Value) -> Self {
        self.0.insert((ItemKind::Flag, key.to_owned()), flag);
        self
    }

    /// With so many more flags that reading them all shows.
    pub(super) fn padded(self, flags: usize) -> Self {
        (0..flags).fold(self, |it, n| it.with(&format!("pad-{n}"), constant(1, 0)))
    }

    /// As flagkeel writes it.
    pub(super) fn texts(&self) -> impl Iterator<Item = (StoreKey, String)> {
        self.0.iter().map(|(id, it)| (id.clone(), it.to_string()))
    }

    /// As another SDK writes it: the same items in other words.
    pub(super) fn foreign_texts(&self) -> impl Iterator<Item = (StoreKey, String)> {
        self.0
            .iter()
            .map(|(id, it)| (id.clone(), format!("{it:#}")))
    }

    fn changes_from(&self, before: &Self) -> ChangeSet {
        let mut changes = ChangeSet::partial();
        for (id, item) in self
            .0
            .iter()
            .filter(|(id, it)| before.0.get(id) != Some(it))
        {
            changes.put(id.0, &id.1, item);
        }
        for (id, item) in before.0.iter().filter(|(id, _)| !self.0.contains_key(id)) {
            changes.delete(id.0, &id.1, item["version"].as_u64().unwrap_or(0) + 1);
        }
        changes
    }
}

pub(super) struct Crowd {
    pub(super) store: MemoryStore,
    clock: Clock,
    seed: Cell<u64>,
}

/// A process. Dropping it is a crash.
pub(super) struct Sharer {
    pub(super) store: MemoryStore,
    pub(super) dataset: Arc<Dataset>,
    pub(super) edition: Edition,
    flags: Arc<StoredFlags>,
    reports: Arc<Mutex<Vec<StoreReport>>>,
    stop: Latch,
}

impl Crowd {
    pub(super) fn new() -> Self {
        keep_work_on_this_thread();
        let epoch = Moment {
            instant: Instant::now(),
            date: SystemTime::now(),
        };
        Self {
            store: MemoryStore::default(),
            clock: Clock::of(Handle::current()).dated_from(Some(epoch)),
            seed: Cell::new(0),
        }
    }

    /// Starts a writer whose stream delivers `edition`.
    pub(super) async fn writer(&self, edition: &Edition) -> Sharer {
        let store = self.store.for_another();
        let mut writer = self.start(PersistentStore::read_write(store.clone()), store);
        writer.hear_all(edition).await;
        writer
    }

    /// Starts a client with no sources.
    pub(super) async fn reader(&self, cache_time: Duration) -> Sharer {
        let store = self.store.for_another();
        let settings = PersistentStore::read_only(store.clone()).cache_time(cache_time);
        let reader = self.start(settings, store);
        pass(0.5).await;
        reader
    }

    fn start(&self, settings: PersistentStore, store: MemoryStore) -> Sharer {
        let key = Arc::new(ArcSwap::from_pointee(SdkKey::none()));
        let dataset = Arc::new(Dataset::new(key, self.clock.clone(), Arc::new(drop)));
        let reports = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&reports);
        let report = Callback(Arc::new(move |report| sink.lock().push(report)) as _);
        let has_sources = settings.is_writable;
        let settings = StoreSettings {
            // A lookup's timeout runs on real time, and must not decide anything here.
            flags: Some(settings.lookup_timeout(Duration::from_secs(3600))),
            big_segments: None,
        };
        let host = || Host::on(Some(Handle::current()));
        let jitter = Jitter::seeded(self.seed.replace(self.seed.get() + 1));
        let work = settings.build(host, &dataset, &report, has_sources, jitter);
        let (work, stop) = (work.unwrap().unwrap(), Latch::default());
        let flags = work.lookups.flags.clone().unwrap();
        work.start(stop.clone(), Duration::ZERO).unwrap();
        Sharer {
            store,
            dataset,
            edition: Edition::default(),
            flags,
            reports,
            stop,
        }
    }

    /// What a flag in the store gives, unless it is absent or deleted.
    pub(super) fn stored(&self, key: &str) -> Option<i64> {
        let tables = self.store.tables();
        value_in(tables.items.get(&(ItemKind::Flag, key.to_owned()))?)
    }

    /// Writes one flag, as another SDK would.
    pub(super) fn put(&self, key: &str, flag: &Value) {
        let id = (ItemKind::Flag, key.to_owned());
        self.store.tables().items.insert(id, format!("{flag:#}"));
    }
}

impl Sharer {
    pub(super) async fn hear_all(&mut self, edition: &Edition) {
        let mut changes = edition.changes_from(&Edition::default());
        changes.replaces_all = true;
        self.commit(changes, edition);
        pass(0.1).await;
    }

    pub(super) async fn hear(&mut self, edition: &Edition) {
        self.hear_at_once(edition);
        pass(0.1).await;
    }

    /// Its stream delivers the changes that lead to `edition`.
    pub(super) fn hear_at_once(&mut self, edition: &Edition) {
        self.commit(edition.changes_from(&self.edition), edition);
    }

    fn commit(&mut self, changes: ChangeSet, edition: &Edition) {
        let from = Supplier::live("stream", Family::Fdv2);
        let outcome = self.dataset.commit_now(changes, &from, Freshness::Live);
        assert!(outcome.unwrap());
        self.edition = edition.clone();
    }

    /// Its stream has ended, and was last known to be well so long ago.
    pub(super) fn lose_stream(&self, age: Duration) {
        let at = self.dataset.clock().moment();
        self.dataset.set_freshness(Freshness::Aging { at, age });
    }

    pub(super) async fn find(&self, need: Need<'_>) -> Arc<Served> {
        self.flags.flags_async(need).await
    }

    pub(super) async fn value(&self, key: &str) -> Option<i64> {
        value_of(&*self.find(Need::Flag(key)).await, key)
    }

    /// Whether the flag `gate` can be read. It panics if that would admit those who are blocked.
    pub(super) async fn has_gate(&self) -> bool {
        has_gate(&*self.find(Need::Flag("gate")).await)
    }

    pub(super) fn is_failing(&self) -> bool {
        self.flags.is_failing()
    }

    pub(super) fn stale_for(&self) -> Duration {
        let freshness = self.dataset.load().label.freshness;
        freshness.age(self.dataset.clock().moment())
    }

    /// Each failure that has been reported since this was last asked.
    pub(super) fn take_failures(&self) -> Vec<String> {
        let failure = |report| match report {
            StoreReport::Unreadable(error) | StoreReport::Unwritable(error) => Some(error),
            _ => None,
        };
        let mut reports = self.reports.lock();
        let failures = reports.drain(..).filter_map(failure);
        failures.map(|error| error.to_string()).collect()
    }
}

impl Drop for Sharer {
    fn drop(&mut self) {
        self.store.set_health(super::Health::Down);
        self.stop.release();
    }
}

#[track_caller]
pub(super) fn has_gate(served: &Served) -> bool {
    let has = |kind, key| served.contents.text_of(kind, key).is_some();
    let has_gate = has(ItemKind::Flag, "gate");
    assert!(
        !has_gate || has(ItemKind::Segment, "blocked"),
        "those who are blocked are let in"
    );
    has_gate
}

pub(super) fn value_of(served: &Served, key: &str) -> Option<i64> {
    value_in(served.contents.text_of(ItemKind::Flag, key)?.json)
}

fn value_in(json: &str) -> Option<i64> {
    serde_json::from_str::<Value>(json).unwrap()["variations"][0].as_i64()
}

pub(super) async fn pass(seconds: f64) {
    sleep(Duration::from_secs_f64(seconds)).await;
}
