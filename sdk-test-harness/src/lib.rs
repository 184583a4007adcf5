//! A mock flag service and a contract test runner for feature-flag SDKs.
//!
//! Nothing here depends on an SDK, so it can judge any of them.

mod background;
pub mod flag_file;
pub mod mock;
pub mod proxy;
pub mod runner;
