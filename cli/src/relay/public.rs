//! What browsers and phones may take of the processor and of the big segment store.
//! Anyone can call as one of them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::Span;

use super::config::Limits;

/// How long a request may wait for its turn.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// How many keys of public callers one environment looks up at a time.
const LOOKUPS: u32 = 64;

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
        let permit = timeout(LONGEST_WAIT, Arc::clone(&self.0).acquire_owned()).await;
        run_in(permit.ok()?.ok()?, work).await
    }

    /// Runs work for open streams, which cannot be refused. Turns go in order, so split long work.
    /// `None` if the relay is stopping.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        run_in(Arc::clone(&self.0).acquire_owned().await.ok()?, work).await
    }
}

/// Turns to ask an environment's big segment store. Server-side SDKs read the same store, and one
/// lookup that times out under load has the relay's client do without it for a while.
pub(super) struct PublicLookups(Semaphore);

impl PublicLookups {
    pub(super) fn new() -> Self {
        Self(Semaphore::new(LOOKUPS as usize))
    }

    /// For a context with so many keys. `None` if its turn does not come soon.
    pub(super) async fn permit(&self, keys: usize) -> Option<SemaphorePermit<'_>> {
        let count = u32::try_from(keys).map_or(LOOKUPS, |keys| keys.min(LOOKUPS));
        let permit = timeout(LONGEST_WAIT, self.0.acquire_many(count)).await;
        permit.ok()?.ok()
    }
}

async fn run_in<T: Send + 'static>(
    permit: OwnedSemaphorePermit,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let span = Span::current();
    let work = move || {
        // The work goes on if the caller hangs up.
        let _permit = permit;
        span.in_scope(work)
    };
    spawn_blocking(work).await.ok()
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn each_key_of_a_context_counts_as_a_lookup() {
        let lookups = PublicLookups::new();
        let most = lookups.permit(62).await.unwrap();
        assert!(lookups.permit(2).now_or_never().is_some());
        assert!(lookups.permit(3).now_or_never().is_none());
        drop(most);
        assert!(lookups.permit(500).await.is_some());
    }
}
