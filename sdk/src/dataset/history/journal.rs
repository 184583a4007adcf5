//! The history's entries, and which of them are kept. Neither a burst of changes nor one item that
//! keeps changing can push out all the others.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio::time::Instant;

use super::transition::Described;
use crate::duration::unix_millis;
use crate::model::{ItemKind, Key};

const CAPACITY: usize = 1000;
pub(super) const MAX_PER_BURST: usize = 100;
const MAX_PER_ITEM: usize = 50;

/// A burst ends with a pause of this length.
const PAUSE: Duration = Duration::from_secs(1);
/// Changes that never pause are cut into bursts of this length.
const LONGEST_BURST: Duration = Duration::from_secs(60);
/// The end of the year 9999, which every system's clock can hold and every date format can show.
const LAST_MILLIS: u64 = 253_402_300_799_999;

/// Changes that follow each other closely.
#[derive(Clone, Copy, Debug)]
pub(super) struct Burst {
    pub(super) start: Instant,
    /// When it is over, unless another change comes first.
    pub(super) end: Instant,
}

#[derive(Clone, Default)]
pub(super) struct Journal {
    /// Oldest first.
    kept: VecDeque<Kept>,
    burst: Option<Burst>,
}

#[derive(Clone)]
struct Kept {
    entry: HistoryEntry,
    at: Instant,
    /// The start of its burst.
    burst: Instant,
    /// How many changes it stands for, if it is a burst's count of those that have no entry.
    count: Option<usize>,
}

impl Journal {
    /// The burst that a change at this time belongs to.
    pub(super) fn burst_at(&mut self, at: Instant) -> Burst {
        let open = self.burst.filter(|burst| at < burst.end);
        let Burst { start, end } = open.unwrap_or(Burst { start: at, end: at });
        let end = end.max(at + PAUSE).min(start + LONGEST_BURST);
        *self.burst.insert(Burst { start, end })
    }

    pub(super) fn add(&mut self, described: Described, burst: Burst) {
        let (at, mut uncounted) = (described.at.instant, described.more);
        let kept = |entry, count| Kept {
            entry,
            at,
            burst: burst.start,
            count,
        };
        for entry in described.entries {
            if let Some(item) = &entry.item {
                let is_same = |it: &ChangedItem| it.kind == item.kind && it.key == item.key;
                self.make_room(MAX_PER_ITEM, |old| {
                    old.entry.item.as_ref().is_some_and(is_same)
                });
            }
            self.insert(kept(entry, None));
            uncounted += usize::from(self.trim(burst).is_some());
        }
        if uncounted > 0 {
            let earlier = self.make_room(1, |old| old.burst == burst.start && old.count.is_some());
            let count = uncounted + earlier.as_ref().and_then(|it| it.count).unwrap_or(0);
            let entry = HistoryEntry {
                time: described.at.date,
                item: None,
                origin: described.origin,
                summary: format!("changes of this burst that are not listed: {count}").into(),
            };
            self.insert(kept(entry, Some(count)));
        }
        self.kept.drain(..self.kept.len().saturating_sub(CAPACITY));
    }

    /// Removes the oldest entry of a group that is full.
    fn make_room(&mut self, most: usize, is_member: impl Fn(&Kept) -> bool) -> Option<Kept> {
        let mut members = self.kept.iter().enumerate().filter(|(_, it)| is_member(it));
        let (oldest, _) = members.next()?;
        (members.count() + 1 >= most).then(|| self.kept.remove(oldest))?
    }

    /// Removes one entry from a burst that has too many: the last of its largest update, or of the
    /// oldest such update. A single change therefore outlasts a large transfer beside it.
    fn trim(&mut self, burst: Burst) -> Option<Kept> {
        let places = self.kept.iter().enumerate();
        let listed = places.filter(|(_, it)| it.burst == burst.start && it.entry.item.is_some());
        let listed = Vec::from_iter(listed.map(|(place, it)| (place, it.at)));
        if listed.len() <= MAX_PER_BURST {
            return None;
        }
        let updates = listed.chunk_by(|a, b| a.1 == b.1);
        let largest = updates.rev().max_by_key(|update| update.len())?;
        self.kept.remove(largest.last()?.0)
    }

    /// A large change may be described after a later small one.
    fn insert(&mut self, new: Kept) {
        let place = self.kept.partition_point(|old| old.at <= new.at);
        self.kept.insert(place, new);
    }

    pub(super) fn last_time(&self) -> Option<SystemTime> {
        self.kept.back().map(|kept| kept.entry.time)
    }

    pub(super) fn entries(&self) -> Vec<HistoryEntry> {
        self.kept.iter().map(|kept| kept.entry.clone()).collect()
    }
}

/// One change of what a client serves, from [`Client::history`](crate::Client::history). It
/// serializes to JSON, with the time in Unix milliseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// When this client began to serve it.
    #[serde(rename = "timeMs", serialize_with = "as_unix_millis")]
    #[serde(deserialize_with = "from_unix_millis")]
    pub time: SystemTime,
    /// `None` for the first load, and for the changes of a burst that have no entries of their own.
    pub item: Option<ChangedItem>,
    /// The name of the source, or `cache`, `store`, `overrides file` or `set_override`.
    pub origin: Arc<str>,
    /// What changed, such as `switched off`. The words are for people, and may differ between
    /// releases. They hold no context's key, no compared value, and no variation's value other than
    /// a boolean or a number of up to six characters.
    pub summary: Arc<str>,
}

/// The flag or segment that a [`HistoryEntry`] is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChangedItem {
    /// Flag or segment.
    pub kind: ItemKind,
    /// Its key.
    pub key: Arc<str>,
    /// Its version before. There is none for a new item, an override or a relay's flag file.
    pub old_version: Option<u64>,
    /// Its version after. There is none for a deleted item, an override or a relay's flag file.
    pub new_version: Option<u64>,
    /// Whether its override began, changed or ended, and the item itself stayed as it was.
    pub is_override: bool,
    /// The prerequisites and segments that it named before this change, and not after.
    #[serde(skip)]
    pub(super) former_references: Arc<[(ItemKind, Key)]>,
}

fn as_unix_millis<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(unix_millis(*time))
}

fn from_unix_millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
    let millis = u64::deserialize(deserializer)?.min(LAST_MILLIS);
    Ok(UNIX_EPOCH + Duration::from_millis(millis))
}

/// One line without the time, such as `flag "new-cart": switched off (version 4 to 5, streaming)`.
impl fmt::Display for HistoryEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(item) = &self.item else {
            return write!(f, "{} ({})", self.summary, self.origin);
        };
        write!(f, "{} {:?}: {} (", item.kind, item.key, self.summary)?;
        match (item.old_version, item.new_version) {
            (Some(old), Some(new)) if old != new => write!(f, "version {old} to {new}, ")?,
            (_, Some(version)) | (Some(version), _) => write!(f, "version {version}, ")?,
            (None, None) => {}
        }
        write!(f, "{})", self.origin)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::UNIX_EPOCH;

    use super::*;
    use crate::model::ItemKind;
    use crate::runtime::Moment;

    /// The journal after a change of each of these flags, at so many milliseconds.
    fn after(changes: impl IntoIterator<Item = (u64, String)>) -> Vec<HistoryEntry> {
        let (mut journal, start) = (Journal::default(), Instant::now());
        for (millis, key) in changes {
            let elapsed = Duration::from_millis(millis);
            let (instant, date) = (start + elapsed, UNIX_EPOCH + elapsed);
            let item = ChangedItem {
                kind: ItemKind::Flag,
                key: key.into(),
                old_version: None,
                new_version: None,
                is_override: false,
                former_references: Arc::default(),
            };
            let entry = HistoryEntry {
                time: date,
                item: Some(item),
                origin: "test".into(),
                summary: "added".into(),
            };
            let described = Described {
                entries: vec![entry],
                more: 0,
                origin: "test".into(),
                at: Moment { instant, date },
            };
            let burst = journal.burst_at(instant);
            journal.add(described, burst);
        }
        journal.entries()
    }

    fn keys(entries: &[HistoryEntry]) -> Vec<&str> {
        let items = entries.iter().filter_map(|entry| entry.item.as_ref());
        items.map(|item| &*item.key).collect()
    }

    #[test]
    fn only_the_latest_thousand_are_kept() {
        let entries = after((0..1500).map(|n| (n * 2000, n.to_string())));
        assert_eq!((entries.len(), keys(&entries)[0]), (1000, "500"));
    }

    #[test]
    fn a_burst_of_single_updates_keeps_its_last_hundred_and_counts_the_rest() {
        let burst = (0..5000).map(|n| (5000 + n, n.to_string()));
        let entries = after([(0, "earlier".into())].into_iter().chain(burst));
        assert_eq!(keys(&entries)[..2], ["earlier", "4900"]);
        assert_eq!(entries.len(), 102);
        assert!(entries[101].summary.ends_with("not listed: 4900"));
    }

    #[test]
    fn a_flag_that_changes_all_the_time_hides_no_other() {
        let key = |n| if n == 700 { "kill" } else { "restless" };
        let entries = after((0..7200).map(|n| (n * 500, key(n).into())));
        assert_eq!((keys(&entries)[0], keys(&entries).len()), ("kill", 51));
    }

    #[test]
    fn a_change_that_is_described_late_takes_its_place_by_its_time() {
        let entries = after([(50, "small".into()), (10, "large".into())]);
        assert_eq!(keys(&entries), ["large", "small"]);
    }
}
