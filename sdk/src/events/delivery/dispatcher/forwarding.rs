//! Batches that other SDKs have recorded.
//!
//! There can be tens of thousands, so they wait in a plain queue and enter the outbox a few at a
//! time. From there on they are treated as any batch is, but none is ever dropped for room.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::batch::Batch;
use super::keys::Keys;
use super::outbox::Outbox;
use super::requests::INITIAL_WINDOW;
use crate::sdk_key::SdkKey;

/// With this many batches in the outbox, failures no longer draw more in.
const FULL_OUTBOX: usize = 2 * INITIAL_WINDOW;

/// How much one forwarder's batches take.
#[derive(Clone, Debug, Default)]
pub(in crate::events) struct HeldBytes(Arc<AtomicUsize>);

/// Its bytes count as held until it is dropped.
#[derive(Debug)]
pub(in crate::events) struct Claim(HeldBytes, usize);

impl HeldBytes {
    pub(in crate::events) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// It fails if more than `capacity` would then be held.
    pub(in crate::events) fn claim(&self, bytes: usize, capacity: usize) -> Option<Claim> {
        let add = |held: usize| held.checked_add(bytes).filter(|sum| *sum <= capacity);
        self.0.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Claim(self.clone(), bytes))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Relaxed);
    }
}

/// The sender's headers and the claim on capacity, which a batch and all of its parts share.
#[derive(Debug)]
pub(in crate::events) struct Envelope {
    /// A `HeaderMap` would take more room than a small batch does.
    headers: Box<[(HeaderName, HeaderValue)]>,
    _room: Claim,
}

impl Envelope {
    pub(in crate::events) fn new(headers: HeaderMap, room: Claim) -> Arc<Self> {
        let mut list = Vec::with_capacity(headers.len());
        let named = headers.into_iter();
        list.extend(named.filter_map(|(name, value)| Some((name?, value))));
        Arc::new(Self {
            headers: list.into(),
            _room: room,
        })
    }

    pub(super) fn headers(&self) -> HeaderMap {
        self.headers.iter().cloned().collect()
    }
}

#[derive(Debug)]
pub(in crate::events) struct Forwarded {
    pub(in crate::events) key: SdkKey,
    pub(in crate::events) envelope: Arc<Envelope>,
    /// A list of this many `events`.
    pub(in crate::events) json: Bytes,
    pub(in crate::events) events: usize,
    /// How many requests its forwarder allows to be under way.
    pub(in crate::events) max_requests: usize,
    /// How many times over it may be halved. `None` is down to single events.
    pub(in crate::events) max_splits: Option<u8>,
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// Oldest first, each with the last flush that does not have to wait for it.
    batches: VecDeque<(Forwarded, u64)>,
    events: usize,
    /// Whether the last request to end was a batch's first, and failed.
    pub(super) has_new_batch_failed: bool,
}

impl Backlog {
    pub(super) fn push(&mut self, batch: Forwarded, after_flush: u64) {
        self.events += batch.events;
        self.batches.push_back((batch, after_flush));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub(super) fn event_count(&self) -> usize {
        self.events
    }

    /// The last flush that has nothing here to wait for.
    pub(super) fn settled_flush(&self) -> u64 {
        self.batches.front().map_or(u64::MAX, |(_, flush)| *flush)
    }

    /// Returns how many events are lost.
    pub(super) fn discard(&mut self) -> u64 {
        mem::take(self).events as u64
    }

    /// Keeps one untried forwarded batch in the outbox.
    ///
    /// A full outbox takes another after each success and each retry, so that bad batches cannot
    /// shut out good ones, and an outage adds to it no faster than retries are made.
    pub(super) fn admit(&mut self, outbox: &mut Outbox, keys: &Keys) {
        let is_next = |batch: &Batch| {
            batch.is_forwarded() && !batch.history.is_tried && !keys.awaits_key(batch)
        };
        let is_full = outbox.batches.len() >= FULL_OUTBOX && self.has_new_batch_failed;
        if self.is_empty() || is_full || outbox.iter().any(is_next) {
            return;
        }
        outbox.batches.extend(self.pop());
    }

    pub(super) fn pop(&mut self) -> Option<Batch> {
        let (batch, after_flush) = self.batches.pop_front()?;
        self.events -= batch.events;
        Some(Batch::forwarded(batch, after_flush))
    }
}
