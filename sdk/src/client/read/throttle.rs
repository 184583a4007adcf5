//! Keeps a mistake that is made on every request from flooding the log.

use std::mem;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const QUIET: Duration = Duration::from_secs(60);

/// Lets one kind of line be logged at once, and then once a minute.
#[derive(Debug, Default)]
pub(super) struct LogThrottle(Mutex<Unlogged>);

#[derive(Debug, Default)]
struct Unlogged {
    since: Option<Instant>,
    times: u64,
}

impl LogThrottle {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(Unlogged {
            since: None,
            times: 0,
        }))
    }

    /// Counts one occurrence. If a line is due, returns how many that line stands for.
    pub(super) fn count(&self, now: Instant) -> Option<u64> {
        let mut unlogged = self.0.lock();
        unlogged.times += 1;
        if unlogged.since.is_some_and(|since| now - since < QUIET) {
            return None;
        }
        unlogged.since = Some(now);
        Some(mem::take(&mut unlogged.times))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_due_at_once_and_then_each_minute_with_the_count_since_the_last() {
        let (throttle, start) = (LogThrottle::new(), Instant::now());
        let due =
            [0, 1, 59, 60, 119, 4000].map(|at| throttle.count(start + Duration::from_secs(at)));
        assert_eq!(due, [Some(1), None, None, Some(3), None, Some(2)]);
    }
}
