//! Bringing the dataset level with a whole store.
//!
//! While a writer tends the record, that costs one small request and whatever has changed. Writes
//! need not be atomic, since what is fetched is checked against the record's digest.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::ItemCounts;
use super::census::{Census, StoreKey};
use super::fetcher::Fetcher;
use super::loss::{Evidence, Salvage, goes_back};
use super::read_cache::{Fragment, Need};
use super::tending::Tending;
use crate::dataset::{Draft, Rank};
use crate::error::SourceError;
use crate::model::{ChangeSet, Contents, Item, ItemKind};
use crate::runtime::compute;
use crate::stores::store_report::store_error;

/// The waits for a writer that is halfway through a write, before each further try.
const PAUSES: [Duration; 3] = [
    Duration::from_millis(10),
    Duration::from_millis(40),
    Duration::from_millis(150),
];

/// What the dataset has of the store, once it has it all.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mirror {
    /// `None` unless the flags are just those that a record described.
    pub(super) census: Option<Census>,
    /// When the writers had last heard from their sources, by the last record that was believed.
    heard_at_ms: u64,
    pub(super) damage: Option<Damage>,
}

/// A loss, or older flags, that the last load showed. Only another can show that it is over.
#[derive(Clone, Copy, Debug)]
pub(super) struct Damage {
    cause: &'static str,
    found_at: Instant,
    glimpse: Glimpse,
}

/// What a survey shows of the items: their counts, and the record's digest.
type Glimpse = (Option<ItemCounts>, Option<u64>);

impl Damage {
    fn new(cause: &'static str, tending: &Tending) -> Self {
        Self {
            cause,
            found_at: Instant::now(),
            glimpse: glimpse(tending),
        }
    }
}

fn glimpse(tending: &Tending) -> Glimpse {
    (tending.counts, tending.record().map(|record| record.digest))
}

/// Flags that wait to be served.
struct Candidate {
    draft: Draft,
    census: Census,
}

impl Fetcher {
    pub(super) async fn synchronize(&self, doubts_record: bool) -> Result<Fragment, SourceError> {
        let asked_at = Instant::now();
        let mut tending = self.survey().await?;
        let Mirror {
            census: held,
            damage,
            ..
        } = *self.mirror.lock();
        if let Some(damage) = damage
            && damage.glimpse == glimpse(&tending)
            && asked_at < damage.found_at + self.lifetime
        {
            return Err(store_error(damage.cause));
        }
        if self.catch_up(None, &mut tending).await?
            && (!doubts_record || held != self.mirror.lock().census)
        {
            return Ok(self.keep(Need::Everything, None, asked_at));
        }
        let Some(loaded) = self.load().await? else {
            let nothing = self.dataset.load().with_contents(Contents::empty_set());
            return Ok(self.keep(Need::Everything, Some(nothing), asked_at));
        };
        if !self.catch_up(Some(&loaded), &mut tending.clone()).await? {
            self.serve_undescribed(loaded, &tending).await?;
        }
        Ok(self.keep(Need::Everything, None, asked_at))
    }

    /// Fetches what has changed since the flags that are served, or since those that have just been
    /// `loaded`. Returns whether that led to the flags that the record describes.
    async fn catch_up(
        &self,
        loaded: Option<&Candidate>,
        tending: &mut Tending,
    ) -> Result<bool, SourceError> {
        let served = self.dataset.current();
        let (base, census) = match (loaded, self.mirror.lock().census) {
            (Some(loaded), _) => (loaded.draft.contents(), loaded.census),
            (None, Some(census)) => (&served.contents, census),
            (None, None) => return Ok(false),
        };
        let mut pauses = PAUSES.into_iter();
        loop {
            let described = tending.record().filter(|it| it.digest == census.digest);
            if loaded.is_some() && described.is_some() {
                let draft = loaded.map(|loaded| loaded.draft.clone());
                return self.serve(draft, census, tending).map(|()| true);
            }
            let Some(record) = tending.followable() else {
                return Ok(false);
            };
            if record.digest == census.digest {
                return self.serve(None, census, tending).map(|()| true);
            }
            match record.keys_since(census.digest) {
                Some(keys) => {
                    let changed = self.changed(base, census, Vec::from_iter(keys)).await?;
                    if changed.census.digest == record.digest {
                        let draft = changed.draft.replacing_all(loaded.is_some());
                        return self
                            .serve(Some(draft), changed.census, tending)
                            .map(|()| true);
                    }
                }
                None if loaded.is_none() => return Ok(false),
                None => {}
            }
            let Some(pause) = pauses.next() else {
                return Ok(false);
            };
            sleep(pause).await;
            *tending = self.survey().await?;
        }
    }

    async fn changed(
        &self,
        base: &Contents,
        census: Census,
        keys: Vec<StoreKey>,
    ) -> Result<Candidate, SourceError> {
        let mut changes = ChangeSet::partial();
        for ((kind, key), json) in keys.iter().zip(self.store.get_many(&keys).await?) {
            match json {
                Some(json) => changes.put_text(*kind, key, json.into()),
                None => changes.delete(*kind, key, 0),
            }
        }
        let (dataset, base) = (Arc::clone(&self.dataset), base.clone());
        let candidate = compute(changes.byte_size(), move || {
            let draft = dataset.draft_store(&base, changes);
            let census = census.after(&keys, &base, draft.contents());
            Candidate { draft, census }
        });
        Ok(candidate.await)
    }

    /// `None` if the store has never had any flags.
    async fn load(&self) -> Result<Option<Candidate>, SourceError> {
        let get_all =
            || async { Ok(Some(self.store.get_all().await?).filter(|it| !it.is_empty())) };
        let items = self.ask(get_all).await?;
        let was_served = self.dataset.load().label.rank == Rank::Store;
        if items.is_none() && !self.was_ever_initialized() && !was_served {
            return Ok(None);
        }
        let mut flags = ChangeSet::full();
        for item in items.into_iter().flatten() {
            flags.put_text(item.kind, item.key, item.json.into());
        }
        Ok(Some(self.candidate(flags).await))
    }

    async fn candidate(&self, flags: ChangeSet) -> Candidate {
        let dataset = Arc::clone(&self.dataset);
        compute(flags.byte_size(), move || {
            let draft = dataset.draft_store(&dataset.current().contents, flags);
            let census = Census::of(draft.contents());
            Candidate { draft, census }
        })
        .await
    }

    /// Serves flags that the record describes. With no `draft`, they are served already.
    fn serve(
        &self,
        draft: Option<Draft>,
        census: Census,
        tending: &Tending,
    ) -> Result<(), SourceError> {
        let heard_at_ms = self.check_direction(draft.as_ref(), tending)?;
        *self.mirror.lock() = Mirror {
            census: Some(census),
            heard_at_ms,
            damage: None,
        };
        match draft {
            Some(draft) => self.dataset.commit_store(draft, tending.confirmed()),
            None => drop(self.dataset.note_store(tending.confirmed())),
        }
        Ok(())
    }

    /// Serves flags that something other than a flagkeel writer has had a hand in.
    async fn serve_undescribed(
        &self,
        loaded: Candidate,
        tending: &Tending,
    ) -> Result<(), SourceError> {
        let mut heard_at_ms = self.check_direction(Some(&loaded.draft), tending)?;
        let salvage = self.salvage(&loaded, tending);
        if salvage.is_some() {
            // What stands in for the lost items may be newer than the record.
            heard_at_ms = heard_at_ms.max(self.mirror.lock().heard_at_ms);
        }
        let damage = salvage.as_ref().map(|salvage| match salvage.lost {
            ItemKind::Flag => "it has lost flags, as Redis does when it may evict any key",
            ItemKind::Segment => "it has lost segments, as Redis does when it may evict any key",
        });
        *self.mirror.lock() = Mirror {
            census: None,
            heard_at_ms,
            damage: damage.map(|cause| Damage::new(cause, tending)),
        };
        if let Some((salvage, cause)) = salvage.zip(damage) {
            self.serve_salvage(salvage, tending).await;
            return Err(store_error(cause));
        }
        if let Some(record) = tending.record() {
            self.tending.lock().note_load(record, loaded.census);
        }
        let confirmed = tending.confirmed().or_else(|| self.last_answer());
        self.dataset.commit_store(loaded.draft, confirmed);
        Ok(())
    }

    fn salvage(&self, loaded: &Candidate, tending: &Tending) -> Option<Salvage> {
        let record = tending.record().map(Arc::as_ref);
        if !tending.can_show_a_loss() {
            return None;
        }
        let (served, cache) = (self.dataset.current(), self.cache.read());
        let whole = Some(&served).filter(|served| served.label.rank >= Rank::Cache);
        let whole = whole.into_iter().flat_map(|it| it.contents.texts());
        let evidence = Evidence {
            record,
            is_tended: tending.followable().is_some(),
            was_damaged: self.is_damaged(),
            has_last_resort: served.label.rank == Rank::LastResort,
            earlier: whole.chain(cache.items().map(Item::text)).collect(),
        };
        evidence.salvage(loaded.draft.contents())
    }

    async fn serve_salvage(&self, Salvage { flags, lost }: Salvage, tending: &Tending) {
        let confirmed = match (self.dataset.load().label.rank, lost) {
            // A store with no flags to give takes nothing's place.
            (Rank::Cache | Rank::LastResort, ItemKind::Flag) => return,
            // What stands in for the lost items is no fresher than it was.
            (Rank::Cache | Rank::Store, _) => None,
            _ => tending.confirmed(),
        };
        let draft = self.candidate(flags).await.draft;
        self.dataset.commit_store(draft, confirmed);
    }

    /// Refuses older flags, as from a writer that was behind when it refilled the store, or from a
    /// replica that was behind when it took over. Gives the time to remember otherwise.
    fn check_direction(
        &self,
        draft: Option<&Draft>,
        tending: &Tending,
    ) -> Result<u64, SourceError> {
        let believed = self.mirror.lock().heard_at_ms;
        let heard = tending.record().map(|it| it.heard_at_ms);
        let is_older = |draft: &Draft| goes_back(&self.dataset.load().contents, draft.contents());
        match heard {
            Some(heard) if heard < believed && draft.is_some_and(is_older) => {
                let cause = "it has gone back to older flags";
                self.mirror.lock().damage = Some(Damage::new(cause, tending));
                Err(store_error(cause))
            }
            _ => Ok(heard.unwrap_or(believed)),
        }
    }
}
