//! What filters and strategies get to see.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use crate::context::cut_short;
use crate::error::FailedResponse;

/// A failed attempt, as a [`Filter`](super::Filter) or a [`Backoff`](super::Backoff) sees it.
///
/// A test can make one, and ask its own filter or strategy about it:
///
/// ```
/// use std::time::Duration;
/// use flagkeel::retry::{Backoff, Failure};
///
/// let strategy = Backoff::from_fn(|failure| {
///     failure.header("x-wait")?.parse().ok().map(Duration::from_secs)
/// });
/// let failure = Failure::response(429, &[("X-Wait", "90")], "slow down");
/// assert_eq!(strategy.wait_after(&failure)?, Some(Duration::from_secs(90)));
/// assert_eq!(strategy.wait_after(&Failure::no_response())?, None);
/// # Ok::<(), flagkeel::ConfigError>(())
/// ```
#[derive(Debug)]
pub struct Failure<'a> {
    pub(super) response: Option<Arc<FailedResponse>>,
    attempt_count: u32,
    config: Cow<'a, Map<String, Value>>,
    json: OnceLock<Value>,
}

impl<'a> Failure<'a> {
    /// For a test: a first failure that had no response, as after a timeout.
    pub fn no_response() -> Self {
        Self::new(None, 1, Cow::default())
    }

    /// For a test: a first failure with this response.
    ///
    /// # Panics
    ///
    /// If HTTP does not allow a header's name or value.
    pub fn response(status: u16, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Self {
        let header = |&(name, value): &(&str, &str)| {
            let name = HeaderName::try_from(name).expect("a header's name is valid");
            (
                name,
                HeaderValue::try_from(value).expect("a header's value is valid"),
            )
        };
        let headers: HeaderMap = headers.iter().map(header).collect();
        let response = FailedResponse::new(status, headers, body.into(), SystemTime::now());
        Self::new(Some(Arc::new(response)), 1, Cow::default())
    }

    /// Makes it the last of this many failures in a row.
    #[must_use]
    pub fn with_attempt_count(mut self, count: u32) -> Self {
        self.attempt_count = count;
        self
    }

    /// Adds a value, as [`RetryPolicy::config`](super::RetryPolicy::config) would.
    #[must_use]
    pub fn with_config(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.config
            .to_mut()
            .insert(name.into(), cut_short(value.into()));
        self
    }

    pub(super) fn new(
        response: Option<Arc<FailedResponse>>,
        attempt_count: u32,
        config: Cow<'a, Map<String, Value>>,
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
        self.response.as_ref().map(|response| response.status)
    }

    /// A header of the response, by its name in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.as_ref()?.headers.get(name)?.to_str().ok()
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
            .as_ref()
            .map_or_else(SystemTime::now, |response| response.time)
    }

    /// The values given to [`RetryPolicy::config`](super::RetryPolicy::config).
    pub fn config(&self) -> &Map<String, Value> {
        &self.config
    }

    fn body(&self) -> &[u8] {
        self.response
            .as_ref()
            .map_or(&[], |response| &response.body)
    }
}
