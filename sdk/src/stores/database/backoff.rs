//! How long a store is left alone after a request has failed. No I/O.

use std::time::Duration;

use tokio::time::Instant;

use crate::retry::{Doubling, Jitter};

const PAUSES: Doubling = Doubling {
    first: Duration::from_millis(500),
    ceiling: Duration::from_secs(30),
};
/// At first, a store that fails is asked for at most this many bytes a second.
const BYTES_A_SECOND_AT_FIRST: u64 = 1 << 20;
/// The rate falls to this. So a small write, such as a kill switch, never waits long.
const BYTES_A_SECOND_AT_LAST: u64 = 50_000;
const LONGEST_FOR_A_SMALL_WRITE: Duration = Duration::from_secs(2);
/// Failures that are further apart than this start the backoff over.
const FORGET_AFTER: Duration = Duration::from_secs(90);

#[derive(Debug)]
pub(super) struct Backoff {
    failures: u32,
    last: Option<(Instant, Duration)>,
    jitter: Jitter,
}

impl Backoff {
    pub(super) fn new(jitter: Jitter) -> Self {
        Self {
            failures: 0,
            last: None,
            jitter,
        }
    }

    /// Begins a pause after a request for `bytes` has failed, and gives its end.
    pub(super) fn pause(&mut self, bytes: usize, now: Instant) -> Instant {
        if self.last.is_some_and(|(at, _)| now - at > FORGET_AFTER) {
            self.failures = 0;
        }
        let at_rate = |rate| Duration::from_secs(bytes as u64 / rate).min(PAUSES.ceiling);
        let longest = at_rate(BYTES_A_SECOND_AT_LAST).max(LONGEST_FOR_A_SMALL_WRITE);
        let pause = PAUSES.after(self.failures);
        let pause = pause.clamp(at_rate(BYTES_A_SECOND_AT_FIRST), longest);
        let pause = self.jitter.up_to_a_quarter_off(pause);
        (self.last, self.failures) = (Some((now, pause)), self.failures.saturating_add(1));
        now + pause
    }

    pub(super) fn failures(&self) -> u32 {
        self.failures
    }

    pub(super) fn is_pausing(&self, now: Instant) -> bool {
        self.last.is_some_and(|(at, pause)| now < at + pause)
    }

    pub(super) fn clear(&mut self) {
        (self.failures, self.last) = (0, None);
    }
}
