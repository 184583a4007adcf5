//! What filters and strategies get to see.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::SystemTime;

use serde_json::{Map, Value};

use crate::error::FailedResponse;

/// A failed attempt, as a [`Filter`](super::Filter) or a [`Backoff`](super::Backoff) sees it.
#[derive(Debug)]
pub struct Failure<'a> {
    pub(super) response: Option<&'a FailedResponse>,
    attempt_count: u32,
    config: &'a Map<String, Value>,
    json: OnceLock<Value>,
}

impl<'a> Failure<'a> {
    pub(super) fn new(
        response: Option<&'a FailedResponse>,
        attempt_count: u32,
        config: &'a Map<String, Value>,
    ) -> Self {
        Self {
            response,
            attempt_count,
            config,
            json: OnceLock::new(),
        }
    }

    /// The HTTP status, if there was a response.
    pub fn status_code(&self) -> Option<u16> {
        self.response.map(|response| response.status)
    }

    /// A header of the response, by its name in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.response?.headers.get(name)?.to_str().ok()
    }

    /// The body, of which built-in sources read 64 KiB; empty if there was no response.
    pub fn body_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.body())
    }

    /// The body as JSON; an empty object if it is not JSON or there was no response.
    pub fn json(&self) -> &Value {
        self.json.get_or_init(|| {
            serde_json::from_slice(self.body()).unwrap_or_else(|_| Value::Object(Map::new()))
        })
    }

    /// How many attempts in a row have failed, this one included.
    pub fn attempt_count(&self) -> u32 {
        self.attempt_count
    }

    /// The time of the failure, from which to measure a reset time that the response gives. It is
    /// by the server's clock if the response has a `Date` header, and by ours if not.
    pub fn now(&self) -> SystemTime {
        self.response
            .map_or_else(SystemTime::now, |response| response.time)
    }

    /// The values given to [`RetryPolicy::config`](super::RetryPolicy::config).
    pub fn config(&self) -> &Map<String, Value> {
        self.config
    }

    fn body(&self) -> &[u8] {
        self.response.map_or(&[], |response| &response.body)
    }
}
