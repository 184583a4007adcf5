//! The errors that every part of the SDK shares.

mod config_error;
mod source_error;

use std::error::Error;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

pub use self::config_error::ConfigError;
pub(crate) use self::config_error::{ensure, positive, refuse_url};
pub(crate) use self::source_error::{
    FailedResponse, FailureDetail, Severity, one_line, with_causes,
};
pub use self::source_error::{SourceError, SourceErrorKind};

/// The cause behind an error that can be cloned.
#[derive(Clone, Default)]
struct KeptCause(Option<Arc<dyn Error + Send + Sync>>);

impl KeptCause {
    fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(Some(cause.into().into()))
    }

    fn get(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.0.as_deref()?)
    }
}

// The cause is only ever read, so a panic cannot leave it half changed.
impl UnwindSafe for KeptCause {}
impl RefUnwindSafe for KeptCause {}

// The cause is not shown, since the error's message says the same and is fit for a log.
impl fmt::Debug for KeptCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Some(..)" } else { "None" })
    }
}
