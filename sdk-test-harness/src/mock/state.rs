//! Everything that the server's thread shares with the controls.

use std::sync::Arc;

use http::HeaderValue;
use parking_lot::Mutex;

use super::fault::Faults;
use super::pages::Paging;
use super::record::{Endpoint, Record};
use super::sink::Sink;
use super::store::{Store, Update};
use super::streams::Streams;

/// One lock covers it all, so a new stream can neither miss an update nor hear one twice.
pub(crate) struct State {
    pub(crate) store: Store,
    pub(crate) streams: Streams,
    pub(crate) faults: Faults,
    pub(crate) record: Record,
    pub(crate) sink: Sink,
    pub(crate) paging: Paging,
    pub(crate) key: Option<String>,
    pub(crate) client_id: Option<String>,
    pub(crate) mobile_key: Option<String>,
    pub(crate) environment_id: HeaderValue,
    pub(crate) gzip: bool,
    pub(crate) etags: bool,
    pub(crate) connections: Gauge,
    pub(crate) open_streams: Gauge,
    pub(crate) data_requests: Gauge,
}

pub(crate) type Shared = Arc<Mutex<State>>;

impl State {
    pub(crate) fn publish(&mut self, update: &Update) {
        self.streams
            .send(|format| self.store.announce(update, format));
    }

    /// Ends the streams open on `endpoint`, so that their clients meet what it answers now.
    pub(crate) fn reconnect(&mut self, endpoint: Endpoint) {
        if let Some(format) = endpoint.format() {
            self.streams.end_format(format);
        }
    }
}

/// Counts things that are open, and the most that ever were at once.
#[derive(Debug, Default)]
pub(crate) struct Gauge {
    /// Each open thing holds a clone.
    open: Arc<()>,
    pub(crate) peak: usize,
}

/// Counted by its [`Gauge`] until it is dropped.
pub(crate) type Ticket = Arc<()>;

impl Gauge {
    pub(crate) fn enter(&mut self) -> Ticket {
        self.peak = self.peak.max(self.now() + 1);
        Arc::clone(&self.open)
    }

    pub(crate) fn now(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }
}
