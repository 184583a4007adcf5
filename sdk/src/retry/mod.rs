//! The `retry` module.
