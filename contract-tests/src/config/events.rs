//! Settings of analytics events.

use flagkeel::Events;
use serde::Deserialize;

use super::{Endpoints, Millis, base_url};
use crate::error::Result;
use crate::with::With;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct EventsConfig {
    base_uri: Option<String>,
    capacity: Option<usize>,
    flush_interval_ms: Millis,
    extended_initial_delay_ms: Millis,
    enable_diagnostics: Option<bool>,
    enable_gzip: Option<bool>,
    all_attributes_private: Option<bool>,
    global_private_attributes: Option<Vec<String>>,
    omit_anonymous_contexts: Option<bool>,
}

impl EventsConfig {
    pub(super) fn into_events(self, endpoints: &Endpoints) -> Result<Events> {
        let url = base_url("events", self.base_uri, endpoints.events.as_ref())?;
        Ok(Events::new()
            .base_url(url)
            .diagnostics(self.enable_diagnostics.unwrap_or_default())
            .gzip(self.enable_gzip.unwrap_or_default())
            .with(self.capacity.filter(|&count| count > 0), Events::capacity)
            .with(self.flush_interval_ms.get(), Events::flush_interval)
            .with(self.extended_initial_delay_ms.get(), Events::park_delay)
            .with(self.all_attributes_private, Events::all_attributes_private)
            .with(self.global_private_attributes, Events::private_attributes)
            .with(
                self.omit_anonymous_contexts,
                Events::omit_anonymous_contexts,
            ))
    }
}
