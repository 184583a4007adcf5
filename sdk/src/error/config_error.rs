//! The error for a mistake in a client's settings.

use std::fmt;
use std::time::Duration;

use crate::duration::FOREVER;

/// A setting that cannot work. The message names the setting and the fix, and never a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    message: String,
}

impl ConfigError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
        }
    }

    /// Says which component the setting belongs to.
    pub(crate) fn within(self, component: impl fmt::Display) -> Self {
        Self::new(format!("{component}: {}", self.message))
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}

/// Refuses a setting with `message` unless `holds`.
pub(crate) fn ensure(holds: bool, message: impl fmt::Display) -> Result<(), ConfigError> {
    if holds {
        Ok(())
    } else {
        Err(ConfigError::new(message.to_string()))
    }
}

/// Checks a timer setting.
pub(crate) fn positive(setting: &str, value: Duration) -> Result<Duration, ConfigError> {
    ensure(
        value >= Duration::from_millis(1),
        format_args!("`{setting}` is {value:?}; set it to 1ms or more"),
    )?;
    Ok(value.min(FOREVER))
}
