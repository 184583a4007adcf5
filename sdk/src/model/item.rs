//! What is held under a key: the text as received, and what it compiled to.

use std::error::Error;
use std::sync::Arc;

use super::wire::{Int, WireHeader};
use super::{CompiledFlag, Key, Segment};
use crate::model::ItemKind;

/// A decoding error can quote a value of any length.
const MAX_CAUSE_CHARS: usize = 200;

pub(crate) type DecodeError = Box<dyn Error>;

/// A flag or a segment.
pub(crate) trait Definition: Sized {
    const KIND: ItemKind;

    fn decode(key: &str, json: &str) -> Result<Decoded<Self>, DecodeError>;

    /// The flags and segments that evaluating this one may look up, with repeats.
    fn references(&self) -> impl Iterator<Item = (ItemKind, &Key)>;
}

pub(crate) struct Decoded<T> {
    version: Option<Int>,
    body: Compiled<T>,
}

impl<T> Decoded<T> {
    pub(super) fn new(
        version: Option<Int>,
        deleted: Option<bool>,
        compile: impl FnOnce() -> Result<T, DecodeError>,
    ) -> Result<Self, DecodeError> {
        let body = if deleted == Some(true) {
            Compiled::Deleted
        } else {
            Compiled::Live(compile()?)
        };
        Ok(Self { version, body })
    }

    /// A tombstone is a tombstone whatever else it holds.
    fn salvage(json: &str, failure: &DecodeError) -> Self {
        let WireHeader { version, deleted } = serde_json::from_str(json).unwrap_or_default();
        let body = if deleted == Some(true) {
            Compiled::Deleted
        } else {
            Compiled::Undecodable(failure.to_string().chars().take(MAX_CAUSE_CHARS).collect())
        };
        Self { version, body }
    }
}

/// One version of a flag or segment.
#[derive(Debug)]
pub(crate) struct Entry<T> {
    pub(crate) key: Key,
    pub(crate) version: u64,
    pub(crate) body: Compiled<T>,
    /// As received, for the cache file, a store and the feed of updates.
    pub(crate) json: Box<str>,
}

#[derive(Debug)]
pub(crate) enum Compiled<T> {
    Live(T),
    Deleted,
    /// Why the item could not be decoded.
    Undecodable(Box<str>),
}

impl<T: Definition> Entry<T> {
    pub(crate) fn compile(key: &str, json: &str) -> Self {
        Self::from_text(key, json.into())
    }

    pub(crate) fn from_text(key: &str, json: Box<str>) -> Self {
        // Serde would also take a list for a struct.
        let decoded = if json.trim_start().starts_with('{') {
            T::decode(key, &json)
        } else {
            Err(format!("a {} must be a JSON object", T::KIND).into())
        };
        let decoded = decoded.unwrap_or_else(|failure| Decoded::salvage(&json, &failure));
        Self {
            key: Key::new(key),
            version: decoded.version.map_or(0, Int::unsigned),
            body: decoded.body,
            json,
        }
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = (ItemKind, &Key)> {
        self.live().into_iter().flat_map(T::references)
    }
}

impl<T> Entry<T> {
    #[inline]
    pub(crate) fn live(&self) -> Option<&T> {
        match &self.body {
            Compiled::Live(definition) => Some(definition),
            Compiled::Deleted | Compiled::Undecodable(_) => None,
        }
    }

    #[inline]
    pub(crate) fn is_deleted(&self) -> bool {
        matches!(self.body, Compiled::Deleted)
    }

    /// Why the item could not be decoded, if it could not.
    pub(crate) fn failure(&self) -> Option<&str> {
        match &self.body {
            Compiled::Undecodable(cause) => Some(cause),
            Compiled::Live(_) | Compiled::Deleted => None,
        }
    }
}

impl<T: Definition> Entry<T> {
    pub(crate) fn text(&self) -> ItemText<'_> {
        ItemText {
            kind: T::KIND,
            key: self.key.as_str(),
            version: self.version,
            json: &self.json,
            is_deleted: self.is_deleted(),
        }
    }
}

/// An entry of either kind, without what it compiled to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ItemText<'a> {
    pub(crate) kind: ItemKind,
    pub(crate) key: &'a str,
    pub(crate) version: u64,
    pub(crate) json: &'a str,
    pub(crate) is_deleted: bool,
}

impl<T> AsRef<Key> for Entry<T> {
    fn as_ref(&self) -> &Key {
        &self.key
    }
}

/// A compiled entry of either kind. Clones share it.
#[derive(Clone, Debug)]
pub(crate) enum Item {
    Flag(Arc<Entry<CompiledFlag>>),
    Segment(Arc<Entry<Segment>>),
}

impl Item {
    pub(crate) fn compile(kind: ItemKind, key: &str, json: &str) -> Self {
        match kind {
            ItemKind::Flag => Self::Flag(Arc::new(Entry::compile(key, json))),
            ItemKind::Segment => Self::Segment(Arc::new(Entry::compile(key, json))),
        }
    }

    pub(crate) fn text(&self) -> ItemText<'_> {
        match self {
            Self::Flag(flag) => flag.text(),
            Self::Segment(segment) => segment.text(),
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
