//! What a scripted source can be told to do.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};

use crate::error::FailureDetail;
use crate::sources::SourceError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Data,
    /// A full set without a selector, as from a file or over FDv1.
    UnnamedData,
    Confirm,
    Progress,
    /// One more byte of a transfer.
    Drip,
    NoTransfer,
    Pause(Duration),
    Directive(Option<Duration>),
    /// Returns `Ok`.
    Done,
    Fail(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Network,
    Invalid,
    Status(u16),
    /// A status with `Retry-After`.
    Busy(u16, Duration),
    SlowResponse,
    Silence(Duration),
    Goodbye,
    Terminal,
    Panic,
}

impl Fault {
    pub(crate) fn error(self) -> SourceError {
        let response = |status, headers| {
            SourceError::response(StatusCode::from_u16(status).unwrap(), headers, [])
        };
        let network = |detail| SourceError::network("broken").with_detail(detail);
        match self {
            Self::Network => network(FailureDetail::Ordinary),
            Self::Invalid => SourceError::invalid_data("garbled"),
            Self::Status(status) => response(status, HeaderMap::new()),
            Self::Busy(status, wait) => response(
                status,
                HeaderMap::from_iter([(RETRY_AFTER, wait.as_secs().into())]),
            ),
            Self::SlowResponse => network(FailureDetail::SlowResponse),
            Self::Silence(time) => network(FailureDetail::SilentFor(time)),
            Self::Goodbye => network(FailureDetail::Goodbye),
            Self::Terminal | Self::Panic => SourceError::terminal("hopeless"),
        }
    }
}
