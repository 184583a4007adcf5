//! How many requests for forwarded batches may be under way.

/// This many may go before the service has shown that it takes more.
pub(in crate::events) const INITIAL_WINDOW: usize = 64;
/// A failure undoes this many successes. Under a rate limit, one request in 17 is then refused.
const FAILURE_WEIGHT: usize = 16;

/// A congestion window. It doubles with each round trip while the service takes all that it is
/// sent, and follows what is under way, so that a size reached earlier allows no sudden burst.
#[derive(Debug)]
pub(super) struct Window {
    size: usize,
    pub(super) limit: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: INITIAL_WINDOW,
            limit: INITIAL_WINDOW,
        }
    }
}

impl Window {
    pub(super) fn size(&self) -> usize {
        self.size.min(self.limit)
    }

    pub(super) fn succeeded(&mut self, under_way: usize) {
        self.resize((self.size() + 1).min(2 * under_way));
    }

    pub(super) fn failed(&mut self, under_way: usize) {
        self.resize(self.size().min(under_way).saturating_sub(FAILURE_WEIGHT));
    }

    fn resize(&mut self, size: usize) {
        self.size = size.max(INITIAL_WINDOW);
    }
}
