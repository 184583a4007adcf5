//! Flags and segments in Redis: a hash for each kind, and a key that marks a full set.

use ::redis::aio::MultiplexedConnection;
use ::redis::{RedisResult, cmd, pipe};

use super::Redis;
use super::connection::{BULK, QUICK};
use crate::model::ItemKind;
use crate::stores::{FlagStore, StoreError, StoredItem};

const KINDS: [ItemKind; 2] = [ItemKind::Flag, ItemKind::Segment];
const INITIALIZED: &str = "$inited";
/// How often a write is tried while other processes get in between.
const WRITE_ATTEMPTS: usize = 10;

impl FlagStore for Redis {
    async fn get(&self, kind: ItemKind, key: &str) -> Result<Option<String>, StoreError> {
        let (json,) = self.read(pipe().hget(self.hash(kind), key), QUICK).await?;
        Ok(json)
    }

    async fn get_all(&self) -> Result<Vec<StoredItem>, StoreError> {
        let [flags, segments] = KINDS.map(|kind| self.hash(kind));
        let hashes: Vec<Vec<(String, String)>> = self
            .read(pipe().atomic().hgetall(flags).hgetall(segments), BULK)
            .await?;
        let of_kind = |(kind, hash): (ItemKind, Vec<_>)| {
            hash.into_iter()
                .map(move |(key, json)| StoredItem { kind, key, json })
        };
        Ok(KINDS.into_iter().zip(hashes).flat_map(of_kind).collect())
    }

    // A dropped connection is not hidden here: it is how a writer learns of a restart.
    async fn is_initialized(&self) -> Result<bool, StoreError> {
        let (exists,) = self
            .read_once(pipe().exists(self.key(INITIALIZED)), QUICK)
            .await?;
        Ok(exists)
    }

    async fn replace_all(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        let mut transaction = pipe();
        transaction.atomic().del(&KINDS.map(|kind| self.hash(kind)));
        for item in items {
            transaction.hset(self.hash(item.kind), &item.key, &item.json);
        }
        transaction.set(self.key(INITIALIZED), "");
        Ok(self
            .write(async |connection| transaction.exec_async(connection).await)
            .await?)
    }

    async fn upsert(&self, items: &[StoredItem]) -> Result<(), StoreError> {
        for _ in 0..WRITE_ATTEMPTS {
            if self
                .write(async |connection| self.try_upsert(connection, items).await)
                .await?
            {
                return Ok(());
            }
        }
        Err("other processes kept changing the flags during a write".into())
    }
}

impl Redis {
    /// False if another process wrote between the reading of the versions and the write.
    async fn try_upsert(
        &self,
        connection: &mut MultiplexedConnection,
        items: &[StoredItem],
    ) -> RedisResult<bool> {
        let mut reads = pipe();
        reads
            .cmd("WATCH")
            .arg(&KINDS.map(|kind| self.hash(kind)))
            .ignore();
        for item in items {
            reads.hget(self.hash(item.kind), &item.key);
        }
        let held: Vec<Option<String>> = reads.query_async(connection).await?;

        let mut transaction = pipe();
        for (item, held) in items.iter().zip(held) {
            let held = held.map(|json| StoredItem {
                kind: item.kind,
                key: String::new(),
                json,
            });
            if held.is_none_or(|held| held.version() < item.version()) {
                transaction
                    .hset(self.hash(item.kind), &item.key, &item.json)
                    .ignore();
            }
        }
        if transaction.is_empty() {
            return cmd("UNWATCH").exec_async(connection).await.map(|()| true);
        }
        Ok(transaction
            .atomic()
            .query_async::<Option<()>>(connection)
            .await?
            .is_some())
    }

    fn hash(&self, kind: ItemKind) -> String {
        self.key(match kind {
            ItemKind::Flag => "features",
            ItemKind::Segment => "segments",
        })
    }
}
