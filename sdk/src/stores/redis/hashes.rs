//! Flags and segments in Redis: a hash for each kind, and a key that marks a full set.

use ::redis::{Cmd, Pipeline, pipe};

use super::Redis;
use super::item_writes::ItemWrite;
use super::server_link::{BULK, Link, QUICK};
use super::stored_text::StoredText;
use super::transaction::{Transaction, WriteOutcome, unwatch};
use crate::model::ItemKind;
use crate::stores::{FlagStore, Probe, StoreError, StoredItem, Survey, Swap};

pub(super) const KINDS: [ItemKind; 2] = [ItemKind::Flag, ItemKind::Segment];
pub(super) const INITIALIZED: &str = "$inited";
pub(super) const RECORD: &str = "$flagkeel";
/// Where a scan begins, and how many items it asks for. Later counts follow from the items' sizes.
const FIRST_FLAGS: &str = "0 200";
const FIRST_SEGMENTS: &str = "+0 40";
/// About how much one step of a scan brings.
const SCAN_BYTES: usize = 2 << 20;
const FEWEST_SCANNED: usize = 10;
const MOST_SCANNED: usize = 10_000;

impl FlagStore for Redis {
    async fn get(&self, kind: ItemKind, key: &str) -> Result<Option<String>, StoreError> {
        let (json,): (Option<StoredText>,) =
            self.read(pipe().hget(self.hash(kind), key), QUICK).await?;
        Ok(json.map(String::from))
    }

    /// A read-only account may not use `MULTI`, so a write can fall between the two hashes.
    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        let [flags, segments] = KINDS.map(|kind| self.hash(kind));
        let hashes: Vec<Vec<(StoredText, StoredText)>> = self
            .read(pipe().hgetall(flags).hgetall(segments), BULK)
            .await?;
        let mut items = Vec::with_capacity(hashes.iter().map(Vec::len).sum());
        for (kind, hash) in KINDS.into_iter().zip(hashes) {
            items.extend(items_in(kind, hash));
        }
        Ok(items)
    }

    /// The cursor is Redis's own and a count of items, after a `+` once the flags are done.
    async fn scan(
        &self,
        cursor: Option<&str>,
    ) -> Result<(Vec<StoredItem>, Option<String>), StoreError> {
        let cursor = cursor.unwrap_or(FIRST_FLAGS);
        let (kind, sign, cursor) = match cursor.strip_prefix('+') {
            Some(cursor) => (ItemKind::Segment, "+", cursor),
            None => (ItemKind::Flag, "", cursor),
        };
        let (place, count) = cursor.split_once(' ').unwrap_or_default();
        let mut request = pipe();
        request.cmd("HSCAN").arg(self.hash(kind)).arg(place);
        request.arg("COUNT").arg(count);
        let ((place, fields),): ((String, _),) = self.read(&request, BULK).await?;
        let items = Vec::from_iter(items_in(kind, fields));
        let bytes: usize = items
            .iter()
            .map(|item| item.key.len() + item.json.len())
            .sum();
        let count = (SCAN_BYTES.saturating_mul(items.len()) / bytes.max(1))
            .clamp(FEWEST_SCANNED, MOST_SCANNED);
        let next = match (kind, &*place) {
            (ItemKind::Flag, "0") => Some(FIRST_SEGMENTS.into()),
            (ItemKind::Segment, "0") => None,
            _ => Some(format!("{sign}{place} {count}")),
        };
        Ok((items, next))
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        let (exists,) = self
            .read(pipe().exists(self.key(INITIALIZED)), QUICK)
            .await?;
        Ok(exists)
    }

    async fn replace_all(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        Ok(self.replace_items(items).await?)
    }

    async fn upsert(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        let writes = items.iter().map(ItemWrite::Upsert).collect();
        self.write_items(writes).await?;
        Ok(())
    }

    async fn get_many(
        &self,
        keys: &[(ItemKind, String)],
    ) -> Result<Vec<Option<String>>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let keys: Vec<_> = keys.iter().map(|(kind, key)| (*kind, &**key)).collect();
        let found = self.read(&self.lookups(&keys), BULK).await?;
        Ok(in_order(&keys, found))
    }

    async fn swap(&self, swaps: &[Swap]) -> Result<bool, StoreError> {
        let writes = swaps.iter().map(ItemWrite::Swap).collect();
        Ok(self.write_items(writes).await?)
    }

    async fn mark_initialized(&self) -> Result<(), StoreError> {
        Ok(self.set_mark().await?)
    }

    async fn survey(&self) -> Result<Option<Survey>, StoreError> {
        Ok(Some(self.read_survey().await?))
    }

    fn prefix_in_use(&self) -> Option<String> {
        Some(self.prefix.to_string())
    }

    async fn swap_record(&self, held: Option<&str>, record: &str) -> Result<bool, StoreError> {
        self.ensure_clock().await;
        let key = &self.key(RECORD);
        let attempt = |mut link: Link| async move {
            link.query::<()>(pipe().cmd("WATCH").arg(key)).await?;
            let (found,): (Option<StoredText>,) = link.query(pipe().get(key)).await?;
            if found.map(String::from).as_deref() != held {
                return unwatch(link, WriteOutcome::Outdated).await;
            }
            let mut transaction = Transaction::on(link);
            transaction.queue(Cmd::set(key, record)).await?;
            transaction.commit().await
        };
        Ok(self.transact(key, attempt).await?)
    }

    async fn probe(&self) -> Result<Option<Probe>, StoreError> {
        Ok(Some(self.read_probe().await?))
    }
}

impl Redis {
    /// One command for each kind that has keys.
    pub(super) fn lookups(&self, keys: &[(ItemKind, &str)]) -> Pipeline {
        let mut lookups = pipe();
        for kind in KINDS {
            let fields: Vec<_> = of_kind(keys, kind).collect();
            if !fields.is_empty() {
                lookups.cmd("HMGET").arg(self.hash(kind)).arg(fields);
            }
        }
        lookups
    }

    pub(super) fn hashes(&self, kinds: &[ItemKind]) -> Vec<String> {
        kinds.iter().map(|kind| self.hash(*kind)).collect()
    }

    pub(super) fn hash(&self, kind: ItemKind) -> String {
        self.key(match kind {
            ItemKind::Flag => "features",
            ItemKind::Segment => "segments",
        })
    }
}

fn items_in(
    kind: ItemKind,
    fields: Vec<(StoredText, StoredText)>,
) -> impl Iterator<Item = StoredItem> {
    fields.into_iter().filter_map(move |(key, json)| {
        let (key, json) = (key.exact()?, json.into());
        Some(StoredItem { kind, key, json })
    })
}

fn of_kind<'a>(keys: &[(ItemKind, &'a str)], kind: ItemKind) -> impl Iterator<Item = &'a str> {
    keys.iter().filter(move |id| id.0 == kind).map(|id| id.1)
}

/// The answers to [`Redis::lookups`], in the order of `keys`.
pub(super) fn in_order(
    keys: &[(ItemKind, &str)],
    found: Vec<Vec<Option<StoredText>>>,
) -> Vec<Option<String>> {
    let flag_count = of_kind(keys, ItemKind::Flag).count();
    let mut segments = found.into_iter().flatten();
    let mut flags = Vec::from_iter(segments.by_ref().take(flag_count)).into_iter();
    let answer = |(kind, _): &(ItemKind, &str)| match kind {
        ItemKind::Flag => flags.next().flatten(),
        ItemKind::Segment => segments.next().flatten(),
    };
    keys.iter()
        .map(answer)
        .map(|text| text.map(String::from))
        .collect()
}
