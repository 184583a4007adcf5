//! The SDK key, in a form that cannot be printed by accident.

use std::fmt;

use http::HeaderValue;

use crate::config_error::{ConfigError, ensure};

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct SdkKey(HeaderValue);

impl SdkKey {
    pub(crate) fn parse(text: &str) -> Result<Self, ConfigError> {
        // Keys come from files and pasted text, which bring line ends and byte order marks.
        let key = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        ensure(
            !key.is_empty(),
            "the SDK key is empty; pass the environment's server-side key, \
             or use `Client::from_file` to run without a service",
        )?;
        match HeaderValue::from_str(key) {
            Ok(mut header) if key.is_ascii() => {
                header.set_sensitive(true);
                Ok(Self(header))
            }
            _ => Err(ConfigError::new(
                "the SDK key has a line break, a control character or a character outside ASCII; \
                 copy it again",
            )),
        }
    }

    /// The key of a client that talks to no service.
    pub(crate) fn none() -> Self {
        Self(HeaderValue::from_static(""))
    }

    pub(crate) fn header(&self) -> HeaderValue {
        self.0.clone()
    }

    pub(crate) fn expose(&self) -> &str {
        self.0.to_str().unwrap_or_default()
    }
}

impl fmt::Debug for SdkKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SdkKey(..)")
    }
}
