//! Serving flags from a store while memory has no live ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::Guard;
use tokio::time::sleep;

use super::PersistentStore;
use super::fetcher::Fetcher;
use super::read_cache::{Need, ReadCache};
use crate::dataset::Store;
use crate::error::ConfigError;
use crate::error::positive;
use crate::logging;
use crate::model::Snapshot;
use crate::runtime::block_on;
use crate::status::{Board, Freshness, Origin, State};
use crate::stores::worker::{Worker, no_answer};

const PROBE_WHILE_WANTING: Duration = Duration::from_millis(500);
const PROBE_WHILE_SERVING: Duration = Duration::from_secs(5);

type Memory = Guard<Arc<Snapshot>>;

#[derive(Debug)]
pub(crate) struct StoredFlags {
    fetcher: Fetcher,
    memory: Arc<Store>,
    worker: Worker,
    board: Arc<Board>,
    lookup_timeout: Duration,
    has_sources: bool,
    /// What memory started with. The store outranks that until the service has confirmed it.
    preloaded_revision: u64,
    /// Reads do not wait for a store that is failing; the probe finds out when it is back.
    is_failing: AtomicBool,
}

/// What can be said without asking the store.
enum Known {
    Answer(Option<Arc<Snapshot>>),
    Nothing,
}

impl StoredFlags {
    pub(in crate::stores) fn new(
        settings: PersistentStore,
        worker: Worker,
        memory: &Arc<Store>,
        board: Arc<Board>,
        has_sources: bool,
    ) -> Result<Arc<Self>, ConfigError> {
        Ok(Arc::new(Self {
            lookup_timeout: positive("lookup_timeout", settings.lookup_timeout)?,
            fetcher: Fetcher::new(settings.store, settings.cache_time, has_sources),
            memory: Arc::clone(memory),
            worker,
            board,
            has_sources,
            preloaded_revision: memory.load().revision(),
            is_failing: AtomicBool::new(false),
        }))
    }

    /// The snapshot to evaluate on. It may block for the lookup timeout.
    pub(crate) fn snapshot(self: &Arc<Self>, memory: Memory, need: Need<'_>) -> Memory {
        if memory.revision() != self.preloaded_revision {
            return memory;
        }
        let stored = match self.known(need) {
            Known::Answer(stored) => stored,
            Known::Nothing => block_on(self.look_up(need)),
        };
        self.or_memory(stored)
    }

    /// A snapshot of everything, without blocking.
    pub(crate) async fn whole_snapshot(self: &Arc<Self>, memory: Arc<Snapshot>) -> Arc<Snapshot> {
        if memory.revision() != self.preloaded_revision {
            return memory;
        }
        let stored = match self.known(Need::Everything) {
            Known::Answer(stored) => stored,
            Known::Nothing => self.look_up(Need::Everything).await,
        };
        Guard::into_inner(self.or_memory(stored))
    }

    /// Memory is loaded afresh, since live flags may have come while the store was asked.
    fn or_memory(&self, stored: Option<Arc<Snapshot>>) -> Memory {
        let memory = self.memory.load();
        stored
            .map(|stored| stored.with_overrides_of(&memory))
            .map_or(memory, Guard::from_inner)
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.is_failing.load(Relaxed)
    }

    fn known(self: &Arc<Self>, need: Need<'_>) -> Known {
        if self.has_sources && self.board.facts().is_initialised {
            return Known::Answer(None);
        }
        let (now, lifetime) = (Instant::now(), self.fetcher.lifetime);
        let cache = self.fetcher.cache.read();
        match cache.snapshot(need) {
            Some(cached) if cached.holds_at(now, lifetime) => {
                if cached.claim_renewal(now, lifetime) {
                    let renewal = self.fetch(need, now);
                    self.worker.begin(async { drop(renewal.await) });
                }
                Known::Answer(Some(Arc::clone(&cached.value)))
            }
            _ if self.is_failing() => Known::Answer(last_good(&cache, need)),
            _ if self.fetcher.is_known_uninitialized(&cache, now) => Known::Answer(None),
            _ => Known::Nothing,
        }
    }

    async fn look_up(self: &Arc<Self>, need: Need<'_>) -> Option<Arc<Snapshot>> {
        match self
            .worker
            .ask(self.lookup_timeout, self.fetch(need, Instant::now()))
            .await
        {
            Some(Ok(stored)) => return stored,
            Some(Err(())) => {}
            None => self.failed(&no_answer(self.lookup_timeout)),
        }
        last_good(&self.fetcher.cache.read(), need)
    }

    fn fetch(
        self: &Arc<Self>,
        need: Need<'_>,
        read_at: Instant,
    ) -> impl Future<Output = Result<Option<Arc<Snapshot>>, ()>> + use<> {
        let this = Arc::clone(self);
        let flag = match need {
            Need::Flag(key) => Some(key.to_owned()),
            Need::Everything => None,
        };
        async move {
            let need = flag.as_deref().map_or(Need::Everything, Need::Flag);
            this.fetcher
                .fetch(need, read_at)
                .await
                .map_err(|cause| this.failed(&cause))
        }
    }

    /// Keeps the status true, and finds out when a failing store is back, until a source takes over.
    pub(in crate::stores) async fn watch(&self) {
        let probing = async {
            loop {
                let has_flags = self
                    .fetcher
                    .probe()
                    .await
                    .inspect_err(|cause| self.failed(cause));
                let is_serving = has_flags.is_ok_and(|has_flags| self.answered(has_flags));
                let began = Instant::now();
                sleep(PROBE_WHILE_WANTING).await;
                while is_serving && !self.is_failing() && began.elapsed() < PROBE_WHILE_SERVING {
                    sleep(PROBE_WHILE_WANTING).await;
                }
            }
        };
        let taken_over = async {
            let mut changes = self.board.changes();
            while changes
                .changed()
                .await
                .is_some_and(|status| !status.facts.is_initialised)
            {}
        };
        tokio::select! {
            () = probing => {}
            () = taken_over, if self.has_sources => {}
        }
        *self.fetcher.cache.write() = ReadCache::default();
        // With no new data, it was the cache file's that the service confirmed.
        self.board.update(|facts| {
            if facts.is_initialised && facts.origin == Some(Origin::Store) {
                facts.origin = Some(Origin::Cache);
            }
        });
    }

    fn answered(&self, has_flags: bool) -> bool {
        if self.is_failing.swap(false, Relaxed) {
            logging::info!("the store can be read again");
        }
        let now = self.board.now();
        self.board.update(|facts| {
            let is_live = self.has_sources && facts.is_initialised;
            if has_flags && !is_live && !matches!(facts.origin, Some(Origin::Source { .. })) {
                facts.origin = Some(Origin::Store);
            }
            if !self.has_sources {
                facts.become_ready();
                facts.freshness = Freshness::as_of(now);
            }
        });
        has_flags
    }

    fn failed(&self, cause: &str) {
        if self.is_failing.swap(true, Relaxed) || self.board.facts().state == State::Off {
            return;
        }
        let error = self
            .board
            .report_store_error("store", format_args!("it cannot be read: {cause}"));
        logging::warn!(%error, "the store is failing; flags already read from it are still served");
        if !self.has_sources && self.board.facts().is_initialised {
            self.board.update(|facts| facts.enter(State::Interrupted));
        }
    }
}

fn last_good(cache: &ReadCache, need: Need<'_>) -> Option<Arc<Snapshot>> {
    cache.snapshot(need).map(|cached| Arc::clone(&cached.value))
}
