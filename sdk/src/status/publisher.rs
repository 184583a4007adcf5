//! Where the status is published.

use std::process;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::broadcast;

use super::changes::Announcement;
use super::log::Log;
use super::{Facts, Known, News, State, Status, StatusChanges, Supply};
use crate::dataset::Dataset;

/// How many changes a listener may fall behind before it misses the oldest.
const BACKLOG: usize = 64;

const FORKED: &str = "updates have stopped: this process was forked from the one that started the \
                      client; start a new client after the fork";

#[derive(Debug)]
pub(crate) struct Publisher {
    dataset: Arc<Dataset>,
    facts: ArcSwap<Facts>,
    changes: broadcast::Sender<Announcement>,
    /// Whoever has news takes turns by this lock. Reading the status does not touch it.
    known: Mutex<(Known, Log)>,
    /// The process that does the background work, if there is any.
    owner: Option<u32>,
}

impl Publisher {
    pub(crate) fn new(dataset: Arc<Dataset>, supply: Supply) -> Self {
        let owner = (!matches!(supply, Supply::Fixed)).then(process::id);
        let known = Known::new(supply);
        Self {
            facts: ArcSwap::from_pointee(Facts::derive(&known, &dataset, None)),
            dataset,
            changes: broadcast::Sender::new(BACKLOG),
            known: Mutex::new((known, Log::default())),
            owner,
        }
    }

    pub(crate) fn status(&self) -> Status {
        let (mut facts, now) = (self.facts.load_full(), self.dataset.clock().moment());
        if self.is_inherited() && facts.state != State::Off {
            // There is no telling when the fork was, only that it was no earlier than this.
            let heard_at = self.dataset.load().provenance.vouched_at().unwrap_or(now);
            facts = Arc::new(Facts::clone(&facts).stopped(Some(FORKED), heard_at));
        }
        Status::new(facts, now, &self.dataset)
    }

    #[cfg(feature = "open-feature")]
    pub(crate) fn state(&self) -> State {
        match self.is_inherited() {
            true => State::Off,
            false => self.facts.load().state,
        }
    }

    /// Whether this is a copy that `fork` has made. It has none of the client's threads, and any
    /// lock that one of them held stays held.
    pub(crate) fn is_inherited(&self) -> bool {
        self.owner.is_some_and(|owner| owner != process::id())
    }

    /// The one way that the status changes. Whoever changes the dataset has news afterwards.
    pub(crate) fn hear(&self, news: News) {
        if self.is_inherited() {
            return;
        }
        let mut guard = self.known.lock();
        let (known, log) = &mut *guard;
        let (before, now) = (self.facts.load_full(), self.dataset.clock().moment());
        if before.state == State::Off {
            return;
        }
        known.learn(&news, now);
        let mut after = Facts::derive(known, &self.dataset, Some(&before));
        if let News::Stopped(cause) = news {
            after = after.stopped(cause, now);
        }
        let lines = log.lines(news, &before, &after, now);
        if after != *before {
            self.facts.store(Arc::new(after));
            let _ = self
                .changes
                .send((self.facts.load_full(), self.dataset.clock().moment()));
        }
        drop(guard);
        // A subscriber is the application's code, and may well ask for the status.
        lines.into_iter().for_each(|line| line.write());
    }

    pub(crate) fn changes(&self) -> StatusChanges {
        let _turn = (!self.is_inherited()).then(|| self.known.lock());
        StatusChanges::new(self.status(), Arc::clone(&self.dataset), || {
            self.changes.subscribe()
        })
    }
}
