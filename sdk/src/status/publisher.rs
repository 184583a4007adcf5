//! Where the status is published.

use std::process;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::broadcast;

use super::changes::Announcement;
use super::log::Log;
use super::{Facts, Inputs, Mode, State, Status, StatusChanges, StatusEvent};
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
    /// Every reporter holds this lock. Reading the status does not touch it.
    inputs: Mutex<(Inputs, Log)>,
    /// The process that does the background work, if there is any.
    owner: Option<u32>,
}

impl Publisher {
    pub(crate) fn new(dataset: Arc<Dataset>, mode: Mode) -> Self {
        let owner = (!matches!(mode, Mode::Fixed)).then(process::id);
        let inputs = Inputs::new(mode);
        Self {
            facts: ArcSwap::from_pointee(Facts::derive(&inputs, &dataset, None)),
            dataset,
            changes: broadcast::Sender::new(BACKLOG),
            inputs: Mutex::new((inputs, Log::default())),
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

    /// The one way that the status changes. Whoever changes the dataset reports afterwards.
    pub(crate) fn report(&self, event: StatusEvent) {
        if self.is_inherited() {
            return;
        }
        let mut guard = self.inputs.lock();
        let (inputs, log) = &mut *guard;
        let (before, now) = (self.facts.load_full(), self.dataset.clock().moment());
        if before.state == State::Off {
            return;
        }
        inputs.apply(&event, now);
        let mut after = Facts::derive(inputs, &self.dataset, Some(&before));
        if let StatusEvent::Stopped(cause) = event {
            after = after.stopped(cause, now);
        }
        let lines = log.lines(event, &before, &after, now);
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
        let _guard = (!self.is_inherited()).then(|| self.inputs.lock());
        StatusChanges::new(self.status(), Arc::clone(&self.dataset), || {
            self.changes.subscribe()
        })
    }
}
