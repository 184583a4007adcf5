//! The events that wait for the next flush.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use super::recorded::RecordedEvent;
use crate::logging;

/// What events may take, here and in delivery together.
pub(super) const MAX_HELD_BYTES: usize = 64 << 20;
/// Room is set aside for up to this many events at once, so that adding one does not allocate.
const MAX_RESERVED: usize = 16_384;

/// A bounded list of events in the order recorded. When it is full, threads only read it.
pub(super) struct Buffer {
    events: Mutex<Vec<RecordedEvent>>,
    /// The length and the weight of `events`, readable without the lock.
    len: AtomicUsize,
    bytes: AtomicUsize,
    /// The bytes of the events that delivery holds.
    backlog: AtomicUsize,
    /// Whether an event has been dropped since the last flush.
    has_overflowed: AtomicBool,
    /// Whether this run of drops has been logged.
    warned: AtomicBool,
    capacity: usize,
}

impl Buffer {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            events: Mutex::default(),
            len: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
            backlog: AtomicUsize::new(0),
            has_overflowed: AtomicBool::new(false),
            warned: AtomicBool::new(false),
            capacity,
        }
    }

    /// Tells whether there was room for an event, which comes with its weight. If there plainly is
    /// none, the event is not even made.
    pub(super) fn push(&self, event: impl FnOnce() -> (RecordedEvent, usize)) -> bool {
        let kept = self.has_room(0) && self.push_locked(event());
        if !kept {
            self.overflowed();
        }
        kept
    }

    /// Notes that an event has been dropped, and warns once for each run of drops.
    pub(super) fn overflowed(&self) {
        if self.has_overflowed.load(Relaxed) {
            return;
        }
        self.has_overflowed.store(true, Relaxed);
        if !self.warned.swap(true, Relaxed) {
            logging::warn!(
                capacity = self.capacity,
                "analytics events are being dropped, since they are past the capacity or 64 MiB; \
                 raise the capacity or flush more often"
            );
        }
    }

    pub(super) fn take(&self) -> Vec<RecordedEvent> {
        if !self.has_overflowed.swap(false, Relaxed) {
            self.warned.store(false, Relaxed);
        }
        if self.len() == 0 {
            return Vec::new();
        }
        let next = Vec::with_capacity(self.reserved());
        let mut events = self.events.lock();
        self.len.store(0, Relaxed);
        self.bytes.store(0, Relaxed);
        mem::replace(&mut events, next)
    }

    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub(super) fn set_backlog(&self, bytes: usize) {
        self.backlog.store(bytes, Relaxed);
    }

    /// The bytes that delivery leaves for new events.
    pub(super) fn byte_limit(&self) -> usize {
        MAX_HELD_BYTES.saturating_sub(self.backlog.load(Relaxed))
    }

    fn push_locked(&self, (event, bytes): (RecordedEvent, usize)) -> bool {
        let mut events = self.events.lock();
        if !self.has_room(bytes) {
            return false;
        }
        if events.is_empty() {
            events.reserve(self.reserved());
        }
        events.push(event);
        self.len.store(events.len(), Relaxed);
        self.bytes.store(self.bytes() + bytes, Relaxed);
        true
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.len() < self.capacity && self.bytes().saturating_add(bytes) < self.byte_limit()
    }

    fn reserved(&self) -> usize {
        self.capacity.min(MAX_RESERVED)
    }
}
