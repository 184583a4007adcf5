//! A database in memory, which can fail, hang, run out of room and lose what it has.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::sleep;

use crate::model::ItemKind;
use crate::stores::database::census::StoreKey;
use crate::stores::{FlagStore, ItemCounts, StoreError, StoredItem, Survey, Swap};

const LATENCY: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Health {
    #[default]
    Well,
    Down,
    Hanging,
    /// It says how it stands, and fails everything else.
    AnswersOnlyProbes,
    FailsWholeReads,
    /// It refuses every write.
    Full,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tables {
    pub(crate) items: BTreeMap<StoreKey, String>,
    pub(crate) is_initialized: bool,
    pub(crate) record: Option<String>,
}

/// One process's way to the database. Clones are the same way.
#[derive(Clone, Default)]
pub(crate) struct MemoryStore {
    tables: Arc<Mutex<Tables>>,
    line: Arc<Mutex<Line>>,
    /// It has only the five methods that every store must have.
    pub(crate) keeps_no_record: bool,
    /// Others can see its swaps half made.
    pub(crate) is_not_atomic: bool,
}

#[derive(Default)]
struct Line {
    health: Health,
    usage: Usage,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) requests: usize,
    pub(crate) bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Probe,
    Read,
    Write,
}

impl Tables {
    pub(crate) fn evict(&mut self, lost: ItemKind) {
        self.items.retain(|(kind, _), _| *kind != lost);
    }

    /// Writes a full set, as any SDK would.
    pub(crate) fn fill(&mut self, items: impl IntoIterator<Item = (StoreKey, String)>) {
        (self.items, self.is_initialized) = (items.into_iter().collect(), true);
    }
}

impl MemoryStore {
    /// Another process's way to the same database.
    pub(crate) fn for_another(&self) -> Self {
        Self {
            line: Arc::default(),
            ..self.clone()
        }
    }

    pub(crate) fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock()
    }

    pub(crate) fn health(&self) -> Health {
        self.line.lock().health
    }

    pub(crate) fn set_health(&self, health: Health) {
        self.line.lock().health = health;
    }

    /// What has gone this way since this was last asked.
    pub(crate) fn take_usage(&self) -> Usage {
        std::mem::take(&mut self.line.lock().usage)
    }

    fn charge<'a>(&self, texts: impl IntoIterator<Item = &'a String>) {
        self.line.lock().usage.bytes += texts.into_iter().map(String::len).sum::<usize>();
    }

    async fn call<T>(
        &self,
        access: Access,
        act: impl FnOnce(&mut Tables) -> T,
    ) -> Result<T, StoreError> {
        self.line.lock().usage.requests += 1;
        match (self.health(), access) {
            (Health::Hanging, _) => std::future::pending().await,
            (Health::Down, _) | (Health::AnswersOnlyProbes, Access::Read | Access::Write) => {
                Err("it is down".into())
            }
            (Health::Full, Access::Write) => Err("it is out of memory".into()),
            _ => {
                let answer = act(&mut self.tables());
                sleep(LATENCY).await;
                Ok(answer)
            }
        }
    }

    async fn swap_at_once(&self, swaps: &[Swap]) -> Result<bool, StoreError> {
        let id = |swap: &Swap| (swap.kind, swap.key.clone());
        let swap_all = |tables: &mut Tables| {
            let is_as_read = |swap: &Swap| tables.items.get(&id(swap)) == swap.held.as_ref();
            let may_swap = swaps.iter().all(is_as_read);
            for swap in swaps.iter().filter(|_| may_swap) {
                match swap.json.clone() {
                    Some(json) => tables.items.insert(id(swap), json),
                    None => tables.items.remove(&id(swap)),
                };
            }
            may_swap
        };
        self.call(Access::Write, swap_all).await
    }
}

impl FlagStore for MemoryStore {
    async fn get(&self, kind: ItemKind, key: &str) -> Result<Option<String>, StoreError> {
        let get = |tables: &mut Tables| tables.items.get(&(kind, key.to_owned())).cloned();
        let found = self.call(Access::Read, get).await?;
        self.charge(&found);
        Ok(found)
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        if self.health() == Health::FailsWholeReads {
            return Err("the answer is too long".into());
        }
        let items = self.call(Access::Read, |it| it.items.clone()).await?;
        self.charge(items.values());
        let item = |((kind, key), json)| StoredItem { kind, key, json };
        Ok(items.into_iter().map(item).collect())
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        self.call(Access::Probe, |it| it.is_initialized).await
    }

    async fn replace_all(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        self.charge(items.iter().map(|item| &item.json));
        let entry = |item: &StoredItem| ((item.kind, item.key.clone()), item.json.clone());
        self.call(Access::Write, |it| it.fill(items.iter().map(entry)))
            .await
    }

    async fn upsert(&self, _: &[StoredItem]) -> Result<(), StoreError> {
        unreachable!("only the default `swap` calls it")
    }

    async fn swap(&self, swaps: &[Swap]) -> Result<bool, StoreError> {
        self.charge(swaps.iter().flat_map(|swap| &swap.json));
        let at_once = if self.is_not_atomic { 1 } else { usize::MAX };
        for some in swaps.chunks(at_once) {
            if !self.swap_at_once(some).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn survey(&self) -> Result<Option<Survey>, StoreError> {
        if self.keeps_no_record {
            return Ok(None);
        }
        let survey = |tables: &mut Tables| {
            let mut counts = ItemCounts::default();
            tables.items.keys().for_each(|id| *counts.of_mut(id.0) += 1);
            Survey {
                is_initialized: tables.is_initialized,
                record: tables.record.clone(),
                counts: Some(counts),
            }
        };
        let survey = self.call(Access::Probe, survey).await?;
        self.charge(&survey.record);
        Ok(Some(survey))
    }

    async fn swap_record(&self, held: Option<&str>, record: &str) -> Result<bool, StoreError> {
        let swap = |tables: &mut Tables| {
            let is_as_read = tables.record.as_deref() == held;
            if is_as_read {
                tables.record = Some(record.to_owned());
            }
            is_as_read
        };
        self.call(Access::Write, swap).await
    }
}
