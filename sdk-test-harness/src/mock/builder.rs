//! The settings that are fixed once the mock runs.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use parking_lot::Mutex;

use super::pages::Paging;
use super::record::Record;
use super::sink::Sink;
use super::state::{Shared, State};
use super::store::Store;
use super::{Data, MockService, connection, tls};
use crate::background::Background;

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
