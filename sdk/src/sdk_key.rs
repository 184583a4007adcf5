//! The SDK key, in a form that cannot be printed by accident.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, iter};

use arc_swap::ArcSwapOption;
use http::HeaderValue;

use crate::error::{ConfigError, SourceError, ensure};

/// Clones share what the service has said of the key.
#[derive(Clone)]
pub(crate) struct SdkKey {
    header: HeaderValue,
    known: Arc<Known>,
    /// Keys that the application says open the same environment, the latest first.
    siblings: Arc<Vec<HeaderValue>>,
}

#[derive(Default)]
struct Known {
    environment_id: ArcSwapOption<String>,
    /// The environment of the sibling that the key replaces.
    expected_id: ArcSwapOption<String>,
    was_accepted: AtomicBool,
}

/// How many of the keys that a client has had are remembered.
const MAX_FORMER_KEYS: usize = 16;

impl SdkKey {
    pub(crate) fn parse(text: &str) -> Result<Self, ConfigError> {
        let key = Self::trim(text);
        ensure(
            !key.is_empty(),
            "the SDK key is empty; pass the environment's server-side key, \
             or use `Client::from_file` to run without a service",
        )?;
        match HeaderValue::from_str(key) {
            Ok(mut header) if key.is_ascii() => {
                header.set_sensitive(true);
                Ok(Self::new(header))
            }
            _ => Err(ConfigError::new(
                "the SDK key has a line break, a control character or a character outside ASCII; \
                 copy it again",
            )),
        }
    }

    /// Keys come from files and pasted text, which bring line ends and byte order marks.
    pub(crate) fn trim(text: &str) -> &str {
        text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
    }

    /// The key of a client that talks to no service.
    pub(crate) fn none() -> Self {
        Self::new(HeaderValue::from_static(""))
    }

    pub(crate) fn is_none(&self) -> bool {
        self.header.is_empty()
    }

    fn new(header: HeaderValue) -> Self {
        Self {
            header,
            known: Arc::default(),
            siblings: Arc::default(),
        }
    }

    pub(crate) fn with_siblings(self, others: &[Self]) -> Self {
        let siblings = Arc::new(others.iter().map(Self::header).collect());
        Self { siblings, ..self }
    }

    /// This key, as the next of the environment that `old` opens.
    pub(crate) fn succeeding(self, old: &Self) -> Self {
        self.expect_environment_of(old);
        let earlier = old.siblings.iter().take(MAX_FORMER_KEYS);
        let siblings = Arc::new(iter::once(&old.header).chain(earlier).cloned().collect());
        Self { siblings, ..self }
    }

    /// This key, as one that may open any environment.
    pub(crate) fn unrelated(self, _old: &Self) -> Self {
        self.expect_environment(None);
        self
    }

    pub(crate) fn expect_environment_of(&self, old: &Self) {
        let named = old.environment_id().filter(|_| old != self);
        self.expect_environment(old.known.expected_id.load_full().or(named));
    }

    pub(crate) fn expect_environment(&self, id: Option<Arc<String>>) {
        self.known.expected_id.store(id);
    }

    /// Fails once the service has named another environment than the expected one. Such a key was
    /// given by mistake, and must fetch no flags and carry no events.
    pub(crate) fn check_environment(&self) -> Result<(), SourceError> {
        match (
            &*self.known.expected_id.load(),
            &*self.known.environment_id.load(),
        ) {
            (Some(expected), Some(named)) if expected != named => Err(SourceError::terminal(
                "the SDK key opens another environment than the key that it is to replace, and is \
                 not used",
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn siblings(&self) -> impl Iterator<Item = Self> {
        self.siblings.iter().cloned().map(Self::new)
    }

    /// Whether the application says that both open one environment. The service may say otherwise.
    pub(crate) fn is_sibling_of(&self, other: &Self) -> bool {
        self == other
            || self.siblings.contains(&other.header)
            || other.siblings.contains(&self.header)
    }

    /// The environment that the key is used for, once the service has said which one it opens.
    pub(crate) fn environment_id(&self) -> Option<Arc<String>> {
        let named = self.known.environment_id.load_full()?;
        Some(self.known.expected_id.load_full().unwrap_or(named))
    }

    pub(crate) fn set_environment_id(&self, id: &str) {
        self.known
            .environment_id
            .store(Some(Arc::new(id.to_owned())));
    }

    /// Whether any request with the key has succeeded.
    pub(crate) fn was_accepted(&self) -> bool {
        self.known.was_accepted.load(Ordering::Relaxed)
    }

    pub(crate) fn set_accepted(&self) {
        self.known.was_accepted.store(true, Ordering::Relaxed);
    }

    pub(crate) fn header(&self) -> HeaderValue {
        self.header.clone()
    }

    pub(crate) fn expose(&self) -> &str {
        self.header.to_str().unwrap_or_default()
    }
}

/// The last keys that a client has had, so that one that comes back is still known.
#[derive(Debug, Default)]
pub(crate) struct FormerKeys(VecDeque<SdkKey>);

impl FormerKeys {
    /// Takes in `old`, and gives `new` with whatever the service has said of it.
    pub(crate) fn exchange(&mut self, old: SdkKey, new: SdkKey) -> SdkKey {
        let place = self.0.iter().position(|former| *former == new);
        let known = place.and_then(|place| self.0.remove(place));
        self.0.push_front(old);
        self.0.truncate(MAX_FORMER_KEYS);
        known.unwrap_or(new)
    }
}

impl PartialEq for SdkKey {
    fn eq(&self, other: &Self) -> bool {
        self.header == other.header
    }
}

impl fmt::Debug for SdkKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SdkKey(..)")
    }
}
