//! The members of a flag or segment, each as its text.
//!
//! A `Value` cannot hold half a surrogate pair or `1e999`. A client serves an item that has one
//! where no read needs it, so it must not spoil the item here either.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Default)]
pub(crate) struct RawMembers<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> RawMembers<'a> {
    /// JSON that is not an object has no members. Of a repeated member, the last counts.
    pub(crate) fn of(json: Option<&'a str>) -> Self {
        let mut reader = serde_json::Deserializer::from_str(json.unwrap_or_default());
        reader.deserialize_map(Self::default()).unwrap_or_default()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Null if the member is missing or unreadable.
    pub(crate) fn value(&self, name: &str) -> Value {
        self.0
            .get(name)
            .and_then(|text| readable(text))
            .unwrap_or_default()
    }

    /// `null` if the member is missing.
    pub(crate) fn text(&self, name: &str) -> &'a str {
        self.0.get(name).map_or("null", |text| text.get())
    }

    /// The other members, as they would stand between an object's braces.
    pub(crate) fn text_without(&self, names: &[&str]) -> String {
        let kept = self.0.iter().filter(|(name, _)| !names.contains(&&***name));
        let member = |(name, text): (&String, _)| format!("{}:{text}", Value::from(&**name));
        Vec::from_iter(kept.map(member)).join(",")
    }

    pub(crate) fn list(&self, name: &str) -> Vec<&'a RawValue> {
        let list = self
            .0
            .get(name)
            .and_then(|text| serde_json::from_str(text.get()).ok());
        list.unwrap_or_default()
    }
}

pub(crate) fn readable(text: &RawValue) -> Option<Value> {
    text.get().parse().ok()
}

impl<'a> Visitor<'a> for RawMembers<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, text)) = map.next_entry::<&RawValue, _>()? {
            if let Some(Value::String(name)) = readable(name) {
                self.0.insert(name, text);
            }
        }
        Ok(self)
    }
}
