//! The client, through its public API, against the mock flag service.

mod cache;
mod files;
mod network;
mod on_demand;
mod stores;
mod support;
