//! Events that go in one request, and how they divide.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use serde_json::value::RawValue;

use super::{Envelope, Forwarded};
use crate::events::delivery::PAYLOAD_ID;
use crate::events::{Drained, Summary};
use crate::sdk_key::SdkKey;

pub(in crate::events) const MAX_REQUEST_BYTES: usize = 4 << 20;
/// Relay Proxy keeps the first 1,000 events that it is sent, and answers 202 all the same.
const MAX_EVENTS_BEFORE_SUMMARY: usize = 500;

/// A batch may grow to any size until it is first sent. From then on nothing is added to it, since
/// the service drops a second copy by its ID.
#[derive(Debug)]
pub(super) struct Batch {
    /// The batch gets its ID when it is first sent.
    pub(super) id: Option<u64>,
    pub(super) key: SdkKey,
    /// The last flush that does not have to wait for this batch.
    pub(super) after_flush: u64,
    pub(super) history: BatchHistory,
    /// How many of its requests have no answer yet.
    pub(super) flights: u32,
    /// The sender's headers, if another SDK recorded the batch.
    envelope: Option<Arc<Envelope>>,
    /// The body that SDK sent, while the batch is still all of it and so may keep its payload ID.
    original: Option<Bytes>,
    /// How many more times over it may be halved, if there is a limit.
    splits_left: Option<u8>,
    /// Each event's JSON. Forwarded events are slices of `original`, so the text is held only once.
    events: VecDeque<Bytes>,
    /// The size of the events, with a comma for each.
    event_bytes: usize,
    summary: Summary,
    /// The size of the summary when the batch was first sent.
    summary_bytes: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BatchHistory {
    /// Whether it has been sent, by itself or as part of another.
    pub(super) is_tried: bool,
    /// Whether it has been answered with 400, by itself or as part of another.
    pub(super) had_400: bool,
    /// How many requests had been made when the batch, or one that it was part of, last got a 413
    /// or a 400. Once it cannot be split, only the first such refusal counts.
    pub(super) posts_at_refusal: Option<u64>,
    /// How often it was refused when it could be split no further.
    pub(super) refusals_when_unsplittable: u32,
    /// Whether an attempt had no answer, so that the service may have the batch already.
    pub(super) may_be_delivered: bool,
    /// Failures straight after another batch went through. An outage causes one at most.
    pub(super) failures_after_success: u32,
    /// Whether it has had such a failure, by itself or as part of another.
    pub(super) is_suspect: bool,
    pub(super) is_tried_at_close: bool,
}

impl Batch {
    pub(super) fn new(key: SdkKey, after_flush: u64) -> Self {
        Self {
            id: None,
            key,
            after_flush,
            history: BatchHistory::default(),
            flights: 0,
            envelope: None,
            original: None,
            splits_left: None,
            events: VecDeque::new(),
            event_bytes: 0,
            summary: Summary::default(),
            summary_bytes: 0,
        }
    }

    pub(super) fn forwarded(from: Forwarded, after_flush: u64) -> Self {
        let mut batch = Self::new(from.key, after_flush);
        let events: Vec<&RawValue> =
            serde_json::from_slice(&from.json).expect("it was read when it was taken");
        let slice = |event: &RawValue| from.json.slice_ref(event.get().as_bytes());
        batch.events = events.into_iter().map(slice).collect();
        batch.event_bytes = batch.events.iter().map(size).sum();
        (batch.envelope, batch.original) = (Some(from.envelope), Some(from.json));
        batch.splits_left = from.max_splits;
        batch
    }

    pub(super) fn is_forwarded(&self) -> bool {
        self.envelope.is_some()
    }

    pub(super) fn is_forwarded_part(&self) -> bool {
        self.is_forwarded() && self.original.is_none()
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.flights > 0
    }

    pub(super) fn sender_headers(&self) -> Option<HeaderMap> {
        let mut headers = self.envelope.as_ref()?.headers();
        if self.original.is_none() {
            headers.remove(PAYLOAD_ID);
        }
        Some(headers)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty() && self.summary.is_empty()
    }

    pub(super) fn event_count(&self) -> usize {
        self.events.len()
    }

    pub(super) fn event_bytes(&self) -> usize {
        self.event_bytes
    }

    pub(super) fn summary_bytes(&self) -> usize {
        self.summary_bytes
    }

    pub(super) fn evaluations(&self) -> u64 {
        self.summary.evaluations()
    }

    /// Its events and its evaluations together, as losses are counted.
    pub(super) fn amount(&self) -> u64 {
        self.events.len() as u64 + self.evaluations()
    }

    /// Returns how many evaluations of unknown keys found no room.
    pub(super) fn add(&mut self, Drained { events, summary }: Drained) -> u64 {
        for event in events {
            self.push(String::from(Box::<str>::from(event)).into());
        }
        self.summary.merge(summary)
    }

    /// Drops the newest event. The ID stays, so that the rest is never taken twice.
    pub(super) fn drop_event(&mut self) -> Option<usize> {
        let bytes = size(&self.events.pop_back()?);
        self.event_bytes -= bytes;
        Some(bytes)
    }

    /// Takes what fits in one request, or else the first thing that does not.
    pub(super) fn cut(&mut self, with_summary: bool) -> Self {
        let mut head = self.part();
        if with_summary && !self.summary.is_empty() {
            head.summary = mem::take(&mut self.summary);
            head.summary_bytes = head.summary_json().len() + 1;
        }
        while let Some(next) = self.events.front()
            && (head.is_empty() || head.bytes() + size(next) <= MAX_REQUEST_BYTES)
        {
            self.pass_event_to(&mut head);
        }
        head.original = self.original.take().filter(|_| self.is_empty());
        head
    }

    pub(super) fn is_oversized(&self) -> bool {
        self.bytes() > MAX_REQUEST_BYTES
    }

    pub(super) fn is_divisible(&self) -> bool {
        let entries = self.events.len() + usize::from(!self.summary.is_empty());
        self.splits_left != Some(0) && (entries > 1 || self.summary.is_divisible())
    }

    /// The same contents in smaller batches: the summary alone, and each half of the events.
    pub(super) fn split(mut self) -> Vec<Self> {
        self.splits_left = self.splits_left.map(|left| left.saturating_sub(1));
        let [mut summary, mut first, mut second] = [(); 3].map(|()| self.part());
        summary.summary = mem::take(&mut self.summary);
        if self.events.is_empty() {
            first.summary = summary.summary.split_off();
        }
        (0..self.events.len() / 2).for_each(|_| self.pass_event_to(&mut first));
        (second.events, second.event_bytes) = (self.events, self.event_bytes);
        let parts = [summary, first, second].into_iter();
        parts.filter(|part| !part.is_empty()).collect()
    }

    /// The length of its JSON with no space between events, once it has been [cut](Self::cut).
    pub(super) fn bytes(&self) -> usize {
        1 + self.event_bytes + self.summary_bytes
    }

    pub(super) fn to_json(&self) -> Bytes {
        if let Some(original) = &self.original
            && original.len() <= MAX_REQUEST_BYTES
        {
            return original.clone();
        }
        let mut entries: Vec<&[u8]> = self.events.iter().map(Bytes::as_ref).collect();
        let summary = (!self.summary.is_empty()).then(|| self.summary_json());
        match summary.as_deref().map(str::as_bytes) {
            Some(summary) if entries.len() > MAX_EVENTS_BEFORE_SUMMARY => {
                entries.insert(0, summary)
            }
            summary => entries.extend(summary),
        }
        let mut json = Vec::with_capacity(self.bytes());
        json.push(b'[');
        for (place, entry) in entries.into_iter().enumerate() {
            json.extend((place > 0).then_some(b','));
            json.extend_from_slice(entry);
        }
        json.push(b']');
        json.into()
    }

    fn summary_json(&self) -> String {
        serde_json::to_string(&self.summary).expect("a summary is plain JSON")
    }

    /// An empty batch for some of this one's contents.
    fn part(&self) -> Self {
        Self {
            history: BatchHistory {
                is_tried: self.history.is_tried,
                had_400: self.history.had_400,
                is_suspect: self.history.is_suspect,
                posts_at_refusal: self.history.posts_at_refusal,
                ..BatchHistory::default()
            },
            envelope: self.envelope.clone(),
            splits_left: self.splits_left,
            ..Self::new(self.key.clone(), self.after_flush)
        }
    }

    fn push(&mut self, event: Bytes) {
        self.event_bytes += size(&event);
        self.events.push_back(event);
    }

    fn pass_event_to(&mut self, other: &mut Self) {
        if let Some(event) = self.events.pop_front() {
            self.event_bytes -= size(&event);
            other.push(event);
        }
    }
}

fn size(event: &Bytes) -> usize {
    event.len() + 1
}
