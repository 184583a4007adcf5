//! Everything that a client does in the background, as one task.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};
use tokio::sync::mpsc::UnboundedReceiver;

use super::Control;
use super::goals::GoalService;
use super::key_file::KeyFile;
use super::overrides_file::OverridesFile;
use crate::client::Reader;
use crate::data_system::{Activity, ActivitySink, Command, Driver, Incident};
use crate::dataset::{Dataset, Frozen};
use crate::error::ConfigError;
use crate::events::{Diagnostics, Pipeline};
use crate::logging;
use crate::model::Contents;
use crate::runtime::{Latch, compute};
use crate::status::{Publisher, StatusEvent};
use crate::stores::{CacheFile, StoreWork};

pub(super) struct Background {
    pub(super) sources: Option<(Driver, UnboundedReceiver<Command>)>,
    pub(super) events: Option<Pipeline>,
    pub(super) cache: Option<CacheFile>,
    pub(super) stores: Option<StoreWork>,
    pub(super) overrides: Vec<OverridesFile>,
    pub(super) key_file: Option<KeyFile>,
    pub(super) _predecessor: Option<Frozen>,
    pub(super) _goals: Option<Arc<GoalService>>,
    pub(super) dataset: Arc<Dataset>,
    pub(super) retired: UnboundedReceiver<Contents>,
    pub(super) status: Arc<Publisher>,
}

impl Background {
    /// Starts the stores' thread, if there is one, and gives the rest of the work to run.
    pub(super) fn start(
        mut self,
        shutdown: Latch,
        close_timeout: Duration,
    ) -> Result<impl Future<Output = ()> + Send + 'static, ConfigError> {
        // The grace is a little shorter than `close` waits, so that `close` finds the losses
        // counted.
        let grace = close_timeout * 19 / 20;
        let sources_stopped = Latch::default();
        let stop_stores = sources_stopped.release_on_drop();
        let stores = self
            .stores
            .take()
            .map(|stores| stores.start(sources_stopped.clone(), grace));
        let stores_finished = stores.transpose()?;
        Ok(async move {
            let _however_this_ends = stop_stores;
            let stores_finished = OptionFuture::from(stores_finished.as_ref().map(Latch::released));
            let work = async {
                tokio::join!(
                    Box::pin(self.run(&shutdown, &sources_stopped, grace)),
                    stores_finished
                )
            };
            if shutdown.with_grace(grace, work).await.is_none() {
                logging::warn!("closing took too long, and was cut short");
            }
        })
    }

    async fn run(self, shutdown: &Latch, sources_stopped: &Latch, grace: Duration) {
        let Self {
            sources,
            events,
            cache,
            overrides,
            key_file,
            dataset,
            retired,
            status,
            ..
        } = self;
        let (delivery, diagnostics) = events
            .map(|events| {
                let own = events.delivery_loop.run(shutdown, grace);
                let front_ends = events.front_end_loops.run(shutdown, grace);
                (async { tokio::join!(own, front_ends) }, events.diagnostics)
            })
            .unzip();
        let sources = async {
            match sources {
                Some((driver, commands)) => driver.run(shutdown, commands).await,
                None => shutdown.released().await,
            }
            sources_stopped.release();
        };
        let endless = async {
            tokio::join!(
                free(retired),
                audit(&dataset, &status),
                dataset.history.run(),
                (dataset.fingerprints).follow(|| Arc::clone(&dataset.load().snapshot)),
                OptionFuture::from(diagnostics.flatten().map(Diagnostics::run)),
                join_all(overrides.into_iter().map(|file| file.follow(&status))),
                OptionFuture::from(key_file.map(KeyFile::follow)),
            )
        };
        tokio::join!(
            sources,
            OptionFuture::from(cache.map(|cache| cache.run(sources_stopped))),
            OptionFuture::from(delivery),
            shutdown.unless_released(endless),
        );
    }
}

/// Checks the flags that were served unchecked, and has the status list the undecodable ones.
async fn audit(dataset: &Dataset, status: &Publisher) {
    loop {
        dataset.audit_when_wanted().await;
        status.report(StatusEvent::Audited);
    }
}

/// Frees replaced flags here, so that the last request to read them does not have to.
async fn free(mut retired: UnboundedReceiver<Contents>) {
    let mut batch = Vec::new();
    while retired.recv_many(&mut batch, usize::MAX).await > 0 {
        let old = std::mem::take(&mut batch);
        compute(old.iter().map(Contents::byte_size).sum(), move || drop(old)).await;
    }
}

/// Passes what the data system reports on to the status and the hooks.
#[derive(Clone)]
pub(super) struct StatusLink {
    pub(super) status: Arc<Publisher>,
    pub(super) reader: Reader,
}

impl ActivitySink for StatusLink {
    fn activity(&self, activity: Activity, incidents: Vec<Incident>) {
        self.status
            .report(StatusEvent::Schedule(activity, incidents));
    }

    fn environment_id(&self, id: &str) {
        self.reader.set_environment_id(id);
    }
}

/// Dropping this announces that the background work is over, however it ended.
pub(super) struct Cleanup {
    link: StatusLink,
    shutdown: Latch,
    finished: Latch,
}

impl Cleanup {
    pub(super) fn new(control: &Control, link: StatusLink) -> Self {
        Self {
            link,
            shutdown: control.shutdown.clone(),
            finished: control.finished.clone(),
        }
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let cause = match (self.shutdown.is_released(), std::thread::panicking()) {
            (true, _) => None,
            (false, true) => Some("updates have stopped: the background task panicked"),
            (false, false) => Some("updates have stopped: the runtime that ran them has shut down"),
        };
        cause.inspect(|cause| logging::error!("{cause}"));
        self.link.status.report(StatusEvent::Stopped(cause));
        self.link.reader.dataset().close();
        self.finished.release();
    }
}
