//! A response with a failing status, as an error keeps it.

use std::fmt;
use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderName};
use httpdate::parse_http_date;

use crate::duration::{FOREVER, from_seconds};

pub(crate) struct FailedResponse {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    /// When it was sent, by the server's clock if it says. Ours need not agree with that.
    pub(crate) time: SystemTime,
    /// What `Retry-After` asked for, counted from the arrival of the response.
    pub(crate) retry_after: Option<Duration>,
}

impl FailedResponse {
    pub(crate) fn new(status: u16, headers: HeaderMap, body: Vec<u8>, now: SystemTime) -> Self {
        let date = text(&headers, DATE).and_then(|date| parse_http_date(date).ok());
        let time = date.unwrap_or(now);
        Self {
            status,
            time,
            retry_after: retry_after(&headers, time),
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

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = text(headers, RETRY_AFTER)?;
    let wait = match text.parse() {
        Ok(seconds) => from_seconds(seconds)?,
        Err(_) => parse_http_date(text).ok()?.duration_since(now).ok()?,
    };
    (!wait.is_zero()).then_some(wait.min(FOREVER))
}
