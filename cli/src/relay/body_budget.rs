//! What the large request bodies of one environment may take. No other environment shares it.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct BodyBudget {
    pub(super) events: ArrivingBytes,
    pub(super) contexts: ArrivingBytes,
    /// Contexts and events of browsers and phones.
    pub(super) public: ArrivingBytes,
    threads: Arc<Semaphore>,
}

#[derive(Default)]
pub(super) struct ArrivingBytes(Arc<AtomicUsize>);

/// Its bytes count as arriving until it is dropped.
pub(super) struct Claim {
    arriving: Arc<AtomicUsize>,
    bytes: usize,
}

/// How many bodies of one environment are read at once. That work is all computing.
fn threads() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

impl BodyBudget {
    pub(super) fn new() -> Self {
        Self {
            events: ArrivingBytes::default(),
            contexts: ArrivingBytes::default(),
            public: ArrivingBytes::default(),
            threads: Arc::new(Semaphore::new(threads())),
        }
    }

    /// Waits for a turn on one of the environment's blocking threads.
    pub(super) async fn thread(&self) -> OwnedSemaphorePermit {
        let permit = Arc::clone(&self.threads).acquire_owned().await;
        permit.expect("the semaphore is never closed")
    }
}

impl ArrivingBytes {
    /// It fails if more than `room` would then be arriving.
    pub(super) fn claim(&self, bytes: usize, room: usize) -> Option<Claim> {
        let add = |arriving: usize| arriving.checked_add(bytes).filter(|sum| *sum <= room);
        self.0.fetch_update(Relaxed, Relaxed, add).ok()?;
        let arriving = Arc::clone(&self.0);
        Some(Claim { arriving, bytes })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.arriving.fetch_sub(self.bytes, Relaxed);
    }
}
