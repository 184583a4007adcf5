//! The `sources` module.
