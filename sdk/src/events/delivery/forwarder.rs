//! Taking in events that other SDKs have recorded, to deliver them beside the client's own.

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{error, fmt};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use lru::LruCache;
use parking_lot::Mutex;
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

use super::collector::Collector;
use super::dispatcher::{Claim, Envelope, Forwarded, HeldBytes, INITIAL_WINDOW, MAX_REQUEST_BYTES};
use super::front_ends::FrontEnds;
use super::sender::Route;
use super::{DeliveryHandle, EventStats, PAYLOAD_ID, Platform, SCHEMA};
use crate::error::ConfigError;
use crate::sdk_key::SdkKey;

/// An SDK tries a batch again within seconds, and the service knows a copy by its ID too.
const REMEMBERED_IDS: NonZeroUsize = NonZeroUsize::new(32_768).unwrap();
/// What holding a batch, and each of its events, takes beside the text.
const BATCH_OVERHEAD: usize = 1024;
const EVENT_OVERHEAD: usize = 48;
const MAX_DIAGNOSTIC_BYTES: usize = 64 << 10;
const MAX_WAITING_SINGLE_TRIES: usize = 1024;
/// Halved down to single events, one refused batch from anyone could cause a million requests.
const MAX_PUBLIC_SPLITS: u8 = 4;
const SENDER_HEADERS: [&str; 8] = [
    PAYLOAD_ID,
    SCHEMA,
    "user-agent",
    "x-launchdarkly-instance-id",
    "x-launchdarkly-tags",
    "x-launchdarkly-unsummarized",
    "x-launchdarkly-user-agent",
    "x-launchdarkly-wrapper",
];

/// A request that is not made again if it fails.
#[derive(Debug)]
pub(super) struct SingleTry {
    pub(super) route: Route,
    pub(super) headers: HeaderMap,
    pub(super) json: Bytes,
    pub(super) delivered: oneshot::Sender<()>,
    _room: Option<Claim>,
}

/// The way into the delivery loop.
#[derive(Clone, Debug)]
pub(super) struct ForwardSender {
    collector: Arc<Collector>,
    batches: mpsc::UnboundedSender<Forwarded>,
    single_tries: mpsc::Sender<SingleTry>,
}

/// The delivery loop's end of a [`ForwardSender`].
#[derive(Debug)]
pub(super) struct ForwardReceiver {
    pub(super) batches: mpsc::UnboundedReceiver<Forwarded>,
    pub(super) single_tries: mpsc::Receiver<SingleTry>,
}

impl ForwardSender {
    pub(super) fn new(collector: Arc<Collector>) -> (Self, ForwardReceiver) {
        let (batches, single_tries) = (
            mpsc::unbounded_channel(),
            mpsc::channel(MAX_WAITING_SINGLE_TRIES),
        );
        let forward_sender = Self {
            collector,
            batches: batches.0,
            single_tries: single_tries.0,
        };
        let forward_receiver = ForwardReceiver {
            batches: batches.1,
            single_tries: single_tries.1,
        };
        (forward_sender, forward_receiver)
    }
}

/// Passes on the analytics of other SDKs, for a relay or a gateway. It comes from
/// [`Client::event_forwarder`](crate::Client::event_forwarder).
///
/// Batches go out with the client's SDK key, through its own delivery: they are retried, parked,
/// split, flushed and counted as its own events are. If its events are off, they are dropped.
/// Clones share one capacity.
///
/// One for [browsers](crate::Client::browser_event_forwarder) or
/// [phones](crate::Client::mobile_event_forwarder) uses their credential and routes instead. It splits a
/// refused batch into at most 16 parts, and its diagnostic events count against its capacity.
#[derive(Clone)]
pub struct EventForwarder {
    delivery: Option<DeliveryHandle>,
    /// Whether anyone may have sent its events.
    is_public: bool,
    held: HeldBytes,
    capacity: usize,
    max_requests: usize,
    /// The latest payload IDs. They are hashed, so that a long one takes no more room.
    recent_ids: Arc<Mutex<LruCache<[u8; 32], ()>>>,
}

impl EventForwarder {
    pub(crate) fn new(delivery: Option<DeliveryHandle>, capacity: usize) -> Self {
        Self {
            delivery,
            is_public: false,
            held: HeldBytes::default(),
            capacity,
            max_requests: INITIAL_WINDOW,
            recent_ids: Arc::new(Mutex::new(LruCache::sparse(REMEMBERED_IDS))),
        }
    }

    /// `delivery` is that of the client's own events.
    pub(crate) fn of_front_end(
        delivery: Option<&DeliveryHandle>,
        platform: Platform,
        credential: &str,
        capacity: usize,
    ) -> Result<Self, ConfigError> {
        platform.check(credential)?;
        match delivery.and_then(|it| it.front_ends.as_ref()) {
            Some(front_ends) => front_ends.forwarder(platform, credential, capacity),
            None => Ok(Self::new(None, capacity)),
        }
    }

    pub(super) fn of_public_events(mut self) -> Self {
        self.is_public = true;
        self
    }

    pub(super) fn with_capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    pub(super) fn front_ends(&self) -> Option<&FrontEnds> {
        self.delivery.as_ref()?.front_ends.as_deref()
    }

    fn forward_sender(&self) -> Option<&ForwardSender> {
        Some(&self.delivery.as_ref()?.forward_sender)
    }

    /// How many batches may be on their way to the service at once. The default is 64, and 0 counts
    /// as 1. More than 64 go only while the service takes them.
    ///
    /// Each needs a connection, and may open a spare one, so the limit on open files must leave room
    /// for twice this many. A client's forwarders share their requests, so give each the same number.
    #[must_use]
    pub fn max_requests(mut self, requests: usize) -> Self {
        self.max_requests = requests.max(1);
        self
    }

    /// Takes the headers and the uncompressed body of an SDK's `POST /bulk`. It never waits.
    ///
    /// On success the whole batch is held, and no later event pushes it out. Its payload ID, schema,
    /// tags, user agents, wrapper, instance ID and `X-LaunchDarkly-Unsummarized` go with it, and no
    /// other header. A batch whose payload ID was seen lately succeeds, and is not sent again.
    ///
    /// # Errors
    ///
    /// If the batch cannot be held whole. None of it is then kept.
    pub fn forward(&self, headers: &HeaderMap, json: &[u8]) -> Result<(), ForwardError> {
        self.hold(None, headers, json.into(), self.capacity)
    }

    /// Like [`forward`](Self::forward), but it holds this buffer and makes no copy.
    ///
    /// # Errors
    ///
    /// If the batch cannot be held whole. None of it is then kept.
    pub fn forward_owned(&self, headers: &HeaderMap, json: Vec<u8>) -> Result<(), ForwardError> {
        self.hold(None, headers, json.into(), self.capacity)
    }

    /// Takes a batch that another client has accepted, so it is never refused for lack of room. The
    /// batch keeps its `key`, as it would if this client's key changed.
    pub(super) fn take_over(
        &self,
        key: &SdkKey,
        headers: &HeaderMap,
        json: &[u8],
    ) -> Result<(), ForwardError> {
        self.hold(Some(key), headers, json.into(), usize::MAX)
    }

    fn hold(
        &self,
        key: Option<&SdkKey>,
        headers: &HeaderMap,
        json: Cow<'_, [u8]>,
        capacity: usize,
    ) -> Result<(), ForwardError> {
        let events = count_events(&json)?;
        let Some(forward_sender) = self.forward_sender().filter(|_| events > 0) else {
            return Ok(());
        };
        // A box has no spare capacity, which would go uncounted.
        let json = Bytes::from(Box::<[u8]>::from(json));
        let headers = sender_headers(headers);
        let size = held_size(&headers, &json) + events * EVENT_OVERHEAD;
        if size > capacity {
            return Err(ForwardError::TooLarge);
        }
        let id = headers.get(PAYLOAD_ID).filter(|id| !id.is_empty());
        let id: Option<[u8; 32]> = id.map(|id| Sha256::digest(id).into());

        // The lock is held throughout, so that a repeated batch succeeds only once the first has.
        let mut recent_ids = self.recent_ids.lock();
        if id.is_some_and(|id| recent_ids.contains(&id)) {
            return Ok(());
        }
        let room = self.held.claim(size, capacity);
        let envelope = Envelope::new(headers, room.ok_or(ForwardError::NoRoom)?);
        let own_key = forward_sender.collector.key().for_events();
        let batch = Forwarded {
            key: key.filter(|it| **it != own_key).cloned().unwrap_or(own_key),
            envelope,
            json,
            events,
            max_requests: self.max_requests,
            max_splits: self.is_public.then_some(MAX_PUBLIC_SPLITS),
        };
        forward_sender
            .batches
            .send(batch)
            .or(Err(ForwardError::Closed))?;
        if let Some(id) = id {
            recent_ids.put(id, ());
        }
        Ok(())
    }

    /// The same for `POST /diagnostic`. A diagnostic event gets one try, and none while delivery
    /// is waiting after a failure.
    ///
    /// # Errors
    ///
    /// If it is no JSON object or has over 64 KiB, or if 1,024 are waiting already.
    pub fn forward_diagnostic(&self, headers: &HeaderMap, json: &[u8]) -> Result<(), ForwardError> {
        if json.len() > MAX_DIAGNOSTIC_BYTES {
            return Err(ForwardError::TooLarge);
        }
        let is_json = serde_json::from_slice::<IgnoredAny>(json).is_ok();
        if !is_json || !json.trim_ascii_start().starts_with(b"{") {
            return Err(ForwardError::Malformed);
        }
        self.try_once(Route::Diagnostic, headers, json).map(drop)
    }

    /// Gives a batch one try, as a diagnostic event gets, and says whether that is the end of it: the
    /// service has taken it, or events are off.
    ///
    /// It is for what a gateway reports of itself. The batch is neither held nor counted among
    /// events, so no `flush` or `close` waits for it or fails because of it.
    pub async fn send_once(&self, headers: &HeaderMap, json: &[u8]) -> bool {
        match self.try_once(Route::Bulk, headers, json) {
            Ok(delivered) => delivered.await.is_ok() || self.delivery.is_none(),
            Err(_) => false,
        }
    }

    fn try_once(
        &self,
        route: Route,
        headers: &HeaderMap,
        json: &[u8],
    ) -> Result<oneshot::Receiver<()>, ForwardError> {
        let (delivered, outcome) = oneshot::channel();
        let Some(forward_sender) = self.forward_sender() else {
            return Ok(outcome);
        };
        let headers = sender_headers(headers);
        let claim = || self.held.claim(held_size(&headers, json), self.capacity);
        let room = self.is_public.then(|| claim().ok_or(ForwardError::NoRoom));
        let post = SingleTry {
            _room: room.transpose()?,
            route,
            headers,
            json: Bytes::copy_from_slice(json),
            delivered,
        };
        forward_sender
            .single_tries
            .try_send(post)
            .map_err(|why| match why {
                mpsc::error::TrySendError::Full(_) => ForwardError::NoRoom,
                mpsc::error::TrySendError::Closed(_) => ForwardError::Closed,
            })?;
        Ok(outcome)
    }

    /// The counts of the delivery that it uses. For server-side events they are the
    /// [client's own](crate::Client::event_stats).
    pub fn stats(&self) -> EventStats {
        let delivery = self.delivery.as_ref();
        delivery.map(DeliveryHandle::stats).unwrap_or_default()
    }

    /// How much of the capacity is taken by batches that have yet to be delivered.
    pub fn held_bytes(&self) -> usize {
        self.held.get()
    }
}

fn held_size(headers: &HeaderMap, json: &[u8]) -> usize {
    let header_bytes: usize = headers.values().map(|value| value.len()).sum();
    json.len() + header_bytes + BATCH_OVERHEAD
}

impl fmt::Debug for EventForwarder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventForwarder")
            .field("capacity", &self.capacity)
            .field("held_bytes", &self.held_bytes())
            .finish_non_exhaustive()
    }
}

/// Why an [`EventForwarder`] did not take something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForwardError {
    /// A batch is no JSON list, or a diagnostic event is no JSON object.
    Malformed,
    /// It could never be held, or one of its events is over the 4 MiB that a request may have.
    TooLarge,
    /// Too much is waiting for the service. Try again later.
    NoRoom,
    /// The client is closed.
    Closed,
}

impl fmt::Display for ForwardError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Malformed => "events must be a JSON list, and a diagnostic event a JSON object",
            Self::TooLarge => "the batch, or one event, is too large to be forwarded",
            Self::NoRoom => "too many events are waiting to be forwarded",
            Self::Closed => "events are no longer being forwarded",
        })
    }
}

impl error::Error for ForwardError {}

/// The headers that describe a batch and its sender. They are copied, since a server's own share
/// the whole buffer that they were read into.
pub(super) fn sender_headers(request: &HeaderMap) -> HeaderMap {
    let copy = |name| {
        let value = HeaderValue::from_bytes(request.get(name)?.as_bytes()).ok()?;
        Some((HeaderName::from_static(name), value))
    };
    SENDER_HEADERS.into_iter().filter_map(copy).collect()
}

/// Checks that each event could be delivered, and allocates nothing.
fn count_events(json: &[u8]) -> Result<usize, ForwardError> {
    let size: BatchSize = serde_json::from_slice(json).or(Err(ForwardError::Malformed))?;
    match size.largest + "[]".len() <= MAX_REQUEST_BYTES {
        true => Ok(size.events),
        false => Err(ForwardError::TooLarge),
    }
}

#[derive(Default)]
struct BatchSize {
    events: usize,
    largest: usize,
}

impl<'de> Deserialize<'de> for BatchSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for BatchSize {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(event) = list.next_element::<&RawValue>()? {
            self.events += 1;
            self.largest = self.largest.max(event.get().len());
        }
        Ok(self)
    }
}
