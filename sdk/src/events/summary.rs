//! Counting evaluations, by flag, version and variation.

use std::mem;
use std::time::SystemTime;

use hashbrown::HashTable;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::Value;
use smallvec::SmallVec;

use super::Evaluation;
use crate::context::{Kind, hash_text};
use crate::duration::unix_millis;
use crate::model::{Key, Variation};

/// Keys that name no flag come from outside, and so have no bound of their own.
const MAX_UNKNOWN_KEYS: usize = 10_000;
/// Nor have context kinds.
const MAX_KINDS_PER_FLAG: usize = 100;

/// Evaluation counts. It serializes as a `summary` event.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    flags: HashTable<FlagCounts>,
    /// How many keys were first counted while they named no flag.
    unknown_keys: usize,
    period: Option<Period>,
}

#[derive(Clone, Copy, Debug)]
struct Period {
    start: SystemTime,
    end: SystemTime,
}

#[derive(Clone, Debug)]
struct FlagCounts {
    key: Key,
    /// When the flag was first counted, or `None` if this is only room kept for counting it.
    since: Option<SystemTime>,
    default: Value,
    kinds: SmallVec<[Kind; 1]>,
    /// Sorted by ID.
    counters: SmallVec<[Counter; 2]>,
}

#[derive(Clone, Debug)]
struct Counter {
    id: CounterId,
    value: Variation,
    count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct CounterId {
    /// `None` if no flag was found.
    version: Option<u64>,
    variation: Option<u32>,
}

impl Summary {
    pub(crate) fn is_empty(&self) -> bool {
        self.flags.is_empty()
    }

    pub(crate) fn flag_count(&self) -> usize {
        self.flags.len()
    }

    /// The sum of all counts.
    pub(crate) fn evaluations(&self) -> u64 {
        self.flags.iter().map(FlagCounts::evaluations).sum()
    }

    /// Adds another summary's counts. Returns how many evaluations were dropped, because their keys
    /// name no flag and there are too many such keys.
    pub(crate) fn merge(&mut self, other: Self) -> u64 {
        other
            .period
            .into_iter()
            .for_each(|period| self.cover(period));
        let mut dropped = 0;
        for theirs in other.flags {
            let hash = theirs.key.text_hash();
            if let Some(ours) = self.flags.find_mut(hash, |ours| ours.key == theirs.key) {
                ours.merge(theirs);
            } else if theirs.is_unknown() && self.unknown_keys >= MAX_UNKNOWN_KEYS {
                dropped += theirs.evaluations();
            } else {
                self.insert(theirs);
            }
        }
        dropped
    }

    /// Splits into summaries of the same period, with at most this many flags each (at least one).
    pub(crate) fn split(self, flags_per_part: usize) -> Vec<Self> {
        let mut flags = self.flags.into_iter();
        let next_part = || {
            Some(Self::of(
                self.period,
                flags.by_ref().take(flags_per_part.max(1)),
            ))
        };
        std::iter::from_fn(next_part)
            .take_while(|part| !part.is_empty())
            .collect()
    }

    /// Counts an evaluation like one already counted, or else returns false.
    #[inline]
    pub(super) fn count_again(&mut self, evaluation: &Evaluation<'_>, now: SystemTime) -> bool {
        let is_flag = |flag: &FlagCounts| flag.key.as_str() == evaluation.key;
        let Some(flag) = self.flags.find_mut(key_hash(evaluation), is_flag) else {
            return false;
        };
        let Some(counter) = flag.counter(CounterId::of(evaluation)) else {
            return false;
        };
        counter.count += 1;
        flag.add_kinds_of(evaluation);
        self.cover(Period::at(now));
        true
    }

    /// Counts any evaluation. Returns false if its key is one unknown key too many.
    pub(super) fn count(
        &mut self,
        evaluation: &Evaluation<'_>,
        default: Value,
        now: SystemTime,
    ) -> bool {
        let hash = key_hash(evaluation);
        let is_flag = |flag: &FlagCounts| flag.key.as_str() == evaluation.key;
        let is_first = self
            .flags
            .find(hash, is_flag)
            .is_none_or(|flag| flag.since.is_none());
        if is_first && evaluation.flag.is_none() {
            if self.unknown_keys >= MAX_UNKNOWN_KEYS {
                return false;
            }
            self.unknown_keys += 1;
        }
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
        let value = evaluation
            .outcome
            .value(evaluation.flag.and_then(|flag| flag.live()));
        flag.add(Counter {
            id: CounterId::of(evaluation),
            value: value
                .cloned()
                .unwrap_or_else(|| Variation::Inline(default.clone())),
            count: 1,
        });
        flag.add_kinds_of(evaluation);
        if is_first {
            (flag.since, flag.default) = (Some(now), default);
        }
        self.cover(Period::at(now));
        true
    }

    /// Takes the counts, and keeps room for the flags that had any, so that counting them again
    /// allocates nothing. What stays behind is fit only for more counting.
    pub(super) fn take_counts(&mut self) -> Self {
        self.flags.retain(|flag| flag.since.is_some());
        self.unknown_keys = 0;
        let taken = self.flags.iter_mut().map(|flag| FlagCounts {
            key: flag.key.clone(),
            since: flag.since.take(),
            default: flag.default.take(),
            kinds: flag.kinds.drain(..).collect(),
            counters: flag.counters.drain(..).collect(),
        });
        Self::of(self.period.take(), taken)
    }

    fn of(period: Option<Period>, flags: impl Iterator<Item = FlagCounts>) -> Self {
        let mut summary = Self {
            period,
            ..Self::default()
        };
        flags.for_each(|flag| summary.insert(flag));
        summary
    }

    fn insert(&mut self, flag: FlagCounts) {
        self.unknown_keys += usize::from(flag.is_unknown());
        self.flags
            .insert_unique(flag.key.text_hash(), flag, |flag| flag.key.text_hash());
    }

    #[inline]
    fn cover(&mut self, other: Period) {
        let period = self.period.get_or_insert(other);
        period.start = period.start.min(other.start);
        period.end = period.end.max(other.end);
    }
}

#[inline]
fn key_hash(evaluation: &Evaluation<'_>) -> u64 {
    evaluation
        .flag
        .map_or_else(|| hash_text(evaluation.key), |flag| flag.key.text_hash())
}

impl Period {
    fn at(time: SystemTime) -> Self {
        Self {
            start: time,
            end: time,
        }
    }
}

impl CounterId {
    #[inline]
    fn of(evaluation: &Evaluation<'_>) -> Self {
        Self {
            version: evaluation.flag.map(|flag| flag.version),
            variation: evaluation.outcome.variation,
        }
    }
}

impl FlagCounts {
    fn new(key: &str) -> Self {
        Self {
            key: Key::new(key),
            since: None,
            default: Value::Null,
            kinds: SmallVec::new(),
            counters: SmallVec::new(),
        }
    }

    fn evaluations(&self) -> u64 {
        self.counters.iter().map(|counter| counter.count).sum()
    }

    fn is_unknown(&self) -> bool {
        self.counters
            .iter()
            .all(|counter| counter.id.version.is_none())
    }

    #[inline]
    fn counter(&mut self, id: CounterId) -> Option<&mut Counter> {
        let at = self
            .counters
            .binary_search_by_key(&id, |counter| counter.id)
            .ok()?;
        self.counters.get_mut(at)
    }

    fn add(&mut self, counter: Counter) {
        match self.counter(counter.id) {
            Some(held) => held.count += counter.count,
            None => {
                let at = self.counters.partition_point(|held| held.id < counter.id);
                self.counters.insert(at, counter);
            }
        }
    }

    #[inline]
    fn add_kinds_of(&mut self, evaluation: &Evaluation<'_>) {
        evaluation
            .context
            .members()
            .iter()
            .for_each(|member| self.add_kind(&member.kind));
    }

    #[inline]
    fn add_kind(&mut self, kind: &Kind) {
        if !self.kinds.contains(kind) && self.kinds.len() < MAX_KINDS_PER_FLAG {
            self.kinds.push(kind.clone());
        }
    }

    /// The default and the values are those of whichever was counted first.
    fn merge(&mut self, mut other: Self) {
        if other.since < self.since {
            mem::swap(self, &mut other);
        }
        other.kinds.iter().for_each(|kind| self.add_kind(kind));
        other
            .counters
            .into_iter()
            .for_each(|counter| self.add(counter));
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

impl Serialize for FlagCounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kinds: Vec<_> = self.kinds.iter().map(Kind::as_str).collect();
        let mut flag = serializer.serialize_struct("FlagCounts", 3)?;
        flag.serialize_field("default", &self.default)?;
        flag.serialize_field("contextKinds", &kinds)?;
        flag.serialize_field("counters", self.counters.as_slice())?;
        flag.end()
    }
}

impl Serialize for Counter {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = 3 + usize::from(self.id.variation.is_some());
        let mut counter = serializer.serialize_struct("Counter", fields)?;
        if let Some(variation) = self.id.variation {
            counter.serialize_field("variation", &variation)?;
        }
        match self.id.version {
            Some(version) => counter.serialize_field("version", &version)?,
            None => counter.serialize_field("unknown", &true)?,
        }
        counter.serialize_field("value", self.value.json())?;
        counter.serialize_field("count", &self.count)?;
        counter.end()
    }
}
