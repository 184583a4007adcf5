//! The client, through its public API, against the mock flag service.

mod cache;
mod cache_crash;
mod files;
mod network;
mod on_demand;
mod overrides;
mod stores;
mod support;
