//! One of a flag's values.

use std::sync::{Arc, OnceLock};

use serde::de::Error as _;
use serde_json::Value;
use serde_json::value::RawValue;

use super::wire::{OUT_OF_RANGE, Operand};
use crate::context::{plain_number, same_json};

/// One of a flag's values. Cloning one allocates nothing, so neither does counting its first read.
#[derive(Clone, Debug)]
pub(crate) enum Variation {
    Inline(Value),
    Text(Arc<Value>),
    Nested(Arc<LazyJson>),
    /// It has half a surrogate pair, or a number past the range of a float. No read gives it.
    Unreadable,
}

/// A list or an object. Its tree is ten times the size of its text, and a process reads only some
/// of an environment's flags, so the tree is built at the first read.
#[derive(Debug)]
pub(crate) struct LazyJson {
    text: Box<str>,
    is_plain: OnceLock<bool>,
    tree: OnceLock<Value>,
}

impl Variation {
    /// Fails only for a value that is past the limit on nesting.
    pub(super) fn new(json: &RawValue) -> serde_json::Result<Self> {
        match Self::read(json.get()) {
            Err(error) if !error.to_string().starts_with("recursion limit") => Ok(Self::Unreadable),
            variation => variation,
        }
    }

    pub(crate) fn is_unreadable(&self) -> bool {
        matches!(self, Self::Unreadable)
    }

    /// An unreadable value is the same as no other.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        !self.is_unreadable() && !other.is_unreadable() && same_json(self.json(), other.json())
    }

    fn read(text: &str) -> serde_json::Result<Self> {
        if text.starts_with('"') {
            return parse(text).map(Arc::new).map(Self::Text);
        }
        if !text.starts_with(['[', '{']) {
            return parse(text).map(Self::Inline);
        }
        // Whatever would stop the tree from being built, such as its depth, is found now.
        serde_json::from_str::<Operand<'_>>(text)?;
        Ok(Self::Nested(Arc::new(LazyJson {
            text: text.into(),
            is_plain: OnceLock::new(),
            tree: OnceLock::new(),
        })))
    }

    /// A list or an object, as it was received, if that is how it would be written.
    #[inline]
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Nested(nested) => {
                let is_plain = nested.is_plain.get_or_init(|| is_plain(&nested.text));
                is_plain.then_some(&nested.text)
            }
            Self::Inline(_) | Self::Text(_) | Self::Unreadable => None,
        }
    }

    #[inline]
    pub(crate) fn json(&self) -> &Value {
        match self {
            Self::Inline(value) => value,
            Self::Text(value) => value,
            Self::Nested(nested) => nested
                .tree
                .get_or_init(|| parse(&nested.text).unwrap_or_default()),
            Self::Unreadable => &Value::Null,
        }
    }
}

/// False for text with a line break, or with a number such as `5.0`.
#[cold]
fn is_plain(text: &str) -> bool {
    !text.contains(['\n', '\r']) && serde_json::from_str::<Value>(text).ok() == parse(text).ok()
}

fn parse(text: &str) -> serde_json::Result<Value> {
    let mut value = serde_json::from_str(text)?;
    make_numbers_plain(&mut value).ok_or_else(|| serde_json::Error::custom(OUT_OF_RANGE))?;
    Ok(value)
}

/// Turns `5.0` into `5`, so that it can fill an integer field.
fn make_numbers_plain(value: &mut Value) -> Option<()> {
    match value {
        Value::Number(number)
            if number.is_u64() || number.as_i64().is_some_and(i64::is_negative) => {}
        Value::Number(number) => *number = plain_number(number.as_f64()?)?,
        Value::Array(list) => list.iter_mut().try_for_each(make_numbers_plain)?,
        Value::Object(object) => object.values_mut().try_for_each(make_numbers_plain)?,
        _ => {}
    }
    Some(())
}
