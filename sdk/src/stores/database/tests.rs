//! What takes minutes of a store's trouble to show, on a virtual clock.

use std::future::pending;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::vec::IntoIter;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::fetcher::Fetcher;
use super::*;
use crate::dataset::{Dataset, Family, Freshness, Supplier};
use crate::model::ChangeSet;
use crate::runtime::Latch;
use crate::stores::StoreError;

/// It has been initialized, counts full writes, and never answers a read of everything.
#[derive(Clone, Default)]
struct Tally {
    is_down: Arc<AtomicBool>,
    full_writes: Arc<AtomicUsize>,
}

impl FlagStore for Tally {
    async fn get(&self, _: ItemKind, _: &str) -> Result<Option<String>, StoreError> {
        Ok(None)
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        pending().await
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        match self.is_down.load(SeqCst) {
            true => Err("it is down".into()),
            false => Ok(true),
        }
    }

    async fn replace_all(&self, _: &[StoredItem]) -> Result<(), StoreError> {
        self.full_writes.fetch_add(1, SeqCst);
        Ok(())
    }

    async fn upsert(&self, _: &[StoredItem]) -> Result<(), StoreError> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn loads_do_not_pile_up_behind_a_store_that_hangs() {
    let fetcher = Fetcher::new(
        Callback(Arc::new(Tally::default())),
        Arc::new(Dataset::detached()),
        Duration::ZERO,
        false,
    );
    let began = Instant::now();
    let loads = (0..10).map(|_| fetcher.fetch(Need::Everything, began));
    assert!(join_all(loads).await.iter().all(Result::is_err));
    assert!(began.elapsed() < BULK_LIMIT * 3);
}

#[tokio::test(start_paused = true)]
async fn old_flags_do_not_replace_those_of_a_store_that_is_back() {
    let (store, dataset) = (Tally::default(), Arc::new(Dataset::detached()));
    let fetch = |family| {
        let (from, now) = (Supplier::live("poll", family), dataset.clock().moment());
        dataset
            .commit_now(ChangeSet::full(), &from, Freshness::as_of(now))
            .unwrap();
    };
    let writes_after_outage = async |seconds| {
        store.is_down.store(true, SeqCst);
        sleep(Duration::from_secs(seconds)).await;
        store.is_down.store(false, SeqCst);
        sleep(Duration::from_secs(2)).await;
        store.full_writes.load(SeqCst)
    };
    let settings = PersistentStore::read_write(store.clone());
    let writer = Writer::new(&settings, Arc::clone(&dataset), Callback(Arc::new(drop)));
    tokio::spawn(async { writer.run(&Latch::default(), Duration::ZERO).await });

    fetch(Family::Fdv2);
    assert_eq!(writes_after_outage(2).await, 1);
    assert_eq!(writes_after_outage(600).await, 1);
    fetch(Family::Fdv2);
    assert_eq!(writes_after_outage(2).await, 2);
    fetch(Family::Files);
    assert_eq!(writes_after_outage(2).await, 2);
}

/// Each request finds it filled or empty, as the next of these says.
struct Flickering(Mutex<IntoIter<bool>>);

impl Flickering {
    fn fetcher(states: &[bool]) -> Fetcher {
        let store = Self(Mutex::new(Vec::from(states).into_iter()));
        let dataset = Arc::new(Dataset::detached());
        Fetcher::new(Callback(Arc::new(store)), dataset, Duration::ZERO, false)
    }

    fn flag(&self) -> Option<StoredItem> {
        let is_filled = self.0.lock().next().expect("no further request");
        is_filled.then(|| StoredItem {
            kind: ItemKind::Flag,
            key: "limit".into(),
            json: "{}".into(),
        })
    }
}

impl FlagStore for Flickering {
    async fn get(&self, _: ItemKind, _: &str) -> Result<Option<String>, StoreError> {
        Ok(self.flag().map(|flag| flag.json))
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        Ok(self.flag().into_iter().collect())
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        Ok(self.flag().is_some())
    }

    async fn replace_all(&self, _: &[StoredItem]) -> Result<(), StoreError> {
        Err("it is read-only".into())
    }

    async fn upsert(&self, _: &[StoredItem]) -> Result<(), StoreError> {
        Err("it is read-only".into())
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_answer_from_just_before_a_store_was_filled_is_not_believed() {
    for need in [Need::Flag("limit"), Need::Everything] {
        let fetcher = Flickering::fetcher(&[false, true, true]);
        let found = fetcher.fetch(need, Instant::now()).await.unwrap();
        let served = found.unwrap_or_else(|| fetcher.dataset.current());
        assert!(served.find_flag("limit").is_some(), "{need:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_emptied_straight_after_its_first_read_has_failed() {
    for need in [Need::Flag("limit"), Need::Everything] {
        let fetcher = Flickering::fetcher(&[true, true, false, false]);
        fetcher.fetch(need, Instant::now()).await.unwrap();
        let again = fetcher.fetch(need, Instant::now()).await;
        assert_eq!(again.unwrap_err(), "it has been emptied");
    }
}
