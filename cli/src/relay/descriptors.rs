//! The share of the limit on open files that is kept for delivering events.

use std::io;

/// 2,000 batches a second need 500, with the service a quarter of a second away.
const MAX_REQUESTS: usize = 1024;
/// A request that finds no idle connection opens one, and may then take another that comes free.
const DESCRIPTORS_PER_REQUEST: usize = 2;
/// Server-side events get at most one part in this many of the limit.
const SHARE: usize = 3;

/// How many browsers' events, and phones', may have under way beside so many for server-side ones.
pub(super) fn public_requests(requests: usize) -> usize {
    requests.div_ceil(8)
}

pub(super) struct EventSockets {
    /// How many each environment that starts now may have under way.
    pub(super) requests: usize,
    /// For all environments.
    pub(super) descriptors: usize,
    limit: usize,
}

impl EventSockets {
    /// Raises the limit on open files as far as the system allows, since more environments may come.
    pub(super) fn reserve(environments: usize) -> io::Result<Self> {
        let limit = rlimit::increase_nofile_limit(u64::MAX)?;
        let mut sockets = Self {
            requests: MAX_REQUESTS,
            descriptors: 0,
            limit: limit.try_into().unwrap_or(usize::MAX),
        };
        sockets.share_among(environments);
        Ok(sockets)
    }

    pub(super) fn share_among(&mut self, environments: usize) {
        let per_request = environments.max(1) * DESCRIPTORS_PER_REQUEST;
        let requests = (self.limit / SHARE / per_request).clamp(1, MAX_REQUESTS);
        if requests < self.requests {
            tracing::info!(
                "the limit on open files lets each environment deliver {requests} batches at once"
            );
        }
        let all = requests + 2 * public_requests(requests);
        (self.requests, self.descriptors) = (requests, all * per_request);
    }
}
