//! The SDK key, in a form that cannot be printed by accident.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fmt, iter};

use arc_swap::{ArcSwap, ArcSwapOption};
use hmac::{Hmac, KeyInit};
use http::HeaderValue;
use sha2::Sha256;

use crate::error::{ConfigError, SourceError, ensure};

/// Clones share what the service and the application have said of the key.
#[derive(Clone)]
pub(crate) struct SdkKey {
    header: HeaderValue,
    known: Arc<Known>,
}

#[derive(Default)]
struct Known {
    environment_id: ArcSwapOption<String>,
    was_accepted: AtomicBool,
    siblings: ArcSwap<Siblings>,
    /// An accepted key whose environment is known. This key must open the same one.
    proven: ArcSwapOption<ProvenKey>,
    hmac: OnceLock<Hmac<Sha256>>,
}

/// Keys that the application says open the same environment.
#[derive(Default)]
struct Siblings {
    accepted: Vec<HeaderValue>,
    /// The keys that this one has replaced, the latest first.
    replaced: Vec<HeaderValue>,
}

struct ProvenKey {
    header: HeaderValue,
    environment_id: Arc<String>,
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
        }
    }

    /// Says which other keys of the environment are in use beside this one.
    pub(crate) fn accept(&self, others: &[Self]) {
        let others = others.iter().filter(|it| *it != self);
        let accepted = Vec::from_iter(others.map(Self::header));
        let proven = self.known.proven.load_full();
        (self.known.proven).store(proven.filter(|it| accepted.contains(&it.header)));
        let replaced = self.known.siblings.load().replaced.clone();
        self.known
            .siblings
            .store(Arc::new(Siblings { accepted, replaced }));
    }

    pub(crate) fn accepted(&self) -> Vec<Self> {
        let accepted = &self.known.siblings.load().accepted;
        accepted.iter().cloned().map(Self::new).collect()
    }

    /// Whether some key is in use beside both, or is one of them. They then open one environment.
    pub(crate) fn shares_key_with(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| [it.accepted(), vec![it.clone()]].concat());
        ours.iter().any(|key| theirs.contains(key))
    }

    /// Makes this the next key of the environment that `old` opens.
    pub(crate) fn replace(&self, old: &Self) {
        let (accepted, earlier) = (
            self.known.siblings.load().accepted.clone(),
            old.known.siblings.load(),
        );
        let replaced = iter::once(&old.header).chain(&earlier.replaced);
        let replaced = replaced.take(MAX_FORMER_KEYS).cloned().collect();
        let own_word = old.known.environment_id.load_full().map(|environment_id| {
            Arc::new(ProvenKey {
                header: old.header(),
                environment_id,
            })
        });
        // The old key may itself be unproven, so the key that stood in for it comes first.
        let mut proven = old.known.proven.load_full().into_iter().chain(own_word);
        self.known
            .proven
            .store(proven.find(|it| accepted.contains(&it.header)));
        self.known
            .siblings
            .store(Arc::new(Siblings { accepted, replaced }));
    }

    /// Says that this key must open the environment that one of its accepted keys is known to.
    pub(crate) fn expect_environment(&self, of: &Self, environment_id: Arc<String>) {
        let header = of.header();
        self.known.proven.store(Some(Arc::new(ProvenKey {
            header,
            environment_id,
        })));
    }

    /// Stops waiting for proof of the key, since the service names no environment.
    pub(crate) fn expect_nothing(&self) {
        self.known.proven.store(None);
    }

    /// The accepted key that stands in for this one, until the service has named the same
    /// environment for both.
    pub(crate) fn stand_in(&self) -> Option<Self> {
        let proven = self.known.proven.load_full()?;
        let is_same = self.known.environment_id.load().as_ref() == Some(&proven.environment_id);
        (!is_same).then(|| {
            let key = Self::new(proven.header.clone());
            key.set_environment_id(&proven.environment_id);
            key
        })
    }

    /// The key that events recorded now belong to. They keep it even if it is removed later.
    pub(crate) fn for_events(&self) -> Self {
        self.stand_in().unwrap_or_else(|| self.clone())
    }

    /// Fails once the service has named another environment than an accepted key's.
    pub(crate) fn check_environment(&self) -> Result<(), SourceError> {
        match self.stand_in().is_some() && self.known.environment_id.load().is_some() {
            true => Err(SourceError::terminal(
                "the SDK key opens another environment than one of the `accept_keys` does; give \
                 the right key, or remove that one",
            )),
            false => Ok(()),
        }
    }

    pub(crate) fn siblings(&self) -> Vec<Self> {
        let Siblings { accepted, replaced } = &**self.known.siblings.load();
        accepted
            .iter()
            .chain(replaced)
            .cloned()
            .map(Self::new)
            .collect()
    }

    /// Whether the application says that both open one environment. The service may say otherwise.
    pub(crate) fn is_sibling_of(&self, other: &Self) -> bool {
        self == other || self.siblings().contains(other) || other.siblings().contains(self)
    }

    /// The environment that the key is used for, once the service has said.
    pub(crate) fn environment_id(&self) -> Option<Arc<String>> {
        match &*self.known.proven.load() {
            Some(proven) => Some(Arc::clone(&proven.environment_id)),
            None => self.known.environment_id.load_full(),
        }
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

    /// An HMAC that has taken in the key, which is half the work of signing a short text.
    pub(crate) fn hmac(&self) -> Hmac<Sha256> {
        let new = || Hmac::new_from_slice(self.header.as_bytes()).expect("any length will do");
        self.known.hmac.get_or_init(new).clone()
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
