//! The cause behind an error that can be cloned.

use std::error::Error;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

#[derive(Clone, Default)]
pub(super) struct KeptCause(Option<Arc<dyn Error + Send + Sync>>);

impl KeptCause {
    pub(super) fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(Some(cause.into().into()))
    }

    pub(super) fn get(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.0.as_deref()?)
    }
}

// It is only ever read, so a panic cannot leave it half changed.
impl UnwindSafe for KeptCause {}
impl RefUnwindSafe for KeptCause {}

// The message beside it says the same, and has been made fit for a log.
impl fmt::Debug for KeptCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Some(..)" } else { "None" })
    }
}
