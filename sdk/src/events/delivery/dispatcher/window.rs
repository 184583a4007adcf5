//! How many requests for forwarded batches may be under way.

/// This many may go before the service has shown that it takes more.
pub(in crate::events) const INITIAL_WINDOW: usize = 64;
/// A failure undoes this many successes.
const FAILURE_WEIGHT: usize = 16;
/// Under a rate limit, it takes this many successes to allow one more request.
const SLOW_GROWTH: usize = 16;

/// A congestion window. It doubles with each round trip while the service takes all that it is
/// sent, and follows what is under way, so that a size reached earlier allows no sudden burst.
#[derive(Debug)]
pub(super) struct Window {
    size: usize,
    pub(super) limit: usize,
    /// The successes since a 429, until delivery has caught up. Doubling would far overshoot.
    since_rate_limit: Option<usize>,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: INITIAL_WINDOW,
            limit: INITIAL_WINDOW,
            since_rate_limit: None,
        }
    }
}

impl Window {
    pub(super) fn size(&self) -> usize {
        self.size.min(self.limit)
    }

    pub(super) fn succeeded(&mut self, under_way: usize) {
        self.since_rate_limit = self.since_rate_limit.map(|count| count.wrapping_add(1));
        let grows = (self.since_rate_limit).is_none_or(|count| count % SLOW_GROWTH == 0);
        self.resize((self.size() + usize::from(grows)).min(2 * under_way));
    }

    pub(super) fn rate_limited(&mut self) {
        self.since_rate_limit = Some(0);
    }

    pub(super) fn caught_up(&mut self) {
        self.since_rate_limit = None;
    }

    pub(super) fn failed(&mut self, under_way: usize) {
        self.resize(self.size().min(under_way).saturating_sub(FAILURE_WEIGHT));
    }

    fn resize(&mut self, size: usize) {
        self.size = size.max(INITIAL_WINDOW);
    }
}
