//! Big segments, whose members a separate store keeps.

mod lookup;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use serde::Serialize;

pub(crate) use self::lookup::{Asker, BigSegmentReader, Prefetched};
use super::StoreError;
use super::worker::{DEFAULT_LOOKUP_TIMEOUT, ITEM_LIMIT, guarded};
use crate::callback::Callback;
use crate::error::SourceError;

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
    /// Those that include it. Inclusion beats exclusion.
    pub included: Vec<String>,
    /// Those that exclude it.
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
    fn membership<'a>(
        &'a self,
        context_hash: &'a str,
    ) -> BoxFuture<'a, Result<Membership, SourceError>>;
    fn last_synchronized(&self) -> BoxFuture<'_, Result<Option<SystemTime>, SourceError>>;
}

impl<S: BigSegmentStore> DynBigSegmentStore for S {
    fn membership<'a>(
        &'a self,
        context_hash: &'a str,
    ) -> BoxFuture<'a, Result<Membership, SourceError>> {
        Box::pin(guarded(ITEM_LIMIT, async {
            BigSegmentStore::membership(self, context_hash).await
        }))
    }

    fn last_synchronized(&self) -> BoxFuture<'_, Result<Option<SystemTime>, SourceError>> {
        Box::pin(guarded(ITEM_LIMIT, async {
            BigSegmentStore::last_synchronized(self).await
        }))
    }
}
