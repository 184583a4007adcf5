//! What browsers and phones may take of the processor. Anyone can call as one of them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::Span;

use super::config::Limits;

/// How long a request may wait for its turn.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Runs public callers' work away from the threads that serve connections, on at most
/// `public_threads` at once. Clones share those, as all environments do.
#[derive(Clone)]
pub(super) struct PublicThreads(Arc<Semaphore>);

impl PublicThreads {
    pub(super) fn new(limits: &Limits) -> Self {
        Self(Arc::new(Semaphore::new(limits.public_threads)))
    }

    /// For a request, which can be refused. `None` if its turn does not come soon.
    pub(super) async fn try_run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let turn = timeout(LONGEST_WAIT, Arc::clone(&self.0).acquire_owned()).await;
        run_in(turn.ok()?.ok()?, work).await
    }

    /// For what open streams are owed. Turns go in order, so split long work. `None` if the relay
    /// is stopping.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        run_in(Arc::clone(&self.0).acquire_owned().await.ok()?, work).await
    }
}

async fn run_in<T: Send + 'static>(
    turn: OwnedSemaphorePermit,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let span = Span::current();
    let work = move || {
        // The work goes on if the caller hangs up.
        let _turn = turn;
        span.in_scope(work)
    };
    spawn_blocking(work).await.ok()
}
