//! What answers have in common.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http_body_util::{Either, Full, StreamBody};
use hyper::body::Frame;
use hyper::header::{
    CACHE_CONTROL, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, IF_NONE_MATCH, RETRY_AFTER,
};
use hyper::{Response, StatusCode};

use crate::relay::flags::Published;

const STALENESS: HeaderName = HeaderName::from_static("x-flagkeel-stale-ms");
const HEARD: HeaderName = HeaderName::from_static("x-flagkeel-heard-ms");
const ENVIRONMENT: HeaderName = HeaderName::from_static("x-ld-envid");

pub(super) const JSON: &str = "application/json";
pub(super) const TEXT: &str = "text/plain; charset=utf-8";

pub(super) type Frames = BoxStream<'static, Result<Frame<Bytes>, Infallible>>;
pub(in crate::relay) type Reply = Response<Either<Full<Bytes>, StreamBody<Frames>>>;

pub(super) fn empty(status: StatusCode) -> Reply {
    let mut reply = Response::new(Either::Left(Full::default()));
    *reply.status_mut() = status;
    reply
}

pub(super) fn whole(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Reply {
    let reply = empty(status).with(CONTENT_TYPE, content_type);
    reply.map(|_| Either::Left(Full::new(body.into())))
}

pub(super) fn event_stream(frames: Frames) -> Reply {
    Response::new(Either::Right(StreamBody::new(frames)))
        .with(CONTENT_TYPE, "text/event-stream; charset=utf-8")
        .with(CACHE_CONTROL, "no-store, no-transform")
        .with(HeaderName::from_static("x-accel-buffering"), "no")
}

/// Keeps `guard` for as long as a stream is being sent.
pub(super) fn holding(reply: Reply, guard: Option<impl Send + 'static>) -> Reply {
    reply.map(|body| match (body, guard) {
        (Either::Right(frames), Some(guard)) => {
            let frames = frames.inspect(move |_| _ = &guard);
            Either::Right(StreamBody::new(frames.boxed()))
        }
        (body, _) => body,
    })
}

pub(super) trait ReplyExt: Sized {
    fn with_value(self, name: HeaderName, value: HeaderValue) -> Self;

    fn with(self, name: HeaderName, value: &'static str) -> Self {
        self.with_value(name, HeaderValue::from_static(value))
    }

    fn with_staleness(self, published: &Published) -> Self {
        match published.staleness.millis() {
            0 => self.with_value(STALENESS, const { HeaderValue::from_static("0") }),
            millis => self.with_value(STALENESS, millis.into()),
        }
    }

    /// Says how stale the flags are, and whose.
    fn about(self, published: &Published) -> Self {
        let heard = published.staleness.heard_millis().into();
        let reply = self.with_staleness(published).with_value(HEARD, heard);
        match &published.environment_id {
            Some(id) => reply.with_value(ENVIRONMENT, id.clone()),
            None => reply,
        }
    }
}

impl ReplyExt for Reply {
    fn with_value(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers_mut().insert(name, value);
        self
    }
}

/// Whether the caller says that it holds what `etag` names. A proxy may have weakened the tag.
pub(super) fn is_held(request: &HeaderMap, etag: &HeaderValue) -> bool {
    fn opaque(tag: &[u8]) -> &[u8] {
        let tag = tag.trim_ascii();
        tag.strip_prefix(b"W/").unwrap_or(tag)
    }
    let lists = request.get_all(IF_NONE_MATCH).into_iter();
    let mut tags = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    tags.any(|tag| opaque(tag) == opaque(etag.as_bytes()))
}

/// An answer that says why a request was not served.
pub(super) struct Refusal {
    status: StatusCode,
    pub(super) why: &'static str,
    header: Option<(HeaderName, &'static str)>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, why: &'static str) -> Self {
        let header = None;
        Self {
            status,
            why,
            header,
        }
    }

    pub(super) fn with(self, name: HeaderName, value: &'static str) -> Self {
        let header = Some((name, value));
        Self { header, ..self }
    }

    pub(super) fn no_flags() -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the relay has no flags yet",
        )
    }

    pub(super) fn try_later(why: &'static str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why).with(RETRY_AFTER, "1")
    }

    pub(super) fn not_started() -> Self {
        Self::try_later("the environment cannot start; see the relay's log")
    }

    /// For a public caller whose turn did not come.
    pub(super) fn busy() -> Self {
        Self::try_later("the relay has as much work for browsers and phones as it may")
    }

    pub(super) fn stopping() -> Self {
        Self::try_later("the relay is stopping")
    }

    pub(super) fn into_reply(self) -> Reply {
        let reply = whole(self.status, TEXT, format!("{}\n", self.why));
        self.header
            .into_iter()
            .fold(reply, |reply, (name, value)| reply.with(name, value))
    }
}
