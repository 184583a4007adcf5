//! What every reader of a settings file needs.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// A table read with no path put before its errors, since the outermost table adds the whole path.
#[derive(Clone, Debug)]
pub(crate) struct InnerTable<T>(pub(crate) T);

/// Reads the outermost table, with the key's path before any error. Not every format gives one.
pub(crate) fn naming_keys<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    InnerTable<T>: Deserialize<'de>,
{
    let InnerTable(settings) =
        serde_path_to_error::deserialize(deserializer).map_err(D::Error::custom)?;
    Ok(settings)
}

/// Calls a builder's setter only for a key that the file has, so that each default stands once.
pub(crate) trait Given: Sized {
    fn given<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<Builder> Given for Builder {}
