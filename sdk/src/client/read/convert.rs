//! Between a flag's JSON and the caller's type.

use std::cell::Cell;

use serde::de::Visitor;
use serde::de::value::Error;
use serde::{Deserialize, Deserializer, Serialize, forward_to_deserialize_any};
use serde_json::Value;

use crate::context::shallow_json;

/// Stands for a value that does not fit a type. Given that value, it says why, which takes time.
pub(super) type Mismatch<'a> = fn(&'a Value) -> String;

/// An integer takes a number with a fraction, cut toward zero, if `may_cut` allows that number.
#[inline(always)]
pub(super) fn from_json<'a, T: Deserialize<'a>>(
    json: &'a Value,
    may_cut: impl FnOnce(f64) -> bool,
) -> Result<T, Mismatch<'a>> {
    let value = match json {
        Value::Number(number) if number.is_f64() => number.as_f64().and_then(|value| {
            let is_cut = &Cell::new(false);
            let converted = T::deserialize(Float { value, is_cut }).ok();
            converted.filter(|_| !is_cut.get() || may_cut(value))
        }),
        json => T::deserialize(json).ok(),
    };
    value.ok_or(why_not::<T>)
}

/// Serde's message, after the path to the part that it is about.
#[cold]
fn why_not<'a, T: Deserialize<'a>>(json: &'a Value) -> String {
    let error = serde_path_to_error::deserialize::<_, T>(json).err();
    error.map(|error| error.to_string()).unwrap_or_default()
}

/// A default that JSON cannot express, or that is nested too deeply, is reported as null.
pub(super) fn to_json(default: &impl Serialize) -> Value {
    shallow_json(default).unwrap_or_default()
}

/// A float that gives its whole part to a type that asks for an integer.
struct Float<'a> {
    value: f64,
    is_cut: &'a Cell<bool>,
}

impl Float<'_> {
    fn whole_part<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let whole = self.value as i128;
        self.is_cut.set(self.value.fract() != 0.0);
        match (i64::try_from(whole), u64::try_from(whole)) {
            (Ok(whole), _) => visitor.visit_i64(whole),
            (_, Ok(whole)) => visitor.visit_u64(whole),
            _ => visitor.visit_f64(self.value),
        }
    }
}

macro_rules! forward_to_whole_part {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.whole_part(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Float<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.value)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_whole_part! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    forward_to_deserialize_any! {
        bool f32 f64 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map
        struct enum identifier ignored_any
    }
}
