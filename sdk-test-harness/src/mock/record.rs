//! The routes, and the record of what was asked of them.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, Method};
use serde::Deserialize;
use serde_json::Value;

use super::store::Format;

/// A route of the mock. Any path prefix is accepted, so a base URL may have one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Endpoint {
    /// `GET /sdk/stream`
    Stream,
    /// `GET /sdk/poll`
    Poll,
    /// `GET /all`
    Fdv1Stream,
    /// `GET /sdk/latest-all`
    Fdv1Poll,
    /// `POST /bulk`
    Events,
    /// `POST /diagnostic`
    Diagnostic,
    /// `POST /events/bulk/{id}`
    BrowserEvents,
    /// `POST /events/diagnostic/{id}`
    BrowserDiagnostic,
    /// `POST /mobile`, `/mobile/events` or `/mobile/events/bulk`
    MobileEvents,
    /// `POST /mobile/events/diagnostic`
    MobileDiagnostic,
    /// `GET /flags?limit=N`, with `cursor=C` or `offset=N` after the first page.
    ///
    /// It answers `{"items": [..], "nextCursor": "..", "totalCount": N}`, in order of key. The
    /// cursor is null on the last page.
    FlagPages,
    /// `GET /segments`, paged as [`FlagPages`](Self::FlagPages) is.
    SegmentPages,
    /// Any other path. It answers 404.
    Other,
}

impl Endpoint {
    /// The streams and polls of both protocols.
    pub const DATA: [Self; 4] = [Self::Stream, Self::Poll, Self::Fdv1Stream, Self::Fdv1Poll];

    /// The first that a path ends with decides. `*` stands for its last part.
    pub(crate) const ROUTES: [(&str, Self); 14] = [
        ("/events/bulk/*", Self::BrowserEvents),
        ("/events/diagnostic/*", Self::BrowserDiagnostic),
        ("/mobile", Self::MobileEvents),
        ("/mobile/events", Self::MobileEvents),
        ("/mobile/events/bulk", Self::MobileEvents),
        ("/mobile/events/diagnostic", Self::MobileDiagnostic),
        ("/sdk/stream", Self::Stream),
        ("/sdk/poll", Self::Poll),
        ("/all", Self::Fdv1Stream),
        ("/sdk/latest-all", Self::Fdv1Poll),
        ("/bulk", Self::Events),
        ("/diagnostic", Self::Diagnostic),
        ("/flags", Self::FlagPages),
        ("/segments", Self::SegmentPages),
    ];

    pub(crate) fn of_path(path: &str) -> Self {
        let (parent, _) = path.rsplit_once('/').unwrap_or_default();
        let route = Self::ROUTES
            .into_iter()
            .find(|(suffix, _)| match suffix.strip_suffix("/*") {
                Some(suffix) => parent.ends_with(suffix),
                None => path.ends_with(suffix),
            });
        route.map_or(Self::Other, |(_, endpoint)| endpoint)
    }

    pub(crate) fn format(self) -> Option<Format> {
        match self {
            Self::Stream => Some(Format::Stream),
            Self::Poll => Some(Format::Poll),
            Self::Fdv1Stream => Some(Format::Fdv1Stream),
            Self::Fdv1Poll => Some(Format::Fdv1Poll),
            _ => None,
        }
    }

    pub(crate) fn is_stream(self) -> bool {
        matches!(self, Self::Stream | Self::Fdv1Stream)
    }
}

/// A request that reached the mock.
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// The route that it took.
    pub endpoint: Endpoint,
    /// When it arrived, by the real clock.
    pub time: Instant,
    /// Its method.
    pub method: Method,
    /// Its path, with any prefix.
    pub path: String,
    /// Its query as sent, without the `?`.
    pub query: String,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body, decompressed if it was gzipped.
    pub body: Bytes,
    /// The status of the answer; `None` if a fault withheld it.
    pub status: Option<u16>,
}

impl Request {
    /// The decoded value of a query parameter.
    pub fn param(&self, name: &str) -> Option<String> {
        let mut params = form_urlencoded::parse(self.query.as_bytes());
        params
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }

    /// The selector that the client said it holds.
    pub fn basis(&self) -> Option<String> {
        self.param("basis")
    }

    /// The value of a header, named in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The client-side ID in a browser's path, and otherwise the `Authorization` header.
    pub fn credential(&self) -> Option<&str> {
        match self.endpoint {
            Endpoint::BrowserEvents | Endpoint::BrowserDiagnostic => self.path.rsplit('/').next(),
            _ => self.header("authorization"),
        }
    }

    /// The `X-LaunchDarkly-Payload-ID` header.
    pub fn payload_id(&self) -> Option<&str> {
        self.header("x-launchdarkly-payload-id")
    }

    /// The body as JSON, or null if it is not.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// Leaves out the headers and body, which hold the key and users' data.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {:?} {:?} -> {:?}",
            self.method, self.path, self.query, self.status
        )
    }
}

/// The latest requests, and a count of them all.
#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) requests: VecDeque<Request>,
    pub(crate) counts: HashMap<Endpoint, usize>,
    limit: usize,
}

impl Record {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            requests: VecDeque::new(),
            counts: HashMap::new(),
            limit,
        }
    }

    pub(crate) fn add(&mut self, request: Request) {
        *self.counts.entry(request.endpoint).or_default() += 1;
        self.requests.push_back(request);
        if self.requests.len() > self.limit {
            self.requests.pop_front();
        }
    }
}
