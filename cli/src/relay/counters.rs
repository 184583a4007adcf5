//! What the relay counts.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Debug, Default)]
pub(super) struct Count(AtomicU64);

impl Count {
    pub(super) fn up(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub(super) fn down(&self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }

    pub(super) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// The counters of the whole relay.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub(super) open_connections: Count,
    pub(super) refused_connections: Count,
    /// Browsers and phones that found no slot for their connection or their stream.
    pub(super) refused_public_callers: Count,
    pub(super) unknown_keys: Count,
}

/// The counters of one environment.
#[derive(Debug, Default)]
pub(super) struct Usage {
    pub(super) open_streams: Count,
    /// The open streams that are browsers' and phones'.
    pub(super) public_streams: Count,
    /// Requests with a key other than the `sdk_key`, or with a hash under one.
    pub(super) accepted_key_requests: Count,
    pub(super) polls: Count,
    pub(super) full_transfers: Count,
    pub(super) ofrep_requests: Count,
    pub(super) accepted_batches: Count,
    pub(super) refused_batches: Count,
}
