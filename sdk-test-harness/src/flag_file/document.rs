//! The shape of a flag file. Every check is made while parsing, so that its error has a line.

use std::collections::HashSet;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::full_form;
use crate::mock::{Data, constant_flag};

pub(super) struct Document(pub(super) Data);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Flags,
    FlagValues,
    Segments,
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Data::new()))
    }
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map with `flags`, `flagValues` or `segments`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some(name) = map.next_key::<String>()? {
            if !seen.insert(name.clone()) {
                return Err(de::Error::custom("a top-level key is repeated"));
            }
            let section = match &*name {
                "flags" => Section::Flags,
                "flagValues" => Section::FlagValues,
                "segments" => Section::Segments,
                // Serving such a file would take its flags away. Any other key is ignored.
                _ if ["flag", "segment"]
                    .iter()
                    .any(|stem| name.to_lowercase().starts_with(stem)) =>
                {
                    return Err(de::Error::unknown_field(
                        &name,
                        &["flags", "flagValues", "segments"],
                    ));
                }
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            self.0 = map.next_value_seed(Any(Entries {
                section,
                data: self.0,
            }))?;
        }
        Ok(self)
    }
}

/// Adds the entries of one section, which may be null, to the data.
struct Entries {
    section: Section,
    data: Data,
}

impl<'de> Visitor<'de> for Entries {
    type Value = Data;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from keys to flags, values or segments")
    }

    fn visit_unit<E>(self) -> Result<Data, E> {
        Ok(self.data)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Data, A::Error> {
        let Self { section, mut data } = self;
        // `flags` and `flagValues` share their keys.
        let find = if section == Section::Segments {
            Data::segment_json
        } else {
            Data::flag_json
        };
        while let Some(key) = map.next_key_seed(NewKey(|key: &str| find(&data, key).is_some()))? {
            let item = match section {
                Section::FlagValues => constant_flag(map.next_value_seed(Any(Strict))?),
                _ => map.next_value_seed(Any(Item(&key)))?,
            };
            data = match section {
                // A service leaves such an item out, and some SDKs would evaluate it.
                _ if item["deleted"] == true => data,
                Section::Segments => data.segment(&key, full_form::segment(item)),
                _ => data.flag(&key, full_form::flag(item)),
            };
        }
        Ok(data)
    }
}

/// A flag or segment, which takes the key that the file lists it by.
struct Item<'a>(&'a str);

impl<'de> Visitor<'de> for Item<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "a map for {:?} (a flag's plain value goes under `flagValues`)",
            self.0
        )
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Value, A::Error> {
        let refuse = |need| {
            Err(de::Error::custom(format_args!(
                "{:?} must have {need}",
                self.0
            )))
        };
        let mut item = Strict.visit_map(map)?;
        if !item["on"].is_boolean() && !item["on"].is_null() {
            return refuse("true or false for `on`");
        }
        if item["version"].is_null() {
            item["version"] = 1.into();
        }
        let is_count = |number: f64| number >= 0.0 && number.fract() == 0.0;
        if !item["version"].as_f64().is_some_and(is_count) {
            return refuse("a whole number for `version`");
        }
        item["key"] = self.0.into();
        Ok(item)
    }
}

/// A map key, refused if the function says that it is taken.
struct NewKey<F>(F);

impl<'de, F: Fn(&str) -> bool> DeserializeSeed<'de> for NewKey<F> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_string(self)
    }
}

impl<F: Fn(&str) -> bool> Visitor<'_> for NewKey<F> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.0(key) {
            return Err(E::custom(format_args!("the key {key:?} is repeated")));
        }
        Ok(key.to_owned())
    }
}

/// Hands a visitor whatever comes next.
struct Any<V>(V);

impl<'de, V: Visitor<'de>> DeserializeSeed<'de> for Any<V> {
    type Value = V::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        deserializer.deserialize_any(self.0)
    }
}

/// Any JSON value, read as [`Value`] reads it except that a repeated key is an error.
struct Strict;

macro_rules! visit_scalars {
    ($($method:ident($scalar:ty)),*) => {$(
        fn $method<E>(self, scalar: $scalar) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        while let Some(value) = list.next_element_seed(Any(Strict))? {
            values.push(value);
        }
        Ok(values.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = map.next_key_seed(NewKey(|key: &str| members.contains_key(key)))? {
            members.insert(key, map.next_value_seed(Any(Strict))?);
        }
        Ok(members.into())
    }
}
