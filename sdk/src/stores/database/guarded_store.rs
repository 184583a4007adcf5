//! A store as the client calls it.

use std::collections::HashSet;

use tokio::time::timeout;

use super::record::StoreKey;
use super::view::StoreView;
use super::{FlagStore, Probe, StoredItem, Swap};
use crate::contain;
use crate::error::SourceError;
use crate::model::ItemKind;
use crate::runtime::{Clock, compute};
use crate::stores::worker::{BULK_LIMIT, ITEM_LIMIT, StoreCall, boxed_call, no_answer};

type Scanned = (Vec<StoredItem>, Option<String>);

/// [`FlagStore`] as a trait object, with each call bounded in time and its panics contained.
pub(super) trait DynFlagStore: Send + Sync {
    fn get_all(&self) -> StoreCall<'_, Vec<StoredItem>>;
    fn scan<'a>(&'a self, cursor: Option<&'a str>) -> StoreCall<'a, Scanned>;
    fn is_initialized(&self) -> StoreCall<'_, bool>;
    fn replace_all<'a>(&'a self, items: &'a [StoredItem]) -> StoreCall<'a, ()>;
    fn get_many<'a>(&'a self, keys: &'a [StoreKey]) -> StoreCall<'a, Vec<Option<String>>>;
    fn swap<'a>(&'a self, swaps: &'a [Swap]) -> StoreCall<'a, bool>;
    fn mark_initialized(&self) -> StoreCall<'_, ()>;
    fn probe(&self) -> StoreCall<'_, Option<Probe>>;
    fn swap_record<'a>(&'a self, held: Option<&'a str>, record: &'a str) -> StoreCall<'a, bool>;
    fn can_hold(&self, kind: ItemKind, key: &str, json: &str) -> bool;
    fn prefix_in_use(&self) -> Option<String>;
}

impl dyn DynFlagStore {
    /// Asks how the store stands. Returns whether its record has moved.
    pub(super) async fn look(
        &self,
        view: &mut StoreView,
        clock: &Clock,
    ) -> Result<bool, SourceError> {
        let asked = clock.moment();
        if let Some(probe) = self.probe().await? {
            return Ok(view.update(probe, asked, clock.now()));
        }
        view.is_initialized = self.is_initialized().await?;
        Ok(false)
    }

    /// Shows `compare` each key that is stored, with its text, and then each of `expected` that is
    /// not. Only a part of the store is in memory at a time.
    pub(super) async fn compare_all<T: Send + 'static>(
        &self,
        expected: impl Iterator<Item = (ItemKind, &str)>,
        mut state: T,
        compare: fn(&mut T, StoreKey, Option<String>),
    ) -> Result<T, SourceError> {
        let scan_all = async {
            let (mut seen, mut cursor) = (HashSet::new(), None);
            loop {
                let mut items;
                (items, cursor) = self.scan(cursor.as_deref()).await?;
                items.retain(|item| seen.insert((item.kind, item.key.clone())));
                let bytes = items.iter().map(|item| item.json.len()).sum();
                state = compute(bytes, move || {
                    for StoredItem { kind, key, json } in items {
                        compare(&mut state, (kind, key), Some(json));
                    }
                    state
                })
                .await;
                if cursor.is_none() {
                    return Ok((state, seen));
                }
            }
        };
        let scanned = timeout(BULK_LIMIT, scan_all).await;
        let (mut state, mut seen) = scanned.unwrap_or_else(|_| Err(no_answer(BULK_LIMIT)))?;
        let mut absent = Vec::from_iter(expected.map(|(kind, key)| (kind, key.to_owned())));
        absent.retain(|id| seen.insert(id.clone()));
        absent.sort_unstable();
        for id in absent {
            compare(&mut state, id, None);
        }
        Ok(state)
    }
}

impl<S: FlagStore> DynFlagStore for S {
    fn get_all(&self) -> StoreCall<'_, Vec<StoredItem>> {
        boxed_call(BULK_LIMIT, move || FlagStore::get_all(self))
    }

    fn scan<'a>(&'a self, cursor: Option<&'a str>) -> StoreCall<'a, Scanned> {
        boxed_call(BULK_LIMIT, move || FlagStore::scan(self, cursor))
    }

    fn is_initialized(&self) -> StoreCall<'_, bool> {
        boxed_call(ITEM_LIMIT, move || FlagStore::is_initialized(self))
    }

    fn replace_all<'a>(&'a self, items: &'a [StoredItem]) -> StoreCall<'a, ()> {
        boxed_call(BULK_LIMIT, move || FlagStore::replace_all(self, items))
    }

    fn get_many<'a>(&'a self, keys: &'a [StoreKey]) -> StoreCall<'a, Vec<Option<String>>> {
        boxed_call(BULK_LIMIT, async || {
            let found = FlagStore::get_many(self, keys).await?;
            match found.len() == keys.len() {
                true => Ok(found),
                false => Err("`get_many` must give one answer for each key".into()),
            }
        })
    }

    fn swap<'a>(&'a self, swaps: &'a [Swap]) -> StoreCall<'a, bool> {
        boxed_call(BULK_LIMIT, move || FlagStore::swap(self, swaps))
    }

    fn mark_initialized(&self) -> StoreCall<'_, ()> {
        boxed_call(BULK_LIMIT, move || FlagStore::mark_initialized(self))
    }

    fn can_hold(&self, kind: ItemKind, key: &str, json: &str) -> bool {
        contain::call(|| FlagStore::can_hold(self, kind, key, json)).unwrap_or(true)
    }

    fn prefix_in_use(&self) -> Option<String> {
        contain::call(|| FlagStore::prefix_in_use(self)).ok()?
    }

    fn probe(&self) -> StoreCall<'_, Option<Probe>> {
        boxed_call(ITEM_LIMIT, move || FlagStore::probe(self))
    }

    fn swap_record<'a>(&'a self, held: Option<&'a str>, record: &'a str) -> StoreCall<'a, bool> {
        boxed_call(ITEM_LIMIT, move || {
            FlagStore::swap_record(self, held, record)
        })
    }
}
