//! A store as the client calls it.

use futures_util::future::BoxFuture;

use super::census::StoreKey;
use super::{FlagStore, StoredItem, Survey, Swap};
use crate::error::SourceError;
use crate::model::ItemKind;
use crate::stores::worker::{BULK_LIMIT, ITEM_LIMIT, guarded};

type StoreCall<'a, T> = BoxFuture<'a, Result<T, SourceError>>;

/// [`FlagStore`] as a trait object, with each call bounded in time and its panics contained.
pub(super) trait DynFlagStore: Send + Sync {
    fn get<'a>(&'a self, kind: ItemKind, key: &'a str) -> StoreCall<'a, Option<String>>;
    fn get_all(&self) -> StoreCall<'_, Vec<StoredItem>>;
    fn is_initialized(&self) -> StoreCall<'_, bool>;
    fn replace_all<'a>(&'a self, items: &'a [StoredItem]) -> StoreCall<'a, ()>;
    fn get_many<'a>(&'a self, keys: &'a [StoreKey]) -> StoreCall<'a, Vec<Option<String>>>;
    fn swap<'a>(&'a self, swaps: &'a [Swap]) -> StoreCall<'a, bool>;
    fn survey(&self) -> StoreCall<'_, Option<Survey>>;
    fn swap_record<'a>(&'a self, held: Option<&'a str>, record: &'a str) -> StoreCall<'a, bool>;
}

impl<S: FlagStore> DynFlagStore for S {
    fn get<'a>(&'a self, kind: ItemKind, key: &'a str) -> StoreCall<'a, Option<String>> {
        Box::pin(guarded(ITEM_LIMIT, async move {
            FlagStore::get(self, kind, key).await
        }))
    }

    fn get_all(&self) -> StoreCall<'_, Vec<StoredItem>> {
        Box::pin(guarded(BULK_LIMIT, async {
            FlagStore::get_all(self).await
        }))
    }

    fn is_initialized(&self) -> StoreCall<'_, bool> {
        Box::pin(guarded(ITEM_LIMIT, async {
            FlagStore::is_initialized(self).await
        }))
    }

    fn replace_all<'a>(&'a self, items: &'a [StoredItem]) -> StoreCall<'a, ()> {
        Box::pin(guarded(BULK_LIMIT, async {
            FlagStore::replace_all(self, items).await
        }))
    }

    fn get_many<'a>(&'a self, keys: &'a [StoreKey]) -> StoreCall<'a, Vec<Option<String>>> {
        Box::pin(guarded(BULK_LIMIT, async {
            let found = FlagStore::get_many(self, keys).await?;
            match found.len() == keys.len() {
                true => Ok(found),
                false => Err("`get_many` must give one answer for each key".into()),
            }
        }))
    }

    fn swap<'a>(&'a self, swaps: &'a [Swap]) -> StoreCall<'a, bool> {
        Box::pin(guarded(BULK_LIMIT, async {
            FlagStore::swap(self, swaps).await
        }))
    }

    fn survey(&self) -> StoreCall<'_, Option<Survey>> {
        Box::pin(guarded(ITEM_LIMIT, async { FlagStore::survey(self).await }))
    }

    fn swap_record<'a>(&'a self, held: Option<&'a str>, record: &'a str) -> StoreCall<'a, bool> {
        Box::pin(guarded(ITEM_LIMIT, async move {
            FlagStore::swap_record(self, held, record).await
        }))
    }
}
