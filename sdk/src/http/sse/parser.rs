//! `eventsource-client` as a parser that is handed bytes.
//!
//! Left to connect by itself it would reconnect, follow redirects with the SDK key, and buffer
//! without limit. Its transport here is a slot that our own HTTP client fills.

use std::collections::VecDeque;
use std::future::ready;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use eventsource_client::{BoxStream, Client, ClientBuilder, Event, ReconnectOptions, SSE};
use futures_util::{FutureExt, StreamExt, stream};
use launchdarkly_sdk_transport::{ByteStream, HttpTransport, ResponseFuture};
use parking_lot::Mutex;

use crate::error::SourceError;

pub(super) struct Parser {
    input: ChunkQueue,
    has_been_fed: bool,
    output: BoxStream<eventsource_client::Result<SSE>>,
}

impl Parser {
    pub(super) fn new() -> Result<Self, SourceError> {
        let input = ChunkQueue::default();
        let client = ClientBuilder::for_url("/")
            .map_err(SourceError::terminal)?
            .reconnect(ReconnectOptions::reconnect(false).build())
            .redirect_limit(0)
            .build_with_transport(input.clone());
        Ok(Self {
            input,
            has_been_fed: false,
            output: client.stream(),
        })
    }

    /// Feeds the last bytes of an event, which have its blank line at `end`.
    pub(super) fn finish(
        &mut self,
        mut bytes: Bytes,
        end: usize,
    ) -> Result<Option<Event>, SourceError> {
        // An empty ID goes in last. The parser would otherwise fail on an event with no field that
        // it knows, which the standard says to skip, and copy a long ID into every later event.
        self.feed([bytes.split_to(end), Bytes::from_static(b"id\n"), bytes])
    }

    /// Says that the stream has begun, so that what comes next can have no byte order mark.
    pub(super) fn note_skipped_event(&mut self) -> Result<(), SourceError> {
        if !self.has_been_fed {
            self.feed([Bytes::from_static(b"\n")])?;
        }
        Ok(())
    }

    /// Feeds bytes that complete at most one event, and gives that event.
    pub(super) fn feed(
        &mut self,
        pieces: impl IntoIterator<Item = Bytes>,
    ) -> Result<Option<Event>, SourceError> {
        self.has_been_fed = true;
        self.input.0.lock().extend(pieces);
        while let Some(item) = self.output.next().now_or_never().flatten() {
            let item = item.map_err(|error| {
                SourceError::invalid_data(format_args!("not an event stream: {error}"))
            })?;
            if let SSE::Event(event) = item {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }
}

#[derive(Clone, Default)]
struct ChunkQueue(Arc<Mutex<VecDeque<Bytes>>>);

impl HttpTransport for ChunkQueue {
    fn request(&self, _request: http::Request<Option<Bytes>>) -> ResponseFuture {
        let slot = self.clone();
        // No waker is kept: the parser is polled again whenever it is fed.
        let body = stream::poll_fn(move |_| match slot.0.lock().pop_front() {
            Some(chunk) => Poll::Ready(Some(Ok(chunk))),
            None => Poll::Pending,
        });
        Box::pin(ready(Ok(http::Response::new(Box::pin(body) as ByteStream))))
    }
}
