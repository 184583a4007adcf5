//! Flags and segments in Redis: a hash for each kind, and a key that marks a full set.

use ::redis::aio::MultiplexedConnection;
use ::redis::{Pipeline, RedisResult, cmd, pipe};

use super::Redis;
use super::connection::{BULK, QUICK};
use crate::model::ItemKind;
use crate::stores::lead::version_in;
use crate::stores::{FlagStore, ItemCounts, StoreError, StoredItem, Survey, Swap};

const KINDS: [ItemKind; 2] = [ItemKind::Flag, ItemKind::Segment];
const INITIALIZED: &str = "$inited";
const RECORD: &str = "$flagkeel";
/// How often a write is tried while other processes get in between.
const WRITE_ATTEMPTS: usize = 10;

impl FlagStore for Redis {
    async fn get(&self, kind: ItemKind, key: &str) -> Result<Option<String>, StoreError> {
        let (json,) = self.read(pipe().hget(self.hash(kind), key), QUICK).await?;
        Ok(json)
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        let [flags, segments] = self.hashes();
        let hashes: Vec<Vec<(String, String)>> = self
            .read(pipe().hgetall(flags).hgetall(segments), BULK)
            .await?;
        let of_kind = |(kind, hash): (ItemKind, Vec<_>)| {
            hash.into_iter()
                .map(move |(key, json)| StoredItem { kind, key, json })
        };
        Ok(KINDS.into_iter().zip(hashes).flat_map(of_kind).collect())
    }

    async fn is_initialized(&self) -> Result<bool, StoreError> {
        let (exists,) = self
            .read(pipe().exists(self.key(INITIALIZED)), QUICK)
            .await?;
        Ok(exists)
    }

    async fn replace_all(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        let mut transaction = pipe();
        transaction.atomic().del(&self.hashes());
        for item in items {
            transaction.hset(self.hash(item.kind), &item.key, &item.json);
        }
        transaction.set(self.key(INITIALIZED), "");
        Ok(self
            .write(async |connection| transaction.exec_async(connection).await)
            .await?)
    }

    async fn upsert(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        let lookups = self.lookups(items.iter().map(|item| (item.kind, &*item.key)));
        self.transact(&self.hashes(), &lookups, |held| {
            let mut writes = pipe();
            for (item, held) in items.iter().zip(held) {
                if held.is_none_or(|held| version_in(&held) < item.version()) {
                    writes.hset(self.hash(item.kind), &item.key, &item.json);
                }
            }
            Some(writes)
        })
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
        let lookups = self.lookups(keys.iter().map(|(kind, key)| (*kind, &**key)));
        Ok(self.read(&lookups, BULK).await?)
    }

    async fn swap(&self, swaps: &[Swap]) -> Result<bool, StoreError> {
        let lookups = self.lookups(swaps.iter().map(|swap| (swap.kind, &*swap.key)));
        self.transact(&self.hashes(), &lookups, |held| {
            let mut writes = pipe();
            for swap in swaps {
                match &swap.json {
                    Some(json) => writes.hset(self.hash(swap.kind), &swap.key, json),
                    None => writes.hdel(self.hash(swap.kind), &swap.key),
                };
            }
            let expected = swaps.iter().map(|swap| &swap.held);
            expected.eq(&held).then_some(writes)
        })
        .await
    }

    async fn survey(&self) -> Result<Option<Survey>, StoreError> {
        let [flags, segments] = self.hashes();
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
        self.transact(&key, pipe().get(&key[0]), |found| {
            let is_unchanged = found.iter().map(Option::as_deref).eq([held]);
            is_unchanged.then(|| pipe().set(&key[0], record).clone())
        })
        .await
    }
}

impl Redis {
    /// Makes the writes that `decide` gives for the answers to `lookups`, with no write to the
    /// `watched` keys in between. Returns false if it gives `None`.
    async fn transact(
        &self,
        watched: &[String],
        lookups: &Pipeline,
        decide: impl Fn(Vec<Option<String>>) -> Option<Pipeline> + Sync,
    ) -> Result<bool, StoreError> {
        if lookups.is_empty() {
            return Ok(true);
        }
        for _ in 0..WRITE_ATTEMPTS {
            let attempt = self.write(async |link| try_once(link, watched, lookups, &decide).await);
            if let Some(was_decided) = attempt.await? {
                return Ok(was_decided);
            }
        }
        Err("other processes kept changing the flags during a write".into())
    }

    fn lookups<'a>(&self, keys: impl Iterator<Item = (ItemKind, &'a str)>) -> Pipeline {
        let mut lookups = pipe();
        for (kind, key) in keys {
            lookups.hget(self.hash(kind), key);
        }
        lookups
    }

    fn hashes(&self) -> [String; 2] {
        KINDS.map(|kind| self.hash(kind))
    }

    fn hash(&self, kind: ItemKind) -> String {
        self.key(match kind {
            ItemKind::Flag => "features",
            ItemKind::Segment => "segments",
        })
    }
}

/// `None` if another process wrote between the lookups and the writes.
async fn try_once(
    connection: &mut MultiplexedConnection,
    watched: &[String],
    lookups: &Pipeline,
    decide: &(impl Fn(Vec<Option<String>>) -> Option<Pipeline> + Sync),
) -> RedisResult<Option<bool>> {
    cmd("WATCH").arg(watched).exec_async(connection).await?;
    match decide(lookups.query_async(connection).await?) {
        Some(mut writes) if !writes.is_empty() => {
            let done: Option<()> = writes.atomic().query_async(connection).await?;
            Ok(done.map(|()| true))
        }
        decision => {
            cmd("UNWATCH").exec_async(connection).await?;
            Ok(Some(decision.is_some()))
        }
    }
}
