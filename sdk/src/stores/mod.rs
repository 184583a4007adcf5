//! Databases that flags, and the members of big segments, are kept in.
//!
//! A [`PersistentStore`] serves flags while no source has fresher ones, or for good if the
//! client has no sources. [`BigSegments`] looks up segments too large to send to every client.
//! Both take `Redis` or `DynamoDb`, each with the feature of its name, or a store of your own, which
//! [`check_flag_store`] can test.
//!
//! Stores run on a thread of their own. A read that needs a lookup waits for that thread, up to a
//! timeout, so it is right on any runtime; in async code,
//! [`for_context_async`](crate::Client::for_context_async) does the lookups without blocking.

mod big_segments;
mod cache_file;
mod conformance;
mod database;
mod declared;
#[cfg(feature = "dynamodb")]
mod dynamodb;
#[cfg(feature = "redis")]
mod redis;
mod report;
mod worker;
mod write_order;

pub(crate) use self::big_segments::{Asker, BigSegmentReader, Prefetched};
pub use self::big_segments::{BigSegmentStore, BigSegmentStoreStatus, BigSegments, Membership};
pub(crate) use self::cache_file::CacheFile;
pub use self::cache_file::read_cache_file;
pub use self::conformance::{BrokenRule, ConformanceError, check_flag_store};
#[cfg(test)]
pub(crate) use self::database::tests::{Health, MemoryStore};
pub use self::database::{FlagStore, ItemCounts, PersistentStore, Probe, StoredItem, Survey, Swap};
pub(crate) use self::database::{Reading, StoredFlags};
#[cfg(feature = "dynamodb")]
pub use self::dynamodb::DynamoDb;
#[cfg(feature = "redis")]
pub use self::redis::Redis;
pub(crate) use self::report::{Reporter, StoreReport};
pub(crate) use self::worker::{Lookups, StoreSettings, StoreWork};

/// Why a store failed. Its text reaches the status and the log, so it must hold no password.
pub type StoreError = Box<dyn std::error::Error + Send + Sync>;
