//! Writers and readers that share a store, on a virtual clock.

mod fleet;
mod memory_store;
mod processes;
mod random_runs;
mod reading;
mod store_faults;
mod writing;

pub(crate) use self::memory_store::{Health, MemoryStore};
