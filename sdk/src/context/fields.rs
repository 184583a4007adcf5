//! A JSON object on its way into a context. Unlike a `Value`, it allocates nothing for short names
//! and texts.

use std::cmp::Ordering;
use std::{fmt, mem, vec};

use compact_str::CompactString;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{StoredValue, number_from_member};

/// Room for a typical context's fields, so that their list is allocated once.
pub(super) const USUAL_FIELDS: usize = 8;

/// In the order of [`sort_by_name`].
#[derive(Default)]
pub(crate) struct Fields(Vec<(CompactString, Field)>);

/// Any JSON value.
pub(crate) enum Field {
    Value(StoredValue),
    /// It may turn out to be a member of a multi-context, and not an attribute.
    Object(Fields),
}

impl Fields {
    pub(super) fn contains(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<Field> {
        Some(self.0.remove(self.position(name)?).1)
    }

    /// Like [`remove`](Self::remove), where a null counts as missing.
    pub(super) fn take(&mut self, name: &str) -> Option<Field> {
        self.remove(name).filter(|field| !field.is_null())
    }

    /// A null counts as missing.
    pub(super) fn get(&self, name: &str) -> Option<&Field> {
        Some(&self.0[self.position(name)?].1).filter(|field| !field.is_null())
    }

    #[inline]
    fn position(&self, name: &str) -> Option<usize> {
        let found = self.0.binary_search_by(|(held, _)| by_name(held, name));
        found.ok()
    }
}

impl Field {
    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Value(value) if value.is_null())
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Value(StoredValue::Text(text)) => Some(text),
            _ => None,
        }
    }

    /// Gives the field back if it is not an object.
    pub(super) fn into_object(self) -> Result<Fields, Self> {
        match self {
            Self::Object(fields) => Ok(fields),
            Self::Value(StoredValue::Json(Value::Object(object))) => Ok(Fields::from_iter(object)),
            other => Err(other),
        }
    }

    #[inline]
    pub(super) fn into_stored(self) -> StoredValue {
        match self {
            Self::Value(value) => value,
            object => StoredValue::Json(object.into_json()),
        }
    }

    pub(super) fn into_json(self) -> Value {
        match self {
            Self::Value(StoredValue::Text(text)) => text.into_string().into(),
            Self::Value(StoredValue::Json(json)) => json,
            Self::Object(fields) => (fields.into_iter())
                .map(|(name, field)| (name, field.into_json()))
                .collect(),
        }
    }
}

impl From<Value> for Field {
    #[inline]
    fn from(json: Value) -> Self {
        Self::Value(json.into())
    }
}

impl From<&str> for Field {
    #[inline]
    fn from(text: &str) -> Self {
        Self::Value(StoredValue::Text(text.into()))
    }
}

impl<N: Into<CompactString>, F: Into<Field>> FromIterator<(N, F)> for Fields {
    fn from_iter<I: IntoIterator<Item = (N, F)>>(fields: I) -> Self {
        let mut list = Vec::with_capacity(USUAL_FIELDS);
        list.extend((fields.into_iter()).map(|(name, field)| (name.into(), field.into())));
        sort_by_name(&mut list);
        Self(list)
    }
}

impl IntoIterator for Fields {
    type Item = (CompactString, Field);
    type IntoIter = vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// Puts a list in a fixed order. Of a name that is repeated, the last value stays.
pub(super) fn sort_by_name<T>(list: &mut Vec<(CompactString, T)>) {
    list.sort_by(|(a, _), (b, _)| by_name(a, b));
    list.dedup_by(|later, kept| {
        let is_same = later.0 == kept.0;
        if is_same {
            mem::swap(later, kept);
        }
        is_same
    });
}

/// Lengths come first, since they settle most comparisons.
#[inline]
fn by_name(a: &CompactString, b: &str) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.as_str().cmp(b))
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(FieldsVisitor)
    }
}

struct FieldsVisitor;

impl<'de> Visitor<'de> for FieldsVisitor {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Fields, A::Error> {
        let mut list = Vec::with_capacity(USUAL_FIELDS);
        while let Some(entry) = object.next_entry()? {
            list.push(entry);
        }
        sort_by_name(&mut list);
        Ok(Fields(list))
    }
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FieldVisitor)
    }
}

struct FieldVisitor;

macro_rules! visit_as_json {
    ($($method:ident($scalar:ty))*) => {$(
        fn $method<E: de::Error>(self, scalar: $scalar) -> Result<Field, E> {
            Value::deserialize(scalar.into_deserializer()).map(Field::from)
        }
    )*};
}

impl<'de> Visitor<'de> for FieldVisitor {
    type Value = Field;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_as_json! {
        visit_bool(bool) visit_i64(i64) visit_i128(i128) visit_u64(u64) visit_u128(u128) visit_f64(f64)
    }

    #[inline]
    fn visit_str<E>(self, text: &str) -> Result<Field, E> {
        Ok(text.into())
    }

    fn visit_unit<E>(self) -> Result<Field, E> {
        Ok(Value::Null.into())
    }

    fn visit_none<E>(self) -> Result<Field, E> {
        Ok(Value::Null.into())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Field, D::Error> {
        Field::deserialize(deserializer)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Field, A::Error> {
        Value::deserialize(SeqAccessDeserializer::new(list)).map(Field::from)
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Field, A::Error> {
        let fields = FieldsVisitor.visit_map(object)?;
        let number = match &fields.0[..] {
            [(name, only)] => (only.as_text()).and_then(|text| number_from_member(name, text)),
            _ => None,
        };
        Ok(number.map_or(Field::Object(fields), |number| Value::Number(number).into()))
    }
}
