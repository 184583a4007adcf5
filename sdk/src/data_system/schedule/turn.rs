//! The time that one source is active, and the timers that run during it.

use std::time::Duration;

use tokio::time::Instant;

use crate::sources::SourceError;

#[derive(Clone, Debug)]
pub(super) struct Turn {
    pub(super) slot: usize,
    /// `None` while the source waits between attempts.
    pub(super) attempt: Option<OpenAttempt>,
    pub(super) has_attempted: bool,
    pub(super) has_succeeded: bool,
    /// A success needs no further initializer.
    pub(super) is_conclusive: bool,
    pub(super) last_error: Option<SourceError>,
    /// Runs until the first success. It also bounds the wait for the data that a directive comes with.
    pub(super) first_result: Timer,
    /// Runs from the first error since a success.
    pub(super) fallback: Timer,
    pub(super) recovery: Timer,
}

#[derive(Clone, Debug)]
pub(super) struct OpenAttempt {
    pub(super) serial: u64,
    pub(super) has_succeeded: bool,
    /// A directive, with its TTL, to obey once the data that came with it has been applied.
    pub(super) directive: Option<Directive>,
    /// Runs from the start of a poll to its first sign of life. A custom source may never time out.
    pub(super) response: Timer,
    /// Runs while a transfer is under way, which for a poll is until it ends.
    pub(super) stall: Timer,
    /// Runs from a stream's first success to its reset threshold.
    pub(super) health: Timer,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Directive {
    pub(super) ttl: Option<Duration>,
}

impl Turn {
    pub(super) fn new(slot: usize, first_result_by: Instant) -> Self {
        Self {
            slot,
            attempt: None,
            has_attempted: false,
            has_succeeded: false,
            is_conclusive: false,
            last_error: None,
            first_result: Timer::Running(first_result_by),
            fallback: Timer::Off,
            recovery: Timer::Off,
        }
    }

    pub(super) fn begin_attempt(&mut self, serial: u64, response: Timer) {
        self.has_attempted = true;
        self.attempt = Some(OpenAttempt {
            serial,
            has_succeeded: false,
            directive: None,
            response,
            stall: Timer::Off,
            health: Timer::Off,
        });
    }

    pub(super) fn directive(&self) -> Option<Directive> {
        self.attempt.as_ref()?.directive
    }

    /// The source has had its chance, and gives way as soon as another is available.
    pub(super) fn is_overdue(&self) -> bool {
        self.first_result == Timer::Elapsed || self.fallback == Timer::Elapsed
    }

    pub(super) fn deadlines(&self) -> impl Iterator<Item = Instant> {
        let of_attempt = self
            .attempt
            .iter()
            .flat_map(|attempt| [attempt.response, attempt.stall, attempt.health]);
        let timers = [self.first_result, self.fallback, self.recovery]
            .into_iter()
            .chain(of_attempt);
        timers.filter_map(|timer| match timer {
            Timer::Running(deadline) => Some(deadline),
            Timer::Off | Timer::Elapsed => None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timer {
    Off,
    Running(Instant),
    Elapsed,
}

impl Timer {
    pub(super) fn set(&mut self, deadline: Instant) {
        *self = Self::Running(deadline);
    }

    /// Sets it again, unless it is off.
    pub(super) fn restart(&mut self, deadline: Instant) {
        if *self != Self::Off {
            self.set(deadline);
        }
    }

    /// True once, when its deadline has passed.
    pub(super) fn fires(&mut self, now: Instant) -> bool {
        let fires = matches!(*self, Self::Running(deadline) if deadline <= now);
        if fires {
            *self = Self::Elapsed;
        }
        fires
    }
}
