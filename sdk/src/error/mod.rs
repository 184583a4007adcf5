//! The errors that every part of the SDK shares.

mod config_error;
mod kept_cause;
mod response;
mod source_error;

pub use self::config_error::ConfigError;
pub(crate) use self::config_error::{ensure, positive, refuse_url};
pub(crate) use self::response::FailedResponse;
pub(crate) use self::source_error::{FailureDetail, Severity, one_line, with_causes};
pub use self::source_error::{SourceError, SourceErrorKind};
