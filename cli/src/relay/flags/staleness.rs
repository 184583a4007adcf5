//! How old the relay's flags are, as it tells its callers.

use std::time::{Duration, Instant, UNIX_EPOCH};

/// A smaller change waits for the next heartbeat. Each relay of a chain would otherwise pass on the
/// heartbeats of those before it.
const WORTH_TELLING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(in crate::relay) struct Staleness {
    at: Instant,
    /// Zero while changes arrive as they are made, and it then stays so.
    age: Duration,
}

impl Staleness {
    pub(super) fn new(age: Duration, at: Instant) -> Self {
        Self { at, age }
    }

    /// Of flags that nobody has confirmed. They count as dating from 1970, so that a caller takes
    /// any others to be newer.
    pub(super) fn unknown() -> Self {
        let age = UNIX_EPOCH.elapsed().unwrap_or(Duration::MAX);
        Self::new(age, Instant::now())
    }

    /// Rounded up, so that only fresh flags give zero.
    pub(in crate::relay) fn millis(self) -> u64 {
        match self.age {
            Duration::ZERO => 0,
            _ => {
                let millis = self.age_at(Instant::now()).as_nanos().div_ceil(1_000_000);
                millis.try_into().unwrap_or(u64::MAX)
            }
        }
    }

    /// Whether callers who were `told` that would now be wrong.
    pub(super) fn is_news_after(self, told: Self) -> bool {
        match (self.age.is_zero(), told.age.is_zero()) {
            (false, false) => self.age.abs_diff(told.age_at(self.at)) >= WORTH_TELLING,
            (is_fresh, was_fresh) => is_fresh != was_fresh,
        }
    }

    fn age_at(self, now: Instant) -> Duration {
        self.age.saturating_add(now - self.at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_caller_could_not_work_out_is_news() {
        let (start, secs) = (Instant::now(), Duration::from_secs);
        let seen = |age, at| Staleness::new(secs(age), start + secs(at));
        for (told, later, is_news) in [
            (seen(0, 0), seen(0, 20), false),
            (seen(0, 0), seen(1, 1), true),
            (seen(5, 0), seen(0, 1), true),
            (seen(5, 0), seen(25, 20), false),
            (seen(5, 0), seen(1, 20), true),
        ] {
            assert_eq!(later.is_news_after(told), is_news, "{told:?} {later:?}");
        }
    }
}
