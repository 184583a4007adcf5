//! Why an attempt failed.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, StatusCode};
use httpdate::parse_http_date;
use serde::Serialize;

use super::KeptCause;
use crate::duration::{FOREVER, from_seconds, rounded};

/// Messages may quote a server, so they are cut short.
const MAX_MESSAGE_CHARS: usize = 1000;

/// The broad cause of a [`SourceError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum SourceErrorKind {
    /// The service answered with a failing HTTP status.
    ErrorResponse,
    /// The service could not be reached, or the connection broke or timed out.
    NetworkError,
    /// What arrived could not be used.
    InvalidData,
    /// The cache file or a persistent store failed.
    StoreError,
    /// Anything else, such as a panic in a source.
    Unknown,
}

/// Why an attempt to get flags, or to deliver events, failed.
///
/// Its message is one line with control characters escaped, so it is safe to log. It includes
/// what its cause says, and [`source`](Error::source) gives the cause itself.
#[derive(Clone, Debug)]
pub struct SourceError {
    kind: SourceErrorKind,
    message: Arc<str>,
    cause: KeptCause,
    pub(crate) response: Option<Arc<FailedResponse>>,
    /// If this is set, it decides between a retry and a park, and the retry policy is not asked.
    pub(crate) severity: Option<Severity>,
    pub(crate) detail: FailureDetail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    /// Worth another try soon.
    Normal,
    /// The source is parked.
    Unexpected,
}

/// What the schedule and the status need to know beyond the kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureDetail {
    Ordinary,
    /// The response timeout passed.
    SlowResponse,
    /// A stream had been dead for this long when it was given up.
    SilentFor(Duration),
    /// The server ended a stream in good order, which is not worth reporting.
    Goodbye,
}

impl SourceError {
    /// The service could not be reached, or the connection broke.
    pub fn network(message: impl fmt::Display) -> Self {
        Self::new(SourceErrorKind::NetworkError, message)
    }

    /// What arrived could not be used.
    pub fn invalid_data(message: impl fmt::Display) -> Self {
        Self::new(SourceErrorKind::InvalidData, message)
    }

    /// The service answered with a failing status. The retry policy reads all three parts.
    pub fn response(status: StatusCode, headers: HeaderMap, body: impl Into<Vec<u8>>) -> Self {
        let hint = match status {
            StatusCode::UNAUTHORIZED => " (check the SDK key)",
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => " (check the proxy's user and password)",
            _ => "",
        };
        let response =
            FailedResponse::new(status.as_u16(), headers, body.into(), SystemTime::now());
        let error = Self::new(
            SourceErrorKind::ErrorResponse,
            format_args!("HTTP {status}{hint}"),
        );
        Self {
            response: Some(Arc::new(response)),
            ..error
        }
    }

    /// A failure that trying again soon will not fix. The source is parked.
    pub fn terminal(message: impl fmt::Display) -> Self {
        Self::new(SourceErrorKind::Unknown, message).with_severity(Severity::Unexpected)
    }

    /// Keeps `cause`, for [`source`](Error::source) to give. The message stays as it is.
    ///
    /// ```
    /// # use flagkeel::sources::SourceError;
    /// let text = std::fs::read_to_string("flags.json")
    ///     .map_err(|error| SourceError::network(&error).caused_by(error));
    /// ```
    #[must_use]
    pub fn caused_by(self, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        let cause = KeptCause::new(cause);
        Self { cause, ..self }
    }

    /// The broad cause.
    pub fn kind(&self) -> SourceErrorKind {
        self.kind
    }

    /// The HTTP status, if there was a response.
    pub fn status_code(&self) -> Option<u16> {
        self.response.as_ref().map(|response| response.status)
    }

    pub(crate) fn new(kind: SourceErrorKind, message: impl fmt::Display) -> Self {
        let message = one_line(message);
        Self {
            kind,
            message,
            cause: KeptCause::default(),
            response: None,
            severity: None,
            detail: FailureDetail::Ordinary,
        }
    }

    /// `what` could not be used, because of `cause`.
    pub(crate) fn unusable(
        what: impl fmt::Display,
        cause: impl Error + Send + Sync + 'static,
    ) -> Self {
        Self::invalid_data(format_args!("{what}: {cause}")).caused_by(cause)
    }

    pub(crate) fn slow_response(timeout: Duration) -> Self {
        Self::network(format_args!("no answer within {}", rounded(timeout)))
            .with_detail(FailureDetail::SlowResponse)
    }

    pub(crate) fn with_detail(self, detail: FailureDetail) -> Self {
        Self { detail, ..self }
    }

    pub(crate) fn with_severity(self, severity: Severity) -> Self {
        Self {
            severity: Some(severity),
            ..self
        }
    }

    /// Replaces the message.
    pub(crate) fn saying(self, message: impl fmt::Display) -> Self {
        Self {
            message: one_line(message),
            ..self
        }
    }

    /// Puts `context` in front of the message.
    pub(crate) fn context(self, context: impl fmt::Display) -> Self {
        let message = format!("{context}: {self}");
        self.saying(message)
    }

    /// Puts `note` behind the message.
    pub(crate) fn noting(self, note: impl fmt::Display) -> Self {
        let message = format!("{self}; {note}");
        self.saying(message)
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for SourceError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.get()
    }
}

impl PartialEq for SourceError {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.message) == (other.kind, &other.message)
    }
}

/// An error followed by its causes, since the outermost rarely says what went wrong.
pub(crate) fn with_causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Text from outside, made fit for a log line.
pub(crate) fn one_line(text: impl fmt::Display) -> Arc<str> {
    let mut line = String::new();
    for character in text.to_string().chars().take(MAX_MESSAGE_CHARS) {
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line.into()
}

/// A response with a failing status, as an error keeps it.
pub(crate) struct FailedResponse {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    /// When the response was sent, by the server's clock if it says. Ours need not agree with that.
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
