//! Streams of browsers and phones.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flagkeel::Context;
use futures_util::{StreamExt, stream};
use hyper::body::Frame;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Call;
use super::poll::{basis_of, options_of};
use crate::relay::counters::Count;
use crate::relay::directory::Audience;
use crate::relay::environment::Environment;
use crate::relay::front::{self, Delivery, HEARTBEAT, PING, Subscriber, Wants};
use crate::relay::routes::reply::{self, Refusal, Reply, ReplyExt};

/// How often a stream that waits for its turn shows that it is alive.
const WHILE_WAITING: Duration = Duration::from_secs(5);

/// Opens a stream. With no context, the stream only pings.
pub(super) async fn open(
    call: Call,
    context: Option<Context>,
    hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    let wants = context.map_or(Wants::Notice(PING), |it| {
        Wants::Results(it, options_of(&call))
    });
    Ok(of(call, wants, hang_up))
}

pub(super) fn of(call: Call, wants: Wants, hang_up: &Arc<Notify>) -> Reply {
    let environment = Arc::clone(&call.environment);
    let reader = Reader {
        subscriber: Subscriber::new(wants, basis_of(&call), call.credential, hang_up),
        environment: call.environment,
        audience: call.audience,
    };
    reader.counts().for_each(Count::up);
    let frames = stream::unfold(reader, async |reader| {
        let bytes = reader.next().await?;
        Some((Ok(Frame::data(bytes)), reader))
    });
    reply::event_stream(frames.boxed()).about(&environment.published.borrow())
}

struct Reader {
    environment: Arc<Environment>,
    audience: Audience,
    subscriber: Arc<Subscriber>,
}

impl Reader {
    /// Each count of open streams that it is part of.
    fn counts(&self) -> impl Iterator<Item = &Count> {
        let (usage, signer) = (&self.environment.usage, self.subscriber.credential.signer());
        let own = [&usage.open_streams, &usage.public_streams].into_iter();
        own.chain(signer.map(|key| &key.open_streams))
    }

    async fn next(&self) -> Option<Bytes> {
        loop {
            if let Delivery::Frame(frame) = poll_fn(|cx| self.subscriber.poll_next(cx)).await {
                return Some(frame);
            }
            if self.subscriber.credential.is_removed()
                || self.environment.published.borrow().is_closing
            {
                return None;
            }
            // The future is boxed, or its size would count for every stream.
            match Box::pin(timeout(WHILE_WAITING, self.subscribe())).await {
                Ok(subscribed) => subscribed?,
                Err(_) => {
                    self.subscriber.unsubscribe();
                    return Some(Bytes::from_static(HEARTBEAT));
                }
            }
        }
    }

    async fn subscribe(&self) -> Option<()> {
        self.environment.public_budget.room().await;
        front::subscribe(&self.environment, self.audience, &self.subscriber).await
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.counts().for_each(Count::down);
    }
}
