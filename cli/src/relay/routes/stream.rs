//! `GET /sdk/stream` and `GET /all`.
//!
//! A stream has no queue. It knows which revision it has sent, and whenever its connection can take
//! more it looks at the bulletin for what comes next.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{Either, StreamBody};
use hyper::Response;
use hyper::body::Frame;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName};
use tokio::sync::{Notify, watch};

use super::Request;
use super::basis::Basis;
use super::reply::{Reply, ReplyExt};
use crate::relay::environment::Environment;
use crate::relay::flags::{Bulletin, Extent, Format, Protocol, Revision};

pub(super) fn open(
    environment: &Arc<Environment>,
    request: &Request,
    protocol: Protocol,
    hang_up: &Arc<Notify>,
) -> Reply {
    environment.usage.open_streams.up();
    let bulletin = environment.bulletin.borrow();
    let reader = Reader {
        environment: Arc::clone(environment),
        bulletin: environment.bulletin.subscribe(),
        hang_up: Arc::clone(hang_up),
        protocol,
        holds: Holds::Basis(Basis::of_stream(request, protocol)),
        beats: bulletin.beats,
    };
    let frames = stream::unfold(reader, async |mut reader| {
        let bytes = reader.next().await?;
        Some((Ok(Frame::data(bytes)), reader))
    });
    Response::new(Either::Right(StreamBody::new(frames.boxed())))
        .with(CONTENT_TYPE, "text/event-stream; charset=utf-8")
        .with(CACHE_CONTROL, "no-store, no-transform")
        .with(HeaderName::from_static("x-accel-buffering"), "no")
        .about(&bulletin)
}

struct Reader {
    environment: Arc<Environment>,
    bulletin: watch::Receiver<Bulletin>,
    hang_up: Arc<Notify>,
    protocol: Protocol,
    holds: Holds,
    beats: u64,
}

enum Holds {
    /// Nothing has been sent yet.
    Basis(Basis),
    Revision(u64),
}

enum Due {
    Nothing,
    Ready(Bytes),
    Transfer(Arc<Revision>, Extent),
    End,
}

impl Reader {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            match self.due() {
                Due::Nothing => self.bulletin.changed().await.ok()?,
                // FDv1 has no word for a change of the selector alone.
                Due::Ready(bytes) if bytes.is_empty() => {}
                Due::Ready(bytes) => return Some(self.borrowed(bytes)),
                Due::Transfer(revision, extent) => {
                    let (extent, bytes) = revision.encoded(Format::Stream(self.protocol), extent);
                    if extent == Extent::Everything {
                        self.environment.usage.full_transfers.up();
                    }
                    let bytes = bytes.await?;
                    return Some(self.borrowed(bytes));
                }
                Due::End => return None,
            }
        }
    }

    /// Flags go before a comment, since it may say that they are fresh.
    fn due(&mut self) -> Due {
        let bulletin = self.bulletin.borrow_and_update();
        if bulletin.is_closing {
            return Due::End;
        }
        if let Some(revision) = &bulletin.revision {
            let extent = match &mut self.holds {
                Holds::Basis(basis) => Some(basis.lacks_of(revision)),
                Holds::Revision(held) if *held == revision.number => None,
                Holds::Revision(held) => match revision.step_from(*held, self.protocol) {
                    Some(events) => {
                        *held += 1;
                        return Due::Ready(events);
                    }
                    None => Some(Extent::Everything),
                },
            };
            if let Some(extent) = extent {
                self.holds = Holds::Revision(revision.number);
                return Due::Transfer(Arc::clone(revision), extent);
            }
        }
        if self.beats == bulletin.beats {
            return Due::Nothing;
        }
        self.beats = bulletin.beats;
        let (heard, stale) = (
            bulletin.staleness.heard_millis(),
            bulletin.staleness.millis(),
        );
        Due::Ready(format!(":heard-ms {heard}\n:stale-ms {stale}\n\n").into())
    }

    fn borrowed(&self, bytes: Bytes) -> Bytes {
        match self.holds {
            Holds::Revision(number) => self.environment.loans.lend(bytes, number, &self.hang_up),
            Holds::Basis(_) => bytes,
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.environment.usage.open_streams.down();
    }
}
