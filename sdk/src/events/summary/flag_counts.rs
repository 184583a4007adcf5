//! One flag's part of a summary.

use std::collections::HashMap;
use std::time::SystemTime;
use std::{mem, ptr};

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::Value;
use smallvec::{Array, SmallVec};

use super::unknown_key_share;
use crate::context::Kind;
use crate::events::{Evaluation, weight};
use crate::model::{Key, Variation};

/// Context kinds come from outside, and so have no bound of their own.
const MAX_KINDS: usize = 100;

#[derive(Clone, Debug)]
pub(super) struct FlagCounts {
    pub(super) key: Key,
    /// When the flag was first counted, or `None` if this is only room kept for counting it.
    since: Option<SystemTime>,
    default: Value,
    kinds: SmallVec<[Kind; 1]>,
    /// Sorted by the rank of their IDs.
    counters: SmallVec<[Counter; 2]>,
}

#[derive(Clone, Debug)]
struct Counter {
    id: CounterId,
    value: Variation,
    count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct CounterId {
    /// `None` if no flag was found.
    version: Option<u64>,
    variation: Option<u32>,
    is_override_affected: bool,
    is_override: bool,
}

impl CounterId {
    /// Orders by version first. One number is compared with no branch on the variation, which no
    /// processor can predict.
    #[inline(always)]
    fn rank(self) -> u128 {
        let version = self.version.map_or(0, |version| u128::from(version) + 1);
        let variation = self.variation.map_or(0, |index| u128::from(index) + 1);
        let overrides = u8::from(self.is_override_affected) << 1 | u8::from(self.is_override);
        version << 40 | variation << 2 | u128::from(overrides)
    }

    #[inline]
    fn of(evaluation: &Evaluation<'_>) -> Self {
        Self {
            version: evaluation.flag.map(|flag| flag.version),
            variation: evaluation.outcome.variation(),
            is_override_affected: evaluation.outcome.is_override_affected,
            is_override: evaluation.is_override,
        }
    }
}

impl FlagCounts {
    pub(super) fn new(key: &str) -> Self {
        Self {
            key: Key::new(key),
            since: None,
            default: Value::Null,
            kinds: SmallVec::new(),
            counters: SmallVec::new(),
        }
    }

    pub(super) fn has_counts(&self) -> bool {
        self.since.is_some()
    }

    pub(super) fn evaluations(&self) -> u64 {
        self.counters.iter().map(|counter| counter.count).sum()
    }

    /// The flag's key if there was such a flag, the variation, and how often it was given. An
    /// override numbers its variations in its own way, so it is left out.
    #[cfg(feature = "metrics")]
    pub(super) fn counts(&self) -> impl Iterator<Item = (Option<&Key>, Option<u32>, u64)> {
        let counters = self.counters.iter().filter(|it| !it.id.is_override);
        counters.map(|it| {
            (
                it.id.version.and(Some(&self.key)),
                it.id.variation,
                it.count,
            )
        })
    }

    /// Nothing, if the key has named a flag.
    pub(super) fn unknown_share(&self) -> usize {
        match self.newest_version() {
            Some(_) => 0,
            None => unknown_key_share(self.key.as_str()),
        }
    }

    #[inline]
    pub(super) fn count_again(&mut self, evaluation: &Evaluation<'_>) -> bool {
        let Some(counter) = self.counter(CounterId::of(evaluation)) else {
            return false;
        };
        counter.count += 1;
        self.add_kinds_of(evaluation);
        true
    }

    /// Returns the bytes that this adds to the values of replaced versions.
    pub(super) fn count(
        &mut self,
        evaluation: &Evaluation<'_>,
        default: Value,
        now: SystemTime,
    ) -> usize {
        let flag = evaluation.flag.and_then(|flag| flag.live());
        let value = evaluation.outcome.value(flag).cloned();
        let old_value_bytes = self.add(Counter {
            id: CounterId::of(evaluation),
            value: value.unwrap_or_else(|| Variation::Inline(default.clone())),
            count: 1,
        });
        self.add_kinds_of(evaluation);
        if self.since.is_none() {
            (self.since, self.default) = (Some(now), default);
        }
        old_value_bytes
    }

    /// The default and the values are those of whichever was counted first. Returns what
    /// [`count`](Self::count) does.
    pub(super) fn merge(&mut self, mut other: Self) -> usize {
        if other.since < self.since {
            mem::swap(self, &mut other);
        }
        other.kinds.iter().for_each(|kind| self.add_kind(kind));
        let counters = other.counters.into_iter();
        counters.map(|counter| self.add(counter)).sum()
    }

    /// Takes the counts, and leaves the room that they had.
    pub(super) fn take(&mut self) -> Self {
        Self {
            key: self.key.clone(),
            since: self.since.take(),
            default: self.default.take(),
            kinds: self.kinds.drain(..).collect(),
            counters: self.counters.drain(..).collect(),
        }
    }

    /// The bytes outside the table that [`take`](Self::take) leaves.
    pub(super) fn room(&self) -> usize {
        self.key.as_str().len() + spilled_bytes(&self.kinds) + spilled_bytes(&self.counters)
    }

    /// About how many bytes one more counter takes, in a list that doubles as it grows.
    pub(super) fn counter_cost(&self) -> usize {
        let is_full = self.counters.len() == self.counters.capacity();
        usize::from(is_full) * 2 * size_of_val(self.counters.as_slice())
    }

    pub(super) fn is_divisible(&self) -> bool {
        self.counters.len() > 1
    }

    /// Takes half of the counters.
    pub(super) fn split_off(&mut self) -> Self {
        let half = self.counters.len() / 2;
        Self {
            key: self.key.clone(),
            since: self.since,
            default: self.default.clone(),
            kinds: self.kinds.clone(),
            counters: self.counters.drain(half..).collect(),
        }
    }

    /// Makes the values of replaced versions fit in `room`, newest first. A variation that has not
    /// changed shares the next version's value, and one that does not fit becomes null.
    pub(super) fn fit_old_values(&mut self, room: &mut usize) {
        let newest = self.newest_version();
        let mut newer: HashMap<u32, Variation> = HashMap::new();
        for Counter { id, value, .. } in self.counters.iter_mut().rev() {
            let is_same = |newer: &&Variation| {
                ptr::eq(newer.json(), value.json()) || newer.json() == value.json()
            };
            // A counter with no variation has a copy of the default, which cannot be shared.
            let next = id.variation.and_then(|index| newer.get(&index));
            if let Some(same) = next.filter(is_same) {
                *value = same.clone();
                continue;
            }
            if id.version != newest {
                match room.checked_sub(weight::of_value(value.json())) {
                    Some(left) => *room = left,
                    None => *value = Variation::Inline(Value::Null),
                }
            }
            newer.extend(id.variation.map(|index| (index, value.clone())));
        }
    }

    fn newest_version(&self) -> Option<u64> {
        self.counters.last()?.id.version
    }

    #[inline(always)]
    fn counter(&mut self, id: CounterId) -> Option<&mut Counter> {
        let at = self
            .counters
            .binary_search_by_key(&id.rank(), |counter| counter.id.rank())
            .ok()?;
        self.counters.get_mut(at)
    }

    /// Returns the bytes that this adds to the values of replaced versions.
    fn add(&mut self, counter: Counter) -> usize {
        if let Some(held) = self.counter(counter.id) {
            held.count += counter.count;
            return 0;
        }
        let newest = self.newest_version();
        let weigh = |old: &Counter| weight::of_value(old.value.json());
        let old_value_bytes = match counter.id.version {
            version if version < newest => weigh(&counter),
            version if version > newest => {
                let counters = self.counters.iter().rev();
                let replaced = counters.take_while(|held| held.id.version == newest);
                replaced.map(weigh).sum()
            }
            _ => 0,
        };
        let at = self
            .counters
            .partition_point(|held| held.id.rank() < counter.id.rank());
        self.counters.insert(at, counter);
        old_value_bytes
    }

    #[inline]
    fn add_kinds_of(&mut self, evaluation: &Evaluation<'_>) {
        evaluation
            .context
            .members()
            .iter()
            .for_each(|member| self.add_kind(&member.kind));
    }

    #[inline(always)]
    fn add_kind(&mut self, kind: &Kind) {
        if !self.kinds.iter().any(|held| held == kind) && self.kinds.len() < MAX_KINDS {
            self.kinds.push(kind.clone());
        }
    }
}

fn spilled_bytes<A: Array>(list: &SmallVec<A>) -> usize {
    usize::from(list.spilled()) * list.capacity() * size_of::<A::Item>()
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
        let fields = 3
            + usize::from(self.id.variation.is_some())
            + usize::from(self.id.is_override_affected);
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
        if self.id.is_override_affected {
            counter.serialize_field("overrideAffected", &true)?;
        }
        counter.end()
    }
}
