//! What delivery tells of itself: its progress, and a few lines for the log.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use std::{fmt, mem};

use tokio::time::Instant;

use super::batch::Batch;
use crate::error::SourceError;
use crate::logging::LogThrottle;
use crate::retry::{Action, Verdict};

#[derive(Clone, Debug, Default)]
pub(in crate::events) struct Progress {
    pub(in crate::events) totals: Totals,
    pub(in crate::events) held_events: usize,
    /// The size of the client's own events. Forwarded ones have their own room.
    pub(in crate::events) held_bytes: usize,
    /// The last flush that delivery has heard of.
    pub(in crate::events) seen_flush: u64,
    pub(in crate::events) settled_flush: u64,
    /// Until then nothing that is held will be sent.
    pub(in crate::events) held_until: Option<Instant>,
    pub(in crate::events) is_parked: bool,
    pub(in crate::events) last_error: Option<SourceError>,
    pub(in crate::events) last_batch_size: usize,
}

/// Counts of all that has left the outbox since the start.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::events) struct Totals {
    pub(in crate::events) events_sent: u64,
    pub(in crate::events) evaluations_sent: u64,
    pub(in crate::events) dropped: u64,
}

#[derive(Debug)]
pub(in crate::events) enum Notice {
    Failing(SourceError),
    Parked(SourceError, Duration),
    Recovered,
    /// The number is how many events and evaluations were lost in this way since its last notice.
    Lost(Loss, u64),
}

/// Why events are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::events) enum Loss {
    NoRoom,
    UnknownKeys,
    Oversized,
    /// With the HTTP status.
    Refused(Option<u16>),
    FailsAlone,
    OtherEnvironment,
    Closed,
}

#[derive(Debug, Default)]
pub(super) struct DeliveryLog {
    pub(super) totals: Totals,
    notices: VecDeque<Notice>,
    losses: BTreeMap<Loss, LogThrottle>,
    failures: LogThrottle,
    /// Whether the last that the log says of delivery is that it fails.
    is_failing: bool,
}

impl DeliveryLog {
    pub(super) fn next(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub(super) fn delivered(&mut self, batch: &Batch) {
        self.totals.events_sent += batch.event_count() as u64;
        self.totals.evaluations_sent += batch.evaluations();
        if mem::take(&mut self.is_failing) {
            self.notices.push_back(Notice::Recovered);
        }
    }

    pub(super) fn failed(&mut self, now: Instant, verdict: &Verdict) {
        let error = verdict.error.clone();
        let notice = if verdict.action == Action::Park {
            Notice::Parked(error, verdict.wait)
        } else if !self.is_failing && self.failures.count(now.into_std()).is_some() {
            Notice::Failing(error)
        } else {
            return;
        };
        self.is_failing = true;
        self.notices.push_back(notice);
    }

    /// Logs the losses that have been kept quiet.
    pub(super) fn finish(&mut self) {
        for (loss, throttle) in mem::take(&mut self.losses) {
            let notice = throttle.into_unlogged().map(|it| Notice::Lost(loss, it));
            self.notices.extend(notice);
        }
    }

    pub(super) fn lost(&mut self, now: Instant, loss: Loss, amount: u64) {
        if amount == 0 {
            return;
        }
        self.totals.dropped += amount;
        let throttle = self.losses.entry(loss).or_default();
        if let Some(amount) = throttle.add(amount, now.into_std()) {
            self.notices.push_back(Notice::Lost(loss, amount));
        }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoRoom => "more are waiting for the service than the capacity or 64 MiB allows",
            Self::UnknownKeys => "they are reads of over 10,000 keys that name no flag",
            Self::Oversized => "one alone is over the 4 MiB that a request may have",
            Self::Refused(Some(status)) => {
                return write!(
                    f,
                    "the service answers {status} to them, however few are sent"
                );
            }
            Self::Refused(None) => "they fail however few are sent",
            Self::FailsAlone => "the service keeps failing on them, and takes others",
            Self::OtherEnvironment => {
                "the SDK key that they were recorded under is refused, and the new key is not \
                 known to open the same environment"
            }
            Self::Closed => "the client closed before they could be delivered",
        })
    }
}
