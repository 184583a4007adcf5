//! Measures flagkeel beside LaunchDarkly's Rust SDK, "the peer". `docs/performance.md` gives the
//! method and the figures.

pub mod measure;
pub mod replay;
pub mod sdk;
pub mod timing;
pub mod workload;
