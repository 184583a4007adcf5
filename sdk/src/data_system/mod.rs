//! The `data_system` module.
