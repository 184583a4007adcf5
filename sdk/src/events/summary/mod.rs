//! Counting evaluations, by flag, version and variation.

mod flag_counts;

use std::time::SystemTime;

use hashbrown::HashTable;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::Value;

use self::flag_counts::FlagCounts;
use super::{Evaluation, weight};
use crate::duration::unix_millis;

/// Keys that name no flag come from outside, and so have no bound of their own.
pub(super) const MAX_UNKNOWN_KEYS: usize = 10_000;
/// The values of replaced versions of flags may take this much. Past it, their counts stay and
/// some of the values go.
const MAX_OLD_VALUE_BYTES: usize = 4 << 20;

/// How many of the [`MAX_UNKNOWN_KEYS`] a key uses up. A long one counts as several.
pub(super) fn unknown_key_share(key: &str) -> usize {
    1 + key.len() / 256
}

/// Evaluation counts. It serializes as a `summary` event.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    flags: HashTable<FlagCounts>,
    /// The shares of the keys that were merged in while they named no flag.
    unknown_keys: usize,
    /// An estimate, which errs on the high side.
    old_value_bytes: usize,
    period: Option<Period>,
}

#[derive(Clone, Copy, Debug)]
struct Period {
    start: SystemTime,
    end: SystemTime,
}

impl Summary {
    pub(crate) fn is_empty(&self) -> bool {
        self.period.is_none()
    }

    pub(crate) fn flag_count(&self) -> usize {
        self.flags.len()
    }

    /// The sum of all counts.
    pub(crate) fn evaluations(&self) -> u64 {
        self.flags.iter().map(FlagCounts::evaluations).sum()
    }

    #[cfg(feature = "metrics")]
    pub(super) fn counts(
        &self,
    ) -> impl Iterator<Item = (Option<&crate::model::Key>, Option<u32>, u64)> {
        self.flags.iter().flat_map(FlagCounts::counts)
    }

    /// Adds another summary's counts. Returns how many evaluations were dropped, because their keys
    /// name no flag and there are too many such keys.
    pub(crate) fn merge(&mut self, other: Self) -> u64 {
        if let Some(period) = other.period {
            self.cover(period);
        }
        let (mut dropped, mut old_value_bytes) = (0, other.old_value_bytes);
        for theirs in other.flags {
            let hash = theirs.key.text_hash();
            if let Some(ours) = self.flags.find_mut(hash, |ours| ours.key == theirs.key) {
                old_value_bytes += ours.merge(theirs);
            } else if self.unknown_keys + theirs.unknown_share() > MAX_UNKNOWN_KEYS {
                dropped += theirs.evaluations();
            } else {
                self.insert(theirs);
            }
        }
        self.add_old_values(old_value_bytes);
        dropped
    }

    /// Whether [`split_off`](Self::split_off) would leave something on each side.
    pub(crate) fn is_divisible(&self) -> bool {
        self.flags.len() > 1 || self.flags.iter().any(FlagCounts::is_divisible)
    }

    /// Takes half of the flags, or half of the counters of a lone flag, for the same period.
    pub(crate) fn split_off(&mut self) -> Self {
        let mut flags: Vec<_> = self.flags.drain().collect();
        // The table's order differs from run to run.
        flags.sort_unstable_by(|a, b| a.key.as_str().cmp(b.key.as_str()));
        let taken = match &mut flags[..] {
            [only] => vec![only.split_off()],
            _ => flags.split_off(flags.len() / 2),
        };
        *self = Self::of(self.period, flags);
        Self::of(self.period, taken)
    }

    /// The clock costs as much as a read, so the period just runs until the counts are taken.
    pub(super) fn end_at(&mut self, now: SystemTime) {
        if !self.is_empty() {
            self.cover(Period::at(now));
        }
    }

    /// Counts an evaluation like one already counted, or else returns false.
    #[inline]
    pub(super) fn count_again(&mut self, evaluation: &Evaluation<'_>) -> bool {
        let is_flag = |flag: &FlagCounts| flag.key.is(evaluation.key);
        let flag = self.flags.find_mut(evaluation.key_hash(), is_flag);
        let is_counted = flag.is_some_and(|flag| flag.count_again(evaluation));
        if is_counted && self.is_empty() {
            self.cover(Period::at(SystemTime::now()));
        }
        is_counted
    }

    /// About how many bytes [`count`](Self::count) would add.
    pub(super) fn cost(&self, evaluation: &Evaluation<'_>, default: &Value) -> usize {
        let is_flag = |flag: &FlagCounts| flag.key.is(evaluation.key);
        let room = match self.flags.find(evaluation.key_hash(), is_flag) {
            Some(flag) => flag.counter_cost(),
            None if self.flags.len() < self.flags.capacity() => evaluation.key.len(),
            // A full table doubles.
            None => {
                let least = 4 * size_of::<FlagCounts>();
                evaluation.key.len() + self.flags.allocation_size().max(least)
            }
        };
        // The default may be the counter's value too.
        room + 2 * weight::of_value(default)
    }

    /// Counts any evaluation.
    pub(super) fn count(&mut self, evaluation: &Evaluation<'_>, default: Value, now: SystemTime) {
        let hash = evaluation.key_hash();
        let is_flag = |flag: &FlagCounts| flag.key.is(evaluation.key);
        // The table's `entry` would grow a full table even for a key that it holds.
        let flag = match self.flags.find_entry(hash, is_flag) {
            Ok(held) => held.into_mut(),
            Err(absent) => absent
                .into_table()
                .insert_unique(hash, FlagCounts::new(evaluation.key), |flag| {
                    flag.key.text_hash()
                })
                .into_mut(),
        };
        let old_value_bytes = flag.count(evaluation, default, now);
        self.add_old_values(old_value_bytes);
        self.cover(Period::at(now));
    }

    /// Takes the counts, and keeps room for the flags that had any, so that counting them again
    /// allocates nothing. What stays behind is fit only for more counting.
    pub(super) fn take_counts(&mut self) -> Self {
        self.flags.retain(|flag| flag.has_counts());
        let taken = self.flags.iter_mut().map(FlagCounts::take);
        Self {
            old_value_bytes: std::mem::take(&mut self.old_value_bytes),
            ..Self::of(self.period.take(), taken)
        }
    }

    /// The bytes of the room that [`take_counts`](Self::take_counts) has kept.
    pub(super) fn room(&self) -> usize {
        self.flags.allocation_size() + self.flags.iter().map(FlagCounts::room).sum::<usize>()
    }

    fn of(period: Option<Period>, flags: impl IntoIterator<Item = FlagCounts>) -> Self {
        let mut summary = Self {
            period,
            ..Self::default()
        };
        flags.into_iter().for_each(|flag| summary.insert(flag));
        summary
    }

    fn insert(&mut self, flag: FlagCounts) {
        self.unknown_keys += flag.unknown_share();
        self.flags
            .insert_unique(flag.key.text_hash(), flag, |flag| flag.key.text_hash());
    }

    fn add_old_values(&mut self, bytes: usize) {
        self.old_value_bytes += bytes;
        if self.old_value_bytes > MAX_OLD_VALUE_BYTES {
            // Down to half, so that this is not done again for each new version.
            let mut room = MAX_OLD_VALUE_BYTES / 2;
            for flag in &mut self.flags {
                flag.fit_old_values(&mut room);
            }
            self.old_value_bytes = MAX_OLD_VALUE_BYTES / 2 - room;
        }
    }

    #[inline]
    fn cover(&mut self, other: Period) {
        let period = self.period.get_or_insert(other);
        period.start = period.start.min(other.start);
        period.end = period.end.max(other.end);
    }
}

impl Period {
    fn at(time: SystemTime) -> Self {
        Self {
            start: time,
            end: time,
        }
    }
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let period = self.period.unwrap_or(Period::at(SystemTime::UNIX_EPOCH));
        let mut event = serializer.serialize_struct("Summary", 4)?;
        event.serialize_field("kind", "summary")?;
        event.serialize_field("startDate", &unix_millis(period.start))?;
        event.serialize_field("endDate", &unix_millis(period.end))?;
        event.serialize_field("features", &FlagTable(&self.flags))?;
        event.end()
    }
}

struct FlagTable<'a>(&'a HashTable<FlagCounts>);

impl Serialize for FlagTable<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|flag| (flag.key.as_str(), flag)))
    }
}
