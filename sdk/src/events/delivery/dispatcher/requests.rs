//! The requests that are under way, and how many more may go beside them.

use std::mem;

use tokio::time::Instant;

use super::backoff::Backoff;
use super::batch::{Batch, MAX_REQUEST_BYTES};
use super::outbox::Outbox;
use super::{Closing, Post};
use crate::error::SourceError;
use crate::sdk_key::SdkKey;

const MAX_REQUESTS_AT_CLOSE: usize = 8;
/// No further request for a forwarded batch is made while this much is being sent.
const MAX_FORWARDING_BYTES: usize = 32 << 20;
/// A part of a forwarded batch counts this many times its size. Its request is a copy, which takes
/// memory beyond the forwarder's capacity.
const PART_WEIGHT: usize = 4;

/// A request that has no answer yet.
#[derive(Debug)]
pub(super) struct InFlight {
    pub(super) number: u64,
    pub(super) batch: u64,
    pub(super) key: SdkKey,
    began: Instant,
    pub(super) is_first: bool,
    is_forwarded: bool,
    /// The latest request that the service had taken when this one was made.
    pub(super) last_taken: Option<u64>,
    /// Its size, as it counts against the limits on what is being sent.
    bytes: usize,
    /// Whether this request hung and was made again, or is such a repeat.
    is_resent: bool,
}

#[derive(Debug, Default)]
pub(super) struct Requests {
    flights: Vec<InFlight>,
    pub(super) window: Window,
    /// How many requests have been made, which is also the number of the next.
    pub(super) posts: u64,
    /// The latest request that the service has taken.
    last_taken: Option<u64>,
}

impl Requests {
    pub(super) fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    pub(super) fn is_sending_own(&self) -> bool {
        self.flights.iter().any(|flight| !flight.is_forwarded)
    }

    pub(super) fn start(&mut self, now: Instant, batch: &mut Batch) -> Post {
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

    /// Takes out the request with this number. `held` is how many batches are not yet delivered,
    /// or `None` if forwarded ones are still waiting to enter the outbox.
    pub(super) fn end(
        &mut self,
        number: u64,
        error: Option<&SourceError>,
        held: Option<usize>,
    ) -> Option<InFlight> {
        let place = self.flights.iter().position(|it| it.number == number)?;
        let flight = self.flights.remove(place);
        let under_way = self.flights.len();
        if let Some(error) = error {
            if error.status_code() == Some(429) {
                self.window.rate_limited();
            }
            self.window.failed(under_way);
            return Some(flight);
        }
        self.last_taken = self.last_taken.max(Some(number));
        // The batch that was just taken is still counted as held.
        if held.is_some_and(|held| held <= under_way + 1) {
            self.window.caught_up();
        }
        self.window.succeeded(under_way);
        Some(flight)
    }

    pub(super) fn abandon_all(&mut self) {
        self.flights.clear();
    }

    /// Whether a request for this batch may go beside those under way.
    pub(super) fn has_room_for(&self, batch: &Batch, backoff: &Backoff) -> bool {
        let is_going_well = backoff.last_error.is_none() && backoff.splits_since_success == 0;
        // A request from before the failure may hang, and says nothing of how the service is now.
        let is_earlier = |flight: &InFlight| backoff.predates_failure(flight.number);
        if batch.is_in_flight() || !(is_going_well || self.flights.iter().all(is_earlier)) {
            return false;
        }
        match batch.is_forwarded() {
            true if !is_going_well => true,
            true => {
                let bytes = self.flights.iter().map(|flight| flight.bytes);
                self.flights.len() < self.window.size()
                    && bytes.sum::<usize>() < MAX_FORWARDING_BYTES
            }
            false => !self.is_sending_own(),
        }
    }

    /// Whether another request may go while closing. Requests that hang take no room.
    pub(super) fn has_room_at_close(
        &self,
        now: Instant,
        closing: Closing,
        outbox: &Outbox,
        backoff: &Backoff,
    ) -> bool {
        let is_live = |flight: &&InFlight| now < flight.began + closing.resend_after;
        let live = || self.flights.iter().filter(is_live);
        let is_forwarding = outbox.iter().any(Batch::is_forwarded);
        let (most, most_bytes) = match backoff.splits_since_success {
            0 if is_forwarding && backoff.last_error.is_none() => {
                (self.window.size(), MAX_FORWARDING_BYTES)
            }
            0 => (MAX_REQUESTS_AT_CLOSE, MAX_REQUEST_BYTES),
            // Splitting finds the size that fits in the fewest requests if it takes one part at a time.
            _ => (1, MAX_REQUEST_BYTES),
        };
        live().count() < most && live().map(|flight| flight.bytes).sum::<usize>() < most_bytes
    }

    /// When each request will count as hanging.
    pub(super) fn resend_times(&self, closing: Closing) -> impl Iterator<Item = Instant> {
        (self.flights.iter()).map(move |flight| flight.began + closing.resend_after)
    }

    /// The place in the outbox of a batch whose request hangs, and has not yet been made again.
    pub(super) fn next_to_resend(
        &mut self,
        now: Instant,
        closing: Closing,
        outbox: &Outbox,
    ) -> Option<usize> {
        let under_way = self.flights.len();
        let hangs = |it: &&mut InFlight| it.began + closing.resend_after <= now && !it.is_resent;
        self.flights.iter_mut().filter(hangs).find_map(|flight| {
            flight.is_resent = true;
            self.window.failed(under_way);
            outbox.place_of(flight.batch)
        })
    }
}

/// This many requests for forwarded batches may go before the service has shown that it takes more.
pub(in crate::events) const INITIAL_WINDOW: usize = 64;
/// A failure undoes this many successes.
const FAILURE_WEIGHT: usize = 16;
/// Under a rate limit, it takes this many successes to allow one more request.
const SLOW_GROWTH: usize = 16;

/// How many requests for forwarded batches may be under way.
///
/// A congestion window. It doubles with each round trip while the service takes all that it is
/// sent, and follows what is under way, so that a size reached earlier allows no sudden burst.
#[derive(Debug)]
pub(super) struct Window {
    size: usize,
    pub(super) limit: usize,
    /// The successes since a 429, until delivery has caught up. Doubling would far overshoot.
    since_rate_limit: Option<usize>,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: INITIAL_WINDOW,
            limit: INITIAL_WINDOW,
            since_rate_limit: None,
        }
    }
}

impl Window {
    pub(super) fn size(&self) -> usize {
        self.size.min(self.limit)
    }

    pub(super) fn succeeded(&mut self, under_way: usize) {
        self.since_rate_limit = self.since_rate_limit.map(|count| count.wrapping_add(1));
        let grows = (self.since_rate_limit).is_none_or(|count| count % SLOW_GROWTH == 0);
        self.resize((self.size() + usize::from(grows)).min(2 * under_way));
    }

    fn rate_limited(&mut self) {
        self.since_rate_limit = Some(0);
    }

    fn caught_up(&mut self) {
        self.since_rate_limit = None;
    }

    pub(super) fn failed(&mut self, under_way: usize) {
        self.resize(self.size().min(under_way).saturating_sub(FAILURE_WEIGHT));
    }

    fn resize(&mut self, size: usize) {
        self.size = size.max(INITIAL_WINDOW);
    }
}
