//! The source that is in use, and its attempt. All of this is forgotten when another takes over.

use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::Instant;

use super::Success;
use crate::error::SourceError;
use crate::retry::Jitter;
use crate::retry::timers::Timers;

/// A transfer that brings less than this in the stalled-transfer time has stalled.
pub(super) const ENOUGH_BYTES: usize = 4096;
/// A TTL from the service is used only within these bounds.
const SERVER_TTLS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);

#[derive(Clone, Debug, Default)]
pub(super) struct ActiveSource {
    pub(super) slot: usize,
    /// `None` while the source waits between attempts.
    pub(super) attempt: Option<OpenAttempt>,
    pub(super) has_attempted: bool,
    pub(super) has_succeeded: bool,
    /// It has had a success that needs no further initializer.
    pub(super) is_conclusive: bool,
    pub(super) last_error: Option<SourceError>,
    pub(super) has_missed_first_result: bool,
    pub(super) has_failed_too_long: bool,
    pub(super) wants_recovery: bool,
}

impl ActiveSource {
    pub(super) fn new(slot: usize) -> Self {
        Self {
            slot,
            ..Self::default()
        }
    }

    pub(super) fn directive(&self) -> Option<Directive> {
        self.attempt.as_ref()?.directive
    }

    pub(super) fn transfer_began(&self) -> Option<Instant> {
        Some(self.attempt.as_ref()?.transfer?.began)
    }

    /// Whether `FirstResult` or `Fallback` has passed, so that any available source replaces it.
    pub(super) fn is_overdue(&self) -> bool {
        self.has_missed_first_result || self.has_failed_too_long
    }

    pub(super) fn succeeded(&mut self, success: Success) {
        (self.has_succeeded, self.last_error) = (true, None);
        (self.has_missed_first_result, self.has_failed_too_long) = (false, false);
        self.is_conclusive |= success == Success::Conclusive;
    }

    /// The error for a timer that ran out, which keeps the cause if there is one.
    pub(super) fn timeout(&self, what: String) -> SourceError {
        match self.last_error.clone() {
            Some(cause) => cause.context(what),
            None => SourceError::network(what),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct OpenAttempt {
    pub(super) serial: u64,
    pub(super) has_succeeded: bool,
    /// A directive, to obey once the data that came with it has been applied.
    pub(super) directive: Option<Directive>,
    pub(super) transfer: Option<OpenTransfer>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct OpenTransfer {
    began: Instant,
    /// How many have arrived since the `Stall` deadline was last set.
    bytes: usize,
}

impl OpenAttempt {
    pub(super) fn new(serial: u64) -> Self {
        Self {
            serial,
            ..Self::default()
        }
    }

    /// Returns whether the bytes begin a transfer, or bring one far enough to put `Stall` off.
    pub(super) fn count_bytes(&mut self, now: Instant, bytes: usize) -> bool {
        let Some(transfer) = &mut self.transfer else {
            self.transfer = Some(OpenTransfer {
                began: now,
                bytes: 0,
            });
            return true;
        };
        let total = transfer.bytes.saturating_add(bytes);
        transfer.bytes = if total >= ENOUGH_BYTES { 0 } else { total };
        total >= ENOUGH_BYTES
    }
}

/// The service's instruction to fall back to FDv1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Directive {
    pub(super) ttl: Option<Duration>,
}

impl Directive {
    pub(super) fn length(self, timers: &Timers, jitter: &mut Jitter) -> Duration {
        match self.ttl.filter(|ttl| SERVER_TTLS.contains(ttl)) {
            Some(ttl) => ttl + jitter.up_to(ttl / 4),
            None => jitter.up_to_half_off(timers.fdv1_ttl),
        }
    }
}
