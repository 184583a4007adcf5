//! `GET /sdk/stream` and `GET /all`.
//!
//! A stream has no queue. It knows which revision it has sent, and whenever its connection can take
//! more it looks at what is published for what comes next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper::body::Frame;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::Request;
use super::basis::Basis;
use super::reply::{self, Reply, ReplyExt};
use crate::relay::directory::CallerKey;
use crate::relay::environment::Environment;
use crate::relay::flags::{
    Extent, Format, PayloadFrames, Precedence, Protocol, Published, Revision, Staleness, is_small,
};

/// How often a stream that waits for room says how far behind it is.
const WHILE_WAITING: Duration = Duration::from_secs(5);

pub(super) fn open(
    environment: &Arc<Environment>,
    key: &Arc<CallerKey>,
    request: &Request,
    protocol: Protocol,
    hang_up: &Arc<Notify>,
) -> Reply {
    environment.usage.open_streams.up();
    key.open_streams.up();
    let published = environment.published.borrow();
    let reader = Reader {
        environment: Arc::clone(environment),
        key: Arc::clone(key),
        published: environment.published.subscribe(),
        hang_up: Arc::clone(hang_up),
        protocol,
        holds: Holds::Basis(Basis::of_stream(request, protocol)),
        heartbeats: published.heartbeats,
        behind: None,
        sending: None,
    };
    let frames = stream::unfold(reader, async |mut reader| {
        let bytes = reader.next().await?;
        Some((Ok(Frame::data(bytes)), reader))
    });
    reply::event_stream(frames.boxed()).about(&published)
}

struct Reader {
    environment: Arc<Environment>,
    key: Arc<CallerKey>,
    published: watch::Receiver<Published>,
    hang_up: Arc<Notify>,
    protocol: Protocol,
    holds: Holds,
    heartbeats: u64,
    /// The age of the caller's flags, once it has been told that they are behind.
    behind: Option<Box<Staleness>>,
    sending: Option<PayloadFrames>,
}

enum Holds {
    /// Nothing has been sent yet.
    Basis(Basis),
    Revision(u64),
}

enum Due {
    Nothing,
    Comment(Bytes),
    /// The events that lead to the revision with this number.
    Step(Bytes, u64),
    Transfer,
    End,
}

impl Reader {
    /// A frame may end within an event, so this never waits before the rest of its payload.
    async fn next(&mut self) -> Option<Bytes> {
        let mut has_room = false;
        loop {
            if let Some(frame) = self.sending.as_mut().and_then(PayloadFrames::next) {
                return Some(frame);
            }
            self.sending = None;
            // What seldom waits is boxed, or its size would count for every stream.
            match self.due() {
                Due::Nothing => self.published.changed().await.ok()?,
                Due::Comment(comment) => return Some(comment),
                Due::Step(events, number) if is_small(events.len()) => {
                    self.holds = Holds::Revision(number);
                    // FDv1 has no word for a change of the selector alone.
                    if !events.is_empty() {
                        return Some(events);
                    }
                }
                Due::Step(events, number)
                    if has_room || self.environment.budget.has_readers(&events) =>
                {
                    self.holds = Holds::Revision(number);
                    self.sending =
                        Some(self.environment.budget.frames(events.into(), &self.hang_up));
                }
                Due::Step(events, _) => {
                    drop(events);
                    let room = self.environment.budget.room_for_changes();
                    if Box::pin(timeout(WHILE_WAITING, room)).await.is_err() {
                        return Some(self.say_behind());
                    }
                    has_room = true;
                }
                Due::Transfer => {
                    match Box::pin(timeout(WHILE_WAITING, self.begin_transfer())).await {
                        Ok(begun) => begun?,
                        Err(_) => return Some(self.say_behind()),
                    }
                }
                Due::End => return None,
            }
        }
    }

    async fn begin_transfer(&mut self) -> Option<()> {
        let (environment, format) = (&self.environment, Format::Stream(self.protocol));
        let lacks = |revision: &Revision| match &self.holds {
            Holds::Basis(basis) => basis.lacks_of(revision),
            Holds::Revision(_) => Extent::Everything,
        };
        let precedence = match self.holds {
            Holds::Basis(_) => Precedence::Newcomer,
            Holds::Revision(_) => Precedence::Running,
        };
        let encoded = environment
            .encoder
            .transfer(format, precedence, lacks)
            .await?;
        if encoded.extent == Extent::Everything {
            environment.usage.full_transfers.up();
        }
        self.holds = Holds::Revision(encoded.revision);
        self.sending = Some(environment.budget.frames(encoded.payload, &self.hang_up));
        Some(())
    }

    fn say_behind(&mut self) -> Bytes {
        let staleness = self.published.borrow().staleness;
        let behind = || {
            Box::new(
                staleness
                    .ageing_from(Instant::now())
                    .older_by(WHILE_WAITING),
            )
        };
        comment(**self.behind.get_or_insert_with(behind))
    }

    /// Flags are sent before a comment, since the comment may say that they are fresh.
    fn due(&mut self) -> Due {
        let published = self.published.borrow_and_update();
        if published.is_closing || self.key.is_removed() {
            return Due::End;
        }
        match (&published.revision, &self.holds) {
            (Some(_), Holds::Basis(_)) => return Due::Transfer,
            (Some(revision), &Holds::Revision(held)) if held != revision.number => {
                let step = revision.step_from(held, self.protocol);
                return step.map_or(Due::Transfer, |events| Due::Step(events, held + 1));
            }
            _ => {}
        }
        if self.behind.take().is_none() && self.heartbeats == published.heartbeats {
            return Due::Nothing;
        }
        self.heartbeats = published.heartbeats;
        Due::Comment(comment(published.staleness))
    }
}

fn comment(staleness: Staleness) -> Bytes {
    let (heard, stale) = (staleness.heard_millis(), staleness.millis());
    format!(":heard-ms {heard}\n:stale-ms {stale}\n\n").into()
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.environment.usage.open_streams.down();
        self.key.open_streams.down();
    }
}
