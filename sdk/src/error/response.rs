//! A response with a failing status, as an error keeps it.

use std::fmt;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

use crate::duration::{FOREVER, from_seconds};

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
