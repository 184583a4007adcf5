//! A server-side feature-flag SDK that keeps flags flowing through an outage.

mod callback;
mod change_set;
mod client;
mod config_error;
mod contain;
mod context;
mod data_system;
mod delivery;
mod duration;
mod eval;
mod events;
mod http;
pub mod migration;
mod model;
#[cfg(feature = "open-feature")]
pub mod open_feature;
mod persistence;
mod read;
pub mod retry;
mod runtime;
mod sdk_key;
pub mod sources;
mod status;
mod store;
pub mod stores;
pub mod telemetry;
pub mod testing;

pub use client::{Client, ClientBuilder, NotReady};
pub use config_error::ConfigError;
pub use context::*;
pub use data_system::{DataSystem, Timers};
pub use delivery::{EventStats, Events, FlushError};
pub use http::HttpSettings;
pub use read::*;
pub use status::{
    LastError, Origin, SourceState, SourceStatus, State, Status, StatusChanges, Undecodable,
};
