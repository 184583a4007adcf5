//! Reading the JSON that both protocols send.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::SourceError;

/// Reads a response with `parse`. Bad UTF-8 fails it even in a member that is skipped.
pub(super) fn parse_body<'a, T>(
    body: &'a [u8],
    parse: impl FnOnce(&'a str) -> serde_json::Result<T>,
) -> Result<T, SourceError> {
    const WHAT: &str = "the response is malformed";
    let text = str::from_utf8(body).map_err(|cause| SourceError::unusable(WHAT, cause))?;
    // A gateway may serve a file just as an editor saved it.
    parse(text.trim_start_matches('\u{feff}')).map_err(|cause| SourceError::unusable(WHAT, cause))
}

/// Reads a struct from a JSON object. Serde alone would also fill it from a list, by position.
pub(super) fn from_object<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    serde_json::from_str(json).and_then(IfObject::get)
}

/// A struct, if the JSON in its place is an object. Any other value is passed over, and is an error
/// only if the struct is asked for.
pub(super) struct IfObject<T>(Option<T>);

impl<T> IfObject<T> {
    pub(super) fn get(self) -> serde_json::Result<T> {
        self.0
            .ok_or_else(|| serde_json::Error::custom("expected a JSON object"))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for IfObject<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_any(ObjectVisitor(PhantomData))
            .map(Self)
    }
}

struct ObjectVisitor<T>(PhantomData<T>);

macro_rules! pass_over {
    ($($method:ident($($value:ty)?))*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<Option<T>, E> {
            Ok(None)
        }
    )*};
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Option<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(object)).map(Some)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Option<T>, A::Error> {
        IgnoredAny.visit_seq(list).map(|_| None)
    }

    pass_over! {
        visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str)
    }
}
