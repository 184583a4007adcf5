//! A server-side feature-flag SDK that keeps flags flowing through an outage.
//!
//! It gets flags over LaunchDarkly's FDv2 protocol, with FDv1 as fallback, and evaluates them in
//! memory. Updates end only when the client is closed, the last good flags are always served, and
//! the [`Status`] says how fresh they are.
//!
//! ```no_run
//! use std::time::Duration;
//! use flagkeel::{Client, Context, Flag};
//!
//! const NEW_CHECKOUT: Flag<bool> = Flag::new("new-checkout", || false);
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let flags = Client::builder("sdk-key").cache_file("flags.cache").start()?;
//! if let Err(why) = flags.wait_for_flags(Duration::from_secs(5)).await {
//!     eprintln!("starting with the defaults: {why}");
//! }
//!
//! let user = Context::builder("u-17").set("plan", "pro").build()?;
//! if flags.get(&NEW_CHECKOUT, &user) {
//!     // ...
//! }
//!
//! flags.close().await?;
//! # Ok(())
//! # }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Read a flag | [`Client::get`], [`Client::variation`], [`Client::for_context`], [`Context`] |
//! | Learn why it has that value | [`Client::detail`], [`Client::explain`] |
//! | React to a change | [`Client::watch`], [`Client::flag_changes`], [`Client::updates`] |
//! | Configure the client | [`ClientBuilder`], [`Settings`], [`Events`], [`HttpSettings`] |
//! | Choose where flags come from | [`DataSystem`], [`sources`], [`retry`] |
//! | Start while the service is down | [`ClientBuilder::cache_file`], [`stores`] |
//! | Know how fresh the flags are | [`Client::status`], [`telemetry`] |
//! | Learn what changed, and when | [`Client::history`] |
//! | Work without a service | [`Client::from_file`], [`testing`], [`Client::set_override`] |
//! | Measure an experiment | [`Client::track`] |
//! | Move data behind a flag | [`migration`] |
//!
//! The features `rustls` and `yaml` are on by default. The others are `rustls-no-provider`,
//! `native-tls`, `expressions`, `redis`, `dynamodb`, `open-feature`, `metrics`, `tower` and `axum`.

mod callback;
mod client;
mod contain;
mod context;
mod data_system;
mod dataset;
mod declaring;
mod duration;
mod error;
mod eval;
mod events;
mod http;
mod logging;
pub mod migration;
mod model;
#[cfg(feature = "open-feature")]
pub mod open_feature;
pub mod retry;
mod runtime;
mod sdk_key;
mod secret;
pub mod sources;
mod status;
pub mod stores;
pub mod telemetry;
#[cfg(test)]
mod test_support;
pub mod testing;
#[cfg(feature = "tower")]
pub mod tower;

pub use client::Settings;
pub use client::{
    AllFlags, AllFlagsOptions, BigSegmentsStatus, ContextView, CustomEvent, Detail, EvalError,
    EvaluationInfo, Flag, FlagChanges, Hook, HookData, Reason, ReasonKind, TrackInfo, ValueChange,
    Watch,
};
pub use client::{Client, ClientBuilder, Explanation, NotReady};
pub use client::{FlagResult, SdkKind, VisibleFlags, VisibleResults};
pub use context::{AttributeRef, Context, ContextBuilder, ContextError, OpenFeatureContext};
pub use data_system::{DataSystem, SourceState};
pub use dataset::{
    ChangedItem, FlagSet, HistoryEntry, Origin, RawItem, Undecodable, Update, Updates,
};
pub use error::ConfigError;
pub use events::{EventForwarder, ForwardError};
pub use events::{EventStats, Events, FlushError};
pub use http::HttpSettings;
/// The HTTP library, whose types [`HttpSettings::customize`] and custom sources use.
#[doc(no_inline)]
pub use reqwest;
pub use retry::timers::Timers;
/// The serialization library, whose traits a flag's type needs.
#[doc(no_inline)]
pub use serde;
/// The JSON library, whose `Value` holds a flag's value of any type.
#[doc(no_inline)]
pub use serde_json;
pub use status::{LastError, SourceStatus, State, Status, StatusChanges, StoreStatus};
