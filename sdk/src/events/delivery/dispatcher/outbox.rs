//! The batches that wait, and the count of all that has left them.

use std::collections::VecDeque;
use std::mem;

use super::KeyedEvents;
use super::batch::{Batch, MAX_REQUEST_BYTES};
use crate::events::buffer::MAX_HELD_BYTES;

/// Kept events leave the recorder room for a full request of new ones.
const MAX_KEPT_BYTES: usize = MAX_HELD_BYTES - MAX_REQUEST_BYTES;
/// One part in this many of the capacity is for new events, whatever is kept.
const NEW_EVENTS_SHARE: usize = 10;

#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// No batch here is empty. Batches in flight are here too.
    pub(super) batches: VecDeque<Batch>,
    /// The last flush whose events have all been handed over.
    collected_flush: u64,
    /// How many events the last collection had, counting a summary as one.
    pub(super) last_collection_size: usize,
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Batch> {
        self.batches.iter()
    }

    /// Takes what was recorded up to `flush`. Returns how many evaluations of unknown keys found
    /// no room.
    pub(super) fn add(&mut self, collections: Vec<KeyedEvents>, flush: u64) -> u64 {
        let after_flush = mem::replace(&mut self.collected_flush, flush);
        let mut dropped = 0;
        self.last_collection_size = 0;
        for KeyedEvents { key, contents } in collections {
            let size = contents.events.len() + usize::from(!contents.summary.is_empty());
            self.last_collection_size += size;
            let is_open = |batch: &&mut Batch| {
                !batch.history.is_tried && !batch.is_forwarded() && batch.key == key
            };
            if let Some(open) = self.batches.iter_mut().rfind(is_open) {
                dropped += open.add(contents);
            } else if size > 0 {
                let mut batch = Batch::new(key, after_flush);
                dropped += batch.add(contents);
                self.batches.push_back(batch);
            }
        }
        dropped
    }

    pub(super) fn put_first(&mut self, batches: Vec<Batch>) {
        let backward = batches.into_iter().rev();
        backward.for_each(|batch| self.batches.push_front(batch));
    }

    pub(super) fn place_of(&self, id: u64) -> Option<usize> {
        self.iter().position(|batch| batch.id == Some(id))
    }

    /// Returns the amount lost.
    pub(super) fn discard(&mut self) -> u64 {
        self.batches.drain(..).map(|batch| batch.amount()).sum()
    }

    /// Drops events until the batches at `places` are within the limits, and returns how many.
    ///
    /// First to go are those that `drop_first` picks. Then go the newest, but some new events always
    /// stay: if none were ever tried, batches that can never be delivered would keep out the rest.
    pub(super) fn trim(
        &mut self,
        places: &[usize],
        capacity: usize,
        drop_first: impl Fn(&Batch) -> bool,
    ) -> u64 {
        let waiting = || places.iter().map(|place| &self.batches[*place]);
        let held: usize = waiting().map(Batch::event_count).sum();
        let mut bytes: usize = waiting().map(Batch::event_bytes).sum();
        let mut events = held;
        let spare_new = |batch: &Batch| {
            batch.event_count() > capacity.div_ceil(NEW_EVENTS_SHARE)
                || batch.event_bytes() > MAX_REQUEST_BYTES
        };
        let rounds: [&dyn Fn(&Batch) -> bool; 4] = [
            &drop_first,
            &|batch| !batch.history.is_tried && spare_new(batch),
            &|batch| batch.history.is_tried,
            &|_| true,
        ];
        for may_lose in rounds {
            for place in places.iter().rev() {
                let batch = &mut self.batches[*place];
                while (events > capacity || bytes > MAX_KEPT_BYTES)
                    && may_lose(batch)
                    && let Some(freed) = batch.drop_event()
                {
                    (events, bytes) = (events - 1, bytes - freed);
                }
            }
        }
        self.batches.retain(|batch| !batch.is_empty());
        (held - events) as u64
    }

    /// The last flush all of whose events have been delivered or dropped.
    pub(super) fn settled_flush(&self) -> u64 {
        let unsettled = self.iter().map(|batch| batch.after_flush);
        unsettled.fold(self.collected_flush, u64::min)
    }
}
