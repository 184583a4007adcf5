//! How old the relay's flags are, as it tells its callers.

use std::time::{Duration, Instant, UNIX_EPOCH};

use flagkeel::Status;

/// A smaller change waits for the next heartbeat. Each relay of a chain would otherwise pass on the
/// heartbeats of those before it.
const WORTH_TELLING: Duration = Duration::from_secs(1);

/// Callers take flags from 1970 for a last resort, so no other flags are said to be older than
/// this.
const OLDEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Clone, Copy, Debug)]
pub(in crate::relay) struct Staleness {
    at: Instant,
    /// Zero while changes arrive as they are made, and it then stays so.
    age: Duration,
    /// How long before `at` the flag service was last heard. A flag file is always heard.
    silence: Duration,
}

impl Staleness {
    pub(super) fn of(status: &Status, at: Instant) -> Self {
        let age = status.stale_for().min(OLDEST);
        // A store may be read often, and yet not say when the service was last heard.
        let unknown = if age < OLDEST {
            Self::last_resort(at).silence
        } else {
            OLDEST
        };
        Self {
            at,
            age,
            silence: status
                .silent_for()
                .map_or(unknown, |silence| silence.min(OLDEST)),
        }
    }

    /// The staleness of flags that nobody has confirmed. They count as dating from 1970, so that a
    /// caller takes any others to be newer.
    pub(super) fn last_resort(at: Instant) -> Self {
        let age = UNIX_EPOCH.elapsed().unwrap_or(Duration::MAX);
        Self {
            at,
            age,
            silence: age,
        }
    }

    /// The staleness of flags that are not kept up to date after `now`.
    pub(in crate::relay) fn ageing_from(self, now: Instant) -> Self {
        let grown = |age: Duration| match age {
            Duration::ZERO => Duration::from_nanos(1),
            _ => age.saturating_add(now - self.at),
        };
        Self {
            at: now,
            age: grown(self.age),
            silence: grown(self.silence),
        }
    }

    pub(in crate::relay) fn older_by(self, more: Duration) -> Self {
        Self {
            age: self.age.saturating_add(more),
            silence: self.silence.saturating_add(more),
            ..self
        }
    }

    pub(in crate::relay) fn millis(self) -> u64 {
        self.millis_now(self.age)
    }

    pub(in crate::relay) fn heard_millis(self) -> u64 {
        self.millis_now(self.silence)
    }

    /// Rounded up, so that only what stays fresh gives zero.
    fn millis_now(self, age: Duration) -> u64 {
        match age {
            Duration::ZERO => 0,
            _ => {
                let nanos = age.saturating_add(self.at.elapsed()).as_nanos();
                nanos.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
            }
        }
    }

    /// Whether callers who were `told` that staleness would now be wrong.
    pub(super) fn differs_from(self, told: Self) -> bool {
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
        let seen = |age, at| Staleness {
            at: start + secs(at),
            age: secs(age),
            silence: secs(age),
        };
        for (told, later, has_changed) in [
            (seen(0, 0), seen(0, 20), false),
            (seen(0, 0), seen(1, 1), true),
            (seen(5, 0), seen(0, 1), true),
            (seen(5, 0), seen(25, 20), false),
            (seen(5, 0), seen(1, 20), true),
        ] {
            assert_eq!(later.differs_from(told), has_changed, "{told:?} {later:?}");
        }
    }
}
