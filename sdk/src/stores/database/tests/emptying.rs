//! A store that hangs, or is emptied or filled between two requests.

use std::sync::Arc;
use std::time::Duration;
use std::vec::IntoIter;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Health, MemoryStore};
use crate::callback::Callback;
use crate::dataset::Dataset;
use crate::model::ItemKind;
use crate::stores::database::fetcher::Fetcher;
use crate::stores::worker::BULK_LIMIT;
use crate::stores::{FlagStore, Need, StoreError, StoredItem};

#[tokio::test(start_paused = true)]
async fn loads_do_not_pile_up_behind_a_store_that_hangs() {
    let mut store = MemoryStore::default();
    store.keeps_no_record = true;
    store.set_health(Health::Hanging);
    let fetcher = Fetcher::new(
        Callback(Arc::new(store)),
        Arc::new(Dataset::detached()),
        Duration::ZERO,
        false,
    );
    let began = Instant::now();
    let loads = (0..10).map(|_| fetcher.fetch(Need::Everything, began));
    assert!(join_all(loads).await.iter().all(Result::is_err));
    assert!(began.elapsed() < BULK_LIMIT * 3);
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
        assert_eq!(again.unwrap_err().to_string(), "it has been emptied");
    }
}
