//! The client, through its public API, against the mock flag service.

mod cache;
mod cache_crash;
mod child;
mod error_causes;
mod explain;
mod files;
mod fingerprint;
mod first_reads;
mod fixed_store;
mod flag_notes;
mod folders;
#[cfg(target_os = "linux")]
mod host_process;
#[cfg(feature = "axum")]
mod layer;
mod lifecycle;
mod log_lines;
#[cfg(feature = "metrics")]
mod metrics;
mod nesting;
mod network;
mod numbers;
mod odd_json;
mod on_demand;
#[cfg(feature = "open-feature")]
mod open_feature;
mod overrides;
mod repeated_warnings;
mod saved_flags;
mod settings;
#[cfg(target_os = "linux")]
mod soak;
mod sources;
mod stack_use;
mod start_up;
mod stores;
mod strict_files;
mod support;
mod telemetry;
mod test_helpers;
mod updates;
mod vectors;
