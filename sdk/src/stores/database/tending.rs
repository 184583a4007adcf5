//! What a reader makes of a store's record: how old the flags are, and whether a writer still
//! looks after it. No I/O.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use tokio::time::Instant;

use super::census::Census;
use super::record::Record;
use super::{ItemCounts, Survey};
use crate::dataset::Freshness;
use crate::model::ItemKind;
use crate::runtime::Moment;

/// Writers renew the record each second. One that has stood still for this long has none.
pub(super) const UNTENDED_AFTER: Duration = Duration::from_secs(5);

/// What the surveys so far have shown.
#[derive(Clone, Debug, Default)]
pub(super) struct Tending {
    pub(super) is_initialized: bool,
    pub(super) counts: Option<ItemCounts>,
    known: Option<KnownRecord>,
}

#[derive(Clone, Debug)]
struct KnownRecord {
    record: Arc<Record>,
    /// By this process's own clock, since the writer's may be wrong.
    first_seen_at: Instant,
    last_seen_at: Instant,
    confirmed: Freshness,
    /// The confirmation of a survey that is at least a cache time old, or else of the first.
    settled: Freshness,
    /// The one that is next to take its place, and when it was seen.
    maturing: (Freshness, Instant),
    /// The digest of the items that were last loaded while the record stood as it is.
    loaded: Option<u64>,
    /// Something has written to the store since the record was last set.
    is_belied: bool,
}

impl Tending {
    pub(super) fn note(&mut self, survey: &Survey, now: Moment, cache_time: Duration) {
        (self.is_initialized, self.counts) = (survey.is_initialized, survey.counts);
        let record = survey.record.as_deref().and_then(Record::parse);
        let last = self.known.take();
        self.known = record.map(|record| match last {
            Some(last) => last.renewed(record, now, cache_time),
            None => KnownRecord::new(record, now),
        });
    }

    /// Notes the items that were loaded while the store had `record`.
    pub(super) fn note_load(&mut self, record: &Record, found: Census) {
        let Some(known) = self.known.as_mut().filter(|it| *it.record == *record) else {
            return;
        };
        // Of a mixed store, the record's own digest says nothing.
        let expected = known.loaded.or((!record.mixed).then_some(record.digest));
        let is_evicted = |kind| found.counts.of(kind) == 0 && record.has_more(kind, found.counts);
        let is_explained =
            record.writing || is_evicted(ItemKind::Flag) || is_evicted(ItemKind::Segment);
        known.is_belied |= !is_explained && expected.is_some_and(|it| it != found.digest);
        known.loaded = Some(found.digest);
    }

    /// Whether there is a way to tell that items are lost, and there have been any to lose.
    pub(super) fn can_show_a_loss(&self) -> bool {
        let has_had_any = |counts| self.is_initialized || counts != ItemCounts::default();
        self.record().is_some() || self.counts.is_some_and(has_had_any)
    }

    /// The record, unless its writers have gone and something else has written since.
    pub(super) fn record(&self) -> Option<&Arc<Record>> {
        self.in_force().map(|known| &known.record)
    }

    /// The record, if every change to the store will show in it.
    pub(super) fn followable(&self) -> Option<&Arc<Record>> {
        let known = self.known.as_ref().filter(|_| self.is_initialized)?;
        (known.is_tended() && !known.record.mixed).then_some(&known.record)
    }

    /// How old the flags are that were in the store at the last survey.
    pub(super) fn confirmed(&self) -> Option<Freshness> {
        self.in_force().map(|known| known.confirmed)
    }

    /// How old an answer may be that was fetched up to a cache time ago.
    pub(super) fn confirmed_for_cached(&self, now: Moment) -> Option<Freshness> {
        let known = self.in_force()?;
        let both = [known.confirmed, known.settled].into_iter();
        both.max_by_key(|freshness| freshness.age(now))
    }

    fn in_force(&self) -> Option<&KnownRecord> {
        let is_overtaken = |known: &KnownRecord| known.is_belied && !known.is_tended();
        self.known.as_ref().filter(|known| !is_overtaken(known))
    }
}

impl KnownRecord {
    fn new(record: Record, now: Moment) -> Self {
        let date = UNIX_EPOCH.checked_add(Duration::from_millis(record.confirmed_at_ms));
        let confirmed = Freshness::dated(date.unwrap_or(now.date), now);
        Self {
            record: Arc::new(record),
            first_seen_at: now.instant,
            last_seen_at: now.instant,
            confirmed,
            settled: confirmed,
            maturing: (confirmed, now.instant),
            loaded: None,
            is_belied: false,
        }
    }

    fn renewed(self, record: Record, now: Moment, cache_time: Duration) -> Self {
        let mut next = Self::new(record, now);
        if next.record == self.record {
            next.first_seen_at = self.first_seen_at;
            (next.loaded, next.is_belied) = (self.loaded, self.is_belied);
        }
        // It goes on aging from when it was first read, even if its date is in our future.
        if next.record.confirmed_at_ms == self.record.confirmed_at_ms {
            next.confirmed = self.confirmed;
        }
        (next.settled, next.maturing) = match now.instant - self.maturing.1 >= cache_time {
            true => (self.maturing.0, (next.confirmed, now.instant)),
            false => (self.settled, self.maturing),
        };
        next
    }

    fn is_tended(&self) -> bool {
        self.last_seen_at - self.first_seen_at < UNTENDED_AFTER
    }
}
