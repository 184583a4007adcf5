//! The application's side of delivery: flushing, and the counters.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::Instant;

use super::collector::Collector;
use super::dispatcher::Progress;
use super::forwarder::{EventForwarder, ForwardSender};
use super::front_ends::FrontEnds;
use crate::error::SourceError;
use crate::events::Recorder;
use crate::runtime::within;
use crate::sdk_key::SdkKey;

/// Counts of what has been asked for, so that any number of requests takes no room.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RequestCounts {
    pub(super) flushes: u64,
    pub(super) retries: u64,
    pub(super) keys: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct DeliveryHandle {
    pub(crate) recorder: Arc<Recorder>,
    pub(super) forward_sender: ForwardSender,
    collector: Arc<Collector>,
    requests: watch::Sender<RequestCounts>,
    pub(super) progress: watch::Receiver<Progress>,
    /// How many drops a flush or close has told of already.
    reported_drops: Arc<AtomicU64>,
    /// The forwarder that takes the events that are left at the close.
    pub(super) successor: Arc<OnceLock<EventForwarder>>,
    /// Only the handle of server-side events has this.
    pub(crate) front_ends: Option<Arc<FrontEnds>>,
}

impl DeliveryHandle {
    pub(super) fn new(
        collector: Arc<Collector>,
        forward_sender: ForwardSender,
        requests: watch::Sender<RequestCounts>,
        progress: watch::Receiver<Progress>,
    ) -> Self {
        Self {
            recorder: Arc::clone(&collector.recorder),
            forward_sender,
            collector,
            requests,
            progress,
            reported_drops: Arc::default(),
            successor: Arc::default(),
            front_ends: None,
        }
    }

    pub(crate) fn stats(&self) -> EventStats {
        let progress = self.progress.borrow();
        EventStats {
            sent: progress.totals.events_sent,
            evaluations_sent: progress.totals.evaluations_sent,
            dropped: progress.totals.dropped + self.recorder.dropped(),
            awaiting_delivery: progress.held_events as u64,
            is_parked: progress.is_parked,
        }
    }

    pub(crate) fn retry_now(&self) {
        self.requests.send_modify(|requests| requests.retries += 1);
        self.front_ends.iter().for_each(|it| it.retry_now());
    }

    /// Makes `key` the `current` one. What has been recorded stays with the old key's environment.
    pub(crate) fn change_key(&self, current: &ArcSwap<SdkKey>, key: SdkKey) {
        self.collector.change_key(current, key);
        self.requests.send_modify(|requests| requests.keys += 1);
    }

    pub(crate) fn set_successor(&self, successor: EventForwarder) {
        if let Some((ours, theirs)) = self.front_ends.as_ref().zip(successor.front_ends()) {
            ours.set_successor(theirs);
        }
        self.successor.get_or_init(|| successor);
    }

    pub(crate) async fn flush(&self, now: Instant, limit: Duration) -> Result<(), FlushError> {
        let known_drops = self.reported_drops.load(Ordering::Relaxed);
        let mut flush = 0;
        self.requests.send_modify(|requests| {
            requests.flushes += 1;
            flush = requests.flushes;
        });
        let is_decided = |progress: &Progress| {
            // A wait that was published before this flush may since have been ended.
            let is_held = progress.held_until.is_some_and(|end| end > now + limit);
            progress.settled_flush >= flush || (is_held && progress.seen_flush >= flush)
        };
        let mut progress = self.progress.clone();
        within(limit, async { drop(progress.wait_for(is_decided).await) }).await;
        self.outcome(flush, known_drops)
    }

    /// How things stand once the client has closed.
    pub(crate) fn final_outcome(&self) -> Result<(), FlushError> {
        let own = self.outcome(u64::MAX, self.reported_drops.load(Ordering::Relaxed));
        own.and(self.front_ends.iter().try_for_each(|it| it.final_outcome()))
    }

    fn outcome(&self, flush: u64, known_drops: u64) -> Result<(), FlushError> {
        let Progress {
            settled_flush,
            last_error,
            ..
        } = self.progress.borrow().clone();
        let all_drops = self.stats().dropped;
        self.reported_drops.fetch_max(all_drops, Ordering::Relaxed);
        let (dropped, is_pending) = (all_drops.saturating_sub(known_drops), settled_flush < flush);
        if dropped == 0 && !is_pending {
            return Ok(());
        }
        Err(FlushError {
            dropped,
            is_pending,
            cause: last_error,
        })
    }
}

/// What has become of analytics events since the client started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EventStats {
    /// Events that the service has taken, summaries aside.
    pub sent: u64,
    /// Evaluations counted in the summaries that the service has taken.
    pub evaluations_sent: u64,
    /// Events, and evaluations of summaries, that are lost.
    pub dropped: u64,
    /// Events that have been collected for sending and not yet taken.
    pub awaiting_delivery: u64,
    /// Whether delivery is sitting out a park.
    pub is_parked: bool,
}

/// Not every event was delivered.
#[derive(Clone, Debug)]
pub struct FlushError {
    dropped: u64,
    is_pending: bool,
    cause: Option<SourceError>,
}

impl FlushError {
    /// How many events have been lost since the last `flush` or `close` returned.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Whether events are still waiting. Until the client closes, they are kept and sent again.
    pub fn is_pending(&self) -> bool {
        self.is_pending
    }

    /// Why delivery is failing, if it is.
    pub fn last_error(&self) -> Option<&SourceError> {
        self.cause.as_ref()
    }
}

impl fmt::Display for FlushError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.dropped, self.is_pending) {
            (0, _) => f.write_str("events were not delivered in time")?,
            (1, false) => f.write_str("1 event was lost")?,
            (dropped, false) => write!(f, "{dropped} events were lost")?,
            (dropped, true) => write!(f, "events were not delivered in time, and {dropped} lost")?,
        }
        self.cause
            .iter()
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl std::error::Error for FlushError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_ref()?)
    }
}
