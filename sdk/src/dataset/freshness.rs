//! How old flags are. Nothing here changes merely because time passes.

use std::time::{Duration, SystemTime};

use crate::runtime::Moment;

/// Clocks that are kept in step may still differ by this much.
const CLOCK_SLACK: Duration = Duration::from_secs(1);
/// No flags are really 20 years old.
const MIN_UNKNOWN_AGE: Duration = Duration::from_secs(20 * 365 * 24 * 3600);

/// `Time` is a bare `Instant` in the schedule, which knows no date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness<Time = Moment> {
    /// Any change would arrive at once.
    Live,
    /// The flags were `age` old at `at`. A cache file can be older than the monotonic clock.
    Aging { at: Time, age: Duration },
}

impl<Time> Freshness<Time> {
    pub(crate) fn as_of(at: Time) -> Self {
        Self::Aging {
            at,
            age: Duration::ZERO,
        }
    }
}

impl Freshness {
    /// Flags that some process, by its own clock, last knew to be current at `date`. `None` if that
    /// is in the future, since one of the clocks is then wrong.
    pub(crate) fn dated(date: SystemTime, now: Moment) -> Option<Self> {
        let is_future = date
            .duration_since(now.date)
            .is_ok_and(|by| by > CLOCK_SLACK);
        (!is_future).then(|| Self::Aging {
            at: now,
            age: now.since(date),
        })
    }

    /// Flags of unknown age count as dating from 1970, so that they never pass for fresh.
    pub(crate) fn unknown(now: Moment) -> Self {
        Self::Aging {
            at: now,
            age: now.since(SystemTime::UNIX_EPOCH),
        }
    }

    pub(crate) fn is_unknown(self) -> bool {
        matches!(self, Self::Aging { age, .. } if age >= MIN_UNKNOWN_AGE)
    }

    /// Flags that a relay says are `age` old. With none, it hears of each change at once.
    pub(crate) fn relayed(age: Duration, now: Moment) -> Self {
        match age {
            Duration::ZERO => Self::Live,
            age => Self::Aging { at: now, age },
        }
    }

    pub(crate) fn or_older(self, other: Self, now: Moment) -> Self {
        match self == Self::Live || other.age(now) > self.age(now) {
            true => other,
            false => self,
        }
    }

    /// `now`, less the age that a relay has declared.
    pub(super) fn declared_at(self, now: Moment) -> Moment {
        match self {
            Self::Aging { at, age } if !age.is_zero() => Moment {
                instant: at.instant.checked_sub(age).unwrap_or(at.instant),
                date: self.confirmed_at(now),
            },
            _ => now,
        }
    }

    /// The age by whichever clock has gone further. The monotonic one may stand still while a
    /// serverless function is frozen, and the date may be set back.
    pub(crate) fn age(self, now: Moment) -> Duration {
        match self {
            Self::Live => Duration::ZERO,
            Self::Aging { at, age } => {
                age.saturating_add((now.instant - at.instant).max(now.since(at.date)))
            }
        }
    }

    pub(crate) fn confirmed_at(self, now: Moment) -> SystemTime {
        match self {
            Self::Live => now.date,
            Self::Aging { at, age } => at.date.checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Clock;

    #[test]
    fn flags_age_while_either_clock_stands_still() {
        let (then, hour) = (Clock::default().moment(), Duration::from_secs(3600));
        let thawed = Moment {
            date: then.date + hour,
            ..then
        };
        let set_back = Moment {
            instant: then.instant + hour,
            ..then
        };
        for now in [thawed, set_back] {
            assert_eq!(Freshness::as_of(then).age(now), hour);
        }
    }
}
