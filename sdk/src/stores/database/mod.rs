//! Persistent stores of flags and segments, which any number of processes share.
//!
//! - A reader holds one whole set, and moves only to a state that the store really had.
//! - A loss is no deletion: the reader keeps its copies, and says so.
//! - Every write is a compare-and-swap. It lowers a version only if the writer saw that fall.
//! - A writer that cannot show its flags to be the newer raises versions, refills a lost kind, and
//!   does nothing else.
//! - Writers keep a record beside the items, by which readers date them and fetch what has changed.

mod backoff;
mod flag_store;
mod guarded_store;
mod reader;
mod record;
#[cfg(test)]
pub(crate) mod tests;
mod view;
mod writer;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

#[cfg(any(feature = "redis", feature = "dynamodb"))]
pub(super) use self::flag_store::version_in;
pub use self::flag_store::{FlagStore, ItemCounts, Probe, StoredItem, Survey, Swap};
use self::guarded_store::DynFlagStore;
pub(crate) use self::reader::{Reading, StoredFlags};
pub(super) use self::writer::Writer;
use super::worker::DEFAULT_LOOKUP_TIMEOUT;
use crate::callback::Callback;
use crate::duration::FOREVER;

/// How a client uses a [`FlagStore`].
///
/// With sources, stored flags are served while no source's are fresher, provided that the store
/// has been initialized. With [no sources](crate::DataSystem::custom), every read is from the store.
#[derive(Clone)]
#[must_use]
pub struct PersistentStore {
    store: Callback<dyn DynFlagStore>,
    pub(super) is_writable: bool,
    /// Where the flags are kept. This is known only of a store that a settings file names.
    pub(crate) location: Option<String>,
    cache_time: Duration,
    lookup_timeout: Duration,
}

impl PersistentStore {
    /// Reads a store that something else, such as a relay, keeps current.
    pub fn read_only(store: impl FlagStore) -> Self {
        Self {
            store: Callback(Arc::new(store)),
            is_writable: false,
            location: None,
            cache_time: Duration::from_secs(15),
            lookup_timeout: DEFAULT_LOOKUP_TIMEOUT,
        }
    }

    /// Also writes what the sources deliver, flag files aside, and refills the store if it is emptied.
    pub fn read_write(store: impl FlagStore) -> Self {
        Self {
            is_writable: true,
            ..Self::read_only(store)
        }
    }

    /// How long an answer from the store is used. `Duration::ZERO` asks on every read, and
    /// `Duration::MAX` only once. The default is 15 seconds.
    ///
    /// While the store is failing, its last answers are used however old they are.
    pub fn cache_time(mut self, time: Duration) -> Self {
        self.cache_time = time.min(FOREVER);
        self
    }

    /// The longest that a read waits for the store. The default is half a second.
    pub fn lookup_timeout(mut self, timeout: Duration) -> Self {
        self.lookup_timeout = timeout;
        self
    }
}

/// The location is left out, since a settings file may have it from a secret.
impl fmt::Debug for PersistentStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PersistentStore")
            .field("is_writable", &self.is_writable)
            .field("cache_time", &self.cache_time)
            .field("lookup_timeout", &self.lookup_timeout)
            .finish_non_exhaustive()
    }
}
