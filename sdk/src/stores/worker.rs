//! The thread that stores run on, and waiting for it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::database::Writer;
use super::report::store_error;
use super::{BigSegmentReader, BigSegments, PersistentStore, Reporter, StoreError, StoredFlags};
use crate::contain;
use crate::dataset::Dataset;
use crate::duration::rounded;
use crate::error::{ConfigError, SourceError, with_causes};
use crate::retry::Jitter;
use crate::runtime::{Host, Latch, within};

/// How long a read waits for a lookup, unless the application says otherwise.
pub(super) const DEFAULT_LOOKUP_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a store may take over one item before it counts as failed.
pub(super) const ITEM_LIMIT: Duration = Duration::from_secs(5);
/// The same for all of its items.
pub(super) const BULK_LIMIT: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(crate) struct StoreSettings {
    pub(crate) flags: Option<PersistentStore>,
    pub(crate) big_segments: Option<BigSegments>,
}

/// What reads use of the stores.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lookups {
    pub(crate) flags: Option<Arc<StoredFlags>>,
    pub(crate) big_segments: Option<Arc<BigSegmentReader>>,
}

impl StoreSettings {
    /// `host` is called only if there is a store to run.
    pub(crate) fn build(
        self,
        host: impl FnOnce() -> Result<Host, ConfigError>,
        dataset: &Arc<Dataset>,
        report: &Reporter,
        has_sources: bool,
        mut jitter: Jitter,
    ) -> Result<Option<StoreWork>, ConfigError> {
        if self.flags.is_none() && self.big_segments.is_none() {
            return Ok(None);
        }
        let host = host()?;
        let worker = Worker(host.handle().clone());
        let writable = self.flags.as_ref().filter(|store| store.is_writable);
        let writer =
            writable.map(|store| Writer::new(store, dataset, report.clone(), jitter.fork()));
        let flags = self.flags.map(|store| {
            StoredFlags::new(
                store,
                worker.clone(),
                Arc::clone(dataset),
                report.clone(),
                has_sources,
                jitter,
            )
        });
        let big_segments = self
            .big_segments
            .map(|settings| BigSegmentReader::new(settings, worker));
        let lookups = Lookups {
            flags: flags.transpose()?,
            big_segments: big_segments.transpose()?,
        };
        Ok(Some(StoreWork {
            host,
            lookups,
            writer,
        }))
    }
}

/// The stores, ready to run.
#[derive(Debug)]
pub(crate) struct StoreWork {
    host: Host,
    pub(crate) lookups: Lookups,
    writer: Option<Writer>,
}

impl StoreWork {
    /// Runs until `stop`, makes a last write within `grace`, and then releases the latch it returns.
    pub(crate) fn start(self, stop: Latch, grace: Duration) -> Result<Latch, ConfigError> {
        let Self {
            host,
            lookups: Lookups {
                flags,
                big_segments,
            },
            writer,
        } = self;
        let work = async move {
            let watching = async {
                let flags = OptionFuture::from(flags.as_deref().map(StoredFlags::watch));
                let big_segments =
                    OptionFuture::from(big_segments.as_deref().map(BigSegmentReader::watch));
                tokio::join!(flags, big_segments);
            };
            let writing = OptionFuture::from(writer.map(|writer| writer.run(&stop, grace)));
            tokio::join!(stop.unless_released(watching), writing, stop.released());
        };
        let finished = Latch::default();
        host.run(work, finished.release_on_drop())?;
        Ok(finished)
    }
}

/// Takes lookups to the stores' thread.
#[derive(Clone, Debug)]
pub(super) struct Worker(Handle);

impl Worker {
    /// Gives `None` if `limit` passes first, though the work goes on, or if the client is closed.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        within(limit, self.0.spawn(work)).await?.ok()
    }
}

/// Awaits a call to a store, which may be the application's own, and may hang or panic.
pub(super) async fn guarded<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, SourceError> {
    let result = timeout(limit, contain::future(call)).await;
    result
        .map_err(|_| no_answer(limit))?
        .map_err(store_error)?
        .map_err(|error| store_error(with_causes(&*error)).caused_by(error))
}

pub(super) type StoreCall<'a, T> = BoxFuture<'a, Result<T, SourceError>>;

/// [`guarded`], boxed for a trait object. A panic in `call` itself is contained too.
pub(super) fn boxed_call<'a, T: 'a, F: Future<Output = Result<T, StoreError>> + Send + 'a>(
    limit: Duration,
    call: impl FnOnce() -> F + Send + 'a,
) -> StoreCall<'a, T> {
    Box::pin(guarded(limit, async { call().await }))
}

pub(super) fn no_answer(limit: Duration) -> SourceError {
    store_error(format_args!("no answer within {}", rounded(limit)))
}
