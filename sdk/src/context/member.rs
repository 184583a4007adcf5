//! One kind's part of a context, and how rules look into it.

use std::fmt;
use std::sync::OnceLock;

use compact_str::CompactString;
use serde_json::Value;

use super::{AttributeRef, AttributeValue, Attributes, StoredValue};

/// A context kind. Nearly every comparison is of `user` with itself, which needs no text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    User,
    Other(CompactString),
}

impl Kind {
    /// An empty name means `user`.
    pub(crate) fn new(name: &str) -> Self {
        match name {
            "" | "user" => Self::User,
            name => Self::Other(name.into()),
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::User => "user",
            Self::Other(name) => name,
        }
    }

    pub(crate) fn is_valid(&self) -> bool {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        match self {
            Self::User => true,
            Self::Other(name) => name != "kind" && name != "multi" && name.bytes().all(allowed),
        }
    }
}

/// A context of one kind.
#[derive(Clone, Default)]
// What a rule needs comes first, so that it shares a line of the processor's cache.
#[repr(C)]
pub(crate) struct Member {
    pub(crate) kind: Kind,
    /// `hash_text` of the key.
    pub(crate) key_hash: u64,
    pub(super) key: CompactString,
    /// A hash of the kind and the key.
    pub(crate) identity: u64,
    pub(crate) anonymous: bool,
    /// The name and the custom attributes, sorted, with no null.
    pub(crate) attributes: Attributes,
    /// Sorted.
    pub(crate) private: Vec<AttributeRef>,
    /// Each attribute that is text, as JSON, once the application has asked for it.
    texts_as_json: OnceLock<Box<[OnceLock<Value>]>>,
}

impl Member {
    #[inline]
    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    pub(super) fn attribute_json(&self, name: &str) -> Option<&Value> {
        let position = self.attributes.position(name)?;
        let text = match self.attributes.at(position)? {
            StoredValue::Json(json) => return Some(json),
            StoredValue::Text(text) => text,
        };
        let empty = || vec![OnceLock::new(); self.attributes.len()].into();
        let as_json = self.texts_as_json.get_or_init(empty).get(position)?;
        Some(as_json.get_or_init(|| text.into()))
    }

    /// Returns `None` if the attribute is absent or null.
    #[inline(always)]
    pub(crate) fn get(&self, attribute: &Attribute) -> Option<AttributeValue<'_>> {
        match attribute {
            Attribute::Key => Some(AttributeValue::Text(&self.key)),
            Attribute::Kind => Some(AttributeValue::Text(self.kind.as_str())),
            Attribute::Anonymous => Some(AttributeValue::Bool(self.anonymous)),
            Attribute::Custom { name, inside } => match self.attributes.get(name)? {
                StoredValue::Text(text) => inside.is_empty().then_some(AttributeValue::Text(text)),
                StoredValue::Json(outer) => {
                    let value =
                        (inside.iter()).try_fold(outer, |at, step| at.get(step.as_str()))?;
                    (!value.is_null()).then(|| value.into())
                }
            },
        }
    }
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.key == other.key
            && self.anonymous == other.anonymous
            && self.private == other.private
            && self.attributes.iter().eq(other.attributes.iter())
    }
}

impl Eq for Member {}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.attributes.iter().map(|(name, _)| name).collect();
        f.debug_struct(self.kind.as_str())
            .field("key", &self.key)
            .field("anonymous", &self.anonymous)
            .field("attributes", &names)
            .finish()
    }
}

/// A valid reference, resolved for lookups.
#[derive(Debug)]
pub(crate) enum Attribute {
    Key,
    Kind,
    Anonymous,
    Custom {
        name: CompactString,
        inside: Box<[CompactString]>,
    },
}

impl Attribute {
    /// Returns `None` for an invalid reference.
    pub(crate) fn new(reference: &AttributeRef) -> Option<Self> {
        let (name, inside) = reference.path().split_first()?;
        Some(match (name.as_str(), inside) {
            ("key", []) => Self::Key,
            ("kind", []) => Self::Kind,
            ("anonymous", []) => Self::Anonymous,
            _ => Self::Custom {
                name: name.clone(),
                inside: inside.into(),
            },
        })
    }
}
