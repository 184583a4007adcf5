//! The SDK's log lines.
//!
//! A `tracing` subscriber is the application's code. One that panics, as some do once their pipe is
//! closed, loses the line and stops nothing.

use std::mem;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub(crate) use tracing::{Instrument, Span};

const QUIET: Duration = Duration::from_secs(60);

/// The span that this thread is in, for work that moves to another.
pub(crate) fn current_span() -> Span {
    crate::contain::call(Span::current).unwrap_or_else(|_| Span::none())
}

macro_rules! at_level {
    ($level:ident, $($line:tt)+) => {{
        let _ = $crate::contain::call(|| tracing::$level!($($line)+));
    }};
}

macro_rules! debug {
    ($($line:tt)+) => { $crate::logging::at_level!(debug, $($line)+) };
}

macro_rules! info {
    ($($line:tt)+) => { $crate::logging::at_level!(info, $($line)+) };
}

macro_rules! warning {
    ($($line:tt)+) => { $crate::logging::at_level!(warn, $($line)+) };
}

macro_rules! error {
    ($($line:tt)+) => { $crate::logging::at_level!(error, $($line)+) };
}

// A macro cannot be declared as `warn`, which is also an attribute.
pub(crate) use {at_level, debug, error, info, warning as warn};

/// Lets one kind of line be logged at once, and then once a minute, so that it cannot flood the log.
#[derive(Debug, Default)]
pub(crate) struct LogThrottle(Mutex<Unlogged>);

#[derive(Debug, Default)]
struct Unlogged {
    since: Option<Instant>,
    times: u64,
}

impl LogThrottle {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Unlogged {
            since: None,
            times: 0,
        }))
    }

    /// Counts one occurrence. If a line is due, returns how many that line stands for.
    pub(crate) fn count(&self, now: Instant) -> Option<u64> {
        self.add(1, now)
    }

    pub(crate) fn add(&self, times: u64, now: Instant) -> Option<u64> {
        let mut unlogged = self.0.lock();
        unlogged.times += times;
        if unlogged.since.is_some_and(|since| now - since < QUIET) {
            return None;
        }
        unlogged.since = Some(now);
        Some(mem::take(&mut unlogged.times))
    }

    /// How many occurrences no line has stood for, if there are any.
    pub(crate) fn into_unlogged(self) -> Option<u64> {
        Some(self.0.into_inner().times).filter(|times| *times > 0)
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
