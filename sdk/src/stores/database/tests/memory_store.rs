//! A database in memory, which can fail, hang, run out of room and lose what it has.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::sleep;

use crate::model::ItemKind;
use crate::runtime::Clock;
use crate::stores::database::record::StoreKey;
use crate::stores::{FlagStore, ItemCounts, Probe, StoreError, StoredItem, Survey, Swap};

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
    /// A load of everything takes 0.8 s.
    Slow,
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
    /// With this it tells its time and its revision, as Redis does.
    pub(crate) clock: Option<Clock>,
    /// It cannot count its items, and has a limit on their size, as DynamoDB has.
    pub(crate) max_item_bytes: Option<usize>,
    revision: Arc<AtomicU64>,
}

/// The tables, for another process to read or write.
pub(crate) struct TablesGuard<'a>(MutexGuard<'a, Tables>, &'a AtomicU64);

impl Deref for TablesGuard<'_> {
    type Target = Tables;

    fn deref(&self) -> &Tables {
        &self.0
    }
}

impl DerefMut for TablesGuard<'_> {
    fn deref_mut(&mut self) -> &mut Tables {
        self.1.fetch_add(1, Relaxed);
        &mut self.0
    }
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
    pub(crate) loads: usize,
    /// As DynamoDB counts them: one for each row looked up, and one for each 4 KB loaded.
    pub(crate) read_units: usize,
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

    pub(crate) fn tables(&self) -> TablesGuard<'_> {
        TablesGuard(self.tables.lock(), &self.revision)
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
                let answer = act(&mut self.tables.lock());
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
            self.revision.fetch_add(may_swap.into(), Relaxed);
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
        self.line.lock().usage.read_units += 1;
        Ok(found)
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        self.line.lock().usage.loads += 1;
        match self.health() {
            Health::FailsWholeReads => return Err("the answer is too long".into()),
            Health::Slow => sleep(Duration::from_millis(800)).await,
            _ => {}
        }
        // Others can write between the flags and the segments.
        let mut items = self.call(Access::Read, |it| it.items.clone()).await?;
        items.retain(|(kind, _), _| *kind == ItemKind::Flag);
        let segments = Vec::from_iter(
            (self
                .tables()
                .items
                .range((ItemKind::Segment, String::new())..))
            .map(|(id, json)| (id.clone(), json.clone())),
        );
        items.extend(segments);
        self.line.lock().usage.read_units += items.values().map(String::len).sum::<usize>() / 4096;
        self.charge(items.values());
        let item = |((kind, key), json)| StoredItem { kind, key, json };
        Ok(items.into_iter().map(item).collect())
    }

    /// One that is like Redis gives its items in a few parts, each with the last of the one before.
    async fn scan(
        &self,
        cursor: Option<&str>,
    ) -> Result<(Vec<StoredItem>, Option<String>), StoreError> {
        if self.clock.is_none() || self.health() != Health::Well {
            return Ok((self.get_all().await?, None));
        }
        self.line.lock().usage.loads += usize::from(cursor.is_none());
        let first: StoreKey =
            cursor.map_or(Ok((ItemKind::Flag, String::new())), serde_json::from_str)?;
        let part = |tables: &mut Tables| {
            let size = tables.items.len() / 3 + 2;
            let rest = tables.items.range(first..).take(size);
            let items = Vec::from_iter(rest.map(|((kind, key), json)| StoredItem {
                kind: *kind,
                key: key.clone(),
                json: json.clone(),
            }));
            let last = items.get(size - 1);
            let next = last.map(|it| serde_json::json!([it.kind, it.key]).to_string());
            (items, next)
        };
        let (items, next) = self.call(Access::Read, part).await?;
        self.charge(items.iter().map(|item| &item.json));
        Ok((items, next))
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        self.call(Access::Probe, |it| it.is_initialized).await
    }

    async fn replace_all(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        self.charge(items.iter().map(|item| &item.json));
        let entry = |item: &StoredItem| ((item.kind, item.key.clone()), item.json.clone());
        let fill = |tables: &mut Tables| {
            self.revision.fetch_add(1, Relaxed);
            tables.fill(items.iter().map(entry));
        };
        self.call(Access::Write, fill).await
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
        Ok(self.probe().await?.map(|probe| probe.survey))
    }

    async fn probe(&self) -> Result<Option<Probe>, StoreError> {
        if self.keeps_no_record {
            return Ok(None);
        }
        let probe = |tables: &mut Tables| {
            let mut counts = ItemCounts::default();
            tables.items.keys().for_each(|id| *counts.of_mut(id.0) += 1);
            Probe {
                survey: Survey {
                    is_initialized: tables.is_initialized,
                    record: tables.record.clone(),
                    counts: self.max_item_bytes.is_none().then_some(counts),
                },
                revision: self.clock.as_ref().map(|_| self.revision.load(Relaxed)),
                time: self.clock.as_ref().map(|clock| clock.moment().date),
            }
        };
        let probe = self.call(Access::Probe, probe).await?;
        self.charge(&probe.survey.record);
        self.line.lock().usage.read_units += 2;
        Ok(Some(probe))
    }

    fn can_hold(&self, _: ItemKind, _: &str, json: &str) -> bool {
        self.max_item_bytes.is_none_or(|most| json.len() <= most)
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
