//! What is known of a set of flags apart from the flags themselves, such as who supplied it.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use reqwest::Url;
use serde::Serialize;

use super::{Freshness, Rank};
use crate::model::{Contents, ItemKind};
use crate::runtime::Moment;
use crate::sdk_key::SdkKey;

/// Fewer flags than this are checked in under a millisecond, and so before they are served.
const MIN_LATE_AUDIT_BYTES: usize = 128 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Provenance {
    pub(crate) rank: Rank,
    pub(crate) origin: Option<Origin>,
    /// Who delivered the flags, and so who owns the basis. `None` if that is not known.
    pub(crate) family: Option<Family>,
    pub(crate) basis: Basis,
    /// The key that they were fetched with.
    pub(crate) key: SdkKey,
    /// The service's name for the environment that they belong to.
    pub(crate) environment: Option<Arc<String>>,
    /// Which of the client's requests last delivered or confirmed them, if any did.
    pub(crate) connection: Option<u64>,
    /// How long their source leaves between requests.
    pub(crate) poll_interval: Duration,
    /// When they were last known to be current.
    pub(crate) freshness: Freshness,
    /// What their supplier reported for [`heard`](Self::heard). Read it through that method.
    pub(super) reported_heard: Option<Freshness>,
    /// When the flags reached this process, or a source last confirmed them.
    pub(super) seen_at: Moment,
    pub(crate) undecodable: Arc<[Undecodable]>,
    /// The flags are yet to be checked, so `undecodable` is empty.
    pub(super) awaits_audit: bool,
}

impl Provenance {
    pub(super) fn of_nothing(key: SdkKey, since: Moment) -> Self {
        Self {
            rank: Rank::Nothing,
            origin: None,
            family: None,
            basis: Basis::default(),
            key,
            environment: None,
            connection: None,
            poll_interval: Duration::ZERO,
            freshness: Freshness::as_of(since),
            reported_heard: None,
            seen_at: since,
            undecodable: Arc::new([]),
            awaits_audit: false,
        }
    }

    /// Whether a source of this family, asking with this key, can build on the flags.
    pub(super) fn belongs_to(&self, family: &Family, key: &SdkKey) -> bool {
        self.family.as_ref() == Some(family) && self.key == *key
    }

    /// Whether the flags may be written to the cache file or a store.
    pub(crate) fn is_worth_keeping(&self) -> bool {
        self.rank == Rank::Live && self.family != Some(Family::Files)
    }

    pub(crate) fn is_from_service(&self) -> bool {
        matches!(self.family, Some(Family::Fdv1 | Family::Fdv2))
    }

    /// When these flags were last heard from the flag service, which on a quiet stream is earlier
    /// than `freshness`. A flag file has no service, so its freshness counts.
    pub(crate) fn heard(&self) -> Option<Freshness> {
        match (self.rank, &self.family) {
            (Rank::Live, Some(Family::Files)) => Some(self.freshness),
            _ => self.reported_heard,
        }
    }

    /// When a source last vouched for the flags. A quiet stream does not.
    pub(crate) fn vouched_at(&self) -> Option<Moment> {
        (self.rank == Rank::Live).then(|| self.freshness.declared_at(self.seen_at))
    }

    /// Whether the two may be of different environments, so that nothing orders them.
    pub(crate) fn may_differ_in_environment(&self, other: &Self) -> bool {
        let name = |it: &Self| it.environment.clone().or_else(|| it.key.environment_id());
        let named = name(self).zip(name(other));
        named.map_or(!self.key.is_sibling_of(&other.key), |(ours, theirs)| {
            ours != theirs
        })
    }

    /// Lists the undecodable items, unless that is long work which can wait.
    pub(super) fn note_audit(&mut self, contents: &Contents, is_needed: bool) {
        self.awaits_audit =
            !is_needed && !contents.is_audited() && contents.byte_size() >= MIN_LATE_AUDIT_BYTES;
        if !self.awaits_audit {
            self.undecodable = Undecodable::list(contents);
        }
    }

    pub(super) fn keep_audit_of(&mut self, same_flags: &Self) {
        self.undecodable = Arc::clone(&same_flags.undecodable);
        self.awaits_audit = same_flags.awaits_audit;
    }
}

/// The selector and ETag of the data held, with which its source need not send it again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Basis {
    pub(crate) selector: Option<String>,
    pub(crate) validator: Option<Validator>,
}

#[derive(Clone, Debug)]
pub(crate) struct Validator {
    pub(crate) url: Url,
    pub(crate) etag: HeaderValue,
}

/// Where the flags being served came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Origin {
    /// The source that last delivered them, or confirmed that they are current.
    Source {
        /// Its name.
        name: Arc<str>,
    },
    /// The cache file, until a source has confirmed its flags.
    Cache,
    /// The persistent store.
    Store,
}

/// A flag or segment that could not be decoded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Undecodable {
    /// Flag or segment.
    pub kind: ItemKind,
    /// Its key.
    pub key: String,
    /// What is wrong with it.
    pub cause: String,
}

impl Undecodable {
    pub(super) fn list(contents: &Contents) -> Arc<[Self]> {
        let describe = |(kind, key, cause): (_, &str, &str)| Self {
            kind,
            key: key.to_owned(),
            cause: cause.to_owned(),
        };
        let mut items: Vec<_> = contents.audit().undecodable().map(describe).collect();
        items.sort_by(|a, b| (a.kind, &a.key).cmp(&(b.kind, &b.key)));
        items.into()
    }
}

/// Sources that can resume from each other's selectors, and send changes to each other's data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Fdv2,
    Fdv1,
    Files,
    /// One source by itself, named by its place in the settings.
    Alone(Arc<str>),
}

/// A source, as the dataset knows it.
#[derive(Clone, Debug)]
pub(crate) struct Supplier {
    pub(crate) name: Arc<str>,
    pub(crate) family: Family,
    pub(crate) rank: Rank,
}

impl Supplier {
    pub(crate) fn live(name: impl Into<Arc<str>>, family: Family) -> Self {
        Self {
            name: name.into(),
            family,
            rank: Rank::Live,
        }
    }

    pub(crate) fn is_last_resort(&self) -> bool {
        self.rank == Rank::LastResort
    }
}
