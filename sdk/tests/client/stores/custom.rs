//! Stores of the application's own, which can fail in ways that Redis cannot be made to.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use flagkeel::sources::{Files, ItemKind, Streaming};
use flagkeel::stores::{
    BigSegmentStore, BigSegments, FlagStore, Membership, PersistentStore, StoreError, StoredItem,
};
use flagkeel::{
    BigSegmentsStatus, Client, Context, DataSystem, EvalError, Origin, SdkKind, State, Timers,
};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use sdk_test_harness::mock::{Data, Endpoint, MockService};
use serde_json::{Value, json};

use super::{big_segment, daemon, for_segment, serving};
use crate::cache::{cached, take_down};
use crate::support::{PATIENCE, builder, number, ready, user, wait_until};

#[derive(Clone, Copy, Default)]
enum Health {
    #[default]
    Answers,
    Fails,
    FailsLoads,
    /// Each lookup of items takes 0.8 s.
    IsSlow,
    /// Lookups of items wait for another mood.
    StallsLookups,
    Hangs,
    Panics,
}

/// A read-only store of both kinds.
#[derive(Clone, Default)]
struct MemoryStore {
    items: Arc<Mutex<Vec<StoredItem>>>,
    health: Arc<Mutex<Health>>,
    lookups: Arc<AtomicUsize>,
}

impl MemoryStore {
    fn with(self, kind: ItemKind, key: &str, item: &Value) -> Self {
        let (key, json) = (key.to_owned(), item.to_string());
        let mut items = self.items.lock();
        items.retain(|item| (item.kind, &item.key) != (kind, &key));
        items.push(StoredItem { kind, key, json });
        drop(items);
        self
    }

    fn with_limit(value: i64) -> Self {
        Self::default().with(ItemKind::Flag, "limit", &serving(1, value))
    }

    fn set_health(&self, health: Health) {
        *self.health.lock() = health;
    }

    fn lookups(&self) -> usize {
        self.lookups.load(SeqCst)
    }

    fn read_only(&self) -> PersistentStore {
        PersistentStore::read_only(self.clone()).lookup_timeout(PATIENCE)
    }

    async fn begin_lookup(&self) {
        self.lookups.fetch_add(1, SeqCst);
        if matches!(*self.health.lock(), Health::IsSlow) {
            tokio::time::sleep(Duration::from_millis(800)).await;
        }
        while matches!(*self.health.lock(), Health::StallsLookups) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    async fn answer<T>(&self, answer: T) -> Result<T, StoreError> {
        // A real store needs its runtime's reactor, so this one does too.
        tokio::time::sleep(Duration::from_millis(1)).await;
        let health = *self.health.lock();
        match health {
            Health::Answers | Health::IsSlow | Health::FailsLoads | Health::StallsLookups => {
                Ok(answer)
            }
            Health::Fails => Err("the store failed".into()),
            Health::Hangs => pending().await,
            Health::Panics => panic!("the store panicked"),
        }
    }
}

impl FlagStore for MemoryStore {
    async fn get(&self, kind: ItemKind, key: &str) -> Result<Option<String>, StoreError> {
        self.begin_lookup().await;
        let found = self
            .items
            .lock()
            .iter()
            .find(|item| (item.kind, &*item.key) == (kind, key))
            .cloned();
        self.answer(found.map(|item| item.json)).await
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        self.begin_lookup().await;
        if matches!(*self.health.lock(), Health::FailsLoads) {
            return Err("the load fell".into());
        }
        let items = self.items.lock().clone();
        self.answer(items).await
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        self.answer(true).await
    }

    async fn replace_all(&self, _: &[StoredItem]) -> Result<(), StoreError> {
        Err("the memory is read-only".into())
    }

    async fn upsert(&self, _: &[StoredItem]) -> Result<(), StoreError> {
        Err("the memory is read-only".into())
    }
}

impl BigSegmentStore for MemoryStore {
    async fn membership(&self, _: &str) -> Result<Membership, StoreError> {
        self.begin_lookup().await;
        let both = vec!["big.g7".to_owned()];
        self.answer(Membership {
            included: both.clone(),
            excluded: both,
        })
        .await
    }

    async fn last_synchronized(&self) -> Result<Option<SystemTime>, StoreError> {
        self.answer(Some(SystemTime::now())).await
    }
}

fn error_of(client: &Client, key: &str) -> Option<EvalError> {
    client.variation_detail(key, &user(), 0).reason.error()
}

#[tokio::test(flavor = "current_thread")]
async fn a_synchronous_read_is_right_on_the_only_thread_of_the_clients_own_runtime() {
    let memory = MemoryStore::with_limit(5)
        .with(ItemKind::Flag, "gated", &for_segment("outer"))
        .with(
            ItemKind::Segment,
            "outer",
            &json!({"rules": [{"clauses": [{"op": "segmentMatch", "values": ["big"]}]}]}),
        )
        .with(ItemKind::Segment, "big", &big_segment());
    let big_segments = BigSegments::new(memory.clone()).lookup_timeout(PATIENCE);
    let builder = daemon(memory.read_only()).big_segments(big_segments);
    let client = builder
        .runtime(tokio::runtime::Handle::current())
        .start()
        .unwrap();

    assert_eq!((number(&client, "limit"), number(&client, "gated")), (5, 1));
    assert_eq!(error_of(&client, "unknown"), Some(EvalError::FlagNotFound));
    client.close().await.unwrap();
    assert_eq!(number(&client, "limit"), 5);
}

#[tokio::test]
async fn an_async_view_has_done_every_lookup_in_advance() {
    let memory = MemoryStore::default()
        .with(ItemKind::Flag, "gated", &for_segment("big"))
        .with(ItemKind::Segment, "big", &big_segment());
    let big_segments = BigSegments::new(memory.clone())
        .cache_size(0)
        .lookup_timeout(PATIENCE);
    let client = daemon(memory.read_only().cache_time(Duration::ZERO))
        .big_segments(big_segments)
        .start()
        .unwrap();

    let view = client.for_context_async(&user()).await;
    let lookups = memory.lookups();
    memory.set_health(Health::Hangs);
    let detail = view.variation_detail("gated", -1);
    assert_eq!(
        (detail.value, detail.reason.big_segments_status),
        (1, Some(BigSegmentsStatus::Healthy))
    );
    assert_eq!(
        view.all_flags(Default::default())
            .get("gated")
            .unwrap()
            .value,
        1
    );
    assert_eq!(memory.lookups(), lookups);
}

#[test]
fn with_no_end_to_the_cache_time_the_store_is_read_once() {
    let memory = MemoryStore::default()
        .with(ItemKind::Flag, "a", &for_segment("beta"))
        .with(ItemKind::Flag, "b", &for_segment("beta"))
        .with(ItemKind::Segment, "beta", &json!({"included": ["u-17"]}));
    let client = daemon(memory.read_only().cache_time(Duration::MAX))
        .start()
        .unwrap();
    for _ in 0..3 {
        assert_eq!(["a", "b", "c"].map(|key| number(&client, key)), [1, 1, -1]);
    }
    // Two loads that agree show a state that the store really had.
    assert_eq!(memory.lookups(), 2);
}

#[test]
fn a_failing_store_leaves_its_last_answers_and_is_not_waited_for_again() {
    for (health, cause) in [
        (Health::Fails, "the store failed"),
        (Health::Panics, "the store panicked"),
        (Health::Hangs, "no answer within"),
    ] {
        let memory = MemoryStore::with_limit(5);
        let store = memory
            .read_only()
            .cache_time(Duration::ZERO)
            .lookup_timeout(Duration::from_secs(1));
        let client = daemon(store).start().unwrap();
        wait_until("the first answer", || {
            number(&client, "limit") == 5 && client.status().has_data()
        });

        memory.set_health(health);
        assert_eq!(number(&client, "limit"), 5);
        let (began, lookups) = (std::time::Instant::now(), memory.lookups());
        for _ in 0..20 {
            assert_eq!(
                (number(&client, "limit"), error_of(&client, "unread")),
                (5, Some(EvalError::FlagNotFound))
            );
        }
        // The failed lookup is made again in the background, less and less often.
        let (made, retries) = (
            memory.lookups() - lookups,
            1 + began.elapsed().as_millis() / 375,
        );
        assert!(made as u128 <= retries, "{made} lookups");
        let status = client.status();
        assert_eq!(
            (status.state(), status.origin()),
            (State::Interrupted, Some(&Origin::Store))
        );
        assert!(
            status.last_error().unwrap().to_string().contains(cause),
            "{status}"
        );

        memory
            .with(ItemKind::Flag, "limit", &serving(2, 6))
            .set_health(Health::Answers);
        wait_until("recovery", || {
            number(&client, "limit") == 6 && client.status().state() == State::Valid
        });
    }
}

#[tokio::test]
async fn a_client_with_no_sources_stays_interrupted_while_its_store_fails() {
    let memory = MemoryStore::default();
    let client = ready(daemon(memory.read_only()));
    memory.set_health(Health::Fails);
    wait_until("the failure", || {
        client.status().state() == State::Interrupted
    });

    client.retry_now();
    client.set_sdk_key("another-key").unwrap();
    client.refresh(Duration::ZERO, PATIENCE).await.unwrap_err();
    assert_eq!(client.status().state(), State::Interrupted);
}

#[test]
fn live_flags_that_arrive_during_a_lookup_that_fails_are_used() {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    take_down(&mock);
    let memory = MemoryStore::with_limit(5);
    memory.set_health(Health::StallsLookups);
    let client = builder(&mock).store(memory.read_only()).start().unwrap();

    std::thread::scope(|scope| {
        let read = scope.spawn(|| number(&client, "limit"));
        let view = scope.spawn(|| pollster::block_on(client.for_context_async(&user())));
        wait_until("the load", || memory.lookups() == 1);
        mock.heal_all();
        client.retry_now();
        client.ready_blocking(PATIENCE).unwrap();
        memory.set_health(Health::Fails);
        assert_eq!(read.join().unwrap(), 1);
        assert_eq!(view.join().unwrap().variation("limit", -1), 1);
    });
}

#[test]
fn with_no_sources_ready_waits_for_the_store() {
    let memory = MemoryStore::with_limit(5);
    memory.set_health(Health::Fails);
    let client = daemon(memory.read_only()).start().unwrap();
    wait_until("the error", || client.status().last_error().is_some());
    let why = client.ready_blocking(Duration::ZERO).unwrap_err();
    assert!(why.to_string().contains("the store failed"), "{why}");

    memory.set_health(Health::Answers);
    client.ready_blocking(PATIENCE).unwrap();
    assert!(client.status().has_data());
}

#[test]
fn with_a_slow_store_a_ready_client_has_every_flag_and_one_that_is_not_has_no_data() {
    let memory = MemoryStore::with_limit(5);
    memory.set_health(Health::IsSlow);
    let client = daemon(PersistentStore::read_only(memory.clone()))
        .start()
        .unwrap();
    assert_eq!(error_of(&client, "limit"), Some(EvalError::ClientNotReady));
    assert!(!client.status().has_data());

    client.ready_blocking(PATIENCE).unwrap();
    memory.set_health(Health::Hangs);
    assert_eq!(client.for_context(&user()).variation("limit", -1), 5);
    assert!(client.status().has_data() && client.status().last_error().is_none());
}

#[test]
fn a_segment_that_the_store_lacks_is_an_error_and_no_miss() {
    let memory = MemoryStore::default().with(ItemKind::Flag, "gated", &for_segment("blocked"));
    let client = ready(daemon(memory.read_only()));
    assert_eq!(error_of(&client, "gated"), Some(EvalError::StoreError));
    assert_eq!(client.status().state(), State::Interrupted);
}

#[test]
fn a_store_with_no_record_outranks_a_cache_file_of_the_same_versions_until_the_service_confirms_that()
 {
    let (mock, _folder, path) = cached();
    take_down(&mock);
    let client = builder(&mock)
        .cache_file(path)
        .store(MemoryStore::with_limit(5).read_only())
        .start()
        .unwrap();
    assert_eq!(number(&client, "limit"), 5);
    wait_until("the status to name the store", || {
        client.status().origin() == Some(&Origin::Store)
    });

    client.set_override("other", 8);
    assert_eq!((number(&client, "limit"), number(&client, "other")), (5, 8));

    mock.heal_all();
    client.retry_now();
    client.ready_blocking(PATIENCE).unwrap();
    assert_eq!(number(&client, "limit"), 1);
    wait_until("the status to name the source", || {
        matches!(client.status().origin(), Some(Origin::Source { .. }))
    });
}

#[tokio::test]
async fn a_big_segment_store_that_hangs_holds_up_one_read_and_shows_in_the_reason() {
    let mock = MockService::with_data(
        Data::new()
            .flag("gated", for_segment("big"))
            .segment("big", big_segment()),
    );
    let memory = MemoryStore::default();
    let settings = BigSegments::new(memory.clone()).poll_interval(Duration::from_millis(10));
    let client =
        ready(builder(&mock).big_segments(settings.lookup_timeout(Duration::from_millis(50))));
    let mut changes = client.big_segment_store_status_changes();
    assert!(changes.next().await.unwrap().is_available);
    memory.set_health(Health::Fails);
    assert!(!changes.next().await.unwrap().is_available);

    memory.set_health(Health::Hangs);
    for _ in 0..20 {
        let detail = client.variation_detail("gated", &user(), -1);
        assert_eq!(
            (detail.value, detail.reason.big_segments_status),
            (0, Some(BigSegmentsStatus::StoreError))
        );
    }
    assert!(memory.lookups() <= 1);

    client.close().await.unwrap();
    assert_eq!(changes.next().await, None);
}

#[test]
fn a_store_outranks_a_flag_file_and_all_its_flags_stay_when_it_fails() {
    let (mock, folder, _) = cached();
    take_down(&mock);
    let file = folder.path().join("shipped.json");
    std::fs::write(&file, r#"{"flagValues": {"limit": 9, "unread": 9}}"#).unwrap();
    let stream = DataSystem::custom().synchronizer(Streaming::new());
    let soon = Timers::default().first_result(Duration::from_millis(300));
    for sources in [
        stream.clone().initializer(Files::new(&file)),
        stream.synchronizer(Files::new(&file)).timers(soon),
    ] {
        let memory = MemoryStore::with_limit(5).with(ItemKind::Flag, "unread", &serving(1, 5));
        let store = memory.read_only().cache_time(Duration::ZERO);
        let client = ready(builder(&mock).data_system(sources).store(store));
        wait_until("the store to be loaded", || memory.lookups() > 0);
        assert_eq!(
            (number(&client, "limit"), client.status().origin()),
            (5, Some(&Origin::Store))
        );

        memory.set_health(Health::Fails);
        assert_eq!(["limit", "unread"].map(|key| number(&client, key)), [5, 5]);
    }
}

#[test]
fn an_override_can_refer_to_a_segment_that_only_the_store_has() {
    let beta = json!({"included": ["u-17"]});
    let memory = MemoryStore::default().with(ItemKind::Segment, "beta", &beta);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("overrides.json");
    let overrides = json!({"flags": {"gated": for_segment("beta")}});
    std::fs::write(&file, overrides.to_string()).unwrap();
    let client = ready(daemon(memory.read_only()).overrides_file(file));
    assert_eq!(number(&client, "gated"), 1);
}

#[test]
fn a_watch_hears_that_live_flags_lack_a_flag_that_it_read_from_the_store() {
    let (mock, _folder, _) = cached();
    take_down(&mock);
    let memory = MemoryStore::default().with(ItemKind::Flag, "gone", &serving(1, 5));
    let client = builder(&mock).store(memory.read_only()).start().unwrap();
    assert_eq!(number(&client, "gone"), 5);
    memory.set_health(Health::Hangs);
    let mut watch = client.watch_variation("gone", user(), -1);
    assert_eq!(*watch.current(), 5);

    Endpoint::DATA.into_iter().for_each(|it| mock.heal(it));
    wait_until("the watch", || {
        client.retry_now();
        let change = watch.changed().now_or_never().flatten();
        change.is_some_and(|change| change.new == -1)
    });
}

#[test]
fn listeners_of_a_client_with_no_sources_hear_of_changes_in_the_store() {
    let memory = MemoryStore::with_limit(5);
    let client = ready(daemon(
        memory.read_only().cache_time(Duration::from_millis(200)),
    ));
    let mut watch = client.watch_variation("limit", user(), -1);
    let mut updates = client.updates();
    assert_eq!(*watch.current(), 5);

    memory.with(ItemKind::Flag, "limit", &serving(2, 6));
    wait_until("the watch", || {
        watch
            .changed()
            .now_or_never()
            .flatten()
            .is_some_and(|change| change.new == 6)
    });
    assert!(
        updates
            .changed()
            .now_or_never()
            .flatten()
            .unwrap()
            .is_full()
    );
    let update = updates.changed().now_or_never().flatten().unwrap();
    assert_eq!(
        update
            .changes()
            .map(|item| item.version())
            .collect::<Vec<_>>(),
        [2]
    );
}

#[test]
fn a_store_that_answers_its_probe_and_fails_reads_is_one_interruption() {
    let memory = MemoryStore::with_limit(5);
    let client = ready(daemon(memory.read_only().cache_time(Duration::ZERO)));
    let changes = client.status_changes();
    memory.set_health(Health::FailsLoads);
    wait_until("staleness to rise", || {
        number(&client, "gated");
        client.status().stale_for() > Duration::from_secs(2)
    });
    client.close_blocking().unwrap();
    let mut states: Vec<_> = pollster::block_on(changes.map(|status| status.state()).collect());
    states.dedup();
    assert_eq!(states, [State::Valid, State::Interrupted, State::Off]);
}

#[test]
fn a_stores_own_error_is_the_cause_of_the_last_error() {
    let memory = MemoryStore::with_limit(5);
    memory.set_health(Health::Fails);
    let client = daemon(memory.read_only()).start().unwrap();
    wait_until("the failure", || client.status().last_error().is_some());
    let status = client.status();
    let cause = std::error::Error::source(&status.last_error().unwrap().error);
    assert_eq!(cause.unwrap().to_string(), "the store failed");
}

#[tokio::test]
async fn a_failing_big_segment_store_leaves_its_last_answers_and_shows_in_the_reason() {
    use BigSegmentsStatus::{Healthy, StoreError};

    let data = Data::new().flag("blocked", for_segment("big"));
    let mock = MockService::with_data(data.segment("big", big_segment()));
    let memory = MemoryStore::default();
    let settings = BigSegments::new(memory.clone()).cache_time(Duration::ZERO);
    let client = ready(builder(&mock).big_segments(settings.lookup_timeout(PATIENCE)));
    let stranger = Context::user("stranger").unwrap();
    for (health, who, expected) in [
        (Health::Answers, user(), (1, Healthy)),
        (Health::Fails, user(), (1, StoreError)),
        (Health::Panics, user(), (1, StoreError)),
        (Health::Fails, stranger, (0, StoreError)),
        (Health::Answers, user(), (1, Healthy)),
    ] {
        memory.set_health(health);
        let view = client.for_context_async(&who).await;
        for detail in [
            client.variation_detail("blocked", &who, -1),
            view.variation_detail("blocked", -1),
        ] {
            let status = detail.reason.big_segments_status.unwrap();
            assert_eq!((detail.value, status), expected);
        }
    }
}

#[tokio::test]
async fn lookups_for_front_ends_push_out_none_of_a_servers_last_answers() {
    let data = Data::new().flag("blocked", for_segment("big"));
    let mock = MockService::with_data(data.segment("big", big_segment()));
    let memory = MemoryStore::default();
    let settings = BigSegments::new(memory.clone()).cache_time(Duration::ZERO);
    let client = ready(builder(&mock).big_segments(settings.lookup_timeout(PATIENCE)));
    assert_eq!(number(&client, "blocked"), 1);
    let mut flags = client.visible_flags(SdkKind::Mobile);
    flags.catch_up();
    assert_eq!(Vec::from_iter(flags.needing_lookups()), ["blocked"]);
    for number in 0..1100 {
        let stranger = Context::user(format!("stranger-{number}")).unwrap();
        flags.for_context_async(&stranger).await;
    }
    memory.set_health(Health::Fails);
    assert_eq!(number(&client, "blocked"), 1);
}
