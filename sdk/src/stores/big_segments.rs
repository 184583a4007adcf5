//! Big segments, whose members a separate store keeps: its trait, its settings and the lookups.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::join_all;
use futures_util::{Stream, stream};
use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::sleep;

use super::StoreError;
use super::worker::{DEFAULT_LOOKUP_TIMEOUT, ITEM_LIMIT, StoreCall, Worker, boxed_call};
use crate::callback::Callback;
use crate::context::Context;
use crate::error::{ConfigError, positive};
use crate::eval::{BigSegmentLookup, BigSegmentsStatus, LookupResult};
use crate::logging;
use crate::runtime::{block_on, within};

/// After a lookup has timed out, reads go without the store for this long, so that a store that
/// hangs does not hold up every request.
const REST_AFTER_TIMEOUT: Duration = Duration::from_secs(2);

/// How many keys of one context are looked up at a time.
const KEYS_AT_ONCE: usize = 64;

/// A database that a relay fills with the members of big segments. The SDK only reads it.
///
/// The futures run on a tokio runtime and must not block.
pub trait BigSegmentStore: Send + Sync + 'static {
    /// The segments that name a context. `context_hash` is the SHA-256 of its key, in base64.
    fn membership(
        &self,
        context_hash: &str,
    ) -> impl Future<Output = Result<Membership, StoreError>> + Send;

    /// When the store was last brought up to date, if ever.
    fn last_synchronized(
        &self,
    ) -> impl Future<Output = Result<Option<SystemTime>, StoreError>> + Send;
}

/// The big segments that name one context, each as `<segment key>.g<generation>`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// The segments that include it. Inclusion beats exclusion.
    pub included: Vec<String>,
    /// The segments that exclude it.
    pub excluded: Vec<String>,
}

/// How a [`BigSegmentStore`] is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BigSegmentStoreStatus {
    /// The store answered when it was last asked how fresh it is.
    #[serde(rename = "available")]
    pub is_available: bool,
    /// It answered, and has never been synchronized or not for too long.
    #[serde(rename = "stale")]
    pub is_stale: bool,
}

/// How a client uses a [`BigSegmentStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BigSegments {
    store: Callback<dyn DynBigSegmentStore>,
    cache_size: usize,
    cache_time: Duration,
    poll_interval: Duration,
    stale_after: Duration,
    lookup_timeout: Duration,
}

impl BigSegments {
    /// Looks big segments up in `store`.
    pub fn new(store: impl BigSegmentStore) -> Self {
        Self {
            store: Callback(Arc::new(store)),
            cache_size: 1000,
            cache_time: Duration::from_secs(5),
            poll_interval: Duration::from_secs(5),
            stale_after: Duration::from_secs(120),
            lookup_timeout: DEFAULT_LOOKUP_TIMEOUT,
        }
    }

    /// How many contexts' memberships are remembered. The default is 1,000.
    pub fn cache_size(mut self, contexts: usize) -> Self {
        self.cache_size = contexts;
        self
    }

    /// How long a membership is used before the store is asked again. The default is 5 seconds.
    /// While the store fails, it is used however old it is.
    pub fn cache_time(mut self, time: Duration) -> Self {
        self.cache_time = time;
        self
    }

    /// How often the store is asked how fresh it is. The default is 5 seconds.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval;
        self
    }

    /// How long after its last synchronization the store counts as stale. The default is 2 minutes.
    pub fn stale_after(mut self, age: Duration) -> Self {
        self.stale_after = age;
        self
    }

    /// The longest that a read waits for one lookup. The default is half a second.
    pub fn lookup_timeout(mut self, timeout: Duration) -> Self {
        self.lookup_timeout = timeout;
        self
    }
}

/// [`BigSegmentStore`] as a trait object, with each call bounded in time and its panics contained.
trait DynBigSegmentStore: Send + Sync {
    fn membership<'a>(&'a self, context_hash: &'a str) -> StoreCall<'a, Membership>;
    fn last_synchronized(&self) -> StoreCall<'_, Option<SystemTime>>;
}

impl<S: BigSegmentStore> DynBigSegmentStore for S {
    fn membership<'a>(&'a self, context_hash: &'a str) -> StoreCall<'a, Membership> {
        boxed_call(ITEM_LIMIT, move || {
            BigSegmentStore::membership(self, context_hash)
        })
    }

    fn last_synchronized(&self) -> StoreCall<'_, Option<SystemTime>> {
        boxed_call(ITEM_LIMIT, move || BigSegmentStore::last_synchronized(self))
    }
}

type InclusionBySegment = Arc<HashMap<String, bool>>;

/// Who a lookup is for. Anyone can call as a browser or a phone, so their answers are cached apart,
/// where they cannot push out those that a server's reads need in an outage.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Asker {
    Server,
    FrontEnd,
}

/// The cache of the store's answers for one kind of asker.
#[derive(Debug)]
struct Answers {
    cache: Option<Mutex<LruCache<String, (InclusionBySegment, Instant)>>>,
    timed_out_at: Mutex<Option<Instant>>,
}

/// Looks memberships up, and watches how fresh the store is.
#[derive(Debug)]
pub(crate) struct BigSegmentReader {
    settings: BigSegments,
    worker: Worker,
    of_servers: Answers,
    of_front_ends: Answers,
    /// Whether a poll has ever found a synchronization time.
    was_synchronized: AtomicBool,
    /// `None` until the first poll has ended.
    status: watch::Receiver<Option<BigSegmentStoreStatus>>,
    /// The task that polls takes this, so that listeners end with it.
    publisher: Mutex<Option<watch::Sender<Option<BigSegmentStoreStatus>>>>,
}

impl BigSegmentReader {
    pub(in crate::stores) fn new(
        mut settings: BigSegments,
        worker: Worker,
    ) -> Result<Arc<Self>, ConfigError> {
        let checked =
            |setting, value| positive(setting, value).map_err(|error| error.within("big segments"));
        settings.poll_interval = checked("poll_interval", settings.poll_interval)?;
        settings.lookup_timeout = checked("lookup_timeout", settings.lookup_timeout)?;
        let cache_size = NonZeroUsize::new(settings.cache_size);
        let answers = || Answers {
            cache: cache_size.map(|size| Mutex::new(LruCache::sparse(size))),
            timed_out_at: Mutex::default(),
        };
        let (publisher, status) = watch::channel(None);
        let publisher = Mutex::new(Some(publisher));
        Ok(Arc::new(Self {
            settings,
            worker,
            of_servers: answers(),
            of_front_ends: answers(),
            was_synchronized: AtomicBool::new(false),
            status,
            publisher,
        }))
    }

    /// Polls the store's freshness. Never ends.
    pub(in crate::stores) async fn watch(&self) {
        let Some(publisher) = self.publisher.lock().take() else {
            return;
        };
        loop {
            let synchronized = self.settings.store.last_synchronized().await;
            if matches!(synchronized, Ok(Some(_))) {
                self.was_synchronized.store(true, Ordering::Relaxed);
            }
            let is_stale = |time: &Option<SystemTime>| {
                time.is_none_or(|time| {
                    time.elapsed()
                        .is_ok_and(|age| age >= self.settings.stale_after)
                })
            };
            let status = BigSegmentStoreStatus {
                is_available: synchronized.is_ok(),
                is_stale: synchronized.as_ref().is_ok_and(is_stale),
            };
            if publisher.send_if_modified(|known| known.replace(status) != Some(status)) {
                match synchronized {
                    Err(cause) => {
                        logging::warn!(%cause, "the big segment store is failing")
                    }
                    Ok(_) if status.is_stale => logging::warn!("the big segment store is stale"),
                    Ok(_) => logging::info!("the big segment store is up to date"),
                }
            }
            sleep(self.settings.poll_interval).await;
        }
    }

    /// The latest status. It waits for the first poll, up to the lookup timeout.
    pub(crate) async fn status(&self) -> BigSegmentStoreStatus {
        within(self.settings.lookup_timeout, self.first_poll()).await;
        self.status.borrow().unwrap_or_default()
    }

    pub(crate) fn status_changes(&self) -> impl Stream<Item = BigSegmentStoreStatus> + use<> {
        // The cloned receiver has seen nothing, so the stream begins with any status already known.
        stream::unfold(self.status.clone(), |mut changes| async {
            changes.changed().await.ok()?;
            let status = (*changes.borrow_and_update())?;
            Some((status, changes))
        })
    }

    /// Looks up every key of `context`, without blocking.
    pub(crate) async fn memberships(
        self: &Arc<Self>,
        asker: Asker,
        context: &Context,
    ) -> Prefetched {
        let mut found = Vec::new();
        for members in context.members().chunks(KEYS_AT_ONCE) {
            let lookups = members.iter().map(|member| async {
                let key = member.key();
                let segments = match self.cached(asker, key) {
                    Some(segments) => Some(segments),
                    None => self.look_up(asker, key).await,
                };
                (key.to_owned(), self.membership_of(asker, key, segments))
            });
            found.extend(join_all(lookups).await);
        }
        Prefetched(found.into())
    }

    fn answers(&self, asker: Asker) -> &Answers {
        match asker {
            Asker::Server => &self.of_servers,
            Asker::FrontEnd => &self.of_front_ends,
        }
    }

    async fn first_poll(&self) {
        let _ = self.status.clone().wait_for(Option::is_some).await;
    }

    fn cached(&self, asker: Asker, key: &str) -> Option<InclusionBySegment> {
        let mut cache = self.answers(asker).cache.as_ref()?.lock();
        let (segments, asked_at) = cache.get(key)?;
        (asked_at.elapsed() < self.settings.cache_time).then(|| Arc::clone(segments))
    }

    fn last_answer(&self, asker: Asker, key: &str) -> Option<InclusionBySegment> {
        let mut cache = self.answers(asker).cache.as_ref()?.lock();
        Some(Arc::clone(&cache.get(key)?.0))
    }

    async fn look_up(self: &Arc<Self>, asker: Asker, key: &str) -> Option<InclusionBySegment> {
        let timed_out_at = &self.answers(asker).timed_out_at;
        if timed_out_at
            .lock()
            .is_some_and(|time| time.elapsed() < REST_AFTER_TIMEOUT)
        {
            return None;
        }
        let (this, key) = (Arc::clone(self), key.to_owned());
        let answer = self
            .worker
            .ask(self.settings.lookup_timeout, async move {
                this.fetch(asker, key).await
            })
            .await;
        if answer.is_none() {
            *timed_out_at.lock() = Some(Instant::now());
        }
        answer?
    }

    async fn fetch(&self, asker: Asker, key: String) -> Option<InclusionBySegment> {
        let (asked_at, hash) = (Instant::now(), BASE64_STANDARD.encode(Sha256::digest(&key)));
        let (found, ()) = tokio::join!(self.settings.store.membership(&hash), self.first_poll());
        // This can happen on every request, so it is no warning. The reason tells the caller.
        let found = found
            .inspect_err(|cause| logging::debug!(%cause, "a big segment lookup failed"))
            .ok()?;
        let excluded = found.excluded.into_iter().map(|segment| (segment, false));
        let included = found.included.into_iter().map(|segment| (segment, true));
        let mut segments = HashMap::from_iter(excluded.chain(included));
        // A store that has lost its synchronization time has lost its members too. The last poll may
        // have been before that, so the store is asked now.
        if let Some(last) = self.last_answer(asker, &key)
            && last.keys().any(|segment| !segments.contains_key(segment))
            && self.was_synchronized.load(Ordering::Relaxed)
            && self
                .settings
                .store
                .last_synchronized()
                .await
                .ok()?
                .is_none()
        {
            segments = HashMap::clone(&last).into_iter().chain(segments).collect();
        }
        let segments = Arc::new(segments);
        if let Some(cache) = &self.answers(asker).cache {
            cache.lock().put(key, (Arc::clone(&segments), asked_at));
        }
        Some(segments)
    }

    /// With no `segments`, the store's last answer is used, or an outage would let a blocked user
    /// in.
    fn membership_of(
        &self,
        asker: Asker,
        key: &str,
        segments: Option<InclusionBySegment>,
    ) -> LookupResult {
        let status = match segments {
            None => BigSegmentsStatus::StoreError,
            Some(_) if self.status.borrow().is_some_and(|status| status.is_stale) => {
                BigSegmentsStatus::Stale
            }
            Some(_) => BigSegmentsStatus::Healthy,
        };
        let segments = segments.or_else(|| self.last_answer(asker, key));
        LookupResult { status, segments }
    }
}

impl BigSegmentLookup for Arc<BigSegmentReader> {
    fn membership(&self, key: &str) -> LookupResult {
        let look_up = || block_on(self.look_up(Asker::Server, key));
        let segments = self.cached(Asker::Server, key).or_else(look_up);
        self.membership_of(Asker::Server, key, segments)
    }
}

/// The memberships of one context, looked up in advance.
#[derive(Clone, Debug)]
pub(crate) struct Prefetched(Arc<[(String, LookupResult)]>);

impl BigSegmentLookup for Prefetched {
    fn membership(&self, key: &str) -> LookupResult {
        let found = self.0.iter().find(|(known, _)| known == key);
        found.map_or(
            LookupResult {
                status: BigSegmentsStatus::StoreError,
                segments: None,
            },
            |(_, found)| found.clone(),
        )
    }
}
