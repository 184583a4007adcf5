//! What each stream was last sent, in eight bytes for each flag.

use std::collections::HashMap;
use std::mem;

use flagkeel::{VisibleFlags, VisibleResults};

use super::wire::{Digest, Form, ResultOptions, Transfer, ordering_version};

/// The digest of each result that a stream holds, at its flag's slot.
#[derive(Default)]
pub(super) struct Record {
    digests: Vec<Digest>,
    /// The sum of the digests.
    state: u64,
}

/// What to evaluate for each stream, and where the results lie in its record.
pub(super) struct Round {
    pub(super) flags: VisibleFlags,
    pub(super) trigger: Trigger,
    /// The slot of each of the `flags`.
    slots: Vec<usize>,
    deleted: Vec<(String, usize)>,
    slot_count: usize,
    version: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    /// The streams are new, or have fallen behind.
    Start,
    Change,
    /// The members of big segments may have changed.
    Lookup,
}

/// The flags that an audience's streams hold. Each keeps its slot for as long as it is visible.
#[derive(Clone)]
pub(super) struct Layout {
    pub(super) flags: VisibleFlags,
    slots: HashMap<String, usize>,
    free_slots: Vec<usize>,
    /// Above every version that was sent before the latest change, or SDKs would drop its patches.
    version: u64,
}

impl Layout {
    pub(super) fn new(flags: VisibleFlags) -> Self {
        let keys = flags.iter().map(|(key, _)| key.to_owned());
        Self {
            slots: keys.zip(0..).collect(),
            free_slots: Vec::new(),
            version: highest_version(&flags),
            flags,
        }
    }

    /// Moves on to the client's flags. `None` if nothing visible depends on what has changed.
    pub(super) fn catch_up(&mut self) -> Option<Round> {
        let keys = self.flags.catch_up();
        if keys.is_empty() {
            return None;
        }
        let changed = self.flags.only(&keys);
        let mut deleted = Vec::new();
        let mut visible = changed.iter().map(|(key, _)| key).peekable();
        for key in keys {
            if visible.next_if_eq(&key.as_str()).is_none() {
                deleted.extend(self.slots.remove_entry(&key));
            } else if !self.slots.contains_key(&key) {
                let last = self.slots.len() + deleted.len();
                let slot = self.free_slots.pop().unwrap_or(last);
                self.slots.insert(key, slot);
            }
        }
        drop(visible);
        (self.free_slots).extend(deleted.iter().map(|(_, slot)| slot));
        self.version = self.version.max(highest_version(&changed)) + 1;
        let round = self.round(changed, Trigger::Change);
        Some(Round { deleted, ..round })
    }

    pub(super) fn start(&self) -> Round {
        self.round(self.flags.clone(), Trigger::Start)
    }

    /// `None` if no visible flag depends on a big segment.
    pub(super) fn lookup(&mut self) -> Option<Round> {
        self.flags.needing_lookups().next()?;
        self.version += 1;
        let flags = self.flags.only(self.flags.needing_lookups());
        Some(self.round(flags, Trigger::Lookup))
    }

    fn round(&self, flags: VisibleFlags, trigger: Trigger) -> Round {
        Round {
            slots: flags.iter().map(|(key, _)| self.slots[key]).collect(),
            flags,
            trigger,
            deleted: Vec::new(),
            slot_count: self.slots.len() + self.free_slots.len(),
            version: self.version,
        }
    }
}

fn highest_version(flags: &VisibleFlags) -> u64 {
    let versions = flags.iter().map(|(_, version)| version);
    ordering_version(versions.max().unwrap_or_default())
}

impl Round {
    pub(super) fn flag_count(&self) -> usize {
        self.slots.len()
    }

    /// Fills `events` with what a stream with this record lacks, and takes those as sent.
    pub(super) fn write(
        &self,
        events: &mut Vec<u8>,
        results: &VisibleResults,
        record: &mut Record,
        options: ResultOptions,
        basis: Option<u64>,
    ) {
        let form = match self.trigger {
            Trigger::Start => Form::Put,
            Trigger::Change | Trigger::Lookup => Form::Changes,
        };
        let mut transfer = Transfer::new(events, options, form, self.version);
        record.grow_to(self.slot_count);
        for (result, &slot) in results.iter().zip(&self.slots) {
            // An outage of the store is no reason to take a context out of its segments.
            if !(self.trigger == Trigger::Lookup && result.has_store_error()) {
                record.set(slot, transfer.put(&result, record.digests[slot]));
            }
        }
        for (key, slot) in &self.deleted {
            transfer.delete(key);
            record.set(*slot, 0);
        }
        transfer.finish(record.state, basis);
    }
}

impl Record {
    fn grow_to(&mut self, slot_count: usize) {
        (self.digests).reserve_exact(slot_count.saturating_sub(self.digests.len()));
        self.digests.resize(slot_count, 0);
    }

    fn set(&mut self, slot: usize, digest: Digest) {
        let old = mem::replace(&mut self.digests[slot], digest);
        self.state = self.state.wrapping_sub(old).wrapping_add(digest);
    }
}
