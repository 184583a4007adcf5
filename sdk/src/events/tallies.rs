//! Where threads count their reads until the next flush, in bounded memory.
//!
//! Each thread has a table of its own, so that reads never wait for each other. Those tables
//! multiply the flags by the threads, so they share a budget. Once it is spent, a thread counts
//! the flags that its table lacks in tables that all threads share.

use std::collections::HashSet;
use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use serde_json::Value;

use super::summary::{MAX_UNKNOWN_KEYS, unknown_key_share};
use super::{Evaluation, Summary, weight};

/// What the threads' own tables may take together.
const MAX_BYTES: usize = 32 << 20;
/// Large tables leave some of that, so that a thread which comes late has room for about a hundred
/// flags.
const MAX_BYTES_FOR_LARGE_TABLES: usize = 24 << 20;
const SMALL_TABLE_BYTES: usize = 40 << 10;
/// How much is kept over a flush, so that the next reads allocate nothing.
const MAX_KEPT_BYTES: usize = 12 << 20;
const SHARED_TABLES: usize = 32;

/// One thread's counts.
#[derive(Default)]
pub(super) struct ThreadTally(Mutex<OwnTable>);

#[derive(Default)]
struct OwnTable {
    summary: Summary,
    /// Its part of the budget.
    bytes: usize,
    /// Whether the thread has counted in the shared tables since the last flush.
    has_overflowed: bool,
}

/// What the threads' tallies have in common.
#[derive(Default)]
pub(super) struct SharedCounts {
    bytes: CachePadded<AtomicUsize>,
    /// A flag's key chooses its table.
    shared: Box<[CachePadded<Mutex<Summary>>; SHARED_TABLES]>,
    unknown_keys: Mutex<UnknownKeys>,
}

/// The keys that any thread has counted since the last flush, and that named no flag.
#[derive(Default)]
struct UnknownKeys {
    hashes: HashSet<u64>,
    shares: usize,
}

impl SharedCounts {
    /// Returns false if the evaluation's key is one unknown key too many.
    #[inline]
    pub(super) fn count(&self, tally: &ThreadTally, evaluation: &Evaluation<'_>) -> bool {
        let is_counted = tally.0.lock().summary.count_again(evaluation);
        is_counted || self.count_first(tally, evaluation, SystemTime::now())
    }

    /// How many flags are waiting to be taken, once for each table that they are in.
    pub(super) fn flag_count<'a>(&self, tallies: impl Iterator<Item = &'a ThreadTally>) -> usize {
        let counted = |summary: &Summary| usize::from(!summary.is_empty()) * summary.flag_count();
        let own = tallies.map(|tally| counted(&tally.0.lock().summary));
        let shared = self.shared.iter().map(|table| counted(&table.lock()));
        own.chain(shared).sum()
    }

    /// Takes all counts. Also returns how many evaluations of unknown keys found no room.
    pub(super) fn take<'a>(
        &self,
        tallies: impl Iterator<Item = &'a ThreadTally>,
    ) -> (Summary, u64) {
        let (mut summary, mut dropped) = (Summary::default(), 0);
        for table in self.shared.iter() {
            let counts = mem::take(&mut *table.lock());
            dropped += summary.merge(counts);
        }
        // A budget that has run out is shared out afresh.
        let mut keepable = if summary.is_empty() {
            MAX_KEPT_BYTES
        } else {
            0
        };
        for ThreadTally(table) in tallies {
            // The table's thread waits only for two swaps, and then has its warm table back.
            let mut warm = mem::take(&mut *table.lock());
            dropped += summary.merge(warm.summary.take_counts());
            let kept = self.keep(warm, &mut keepable);
            let meanwhile = mem::replace(&mut *table.lock(), kept);
            dropped += summary.merge(meanwhile.summary);
            self.bytes.fetch_sub(meanwhile.bytes, Relaxed);
        }
        let mut unknown_keys = self.unknown_keys.lock();
        unknown_keys.hashes.clear();
        unknown_keys.shares = 0;
        (summary, dropped)
    }

    /// Counts an evaluation that is like none in the thread's own table.
    #[cold]
    fn count_first(
        &self,
        ThreadTally(table): &ThreadTally,
        evaluation: &Evaluation<'_>,
        now: SystemTime,
    ) -> bool {
        let shared = &self.shared[(evaluation.key_hash() >> 32) as usize % SHARED_TABLES];
        let has_overflowed = table.lock().has_overflowed;
        if has_overflowed && shared.lock().count_again(evaluation) {
            return true;
        }
        if evaluation.flag.is_none() && !self.unknown_keys.lock().admit(evaluation) {
            return false;
        }
        // This runs the caller's code, which could read a flag, so no lock may be held.
        let mut default = (evaluation.default)();
        if weight::of_value(&default) == weight::TOO_DEEP {
            default = Value::Null;
        }
        let mut own = table.lock();
        let cost = own.summary.cost(evaluation, &default);
        if self.reserve(own.bytes, cost) {
            own.bytes += cost;
            own.summary.count(evaluation, default, now);
        } else {
            own.has_overflowed = true;
            shared.lock().count(evaluation, default, now);
        }
        true
    }

    /// Takes `bytes` from the budget for a table that has `held` already.
    fn reserve(&self, held: usize, bytes: usize) -> bool {
        let limit = match held + bytes {
            ..=SMALL_TABLE_BYTES => MAX_BYTES,
            _ => MAX_BYTES_FOR_LARGE_TABLES,
        };
        let add = |used: usize| Some(used + bytes).filter(|total| *total <= limit);
        bytes == 0 || self.bytes.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    /// Gives back the budget of an emptied table, but for room that is in use and may be kept.
    fn keep(&self, table: OwnTable, keepable: &mut usize) -> OwnTable {
        self.bytes.fetch_sub(table.bytes, Relaxed);
        let bytes = table.summary.room();
        if table.summary.flag_count() == 0 || bytes > *keepable || !self.reserve(0, bytes) {
            return OwnTable::default();
        }
        *keepable -= bytes;
        OwnTable {
            summary: table.summary,
            bytes,
            has_overflowed: false,
        }
    }
}

impl UnknownKeys {
    fn admit(&mut self, evaluation: &Evaluation<'_>) -> bool {
        let (hash, share) = (evaluation.key_hash(), unknown_key_share(evaluation.key));
        if self.hashes.contains(&hash) {
            return true;
        }
        let has_room = self.shares + share <= MAX_UNKNOWN_KEYS;
        if has_room {
            self.hashes.insert(hash);
            self.shares += share;
        }
        has_room
    }
}
