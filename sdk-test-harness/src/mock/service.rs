//! Starting a mock, and the controls of a running one.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http::HeaderValue;
use parking_lot::Mutex;
use serde_json::Value;

use super::fault::{Faults, status_code};
use super::pages::Paging;
use super::record::Record;
use super::sink::Sink;
use super::state::{Shared, State};
use super::store::Store;
use super::wire::{self, Event};
use super::{Changes, Data, Endpoint, Fault, connection, tls};
use crate::background::Background;

/// A running mock flag service. It stops, and closes every socket, when dropped.
///
/// A control has taken effect when it returns: the next request meets it.
pub struct MockService {
    address: SocketAddr,
    pub(super) shared: Shared,
    pub(super) background: Background,
    ca_pem: Option<String>,
}

/// Starting.
impl MockService {
    /// The `X-LD-EnvID` of responses, until it is [changed](Self::set_environment_id).
    pub const ENVIRONMENT_ID: &str = "mock-environment";

    /// Starts with no flags, on a free port, accepting any key.
    ///
    /// # Panics
    ///
    /// If the system has no socket or thread to give.
    #[track_caller]
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// As [`start`](Self::start), with these flags and segments.
    #[track_caller]
    pub fn with_data(data: Data) -> Self {
        Self::builder().data(data).start()
    }

    /// For other settings.
    pub fn builder() -> MockBuilder {
        MockBuilder::new()
    }

    /// The base URL for streams, polls and events, with no trailing slash.
    pub fn url(&self) -> String {
        let scheme = if self.ca_pem.is_some() {
            "https"
        } else {
            "http"
        };
        format!("{scheme}://{}", self.address())
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The certificate to trust, if it serves [HTTPS](MockBuilder::https).
    pub fn ca_pem(&self) -> Option<&str> {
        self.ca_pem.as_deref()
    }
}

/// Changing the data.
impl MockService {
    /// Makes several changes in one transfer.
    ///
    /// FDv1 streams get a `patch` or `delete` for each, or a whole `put` if a version did not rise.
    pub fn apply(&self, changes: Changes) {
        let mut state = self.shared.lock();
        let update = state.store.apply(changes);
        state.publish(&update);
    }

    /// Replaces all flags and segments. Clients are sent what differs, as one transfer.
    pub fn set_data(&self, data: Data) {
        let mut state = self.shared.lock();
        if let Some(update) = state.store.replace(&data) {
            state.publish(&update);
        }
    }

    /// Makes a flag give `value` to everyone, at its next version.
    pub fn set_value(&self, key: &str, value: impl Into<Value>) {
        self.apply(Changes::new().value(key, value));
    }

    /// Adds or replaces a flag, completed as [`Changes`] describes.
    pub fn upsert_flag(&self, key: &str, flag: Value) {
        self.apply(Changes::new().flag(key, flag));
    }

    /// Adds or replaces a segment, completed as [`Changes`] describes.
    pub fn upsert_segment(&self, key: &str, segment: Value) {
        self.apply(Changes::new().segment(key, segment));
    }

    /// Deletes a flag.
    pub fn delete_flag(&self, key: &str) {
        self.apply(Changes::new().delete_flag(key));
    }

    /// Deletes a segment.
    pub fn delete_segment(&self, key: &str) {
        self.apply(Changes::new().delete_segment(key));
    }

    /// Forgets past changes, so that any client that is behind gets a full transfer.
    pub fn forget_history(&self) {
        self.shared.lock().store.forget_history();
    }
}

/// Changing how it answers.
impl MockService {
    /// Sets a fault for new requests to `endpoint`. A lasting fault replaces the last lasting one.
    pub fn fault(&self, endpoint: Endpoint, fault: Fault) {
        self.shared.lock().faults.set(endpoint, fault);
    }

    /// Removes the faults of `endpoint`. Requests that have met one stay as they are.
    pub fn heal(&self, endpoint: Endpoint) {
        self.shared.lock().faults.heal(endpoint);
    }

    /// Removes the faults of every endpoint.
    pub fn heal_all(&self) {
        self.shared.lock().faults = Faults::default();
    }

    /// Answers 401 to new requests with any other SDK key; `None` accepts every key.
    pub fn set_key(&self, key: Option<&str>) {
        self.shared.lock().key = key.map(str::to_owned);
    }

    /// Answers 404 to browsers' events with any other client-side ID; `None` accepts every ID.
    pub fn set_client_id(&self, id: Option<&str>) {
        self.shared.lock().client_id = id.map(str::to_owned);
    }

    /// Answers 401 to phones' events with any other mobile key; `None` accepts every key.
    pub fn set_mobile_key(&self, key: Option<&str>) {
        self.shared.lock().mobile_key = key.map(str::to_owned);
    }

    /// Sets the `X-LD-EnvID` of responses.
    ///
    /// # Panics
    ///
    /// If HTTP does not allow it in a header.
    #[track_caller]
    pub fn set_environment_id(&self, id: &str) {
        self.shared.lock().environment_id = id.parse().expect("not a header value");
    }

    /// Whether polls are gzipped for clients that accept it. At first they are not.
    pub fn set_gzip(&self, on: bool) {
        self.shared.lock().gzip = on;
    }

    /// Whether polls have an `ETag` and can be answered with 304. At first they do.
    pub fn set_etags(&self, on: bool) {
        self.shared.lock().etags = on;
    }

    /// Answers 413 to a request with more events than this. A summary counts as one.
    pub fn set_events_per_request(&self, limit: Option<usize>) {
        self.shared.lock().sink.events_per_request = limit;
    }

    /// Puts at most this many records on a page, whatever was asked for.
    pub fn set_page_cap(&self, cap: Option<usize>) {
        self.shared.lock().paging.cap = cap;
    }

    /// Whether pages have a `totalCount`. At first they do.
    pub fn set_page_totals(&self, on: bool) {
        self.shared.lock().paging.with_total = on;
    }
}

/// Refusing analytics events, as gateways and Relay Proxy do.
impl MockService {
    /// Answers `status` to a request whose body, decompressed, has more than `bytes`.
    ///
    /// # Panics
    ///
    /// If the status does not have three digits.
    #[track_caller]
    pub fn refuse_events_over(&self, bytes: usize, status: u16) {
        let status = status_code(status);
        self.shared.lock().sink.bytes_per_request = Some((bytes, status));
    }

    /// Answers `status` to a request whose body has `text` in it.
    ///
    /// # Panics
    ///
    /// If the status does not have three digits.
    #[track_caller]
    pub fn refuse_events_with(&self, text: &str, status: u16) {
        let status = status_code(status);
        self.shared.lock().sink.refused_text = Some((text.to_owned(), status));
    }

    /// Keeps only this many events from the start of each request, and accepts it all the same.
    pub fn keep_first_events(&self, count: usize) {
        self.shared.lock().sink.events_kept_per_request = Some(count);
    }
}

/// Acting on the streams that are open now, of both protocols.
impl MockService {
    /// Ends them cleanly, after what they have been sent.
    pub fn drop_streams(&self) {
        self.shared.lock().streams.end();
    }

    /// Resets their connections.
    pub fn reset_streams(&self) {
        self.shared.lock().streams.reset();
    }

    /// Leaves them open and sends them nothing more, not even heartbeats.
    pub fn silence_streams(&self) {
        self.shared.lock().streams.silence();
    }

    /// Sends them these bytes as they stand.
    pub fn push_raw(&self, bytes: impl Into<Bytes>) {
        let bytes = bytes.into();
        self.shared.lock().streams.send(|_| bytes.clone());
    }

    /// Sends them an event, whose `data` must be one line.
    pub fn push_event(&self, name: &str, data: impl fmt::Display) {
        self.push_raw(format!("event: {name}\ndata: {data}\n\n"));
    }

    /// Sends them a `goodbye`, which is an FDv1 directive if it has a TTL in seconds.
    pub fn push_goodbye(&self, fdv1_ttl: Option<u64>) {
        self.push_raw(wire::stream_text([Event::goodbye(fdv1_ttl)]));
    }

    /// Sends them all the data again, as a full transfer.
    pub fn push_full(&self) {
        let state = &mut *self.shared.lock();
        state
            .streams
            .send(|format| state.store.transfer(format, None, false));
    }
}

impl fmt::Debug for MockService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MockService")
            .field("url", &self.url())
            .finish_non_exhaustive()
    }
}

/// Sets up a [`MockService`].
#[must_use]
pub struct MockBuilder {
    data: Data,
    port: u16,
    key: Option<String>,
    heartbeat: Duration,
    history: usize,
    record_limit: usize,
    certificate_hosts: Option<Vec<String>>,
}

impl MockBuilder {
    pub(crate) fn new() -> Self {
        Self {
            data: Data::new(),
            port: 0,
            key: None,
            heartbeat: Duration::from_secs(60),
            history: 1000,
            record_limit: 100_000,
            certificate_hosts: None,
        }
    }

    /// The flags and segments to start with.
    pub fn data(mut self, data: Data) -> Self {
        self.data = data;
        self
    }

    /// The port on 127.0.0.1. By default a free one is picked.
    pub fn port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    /// Answers 401 to any other SDK key. By default every key is accepted.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// The time between comment lines on streams; a minute by default.
    pub fn heartbeat(mut self, interval: Duration) -> Self {
        self.heartbeat = interval;
        self
    }

    /// How many transfers a client may miss and still get a delta; 1,000 by default.
    pub fn history(mut self, transfers: usize) -> Self {
        self.history = transfers;
        self
    }

    /// How many of the latest requests and event payloads are kept; 100,000 by default. With 0
    /// they are only counted.
    pub fn record_limit(mut self, requests: usize) -> Self {
        self.record_limit = requests;
        self
    }

    /// Serves HTTPS, with a certificate from an authority made for the purpose; see
    /// [`MockService::ca_pem`].
    pub fn https(mut self) -> Self {
        self.certificate_hosts = Some(vec!["127.0.0.1".into(), "localhost".into()]);
        self
    }

    /// Serves HTTPS with a certificate for another host, which a client must refuse even if it
    /// trusts the authority.
    pub fn https_for_wrong_host(mut self) -> Self {
        self.certificate_hosts = Some(vec!["elsewhere.invalid".into()]);
        self
    }

    /// Starts the service.
    ///
    /// # Panics
    ///
    /// Where [`try_start`](Self::try_start) fails.
    #[track_caller]
    pub fn start(self) -> MockService {
        self.try_start()
            .expect("the mock flag service could not start")
    }

    /// Starts the service.
    ///
    /// # Errors
    ///
    /// If the port is taken, or the system has no socket or thread to give.
    pub fn try_start(self) -> io::Result<MockService> {
        let tls = self
            .certificate_hosts
            .map(tls::generate)
            .transpose()
            .map_err(io::Error::other)?;
        let (acceptor, ca_pem) = tls.unzip();
        let shared = Arc::new(Mutex::new(State {
            store: Store::new(self.data, self.history),
            streams: Default::default(),
            faults: Default::default(),
            record: Record::new(self.record_limit),
            sink: Sink::new(self.record_limit),
            paging: Paging {
                cap: None,
                with_total: true,
            },
            key: self.key,
            client_id: None,
            mobile_key: None,
            environment_id: HeaderValue::from_static(MockService::ENVIRONMENT_ID),
            gzip: false,
            etags: true,
            connections: Default::default(),
            open_streams: Default::default(),
            data_requests: Default::default(),
        }));
        let for_server = Arc::clone(&shared);
        let background = Background::start()?;
        let address = background.listen(self.port, move |socket| {
            connection::serve(Arc::clone(&for_server), acceptor.clone(), socket)
        })?;
        background
            .runtime
            .spawn(beat(Arc::clone(&shared), self.heartbeat));
        Ok(MockService {
            address,
            shared,
            background,
            ca_pem,
        })
    }
}

impl std::fmt::Debug for MockBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MockBuilder")
            .field("port", &self.port)
            .finish_non_exhaustive()
    }
}

async fn beat(shared: Shared, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        shared.lock().streams.heartbeat();
    }
}
