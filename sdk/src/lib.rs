//! A server-side feature-flag SDK that keeps flags flowing through an outage.

mod change_set;
mod client;
mod context;
mod data_system;
mod eval;
mod events;
mod http;
pub mod migration;
mod model;
mod read;
pub mod retry;
pub mod sources;
mod store;

pub use client::*;
pub use context::*;
pub use data_system::*;
pub use events::*;
pub use read::*;
