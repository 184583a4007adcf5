//! Writing what the sources deliver through to a store.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{DynFlagStore, PersistentStore, StoredItem};
use crate::callback::Callback;
use crate::logging;
use crate::runtime::Latch;
use crate::status::{Board, State};
use crate::stores::{Archive, Items, Unstored};

/// How often an idle writer checks that the store is there and has not been emptied.
const CHECK_EVERY: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_millis(500);
/// Flags that were fetched longer ago than this do not replace those of a store that is back.
const CURRENT_FOR: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(in crate::stores) struct Writer {
    store: Callback<dyn DynFlagStore>,
    archive: Arc<Archive>,
    board: Arc<Board>,
    is_failing: bool,
}

impl Writer {
    pub(in crate::stores) fn new(
        settings: &PersistentStore,
        archive: Arc<Archive>,
        board: Arc<Board>,
    ) -> Self {
        Self {
            store: settings.store.clone(),
            archive,
            board,
            is_failing: false,
        }
    }

    pub(in crate::stores) async fn run(mut self, stop: &Latch, grace: Duration) {
        let mut touched = self.archive.subscribe();
        let writing = async {
            while !stop.is_released() {
                self.catch_up().await;
                let next = async {
                    match self.is_failing {
                        true => sleep(RETRY_EVERY).await,
                        false => drop(timeout(CHECK_EVERY, touched.changed()).await),
                    }
                };
                stop.unless_released(next).await;
            }
            self.catch_up().await;
        };
        stop.with_grace(grace, writing).await;
    }

    async fn catch_up(&mut self) {
        if !self.archive.is_vouched_for() {
            return;
        }
        let outcome = self.write().await;
        let was_failing = std::mem::replace(&mut self.is_failing, outcome != Ok(true));
        match outcome {
            Ok(true) if was_failing => logging::info!("the store is up to date again"),
            Ok(_) => {}
            Err(cause) => {
                // There is no telling what the store has lost.
                self.archive.mark_unstored();
                if !was_failing {
                    let error = self
                        .board
                        .report_store_error("store", format_args!("it cannot be written: {cause}"));
                    logging::warn!(%error, "the store is falling behind; updates go on in memory");
                }
            }
        }
    }

    /// Whether the store is up to date afterwards.
    async fn write(&self) -> Result<bool, String> {
        if !self.store.is_initialized().await? {
            self.archive.mark_unstored();
        } else if self.is_failing && !self.holds_current_flags() {
            // Another process may have written newer ones meanwhile.
            return Ok(false);
        }
        match self.archive.take_unstored() {
            Unstored::Everything(items) => self.store.replace_all(&stored(items)).await?,
            Unstored::Changes(items) if items.is_empty() => {}
            Unstored::Changes(items) => self.store.upsert(&stored(items)).await?,
        }
        Ok(true)
    }

    fn holds_current_flags(&self) -> bool {
        let facts = self.board.facts();
        self.archive.is_following()
            && facts.state != State::Interrupted
            && facts.freshness.age_by_either_clock(self.board.now()) <= CURRENT_FOR
    }
}

fn stored(items: Items) -> Vec<StoredItem> {
    let items = items.into_iter();
    items
        .map(|((kind, key), json)| StoredItem {
            kind,
            key: key.to_string(),
            json: json.get().to_owned(),
        })
        .collect()
}
