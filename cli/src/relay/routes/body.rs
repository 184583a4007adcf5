//! Reading a request's body, within the limits on its size and time.

use std::io::Read;
use std::pin::pin;
use std::time::Duration;

use flate2::bufread::MultiGzDecoder;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_ENCODING, HeaderMap};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::reply::Refusal;
use crate::relay::Relay;
use crate::relay::body_budget::Claim;
use crate::relay::environment::Environment;

/// A body up to this size is always taken, and is read without a change of thread.
const SMALL: usize = 32 << 10;
/// The same limit for public events, where reading should cost no more than the request does.
const SMALL_PUBLIC_EVENTS: usize = 2 << 10;
/// How many contexts of the largest size may be arriving for one environment.
const ARRIVING_CONTEXTS: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Content {
    Events,
    Context,
    PublicEvents,
    PublicContext,
}

impl Content {
    fn is_public(self) -> bool {
        matches!(self, Self::PublicEvents | Self::PublicContext)
    }
}

/// A request's body, which may be compressed still.
pub(super) struct Received<'a> {
    relay: &'a Relay,
    environment: &'a Environment,
    content: Content,
    bytes: Vec<u8>,
    is_gzipped: bool,
    claim: Option<Claim>,
}

pub(super) async fn receive<'a>(
    relay: &'a Relay,
    environment: &'a Environment,
    headers: &HeaderMap,
    body: Incoming,
    content: Content,
) -> Result<Received<'a>, Refusal> {
    let mut received = Received {
        is_gzipped: is_gzipped(headers)?,
        ..Received::whole(relay, environment, Vec::new(), content)
    };
    received.fill(body, relay.limits.request_timeout).await?;
    Ok(received)
}

impl<'a> Received<'a> {
    /// For what came in the request's head.
    pub(super) fn whole(
        relay: &'a Relay,
        environment: &'a Environment,
        bytes: Vec<u8>,
        content: Content,
    ) -> Self {
        Self {
            relay,
            environment,
            content,
            bytes,
            is_gzipped: false,
            claim: None,
        }
    }

    /// Hands the uncompressed body to `read`, on another thread if that could take long.
    pub(super) async fn read<T: Send + 'static>(
        mut self,
        read: impl FnOnce(Vec<u8>) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let small = match self.content {
            Content::PublicEvents => SMALL_PUBLIC_EVENTS,
            _ => SMALL,
        };
        if !self.is_gzipped && self.bytes.len() <= small {
            return Ok(read(self.bytes));
        }
        let environment = self.environment;
        let is_public = self.content.is_public();
        let thread = match is_public {
            true => None,
            false => Some(environment.bodies.thread().await),
        };
        let (is_gzipped, limit) = (self.is_gzipped, self.limit());
        let mut plain_size = 0;
        if is_gzipped {
            let declared = declared_plain_size(&self.bytes);
            plain_size = declared.min(limit);
            // A caller is not asked to come back with a body that can never be taken.
            let refusal = |no_room| {
                if declared > limit {
                    too_large()
                } else {
                    no_room
                }
            };
            self.claim(plain_size + self.bytes.len()).map_err(refusal)?;
        }
        let (bytes, claim) = (self.bytes, self.claim);
        let work = move || {
            // The work goes on if the caller hangs up.
            let _held = (thread, claim);
            match is_gzipped {
                true => gunzip(&bytes, plain_size, limit).map(read),
                false => Ok(read(bytes)),
            }
        };
        match is_public {
            true => (environment.public_threads.try_run(work).await).ok_or_else(Refusal::busy)?,
            false => spawn_blocking(work).await.or(Err(Refusal::stopping()))?,
        }
    }

    async fn fill(&mut self, mut body: Incoming, time_limit: Duration) -> Result<(), Refusal> {
        let declared = body.size_hint().exact();
        let largest = declared.map_or(Ok(self.limit()), usize::try_from);
        let largest = largest.ok().filter(|it| *it <= self.limit());
        let largest = largest.ok_or_else(too_large)?;
        // A public caller gets room only for what it has sent, or mere headers could take it all.
        if declared.is_some() && !self.content.is_public() {
            self.make_room(largest, largest)?;
        }
        let mut read = pin!(async {
            while !body.is_end_stream()
                && let Some(frame) = body.frame().await
            {
                let frame = frame.or(Err(bad_request("the body was cut short")))?;
                let piece = frame.into_data().unwrap_or_default();
                self.make_room(self.bytes.len() + piece.len(), largest)?;
                self.bytes.extend_from_slice(&piece);
            }
            Ok(())
        });
        // Most bodies come with their headers, and need no timer.
        match read.as_mut().now_or_never() {
            Some(outcome) => outcome,
            None => timeout(time_limit, read).await.or(Err(too_slow()))?,
        }
    }

    /// A body that declares its length ends with exactly that, so its buffer can be kept as it is.
    fn make_room(&mut self, size: usize, largest: usize) -> Result<(), Refusal> {
        if size > largest {
            return Err(too_large());
        }
        if size > self.bytes.capacity() {
            let capacity = (2 * self.bytes.capacity()).clamp(size, largest);
            self.claim(capacity)?;
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        Ok(())
    }

    /// Claims `size` in place of what was claimed before.
    ///
    /// Events that arrive share their room with those that are held, so none is read in vain.
    fn claim(&mut self, size: usize) -> Result<(), Refusal> {
        self.claim = None;
        if size <= SMALL {
            return Ok(());
        }
        let (limits, environment) = (&self.relay.limits, self.environment);
        let claim = match self.content {
            Content::Events => {
                let room =
                    (limits.held_event_bytes).saturating_sub(environment.forwarder.held_bytes());
                let claim = environment
                    .bodies
                    .events
                    .claim(size.min(limits.held_event_bytes), room);
                claim.ok_or_else(no_room_for_events)
            }
            Content::Context => {
                let room = limits.context_bytes.saturating_mul(ARRIVING_CONTEXTS);
                let claim = environment.bodies.contexts.claim(size, room);
                claim.ok_or_else(|| Refusal::try_later("too many large requests are arriving"))
            }
            Content::PublicEvents | Content::PublicContext => {
                claim_for_public(self.relay, environment, size)
            }
        };
        self.claim = Some(claim?);
        Ok(())
    }

    fn limit(&self) -> usize {
        let limits = &self.relay.limits;
        match self.content {
            Content::Events => limits.body_bytes.min(limits.held_event_bytes),
            Content::Context => limits.context_bytes,
            Content::PublicEvents => limits.public_body_bytes.min(limits.public_held_event_bytes),
            Content::PublicContext => limits.public_context_bytes,
        }
    }
}

/// Large bodies and heavy contexts of public callers share one budget.
pub(super) fn claim_for_public(
    relay: &Relay,
    environment: &Environment,
    size: usize,
) -> Result<Claim, Refusal> {
    let room = relay.limits.public_held_event_bytes.max(size);
    let claim = environment.bodies.public.claim(size, room);
    claim.ok_or_else(|| Refusal::try_later("too many large requests are arriving"))
}

fn is_gzipped(headers: &HeaderMap) -> Result<bool, Refusal> {
    match headers
        .get(CONTENT_ENCODING)
        .map(|coding| coding.as_bytes())
    {
        None | Some(b"") => Ok(false),
        Some(coding) if coding.eq_ignore_ascii_case(b"identity") => Ok(false),
        Some(coding) if coding.eq_ignore_ascii_case(b"gzip") => Ok(true),
        Some(_) => Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the body must be plain or gzipped",
        )),
    }
}

/// The size in gzip's last four bytes. It is too small if the body has several members.
fn declared_plain_size(gzipped: &[u8]) -> usize {
    let trailer = gzipped.last_chunk();
    trailer.map_or(0, |size| u32::from_le_bytes(*size) as usize)
}

fn gunzip(bytes: &[u8], likely_size: usize, limit: usize) -> Result<Vec<u8>, Refusal> {
    let mut plain = Vec::with_capacity(likely_size);
    let mut decoder = MultiGzDecoder::new(bytes).take(limit as u64 + 1);
    match decoder.read_to_end(&mut plain) {
        Ok(size) if size > limit => Err(too_large()),
        Ok(_) => Ok(plain),
        Err(_) => Err(bad_request("the body is said to be gzipped, and is not")),
    }
}

pub(super) fn no_room_for_events() -> Refusal {
    Refusal::try_later("the relay holds as many events as it may")
}

pub(super) fn too_large() -> Refusal {
    Refusal::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "the body is over the relay's limit",
    )
}

fn too_slow() -> Refusal {
    Refusal::new(
        StatusCode::REQUEST_TIMEOUT,
        "the body took too long to arrive",
    )
}

fn bad_request(why: &'static str) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, why)
}
