//! What can be made to go wrong, and for how long.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::pages;
use super::record::{Endpoint, Request};

/// A way for an endpoint to misbehave; see [`MockService::fault`](super::MockService::fault).
///
/// It lasts until the endpoint is healed, unless [`times`](Self::times) limits it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault {
    pub(crate) effect: Effect,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) delay: Duration,
    pub(crate) chunk_size: Option<usize>,
    pub(crate) times: Option<usize>,
    pub(crate) above_page_size: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    None,
    Status(StatusCode),
    Redirect(StatusCode, String),
    Hang,
    Silence,
    Stall,
    Cut,
    Reset,
    LoseResponse,
    Garbage,
    Goodbye { fdv1_ttl: Option<u64> },
    EndlessLine,
    EndlessTransfer,
    EndlessError(StatusCode),
    GzipBomb,
}

impl Fault {
    pub(crate) fn new(effect: Effect) -> Self {
        Self {
            effect,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            delay: Duration::ZERO,
            chunk_size: None,
            times: None,
            above_page_size: None,
        }
    }

    /// The good response: a base for [`header`](Self::header), [`delay`](Self::delay) and
    /// [`in_chunks`](Self::in_chunks), or a gap in a sequence of faults.
    pub fn none() -> Self {
        Self::new(Effect::None)
    }

    /// Answers with this status and the [`body`](Self::body), if one is given.
    ///
    /// # Panics
    ///
    /// If the status does not have three digits.
    #[track_caller]
    pub fn status(status: u16) -> Self {
        Self::new(Effect::Status(status_code(status)))
    }

    /// Redirects to the same path and query under `base_url`.
    ///
    /// # Panics
    ///
    /// If the status does not have three digits.
    #[track_caller]
    pub fn redirect(status: u16, base_url: impl Into<String>) -> Self {
        Self::new(Effect::Redirect(status_code(status), base_url.into()))
    }

    /// Takes the request and never answers.
    pub fn hang() -> Self {
        Self::new(Effect::Hang)
    }

    /// Sends good headers and then nothing, not even heartbeats.
    pub fn silence() -> Self {
        Self::new(Effect::Silence)
    }

    /// Sends part of a good body and stays open. An FDv2 stream gets all but its last event, and
    /// then heartbeats; anything else gets the first half.
    pub fn stall() -> Self {
        Self::new(Effect::Stall)
    }

    /// Sends as much as [`stall`](Self::stall), and closes the socket.
    pub fn cut() -> Self {
        Self::new(Effect::Cut)
    }

    /// Resets the connection without acting on the request.
    pub fn reset() -> Self {
        Self::new(Effect::Reset)
    }

    /// Acts on the request, so that events are taken, and resets the connection without answering.
    pub fn lose_response() -> Self {
        Self::new(Effect::LoseResponse)
    }

    /// Answers 200 with something that is not JSON; on a stream, inside a known event.
    pub fn garbage() -> Self {
        Self::new(Effect::Garbage)
    }

    /// The good response, with a directive to fall back to FDv1 for `ttl` seconds.
    pub fn fdv1_directive(ttl: Option<u64>) -> Self {
        Self::none().with_fdv1_directive(ttl)
    }

    /// Answers with a `goodbye` event alone, which is an FDv1 directive if it has a TTL in seconds.
    /// A stream is left for the client to close.
    pub fn goodbye(fdv1_ttl: Option<u64>) -> Self {
        Self::new(Effect::Goodbye { fdv1_ttl })
    }

    /// Sends one line, or one JSON string, that never ends.
    pub fn endless_line() -> Self {
        Self::new(Effect::EndlessLine)
    }

    /// Sends sound flags for ever, and never completes the transfer.
    pub fn endless_transfer() -> Self {
        Self::new(Effect::EndlessTransfer)
    }

    /// Answers with this status and a body that never ends.
    ///
    /// # Panics
    ///
    /// If the status does not have three digits.
    #[track_caller]
    pub fn endless_error(status: u16) -> Self {
        Self::new(Effect::EndlessError(status_code(status)))
    }

    /// Sends [`endless_line`](Self::endless_line) gzipped, at about a megabyte to the kilobyte.
    pub fn gzip_bomb() -> Self {
        Self::new(Effect::GzipBomb)
    }

    /// Sets a response header.
    ///
    /// # Panics
    ///
    /// If HTTP does not allow the name or the value.
    #[track_caller]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name = HeaderName::try_from(name).expect("not a header name");
        self.headers.insert(
            name,
            HeaderValue::try_from(value).expect("not a header value"),
        );
        self
    }

    /// Sets the body of a [`status`](Self::status) fault.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    /// Adds the headers that direct a client to FDv1 for `ttl` seconds.
    pub fn with_fdv1_directive(mut self, ttl: Option<u64>) -> Self {
        if let Some(ttl) = ttl {
            self.headers.insert("x-ld-fd-fallback-ttl", ttl.into());
        }
        self.header("x-ld-fd-fallback", "true")
    }

    /// Holds the answer back for this long.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Sends the body, later updates included, in separate writes of at most `bytes`.
    pub fn in_chunks(mut self, bytes: usize) -> Self {
        self.chunk_size = Some(bytes.max(1));
        self
    }

    /// Applies only to requests for a page of more than `size` records.
    pub fn above_page_size(mut self, size: usize) -> Self {
        self.above_page_size = Some(size);
        self
    }

    /// Applies to the next `requests` only. Such faults take their turns in the order they were
    /// set, ahead of a lasting one.
    pub fn times(mut self, requests: usize) -> Self {
        self.times = Some(requests);
        self
    }

    /// Applies to the next request only.
    pub fn once(self) -> Self {
        self.times(1)
    }

    fn applies_to(&self, request: &Request) -> bool {
        self.above_page_size
            .is_none_or(|size| pages::size_asked(request) > Some(size))
    }
}

#[track_caller]
pub(super) fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).expect("not an HTTP status")
}

/// The faults in force.
#[derive(Debug, Default)]
pub(crate) struct Faults {
    counted: HashMap<Endpoint, VecDeque<(usize, Fault)>>,
    lasting: HashMap<Endpoint, Fault>,
}

impl Faults {
    pub(crate) fn set(&mut self, endpoint: Endpoint, fault: Fault) {
        match fault.times {
            Some(0) => {}
            Some(times) => self
                .counted
                .entry(endpoint)
                .or_default()
                .push_back((times, fault)),
            None => drop(self.lasting.insert(endpoint, fault)),
        }
    }

    pub(crate) fn heal(&mut self, endpoint: Endpoint) {
        self.counted.remove(&endpoint);
        self.lasting.remove(&endpoint);
    }

    /// The fault that `request` meets, using up one turn of a counted one.
    pub(crate) fn take(&mut self, request: &Request) -> Fault {
        let queue = self.counted.entry(request.endpoint).or_default();
        if let Some((left, fault)) = queue
            .front_mut()
            .filter(|(_, next)| next.applies_to(request))
        {
            let fault = fault.clone();
            *left -= 1;
            queue.pop_front_if(|(left, _)| *left == 0);
            return fault;
        }
        let lasting = self.lasting.get(&request.endpoint);
        lasting
            .filter(|fault| fault.applies_to(request))
            .cloned()
            .unwrap_or_else(Fault::none)
    }
}
