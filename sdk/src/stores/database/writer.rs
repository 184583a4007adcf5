//! Writing what the sources deliver through to a store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{DynFlagStore, PersistentStore, StoredItem};
use crate::callback::Callback;
use crate::dataset::{Audience, Dataset, FlagSet, Freshness, RawItem, Update, Updates};
use crate::logging;
use crate::model::{ItemKind, tombstone};
use crate::runtime::Latch;
use crate::stores::store_report::store_error;
use crate::stores::{Reporter, StoreReport};

/// How often an idle writer checks that the store is there and has not been emptied.
const CHECK_EVERY: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_millis(500);
/// Flags that were fetched longer ago than this do not replace those of a store that is back.
const CURRENT_FOR: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(in crate::stores) struct Writer {
    store: Callback<dyn DynFlagStore>,
    dataset: Arc<Dataset>,
    report: Reporter,
    updates: Updates,
    /// The last flags that were worth keeping.
    latest: Option<FlagSet>,
    /// The items that the store has not been given, or `None` if it needs them all.
    unwritten: Option<BTreeMap<(ItemKind, String), StoredItem>>,
    is_failing: bool,
}

impl Writer {
    pub(in crate::stores) fn new(
        settings: &PersistentStore,
        dataset: Arc<Dataset>,
        report: Reporter,
    ) -> Self {
        Self {
            store: settings.store.clone(),
            updates: dataset.subscribe(Audience::Writer),
            dataset,
            report,
            latest: None,
            unwritten: None,
            is_failing: false,
        }
    }

    pub(in crate::stores) async fn run(mut self, stop: &Latch, grace: Duration) {
        let writing = async {
            while !stop.is_released() {
                self.catch_up().await;
                let next = async {
                    match (self.is_failing, &self.latest) {
                        (true, _) => sleep(RETRY_EVERY).await,
                        (false, None) => self.updates.arrival().await,
                        (false, Some(_)) => {
                            drop(timeout(CHECK_EVERY, self.updates.arrival()).await)
                        }
                    }
                };
                stop.unless_released(next).await;
            }
            self.catch_up().await;
        };
        stop.with_grace(grace, writing).await;
    }

    async fn catch_up(&mut self) {
        self.updates
            .drain()
            .into_iter()
            .for_each(|update| self.note(&update));
        let Some(flags) = self.latest.clone() else {
            return;
        };
        let outcome = self.write(&flags).await;
        let was_failing = std::mem::replace(&mut self.is_failing, outcome != Ok(true));
        match outcome {
            Ok(true) if was_failing => {
                logging::info!("the store is up to date again");
                (self.report)(StoreReport::Writable);
            }
            Err(cause) if !was_failing => {
                let error = store_error(format_args!("it cannot be written: {cause}"));
                logging::warn!(%error, "the store is falling behind; updates go on in memory");
                (self.report)(StoreReport::Unwritable(error));
            }
            _ => {}
        }
    }

    fn note(&mut self, update: &Update) {
        if !update.snapshot().0.label.is_worth_keeping() {
            return;
        }
        self.latest = Some(update.snapshot().clone());
        self.unwritten.take_if(|_| update.is_full());
        if let Some(unwritten) = &mut self.unwritten {
            let keyed = |item: RawItem<'_>| ((item.kind(), item.key().to_owned()), stored(item));
            unwritten.extend(update.changes().map(keyed));
        }
    }

    /// Whether the store is up to date afterwards.
    async fn write(&mut self, flags: &FlagSet) -> Result<bool, String> {
        // If this fails, there is no telling what the store has lost.
        let unwritten = self.unwritten.take();
        let is_initialized = self.store.is_initialized().await?;
        if is_initialized && self.is_failing && !self.are_current(flags) {
            // Another process may have written newer ones meanwhile.
            return Ok(false);
        }
        match unwritten.filter(|_| is_initialized) {
            None => {
                self.store
                    .replace_all(&Vec::from_iter(flags.items().map(stored)))
                    .await?
            }
            Some(items) if items.is_empty() => {}
            Some(items) => {
                self.store
                    .upsert(&Vec::from_iter(items.into_values()))
                    .await?
            }
        }
        self.unwritten = Some(BTreeMap::new());
        Ok(true)
    }

    fn are_current(&self, FlagSet(flags): &FlagSet) -> bool {
        let (label, now) = (&flags.label, self.dataset.clock().moment());
        let is_recent = |heard| Freshness::as_of(heard).age(now) <= CURRENT_FOR;
        flags.revision == self.dataset.load().revision
            && label.key == self.dataset.key()
            && (label.freshness == Freshness::Live || label.heard_at.is_some_and(is_recent))
    }
}

fn stored(item: RawItem<'_>) -> StoredItem {
    let deletion = || tombstone(item.key(), item.version()).to_string();
    StoredItem {
        kind: item.kind(),
        key: item.key().to_owned(),
        json: item.json().map_or_else(deletion, str::to_owned),
    }
}
