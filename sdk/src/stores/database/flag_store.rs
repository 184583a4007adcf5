//! What a database must do to keep flags.

use std::collections::BTreeMap;
use std::time::SystemTime;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::model::{ItemKind, ItemText};
use crate::stores::StoreError;

/// How many lookups the default [`FlagStore::get_many`] has under way at once.
const LOOKUPS_AT_ONCE: usize = 16;

/// A database that keeps flags and segments as JSON text.
///
/// A deleted item stays as a tombstone, `{"key":"k","version":9,"deleted":true}`, which a store
/// treats like any other item. The futures run on a tokio runtime and must not block.
///
/// Five methods make a working store. With [`survey`](Self::survey) and
/// [`swap_record`](Self::swap_record) too, its readers learn how old the flags are, notice a loss,
/// and fetch only what has changed.
pub trait FlagStore: Send + Sync + 'static {
    /// The JSON under a key.
    fn get(
        &self,
        kind: ItemKind,
        key: &str,
    ) -> impl Future<Output = Result<Option<String>, StoreError>> + Send;

    /// Every item, as of one moment if the database can do that.
    fn get_all(&self) -> impl Future<Output = Result<Vec<StoredItem>, StoreError>> + Send;

    /// Whether a full set has been written, by this process or another.
    fn is_initialized(&self) -> impl Future<Output = Result<bool, StoreError>> + Send;

    /// Replaces every item with `items`, and marks the store as initialized. The record stays.
    fn replace_all(
        &self,
        items: &[StoredItem],
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Writes each of `items` whose [version](StoredItem::version) is above that of the one
    /// stored. Other processes may be writing too.
    fn upsert(&self, items: &[StoredItem]) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Some items, and the cursor for the next ones unless they are the last. The first call has no
    /// cursor. An item may come twice, and one that is added or removed meanwhile need not come.
    ///
    /// The default gives every item at once, so comparing them takes memory for a second copy.
    fn scan(
        &self,
        cursor: Option<&str>,
    ) -> impl Future<Output = Result<(Vec<StoredItem>, Option<String>), StoreError>> + Send {
        let _ = cursor;
        async { Ok((self.get_all().await?, None)) }
    }

    /// The JSON under each of these keys, in their order. The default calls [`get`](Self::get).
    fn get_many(
        &self,
        keys: &[(ItemKind, String)],
    ) -> impl Future<Output = Result<Vec<Option<String>>, StoreError>> + Send {
        let lookups: Vec<_> = keys
            .iter()
            .map(|(kind, key)| self.get(*kind, key))
            .collect();
        stream::iter(lookups)
            .buffered(LOOKUPS_AT_ONCE)
            .try_collect()
    }

    /// Makes each swap whose key still has the text that was read, whatever the versions are.
    /// Returns false if any key had not; the other swaps may then have been made or not.
    ///
    /// The default calls [`upsert`](Self::upsert) if every swap raises a version. Otherwise it
    /// reads and replaces everything, and can lose what another process writes in between.
    fn swap(&self, swaps: &[Swap]) -> impl Future<Output = Result<bool, StoreError>> + Send {
        async move {
            if let Some(items) = swaps
                .iter()
                .map(Swap::as_upsert)
                .collect::<Option<Vec<_>>>()
            {
                return self.upsert(&items).await.map(|()| true);
            }
            let Some(items) = swapped(self.get_all().await?, swaps) else {
                return Ok(false);
            };
            self.replace_all(&items).await.map(|()| true)
        }
    }

    /// Marks the store as initialized again, and leaves its items alone. The default reads and
    /// replaces everything, and can lose what another process writes in between.
    fn mark_initialized(&self) -> impl Future<Output = Result<(), StoreError>> + Send {
        async { self.replace_all(&self.get_all().await?).await }
    }

    /// How the store stands, in one small request. The default, `None`, says that it keeps no
    /// record.
    fn survey(&self) -> impl Future<Output = Result<Option<Survey>, StoreError>> + Send {
        async { Ok(None) }
    }

    /// Sets the record if it is still `held`, as one step, and returns whether it was. The record
    /// is a text of at most 32 KiB that writers keep beside the items.
    ///
    /// It is called only if [`survey`](Self::survey) gives `Some`.
    fn swap_record(
        &self,
        held: Option<&str>,
        record: &str,
    ) -> impl Future<Output = Result<bool, StoreError>> + Send {
        let _ = (held, record);
        async { Err("a store that implements `survey` must implement `swap_record` too".into()) }
    }

    /// A [`survey`](Self::survey), and whatever else the database can tell in the same request.
    fn probe(&self) -> impl Future<Output = Result<Option<Probe>, StoreError>> + Send {
        async { Ok(self.survey().await?.map(Probe::from)) }
    }

    /// Whether the database has room for this item. In place of one that is too large, a writer
    /// stores a small item that cannot be decoded, so that no reader goes on with an old copy.
    fn can_hold(&self, kind: ItemKind, key: &str, json: &str) -> bool {
        let _ = (kind, key, json);
        true
    }

    /// What tells this environment's items from others in the database. It is named in the error
    /// for a store with no flags, since it may be misspelt.
    fn prefix_in_use(&self) -> Option<String> {
        None
    }
}

/// The version that an item's JSON has, or 0.
pub(in crate::stores) fn version_in(json: &str) -> u64 {
    ItemText::parse(ItemKind::Flag, "", json).map_or(0, |item| item.version)
}

/// `items` after `swaps`, or `None` if any of them no longer applies.
fn swapped(items: Vec<StoredItem>, swaps: &[Swap]) -> Option<Vec<StoredItem>> {
    let keyed = |item: StoredItem| ((item.kind, item.key), item.json);
    let mut items: BTreeMap<_, _> = items.into_iter().map(keyed).collect();
    for swap in swaps {
        let id = (swap.kind, swap.key.clone());
        if items.remove(&id) != swap.held {
            return None;
        }
        items.extend(swap.json.clone().map(|json| (id, json)));
    }
    let item = |((kind, key), json)| StoredItem { kind, key, json };
    Some(items.into_iter().map(item).collect())
}

/// A flag, a segment or a tombstone, as a store keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredItem {
    /// Flag or segment.
    pub kind: ItemKind,
    /// Its key.
    pub key: String,
    /// Its wire format, as it was received.
    pub json: String,
}

impl StoredItem {
    /// The version that its JSON has, or 0.
    pub fn version(&self) -> u64 {
        version_in(&self.json)
    }
}

/// A change to one key, to be made only if nobody else has changed it. See [`FlagStore::swap`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Swap {
    /// Flag or segment.
    pub kind: ItemKind,
    /// Its key.
    pub key: String,
    /// The JSON that was read under the key, or `None` if there was none.
    pub held: Option<String>,
    /// The JSON to put there, or `None` to remove the key.
    pub json: Option<String>,
}

impl Swap {
    fn as_upsert(&self) -> Option<StoredItem> {
        let item = StoredItem {
            kind: self.kind,
            key: self.key.clone(),
            json: self.json.clone()?,
        };
        let is_below = |held: &str| version_in(held) < item.version();
        self.held.as_deref().is_none_or(is_below).then_some(item)
    }
}

/// How a store stands. See [`FlagStore::survey`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// What [`FlagStore::is_initialized`] would say.
    pub is_initialized: bool,
    /// The text that [`FlagStore::swap_record`] last set.
    pub record: Option<String>,
    /// How many items there are, tombstones too. `None` if the database cannot count them cheaply.
    pub counts: Option<ItemCounts>,
}

/// All that one small request tells of a store. See [`FlagStore::probe`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// What [`FlagStore::survey`] would say.
    pub survey: Survey,
    /// A number that two probes through one value have in common only if no item was written or
    /// removed between them, by any process. Readers then need not look at the items.
    pub revision: Option<u64>,
    /// The time by the database's clock, which dates the flags even if a writer's clock is wrong.
    pub time: Option<SystemTime>,
}

impl From<Survey> for Probe {
    fn from(survey: Survey) -> Self {
        Self {
            survey,
            ..Self::default()
        }
    }
}

/// A number of flags and a number of segments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ItemCounts {
    /// How many flags.
    pub flags: u64,
    /// How many segments.
    pub segments: u64,
}
