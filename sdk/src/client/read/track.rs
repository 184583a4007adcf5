//! Telling analytics about contexts, and about what they did.

use std::time::Instant;

use serde_json::Value;

use super::Reader;
use crate::context::{Context, MAX_NESTING, if_shallow};
use crate::logging::{self, LogThrottle};

/// Something that a context did, for [`Client::track`](crate::Client::track). A key alone converts into one.
///
/// ```
/// use flagkeel::{Client, Context, CustomEvent};
/// use serde_json::json;
///
/// fn record_sale(client: &Client, user: &Context) {
///     client.track("checkout-opened", user);
///     client.track(CustomEvent::new("purchase").data(json!({"sku": "k9"})).metric(19.5), user);
/// }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct CustomEvent {
    pub(super) key: String,
    pub(super) data: Value,
    pub(super) metric: Option<f64>,
}

impl CustomEvent {
    /// Starts an event with the key that a metric or experiment listens for.
    pub fn new(key: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            data: Value::Null,
            metric: None,
        }
    }

    /// Attaches any JSON. It is sent as it is: nothing in it is treated as private.
    ///
    /// Data that is nested more than 127 levels deep is left out, with a warning.
    pub fn data(mut self, data: impl Into<Value>) -> Self {
        static TOO_DEEP: LogThrottle = LogThrottle::new();
        let data = if_shallow(data.into());
        if data.is_none()
            && let Some(times) = TOO_DEEP.count(Instant::now())
        {
            logging::warn!(key = ?self.key, limit = MAX_NESTING, times, "an event's data is nested too deeply, and is left out");
        }
        self.data = data.unwrap_or_default();
        self
    }

    /// Attaches the value for a numeric metric. One that is not finite is left out, with a warning.
    pub fn metric(mut self, value: f64) -> Self {
        self.metric = Some(value);
        self
    }
}

impl From<&str> for CustomEvent {
    fn from(key: &str) -> Self {
        Self::new(key)
    }
}

impl From<String> for CustomEvent {
    fn from(key: String) -> Self {
        Self::new(key)
    }
}

impl Reader {
    pub(crate) fn track(&self, mut event: CustomEvent, context: &Context) {
        static NOT_FINITE: LogThrottle = LogThrottle::new();
        if let Some(metric) = event.metric.take_if(|metric| !metric.is_finite())
            && let Some(times) = NOT_FINITE.count(Instant::now())
        {
            logging::warn!(key = ?event.key, metric, times, "an event's metric is not finite, and is left out");
        }
        if let Some(recorder) = self.recorder() {
            recorder.custom(context, &event.key, &event.data, event.metric);
        }
        self.hooks().after_track(&event, context);
    }
}
