//! What has been read from a store, and for how long it holds. No I/O.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use super::census::StoreKey;
use crate::dataset::Served;
use crate::model::{Item, ItemKind};

/// Keys can come from requests, so what is remembered of unknown ones is bounded.
const MAX_MISSES: usize = 10_000;

/// What a read needs from the store.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Need<'a> {
    /// One flag, and all that it refers to.
    Flag(&'a str),
    Everything,
}

#[derive(Debug)]
pub(super) struct Cached<T> {
    pub(super) value: T,
    /// When the store was asked. For a lookup, that is for its oldest item.
    pub(super) asked_at: Instant,
    is_being_renewed: AtomicBool,
}

impl<T> Cached<T> {
    pub(super) fn new(value: T, asked_at: Instant) -> Self {
        Self {
            value,
            asked_at,
            is_being_renewed: AtomicBool::new(false),
        }
    }

    /// Whether it answers a read made at `time`.
    pub(super) fn holds_at(&self, time: Instant, lifetime: Duration) -> bool {
        time < self.asked_at + lifetime
    }

    /// True for one caller, near the end of its life. Renewing it then spares readers the wait.
    pub(super) fn claim_renewal(&self, now: Instant, lifetime: Duration) -> bool {
        !self.holds_at(now, renewal_age(lifetime))
            && !self.is_being_renewed.swap(true, Ordering::Relaxed)
    }
}

pub(super) fn renewal_age(lifetime: Duration) -> Duration {
    lifetime * 4 / 5
}

/// What a lookup found that the dataset does not have. `None` if the dataset has it all.
pub(super) type Fragment = Option<Arc<Served>>;

#[derive(Debug, Default)]
pub(super) struct ReadCache {
    /// Whether the store has been initialized, which a client with sources insists on.
    pub(super) is_initialized: Option<Cached<bool>>,
    /// Shared by the lookups, so that a segment is fetched and compiled once for all its flags.
    items: HashMap<StoreKey, Cached<Option<Item>>>,
    by_flag: HashMap<String, Cached<Fragment>>,
    everything: Option<Cached<Fragment>>,
    misses: usize,
}

impl ReadCache {
    /// The newest lookup that meets the need, however old.
    pub(super) fn lookup(&self, need: Need<'_>) -> Option<&Cached<Fragment>> {
        let of_flag = match need {
            Need::Flag(key) => self.by_flag.get(key),
            Need::Everything => None,
        };
        self.everything
            .iter()
            .chain(of_flag)
            .max_by_key(|cached| cached.asked_at)
    }

    pub(super) fn keep_lookup(&mut self, need: Need<'_>, found: Cached<Fragment>) {
        match need {
            Need::Flag(key) => drop(self.by_flag.insert(key.to_owned(), found)),
            Need::Everything => {
                (self.items, self.by_flag, self.misses) = Default::default();
                self.everything = Some(found);
            }
        }
    }

    pub(super) fn item(&self, id: &StoreKey) -> Option<&Cached<Option<Item>>> {
        self.items.get(id)
    }

    /// Every item that was fetched by itself.
    pub(super) fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.values().filter_map(|item| item.value.as_ref())
    }

    pub(super) fn keep_item(&mut self, id: StoreKey, item: Cached<Option<Item>>) {
        let is_miss = item.value.is_none();
        let is_new = self.items.insert(id, item).is_none();
        self.misses += usize::from(is_miss && is_new);
        if self.misses > MAX_MISSES {
            self.misses = 0;
            self.items.retain(|_, item| item.value.is_some());
            let items = &self.items;
            self.by_flag
                .retain(|key, _| items.contains_key(&(ItemKind::Flag, key.clone())));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_keys_are_forgotten_and_known_ones_kept() {
        let (mut cache, now) = (ReadCache::default(), Instant::now());
        let mut keep = |key: &str, item: Option<Item>| {
            cache.keep_item((ItemKind::Flag, key.to_owned()), Cached::new(item, now));
            cache.keep_lookup(Need::Flag(key), Cached::new(None, now));
        };
        keep("known", Some(Item::compile(ItemKind::Flag, "known", "{}")));
        (0..3 * MAX_MISSES).for_each(|n| keep(&format!("unknown-{n}"), None));

        assert!(cache.items.len() <= MAX_MISSES + 2 && cache.by_flag.len() <= MAX_MISSES + 2);
        assert!(cache.lookup(Need::Flag("known")).is_some());
    }

    #[test]
    fn one_reader_renews_an_answer_near_its_end() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let cached = Cached::new((), start);
        assert!(!cached.claim_renewal(start + seconds(7), seconds(10)));
        assert!(cached.claim_renewal(start + seconds(8), seconds(10)));
        assert!(!cached.claim_renewal(start + seconds(9), seconds(10)));
        assert!(cached.holds_at(start + seconds(9), seconds(10)));
        assert!(!cached.holds_at(start + seconds(10), seconds(10)));
    }
}
