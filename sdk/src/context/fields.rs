//! A JSON object on its way into a context. It is read straight into the form that the context keeps.

use std::convert::Infallible;
use std::fmt;

use compact_str::CompactString;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{Attributes, StoredValue, cut_short, number_from_member};

#[derive(Default)]
pub(crate) struct Fields {
    pub(crate) values: Attributes,
    /// An object in the outermost one may be a member of a multi-context, so it is kept as fields too,
    /// by its position among the values that are not text. An empty object holds that place.
    objects: Vec<(usize, Fields)>,
}

impl Fields {
    /// `fill` adds them in any order.
    pub(crate) fn new<E>(fill: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<Self, E> {
        let mut fields = Self::default();
        fill(&mut fields)?;
        fields.values.sort();
        Ok(fields)
    }

    /// A value that is nested too deeply is cut short, to be refused if it becomes an attribute.
    pub(super) fn from_map(map: Map<String, Value>, is_outermost: bool) -> Self {
        let Ok(fields) = Self::new(|fields| {
            for (name, json) in map {
                match json {
                    Value::Object(map) if is_outermost => {
                        fields.push_object(&name, Self::from_map(map, false));
                    }
                    json => fields.values.push_json(&name, cut_short(json)),
                }
            }
            Ok::<_, Infallible>(())
        });
        fields
    }

    pub(crate) fn push_object(&mut self, name: &str, object: Self) {
        self.values.push_name(name);
        self.set_last_object(object);
    }

    fn set_last_object(&mut self, object: Self) {
        self.objects.push((self.values.others.len(), object));
        self.values.set_last_json(Map::new().into());
    }

    #[inline]
    pub(super) fn contains(&self, name: &str) -> bool {
        self.values.position(name).is_some()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|(name, _)| name)
    }

    /// A null counts as missing. Of an object, only its type shows.
    #[inline]
    pub(super) fn get(&self, name: &str) -> Option<StoredValue<'_>> {
        self.values.get(name).filter(|value| !value.is_null())
    }

    #[inline]
    pub(super) fn remove(&mut self, name: &str) -> Option<Value> {
        let object = self.remove_object(name)?;
        Some(object.map_or_else(|other| other, Self::into_json))
    }

    /// The error is a value that is not an object.
    #[inline]
    pub(super) fn remove_object(&mut self, name: &str) -> Option<Result<Self, Value>> {
        let position = self.values.position(name)?;
        let object = self.take_object(position);
        self.values.remove(position);
        Some(object)
    }

    /// Each name with its object, which a multi-context has for each kind. `None` is any other value.
    pub(super) fn into_members(mut self) -> Vec<(CompactString, Option<Self>)> {
        let names = Vec::from_iter(self.names().map(CompactString::from));
        let member = |(position, name)| (name, self.take_object(position).ok());
        names.into_iter().enumerate().map(member).collect()
    }

    /// Takes out the value at a position among the [names](Self::names), and leaves the name.
    fn take_object(&mut self, position: usize) -> Result<Self, Value> {
        let other = self.values.other_at(position);
        let found = (self.objects).binary_search_by_key(&other, |(other, _)| Some(*other));
        match (found, self.values.take(position)) {
            (Ok(found), _) => Ok(std::mem::take(&mut self.objects[found].1)),
            (_, Value::Object(map)) => Ok(Self::from_map(map, false)),
            (_, other) => Err(other),
        }
    }

    #[inline]
    pub(super) fn into_attributes(mut self) -> Attributes {
        for (other, object) in self.objects {
            if let Some(place) = self.values.others.get_mut(other) {
                *place = object.into_json();
            }
        }
        self.values
    }

    fn into_json(self) -> Value {
        let mut values = self.into_attributes();
        let names = Vec::from_iter(values.iter().map(|(name, _)| name.to_owned()));
        let members = names.into_iter().enumerate();
        Value::from_iter(members.map(|(position, name)| (name, values.take(position))))
    }

    fn read<'de, A: MapAccess<'de>>(mut object: A, is_outermost: bool) -> Result<Self, A::Error> {
        Self::new(|fields| {
            while object.next_key_seed(NextName(fields))?.is_some() {
                object.next_value_seed(NextValue(fields, is_outermost))?;
            }
            Ok(())
        })
    }

    /// The number that this stands for, with `serde_json`'s feature `arbitrary_precision`.
    fn as_number(&self) -> Option<Value> {
        let (name, value) = self.values.iter().next()?;
        number_from_member(name, value.as_text()?).map(Value::Number)
    }

    /// Reads any JSON value. `None` if it is not an object, and a null has no fields.
    pub(super) fn from_any<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        let mut holder = Self::new(|holder| {
            holder.values.push_name("");
            json.deserialize_any(NextValue(holder, true))
        })?;
        Ok(match holder.take_object(0) {
            Err(Value::Null) => Some(Self::default()),
            other => other.ok(),
        })
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Outermost)
    }
}

struct Outermost;

impl<'de> Visitor<'de> for Outermost {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Fields, A::Error> {
        Fields::read(object, true)
    }
}

struct NextName<'a>(&'a mut Fields);

impl<'de> DeserializeSeed<'de> for NextName<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for NextName<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline]
    fn visit_str<E>(self, name: &str) -> Result<(), E> {
        self.0.values.push_name(name);
        Ok(())
    }
}

/// The value for the last name, and whether an object is kept as fields.
struct NextValue<'a>(&'a mut Fields, bool);

impl NextValue<'_> {
    fn set_json<'de, D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        Value::deserialize(json).map(|json| self.0.values.set_last_json(json))
    }
}

impl<'de> DeserializeSeed<'de> for NextValue<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident($scalar:ty))*) => {$(
        fn $method<E: de::Error>(self, scalar: $scalar) -> Result<(), E> {
            self.set_json(scalar.into_deserializer())
        }
    )*};
}

impl<'de> Visitor<'de> for NextValue<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_scalars! {
        visit_bool(bool) visit_f64(f64)
        visit_i64(i64) visit_i128(i128) visit_u64(u64) visit_u128(u128)
    }

    #[inline]
    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.0.values.set_last_text(text);
        Ok(())
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.set_json(().into_deserializer())
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.visit_unit()
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.deserialize(deserializer)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<(), A::Error> {
        self.set_json(SeqAccessDeserializer::new(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<(), A::Error> {
        let Self(fields, true) = self else {
            return self.set_json(MapAccessDeserializer::new(object));
        };
        let object = Fields::read(object, false)?;
        match object.as_number() {
            Some(number) => fields.values.set_last_json(number),
            None => fields.set_last_object(object),
        }
        Ok(())
    }
}
