//! Reading a store.
//!
//! All of it goes into the dataset. A read of one flag needs only that flag and what it refers to,
//! and while the dataset has no flags it is answered from just those. Once the dataset has flags,
//! such a lookup only checks them, and a difference loads everything. So there is one copy to
//! read from, and not two that could disagree.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::RwLock;
use tokio::time::{Instant, timeout};

use super::DynFlagStore;
use super::read_cache::{Cached, Fragment, Need, ReadCache, StoreKey, renewal_age};
use crate::callback::Callback;
use crate::dataset::{Dataset, Freshness, Rank};
use crate::model::{ChangeSet, Contents, Item, ItemKind};
use crate::runtime::compute;
use crate::stores::worker::{BULK_LIMIT, no_answer};

#[derive(Debug)]
pub(super) struct Fetcher {
    store: Callback<dyn DynFlagStore>,
    pub(super) dataset: Arc<Dataset>,
    pub(super) cache: RwLock<ReadCache>,
    pub(super) lifetime: Duration,
    has_sources: bool,
    was_ever_initialized: AtomicBool,
    /// Readers that want everything at the same time share one load.
    whole_load: tokio::sync::Mutex<()>,
}

/// An item, or that there is none, and when the store was asked.
type Fetched = (StoreKey, Option<Item>, Instant);

impl Fetcher {
    pub(super) fn new(
        store: Callback<dyn DynFlagStore>,
        dataset: Arc<Dataset>,
        lifetime: Duration,
        has_sources: bool,
    ) -> Self {
        Self {
            store,
            dataset,
            cache: RwLock::default(),
            lifetime,
            has_sources,
            was_ever_initialized: AtomicBool::new(false),
            whole_load: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn is_known_uninitialized(&self, cache: &ReadCache, now: Instant) -> bool {
        let known = cache.is_initialized.as_ref();
        known.is_some_and(|known| !known.value && known.holds_at(now, self.lifetime))
    }

    /// Asks whether the store has flags, and lets the dataset know if so.
    pub(super) async fn probe(&self) -> Result<(), String> {
        let now = Instant::now();
        let is_usable =
            self.is_initialized().await? && !self.is_known_uninitialized(&self.cache.read(), now);
        let has_flags = is_usable || self.dataset.load().label.rank == Rank::Store;
        if has_flags && !self.dataset.note_store(self.confirmation()) {
            self.fetch(Need::Everything, now).await?;
        }
        Ok(())
    }

    /// Fetches what a read made at `read_at` needs.
    pub(super) async fn fetch(&self, need: Need<'_>, read_at: Instant) -> Result<Fragment, String> {
        if !self.dataset.admits(Rank::Store) || !self.is_open().await? {
            return Ok(None);
        }
        let is_young = |asked_at| read_at < asked_at + renewal_age(self.lifetime);
        match (need, self.dataset.load().label.rank) {
            (Need::Flag(key), Rank::Nothing | Rank::Store) => self.flag(key, &is_young).await,
            _ => self.everything(is_young).await,
        }
    }

    async fn is_open(&self) -> Result<bool, String> {
        let was_open = self
            .cache
            .read()
            .is_initialized
            .as_ref()
            .is_some_and(|known| known.value);
        if was_open || !self.has_sources {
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

    /// Makes a request that gives `None` if it finds nothing, which is what an emptied store says too.
    async fn ask<T, F>(&self, request: impl Fn() -> F) -> Result<Option<T>, String>
    where
        F: Future<Output = Result<Option<T>, String>>,
    {
        let found = request().await?;
        if found.is_some() && self.was_ever_initialized.load(Relaxed) {
            return Ok(found);
        }
        match (self.is_initialized().await?, found) {
            // It may have been filled since it answered.
            (true, None) => request().await,
            (_, found) => Ok(found),
        }
    }

    /// With sources, nobody has said how old the store's flags are. With none, its answer is all
    /// that there is to go by.
    fn confirmation(&self) -> Option<Freshness> {
        (!self.has_sources).then(|| Freshness::as_of(self.dataset.clock().moment()))
    }

    /// Loads everything, unless the last load was made at a time that `will_do`.
    async fn everything(&self, will_do: impl Fn(Instant) -> bool) -> Result<Fragment, String> {
        // Bounded, or loads would queue up without end behind a store that hangs.
        let turn = timeout(BULK_LIMIT, self.whole_load.lock()).await;
        let _turn = turn.map_err(|_| no_answer(BULK_LIMIT))?;
        if let Some(last) = self.cache.read().lookup(Need::Everything)
            && will_do(last.asked_at)
        {
            return Ok(last.value.clone());
        }
        let get_all =
            || async { Ok(Some(self.store.get_all().await?).filter(|it| !it.is_empty())) };
        let (asked_at, items) = (Instant::now(), self.ask(get_all).await?);
        let has_flags = items.is_some() || self.was_ever_initialized.load(Relaxed);
        let mut found = None;
        if has_flags || self.dataset.load().label.rank == Rank::Store {
            let mut flags = ChangeSet::full();
            items
                .into_iter()
                .flatten()
                .for_each(|it| flags.put_text(it.kind, it.key, it.json.into()));
            let (dataset, confirmed) = (Arc::clone(&self.dataset), self.confirmation());
            compute(flags.byte_size(), move || {
                dataset.load_store(flags, confirmed)
            })
            .await;
        } else {
            found = Some(self.dataset.load().with_contents(Contents::empty_set()));
        }
        Ok(self.keep(Need::Everything, found, asked_at))
    }

    async fn flag(
        &self,
        key: &str,
        is_young: &(impl Fn(Instant) -> bool + Sync),
    ) -> Result<Fragment, String> {
        let items = self.with_references(key, is_young).await?;
        let oldest = items
            .iter()
            .map(|(.., asked_at)| *asked_at)
            .fold(Instant::now(), Instant::min);
        let served = self.dataset.current();
        if served.has_data() {
            let differs = |((kind, key), entry, _): &&Fetched| {
                served.contents.text_of(*kind, key) != entry.as_ref().map(Item::text)
            };
            return match items.iter().filter(differs).map(|(.., at)| *at).max() {
                Some(seen_at) => self.everything(|asked_at| asked_at > seen_at).await,
                None => Ok(self.keep(Need::Flag(key), None, oldest)),
            };
        }
        let entries: Vec<_> = items
            .into_iter()
            .filter_map(|(_, entry, _)| entry)
            .collect();
        if (self.has_sources || !entries.is_empty())
            && !self.dataset.note_store(self.confirmation())
        {
            // Other flags have come meanwhile.
            return self.everything(is_young).await;
        }
        let found = served.with_contents(Contents::of(entries));
        Ok(self.keep(Need::Flag(key), Some(found), oldest))
    }

    /// Fetches a flag and then, a level at a time, what it refers to.
    async fn with_references(
        &self,
        key: &str,
        is_young: &(impl Fn(Instant) -> bool + Sync),
    ) -> Result<Vec<Fetched>, String> {
        let mut level = vec![(ItemKind::Flag, key.to_owned())];
        let mut seen: HashSet<StoreKey> = level.iter().cloned().collect();
        let mut items = Vec::new();
        while !level.is_empty() {
            for item in try_join_all(level.drain(..).map(|id| self.item(id, is_young))).await? {
                let references = item.1.iter().flat_map(Item::references);
                let ids = references.map(|(kind, key)| (kind, key.as_str().to_owned()));
                level.extend(ids.filter(|id| seen.insert(id.clone())));
                items.push(item);
            }
        }
        Ok(items)
    }

    async fn item(
        &self,
        id: StoreKey,
        is_young: impl Fn(Instant) -> bool,
    ) -> Result<Fetched, String> {
        if let Some(cached) = self.cache.read().item(&id)
            && is_young(cached.asked_at)
        {
            return Ok((id, cached.value.clone(), cached.asked_at));
        }
        let get = || self.store.get(id.0, &id.1);
        let (asked_at, json) = (Instant::now(), self.ask(get).await?);
        let entry = json.map(|json| {
            self.dataset
                .load()
                .contents
                .entry_for(id.0, &id.1, json.into())
        });
        self.cache
            .write()
            .keep_item(id.clone(), Cached::new(entry.clone(), asked_at));
        Ok((id, entry, asked_at))
    }

    fn keep(&self, need: Need<'_>, found: Fragment, asked_at: Instant) -> Fragment {
        self.cache
            .write()
            .keep_lookup(need, Cached::new(found.clone(), asked_at));
        found
    }
}
