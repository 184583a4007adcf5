//! What the cache file and a store have to say for the status.

use std::fmt;

use crate::callback::Callback;
use crate::error::{SourceError, SourceErrorKind};

pub(crate) type Reporter = Callback<dyn Fn(StoreReport) + Send + Sync>;

#[derive(Debug)]
pub(crate) enum StoreReport {
    /// The store has answered, and the dataset has what it said.
    Readable,
    /// The store has answered that it has no flags, and the client has no other source.
    Empty(SourceError),
    Unreadable(SourceError),
    /// The store is still failing, and the dataset may have what could still be read.
    Unchanged,
    /// The store is up to date again, after it could not be written.
    Writable,
    Unwritable(SourceError),
    CacheFailed(SourceError),
}

pub(super) fn store_error(cause: impl fmt::Display) -> SourceError {
    SourceError::new(SourceErrorKind::StoreError, cause)
}
