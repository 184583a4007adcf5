//! The `migration` module.
