//! What filters and strategies get to see.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};
use serde_json::{Map, Value};

use crate::duration::FOREVER;

/// A response with a failing status.
pub(crate) struct FailedResponse {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    /// What `Retry-After` asked for, counted from the arrival of the response.
    pub(crate) retry_after: Option<Duration>,
}

impl FailedResponse {
    pub(crate) fn new(status: u16, headers: HeaderMap, body: Vec<u8>, now: SystemTime) -> Self {
        Self {
            status,
            retry_after: retry_after(&headers, now),
            headers,
            body,
        }
    }
}

// A server may echo the request's credentials, so headers and body are never shown.
impl fmt::Debug for FailedResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FailedResponse")
            .field("status", &self.status)
            .finish_non_exhaustive()
    }
}

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let wait = match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => from_seconds(seconds)?,
        // Both dates are by the server's clock, which ours need not agree with.
        Err(_) => date(RETRY_AFTER)?
            .duration_since(date(DATE).unwrap_or(now))
            .ok()?,
    };
    (!wait.is_zero()).then_some(wait.min(FOREVER))
}

/// A finite, positive number of seconds as a wait.
pub(super) fn from_seconds(seconds: f64) -> Option<Duration> {
    (seconds.is_finite() && seconds > 0.0)
        .then(|| Duration::from_secs_f64(seconds.min(FOREVER.as_secs_f64())))
}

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

    /// The values given to [`RetryPolicy::config`](super::RetryPolicy::config).
    pub fn config(&self) -> &Map<String, Value> {
        self.config
    }

    fn body(&self) -> &[u8] {
        self.response.map_or(&[], |response| &response.body)
    }
}
