//! An attribute's value, as a context keeps it and as operators see it.

use serde::Serialize;
use serde_json::Value;

use super::same_json;

/// An attribute's value, as a context keeps it.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub(crate) enum StoredValue<'a> {
    Text(&'a str),
    /// Never a string.
    Json(&'a Value),
}

impl<'a> StoredValue<'a> {
    #[inline]
    pub(super) fn as_text(self) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Json(_) => None,
        }
    }

    #[inline]
    pub(crate) fn as_json(self) -> Option<&'a Value> {
        match self {
            Self::Text(_) => None,
            Self::Json(json) => Some(json),
        }
    }

    pub(crate) fn to_json(self) -> Value {
        match self {
            Self::Text(text) => text.into(),
            Self::Json(json) => json.clone(),
        }
    }

    #[inline]
    pub(super) fn is_null(self) -> bool {
        matches!(self, Self::Json(Value::Null))
    }
}

impl<'a> From<&'a Value> for StoredValue<'a> {
    fn from(json: &'a Value) -> Self {
        json.as_str().map_or(Self::Json(json), Self::Text)
    }
}

impl PartialEq for StoredValue<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Json(a), Self::Json(b)) => same_json(a, b),
            _ => false,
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
