//! Reading a store: how it stands, and whether a read needs one flag of it or all.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::time::{Instant, timeout};

use super::read_cache::{Cached, Fragment, Need, ReadCache, renewal_age};
use super::tending::Tending;
use super::whole::Mirror;
use super::{DynFlagStore, Survey};
use crate::callback::Callback;
use crate::dataset::{Dataset, Freshness, Rank};
use crate::error::SourceError;
use crate::stores::store_report::store_error;
use crate::stores::worker::{BULK_LIMIT, no_answer};

#[derive(Debug)]
pub(super) struct Fetcher {
    pub(super) store: Callback<dyn DynFlagStore>,
    pub(super) dataset: Arc<Dataset>,
    pub(super) cache: RwLock<ReadCache>,
    pub(super) lifetime: Duration,
    pub(super) tending: Mutex<Tending>,
    pub(super) mirror: Mutex<Mirror>,
    pub(super) has_sources: bool,
    was_ever_initialized: AtomicBool,
    /// Readers that want everything at the same time share one load.
    whole_load: tokio::sync::Mutex<()>,
}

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
            tending: Mutex::default(),
            mirror: Mutex::default(),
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
    pub(super) async fn probe(&self) -> Result<(), SourceError> {
        let now = Instant::now();
        if self.is_following() || self.is_damaged() {
            return self.fetch(Need::Everything, now).await.map(drop);
        }
        let is_usable =
            self.is_initialized().await? && !self.is_known_uninitialized(&self.cache.read(), now);
        let is_served = self.dataset.load().label.rank == Rank::Store;
        // A client with sources will most likely have their flags before its next probe.
        let will_follow = self.is_worth_following() && (is_served || !self.has_sources);
        if (is_usable || is_served) && (will_follow || !self.note_store()) {
            self.fetch(Need::Everything, now).await?;
        }
        Ok(())
    }

    pub(super) fn is_damaged(&self) -> bool {
        self.mirror.lock().damage.is_some()
    }

    /// Whether one small request tells all that has changed.
    fn is_following(&self) -> bool {
        self.mirror.lock().census.is_some() && self.tending.lock().followable().is_some()
    }

    /// Whether that could be so after one load of everything.
    pub(super) fn is_worth_following(&self) -> bool {
        !self.is_following() && self.tending.lock().followable().is_some()
    }

    /// Fetches what a read made at `read_at` needs.
    pub(super) async fn fetch(
        &self,
        need: Need<'_>,
        read_at: Instant,
    ) -> Result<Fragment, SourceError> {
        if !self.dataset.admits(Rank::Store) || !self.is_open().await? {
            return Ok(None);
        }
        if self.is_damaged() {
            return self.everything(|asked_at| asked_at > read_at, false).await;
        }
        let is_young = |asked_at| read_at < asked_at + renewal_age(self.lifetime);
        // With no cache time, a read sees even a change that the record does not show yet.
        let goes_by_the_record = self.is_following() && !self.lifetime.is_zero();
        match (need, self.dataset.load().label.rank) {
            (Need::Flag(key), Rank::Nothing | Rank::Store) if !goes_by_the_record => {
                self.flag(key, &is_young).await
            }
            _ => self.everything(is_young, false).await,
        }
    }

    async fn is_open(&self) -> Result<bool, SourceError> {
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

    async fn is_initialized(&self) -> Result<bool, SourceError> {
        let was_initialized = self.was_ever_initialized();
        let is_initialized = match self.store.survey().await? {
            Some(survey) => self.note(&survey).is_initialized,
            None => self.store.is_initialized().await?,
        };
        self.check_emptied(was_initialized, is_initialized)?;
        Ok(is_initialized)
    }

    /// It makes no request of a store that keeps no record.
    pub(super) async fn survey(&self) -> Result<Tending, SourceError> {
        let was_initialized = self.was_ever_initialized();
        let Some(survey) = self.store.survey().await? else {
            return Ok(Tending::default());
        };
        self.check_emptied(was_initialized, survey.is_initialized)?;
        Ok(self.note(&survey))
    }

    fn note(&self, survey: &Survey) -> Tending {
        let mut tending = self.tending.lock();
        tending.note(survey, self.dataset.clock().moment(), self.lifetime);
        tending.clone()
    }

    /// A store that has been emptied has failed. Believing it would turn every flag to its default.
    fn check_emptied(
        &self,
        was_initialized: bool,
        is_initialized: bool,
    ) -> Result<(), SourceError> {
        if was_initialized && !is_initialized {
            return Err(store_error("it has been emptied"));
        }
        self.was_ever_initialized.fetch_or(is_initialized, Relaxed);
        Ok(())
    }

    pub(super) fn was_ever_initialized(&self) -> bool {
        self.was_ever_initialized.load(Relaxed)
    }

    /// Makes a request that gives `None` if it finds nothing, which is what an emptied store says too.
    pub(super) async fn ask<T, F>(&self, request: impl Fn() -> F) -> Result<Option<T>, SourceError>
    where
        F: Future<Output = Result<Option<T>, SourceError>>,
    {
        let found = request().await?;
        if found.is_some() && self.was_ever_initialized() {
            return Ok(found);
        }
        match (self.is_initialized().await?, found) {
            // It may have been filled since it answered.
            (true, None) => request().await,
            (_, found) => Ok(found),
        }
    }

    /// How old flags are that have no record. With sources, nobody has said. With none, the store's
    /// answer is all that there is to go by.
    pub(super) fn last_answer(&self) -> Option<Freshness> {
        (!self.has_sources).then(|| Freshness::as_of(self.dataset.clock().moment()))
    }

    /// Tells the dataset that the store answers, while its flags are fetched as they are needed.
    pub(super) fn note_store(&self) -> bool {
        let now = self.dataset.clock().moment();
        let recorded = self.tending.lock().confirmed_for_cached(now);
        self.dataset
            .note_store(recorded.or_else(|| self.last_answer()))
    }

    /// Loads everything, unless the last load was made at a time that `will_do`.
    ///
    /// `doubts_record` says that an item has been found that the record may not know of.
    pub(super) async fn everything(
        &self,
        will_do: impl Fn(Instant) -> bool,
        doubts_record: bool,
    ) -> Result<Fragment, SourceError> {
        // Bounded, or loads would queue up without end behind a store that hangs.
        let turn = timeout(BULK_LIMIT, self.whole_load.lock()).await;
        let _turn = turn.map_err(|_| no_answer(BULK_LIMIT))?;
        if let Some(last) = self.cache.read().lookup(Need::Everything)
            && will_do(last.asked_at)
        {
            return Ok(last.value.clone());
        }
        self.synchronize(doubts_record).await
    }

    pub(super) fn keep(&self, need: Need<'_>, found: Fragment, asked_at: Instant) -> Fragment {
        self.cache
            .write()
            .keep_lookup(need, Cached::new(found.clone(), asked_at));
        found
    }
}
