//! Reads that go to a store, for as long as the dataset has nothing better.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::Guard;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::PersistentStore;
use super::fetcher::Fetcher;
use super::read_cache::{Fragment, Need, ReadCache, renewal_age};
use crate::dataset::{Dataset, Rank, Served};
use crate::error::{ConfigError, SourceError, positive};
use crate::logging;
use crate::runtime::block_on;
use crate::stores::worker::{Worker, no_answer};
use crate::stores::{Reporter, StoreReport};

const PROBE_WHILE_WANTING: Duration = Duration::from_millis(500);
const PROBE_WHILE_SERVING: Duration = Duration::from_secs(5);
/// However short the cache time, listeners cost no more than one load in this long.
const MIN_PAUSE_BETWEEN_LOADS: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct StoredFlags {
    fetcher: Fetcher,
    worker: Worker,
    report: Reporter,
    lookup_timeout: Duration,
    /// Reads do not wait for a store that is failing; the probe finds out when it is back.
    failed: Mutex<Option<StoreRequest>>,
}

/// What has been asked of the store. A store that has failed one is back once it answers the same.
#[derive(Clone, Debug)]
enum StoreRequest {
    Probe,
    Flag(String),
    Everything,
}

impl StoredFlags {
    pub(in crate::stores) fn new(
        settings: PersistentStore,
        worker: Worker,
        dataset: Arc<Dataset>,
        report: Reporter,
        has_sources: bool,
    ) -> Result<Arc<Self>, ConfigError> {
        Ok(Arc::new(Self {
            lookup_timeout: positive("lookup_timeout", settings.lookup_timeout)?,
            fetcher: Fetcher::new(settings.store, dataset, settings.cache_time, has_sources),
            worker,
            report,
            failed: Mutex::default(),
        }))
    }

    /// The flags to evaluate on. It may block for the lookup timeout.
    pub(crate) fn flags(self: &Arc<Self>, need: Need<'_>) -> Guard<Arc<Served>> {
        let need = self.with_overrides(need);
        self.or_dataset(
            self.known(need)
                .unwrap_or_else(|| block_on(self.look_up(need))),
        )
    }

    /// The same, without blocking.
    pub(crate) async fn flags_async(self: &Arc<Self>, need: Need<'_>) -> Arc<Served> {
        let need = self.with_overrides(need);
        let found = match self.known(need) {
            Some(found) => found,
            None => self.look_up(need).await,
        };
        Guard::into_inner(self.or_dataset(found))
    }

    /// A lookup of one flag follows the references of what is stored, and not an override's.
    fn with_overrides<'a>(&self, need: Need<'a>) -> Need<'a> {
        match self.fetcher.dataset.load().has_dependent_overrides() {
            true => Need::Everything,
            false => need,
        }
    }

    /// The dataset is loaded afresh, since flags may have come while the store was asked.
    fn or_dataset(&self, found: Fragment) -> Guard<Arc<Served>> {
        let served = self.fetcher.dataset.load();
        match found.filter(|_| !served.has_data()) {
            None => served,
            Some(found) if found.overrides.is_none() && served.overrides.is_none() => {
                Guard::from_inner(found)
            }
            Some(found) => Guard::from_inner(served.with_contents(found.contents.clone())),
        }
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.failed.lock().is_some()
    }

    /// Whether a flag may be missing because the store has lost it, or something that it needs.
    pub(crate) fn is_damaged(&self) -> bool {
        self.fetcher.is_damaged() && self.fetcher.dataset.load().label.rank == Rank::Store
    }

    /// What can be said without asking the store.
    fn known(self: &Arc<Self>, need: Need<'_>) -> Option<Fragment> {
        let (now, lifetime) = (self.fetcher.dataset.clock().now(), self.fetcher.lifetime);
        let cache = self.fetcher.cache.read();
        match cache.lookup(need) {
            Some(cached) if cached.holds_at(now, lifetime) => {
                if cached.claim_renewal(now, lifetime) {
                    let renewal = self.fetch(need, now);
                    self.worker.begin(async { drop(renewal.await) });
                }
                Some(cached.value.clone())
            }
            _ if self.is_failing() => Some(last_good(&cache, need)),
            _ if self.fetcher.is_known_uninitialized(&cache, now) => Some(None),
            _ => None,
        }
    }

    async fn look_up(self: &Arc<Self>, need: Need<'_>) -> Fragment {
        let fetch = self.fetch(need, self.fetcher.dataset.clock().now());
        match self.worker.ask(self.lookup_timeout, fetch).await {
            Some(Some(found)) => return found,
            Some(None) => {}
            None => self.fail(need.into(), no_answer(self.lookup_timeout)),
        }
        last_good(&self.fetcher.cache.read(), need)
    }

    fn fetch(
        self: &Arc<Self>,
        need: Need<'_>,
        read_at: Instant,
    ) -> impl Future<Output = Option<Fragment>> + use<> {
        let (this, request) = (Arc::clone(self), need.into());
        async move { this.make(request, read_at).await }
    }

    /// Gives `None` if the store fails.
    async fn make(&self, request: StoreRequest, read_at: Instant) -> Option<Fragment> {
        let outcome = match &request {
            StoreRequest::Probe => self.fetcher.probe().await.map(|()| None),
            StoreRequest::Flag(key) => self.fetcher.fetch(Need::Flag(key), read_at).await,
            StoreRequest::Everything => self.fetcher.fetch(Need::Everything, read_at).await,
        };
        let found = outcome.map_err(|cause| self.fail(request, cause)).ok()?;
        if !self.is_failing() {
            (self.report)(StoreReport::Readable);
        }
        Some(found)
    }

    /// Keeps the dataset and the status true, until a source takes over.
    pub(in crate::stores) async fn watch(&self) {
        tokio::select! {
            () = self.probe() => {}
            () = self.follow() => {}
        }
        *self.fetcher.cache.write() = ReadCache::default();
    }

    async fn probe(&self) {
        let dataset = &self.fetcher.dataset;
        let mut next_at = Instant::now();
        while dataset.admits(Rank::Store) {
            let (now, failed) = (Instant::now(), self.failed.lock().clone());
            let mut pause = PROBE_WHILE_WANTING;
            if let Some(request) = failed {
                if self.make(request, now).await.is_some() {
                    *self.failed.lock() = None;
                    logging::info!("the store can be read again");
                    next_at = now;
                    (self.report)(StoreReport::Readable);
                } else {
                    // The request that fails may be a load of everything.
                    pause = (now.elapsed() * 10).clamp(pause, PROBE_WHILE_SERVING);
                }
            } else if now >= next_at {
                let was_served = dataset.load().label.rank == Rank::Store;
                self.make(StoreRequest::Probe, now).await;
                next_at = Instant::now() + self.time_to_next_probe(was_served);
            }
            sleep(pause).await;
        }
    }

    fn time_to_next_probe(&self, was_served: bool) -> Duration {
        let fetcher = &self.fetcher;
        let is_served = fetcher.dataset.load().label.rank == Rank::Store;
        if !is_served || (!was_served && fetcher.is_worth_following()) {
            Duration::ZERO
        } else if fetcher.tending.lock().record().is_some() {
            renewal_age(fetcher.lifetime)
        } else {
            PROBE_WHILE_SERVING
        }
    }

    /// Listeners make no reads, so for them everything is loaded before each cache time is over.
    async fn follow(&self) {
        let Fetcher {
            dataset, lifetime, ..
        } = &self.fetcher;
        let pause = (*lifetime / 10).clamp(MIN_PAUSE_BETWEEN_LOADS, PROBE_WHILE_WANTING);
        loop {
            if dataset.is_followed() && !self.is_failing() {
                self.make(StoreRequest::Everything, Instant::now() + pause)
                    .await;
            }
            sleep(pause).await;
        }
    }

    fn fail(&self, request: StoreRequest, cause: SourceError) {
        let mut failed = self.failed.lock();
        if failed.is_some() {
            return;
        }
        *failed = Some(request);
        drop(failed);
        let error = cause.context("it cannot be read");
        logging::warn!(%error, "the store is failing; flags already read from it are still served");
        (self.report)(StoreReport::Unreadable(error));
    }
}

impl From<Need<'_>> for StoreRequest {
    fn from(need: Need<'_>) -> Self {
        match need {
            Need::Flag(key) => Self::Flag(key.to_owned()),
            Need::Everything => Self::Everything,
        }
    }
}

fn last_good(cache: &ReadCache, need: Need<'_>) -> Fragment {
    cache.lookup(need)?.value.clone()
}
