//! How old flags are. Nothing here changes merely because time passes.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::runtime::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// Any change would arrive at once.
    Live,
    /// The flags were `age` old at `at`. A cache file can be older than the monotonic clock.
    Aging { at: Moment, age: Duration },
}

impl Freshness {
    pub(crate) fn as_of(at: Moment) -> Self {
        Self::Aging {
            at,
            age: Duration::ZERO,
        }
    }

    /// Flags that some process, by its own clock, last knew to be current at `date`.
    pub(crate) fn dated(date: SystemTime, now: Moment) -> Self {
        Self::Aging {
            at: now,
            age: now.since(date),
        }
    }

    pub(crate) fn age(self, now: Instant) -> Duration {
        match self {
            Self::Live => Duration::ZERO,
            Self::Aging { at, age } => age.saturating_add(now - at.instant),
        }
    }

    /// The monotonic clock may stand still while a serverless function is frozen.
    pub(crate) fn age_by_either_clock(self, now: Moment) -> Duration {
        self.age(now.instant).max(now.since(self.confirmed_at(now)))
    }

    pub(crate) fn confirmed_at(self, now: Moment) -> SystemTime {
        match self {
            Self::Live => now.date,
            Self::Aging { at, age } => at.date.checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH),
        }
    }
}
