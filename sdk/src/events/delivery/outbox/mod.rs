//! The batches that wait to be sent, and what becomes of one that fails. No I/O.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::mem;

use serde_json::value::RawValue;
use uuid::Uuid;

use crate::events::{Drained, Summary};
use crate::logging;
use crate::retry::{PageReduction, PageSizer};

/// A batch that has failed this often lets newer ones pass.
const FAILURES_BEFORE_YIELDING: u32 = 5;
/// A batch that the service has called malformed this often is given up.
const MAX_REFUSALS: u32 = 2;
/// A batch that has failed this often straight after another went through is given up. An outage
/// never leads here, and random failures at any rate do for less than one batch in a thousand.
const MAX_LONE_FAILURES: u32 = 10;
/// No new batch is made while this many wait. Meanwhile the recorder goes on counting.
const MAX_WAITING_BATCHES: usize = 8;

#[derive(Debug)]
pub(super) struct Batch {
    /// The service drops a second copy by this, so the contents never change under it.
    pub(super) id: Uuid,
    events: Vec<Box<RawValue>>,
    summary: Summary,
    /// The last flush that does not have to wait for this batch.
    after_flush: u64,
    failures: u32,
    refusals: u32,
    lone_failures: u32,
}

impl Batch {
    fn new(events: Vec<Box<RawValue>>, summary: Summary, after_flush: u64) -> Option<Self> {
        (!events.is_empty() || !summary.is_empty()).then(|| Self {
            id: Uuid::new_v4(),
            events,
            summary,
            after_flush,
            failures: 0,
            refusals: 0,
            lone_failures: 0,
        })
    }

    pub(super) fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        let summary =
            (!self.summary.is_empty()).then(|| serde_json::value::to_raw_value(&self.summary));
        let summary = summary.transpose()?;
        serde_json::to_vec(&self.events.iter().chain(&summary).collect::<Vec<_>>())
    }

    /// With the summary as one.
    pub(super) fn len(&self) -> usize {
        self.events.len() + usize::from(!self.summary.is_empty())
    }

    fn is_stuck(&self) -> bool {
        self.failures >= FAILURES_BEFORE_YIELDING
    }

    /// The same contents in smaller batches, or the batch back if it is one event.
    ///
    /// Only the batch that failed shrinks, so one huge event does not send the rest one by one.
    fn split(self) -> Result<Vec<Self>, Box<Self>> {
        let reduction = PageReduction::new();
        let reduced = |size| PageSizer::new(&reduction, size).reduce().ok();
        let size = if self.events.is_empty() {
            self.summary.flag_count()
        } else {
            self.len()
        };
        let Some(size) = reduced(size) else {
            return Err(Box::new(self));
        };
        let part = |events, summary| Self::new(events, summary, self.after_flush);
        if self.events.is_empty() {
            let summaries = self.summary.split(size).into_iter();
            return Ok(summaries
                .filter_map(|summary| part(Vec::new(), summary))
                .collect());
        }
        let mut events = self.events.into_iter();
        let next_part = || part(events.by_ref().take(size).collect(), Summary::default());
        Ok(std::iter::from_fn(next_part)
            .chain(part(Vec::new(), self.summary))
            .collect())
    }
}

/// What has left the outbox, since the start.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub(super) events_sent: u64,
    pub(super) evaluations_sent: u64,
    pub(super) dropped: u64,
}

#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// In the order of sending. Those that are stuck are at the back, and take turns.
    batches: VecDeque<Batch>,
    /// The last flush whose events have all been handed over.
    collected_flush: u64,
    was_last_delivered: bool,
    pub(super) totals: Totals,
}

impl Outbox {
    /// Whether to collect new events now. Until then the recorder holds them, and adds to one summary.
    pub(super) fn has_room(&self) -> bool {
        self.batches.len() < MAX_WAITING_BATCHES && self.batches.iter().all(Batch::is_stuck)
    }

    /// Takes what was recorded up to `flush`, and gives its size.
    pub(super) fn add(&mut self, Drained { events, summary }: Drained, flush: u64) -> usize {
        let after_flush = mem::replace(&mut self.collected_flush, flush);
        let Some(batch) = Batch::new(events, summary, after_flush) else {
            return 0;
        };
        let size = batch.len();
        self.enqueue(batch);
        size
    }

    /// The batch to send. Each of the three outcomes below is about this one.
    pub(super) fn next(&self) -> Option<&Batch> {
        self.batches.front()
    }

    pub(super) fn delivered(&mut self) {
        let Some(batch) = self.batches.pop_front() else {
            return;
        };
        self.totals.events_sent += batch.events.len() as u64;
        self.totals.evaluations_sent += batch.summary.evaluations();
        self.was_last_delivered = true;
    }

    pub(super) fn too_large(&mut self) {
        match self.batches.pop_front().map(Batch::split) {
            Some(Ok(parts)) => parts
                .into_iter()
                .rev()
                .for_each(|part| self.batches.push_front(part)),
            Some(Err(single)) => {
                self.discard(&single, "the service finds even one of them too large")
            }
            None => {}
        }
    }

    pub(super) fn failed(&mut self, status: Option<u16>) {
        let Some(mut batch) = self.batches.pop_front() else {
            return;
        };
        batch.failures = batch.failures.saturating_add(1);
        batch.refusals += u32::from(status == Some(400));
        batch.lone_failures += u32::from(mem::take(&mut self.was_last_delivered));
        if batch.refusals >= MAX_REFUSALS {
            self.give_up(batch, "the service refused them twice as malformed");
        } else if batch.lone_failures >= MAX_LONE_FAILURES {
            self.give_up(batch, "the service keeps failing on them, and takes others");
        } else if batch.is_stuck() {
            self.batches.push_back(batch);
        } else {
            self.batches.push_front(batch);
        }
    }

    /// Drops the batch with this ID if it is still here, when there is no later chance to send it.
    pub(super) fn abandon(&mut self, id: Uuid) {
        let place = self.batches.iter().position(|batch| batch.id == id);
        if let Some(batch) = place.and_then(|place| self.batches.remove(place)) {
            self.discard(&batch, "the client closed before they could be delivered");
        }
    }

    /// Drops the events. The summary, which is unlikely to be at fault, gets a try by itself.
    fn give_up(&mut self, mut batch: Batch, why: &str) {
        let summary = if batch.events.is_empty() {
            Summary::default()
        } else {
            mem::take(&mut batch.summary)
        };
        self.discard(&batch, why);
        if let Some(alone) = Batch::new(Vec::new(), summary, batch.after_flush) {
            self.enqueue(alone);
        }
    }

    fn discard(&mut self, batch: &Batch, why: &str) {
        let (events, evaluations) = (batch.events.len() as u64, batch.summary.evaluations());
        logging::warn!(events, evaluations, "events are dropped: {why}");
        self.totals.dropped += events + evaluations;
    }

    fn enqueue(&mut self, batch: Batch) {
        let place = self
            .batches
            .iter()
            .position(Batch::is_stuck)
            .unwrap_or(self.batches.len());
        self.batches.insert(place, batch);
    }

    pub(super) fn waiting_events(&self) -> usize {
        self.batches.iter().map(|batch| batch.events.len()).sum()
    }

    /// The last flush all of whose events have been delivered or dropped.
    pub(super) fn settled_flush(&self) -> u64 {
        self.batches
            .iter()
            .map(|batch| batch.after_flush)
            .min()
            .unwrap_or(self.collected_flush)
    }
}
