//! A store that holds what some other SDK wrote, and that a test can take down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::SystemTime;

use flagkeel::sources::ItemKind;
use flagkeel::stores::{BigSegmentStore, FlagStore, Membership, StoreError, StoredItem};
use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Clone, Default)]
pub(crate) struct FixedStore {
    items: Vec<StoredItem>,
    is_down: Arc<AtomicBool>,
    gate: Arc<Mutex<()>>,
}

impl FixedStore {
    pub(crate) fn with(mut self, kind: ItemKind, key: &str, json: &str) -> Self {
        let (key, json) = (key.into(), json.into());
        self.items.push(StoredItem { kind, key, json });
        self
    }

    /// The store answers nothing until this is dropped.
    pub(crate) fn hold(&self) -> OwnedMutexGuard<()> {
        Arc::clone(&self.gate).try_lock_owned().unwrap()
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }

    async fn answer<T>(&self, answer: T) -> Result<T, StoreError> {
        drop(self.gate.lock().await);
        match self.is_down.load(SeqCst) {
            true => Err("it is down".into()),
            false => Ok(answer),
        }
    }
}

impl FlagStore for FixedStore {
    async fn get(&self, kind: ItemKind, key: &str) -> Result<Option<String>, StoreError> {
        let found = self
            .items
            .iter()
            .find(|it| (it.kind, &*it.key) == (kind, key));
        self.answer(found.map(|item| item.json.clone())).await
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        self.answer(self.items.clone()).await
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        self.answer(!self.items.is_empty()).await
    }

    async fn replace_all(&self, _: &[StoredItem]) -> Result<(), StoreError> {
        self.answer(()).await
    }

    async fn upsert(&self, _: &[StoredItem]) -> Result<(), StoreError> {
        self.answer(()).await
    }
}

impl BigSegmentStore for FixedStore {
    async fn membership(&self, _: &str) -> Result<Membership, StoreError> {
        self.answer(Membership::default()).await
    }

    async fn last_synchronized(&self) -> Result<Option<SystemTime>, StoreError> {
        self.answer(None).await
    }
}
