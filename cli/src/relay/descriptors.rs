//! The share of the limit on open files that is kept for delivering events.

use std::io;

/// 2,000 batches a second need 500, with the service a quarter of a second away.
const MAX_REQUESTS: usize = 1024;
/// A request that finds no idle connection opens one, and may then take another that comes free.
const DESCRIPTORS_PER_REQUEST: usize = 2;
/// Delivery gets at most one part in this many of the limit. The rest is for callers.
const SHARE: usize = 3;

pub(super) struct EventSockets {
    /// How many each environment may have under way.
    pub(super) requests: usize,
    /// For all environments.
    pub(super) descriptors: usize,
}

impl EventSockets {
    /// Raises the limit on open files, and shares out what the system allows.
    pub(super) fn reserve(environments: usize) -> io::Result<Self> {
        let per_request = environments.max(1) * DESCRIPTORS_PER_REQUEST;
        let wanted = MAX_REQUESTS * per_request * SHARE;
        let limit = rlimit::increase_nofile_limit(wanted as u64)?.min(wanted as u64) as usize;
        let requests = (limit / SHARE / per_request).max(1);
        if requests < MAX_REQUESTS {
            tracing::info!(
                "the limit on open files lets each environment deliver {requests} batches at once"
            );
        }
        Ok(Self {
            requests,
            descriptors: requests * per_request,
        })
    }
}
