//! One of a flag's values.

use std::sync::{Arc, OnceLock};

use serde_json::Value;
use serde_json::value::RawValue;

use super::wire::Operand;

/// Below this size every whole `f64` is exactly an `i64`.
const I64_RANGE: f64 = -(i64::MIN as f64);

/// One of a flag's values. Cloning one allocates nothing, so neither does counting its first read.
#[derive(Clone, Debug)]
pub(crate) enum Variation {
    Inline(Value),
    Text(Arc<Value>),
    Nested(Arc<LazyJson>),
}

/// A list or an object. Its tree is ten times the size of its text, and a process reads only some
/// of an environment's flags, so the tree is built at the first read.
#[derive(Debug)]
pub(crate) struct LazyJson {
    text: Box<str>,
    tree: OnceLock<Value>,
}

impl Variation {
    pub(super) fn new(json: &RawValue) -> serde_json::Result<Self> {
        let text = json.get();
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
            tree: OnceLock::new(),
        })))
    }

    #[inline]
    pub(crate) fn json(&self) -> &Value {
        match self {
            Self::Inline(value) => value,
            Self::Text(value) => value,
            Self::Nested(nested) => nested
                .tree
                .get_or_init(|| parse(&nested.text).unwrap_or_default()),
        }
    }
}

fn parse(text: &str) -> serde_json::Result<Value> {
    let mut value = serde_json::from_str(text)?;
    make_integers(&mut value);
    Ok(value)
}

/// Turns `5.0` into `5`, so that it can fill an integer field.
fn make_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let whole = |float: &f64| float.fract() == 0.0 && float.abs() < I64_RANGE;
            if let Some(float) = number.as_f64().filter(whole) {
                *number = (float as i64).into();
            }
        }
        Value::Array(list) => list.iter_mut().for_each(make_integers),
        Value::Object(object) => object.values_mut().for_each(make_integers),
        _ => {}
    }
}
