//! A response as a plan: a head, the start of a body, and what happens after it.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::sync::mpsc;

use super::hangup::{Hangup, HangupSender};
use super::record::Endpoint;
use super::state::Ticket;

/// Time for what was written to leave, before the socket is closed under it.
const DRAIN: Duration = Duration::from_millis(20);

pub(crate) type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) then: Then,
}

/// What follows the first part of a body.
pub(crate) enum Then {
    End,
    Wait,
    Close,
    Follow(mpsc::Receiver<Bytes>),
    Repeat(BoxStream<'static, Bytes>),
}

impl Reply {
    pub(crate) fn new(status: StatusCode, body: impl Into<Bytes>) -> Self {
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Self {
            status,
            headers,
            body: body.into(),
            then: Then::End,
        }
    }

    /// A 200 with the endpoint's content type.
    pub(crate) fn ok(endpoint: Endpoint, body: impl Into<Bytes>) -> Self {
        let mut reply = Self::new(StatusCode::OK, body);
        if endpoint.is_stream() {
            reply
                .headers
                .insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        }
        reply
    }

    pub(crate) fn error(status: StatusCode, message: &str) -> Self {
        Self::new(status, serde_json::json!({"message": message}).to_string())
    }

    pub(crate) fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }

    /// The `tickets` are held until the body ends or the client leaves.
    pub(crate) fn into_response(
        mut self,
        chunk_size: Option<usize>,
        hangups: HangupSender,
        tickets: Vec<Ticket>,
    ) -> Response<Body> {
        if matches!(self.then, Then::End) && chunk_size.is_none() {
            self.headers
                .entry(CONTENT_LENGTH)
                .or_insert(self.body.len().into());
        }
        let mut parts = stream::iter([self.body])
            .chain(self.then.into_stream(hangups))
            .boxed();
        if let Some(size) = chunk_size {
            parts = parts.flat_map(move |part| split(part, size)).boxed();
        }
        let frames = parts.map(move |part| {
            let _held = &tickets;
            Ok(Frame::data(part))
        });
        let mut response = Response::new(StreamBody::new(frames.boxed()));
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        response
    }
}

impl Then {
    fn into_stream(self, hangups: HangupSender) -> BoxStream<'static, Bytes> {
        match self {
            Self::End => stream::empty().boxed(),
            Self::Wait => stream::pending().boxed(),
            Self::Close => stream::once(async move {
                tokio::time::sleep(DRAIN).await;
                hangups.hang_up(Hangup::Close);
                std::future::pending().await
            })
            .boxed(),
            Self::Follow(mut updates) => stream::poll_fn(move |cx| updates.poll_recv(cx)).boxed(),
            Self::Repeat(parts) => parts,
        }
    }
}

fn split(part: Bytes, size: usize) -> BoxStream<'static, Bytes> {
    stream::unfold(part, move |mut rest| async move {
        // The server flushes whenever the body is not ready.
        tokio::task::yield_now().await;
        (!rest.is_empty()).then(|| (rest.split_to(size.min(rest.len())), rest))
    })
    .boxed()
}
