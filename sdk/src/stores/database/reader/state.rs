//! What a reader asks a store for next, and how old the set is that it holds. No I/O.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::loss::{Evidence, Recovered};
use crate::dataset::{Freshness, StoredCopy};
use crate::model::{ChangeSet, Contents, ItemKind, ItemText, tombstone};
use crate::runtime::Moment;
use crate::stores::database::ItemCounts;
use crate::stores::database::record::{Digest, StoreKey};
use crate::stores::database::view::StoreView;

/// How long a writer is given to finish a write, before the store is taken as it is.
const MAX_MISMATCH: Duration = Duration::from_secs(5);
/// Routine reloads, made with no sign of a change, read this much a second on average.
const IDLE_BYTES_A_SECOND: f64 = 5_000.0;
/// Looking one item up costs as much as loading this many bytes. DynamoDB charges so.
const BYTES_A_LOOKUP: usize = 4096;

/// Items as a store has them.
#[derive(Clone, Debug, Default)]
pub(super) struct ItemSet {
    pub(super) contents: Contents,
    pub(super) digest: Digest,
}

impl ItemSet {
    /// This set after `changes`, which have the texts as they are stored.
    pub(super) fn after(
        &self,
        mut changes: ChangeSet,
        texts: impl IntoIterator<Item = (StoreKey, Option<String>)>,
    ) -> Self {
        for ((kind, key), json) in texts {
            match json.map(|json| readable(kind, &key, json)) {
                Some(json) => changes.put_text(kind, key, json.into()),
                None => changes.delete(kind, key, 0),
            }
        }
        let contents = self.contents.after(changes);
        let digest = self.digest.after(&self.contents, &contents);
        Self { contents, digest }
    }
}

/// Replaces stored text that is no item, since a relay passes items on to other SDKs.
fn readable(kind: ItemKind, key: &str, json: String) -> String {
    const CAUSE: &str = "the store has something that is not a JSON object";
    match ItemText::stored(kind, key, &json) {
        Some(item) if item.json.is_empty() => tombstone(key, 0).to_string(),
        Some(_) => json,
        None => ItemText::deletion(kind, key, 0).stand_in(CAUSE),
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Request {
    /// The store is as it was.
    Nothing,
    /// A writer may be halfway through a write.
    Wait,
    /// The record says that these have changed.
    Changes(Vec<StoreKey>),
    /// The store cannot say what has changed, so these keys are read to look for a change.
    Sample(Vec<StoreKey>),
    Everything,
}

/// The parts of a probe that decide whether the same items count as a loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct ProbeFacts {
    is_initialized: bool,
    digest: Option<u64>,
    has_gone_back: bool,
}

/// The last state that the store was found in.
#[derive(Debug)]
pub(super) struct Held {
    pub(super) set: ItemSet,
    pub(super) recovered: Recovered,
    probe_facts: ProbeFacts,
    revision: Option<u64>,
    counts: Option<ItemCounts>,
    /// When it was last loaded whole, or found unchanged by its revision.
    verified_at: Moment,
    /// The set was built from the record's changes, which say nothing of other SDKs' writes.
    is_inferred: bool,
    /// The set is a writer's unfinished write, so it is no older than the record.
    is_half_written: bool,
    freshness: Option<Freshness>,
}

#[derive(Debug, Default)]
pub(super) struct ReaderState {
    pub(super) view: StoreView,
    pub(super) held: Option<Held>,
    pub(super) was_initialized: bool,
    /// `$inited` has gone since a set was taken.
    was_emptied: bool,
    /// The record's `heard_at_ms` when it was last believed. It never falls from one set to the next.
    believed_heard_at_ms: u64,
    /// Since when the store has not matched its record, and the digest that the record had.
    mismatch: Option<(Instant, u64)>,
    /// The digest of the last set, and when it was first seen. It outlasts the set.
    seen: Option<(u64, Moment)>,
}

impl ReaderState {
    pub(super) fn note_probe(&mut self) {
        self.was_emptied |= self.was_initialized && !self.view.is_initialized;
        self.was_initialized |= self.view.is_initialized;
    }

    /// `missed` are keys that reads have not found. `is_followed` says that any change is wanted.
    pub(super) fn request(
        &self,
        missed: BTreeSet<String>,
        is_followed: bool,
        now: Moment,
    ) -> Request {
        let (view, Some(held)) = (&self.view, &self.held) else {
            return Request::Everything;
        };
        let is_vouched_for = view.has_writer(now.instant) && !view.is_short();
        let record = view
            .record
            .as_ref()
            .filter(|it| is_vouched_for && !it.mixed);
        let is_recorded = self.matches(&held.set) && held.recovered.loss.is_none();
        let keys = record.and_then(|record| record.keys_since(held.set.digest.sum));
        if let Some(keys) = keys.filter(|_| !self.matches(&held.set)) {
            return Request::Changes(keys.into_iter().collect());
        }
        let is_judged_alike = is_recorded || held.probe_facts == self.probe_facts();
        let has_same_items = match view.revision {
            Some(_) => view.revision == held.revision && (record.is_some() || !held.is_inferred),
            None => is_recorded && record.is_some(),
        };
        if is_judged_alike && has_same_items {
            return Request::Nothing;
        }
        let is_waiting =
            |(since, digest)| now.instant < since + MAX_MISMATCH && view.digest() == Some(digest);
        if self.mismatch.is_some_and(is_waiting) {
            return Request::Wait;
        }
        if view.revision.is_some() || !is_judged_alike || view.counts != held.counts || is_followed
        {
            return Request::Everything;
        }
        let read = held.recovered.contents.texts_read();
        let missed = missed.into_iter().map(|key| (ItemKind::Flag, key));
        let keys = Vec::from_iter(read.map(|it| (it.kind, it.key.to_owned())).chain(missed));
        let allowance =
            (now.instant - held.verified_at.instant).as_secs_f64() * IDLE_BYTES_A_SECOND;
        let affordable = ((keys.len() + 1) * BYTES_A_LOOKUP).max(allowance as usize);
        match held.set.contents.byte_size() <= affordable {
            true => Request::Everything,
            false => Request::Sample(keys),
        }
    }

    pub(super) fn matches(&self, set: &ItemSet) -> bool {
        self.view.digest() == Some(set.digest.sum)
    }

    /// Notes that the store does not match its record. Returns whether to wait until it does.
    pub(super) fn waits_for_match(&mut self, now: Instant) -> bool {
        let (Some(held), Some(record)) = (&self.held, &self.view.record) else {
            return false;
        };
        let has_matched = held.probe_facts.digest == Some(held.set.digest.sum);
        let since = self.mismatch.map_or(now, |(since, _)| since);
        let is_waiting = (has_matched || record.writing)
            && !record.mixed
            && self.view.has_writer(now)
            && now < since + MAX_MISMATCH;
        if is_waiting || self.mismatch.is_some() {
            self.mismatch = Some((since, record.digest));
        }
        is_waiting
    }

    /// Lets go of a set that has nothing to serve. Returns whether none is held now.
    pub(super) fn forgets_empty_set(&mut self) -> bool {
        self.held.take_if(|held| !held.recovered.contents.has_data);
        self.held.is_none()
    }

    pub(super) fn mismatch_since(&self) -> Option<Instant> {
        self.mismatch.map(|(since, _)| since)
    }

    /// The facts that show whether `set` has lost items. `earlier` is for a reader that holds none.
    pub(super) fn evidence(&self, set: &ItemSet, earlier: Recovered) -> Evidence {
        let flags = set.contents.texts().filter(|it| it.kind == ItemKind::Flag);
        let record = self.view.record.as_ref();
        Evidence {
            earlier: self
                .held
                .as_ref()
                .map_or(earlier, |held| held.recovered.clone()),
            is_recorded: self.matches(set),
            has_gone_back: self.probe_facts().has_gone_back,
            is_refilled: self.was_emptied
                && self.view.is_initialized
                && record.is_none_or(|it| !it.mixed),
            is_incomplete: record.is_some_and(|it| it.writing && it.flags > flags.count() as u64),
            expects_flags: record.is_some_and(|it| it.flags > 0),
        }
    }

    /// Takes a state that the store had at `revision`, or later.
    pub(super) fn hold(&mut self, set: ItemSet, recovered: Recovered, load: Load, now: Moment) {
        let (probe_facts, before) = (self.probe_facts(), self.held.as_ref());
        let is_writing = self.view.record.as_ref().is_some_and(|it| it.writing);
        let is_first_or_same = before.is_none_or(|before| {
            before.probe_facts.digest == Some(before.set.digest.sum)
                || (before.is_half_written && before.set.digest == set.digest)
        });
        if self.seen.is_none_or(|(sum, _)| sum != set.digest.sum) {
            self.seen = Some((set.digest.sum, now));
        }
        self.was_emptied &= !self.view.is_initialized;
        self.mismatch = None;
        self.held = Some(Held {
            probe_facts,
            revision: load.revision,
            counts: self.view.counts,
            verified_at: before
                .filter(|_| !load.is_whole)
                .map_or(load.began, |it| it.verified_at),
            is_inferred: !load.is_whole,
            is_half_written: is_writing && is_first_or_same,
            freshness: before.and_then(|before| before.freshness),
            set,
            recovered,
        });
    }

    /// Notes that a probe begun at `asked` has found the store as it was.
    pub(super) fn confirm(&mut self, asked: Moment) {
        let (probe_facts, has_revision) = (self.probe_facts(), self.view.revision.is_some());
        self.mismatch = None;
        if let Some(held) = &mut self.held {
            held.probe_facts = probe_facts;
            if has_revision && !held.is_inferred {
                held.verified_at = asked;
            }
        }
    }

    /// The set that is held, with what is known of its age.
    pub(super) fn copy(&mut self, has_sources: bool, now: Moment) -> Option<StoredCopy> {
        let (view, held) = (&self.view, self.held.as_mut()?);
        let record = view.record.as_ref();
        let is_whole = held.recovered.loss.is_none();
        let is_dated = record.is_some_and(|it| {
            it.confirmed_at_ms > 0
                && (it.digest == held.set.digest.sum || (held.is_half_written && it.writing))
        });
        let freshness = match is_dated {
            true => view.age_of(|record| record.confirmed_at_ms),
            // With no sources, the flags count as current as of the last read of the store.
            false => (!has_sources).then(|| Freshness::as_of(held.verified_at)),
        };
        if is_whole || held.freshness.is_none() {
            held.freshness = Some(freshness.unwrap_or(Freshness::unknown(now)));
        }
        if let Some(record) = record.filter(|_| is_whole) {
            self.believed_heard_at_ms = record.heard_at_ms;
        }
        Some(StoredCopy {
            contents: Some(held.recovered.contents.clone()).filter(|it| it.has_data)?,
            freshness: held.freshness?,
            heard: view
                .age_of(|record| record.heard_at_ms)
                .filter(|_| is_dated && is_whole),
            seen_at: self.seen?.1,
            environment: record.and_then(|record| record.environment.clone()),
        })
    }

    fn probe_facts(&self) -> ProbeFacts {
        let record = self.view.record.as_ref();
        ProbeFacts {
            is_initialized: self.view.is_initialized,
            digest: self.view.digest(),
            has_gone_back: record.is_some_and(|it| it.heard_at_ms < self.believed_heard_at_ms),
        }
    }
}

/// How and when a set was loaded.
#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    pub(super) began: Moment,
    /// The store's revision before it began.
    pub(super) revision: Option<u64>,
    pub(super) is_whole: bool,
}
