//! Finding out whether the caller of a stream has gone.
//!
//! A caller that has gone and one that has only stopped sending look the same until the relay
//! writes. The first then resets the connection, and the next write fails and ends it.

use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::{Either, StreamBody};
use hyper::body::Frame;
use hyper::header::CONTENT_TYPE;
use tokio::io::AsyncReadExt;
use tokio::time::sleep;

use super::socket::{Socket, Transport};
use crate::relay::routes::Reply;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Adds empty comments to a stream of events, once its caller has stopped sending.
pub(super) fn with_probes(reply: Reply, socket: &Socket<impl Transport>) -> Reply {
    let content_type = reply.headers().get(CONTENT_TYPE);
    let has_events = content_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
    reply.map(|body| match body {
        Either::Right(mut events) if has_events => {
            let mut probes = Box::pin(probes(socket.clone()));
            // Events go first, and their end is the end of both.
            let both = stream::poll_fn(move |cx| match events.poll_next_unpin(cx) {
                Poll::Pending => probes.poll_next_unpin(cx).map(|it| it.map(Ok)),
                ready => ready,
            });
            Either::Right(StreamBody::new(both.boxed()))
        }
        body => body,
    })
}

fn probes(mut socket: Socket<impl Transport>) -> impl Stream<Item = Frame<Bytes>> {
    // A caller has nothing to send after its request, and bytes left unread would hide its end.
    let end = stream::once(async move { drop(socket.read_u8().await) });
    let repeats = stream::unfold(FIRST_PAUSE, async |pause| {
        sleep(pause).await;
        Some(((), LONGEST_PAUSE.min(pause * 2)))
    });
    end.chain(repeats)
        .map(|()| Frame::data(Bytes::from_static(b":\n\n")))
}
