//! The stream of statuses.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::sync::broadcast::{self, error::RecvError};

use super::{Facts, State, Status};
use crate::dataset::Dataset;
use crate::runtime::Moment;

/// A status without its flags, which a listener that has fallen behind must not keep in memory.
pub(super) type Announcement = (Arc<Facts>, Moment);

/// A stream of the current [`Status`] and then each change. It ends after [`State::Off`].
///
/// A listener that falls 64 changes behind misses the oldest; it never holds the client up.
///
/// A change of flags or overrides alone is not announced. What a status says of those is as of the
/// moment that it is taken from the stream.
#[must_use = "streams do nothing unless polled"]
pub struct StatusChanges(BoxStream<'static, Status>);

impl StatusChanges {
    pub(super) fn new(
        current: Status,
        dataset: Arc<Dataset>,
        later: impl FnOnce() -> broadcast::Receiver<Announcement>,
    ) -> Self {
        let later = (current.state() != State::Off).then(later);
        let later = stream::unfold(later, next_change)
            .map(move |(facts, now)| Status::new(facts, now, &dataset));
        Self(stream::iter([current]).chain(later).fuse().boxed())
    }

    /// Waits for the next status. It gives `None` once the client is off.
    pub async fn changed(&mut self) -> Option<Status> {
        self.0.next().await
    }
}

impl Stream for StatusChanges {
    type Item = Status;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Status>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for StatusChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusChanges").finish_non_exhaustive()
    }
}

type Later = Option<broadcast::Receiver<Announcement>>;

async fn next_change(later: Later) -> Option<(Announcement, Later)> {
    let mut changes = later?;
    loop {
        match changes.recv().await {
            Ok(change) if change.0.state == State::Off => return Some((change, None)),
            Ok(change) => return Some((change, Some(changes))),
            Err(RecvError::Lagged(_)) => {}
            Err(RecvError::Closed) => return None,
        }
    }
}
