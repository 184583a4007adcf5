//! What the relay serves now: its environments, the keys that open them, and its certificate.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use subtle::ConstantTimeEq;
use tokio_rustls::TlsAcceptor;

use super::environment::Environment;
use super::tally::Count;

/// It is replaced whole, so that a request never meets half a change.
#[derive(Default)]
pub(super) struct Directory {
    pub(super) entries: Vec<Entry>,
    pub(super) tls: Option<TlsAcceptor>,
    pub(super) drain_delay: Duration,
    /// The configuration, as it is saved now, cannot be used.
    pub(super) is_config_refused: bool,
    /// The settings that have changed and take effect only at a start.
    pub(super) needs_restart: Vec<&'static str>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) name: String,
    /// The first is its `sdk_key`.
    pub(super) keys: Vec<Arc<CallerKey>>,
    /// `None` if it has never been able to start.
    pub(super) environment: Option<Arc<Environment>>,
    /// It cannot start with its present settings.
    pub(super) is_start_failing: bool,
}

/// A key that callers may give. Streams keep theirs, and end when it is removed.
pub(super) struct CallerKey {
    /// `None` lets anyone in.
    pub(super) text: Option<String>,
    pub(super) open_streams: Count,
    is_removed: AtomicBool,
}

impl Directory {
    pub(super) fn opened_by(&self, given: &[u8]) -> Option<(&Entry, &Arc<CallerKey>)> {
        let mut entries = self.entries.iter();
        entries.find_map(|entry| Some((entry, entry.keys.iter().find(|key| key.is(given))?)))
    }

    /// Whether some environment has flags, and so has each that can get any without a person's help.
    pub(super) fn has_flags(&self) -> bool {
        let is_settled = |entry: &Entry| {
            let environment = entry.environment.as_ref();
            environment.is_none_or(|it| it.has_flags() || it.is_key_refused())
        };
        self.entries.iter().any(Entry::has_flags) && self.entries.iter().all(is_settled)
    }
}

impl Entry {
    pub(super) fn has_flags(&self) -> bool {
        self.environment.as_ref().is_some_and(|it| it.has_flags())
    }
}

impl CallerKey {
    pub(super) fn new(text: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            text,
            open_streams: Count::default(),
            is_removed: AtomicBool::new(false),
        })
    }

    fn is(&self, given: &[u8]) -> bool {
        let is_given = |key: &String| key.as_bytes().ct_eq(given).into();
        self.text.as_ref().is_none_or(is_given)
    }

    pub(super) fn remove(&self) {
        self.is_removed.store(true, Relaxed);
    }

    pub(super) fn is_removed(&self) -> bool {
        self.is_removed.load(Relaxed)
    }
}
