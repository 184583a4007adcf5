//! Reading another SDK's request.

use std::fmt;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::ForwardError;
use super::dispatcher::MAX_REQUEST_BYTES;

pub(super) const PAYLOAD_ID: &str = "x-launchdarkly-payload-id";
pub(super) const SCHEMA: &str = "x-launchdarkly-event-schema";
const SENDER_HEADERS: [&str; 8] = [
    PAYLOAD_ID,
    SCHEMA,
    "user-agent",
    "x-launchdarkly-instance-id",
    "x-launchdarkly-tags",
    "x-launchdarkly-unsummarized",
    "x-launchdarkly-user-agent",
    "x-launchdarkly-wrapper",
];

/// The headers that describe a batch and its sender. They are copied, since a server's own share
/// the whole buffer that they were read into.
pub(super) fn sender_headers(request: &HeaderMap) -> HeaderMap {
    let copy = |name| {
        let value = HeaderValue::from_bytes(request.get(name)?.as_bytes()).ok()?;
        Some((HeaderName::from_static(name), value))
    };
    SENDER_HEADERS.into_iter().filter_map(copy).collect()
}

/// Checks that each event could be delivered, and allocates nothing.
pub(super) fn count_events(json: &[u8]) -> Result<usize, ForwardError> {
    let size: BatchSize = serde_json::from_slice(json).or(Err(ForwardError::Malformed))?;
    match size.largest + "[]".len() <= MAX_REQUEST_BYTES {
        true => Ok(size.events),
        false => Err(ForwardError::TooLarge),
    }
}

#[derive(Default)]
struct BatchSize {
    events: usize,
    largest: usize,
}

impl<'de> Deserialize<'de> for BatchSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for BatchSize {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(event) = list.next_element::<&RawValue>()? {
            self.events += 1;
            self.largest = self.largest.max(event.get().len());
        }
        Ok(self)
    }
}
