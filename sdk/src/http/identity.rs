//! The headers that tell the service who is calling.

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue};
use uuid::Uuid;

use crate::error::ConfigError;
use crate::logging;

const MAX_TAG_LENGTH: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Identity {
    pub(crate) application_id: String,
    pub(crate) application_version: String,
    pub(crate) wrapper_name: String,
    pub(crate) wrapper_version: String,
}

impl Identity {
    pub(super) fn headers(&self) -> Result<HeaderMap, ConfigError> {
        let mut headers = HeaderMap::new();
        let agent = concat!("Flagkeel/", env!("CARGO_PKG_VERSION"));
        headers.insert(USER_AGENT, HeaderValue::from_static(agent));
        for (name, setting, text) in [
            (
                "x-launchdarkly-instance-id",
                "instance",
                Uuid::new_v4().to_string(),
            ),
            ("x-launchdarkly-tags", "application", self.tags()),
            ("x-launchdarkly-wrapper", "wrapper", self.wrapper()),
        ] {
            let value = HeaderValue::from_str(&text).map_err(|_| {
                ConfigError::new(format!(
                    "`{setting}` is {text:?}; remove its control characters"
                ))
            })?;
            if !value.is_empty() {
                headers.insert(name, value);
            }
        }
        Ok(headers)
    }

    fn tags(&self) -> String {
        let tags = [
            ("application-id", &self.application_id),
            ("application-version", &self.application_version),
        ];
        let kept = tags
            .iter()
            .filter(|(tag, value)| !value.is_empty() && is_sound_tag(tag, value));
        kept.map(|(tag, value)| format!("{tag}/{value}"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn wrapper(&self) -> String {
        match (&*self.wrapper_name, &*self.wrapper_version) {
            (name @ "", _) | (name, "") => name.to_owned(),
            (name, version) => format!("{name}/{version}"),
        }
    }
}

fn is_sound_tag(tag: &str, value: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let is_sound = value.len() <= MAX_TAG_LENGTH && value.bytes().all(allowed);
    if !is_sound {
        logging::warn!(
            tag,
            ?value,
            "the tag is not sent: it takes up to 64 of A-Z a-z 0-9 . _ -"
        );
    }
    is_sound
}
