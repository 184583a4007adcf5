//! Fetching one flag, and what it refers to.
//!
//! While the dataset has no flags, a read is answered from just those items. Once it has, such a
//! lookup only checks them, and a difference loads everything. So there is one copy to read from,
//! and not two that could disagree.

use std::collections::HashSet;
use std::slice;
use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::census::StoreKey;
use super::fetcher::Fetcher;
use super::loss::may_lack;
use super::read_cache::{Cached, Fragment, Need};
use crate::error::SourceError;
use crate::model::{Contents, Item, ItemKind};

/// An item, or that there is none, and when the store was asked.
type Fetched = (StoreKey, Option<Item>, Instant);

impl Fetcher {
    pub(super) async fn flag(
        &self,
        key: &str,
        is_young: &(impl Fn(Instant) -> bool + Sync),
    ) -> Result<Fragment, SourceError> {
        let items = self.with_references(key, is_young).await?;
        let oldest = items
            .iter()
            .map(|(.., asked_at)| *asked_at)
            .fold(Instant::now(), Instant::min);
        let served = self.dataset.current();
        if !served.has_data() && self.may_have_lost_any(&items) {
            return self.everything(is_young, false).await;
        }
        if served.has_data() {
            let differs = |((kind, key), entry, _): &&Fetched| {
                served.contents.text_of(*kind, key) != entry.as_ref().map(Item::text)
            };
            return match items.iter().filter(differs).map(|(.., at)| *at).max() {
                Some(seen_at) => self.everything(|asked_at| asked_at > seen_at, true).await,
                None => Ok(self.keep(Need::Flag(key), None, oldest)),
            };
        }
        let entries: Vec<_> = items
            .into_iter()
            .filter_map(|(_, entry, _)| entry)
            .collect();
        if (self.has_sources || !entries.is_empty()) && !self.note_store() {
            // Other flags have come meanwhile.
            return self.everything(is_young, false).await;
        }
        let found = served.with_contents(Contents::of(entries));
        Ok(self.keep(Need::Flag(key), Some(found), oldest))
    }

    /// Only a load of everything can tell for sure.
    fn may_have_lost_any<'a>(&self, items: &'a [Fetched]) -> bool {
        let tending = self.tending.lock().clone();
        let record = tending.record().map(Arc::as_ref);
        let was_there = |id| {
            self.cache
                .read()
                .item(id)
                .is_some_and(|it| it.value.is_some())
        };
        let is_suspect = |id: &'a StoreKey| match (id.0, tending.counts) {
            (kind, Some(counts)) if may_lack(kind, counts, record) => true,
            (ItemKind::Segment, counts) => counts.is_none() || was_there(id),
            (ItemKind::Flag, _) => false,
        };
        let misses = items.iter().filter(|(_, entry, _)| entry.is_none());
        tending.can_show_a_loss() && misses.map(|(id, ..)| id).any(is_suspect)
    }

    /// Fetches a flag and then, a level at a time, what it refers to.
    async fn with_references(
        &self,
        key: &str,
        is_young: &(impl Fn(Instant) -> bool + Sync),
    ) -> Result<Vec<Fetched>, SourceError> {
        let mut level = vec![(ItemKind::Flag, key.to_owned())];
        let mut seen: HashSet<StoreKey> = level.iter().cloned().collect();
        let mut items = Vec::new();
        while !level.is_empty() {
            for item in try_join_all(level.drain(..).map(|id| self.item(id, is_young))).await? {
                let references = item.1.iter().flat_map(Item::references);
                let ids = references.map(|(kind, key)| (kind, key.as_str().to_owned()));
                level.extend(ids.filter(|id| seen.insert(id.clone())));
                items.push(item);
            }
        }
        Ok(items)
    }

    async fn item(
        &self,
        id: StoreKey,
        is_young: impl Fn(Instant) -> bool,
    ) -> Result<Fetched, SourceError> {
        if let Some(cached) = self.cache.read().item(&id)
            && is_young(cached.asked_at)
        {
            return Ok((id, cached.value.clone(), cached.asked_at));
        }
        let get = || self.store.get(id.0, &id.1);
        let (asked_at, json) = (Instant::now(), self.ask(get).await?);
        let entry = json.map(|json| {
            self.dataset
                .load()
                .contents
                .entry_for(id.0, &id.1, json.into())
        });
        let fetched = (id, entry, asked_at);
        // What was read before may have to stand in for it.
        if !self.may_have_lost_any(slice::from_ref(&fetched)) {
            let cached = Cached::new(fetched.1.clone(), asked_at);
            self.cache.write().keep_item(fetched.0.clone(), cached);
        }
        Ok(fetched)
    }
}
