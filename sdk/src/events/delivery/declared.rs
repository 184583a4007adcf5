//! The settings of events as a settings file has them.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::Events;
use crate::declaring::{Given, InnerTable, naming_keys};
use crate::duration;
use crate::http::UrlSetting;
use crate::retry::RetryPolicy;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table of settings, such as { enabled = false }")]
struct DeclaredEvents {
    enabled: Option<bool>,
    base_url: Option<UrlSetting>,
    capacity: Option<usize>,
    #[serde(with = "duration")]
    flush_interval: Option<Duration>,
    context_keys_capacity: Option<usize>,
    #[serde(with = "duration")]
    context_keys_flush_interval: Option<Duration>,
    all_attributes_private: Option<bool>,
    private_attributes: Vec<String>,
    omit_anonymous_contexts: Option<bool>,
    gzip: Option<bool>,
    diagnostics: Option<bool>,
    #[serde(with = "duration")]
    diagnostic_interval: Option<Duration>,
    #[serde(with = "duration")]
    retry_delay: Option<Duration>,
    #[serde(with = "duration")]
    park_delay: Option<Duration>,
    retry: Option<RetryPolicy>,
}

/// The keys are the setters' names, and `enabled = false` is [`Events::off`].
impl<'de> Deserialize<'de> for Events {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        naming_keys(deserializer)
    }
}

impl<'de> Deserialize<'de> for InnerTable<Events> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let it = DeclaredEvents::deserialize(deserializer)?;
        let events = match it.enabled {
            Some(false) => Events::off(),
            _ => Events::new(),
        };
        let settings = events
            .given(it.base_url, Events::base_url)
            .given(it.capacity, Events::capacity)
            .given(it.flush_interval, Events::flush_interval)
            .given(it.context_keys_capacity, Events::context_keys_capacity)
            .given(
                it.context_keys_flush_interval,
                Events::context_keys_flush_interval,
            )
            .given(it.all_attributes_private, Events::all_attributes_private)
            .private_attributes(it.private_attributes)
            .given(it.omit_anonymous_contexts, Events::omit_anonymous_contexts)
            .given(it.gzip, Events::gzip)
            .given(it.diagnostics, Events::diagnostics)
            .given(it.diagnostic_interval, Events::diagnostic_interval)
            .given(it.retry_delay, Events::retry_delay)
            .given(it.park_delay, Events::park_delay)
            .given(it.retry, Events::retry);
        Ok(Self(settings))
    }
}
