//! JSON numbers, read the same way whichever features of `serde_json` the application turns on.
//!
//! With `arbitrary_precision` a [`Number`] is the text that it was written as, and a visitor is
//! handed any number but a 64-bit integer as an object with one member.

use std::iter;

use serde::Deserialize;
use serde::de::value::{Error, MapDeserializer};
use serde_json::Number;

/// Below this size every whole `f64` is exactly an `i64`.
const I64_RANGE: f64 = -(i64::MIN as f64);

/// The shortest form of a number, in which `5.0` is `5`. Returns `None` if it is not finite.
pub(crate) fn plain_number(float: f64) -> Option<Number> {
    if float.fract() == 0.0 && float.abs() < I64_RANGE {
        Some((float as i64).into())
    } else {
        Number::from_f64(float)
    }
}

/// Returns the number that an object with this member stands for, if `serde_json` says that it does.
pub(crate) fn number_from_member(name: &str, text: &str) -> Option<Number> {
    // A refusal allocates, so ordinary names are not offered.
    let member = name.starts_with('$').then_some((name, text))?;
    Number::deserialize(MapDeserializer::<_, Error>::new(iter::once(member))).ok()
}

/// Integers of up to 64 bits are compared exactly, and all else as floats.
pub(super) fn same_number(a: &Number, b: &Number) -> bool {
    let integer = |number: &Number| {
        number
            .as_i128()
            .filter(|_| number.is_i64() || number.is_u64())
    };
    match (integer(a), integer(b)) {
        (Some(a), Some(b)) => a == b,
        _ => a == b || a.as_f64().is_some_and(|a| Some(a) == b.as_f64()),
    }
}
