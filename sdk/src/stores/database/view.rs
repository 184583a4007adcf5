//! What a process has seen of a store: how it stands, how old its record is, and whether a writer
//! looks after it. No I/O.
//!
//! Two hosts' clocks are never compared. The record is timed by the database's clock or, failing
//! that, by watching it move.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

use super::record::Record;
use super::{ItemCounts, Probe};
use crate::dataset::Freshness;
use crate::duration::unix_millis;
use crate::runtime::Moment;

#[derive(Clone, Debug, Default)]
pub(super) struct StoreView {
    pub(super) is_initialized: bool,
    pub(super) counts: Option<ItemCounts>,
    pub(super) revision: Option<u64>,
    /// Whether the store keeps a record. If not, each writer has one in its own process.
    pub(super) keeps_record: bool,
    pub(super) text: Option<String>,
    pub(super) record: Option<Record>,
    /// The age of the record's `checked_at_ms`, from which its other dates count.
    checked: Option<Freshness>,
    /// When the record was last set, at the latest.
    moved_at: Option<Instant>,
    probed_at: Option<Instant>,
    /// A reading of the database's clock.
    clock: Option<(SystemTime, Instant)>,
}

impl StoreView {
    /// Takes the answer to a probe that was `asked` for, and has come `now`. Returns whether the
    /// record has moved.
    pub(super) fn update(&mut self, probe: Probe, asked: Moment, now: Instant) -> bool {
        let Probe { survey, .. } = probe;
        (self.is_initialized, self.counts) = (survey.is_initialized, survey.counts);
        (self.revision, self.keeps_record) = (probe.revision, true);
        self.clock = probe.time.map(|time| (time, now)).or(self.clock);
        let last_probe = self.probed_at.replace(asked.instant);
        if survey.record == self.text {
            return false;
        }
        let record = survey.record.as_deref().and_then(Record::parse);
        self.moved_at = Some(now);
        if let Some(record) = &record {
            let date = UNIX_EPOCH.checked_add(Duration::from_millis(record.checked_at_ms));
            let date = date.unwrap_or(UNIX_EPOCH);
            let aged = |age| Some(Freshness::Aging { at: asked, age });
            let before = self.record.as_ref().map(|before| before.checked_at_ms);
            let by_our_clock = Freshness::dated(date, asked);
            self.checked = match (probe.time.filter(|_| record.store_clock), last_probe) {
                (Some(time), _) => aged(time.duration_since(date).unwrap_or_default()),
                _ if before == Some(record.checked_at_ms) => self.checked,
                // The record was set since the last probe, whatever the writer's clock says.
                (None, Some(last)) if before.is_some_and(|it| it < record.checked_at_ms) => {
                    let is_possible = |it: &Freshness| it.age(asked) <= asked.instant - last;
                    by_our_clock
                        .filter(is_possible)
                        .or(aged(asked.instant - last))
                }
                _ => by_our_clock,
            };
            // Setting `writing` leaves the record's date as it was.
            let is_dated = !record.writing
                && (last_probe.is_none() || (record.store_clock && probe.time.is_some()));
            let age = self
                .checked
                .filter(|_| is_dated)
                .map(|checked| checked.age(asked));
            self.moved_at = age.and_then(|age| now.checked_sub(age)).or(Some(now));
        }
        (self.record, self.text) = (record, survey.record);
        self.record.is_some()
    }

    /// Takes a record that this process has set `now`.
    pub(super) fn set(&mut self, record: Record, text: String, now: Moment) {
        if self.record.as_ref().map(|it| it.checked_at_ms) != Some(record.checked_at_ms) {
            self.checked = Some(Freshness::as_of(now));
        }
        (self.record, self.text) = (Some(record), Some(text));
        self.moved_at = Some(now.instant);
    }

    pub(super) fn digest(&self) -> Option<u64> {
        self.record.as_ref().map(|record| record.digest)
    }

    /// Whether the store has fewer items than its record says.
    pub(super) fn is_short(&self) -> bool {
        let both = self.record.as_ref().zip(self.counts);
        both.is_some_and(|(it, counts)| it.flags > counts.flags || it.segments > counts.segments)
    }

    /// How often an idle writer looks. A store that cannot count its items shows little, and may
    /// charge for each look.
    pub(super) fn look_interval(&self) -> Duration {
        Duration::from_secs(if self.counts.is_some() { 1 } else { 5 })
    }

    /// How long the record may stay unchanged before the store counts as having no writer.
    pub(super) fn writer_timeout(&self) -> Duration {
        2 * self.look_interval() + Duration::from_secs(3)
    }

    pub(super) fn still_for(&self, now: Instant) -> Duration {
        self.moved_at.map_or(Duration::MAX, |moved| now - moved)
    }

    pub(super) fn has_writer(&self, now: Instant) -> bool {
        self.record.is_some() && self.still_for(now) < self.writer_timeout()
    }

    /// How old one of the record's dates is, if that is known.
    pub(super) fn age_of(&self, date: impl Fn(&Record) -> u64) -> Option<Freshness> {
        let (record, Freshness::Aging { at, age }) = (self.record.as_ref()?, self.checked?) else {
            return None;
        };
        // A date that is later than the record's own is from a writer whose clock is ahead.
        let is_known = (1..record.checked_at_ms.saturating_add(1000)).contains(&date(record));
        let earlier_by = Duration::from_millis(record.checked_at_ms.saturating_sub(date(record)));
        let age = age.saturating_add(earlier_by);
        is_known.then_some(Freshness::Aging { at, age })
    }

    pub(super) fn has_clock(&self) -> bool {
        self.clock.is_some()
    }

    /// The date to record for `freshness`, by the database's clock if it has one.
    pub(super) fn date_of(&self, freshness: Freshness, now: Moment) -> u64 {
        let time = self
            .clock
            .and_then(|(time, at)| time.checked_add(now.instant - at));
        let date = time.unwrap_or(now.date).checked_sub(freshness.age(now));
        date.map_or(0, unix_millis)
    }
}
