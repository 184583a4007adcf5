//! Keeping a store level with what the sources deliver.

mod course;
mod errands;
mod goal;
mod pacing;
mod stamp;
mod standings;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use self::errands::Errands;
use self::goal::Goal;
use super::PersistentStore;
use crate::dataset::{Audience, Dataset, Updates};
use crate::logging;
use crate::retry::Jitter;
use crate::runtime::{Latch, compute};
use crate::stores::{Reporter, StoreReport};

/// How often an idle writer looks at the store.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const LOOK_WHILE_FAILING: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(in crate::stores) struct Writer {
    errands: Errands,
    dataset: Arc<Dataset>,
    report: Reporter,
    updates: Updates,
    /// From the last flags that were worth keeping.
    goal: Option<Arc<Goal>>,
    is_failing: bool,
}

impl Writer {
    pub(in crate::stores) fn new(
        settings: &PersistentStore,
        dataset: Arc<Dataset>,
        report: Reporter,
        jitter: Jitter,
    ) -> Self {
        Self {
            errands: Errands::new(settings.store.clone(), dataset.clock().clone(), jitter),
            updates: dataset.subscribe(Audience::Writer),
            dataset,
            report,
            goal: None,
            is_failing: false,
        }
    }

    pub(in crate::stores) async fn run(mut self, stop: &Latch, grace: Duration) {
        let writing = async {
            while !stop.is_released() {
                self.catch_up().await;
                stop.unless_released(self.next_look()).await;
            }
            self.errands.end_pause();
            self.catch_up().await;
        };
        stop.with_grace(grace, writing).await;
    }

    async fn next_look(&mut self) {
        match (self.is_failing, &self.goal) {
            (true, _) => tokio::time::sleep(LOOK_WHILE_FAILING).await,
            (false, None) => self.updates.arrival().await,
            (false, Some(_)) => drop(timeout(LOOK_EVERY, self.updates.arrival()).await),
        }
    }

    async fn catch_up(&mut self) {
        self.read_updates().await;
        let Some(goal) = &mut self.goal else {
            return;
        };
        match self.errands.run(goal).await {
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
            let flags = update.snapshot().clone();
            match (flags.0.label.is_worth_keeping(), &mut self.goal) {
                (true, Some(goal)) => Arc::make_mut(goal).follow(&update),
                (true, None) => {
                    let goal = compute(flags.contents().byte_size(), || Goal::new(flags));
                    self.goal = Some(Arc::new(goal.await));
                }
                (false, Some(goal)) => {
                    Arc::make_mut(goal).stop_vouching(self.dataset.clock().moment());
                }
                (false, None) => {}
            }
        }
    }
}
