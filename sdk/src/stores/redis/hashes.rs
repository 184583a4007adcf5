//! Flags and segments in Redis: a hash for each kind, and a key that marks a full set.

use ::redis::{Pipeline, pipe};

use super::Redis;
use super::server_link::{BULK, QUICK};
use crate::model::ItemKind;
use crate::stores::lead::version_in;
use crate::stores::{FlagStore, ItemCounts, StoreError, StoredItem, Survey, Swap};

const KINDS: [ItemKind; 2] = [ItemKind::Flag, ItemKind::Segment];
const INITIALIZED: &str = "$inited";
const RECORD: &str = "$flagkeel";

impl FlagStore for Redis {
    async fn get(&self, kind: ItemKind, key: &str) -> Result<Option<String>, StoreError> {
        let (json,) = self.read(pipe().hget(self.hash(kind), key), QUICK).await?;
        Ok(json)
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        let [flags, segments] = KINDS.map(|kind| self.hash(kind));
        let hashes: Vec<Vec<(String, String)>> = self
            .read(pipe().hgetall(flags).hgetall(segments), BULK)
            .await?;
        let items = |(kind, hash): (ItemKind, Vec<_>)| {
            hash.into_iter()
                .map(move |(key, json)| StoredItem { kind, key, json })
        };
        Ok(KINDS.into_iter().zip(hashes).flat_map(items).collect())
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        let (exists,) = self
            .read(pipe().exists(self.key(INITIALIZED)), QUICK)
            .await?;
        Ok(exists)
    }

    async fn replace_all(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        let initialized = self.key(INITIALIZED);
        for kinds in self.write_groups() {
            let mut writes = pipe();
            writes.atomic().del(self.hashes(kinds));
            for item in items.iter().filter(|item| kinds.contains(&item.kind)) {
                writes.hset(self.hash(item.kind), &item.key, &item.json);
            }
            if !self.deployment.is_cluster() {
                writes.set(&initialized, "");
            }
            self.execute(&self.hash(kinds[0]), &writes).await?;
        }
        if self.deployment.is_cluster() {
            self.execute(&initialized, pipe().set(&initialized, ""))
                .await?;
        }
        Ok(())
    }

    async fn upsert(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        self.change(
            items,
            |item| (item.kind, &item.key),
            |item, held, writes| {
                if held.is_none_or(|held| version_in(&held) < item.version()) {
                    writes.hset(self.hash(item.kind), &item.key, &item.json);
                }
                true
            },
        )
        .await?;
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
        self.change(
            swaps,
            |swap| (swap.kind, &swap.key),
            |swap, held, writes| {
                match &swap.json {
                    Some(json) => writes.hset(self.hash(swap.kind), &swap.key, json),
                    None => writes.hdel(self.hash(swap.kind), &swap.key),
                };
                held == swap.held
            },
        )
        .await
    }

    async fn survey(&self) -> Result<Option<Survey>, StoreError> {
        let [flags, segments] = KINDS.map(|kind| self.hash(kind));
        let mut questions = pipe();
        // The record first: what is counted after it is no older than it.
        questions.get(self.key(RECORD));
        questions.exists(self.key(INITIALIZED));
        questions.hlen(flags).hlen(segments);
        let (record, is_initialized, flags, segments) = self.read(&questions, QUICK).await?;
        Ok(Some(Survey {
            is_initialized,
            record,
            counts: Some(ItemCounts { flags, segments }),
        }))
    }

    async fn swap_record(&self, held: Option<&str>, record: &str) -> Result<bool, StoreError> {
        let key = [self.key(RECORD)];
        self.transact(&key, pipe().get(&key[0]), |(found,): (Option<String>,)| {
            (found.as_deref() == held).then(|| pipe().set(&key[0], record).clone())
        })
        .await
    }
}

impl Redis {
    /// The kinds that one transaction can write. A cluster may keep them on different nodes.
    fn write_groups(&self) -> &'static [&'static [ItemKind]] {
        match self.deployment.is_cluster() {
            true => &[&[ItemKind::Segment], &[ItemKind::Flag]],
            false => &[&KINDS],
        }
    }

    /// Shows `decide` each change with the text now under its key, and makes the writes that it
    /// adds. Returns false, and makes no more, once it does.
    async fn change<C: Sync>(
        &self,
        changes: &[C],
        key_of: impl Fn(&C) -> (ItemKind, &str) + Sync,
        decide: impl Fn(&C, Option<String>, &mut Pipeline) -> bool + Sync,
    ) -> Result<bool, StoreError> {
        for kinds in self.write_groups() {
            let is_in_group = |change: &&C| kinds.contains(&key_of(change).0);
            let changes: Vec<_> = changes.iter().filter(is_in_group).collect();
            let keys: Vec<_> = changes.iter().map(|change| key_of(change)).collect();
            let decide_all = |found| {
                let mut writes = pipe();
                let mut pairs = changes.iter().zip(in_order(&keys, found));
                let may_go_on = pairs.all(|(change, held)| decide(change, held, &mut writes));
                may_go_on.then_some(writes)
            };
            let (watched, lookups) = (self.hashes(kinds), self.lookups(&keys));
            if !keys.is_empty() && !self.transact(&watched, &lookups, decide_all).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// One command for each kind that has keys.
    fn lookups(&self, keys: &[(ItemKind, &str)]) -> Pipeline {
        let mut lookups = pipe();
        for kind in KINDS {
            let fields: Vec<_> = of_kind(keys, kind).collect();
            if !fields.is_empty() {
                lookups.cmd("HMGET").arg(self.hash(kind)).arg(fields);
            }
        }
        lookups
    }

    fn hashes(&self, kinds: &[ItemKind]) -> Vec<String> {
        kinds.iter().map(|kind| self.hash(*kind)).collect()
    }

    fn hash(&self, kind: ItemKind) -> String {
        self.key(match kind {
            ItemKind::Flag => "features",
            ItemKind::Segment => "segments",
        })
    }
}

fn of_kind<'a>(keys: &[(ItemKind, &'a str)], kind: ItemKind) -> impl Iterator<Item = &'a str> {
    keys.iter().filter(move |id| id.0 == kind).map(|id| id.1)
}

/// The answers to [`Redis::lookups`], in the order of `keys`.
fn in_order(keys: &[(ItemKind, &str)], found: Vec<Vec<Option<String>>>) -> Vec<Option<String>> {
    let flag_count = of_kind(keys, ItemKind::Flag).count();
    let mut segments = found.into_iter().flatten();
    let mut flags = Vec::from_iter(segments.by_ref().take(flag_count)).into_iter();
    let answer = |(kind, _): &(ItemKind, &str)| match kind {
        ItemKind::Flag => flags.next().flatten(),
        ItemKind::Segment => segments.next().flatten(),
    };
    keys.iter().map(answer).collect()
}
