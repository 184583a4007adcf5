//! What has changed in the flags that are served.
//!
//! A change is described after it is served, and outside the dataset's lock. A large one is left to
//! the background work, so that it holds up neither a source nor the runtime.

mod journal;
mod log;
mod transition;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hashbrown::HashSet;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use self::journal::Journal;
pub use self::journal::{ChangedItem, HistoryEntry};
use self::log::{Line, Log};
use self::transition::Described;
pub(super) use self::transition::Transition;
use crate::duration::unix_millis;
use crate::model::{ItemKind, Key, Snapshot, references};
use crate::runtime::blocking;

/// A change with less text than this takes about a millisecond to describe.
const MAX_INLINE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct History {
    state: Mutex<State>,
    /// Unix milliseconds, or 0. It is outside `state`, so that the status takes no lock.
    last_change: AtomicU64,
    work_wanted: Notify,
}

#[derive(Default)]
struct State {
    journal: Journal,
    log: Log,
    /// There is background work to leave a transition to.
    has_worker: bool,
    waiting: Option<Transition>,
}

impl History {
    /// The caller must not hold the dataset's lock.
    pub(super) fn note(&self, transition: Transition) {
        let is_large = transition.is_over(MAX_INLINE_BYTES);
        let mut state = self.state.lock();
        // Only one transition waits, so that old flags cannot pile up behind a slow worker.
        let due = match is_large && state.has_worker {
            true => state.waiting.replace(transition),
            false => Some(transition),
        };
        drop(state);
        if is_large {
            self.work_wanted.notify_one();
        }
        if let Some(transition) = due {
            self.record(transition.describe());
        }
    }

    fn record(&self, described: Described) {
        if described.entries.is_empty() && described.more == 0 {
            return;
        }
        let mut state = self.state.lock();
        let burst = state.journal.burst_at(described.at.instant);
        let lines = state.log.lines(&described, burst);
        let has_folded = state.log.due().is_some();
        state.journal.add(described, burst);
        let latest = state.journal.last_time().map_or(0, unix_millis);
        self.last_change.store(latest, Relaxed);
        drop(state);
        if has_folded {
            self.work_wanted.notify_one();
        }
        // A subscriber is the application's code, and may well ask for the history.
        lines.into_iter().for_each(Line::write);
    }

    fn end_burst(&self, is_due: impl FnOnce(Instant) -> bool) {
        let mut state = self.state.lock();
        let due = state.log.due().filter(|due| is_due(*due));
        let line = due.and_then(|_| state.log.take_folded());
        drop(state);
        line.into_iter().for_each(Line::write);
    }

    /// Begins with the entries of a client that is being replaced.
    pub(super) fn inherit(&self, other: &Self) {
        let journal = other.state.lock().journal.clone();
        let latest = journal.last_time().map_or(0, unix_millis);
        self.last_change.store(latest, Relaxed);
        self.state.lock().journal = journal;
    }

    /// Finishes what the background work has left.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.has_worker = false;
        let waiting = state.waiting.take();
        drop(state);
        if let Some(transition) = waiting {
            self.record(transition.describe());
        }
        self.end_burst(|_| true);
    }

    /// Describes large changes, and logs each burst at its end. Never ends.
    pub(crate) async fn run(&self) {
        self.state.lock().has_worker = true;
        loop {
            let due = self.state.lock().log.due();
            match due {
                Some(due) => drop(timeout_at(due, self.work_wanted.notified()).await),
                None => self.work_wanted.notified().await,
            }
            let waiting = self.state.lock().waiting.take();
            if let Some(transition) = waiting {
                self.record(blocking(move || transition.describe()).await);
            }
            self.end_burst(|due| due <= Instant::now());
        }
    }

    pub(crate) fn last_change(&self) -> Option<SystemTime> {
        let millis = self.last_change.load(Relaxed);
        (millis > 0).then(|| UNIX_EPOCH + Duration::from_millis(millis))
    }

    pub(crate) fn entries(&self) -> Vec<HistoryEntry> {
        self.state.lock().journal.entries()
    }

    /// The entries of a flag, of all that it depends on or once did, and those that name no item.
    pub(crate) fn entries_of(&self, flag: &str, served: &Snapshot) -> Vec<HistoryEntry> {
        let mut entries = self.entries();
        let (mut reached, mut next) = (HashSet::new(), vec![(ItemKind::Flag, Key::new(flag))]);
        while let Some((kind, key)) = next.pop() {
            if !reached.insert((kind, key.clone())) {
                continue;
            }
            let overriding = served.overrides.as_ref();
            let overriding = overriding.and_then(|it| it.text_of(kind, key.as_str()));
            let texts = served.contents.real_item(kind, &key).into_iter();
            next.extend(texts.chain(overriding).flat_map(references));
            let items = entries.iter().filter_map(|entry| entry.item.as_ref());
            let own = items.filter(|item| item.kind == kind && key.is(&item.key));
            next.extend(own.flat_map(|item| item.former_references.iter().cloned()));
        }
        let is_reached = |item: &ChangedItem| reached.contains(&(item.kind, Key::new(&item.key)));
        entries.retain(|entry| entry.item.as_ref().is_none_or(is_reached));
        entries
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures_util::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::dataset::{Dataset, Family, Freshness, Supplier};
    use crate::model::ChangeSet;

    fn serve(dataset: &Dataset, version: u64) {
        let mut changes = ChangeSet::full();
        let flag = json!({"version": version, "variations": ["x".repeat(MAX_INLINE_BYTES)]});
        changes.put(ItemKind::Flag, "large", &flag);
        let source = Supplier::live("test", Family::Fdv2);
        (dataset.commit_now(changes, &source, Freshness::Live)).unwrap();
    }

    #[tokio::test]
    async fn a_large_change_waits_for_the_worker_and_then_keeps_no_old_flag_in_memory() {
        let dataset = Dataset::detached();
        let mut worker = Box::pin(dataset.history.run());
        assert!(worker.as_mut().now_or_never().is_none());
        let flags = [1, 2, 3].map(|version| {
            serve(&dataset, version);
            Arc::downgrade(dataset.load().find_flag("large").unwrap())
        });
        let held = || flags.each_ref().map(|flag| flag.strong_count() > 0);
        assert_eq!(
            (dataset.history.entries().len(), held()),
            (2, [false, true, true])
        );
        while dataset.history.entries().len() < 3 {
            worker.as_mut().now_or_never();
            tokio::task::yield_now().await;
        }
        assert_eq!(held(), [false, false, true]);
    }
}
