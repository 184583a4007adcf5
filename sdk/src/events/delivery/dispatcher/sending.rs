//! Choosing the next request, and giving up what there is no room or time for.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::batch::{Batch, MAX_REQUEST_BYTES};
use super::forwarding::{MAX_FORWARDING_BYTES, PART_WEIGHT};
use super::{Closing, Dispatcher, Loss, Post};
use crate::sdk_key::SdkKey;

pub(super) const MAX_RESEND_AFTER: Duration = Duration::from_secs(2);
const MAX_REQUESTS_AT_CLOSE: usize = 8;

/// A request that has no answer yet.
#[derive(Debug)]
pub(super) struct InFlight {
    pub(super) number: u64,
    pub(super) batch: u64,
    pub(super) key: SdkKey,
    pub(super) began: Instant,
    pub(super) is_first: bool,
    pub(super) is_forwarded: bool,
    /// The latest request that the service had taken when this one was made.
    pub(super) last_taken: Option<u64>,
    /// As they count against the limits on what is being sent.
    pub(super) bytes: usize,
    /// Whether this request hung and was made again, or is such a repeat.
    is_resent: bool,
}

impl Dispatcher {
    pub(super) fn next_post(&mut self, now: Instant) -> Option<Post> {
        if self.is_paused(now) {
            return None;
        }
        loop {
            let with_summary = self.is_closing() || self.summary_limit.allows(now, &self.outbox);
            let place = match self.closing {
                Some(closing) => self.choose_at_close(now, closing)?,
                None => self.choose(now, with_summary)?,
            };
            if self.outbox.batches[place].id.is_some() || self.seal(now, place, with_summary) {
                return Some(self.post(now, place));
            }
        }
    }

    /// Whether a batch is kept for later, and not just on its way out.
    pub(super) fn waits(&self, batch: &Batch, now: Instant) -> bool {
        batch.history.is_tried || self.awaits_key(batch) || self.is_paused(now)
    }

    /// Drops what is past the limits or, while closing, what there is no time for.
    pub(super) fn shed(&mut self, now: Instant) {
        let Some(Closing { deadline, .. }) = self.closing else {
            let is_kept = |batch: &Batch| {
                !batch.is_forwarded() && self.waits(batch, now) && !batch.is_in_flight()
            };
            let places = 0..self.outbox.batches.len();
            let kept: Vec<_> = places
                .filter(|place| is_kept(&self.outbox.batches[*place]))
                .collect();
            let is_doubtful = |batch: &Batch| {
                let mut refused = self.refused_keys.iter();
                batch.history.lone_failures > 1 || refused.any(|refused| refused.key == batch.key)
            };
            let amount = self.outbox.trim(&kept, self.rules.capacity, is_doubtful);
            return self.log.lost(now, Loss::NoRoom, amount);
        };
        let is_held_too_long = self.pauses.for_new(now) >= Some(deadline);
        if now >= deadline || (is_held_too_long && self.flights.is_empty()) {
            self.discard_all(now);
        }
    }

    /// A new batch and a kept one in turn.
    fn choose(&self, now: Instant, with_summary: bool) -> Option<usize> {
        let first = |is_wanted: &dyn Fn(&Batch) -> bool| {
            let mut batches = self.outbox.iter();
            batches.position(|batch| {
                is_wanted(batch) && !self.awaits_key(batch) && self.has_room_for(batch)
            })
        };
        let new =
            first(&|batch| !batch.history.is_tried && (with_summary || batch.event_count() > 0));
        let kept = first(&|batch| batch.history.is_tried)
            .filter(|_| self.pauses.for_retries(now).is_none());
        if self.fairness.is_new_batch_next() {
            new.or(kept)
        } else {
            kept.or(new)
        }
    }

    /// A request that hangs is made again, and otherwise several batches go side by side.
    fn choose_at_close(&mut self, now: Instant, closing: Closing) -> Option<usize> {
        let hangs = |flight: &InFlight| flight.began + closing.resend_after <= now;
        let live = || self.flights.iter().filter(|flight| !hangs(flight));
        let is_forwarding = self.outbox.iter().any(Batch::is_forwarded);
        let (most, most_bytes) = match self.splits_since_success {
            0 if is_forwarding && self.last_error.is_none() => {
                (self.window.size(), MAX_FORWARDING_BYTES)
            }
            0 => (MAX_REQUESTS_AT_CLOSE, MAX_REQUEST_BYTES),
            // Splitting finds the size that fits in the fewest requests if it takes one part at a time.
            _ => (1, MAX_REQUEST_BYTES),
        };
        let bytes: usize = live().map(|flight| flight.bytes).sum();
        if live().count() >= most || bytes >= most_bytes {
            return None;
        }
        let under_way = self.flights.len();
        for flight in &mut self.flights {
            if hangs(flight) && !flight.is_resent {
                flight.is_resent = true;
                self.window.failed(under_way);
                if let Some(place) = self.outbox.place_of(flight.batch) {
                    self.outbox.batches[place].history.is_in_doubt = true;
                    return Some(place);
                }
            }
        }
        let are_retries_held = self.pauses.for_retries(now).is_some();
        let is_ready = |batch: &Batch| {
            let is_repeat =
                batch.history.posts_at_refusal.is_some() || batch.history.is_tried_at_close;
            let is_held = are_retries_held && is_repeat;
            !is_held && !batch.is_in_flight() && !self.awaits_key(batch)
        };
        self.outbox.iter().position(is_ready)
    }

    /// Cuts one request's worth off the batch at `place`, and puts it there with an ID. Returns
    /// false if that was still too large, and has been split or dropped.
    fn seal(&mut self, now: Instant, place: usize, with_summary: bool) -> bool {
        let rest = &mut self.outbox.batches[place];
        let is_part = rest.history.is_tried;
        let mut head = rest.cut(with_summary || is_part);
        if rest.is_empty() {
            self.outbox.batches.remove(place);
        }
        if head.is_oversized() {
            if head.is_divisible() {
                self.outbox.put_first(head.split());
            } else {
                self.log.lost(now, Loss::Oversized, head.amount());
            }
            return false;
        }
        if head.summary_bytes() > 0 && !is_part {
            self.summary_limit.sent(now);
        }
        head.id = Some(self.posts);
        self.outbox.batches.insert(place, head);
        true
    }

    fn post(&mut self, now: Instant, place: usize) -> Post {
        let batch = &mut self.outbox.batches[place];
        let is_resent = batch.is_in_flight();
        batch.flights += 1;
        let post = Post {
            number: self.posts,
            batch: batch.id.unwrap_or(self.posts),
            key: batch.key.clone(),
            sender_headers: batch.sender_headers(),
            json: batch.to_json(),
        };
        let is_first = !mem::replace(&mut batch.history.is_tried, true);
        self.fairness.sent(is_first);
        batch.history.is_tried_at_close = self.closing.is_some();
        self.posts += 1;
        self.flights.push(InFlight {
            number: post.number,
            batch: post.batch,
            key: post.key.clone(),
            began: now,
            is_first,
            is_forwarded: post.sender_headers.is_some(),
            last_taken: self.last_taken,
            bytes: match batch.is_forwarded_part() {
                true => PART_WEIGHT * post.json.len(),
                false => post.json.len(),
            },
            is_resent,
        });
        post
    }
}
