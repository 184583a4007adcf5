//! Where the status is published.

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::broadcast;

use super::log::Log;
use super::{Facts, Known, News, State, Status, StatusChanges, Supply};
use crate::dataset::Dataset;

/// How many changes a listener may fall behind before it misses the oldest.
const BACKLOG: usize = 64;

#[derive(Debug)]
pub(crate) struct Publisher {
    dataset: Arc<Dataset>,
    facts: ArcSwap<Facts>,
    changes: broadcast::Sender<Status>,
    /// Whoever has news takes turns by this lock. Reading the status does not touch it.
    known: Mutex<(Known, Log)>,
}

impl Publisher {
    pub(crate) fn new(dataset: Arc<Dataset>, supply: Supply) -> Self {
        let known = Known::new(supply);
        Self {
            facts: ArcSwap::from_pointee(Facts::derive(&known, &dataset, None)),
            dataset,
            changes: broadcast::Sender::new(BACKLOG),
            known: Mutex::new((known, Log::default())),
        }
    }

    pub(crate) fn status(&self) -> Status {
        Status {
            facts: self.facts.load_full(),
            now: self.dataset.clock().moment(),
        }
    }

    /// The one way that the status changes. Whoever changes the dataset has news afterwards.
    pub(crate) fn hear(&self, news: News) {
        let mut guard = self.known.lock();
        let (known, log) = &mut *guard;
        let Status { facts: before, now } = self.status();
        if before.state == State::Off {
            return;
        }
        known.learn(&news, now);
        let mut after = Facts::derive(known, &self.dataset, Some(&before));
        if let News::Stopped(cause) = news {
            after = after.stopped(cause, now);
        }
        let lines = log.lines(news, &before, &after, now.instant);
        if after != *before {
            self.facts.store(Arc::new(after));
            let _ = self.changes.send(self.status());
        }
        drop(guard);
        // A subscriber is the application's code, and may well ask for the status.
        lines.into_iter().for_each(|line| line.write());
    }

    pub(crate) fn changes(&self) -> StatusChanges {
        let _turn = self.known.lock();
        StatusChanges::new(self.status(), self.changes.subscribe())
    }
}
