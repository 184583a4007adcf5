//! The events that wait for the next flush.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use super::recorded::RecordedEvent;
use crate::logging;

/// Room is set aside for up to this many events at once, so that adding one does not allocate.
const MAX_RESERVED: usize = 16_384;

/// A bounded list of events in the order recorded. When it is full, threads only read it.
pub(super) struct Buffer {
    events: Mutex<Vec<RecordedEvent>>,
    /// The length of `events`, readable without the lock.
    len: AtomicUsize,
    /// Events that delivery holds.
    backlog: AtomicUsize,
    /// Whether this run of drops has been logged.
    warned: AtomicBool,
    capacity: usize,
}

impl Buffer {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            events: Mutex::default(),
            len: AtomicUsize::new(0),
            backlog: AtomicUsize::new(0),
            warned: AtomicBool::new(false),
            capacity,
        }
    }

    /// Tells whether there was room. If there plainly is none, the event is not even made.
    pub(super) fn push(&self, event: impl FnOnce() -> RecordedEvent) -> bool {
        let kept = self.has_room() && self.push_locked(event());
        if !kept && !self.warned.load(Relaxed) && !self.warned.swap(true, Relaxed) {
            logging::warn!(
                capacity = self.capacity,
                "analytics events are being dropped; raise the capacity or flush more often"
            );
        }
        kept
    }

    pub(super) fn take(&self) -> Vec<RecordedEvent> {
        if self.has_room() {
            self.warned.store(false, Relaxed);
        }
        if self.len.load(Relaxed) == 0 {
            return Vec::new();
        }
        let next = Vec::with_capacity(self.reserved());
        let mut events = self.events.lock();
        self.len.store(0, Relaxed);
        mem::replace(&mut events, next)
    }

    pub(super) fn set_backlog(&self, events: usize) {
        self.backlog.store(events, Relaxed);
    }

    fn push_locked(&self, event: RecordedEvent) -> bool {
        let mut events = self.events.lock();
        if !self.has_room() {
            return false;
        }
        if events.is_empty() {
            events.reserve(self.reserved());
        }
        events.push(event);
        self.len.store(events.len(), Relaxed);
        true
    }

    fn has_room(&self) -> bool {
        self.len.load(Relaxed) < self.capacity.saturating_sub(self.backlog.load(Relaxed))
    }

    fn reserved(&self) -> usize {
        self.capacity.min(MAX_RESERVED)
    }
}
