//! Reading a store into the read cache.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use parking_lot::RwLock;
use tokio::time::timeout;

use super::DynFlagStore;
use super::read_cache::{Cached, ItemId, Need, ReadCache, renewal_age};
use crate::callback::Callback;
use crate::model::Item;
use crate::model::ItemKind;
use crate::model::Snapshot;
use crate::runtime::blocking;
use crate::stores::worker::{BULK_LIMIT, no_answer};

#[derive(Debug)]
pub(super) struct Fetcher {
    store: Callback<dyn DynFlagStore>,
    pub(super) cache: RwLock<ReadCache>,
    pub(super) lifetime: Duration,
    requires_initialized: bool,
    was_ever_initialized: AtomicBool,
    has_found_items: AtomicBool,
    /// Readers that want everything at the same time share one load.
    whole_load: tokio::sync::Mutex<()>,
}

impl Fetcher {
    pub(super) fn new(
        store: Callback<dyn DynFlagStore>,
        lifetime: Duration,
        requires_initialized: bool,
    ) -> Self {
        Self {
            store,
            cache: RwLock::default(),
            lifetime,
            requires_initialized,
            was_ever_initialized: AtomicBool::new(false),
            has_found_items: AtomicBool::new(false),
            whole_load: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn is_known_uninitialized(&self, cache: &ReadCache, now: Instant) -> bool {
        cache
            .is_initialized
            .as_ref()
            .is_some_and(|known| !known.value && known.holds_at(now, self.lifetime))
    }

    /// Whether reads would find flags in the store.
    pub(super) async fn probe(&self) -> Result<bool, String> {
        let is_initialized = self.is_initialized().await?;
        let is_usable =
            is_initialized && !self.is_known_uninitialized(&self.cache.read(), Instant::now());
        Ok(is_usable || self.has_found_items.load(Relaxed))
    }

    /// What a read made at `read_at` needs, or `None` if the store is not to be used yet.
    pub(super) async fn fetch(
        &self,
        need: Need<'_>,
        read_at: Instant,
    ) -> Result<Option<Arc<Snapshot>>, String> {
        if !self.is_open().await? {
            return Ok(None);
        }
        let snapshot = match need {
            Need::Flag(key) => self.flag(key, read_at).await?,
            Need::Everything => self.everything(read_at).await?,
        };
        self.has_found_items
            .fetch_or(snapshot.flags().next().is_some(), Relaxed);
        Ok(Some(snapshot))
    }

    async fn is_open(&self) -> Result<bool, String> {
        if !self.requires_initialized
            || self
                .cache
                .read()
                .is_initialized
                .as_ref()
                .is_some_and(|known| known.value)
        {
            return Ok(true);
        }
        let (asked_at, is_initialized) = (Instant::now(), self.is_initialized().await?);
        self.cache.write().is_initialized = Some(Cached::new(is_initialized, asked_at));
        Ok(is_initialized)
    }

    /// A store that has been emptied has failed. Believing it would turn every flag to its default.
    async fn is_initialized(&self) -> Result<bool, String> {
        let was_initialized = self.was_ever_initialized.load(Relaxed);
        let is_initialized = self.store.is_initialized().await?;
        if was_initialized && !is_initialized {
            return Err("it has been emptied".into());
        }
        self.was_ever_initialized.fetch_or(is_initialized, Relaxed);
        Ok(is_initialized)
    }

    async fn everything(&self, read_at: Instant) -> Result<Arc<Snapshot>, String> {
        // Bounded, or loads would queue up without end behind a store that hangs.
        let _turn = timeout(BULK_LIMIT, self.whole_load.lock())
            .await
            .map_err(|_| no_answer(BULK_LIMIT))?;
        if let Some(cached) = self
            .cache
            .read()
            .snapshot(Need::Everything)
            .filter(|cached| self.is_young(cached, read_at))
        {
            return Ok(Arc::clone(&cached.value));
        }
        let (asked_at, items) = (Instant::now(), self.store.get_all().await?);
        if items.is_empty() {
            self.is_initialized().await?;
        }
        let compiled = items
            .into_iter()
            .map(|item| Item::compile(item.kind, &item.key, &item.json));
        let snapshot = blocking(|| Snapshot::from_items(compiled)).await;
        Ok(self.keep(Need::Everything, snapshot, asked_at))
    }

    /// Fetches a flag and then, a level at a time, what it refers to.
    async fn flag(&self, key: &str, read_at: Instant) -> Result<Arc<Snapshot>, String> {
        let mut level = vec![(ItemKind::Flag, key.to_owned())];
        let mut seen: HashSet<ItemId> = level.iter().cloned().collect();
        let (mut items, mut oldest) = (Vec::new(), Instant::now());
        while !level.is_empty() {
            for (item, asked_at) in
                try_join_all(level.drain(..).map(|id| self.item(id, read_at))).await?
            {
                oldest = oldest.min(asked_at);
                let references = item.iter().flat_map(Item::references);
                let ids = references.map(|(kind, key)| (kind, key.as_str().to_owned()));
                level.extend(ids.filter(|id| seen.insert(id.clone())));
                items.extend(item);
            }
        }
        Ok(self.keep(Need::Flag(key), Snapshot::from_items(items), oldest))
    }

    async fn item(&self, id: ItemId, read_at: Instant) -> Result<(Option<Item>, Instant), String> {
        if let Some(cached) = self
            .cache
            .read()
            .item(&id)
            .filter(|cached| self.is_young(cached, read_at))
        {
            return Ok((cached.value.clone(), cached.asked_at));
        }
        let (asked_at, json) = (Instant::now(), self.store.get(id.0, &id.1).await?);
        if json.is_none() {
            self.is_initialized().await?;
        }
        let item = json.map(|json| Item::compile(id.0, &id.1, &json));
        self.cache
            .write()
            .keep_item(id, Cached::new(item.clone(), asked_at));
        Ok((item, asked_at))
    }

    /// Too young to be due for renewal.
    fn is_young<T>(&self, cached: &Cached<T>, read_at: Instant) -> bool {
        cached.holds_at(read_at, renewal_age(self.lifetime))
    }

    fn keep(&self, need: Need<'_>, snapshot: Snapshot, asked_at: Instant) -> Arc<Snapshot> {
        let snapshot = Arc::new(snapshot);
        self.cache
            .write()
            .keep_snapshot(need, Cached::new(Arc::clone(&snapshot), asked_at));
        snapshot
    }
}
