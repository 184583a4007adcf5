//! What the relay serves now: its environments, the keys that open them, and its certificate.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use subtle::ConstantTimeEq;
use tokio_rustls::TlsAcceptor;

use super::config::{FrontEnds, Origins};
use super::counters::Count;
use super::environment::Environment;

/// The directory is replaced whole, so that a request never meets half a change.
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
    pub(super) public: PublicAccess,
    /// `None` if it has never been able to start.
    pub(super) environment: Option<Arc<Environment>>,
    /// It cannot start with its present settings.
    pub(super) is_start_failing: bool,
}

/// How browsers and phones come into an environment.
#[derive(Clone, Default)]
pub(super) struct PublicAccess {
    client_id: Option<Arc<CallerKey>>,
    mobile_key: Option<Arc<CallerKey>>,
    pub(super) origins: Origins,
    pub(super) is_secure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Audience {
    /// It gave the client ID.
    Browser,
    /// It gave the mobile key.
    Phone,
}

/// The credential that let a public caller in. The caller's stream ends once this is removed, which
/// [`Environment::wake_streams`] announces.
#[derive(Clone)]
pub(super) struct Credential {
    key: Arc<CallerKey>,
    /// The SDK key that its hash was made with, in secure mode.
    signer: Option<Arc<CallerKey>>,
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

    pub(super) fn opened_to_public_by(
        &self,
        given: &[u8],
    ) -> Option<(&Entry, &Arc<CallerKey>, Audience)> {
        self.entries.iter().find_map(|entry| {
            let (key, audience) = entry.public.keys().find(|(key, _)| key.is(given))?;
            Some((entry, key, audience))
        })
    }

    pub(super) fn serves_public(&self) -> bool {
        let mut entries = self.entries.iter();
        entries.any(|it| it.public.keys().next().is_some())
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

impl PublicAccess {
    /// The access for new settings, which keeps each key whose streams may stay open. Stricter
    /// terms for browsers make the client ID a new key, so that every page has to meet them.
    pub(super) fn changed_to(&self, wanted: &FrontEnds) -> Self {
        let key = |old: Option<&Arc<CallerKey>>, text: &Option<String>| {
            let kept = old.filter(|it| it.text == *text).cloned();
            kept.or_else(|| text.is_some().then(|| CallerKey::new(text.clone())))
        };
        let is_stricter =
            (wanted.is_secure && !self.is_secure) || !wanted.origins.allow_all_of(&self.origins);
        let client_id = self.client_id.as_ref().filter(|_| !is_stricter);
        Self {
            client_id: key(client_id, &wanted.client_id),
            mobile_key: key(self.mobile_key.as_ref(), &wanted.mobile_key),
            origins: wanted.origins.clone(),
            is_secure: wanted.is_secure,
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = (&Arc<CallerKey>, Audience)> {
        let browsers = self.client_id.iter().map(|key| (key, Audience::Browser));
        browsers.chain(self.mobile_key.iter().map(|key| (key, Audience::Phone)))
    }
}

impl Credential {
    pub(super) fn new(key: &Arc<CallerKey>) -> Self {
        let (key, signer) = (Arc::clone(key), None);
        Self { key, signer }
    }

    pub(super) fn depend_on(&mut self, signer: Arc<CallerKey>) {
        self.signer = Some(signer);
    }

    pub(super) fn signer(&self) -> Option<&CallerKey> {
        self.signer.as_deref()
    }

    /// The client ID or the mobile key.
    pub(super) fn text(&self) -> &str {
        self.key.text.as_deref().unwrap_or_default()
    }

    pub(super) fn is_removed(&self) -> bool {
        self.key.is_removed() || self.signer.as_ref().is_some_and(|it| it.is_removed())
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
