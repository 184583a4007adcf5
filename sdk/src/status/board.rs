//! Where the status is published.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::SystemTime;

use arc_swap::ArcSwap;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::time::Instant;

use super::{Facts, Freshness, LastError, Outlook, Plan, SourceState, State, Status};
use crate::error::{SourceError, SourceErrorKind};
use crate::runtime::Clock;

/// How many changes a listener may fall behind before it misses the oldest.
const BACKLOG: usize = 64;

#[derive(Debug)]
pub(crate) struct Board {
    clock: Clock,
    facts: ArcSwap<Facts>,
    /// Also the lock that writers take turns by. Reading the status does not touch it.
    changes: Mutex<broadcast::Sender<Status>>,
}

impl Board {
    pub(crate) fn new(clock: Clock) -> Self {
        let facts = ArcSwap::from_pointee(Facts::at_start(clock.now()));
        Self {
            clock,
            facts,
            changes: Mutex::new(broadcast::Sender::new(BACKLOG)),
        }
    }

    pub(crate) fn now(&self) -> Instant {
        self.clock.now()
    }

    pub(crate) fn facts(&self) -> Arc<Facts> {
        self.facts.load_full()
    }

    pub(crate) fn status(&self) -> Status {
        Status {
            facts: self.facts(),
            now: self.clock.now(),
            wall_clock: SystemTime::now(),
        }
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Facts)) {
        let changes = self.changes.lock();
        let before = self.facts();
        let mut after = Facts::clone(&before);
        change(&mut after);
        if before.state != State::Off && after != *before {
            self.facts.store(Arc::new(after));
            let _ = changes.send(self.status());
        }
    }

    /// Shows a failure of the cache file or a store. The state is about sources, and stays.
    pub(crate) fn report_store_error(
        &self,
        component: &str,
        cause: impl fmt::Display,
    ) -> SourceError {
        let error = SourceError::new(SourceErrorKind::StoreError, cause);
        self.update(|facts| {
            facts.last_error = Some(LastError::now(component.into(), error.clone()))
        });
        error
    }

    /// Says that updates have stopped, and why if that was not asked for. Nothing changes after it.
    pub(crate) fn turn_off(&self, cause: Option<&str>) {
        let now = self.clock.now();
        self.update(|facts| {
            facts.enter(State::Off);
            if facts.freshness == Freshness::Live {
                facts.freshness = Freshness::as_of(now);
            }
            if let Some(cause) = cause {
                facts.last_error = Some(LastError::now(
                    "client".into(),
                    SourceError::terminal(cause),
                ));
            }
            let Plan {
                synchronizers,
                fdv1_fallback,
                directed_until,
                outlook,
            } = &mut facts.plan;
            (*directed_until, *outlook) = (None, Outlook::Idle);
            for source in synchronizers.iter_mut().chain(fdv1_fallback) {
                (source.state, source.next_attempt) = (SourceState::Available, None);
            }
        });
    }

    pub(crate) fn changes(&self) -> StatusChanges {
        let changes = self.changes.lock();
        let current = self.status();
        let later = (current.state() != State::Off).then(|| changes.subscribe());
        StatusChanges(
            stream::iter([current])
                .chain(stream::unfold(later, next_change))
                .fuse()
                .boxed(),
        )
    }
}

type Subscription = Option<broadcast::Receiver<Status>>;

async fn next_change(subscription: Subscription) -> Option<(Status, Subscription)> {
    let mut changes = subscription?;
    loop {
        match changes.recv().await {
            Ok(status) if status.state() == State::Off => return Some((status, None)),
            Ok(status) => return Some((status, Some(changes))),
            Err(RecvError::Lagged(_)) => {}
            Err(RecvError::Closed) => return None,
        }
    }
}

/// A stream of the current [`Status`] and then each change. It ends after [`State::Off`].
///
/// A listener that falls 64 changes behind misses the oldest; it never holds the client up.
#[must_use = "streams do nothing unless polled"]
pub struct StatusChanges(BoxStream<'static, Status>);

impl StatusChanges {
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
