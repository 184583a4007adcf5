//! Writes to Redis that no other process gets in between.

use ::redis::{FromRedisValue, Pipeline, RedisResult, pipe};

use super::Redis;
use super::server_link::Link;
use crate::stores::StoreError;

/// How often a write is tried while other processes get in between.
const WRITE_ATTEMPTS: usize = 10;

impl Redis {
    /// Makes writes that depend on nothing, where `key` is.
    pub(super) async fn execute(&self, key: &str, writes: &Pipeline) -> RedisResult<()> {
        self.write(key, |mut link| async move { link.query(writes).await })
            .await
    }

    /// Makes the writes that `decide` gives for the answers to `lookups`, with no write to the
    /// `watched` keys in between. Returns false if it gives `None`.
    pub(super) async fn transact<T: FromRedisValue>(
        &self,
        watched: &[String],
        lookups: &Pipeline,
        decide: impl Fn(T) -> Option<Pipeline> + Sync,
    ) -> Result<bool, StoreError> {
        let key = watched.first().map_or("", String::as_str);
        for _ in 0..WRITE_ATTEMPTS {
            let attempt = self.write(key, |link| try_once(link, watched, lookups, &decide));
            if let Some(was_decided) = attempt.await? {
                return Ok(was_decided);
            }
        }
        Err("other processes kept changing the flags during a write".into())
    }
}

/// `None` if another process wrote between the lookups and the writes.
async fn try_once<T: FromRedisValue>(
    mut link: Link,
    watched: &[String],
    lookups: &Pipeline,
    decide: &(impl Fn(T) -> Option<Pipeline> + Sync),
) -> RedisResult<Option<bool>> {
    link.query::<()>(pipe().cmd("WATCH").arg(watched)).await?;
    let decision = decide(link.query(lookups).await?);
    match decision {
        Some(mut writes) if !writes.is_empty() => {
            let done: Option<()> = link.query(writes.atomic()).await?;
            Ok(done.map(|()| true))
        }
        decision => {
            link.query::<()>(pipe().cmd("UNWATCH")).await?;
            Ok(Some(decision.is_some()))
        }
    }
}
