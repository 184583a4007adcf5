//! Reading what a mock has seen, and waiting until it has.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Data, Endpoint, MockService, Request};

/// Long enough for a loaded machine; only a failing test waits it out.
const TIMEOUT: Duration = Duration::from_secs(30);
const RECHECK: Duration = Duration::from_millis(2);

/// Reading what it holds and has seen.
impl MockService {
    /// The flags and segments being served.
    pub fn data(&self) -> Data {
        self.shared.lock().store.data().clone()
    }

    /// The `basis` that a client with the current data sends.
    pub fn selector(&self) -> String {
        self.shared.lock().store.selector()
    }

    /// The recorded requests to `endpoint`, oldest first.
    pub fn requests(&self, endpoint: Endpoint) -> Vec<Request> {
        let state = self.shared.lock();
        state
            .record
            .requests
            .iter()
            .filter(|request| request.endpoint == endpoint)
            .cloned()
            .collect()
    }

    /// The recorded requests to every endpoint, oldest first.
    pub fn all_requests(&self) -> Vec<Request> {
        self.shared.lock().record.requests.iter().cloned().collect()
    }

    /// How many requests `endpoint` has had, recorded or not.
    pub fn request_count(&self, endpoint: Endpoint) -> usize {
        self.shared
            .lock()
            .record
            .counts
            .get(&endpoint)
            .copied()
            .unwrap_or(0)
    }

    /// Empties the record of requests and their counts, and restarts
    /// [`most_data_requests_at_once`](Self::most_data_requests_at_once).
    pub fn clear_requests(&self) {
        let mut state = self.shared.lock();
        state.record.requests.clear();
        state.record.counts.clear();
        state.data_requests.peak = state.data_requests.now();
    }

    /// The events that one endpoint has accepted, in order. Those of browsers and phones are only here.
    pub fn events_at(&self, endpoint: Endpoint) -> Vec<Value> {
        match endpoint {
            Endpoint::Events => self.events(),
            Endpoint::Diagnostic => self.diagnostics(),
            _ => {
                let state = self.shared.lock();
                let taken = state.sink.front_ends.iter().filter(|it| it.0 == endpoint);
                taken.flat_map(|it| it.1.clone()).collect()
            }
        }
    }

    /// The server-side analytics events accepted, in order. A payload ID that comes again adds nothing.
    pub fn events(&self) -> Vec<Value> {
        self.shared
            .lock()
            .sink
            .batches
            .iter()
            .flatten()
            .cloned()
            .collect()
    }

    /// Those of [`events`](Self::events) with this `kind`.
    pub fn events_of_kind(&self, kind: &str) -> Vec<Value> {
        self.events()
            .into_iter()
            .filter(|event| event["kind"] == kind)
            .collect()
    }

    /// How many analytics events were accepted, recorded or not.
    pub fn event_count(&self) -> usize {
        self.shared.lock().sink.event_count
    }

    /// The diagnostic events accepted, in order.
    pub fn diagnostics(&self) -> Vec<Value> {
        self.shared
            .lock()
            .sink
            .diagnostics
            .iter()
            .cloned()
            .collect()
    }

    /// How many streams, of either protocol, were answered with 200 and are still open.
    pub fn open_streams(&self) -> usize {
        self.shared.lock().open_streams.now()
    }

    /// How many sockets are open, idle ones included.
    pub fn open_connections(&self) -> usize {
        self.shared.lock().connections.now()
    }

    /// How many requests to the [`Endpoint::DATA`] routes are in flight, streams included.
    pub fn open_data_requests(&self) -> usize {
        self.shared.lock().data_requests.now()
    }

    /// The highest that [`open_data_requests`](Self::open_data_requests) has been.
    pub fn most_data_requests_at_once(&self) -> usize {
        self.shared.lock().data_requests.peak
    }
}

/// Waiting. Each of these panics after 30 s of real time, and lists the latest requests.
///
/// The `wait_` methods block the thread. Where the client under test needs that thread, as on a
/// current-thread runtime, await the `until` methods instead.
impl MockService {
    /// Blocks until `condition` holds. `what` names it in the panic.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let began = Instant::now();
        while !condition() {
            self.check_timeout(began, what);
            std::thread::sleep(RECHECK);
        }
    }

    /// Blocks until `endpoint` has had at least `count` requests, and returns them.
    #[track_caller]
    pub fn wait_for_requests(&self, endpoint: Endpoint, count: usize) -> Vec<Request> {
        let what = format!("{count} requests to {endpoint:?}");
        self.wait_until(&what, || self.request_count(endpoint) >= count);
        self.requests(endpoint)
    }

    /// Blocks until exactly `count` streams are open.
    #[track_caller]
    pub fn wait_for_streams(&self, count: usize) {
        self.wait_until(&format!("{count} open streams"), || {
            self.open_streams() == count
        });
    }

    /// Blocks until at least `count` analytics events were accepted, and returns them.
    #[track_caller]
    pub fn wait_for_events(&self, count: usize) -> Vec<Value> {
        self.wait_until(&format!("{count} events"), || self.event_count() >= count);
        self.events()
    }

    /// As [`wait_until`](Self::wait_until), on any executor. It sets no timer on the caller's clock.
    pub async fn until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let began = Instant::now();
        while !condition() {
            self.check_timeout(began, what);
            let _ = self
                .background
                .runtime
                .spawn(async { tokio::time::sleep(RECHECK).await })
                .await;
        }
    }

    /// As [`wait_for_requests`](Self::wait_for_requests), without blocking.
    pub async fn until_requests(&self, endpoint: Endpoint, count: usize) -> Vec<Request> {
        let what = format!("{count} requests to {endpoint:?}");
        self.until(&what, || self.request_count(endpoint) >= count)
            .await;
        self.requests(endpoint)
    }

    /// As [`wait_for_streams`](Self::wait_for_streams), without blocking.
    pub async fn until_streams(&self, count: usize) {
        self.until(&format!("{count} open streams"), || {
            self.open_streams() == count
        })
        .await;
    }

    /// As [`wait_for_events`](Self::wait_for_events), without blocking.
    pub async fn until_events(&self, count: usize) -> Vec<Value> {
        self.until(&format!("{count} events"), || self.event_count() >= count)
            .await;
        self.events()
    }

    #[track_caller]
    fn check_timeout(&self, began: Instant, what: &str) {
        if began.elapsed() > TIMEOUT {
            let latest: Vec<_> = self.all_requests().into_iter().rev().take(10).collect();
            panic!("waited {TIMEOUT:?} for {what}; the latest requests, newest first: {latest:#?}");
        }
    }
}
