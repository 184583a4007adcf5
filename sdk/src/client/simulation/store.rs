//! A database in memory, which can fail, hang and be emptied.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::history::{FLAGS, flags_of};
use crate::sources::ItemKind;
use crate::stores::{FlagStore, StoreError, StoredItem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    Well,
    Down,
    Hanging,
    /// It says whether it is initialized, and fails everything else.
    AnswersOnlyProbes,
}

#[derive(Clone)]
pub(super) struct MemoryStore(Arc<Mutex<Tables>>);

pub(super) struct Tables {
    flags: BTreeMap<String, StoredItem>,
    is_initialized: bool,
    health: Health,
    /// Since when it has been well and has had flags, without a break.
    pub(super) usable_since: Option<Instant>,
}

impl Tables {
    /// What each of the flags gives, if it has been initialized.
    pub(super) fn values(&self) -> Option<[Option<i64>; 4]> {
        let value = |key| {
            let flag: Value = serde_json::from_str(&self.flags.get(key)?.json).unwrap();
            flag["variations"][0].as_i64()
        };
        self.is_initialized.then(|| FLAGS.map(value))
    }

    pub(super) fn set_health(&mut self, health: Health) {
        self.health = health;
        self.note_use();
    }

    pub(super) fn empty(&mut self) {
        (self.flags, self.is_initialized) = Default::default();
        self.note_use();
    }

    /// Writes a state as some other SDK would.
    pub(super) fn fill(&mut self, state: i64) {
        let item = |(key, flag): (&str, Option<Value>)| {
            Some(StoredItem {
                kind: ItemKind::Flag,
                key: key.into(),
                json: flag?.to_string(),
            })
        };
        self.replace(flags_of(state).filter_map(item));
    }

    fn replace(&mut self, items: impl Iterator<Item = StoredItem>) {
        self.flags = items.map(|item| (item.key.clone(), item)).collect();
        self.is_initialized = true;
        self.note_use();
    }

    fn note_use(&mut self) {
        let is_usable = self.is_initialized && self.health == Health::Well;
        self.usable_since = is_usable.then(|| self.usable_since.unwrap_or_else(Instant::now));
    }
}

impl MemoryStore {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(Tables {
            flags: BTreeMap::new(),
            is_initialized: false,
            health: Health::Well,
            usable_since: None,
        })))
    }

    pub(super) fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.lock()
    }

    async fn call<T>(
        &self,
        is_probe: bool,
        act: impl FnOnce(&mut Tables) -> T,
    ) -> Result<T, StoreError> {
        let health = self.tables().health;
        match health {
            Health::Hanging => std::future::pending().await,
            Health::AnswersOnlyProbes | Health::Well if is_probe => Ok(act(&mut self.tables())),
            Health::AnswersOnlyProbes | Health::Down => Err("it is down".into()),
            Health::Well => {
                let answer = act(&mut self.tables());
                sleep(Duration::from_millis(2)).await;
                Ok(answer)
            }
        }
    }
}

impl FlagStore for MemoryStore {
    async fn get(&self, _: ItemKind, key: &str) -> Result<Option<String>, StoreError> {
        self.call(false, |tables| Some(tables.flags.get(key)?.json.clone()))
            .await
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        self.call(false, |tables| tables.flags.values().cloned().collect())
            .await
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        self.call(true, |tables| tables.is_initialized).await
    }

    async fn replace_all(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        self.call(false, |tables| tables.replace(items.iter().cloned()))
            .await
    }

    async fn upsert(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        let upsert = |tables: &mut Tables| {
            for item in items {
                let held = tables.flags.get(&item.key);
                if held.is_none_or(|held| held.version() < item.version()) {
                    tables.flags.insert(item.key.clone(), item.clone());
                }
            }
        };
        self.call(false, upsert).await
    }
}
