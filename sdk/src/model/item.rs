//! What the store holds under a key: a definition, a tombstone, or the reason there is neither.

use std::error::Error;
use std::sync::Arc;

use super::wire::{Header, Int};
use super::{Flag, Key, Segment};
use crate::change_set::ItemKind;
use crate::context::hash_salted;

/// A decoding error can quote a value of any length.
const MAX_CAUSE_CHARS: usize = 200;

pub(crate) type Failure = Box<dyn Error>;

/// A flag or a segment.
pub(crate) trait Definition: Sized {
    const KIND: ItemKind;

    fn decode(key: &str, json: &str) -> Result<Decoded<Self>, Failure>;

    /// The flags and segments that evaluating this one may look up, with repeats.
    fn references(&self) -> impl Iterator<Item = (ItemKind, &Key)>;
}

pub(crate) struct Decoded<T> {
    version: Option<Int>,
    body: Body<T>,
}

impl<T> Decoded<T> {
    pub(super) fn new(
        version: Option<Int>,
        deleted: Option<bool>,
        compile: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<Self, Failure> {
        let body = if deleted == Some(true) {
            Body::Deleted
        } else {
            Body::Live(compile()?)
        };
        Ok(Self { version, body })
    }

    /// A tombstone is a tombstone whatever else it holds.
    fn salvage(json: &str, failure: &Failure) -> Self {
        let Header { version, deleted } = serde_json::from_str(json).unwrap_or_default();
        let body = if deleted == Some(true) {
            Body::Deleted
        } else {
            Body::Undecodable(failure.to_string().chars().take(MAX_CAUSE_CHARS).collect())
        };
        Self { version, body }
    }
}

/// One version of a flag or segment.
#[derive(Debug)]
pub(crate) struct Entry<T> {
    pub(crate) key: Key,
    pub(crate) version: u64,
    pub(crate) body: Body<T>,
    /// A hash of the JSON text, which is not kept.
    digest: u64,
}

#[derive(Debug)]
pub(crate) enum Body<T> {
    Live(T),
    Deleted,
    /// Why the item could not be decoded.
    Undecodable(Box<str>),
}

impl<T: Definition> Entry<T> {
    pub(crate) fn compile(key: &str, json: &str) -> Self {
        // Serde would also take a list for a struct.
        let decoded = if json.trim_start().starts_with('{') {
            T::decode(key, json)
        } else {
            Err(format!("a {} must be a JSON object", T::KIND).into())
        };
        let decoded = decoded.unwrap_or_else(|failure| Decoded::salvage(json, &failure));
        Self {
            key: Key::new(key),
            version: decoded.version.map_or(0, Int::unsigned),
            body: decoded.body,
            digest: digest(json),
        }
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = (ItemKind, &Key)> {
        self.live().into_iter().flat_map(T::references)
    }
}

impl<T> Entry<T> {
    pub(crate) fn was_compiled_from(&self, json: &str) -> bool {
        self.digest == digest(json)
    }

    #[inline]
    pub(crate) fn live(&self) -> Option<&T> {
        match &self.body {
            Body::Live(definition) => Some(definition),
            Body::Deleted | Body::Undecodable(_) => None,
        }
    }

    #[inline]
    pub(crate) fn is_deleted(&self) -> bool {
        matches!(self.body, Body::Deleted)
    }

    /// Why the item could not be decoded, if it could not.
    pub(crate) fn failure(&self) -> Option<&str> {
        match &self.body {
            Body::Undecodable(cause) => Some(cause),
            Body::Live(_) | Body::Deleted => None,
        }
    }
}

impl<T> AsRef<Key> for Entry<T> {
    fn as_ref(&self) -> &Key {
        &self.key
    }
}

fn digest(json: &str) -> u64 {
    hash_salted(json, json.len() as u64)
}

/// A compiled entry of either kind. Clones share it.
#[derive(Clone, Debug)]
pub(crate) enum Item {
    Flag(Arc<Entry<Flag>>),
    Segment(Arc<Entry<Segment>>),
}

impl Item {
    pub(crate) fn compile(kind: ItemKind, key: &str, json: &str) -> Self {
        match kind {
            ItemKind::Flag => Self::Flag(Arc::new(Entry::compile(key, json))),
            ItemKind::Segment => Self::Segment(Arc::new(Entry::compile(key, json))),
        }
    }

    /// Why the item could not be decoded, if it could not.
    pub(crate) fn failure(&self) -> Option<&str> {
        match self {
            Self::Flag(flag) => flag.failure(),
            Self::Segment(segment) => segment.failure(),
        }
    }

    /// The flags and segments that this item refers to directly, with repeats.
    pub(crate) fn references(&self) -> Vec<(ItemKind, &Key)> {
        match self {
            Self::Flag(flag) => flag.references().collect(),
            Self::Segment(segment) => segment.references().collect(),
        }
    }
}
