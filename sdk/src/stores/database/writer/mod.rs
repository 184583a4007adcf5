//! Keeping a store up to date with what the sources deliver.

mod differences;
mod plan;
mod planner;
mod run;
mod stamp;
mod target;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use self::run::StoreWriter;
use self::target::Target;
use super::PersistentStore;
use crate::dataset::{Audience, Dataset, Updates};
use crate::logging;
use crate::retry::Jitter;
use crate::runtime::{Latch, compute};
use crate::stores::{Reporter, StoreReport};

const LOOK_WHILE_FAILING: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(in crate::stores) struct Writer {
    writer: StoreWriter,
    report: Reporter,
    updates: Updates,
    /// The target is made from the last flags that were worth keeping.
    target: Option<Arc<Target>>,
    is_failing: bool,
}

impl Writer {
    pub(in crate::stores) fn new(
        settings: &PersistentStore,
        dataset: &Dataset,
        report: Reporter,
        jitter: Jitter,
    ) -> Self {
        Self {
            writer: StoreWriter::new(settings.store.clone(), dataset.clock().clone(), jitter),
            updates: dataset.subscribe(Audience::Writer),
            report,
            target: None,
            is_failing: false,
        }
    }

    pub(in crate::stores) async fn run(mut self, stop: &Latch, grace: Duration) {
        let writing = async {
            while !stop.is_released() {
                self.catch_up().await;
                stop.unless_released(self.next_look()).await;
            }
            self.writer.end_pause();
            self.catch_up().await;
        };
        stop.with_grace(grace, writing).await;
    }

    async fn next_look(&mut self) {
        match (self.is_failing, &self.target) {
            (true, _) => tokio::time::sleep(LOOK_WHILE_FAILING).await,
            (false, None) => self.updates.arrival().await,
            (false, Some(_)) => {
                drop(timeout(self.writer.view.look_interval(), self.updates.arrival()).await)
            }
        }
    }

    async fn catch_up(&mut self) {
        self.read_updates().await;
        let Some(target) = &mut self.target else {
            return;
        };
        match self.writer.catch_up(target).await {
            Ok(true) if self.is_failing => {
                self.is_failing = false;
                logging::info!("the store is up to date again");
                (self.report)(StoreReport::Writable);
            }
            Err(cause) if !self.is_failing => {
                self.is_failing = true;
                let error = cause.context("it cannot be written");
                logging::warn!(%error, "the store is falling behind; updates go on in memory");
                (self.report)(StoreReport::Unwritable(error));
            }
            _ => {}
        }
    }

    async fn read_updates(&mut self) {
        for update in self.updates.drain() {
            let flags = update.snapshot();
            if !flags.0.provenance.is_worth_keeping() {
                self.target
                    .iter_mut()
                    .for_each(|it| Arc::make_mut(it).displace());
                continue;
            }
            let bytes = if update.is_full() {
                flags.contents().byte_size()
            } else {
                0
            };
            let (before, store) = (self.target.take(), self.writer.store.clone());
            let target = compute(bytes, move || match before.map(Arc::unwrap_or_clone) {
                None => Target::new(&update, &*store),
                Some(mut target) => {
                    target.follow(&update, &*store);
                    target
                }
            });
            self.target = Some(Arc::new(target.await));
        }
    }
}
