//! A reader's requests to the store: probe, fetch what is needed, and offer the set to the dataset.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::loss::Recovered;
use super::state::{ItemSet, Load, ReaderState, Request};
use crate::callback::Callback;
use crate::dataset::{Dataset, Rank};
use crate::error::SourceError;
use crate::model::{ChangeSet, ItemKind};
use crate::retry::Jitter;
use crate::runtime::compute;
use crate::stores::database::backoff::Backoff;
use crate::stores::database::record::StoreKey;
use crate::stores::database::{DynFlagStore, ItemCounts, PersistentStore};
use crate::stores::report::store_error;

/// How many loads in a row may differ, before the store counts as too busy to read.
const MAX_LOADS: usize = 3;
/// A smaller set is loaded at once, since a second copy of it costs less than a scan's round trips.
const LEAST_SCAN_BYTES: usize = 4 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// The pause while a client has no flags, or has no cache time and no listeners.
const SHORT_PAUSE: Duration = Duration::from_millis(500);
/// However short the cache time, listeners cost no more than one look in this long.
const LISTENERS_PAUSE: Duration = Duration::from_millis(100);
/// A record that is new to the reader is read again this soon, to date it by whether it changes.
const SECOND_LOOK: Duration = Duration::from_secs(6);
/// After a whole load fails, the pause is for at least this size, since it may be throttled.
const LEAST_LOAD_BYTES: usize = 1_500_000;

#[derive(Debug)]
pub(super) enum Outcome {
    Whole,
    /// A write is under way, and the set that is held will do until it ends.
    Pending,
    Uninitialized,
    Empty(SourceError),
    Damaged(SourceError),
}

#[derive(Debug)]
pub(super) struct StoreReader {
    store: Callback<dyn DynFlagStore>,
    dataset: Arc<Dataset>,
    cache_time: Duration,
    has_sources: bool,
    state: ReaderState,
    failures: Backoff,
    /// How many bytes it would take to make the request under way again.
    bytes_at_stake: usize,
    pub(super) next_look_at: Instant,
}

impl StoreReader {
    pub(super) fn new(
        settings: PersistentStore,
        dataset: Arc<Dataset>,
        has_sources: bool,
        jitter: Jitter,
    ) -> Self {
        Self {
            store: settings.store,
            next_look_at: dataset.clock().now(),
            dataset,
            cache_time: settings.cache_time,
            has_sources,
            state: ReaderState::default(),
            failures: Backoff::new(jitter),
            bytes_at_stake: 0,
        }
    }

    /// Whether the client has no flags, and nowhere else to get them.
    pub(super) fn lacks_flags(&self) -> bool {
        !self.has_sources && self.state.held.is_none() && !self.dataset.load().has_data()
    }

    /// Lets go of the set, now that a source has fresher flags.
    pub(super) fn rest(&mut self) {
        (self.state.held, self.next_look_at) = (None, Instant::now());
    }

    pub(super) async fn look(&mut self, missed: BTreeSet<String>) -> Result<Outcome, SourceError> {
        let (began, had_record) = (Instant::now(), self.state.view.record.is_some());
        self.bytes_at_stake = 0;
        let outcome = self.catch_up(missed).await;
        let (now, view) = (Instant::now(), &self.state.view);
        let mut pause = match self.cache_time {
            Duration::ZERO if self.dataset.is_followed() => LISTENERS_PAUSE,
            Duration::ZERO => SHORT_PAUSE,
            time => (time / 10 * 9).max(SHORTEST_PAUSE),
        };
        if !had_record && view.record.is_some() && !view.has_clock() && pause < 10 * SECOND_LOOK {
            pause = pause.min(SECOND_LOOK);
        }
        self.next_look_at = match (&outcome, self.state.mismatch_since()) {
            (Err(_), _) => self.failures.pause(self.bytes_at_stake, now),
            (Ok(Outcome::Empty(_)), _) => now + SHORT_PAUSE,
            (Ok(Outcome::Pending), Some(since)) => {
                now + (now - since).clamp(SHORTEST_PAUSE, SHORT_PAUSE)
            }
            // After a load that took longer than the cache time, the store is left alone for as
            // long.
            _ => (began + pause).max(now + (now - began)),
        };
        if outcome.is_ok() {
            self.failures.clear();
        }
        outcome
    }

    async fn catch_up(&mut self, missed: BTreeSet<String>) -> Result<Outcome, SourceError> {
        let began = self.dataset.clock().moment();
        self.probe().await?;
        if self.has_sources && !self.state.was_initialized {
            return Ok(Outcome::Uninitialized);
        }
        let mut load = Load {
            began,
            revision: self.state.view.revision,
            is_whole: true,
        };
        let held = self.state.held.as_ref().map(|held| held.set.clone());
        let request = self
            .state
            .request(missed, self.dataset.is_followed(), began);
        match (request, held) {
            (Request::Wait, _) => return Ok(Outcome::Pending),
            (Request::Nothing, _) => {
                self.state.confirm(began);
                return Ok(self.offer());
            }
            (Request::Sample(keys), Some(held)) => {
                let sampled = self.fetch(held.clone(), keys).await?;
                if sampled.digest == held.digest {
                    return Ok(self.offer());
                }
            }
            (Request::Changes(keys), Some(held)) => {
                let set = self.fetch(held, keys).await?;
                if self.state.matches(&set) {
                    load.is_whole = false;
                    return Ok(self.take(set, load).await);
                }
                if self.state.waits_for_match(Instant::now()) {
                    return Ok(Outcome::Pending);
                }
            }
            _ => {}
        }
        Ok(match self.load(&mut load).await? {
            Some(set) => self.take(set, load).await,
            None => Outcome::Pending,
        })
    }

    async fn probe(&mut self) -> Result<(), SourceError> {
        let view = &mut self.state.view;
        self.store.look(view, self.dataset.clock()).await?;
        let named = view
            .record
            .as_ref()
            .and_then(|it| it.environment.as_deref());
        if self.has_sources {
            self.dataset.check_store(named.map(String::as_str))?;
        }
        self.state.note_probe();
        Ok(())
    }

    /// Loads a state that the store really had. `None` if a write is to be waited for.
    async fn load(&mut self, load: &mut Load) -> Result<Option<ItemSet>, SourceError> {
        let held = self.state.held.as_ref().map(|held| held.set.clone());
        if held.is_none() && self.state.view.counts == Some(ItemCounts::default()) {
            return Ok(Some(ItemSet::default().after(ChangeSet::full(), [])));
        }
        let mut last = held.unwrap_or_default();
        for loads in 1..=MAX_LOADS {
            let was_initialized = self.state.view.is_initialized;
            load.revision = self.state.view.revision;
            self.bytes_at_stake = last.contents.byte_size().max(LEAST_LOAD_BYTES);
            // A scan takes less memory, and a load of everything at once is less often disturbed.
            let set = match loads == 1 && last.contents.byte_size() > LEAST_SCAN_BYTES {
                true => self.scan(last.clone()).await?,
                false => self.load_once(last.clone()).await?,
            };
            if self.state.matches(&set) {
                return Ok(Some(set));
            }
            self.probe().await?;
            let record = self.state.view.record.as_ref();
            let keys = record.and_then(|record| record.keys_since(set.digest.sum));
            let later = self
                .fetch(set.clone(), keys.into_iter().flatten().collect())
                .await?;
            if self.state.matches(&later) {
                return Ok(Some(later));
            }
            if self.state.waits_for_match(Instant::now()) {
                return Ok(None);
            }
            let is_unchanged = load.revision.is_some() && load.revision == self.state.view.revision;
            // If only flags keep being edited, each was read beside stable segments, so the set
            // will do.
            let changed = last.contents.differences(&set.contents);
            let are_only_edits = loads == MAX_LOADS
                && last.digest.counts == set.digest.counts
                && changed.iter().all(|(kind, _)| *kind == ItemKind::Flag);
            let is_repeated = last.contents.has_data && (changed.is_empty() || are_only_edits);
            if was_initialized == self.state.view.is_initialized && (is_unchanged || is_repeated) {
                return Ok(Some(set));
            }
            last = set;
        }
        self.bytes_at_stake = last.contents.byte_size() * MAX_LOADS;
        Err(store_error("it changes faster than it can be loaded"))
    }

    /// Items that `base` has too are shared with it.
    async fn load_once(&self, base: ItemSet) -> Result<ItemSet, SourceError> {
        let items = self.store.get_all().await?;
        let bytes = items.iter().map(|item| item.json.len()).sum();
        let texts = items
            .into_iter()
            .map(|it| ((it.kind, it.key), Some(it.json)));
        Ok(compute(bytes, move || base.after(ChangeSet::full(), texts)).await)
    }

    /// The same, with only the items that differ from `base` kept in memory.
    async fn scan(&self, base: ItemSet) -> Result<ItemSet, SourceError> {
        let held = base.contents.texts().map(|item| (item.kind, item.key));
        let state = (base.contents.clone(), Vec::new());
        let compared = self
            .store
            .compare_all(held, state, |(held, changed), id, json| {
                if held.text_of(id.0, &id.1).map(|it| it.json) != json.as_deref() {
                    changed.push((id, json));
                }
            });
        let changed = compared.await?.1;
        Ok(with_changes(base, changed).await)
    }

    /// `base` with what the store now has under `keys`.
    async fn fetch(&self, base: ItemSet, keys: Vec<StoreKey>) -> Result<ItemSet, SourceError> {
        if keys.is_empty() {
            return Ok(base);
        }
        let texts = self.store.get_many(&keys).await?;
        Ok(with_changes(base, keys.into_iter().zip(texts).collect()).await)
    }

    async fn take(&mut self, set: ItemSet, load: Load) -> Outcome {
        let served = self.dataset.current();
        let earlier = Some(&served).filter(|it| it.provenance.rank > Rank::LastResort);
        let earlier = Recovered::whole(earlier.map(|it| it.contents.clone()).unwrap_or_default());
        let mut evidence = self.state.evidence(&set, earlier);
        evidence.expects_flags |= served.provenance.rank == Rank::LastResort;
        let is_empty = set.contents.texts().next().is_none();
        if is_empty && self.state.view.record.is_none() && self.state.forgets_empty_set() {
            return self.empty();
        }
        let (loaded, is_followed) = (set.contents.clone(), self.dataset.is_followed());
        let bytes = if load.is_whole { loaded.byte_size() } else { 0 };
        let recovered = compute(bytes, move || {
            let recovered = evidence.recover(loaded);
            // Telling listeners what has changed takes an audit.
            if is_followed && served.has_data() {
                recovered.contents.audit();
            }
            recovered
        });
        let recovered = recovered.await;
        self.state
            .hold(set, recovered, load, self.dataset.clock().moment());
        self.offer()
    }

    fn empty(&self) -> Outcome {
        match (self.has_sources, self.store.prefix_in_use()) {
            (true, _) => Outcome::Uninitialized,
            (false, None) => Outcome::Empty(store_error("it has no flags")),
            (false, Some(prefix)) => Outcome::Empty(store_error(format_args!(
                "it has no flags under the prefix {prefix:?}"
            ))),
        }
    }

    fn offer(&mut self) -> Outcome {
        if let Some(copy) = self
            .state
            .copy(self.has_sources, self.dataset.clock().moment())
        {
            self.dataset
                .offer_stored(copy, self.cache_time, self.has_sources);
        }
        let loss = self
            .state
            .held
            .as_ref()
            .and_then(|held| held.recovered.loss);
        loss.map_or(Outcome::Whole, |loss| Outcome::Damaged(store_error(loss)))
    }
}

async fn with_changes(base: ItemSet, texts: Vec<(StoreKey, Option<String>)>) -> ItemSet {
    let mut bytes = texts.iter().flat_map(|it| &it.1).map(String::len).sum();
    if !base.contents.is_audited() {
        bytes += base.contents.byte_size();
    }
    compute(bytes, move || base.after(ChangeSet::partial(), texts)).await
}
