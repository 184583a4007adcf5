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
use crate::dataset::{Dataset, Family, Freshness, Receipt, Served, Supplier};
use crate::model::{ChangeSet, ItemKind};
use crate::retry::Jitter;
use crate::runtime::{Clock, Host, Latch, Moment, keep_work_on_this_thread};
use crate::sdk_key::SdkKey;
use crate::stores::database::record::StoreKey;
use crate::stores::{PersistentStore, Reading, StoreReport, StoreSettings, StoredFlags};

pub(super) const CACHE_TIME: Duration = Duration::from_secs(15);

/// One state of the service.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ServiceState(pub(super) BTreeMap<StoreKey, Value>);

pub(super) fn constant(version: u64, value: i64) -> Value {
    json!({"version": version, "offVariation": 0, "variations": [value]})
}

/// The same, as made with this salt.
pub(super) fn salted(salt: &str, version: u64, value: i64) -> Value {
    let mut flag = constant(version, value);
    flag["salt"] = salt.into();
    flag
}

impl ServiceState {
    /// A flag `gate` that admits whoever is not in the segment `blocked`, and a flag `limit`.
    pub(super) fn with_limit(version: u64, value: i64) -> Self {
        let clause = json!({"op": "segmentMatch", "values": ["blocked"], "negate": true});
        let gate =
            json!({"version": 1, "on": true, "rules": [{"variation": 0, "clauses": [clause]}]});
        let mut service_state = Self::default().with("gate", gate);
        let blocked = (ItemKind::Segment, "blocked".to_owned());
        service_state.0.insert(blocked, json!({"version": 1}));
        service_state.with("limit", constant(version, value))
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

    pub(super) fn in_full(&self) -> ChangeSet {
        let mut changes = self.changes_from(&Self::default());
        changes.replaces_all = true;
        changes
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

/// What sets a process apart.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ProcessOptions {
    /// How many seconds its clock is ahead.
    pub(super) skew: i64,
    pub(super) key: &'static str,
    pub(super) environment: Option<&'static str>,
}

pub(super) struct Group {
    pub(super) store: MemoryStore,
    clock: Clock,
    seed: Cell<u64>,
}

/// A process. Dropping it is a crash.
pub(super) struct Process {
    pub(super) store: MemoryStore,
    pub(super) dataset: Arc<Dataset>,
    pub(super) service_state: ServiceState,
    flags: Arc<StoredFlags>,
    reports: Arc<Mutex<Vec<StoreReport>>>,
    stop: Latch,
    connection: u64,
}

impl Group {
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

    /// Its store tells its time and its revision.
    pub(super) fn with_redis() -> Self {
        let mut group = Self::new();
        group.store.clock = Some(group.clock.clone());
        group
    }

    /// Its store cannot count, and has a limit on an item.
    pub(super) fn with_dynamodb() -> Self {
        let mut group = Self::new();
        (group.store.max_item_bytes, group.store.is_not_atomic) = (Some(400_000), true);
        group
    }

    /// Starts a writer whose stream delivers `service_state`.
    pub(super) async fn writer(&self, service_state: &ServiceState) -> Process {
        self.writer_with(ProcessOptions::default(), service_state)
            .await
    }

    pub(super) async fn writer_with(
        &self,
        options: ProcessOptions,
        service_state: &ServiceState,
    ) -> Process {
        let mut writer = self.start(PersistentStore::read_write, options, true);
        writer.hear_all(service_state).await;
        writer
    }

    /// Starts a client that only reads the store, and whose source has yet to deliver.
    pub(super) fn client(&self, options: ProcessOptions) -> Process {
        self.start(PersistentStore::read_only, options, true)
    }

    /// Starts a client with no sources.
    pub(super) async fn reader(&self, cache_time: Duration) -> Process {
        let settings = |store| PersistentStore::read_only(store).cache_time(cache_time);
        let reader = self.start(settings, ProcessOptions::default(), false);
        pass(0.5).await;
        reader
    }

    fn start(
        &self,
        settings: impl FnOnce(MemoryStore) -> PersistentStore,
        options: ProcessOptions,
        has_sources: bool,
    ) -> Process {
        let store = self.store.for_another();
        let settings = settings(store.clone());
        let key = SdkKey::parse(options.key).unwrap_or(SdkKey::none());
        options.environment.inspect(|id| key.set_environment_id(id));
        let (mut epoch, skew) = (
            self.clock.moment(),
            Duration::from_secs(options.skew.unsigned_abs()),
        );
        epoch.date = if options.skew < 0 {
            epoch.date - skew
        } else {
            epoch.date + skew
        };
        let (key, clock) = (Arc::new(ArcSwap::from_pointee(key)), self.clock.clone());
        let dataset = Arc::new(Dataset::new(
            key,
            clock.dated_from(Some(epoch)),
            Arc::new(drop),
        ));
        let reports = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&reports);
        let report = Callback(Arc::new(move |report| sink.lock().push(report)) as _);
        let settings = StoreSettings {
            // A lookup's timeout runs on real time, and must not decide anything here.
            flags: Some(settings.lookup_timeout(Duration::from_secs(3600))),
            big_segments: None,
        };
        let host = || Host::on(Some(Handle::current()), tracing::Span::none());
        let jitter = Jitter::seeded(self.seed.replace(self.seed.get() + 1));
        let work = settings.build(host, &dataset, &report, has_sources, jitter);
        let (work, stop) = (work.unwrap().unwrap(), Latch::default());
        let flags = work.lookups.flags.clone().unwrap();
        work.start(stop.clone(), Duration::ZERO).unwrap();
        Process {
            store,
            dataset,
            service_state: ServiceState::default(),
            flags,
            reports,
            stop,
            connection: 0,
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

impl Process {
    /// A new connection to the service delivers `service_state`.
    pub(super) async fn hear_all(&mut self, service_state: &ServiceState) {
        self.reconnect(service_state, None, Duration::ZERO).await;
    }

    /// A new connection delivers `service_state`, from a relay if it says when it `heard` from upstream.
    pub(super) async fn reconnect(
        &mut self,
        service_state: &ServiceState,
        heard: Option<Duration>,
        stale: Duration,
    ) {
        if self.connection > 0 && self.dataset.load().provenance.freshness == Freshness::Live {
            self.lose_stream(Duration::ZERO);
        }
        self.connection += 1;
        let at = self.dataset.clock().moment();
        let heard = heard.map(|age| Freshness::Aging { at, age });
        self.commit(
            service_state.in_full(),
            service_state,
            Freshness::relayed(stale, at),
            heard,
        );
        pass(0.1).await;
    }

    pub(super) async fn hear(&mut self, service_state: &ServiceState) {
        self.hear_at_once(service_state);
        pass(0.1).await;
    }

    /// Its stream delivers the changes that lead to `service_state`.
    pub(super) fn hear_at_once(&mut self, service_state: &ServiceState) {
        self.commit(
            service_state.changes_from(&self.service_state),
            service_state,
            Freshness::Live,
            None,
        );
    }

    fn commit(
        &mut self,
        changes: ChangeSet,
        service_state: &ServiceState,
        freshness: Freshness,
        heard: Option<Freshness>,
    ) {
        let from = Supplier::live("stream", Family::Fdv2);
        let receipt = Receipt {
            connection: self.connection,
            poll_interval: Duration::ZERO,
            freshness,
            heard,
        };
        let draft = self.dataset.draft(changes, &from, &self.dataset.key());
        assert!(self.dataset.commit(draft.unwrap(), &from, receipt));
        self.service_state = service_state.clone();
    }

    /// Its stream has ended, and was last known to be well so long ago.
    pub(super) fn lose_stream(&self, age: Duration) {
        let at = self.dataset.clock().moment();
        self.dataset.set_freshness(Freshness::Aging { at, age });
    }

    /// The flags that a read would be answered from.
    pub(super) async fn find(&self) -> Arc<Served> {
        match self.flags.is_waited_for(&self.dataset.load()) {
            true => self.flags.flags_async().await,
            false => self.dataset.current(),
        }
    }

    pub(super) async fn value(&self, key: &str) -> Option<i64> {
        let served = self.find().await;
        match served.find_flag(key) {
            Some(flag) => flag.live().and(value_of(&served, key)),
            None => {
                self.flags.note_missing(key);
                None
            }
        }
    }

    /// Whether the flag `gate` can be read. It panics if that would admit those who are blocked.
    pub(super) async fn has_gate(&self) -> bool {
        has_gate(&*self.find().await)
    }

    pub(super) fn is_failing(&self) -> bool {
        matches!(
            self.flags.note_missing("limit"),
            Reading::Failing | Reading::Damaged
        )
    }

    pub(super) fn stale_for(&self) -> Duration {
        let freshness = self.dataset.load().provenance.freshness;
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

impl Drop for Process {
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
    serde_json::from_str::<Value>(json).ok()?["variations"][0].as_i64()
}

pub(super) async fn pass(seconds: f64) {
    sleep(Duration::from_secs_f64(seconds)).await;
}
