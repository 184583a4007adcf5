//! An attribute's value, as a context keeps it and as operators see it.

use compact_str::CompactString;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::same_json;

/// An attribute's value. Most are short texts, which lie inline and cost no allocation.
#[derive(Clone)]
pub(crate) enum StoredValue {
    Text(CompactString),
    /// Never a string.
    Json(Value),
}

impl StoredValue {
    pub(crate) fn as_json(&self) -> Option<&Value> {
        match self {
            Self::Text(_) => None,
            Self::Json(json) => Some(json),
        }
    }

    #[inline]
    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Json(Value::Null))
    }
}

impl From<Value> for StoredValue {
    #[inline(always)]
    fn from(json: Value) -> Self {
        match json {
            // The compiler can leave out a `String` that is only copied from, as one made of a
            // caller's `&str` is.
            Value::String(text) => Self::Text(CompactString::new(&text)),
            json => Self::Json(json),
        }
    }
}

impl PartialEq for StoredValue {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Json(a), Self::Json(b)) => same_json(a, b),
            _ => false,
        }
    }
}

impl Serialize for StoredValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => text.serialize(serializer),
            Self::Json(json) => json.serialize(serializer),
        }
    }
}

/// An attribute's value, as operators see it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AttributeValue<'a> {
    Text(&'a str),
    Number(f64),
    Bool(bool),
    List(&'a [Value]),
    /// An object or a null, which satisfies no operator.
    Opaque,
}

impl<'a> From<&'a Value> for AttributeValue<'a> {
    #[inline]
    fn from(value: &'a Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text),
            Value::Number(number) => number.as_f64().map_or(Self::Opaque, Self::Number),
            Value::Bool(value) => Self::Bool(*value),
            Value::Array(list) => Self::List(list),
            Value::Object(_) | Value::Null => Self::Opaque,
        }
    }
}
