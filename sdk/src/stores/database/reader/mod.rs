//! Reading a store: when to look at it, and the few reads that wait for a look.

mod loss;
mod run;
mod state;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::Guard;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use self::run::{Outcome, StoreReader};
use super::PersistentStore;
use crate::dataset::{Audience, Dataset, Rank, Served, Updates};
use crate::duration::FOREVER;
use crate::error::{ConfigError, SourceError, positive};
use crate::logging;
use crate::retry::Jitter;
use crate::runtime::{block_on, until};
use crate::stores::worker::{Worker, no_answer};
use crate::stores::{Reporter, StoreReport};

/// How many keys that name no flag are looked for, in a store that cannot say what has changed.
const MAX_MISSED_KEYS: usize = 100;

/// How the last look at the store went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    Well,
    Empty,
    Failing,
    /// A flag may be missing because the store has lost it, or something that it needs.
    Damaged,
}

#[derive(Debug)]
pub(crate) struct StoredFlags {
    reader: tokio::sync::Mutex<StoreReader>,
    looks_begun: AtomicU64,
    /// Whether reads wait for a look.
    is_awaited: AtomicBool,
    /// `None` until the first look has ended.
    reading: Mutex<Option<Reading>>,
    missed_keys: Mutex<BTreeSet<String>>,
    dataset: Arc<Dataset>,
    worker: Worker,
    report: Reporter,
    cache_time: Duration,
    lookup_timeout: Duration,
}

impl StoredFlags {
    pub(in crate::stores) fn new(
        settings: PersistentStore,
        worker: Worker,
        dataset: Arc<Dataset>,
        report: Reporter,
        has_sources: bool,
        jitter: Jitter,
    ) -> Result<Arc<Self>, ConfigError> {
        Ok(Arc::new(Self {
            lookup_timeout: positive("lookup_timeout", settings.lookup_timeout)?,
            cache_time: settings.cache_time,
            reader: StoreReader::new(settings, Arc::clone(&dataset), has_sources, jitter).into(),
            looks_begun: AtomicU64::new(0),
            is_awaited: AtomicBool::new(true),
            reading: Mutex::default(),
            missed_keys: Mutex::default(),
            dataset,
            worker,
            report,
        }))
    }

    /// Reads wait for the first look. After that they wait only with no cache time, or while a
    /// client with no sources has no flags, and never for a store that is failing.
    #[inline]
    pub(crate) fn is_waited_for(&self, served: &Served) -> bool {
        served.provenance.rank <= Rank::Store && self.is_awaited.load(Relaxed)
    }

    /// The flags after a look. It blocks, at most for the lookup timeout.
    pub(crate) fn flags(self: &Arc<Self>) -> Guard<Arc<Served>> {
        Guard::from_inner(block_on(self.flags_async()))
    }

    /// The same, without blocking.
    pub(crate) async fn flags_async(self: &Arc<Self>) -> Arc<Served> {
        let (this, begun) = (Arc::clone(self), self.looks_begun.load(Relaxed));
        let look = async move {
            let mut reader = this.reader.lock().await;
            // Reads that wait together share the first look that begins after them.
            if this.looks_begun.load(Relaxed) == begun && this.is_waited_for(&this.dataset.load()) {
                this.look(&mut reader).await;
            }
        };
        if self.worker.ask(self.lookup_timeout, look).await.is_none() {
            self.is_awaited.store(false, Relaxed);
            // The first load may well take longer.
            if self.reading.lock().is_some() {
                self.note(Reading::Failing, Some(no_answer(self.lookup_timeout)));
            }
        }
        self.dataset.current()
    }

    /// Notes that a read has found no such flag, and says how the store is doing.
    pub(crate) fn note_missing(&self, key: &str) -> Reading {
        if self.dataset.load().provenance.rank > Rank::Store {
            return Reading::Well;
        }
        let mut missed = self.missed_keys.lock();
        if missed.len() < MAX_MISSED_KEYS && !missed.contains(key) {
            missed.insert(key.to_owned());
        }
        self.reading.lock().unwrap_or(Reading::Well)
    }

    /// Follows the store whenever the dataset has no fresher flags.
    pub(in crate::stores) async fn watch(&self) {
        let mut updates = self.dataset.subscribe(Audience::Writer);
        loop {
            self.until_wanted_is(true, &mut updates).await;
            tokio::select! {
                biased;
                () = self.until_wanted_is(false, &mut updates) => {}
                () = self.follow() => {}
            }
            self.reader.lock().await.rest();
            self.note(Reading::Well, None);
        }
    }

    async fn until_wanted_is(&self, is_wanted: bool, updates: &mut Updates) {
        loop {
            updates.drain();
            let wait = self.dataset.time_until_store_is_wanted(self.cache_time);
            if (wait == Some(Duration::ZERO)) == is_wanted {
                return;
            }
            let deadline = wait
                .filter(|_| is_wanted)
                .map(|wait| Instant::now() + wait.min(FOREVER));
            tokio::select! {
                biased;
                () = updates.arrival() => {}
                () = until(deadline) => {}
            }
        }
    }

    async fn follow(&self) {
        loop {
            let mut reader = self.reader.lock().await;
            if reader.next_look_at <= Instant::now() {
                self.look(&mut reader).await;
            }
            let next_look_at = reader.next_look_at;
            drop(reader);
            sleep_until(next_look_at).await;
        }
    }

    async fn look(&self, reader: &mut StoreReader) {
        self.looks_begun.fetch_add(1, Relaxed);
        let missed = std::mem::take(&mut *self.missed_keys.lock());
        let outcome = reader.look(missed).await;
        let is_awaited = outcome.is_ok() && (self.cache_time.is_zero() || reader.lacks_flags());
        self.is_awaited.store(is_awaited, Relaxed);
        match outcome {
            Ok(Outcome::Pending) => {}
            Ok(Outcome::Whole | Outcome::Uninitialized) => self.note(Reading::Well, None),
            Ok(Outcome::Empty(why)) => self.note(Reading::Empty, Some(why)),
            Ok(Outcome::Damaged(cause)) => self.note(Reading::Damaged, Some(cause)),
            Err(cause) => self.note(Reading::Failing, Some(cause)),
        }
    }

    /// Reports how a look went to the status, which is told of each failure once.
    fn note(&self, reading: Reading, cause: Option<SourceError>) {
        let before = self.reading.lock().replace(reading);
        let report = match (reading, cause.filter(|_| before != Some(reading))) {
            (Reading::Empty, Some(why)) => {
                logging::warn!(%why, "the store has no flags");
                StoreReport::Empty(why)
            }
            (_, Some(cause)) => {
                let error = cause.context("it cannot be read");
                logging::warn!(%error, "the store is failing; any flags held are still served");
                StoreReport::Unreadable(error)
            }
            (Reading::Well, None) => {
                if matches!(before, Some(Reading::Failing | Reading::Damaged)) {
                    logging::info!("the store is no longer failing");
                }
                StoreReport::Readable
            }
            (_, None) => StoreReport::Unchanged,
        };
        (self.report)(report);
    }
}
