//! What is known of a set of flags, apart from the flags themselves.

use std::sync::Arc;

use http::HeaderValue;
use reqwest::Url;
use serde::Serialize;

use super::{Family, Freshness, Rank};
use crate::model::{Contents, ItemKind};
use crate::runtime::Moment;
use crate::sdk_key::SdkKey;

#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub(crate) rank: Rank,
    pub(crate) origin: Option<Origin>,
    /// Who delivered the flags, and so who owns the basis. `None` if that is not known.
    pub(crate) family: Option<Family>,
    pub(crate) basis: Basis,
    /// The key that they were fetched with.
    pub(crate) key: SdkKey,
    pub(crate) freshness: Freshness,
    /// When a source last delivered or confirmed them. A quiet stream does neither.
    pub(crate) heard_at: Option<Moment>,
    pub(crate) undecodable: Arc<[Undecodable]>,
    /// The flags are yet to be checked, so `undecodable` is empty.
    pub(super) awaits_audit: bool,
}

impl Label {
    pub(super) fn of_nothing(key: SdkKey, started: Moment) -> Self {
        Self {
            rank: Rank::Nothing,
            origin: None,
            family: None,
            basis: Basis::default(),
            key,
            freshness: Freshness::as_of(started),
            heard_at: None,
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
}

/// What names the data held, so that its source need not send it again.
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
