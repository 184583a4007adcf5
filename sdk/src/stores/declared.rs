//! Stores as a settings file has them.

use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::{BigSegments, PersistentStore};
use crate::declaring::{Given, InnerTable, naming_keys};
use crate::duration;
use crate::error::ConfigError;
use crate::secret::Secret;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of settings")]
struct DeclaredStore {
    mode: StoreMode,
    redis: Option<DeclaredRedis>,
    dynamodb: Option<DeclaredDynamoDb>,
    #[serde(default, with = "duration")]
    cache_time: Option<Duration>,
    #[serde(default, with = "duration")]
    lookup_timeout: Option<Duration>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoreMode {
    ReadOnly,
    ReadWrite,
}

/// `mode` is `"read_only"` or `"read_write"`, a table such as `redis` names the database, and the
/// other keys are the setters' names.
impl<'de> Deserialize<'de> for PersistentStore {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        naming_keys(deserializer)
    }
}

impl<'de> Deserialize<'de> for InnerTable<PersistentStore> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let it = DeclaredStore::deserialize(deserializer)?;
        let opened = open(it.redis, it.dynamodb, it.mode).map_err(D::Error::custom)?;
        let settings = opened
            .flags
            .given(it.cache_time, PersistentStore::cache_time)
            .given(it.lookup_timeout, PersistentStore::lookup_timeout);
        Ok(Self(settings))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of settings")]
struct DeclaredBigSegments {
    redis: Option<DeclaredRedis>,
    dynamodb: Option<DeclaredDynamoDb>,
    cache_size: Option<usize>,
    #[serde(with = "duration")]
    cache_time: Option<Duration>,
    #[serde(with = "duration")]
    poll_interval: Option<Duration>,
    #[serde(with = "duration")]
    stale_after: Option<Duration>,
    #[serde(with = "duration")]
    lookup_timeout: Option<Duration>,
}

/// A table such as `redis` names the database, and the other keys are the setters' names.
impl<'de> Deserialize<'de> for BigSegments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        naming_keys(deserializer)
    }
}

impl<'de> Deserialize<'de> for InnerTable<BigSegments> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let it = DeclaredBigSegments::deserialize(deserializer)?;
        let opened = open(it.redis, it.dynamodb, StoreMode::ReadOnly).map_err(D::Error::custom)?;
        let settings = opened
            .big_segments
            .given(it.cache_size, BigSegments::cache_size)
            .given(it.cache_time, BigSegments::cache_time)
            .given(it.poll_interval, BigSegments::poll_interval)
            .given(it.stale_after, BigSegments::stale_after)
            .given(it.lookup_timeout, BigSegments::lookup_timeout);
        Ok(Self(settings))
    }
}

/// A database in both of its uses. Neither connects until a client asks it something.
struct OpenedDatabase {
    flags: PersistentStore,
    big_segments: BigSegments,
}

#[cfg(any(feature = "redis", feature = "dynamodb"))]
impl OpenedDatabase {
    fn new(
        database: impl super::FlagStore + super::BigSegmentStore + Clone,
        location: String,
        mode: StoreMode,
    ) -> Self {
        let big_segments = BigSegments::new(database.clone());
        let mut flags = match mode {
            StoreMode::ReadOnly => PersistentStore::read_only(database),
            StoreMode::ReadWrite => PersistentStore::read_write(database),
        };
        flags.location = Some(location);
        Self {
            flags,
            big_segments,
        }
    }
}

fn open(
    redis: Option<DeclaredRedis>,
    dynamodb: Option<DeclaredDynamoDb>,
    mode: StoreMode,
) -> Result<OpenedDatabase, ConfigError> {
    match (redis, dynamodb) {
        (Some(redis), None) => redis.open(mode).map_err(|error| error.within("redis")),
        (None, Some(table)) => table.open(mode).map_err(|error| error.within("dynamodb")),
        (Some(_), Some(_)) => Err(ConfigError::new("give `redis` or `dynamodb`, not both")),
        (None, None) => Err(ConfigError::new(
            r#"no database is named; add one, as in redis = { url = "redis://localhost" }"#,
        )),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `url`")]
#[cfg_attr(not(feature = "redis"), expect(dead_code))]
struct DeclaredRedis {
    url: Secret,
    prefix: Option<String>,
    trust_only: Option<Secret>,
    client_certificate: Option<Secret>,
    client_key: Option<Secret>,
}

impl DeclaredRedis {
    #[cfg(feature = "redis")]
    fn open(self, mode: StoreMode) -> Result<OpenedDatabase, ConfigError> {
        let redis = super::Redis::new(self.url.text).map_err(|error| error.within("`url`"))?;
        let mut redis = redis.given(self.prefix, super::Redis::prefix);
        if let Some(pem) = self.trust_only {
            redis = redis.trust_only(pem.text)?;
        }
        match (self.client_certificate, self.client_key) {
            (Some(certificate), key) => {
                let key = key.unwrap_or_else(|| certificate.clone());
                redis = redis.client_certificate(certificate.text, key.text)?;
            }
            (None, Some(_)) => {
                return Err(ConfigError::new("`client_key` needs `client_certificate`"));
            }
            (None, None) => {}
        }
        let location = redis.location();
        Ok(OpenedDatabase::new(redis, location, mode))
    }

    #[cfg(not(feature = "redis"))]
    fn open(self, _: StoreMode) -> Result<OpenedDatabase, ConfigError> {
        Err(ConfigError::new("it needs flagkeel's `redis` feature"))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `table`")]
#[cfg_attr(not(feature = "dynamodb"), expect(dead_code))]
struct DeclaredDynamoDb {
    table: Secret,
    prefix: Option<String>,
    region: Option<String>,
    endpoint: Option<Secret>,
}

impl DeclaredDynamoDb {
    #[cfg(feature = "dynamodb")]
    fn open(self, mode: StoreMode) -> Result<OpenedDatabase, ConfigError> {
        use super::DynamoDb;

        let table = DynamoDb::new(self.table.text)?
            .given(self.prefix, DynamoDb::prefix)
            .given(self.region, DynamoDb::region)
            .given(self.endpoint.map(|url| url.text), DynamoDb::endpoint);
        let location = table.location();
        Ok(OpenedDatabase::new(table, location, mode))
    }

    #[cfg(not(feature = "dynamodb"))]
    fn open(self, _: StoreMode) -> Result<OpenedDatabase, ConfigError> {
        Err(ConfigError::new("it needs flagkeel's `dynamodb` feature"))
    }
}
