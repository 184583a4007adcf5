//! The error for a mistake in a client's settings.

use std::error::Error;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use super::KeptCause;
use crate::duration::FOREVER;
use crate::secret::is_url;

/// A setting that cannot work. The message names the setting and the fix, and never a secret.
#[derive(Clone, Debug)]
pub struct ConfigError {
    message: String,
    cause: KeptCause,
}

impl ConfigError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            cause: KeptCause::default(),
        }
    }

    /// An error whose whole message is that of `cause`.
    pub(crate) fn from_cause(cause: impl Error + Send + Sync + 'static) -> Self {
        Self::new(cause.to_string()).caused_by(cause)
    }

    pub(crate) fn caused_by(self, cause: impl Error + Send + Sync + 'static) -> Self {
        let cause = KeptCause::new(cause);
        Self { cause, ..self }
    }

    /// Says which component the setting belongs to.
    pub(crate) fn within(self, component: impl fmt::Display) -> Self {
        let message = format!("{component}: {}", self.message);
        Self { message, ..self }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for ConfigError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.get()
    }
}

impl PartialEq for ConfigError {
    fn eq(&self, other: &Self) -> bool {
        self.message == other.message
    }
}

impl Eq for ConfigError {}

/// Refuses a setting with `message` unless `holds`.
pub(crate) fn ensure(holds: bool, message: impl fmt::Display) -> Result<(), ConfigError> {
    if holds {
        Ok(())
    } else {
        Err(ConfigError::new(message.to_string()))
    }
}

/// Refuses a URL where a path should be. It may have a password, and paths are logged.
pub(crate) fn refuse_url(setting: &str, path: &Path) -> Result<(), ConfigError> {
    ensure(
        !is_url(path),
        format_args!("{setting} is a URL; give the path of a file"),
    )
}

/// Checks a timer setting.
pub(crate) fn positive(setting: &str, value: Duration) -> Result<Duration, ConfigError> {
    ensure(
        value >= Duration::from_millis(1),
        format_args!("`{setting}` is {value:?}; set it to 1ms or more"),
    )?;
    Ok(value.min(FOREVER))
}
