//! The time that one source is active.

use std::time::Duration;

use tokio::time::Instant;

use crate::error::SourceError;

#[derive(Clone, Debug, Default)]
pub(super) struct ActiveSource {
    pub(super) slot: usize,
    /// `None` while the source waits between attempts.
    pub(super) attempt: Option<OpenAttempt>,
    pub(super) has_attempted: bool,
    pub(super) has_succeeded: bool,
    /// A success needs no further initializer.
    pub(super) is_conclusive: bool,
    pub(super) last_error: Option<SourceError>,
    pub(super) has_missed_first_result: bool,
    pub(super) has_failed_too_long: bool,
    pub(super) wants_recovery: bool,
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
    pub(super) began: Instant,
    /// Since the stall deadline was last set.
    pub(super) bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Directive {
    pub(super) ttl: Option<Duration>,
}

impl ActiveSource {
    pub(super) fn directive(&self) -> Option<Directive> {
        self.attempt.as_ref()?.directive
    }

    /// The source has had its chance, and gives way as soon as another is available.
    pub(super) fn is_overdue(&self) -> bool {
        self.has_missed_first_result || self.has_failed_too_long
    }
}
