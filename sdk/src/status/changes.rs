//! The stream of statuses.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::sync::broadcast::{self, error::RecvError};

use super::{State, Status};

/// A stream of the current [`Status`] and then each change. It ends after [`State::Off`].
///
/// A listener that falls 64 changes behind misses the oldest; it never holds the client up.
#[must_use = "streams do nothing unless polled"]
pub struct StatusChanges(BoxStream<'static, Status>);

impl StatusChanges {
    pub(super) fn new(
        current: Status,
        later: impl FnOnce() -> broadcast::Receiver<Status>,
    ) -> Self {
        let later = (current.state() != State::Off).then(later);
        let later = stream::unfold(later, next_change);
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

type Later = Option<broadcast::Receiver<Status>>;

async fn next_change(later: Later) -> Option<(Status, Later)> {
    let mut changes = later?;
    loop {
        match changes.recv().await {
            Ok(status) if status.state() == State::Off => return Some((status, None)),
            Ok(status) => return Some((status, Some(changes))),
            Err(RecvError::Lagged(_)) => {}
            Err(RecvError::Closed) => return None,
        }
    }
}
