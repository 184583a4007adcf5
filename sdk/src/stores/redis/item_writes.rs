//! Writing flags and segments: in one transaction where Redis can, and otherwise in stages.

use ::redis::{Arg, Cmd, ErrorKind, Pipeline, RedisResult, ServerErrorKind, Value, pipe};

use super::Redis;
use super::connection::is_refusal;
use super::layout::{INITIALIZED, KINDS, in_order};
use super::server_link::Link;
use crate::model::ItemKind::{self, Flag, Segment};
use crate::stores::database::version_in;
use crate::stores::write_order::WriteStage;
use crate::stores::{StoredItem, Swap};

/// How many stored items are in memory at once while they are compared.
const COMPARED_AT_ONCE: usize = 256;
/// How often a write is tried while other processes get in between.
const WRITE_ATTEMPTS: usize = 10;
/// The redis crate copies a request twice, and a connection keeps a buffer as large as its largest.
const BATCH_BYTES: usize = 128 * 1024;

#[derive(Clone, Copy)]
pub(super) enum ItemWrite<'a> {
    Upsert(&'a StoredItem),
    Swap(&'a Swap),
}

impl<'a> ItemWrite<'a> {
    fn id(self) -> (ItemKind, &'a str) {
        match self {
            Self::Upsert(item) => (item.kind, &item.key),
            Self::Swap(swap) => (swap.kind, &swap.key),
        }
    }

    fn json(self) -> Option<&'a str> {
        match self {
            Self::Upsert(item) => Some(&item.json),
            Self::Swap(swap) => swap.json.as_deref(),
        }
    }
}

impl Redis {
    /// Returns false, and makes no more writes, once a swap is outdated.
    pub(super) async fn write_items(&self, writes: Vec<ItemWrite<'_>>) -> RedisResult<bool> {
        if let Some(outcome) = self.unless_in_slots(self.write_together(&writes)).await {
            return outcome;
        }
        for stage in WriteStage::IN_ORDER {
            let mut part = writes.clone();
            part.retain(|write| WriteStage::of(write.id().0, write.json()) == stage);
            if !self.write_together(&part).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) async fn replace_items(&self, items: &[StoredItem]) -> RedisResult<()> {
        let mark = self.key(INITIALIZED);
        let at_once = self.overwrite(&KINDS, items.iter().collect(), Some(&mark));
        if let Some(outcome) = self.unless_in_slots(at_once).await {
            return outcome;
        }
        let (flags, segments): (Vec<_>, Vec<_>) = items.iter().partition(|it| it.kind == Flag);
        let mut live = segments.clone();
        live.retain(|it| WriteStage::of(it.kind, Some(&it.json)) == WriteStage::Segments);
        self.overwrite(&[], live, None).await?;
        self.overwrite(&[Flag], flags, None).await?;
        self.overwrite(&[Segment], segments, None).await?;
        self.set_mark().await
    }

    pub(super) async fn set_mark(&self) -> RedisResult<()> {
        let mark = self.key(INITIALIZED);
        self.overwrite(&[], Vec::new(), Some(&mark)).await
    }

    /// Makes a write that spans keys, unless they are in different slots. They may be so even
    /// behind one address, and Redis then refuses the write whole.
    async fn unless_in_slots<T>(
        &self,
        write: impl Future<Output = RedisResult<T>>,
    ) -> Option<RedisResult<T>> {
        if self.deployment.is_cluster() {
            return None;
        }
        match write.await {
            Err(error) if is_refusal(&error, ServerErrorKind::CrossSlot) => None,
            outcome => Some(outcome),
        }
    }

    /// In one transaction, empties some kinds, stores `items`, and sets the key `mark`.
    async fn overwrite(
        &self,
        emptied: &[ItemKind],
        items: Vec<&StoredItem>,
        mark: Option<&str>,
    ) -> RedisResult<()> {
        let kind = emptied.first().or(items.first().map(|item| &item.kind));
        let Some(key) = kind.map(|kind| self.hash(*kind)).or(mark.map(String::from)) else {
            return Ok(());
        };
        let items = &items;
        let attempt = |link| async move {
            let mut transaction = Transaction::on(link);
            if !emptied.is_empty() {
                transaction.queue(Cmd::del(self.hashes(emptied))).await?;
            }
            for StoredItem { kind, key, json } in items {
                let command = Cmd::hset(self.hash(*kind), key, json);
                transaction.queue(command).await?;
            }
            if let Some(mark) = mark {
                transaction.queue(Cmd::set(mark, "")).await?;
            }
            transaction.commit().await
        };
        self.transact(&key, attempt).await.map(drop)
    }

    async fn write_together(&self, writes: &[ItemWrite<'_>]) -> RedisResult<bool> {
        let mut kinds = KINDS.to_vec();
        kinds.retain(|kind| writes.iter().any(|write| write.id().0 == *kind));
        let watched = &self.hashes(&kinds);
        let Some(key) = watched.first() else {
            return Ok(true);
        };
        self.transact(key, |link| self.compare_and_write(link, watched, writes))
            .await
    }

    async fn compare_and_write(
        &self,
        mut link: Link,
        watched: &[String],
        writes: &[ItemWrite<'_>],
    ) -> RedisResult<WriteOutcome> {
        link.query::<()>(pipe().cmd("WATCH").arg(watched)).await?;
        let mut due = Vec::new();
        for writes in writes.chunks(COMPARED_AT_ONCE) {
            let ids: Vec<_> = writes.iter().map(|write| write.id()).collect();
            let found = in_order(&ids, link.query(&self.lookups(&ids)).await?);
            for (write, held) in writes.iter().zip(found) {
                match (write, held) {
                    (ItemWrite::Swap(swap), held) if held != swap.held => {
                        return unwatch(link, WriteOutcome::Outdated).await;
                    }
                    (ItemWrite::Upsert(item), Some(held))
                        if version_in(&held) >= item.version() => {}
                    _ => due.push(*write),
                }
            }
        }
        if due.is_empty() {
            return unwatch(link, WriteOutcome::Made).await;
        }
        let mut transaction = Transaction::on(link);
        for write in due {
            let (kind, key) = write.id();
            let command = match write.json() {
                Some(json) => Cmd::hset(self.hash(kind), key, json),
                None => Cmd::hdel(self.hash(kind), key),
            };
            transaction.queue(command).await?;
        }
        transaction.commit().await
    }

    /// Runs `attempt` where `key` is until it is not interrupted. Returns whether its write was made.
    pub(super) async fn transact<F: Future<Output = RedisResult<WriteOutcome>>>(
        &self,
        key: &str,
        attempt: impl Fn(Link) -> F + Copy,
    ) -> RedisResult<bool> {
        for _ in 0..WRITE_ATTEMPTS {
            match self.write(key, attempt).await? {
                WriteOutcome::Made => return Ok(true),
                WriteOutcome::Outdated => return Ok(false),
                WriteOutcome::Interrupted => {}
            }
        }
        let problem = "other processes kept changing the flags during a write";
        Err((ErrorKind::Client, problem).into())
    }
}

/// `MULTI` to `EXEC`, sent in batches. Redis forgets one whose connection is dropped halfway.
pub(super) struct Transaction {
    link: Link,
    batch: Pipeline,
    batch_bytes: usize,
}

impl Transaction {
    pub(super) fn on(link: Link) -> Self {
        let mut batch = pipe();
        batch.cmd("MULTI");
        Self {
            link,
            batch,
            batch_bytes: 0,
        }
    }

    pub(super) async fn queue(&mut self, command: Cmd) -> RedisResult<()> {
        if self.batch_bytes >= BATCH_BYTES {
            self.link.query::<()>(&self.batch).await?;
            self.batch.clear();
            self.batch_bytes = 0;
        }
        let size = |argument| match argument {
            Arg::Simple::<&[u8]>(bytes) => bytes.len(),
            _ => 0,
        };
        self.batch_bytes += command.args_iter().map(size).sum::<usize>();
        self.batch.add_command(command);
        Ok(())
    }

    pub(super) async fn commit(mut self) -> RedisResult<WriteOutcome> {
        let answers: Vec<Value> = self.link.query(self.batch.cmd("EXEC")).await?;
        Ok(match answers.last() {
            Some(Value::Nil) => WriteOutcome::Interrupted,
            _ => WriteOutcome::Made,
        })
    }
}

pub(super) enum WriteOutcome {
    Made,
    /// A key did not hold what the write expected.
    Outdated,
    /// Another process wrote to a watched key first.
    Interrupted,
}

/// Ends a `WATCH` that no transaction follows.
pub(super) async fn unwatch(mut link: Link, outcome: WriteOutcome) -> RedisResult<WriteOutcome> {
    link.query::<()>(pipe().cmd("UNWATCH")).await?;
    Ok(outcome)
}
