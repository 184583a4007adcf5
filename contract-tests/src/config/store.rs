//! The persistent store.

use std::time::Duration;

use flagkeel::stores::{PersistentStore, Redis};
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::with::With;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoreConfig {
    persistent_data_store: Option<Persistent>,
}

#[derive(Deserialize)]
struct Persistent {
    store: Database,
    cache: Cache,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Database {
    Redis { dsn: String, prefix: Option<String> },
}

#[derive(Deserialize)]
#[serde(tag = "mode", rename_all = "lowercase")]
enum Cache {
    Off,
    Ttl {
        #[serde(rename = "ttl")]
        seconds: u64,
    },
    Infinite,
}

impl StoreConfig {
    pub(super) fn into_store(self, mode: Option<u8>) -> Result<Option<PersistentStore>> {
        let Some(Persistent { store, cache }) = self.persistent_data_store else {
            return Ok(None);
        };
        let Database::Redis { dsn, prefix } = store;
        let redis = Redis::new(dsn).map_err(Error::bad_request)?;
        let redis = redis.with(prefix, Redis::prefix);
        let store = match mode {
            None | Some(0) => PersistentStore::read_only(redis),
            Some(1) => PersistentStore::read_write(redis),
            Some(_) => return Err(Error::bad_request("`storeMode` is neither 0 nor 1")),
        };
        Ok(Some(store.cache_time(match cache {
            Cache::Off => Duration::ZERO,
            Cache::Ttl { seconds } => Duration::from_secs(seconds),
            Cache::Infinite => Duration::MAX,
        })))
    }
}
