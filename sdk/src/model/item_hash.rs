//! A hash of what a flag or segment says, however its JSON is written.
//!
//! Other SDKs decode an item and write it to a store afresh. They reorder members and lists of keys,
//! fill in or leave out empty ones, and drop those that they do not know. So the hash covers only
//! the key, the version and what decides a value. Any other change has a new version.
//!
//! Processes of different releases compare these hashes, so what goes into one must not change.

use std::borrow::Cow;

use serde_json::{Map, Number, Value};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::{ItemKind, ItemText};
use crate::context::AttributeRef;

pub(crate) fn item_hash(item: ItemText<'_>) -> u64 {
    // Each relay numbers its own items, so their versions must not count.
    if let Some(hash) = item.hash_in_file() {
        return hash;
    }
    let mut bytes = Canonical(Vec::with_capacity(2 * item.json.len()));
    bytes.0.push(u8::from(item.kind == ItemKind::Flag));
    bytes.text(item.key);
    bytes.tagged(b'v', item.service_version().unwrap_or(1));
    match serde_json::from_str(item.json) {
        Ok(Value::Object(mut members)) => {
            members.remove("key");
            if let Some(Value::Array(variations)) = members.remove("variations") {
                variations.iter().for_each(|value| bytes.exact(value));
            }
            bytes.definition(&members);
        }
        _ => bytes.text(item.json),
    }
    let digest = Sha256::digest(bytes.0);
    u64::from_be_bytes(std::array::from_fn(|index| digest[index])) ^ item.hash_offset()
}

/// The item's full form. Where that says the same in other words, it has a mark for its hash, so
/// that fingerprints still agree.
pub(crate) fn hashed_full_form(item: ItemText<'_>) -> Cow<'_, str> {
    let json = item.full_form();
    let full = ItemText {
        json: &json,
        ..item
    };
    if json == item.json {
        return json;
    }
    match item_hash(item) ^ item_hash(full) {
        0 => json,
        offset => full.with_hash_offset(offset).into(),
    }
}

/// The members that count, at any depth. `variations` is a rollout's here.
#[rustfmt::skip]
const MEMBERS: &[&str] = &[
    "attribute", "bucketBy", "clauses", "contextKind", "contextTargets", "excludedContexts",
    "fallthrough", "generation", "includedContexts", "key", "kind", "negate", "offVariation", "on",
    "op", "prerequisites", "rollout", "rolloutContextKind", "rules", "salt", "seed", "targets",
    "unbounded", "unboundedContextKind", "variation", "variations", "weight",
];
/// Lists whose order means nothing.
const SETS: &[&str] = &["excluded", "included", "values"];

/// Whether this member of a clause or a rollout names an attribute, and cannot be a path.
fn is_plain_name(name: &str, members: &Map<String, Value>) -> bool {
    let kind = members.get("contextKind").and_then(Value::as_str);
    let is_rollout = members.contains_key("variations");
    (name == "attribute" || (name == "bucketBy" && is_rollout)) && kind.is_none_or(str::is_empty)
}

/// One way to write each meaning.
struct Canonical(Vec<u8>);

impl Canonical {
    fn definition(&mut self, members: &Map<String, Value>) {
        let is_default = |name: &str, value: &Value| match value {
            Value::Null | Value::Bool(false) => true,
            Value::Array(list) => list.is_empty(),
            Value::String(text) => matches!(
                (name, text.as_str()),
                (_, "") | ("kind", "rollout") | ("contextKind" | "unboundedContextKind", "user")
            ),
            Value::Number(number) if name == "variation" => {
                number.as_f64() == Some(0.0) && members.get("rollout").is_none_or(Value::is_null)
            }
            _ => false,
        };
        let rank = |name: &str| MEMBERS.iter().chain(SETS).position(|it| *it == name);
        let given = members
            .iter()
            .filter(|(name, value)| !is_default(name, value));
        let ranked = given.filter_map(|(name, value)| Some((rank(name)?, name, value)));
        let mut ranked = SmallVec::<[_; 8]>::from_iter(ranked);
        ranked.sort_unstable_by_key(|(rank, ..)| *rank);
        self.0.push(b'{');
        for (rank, name, value) in ranked {
            self.text(name);
            match value {
                Value::Array(values) if rank >= MEMBERS.len() => self.set(values),
                // The kind `user` is left out as a default, yet it makes `/a/b` a path.
                Value::String(text) if is_plain_name(name, members) => {
                    self.text(AttributeRef::literal(text).as_str());
                }
                value => self.nested(value),
            }
        }
        self.0.push(b'}');
    }

    fn nested(&mut self, value: &Value) {
        match value {
            Value::Object(members) => self.definition(members),
            Value::Array(list) => self.list(list, Self::nested),
            value => self.exact(value),
        }
    }

    fn set(&mut self, values: &[Value]) {
        let start = self.0.len();
        let ranges = Vec::from_iter(values.iter().map(|value| {
            let before = self.0.len();
            self.exact(value);
            before - start..self.0.len() - start
        }));
        let unsorted = self.0.split_off(start);
        let mut values = Vec::from_iter(ranges.into_iter().map(|range| &unsorted[range]));
        values.sort_unstable();
        values.dedup();
        self.list(&values, |this, bytes| this.0.extend_from_slice(bytes));
    }

    /// The application's own JSON, in which every member counts.
    fn exact(&mut self, value: &Value) {
        match value {
            Value::Null => self.0.push(b'n'),
            Value::Bool(value) => self.0.push(u8::from(*value)),
            Value::Number(number) => self.number(number),
            Value::String(text) => self.text(text),
            Value::Array(list) => self.list(list, Self::exact),
            Value::Object(members) => {
                let mut members = Vec::from_iter(members);
                members.sort_unstable_by_key(|(name, _)| *name);
                self.0.push(b'o');
                self.list(&members, |this, (name, value)| {
                    this.text(name);
                    this.exact(value);
                });
            }
        }
    }

    /// As a float, which is how most SDKs hold it. Adding zero takes the sign off -0.
    fn number(&mut self, number: &Number) {
        self.tagged(b'#', (number.as_f64().unwrap_or(f64::MAX) + 0.0).to_bits());
    }

    fn list<T>(&mut self, list: &[T], write: impl Fn(&mut Self, &T)) {
        self.tagged(b'[', list.len() as u64);
        list.iter().for_each(|each| write(self, each));
    }

    fn text(&mut self, text: &str) {
        self.tagged(b'"', text.len() as u64);
        self.0.extend(text.as_bytes());
    }

    fn tagged(&mut self, tag: u8, number: u64) {
        self.0.push(tag);
        self.0.extend(number.to_be_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_full_form_has_the_hash_of_its_source_until_it_is_edited() {
        let text = |json| ItemText::parse(ItemKind::Flag, "f", json).unwrap();
        let hash = |json: &str| item_hash(ItemText::parse(ItemKind::Flag, "f", json).unwrap());
        let pattern =
            r#"{"version": 1, "rules": [{"clauses": [{"op": "matches", "values": ["(?i)a"]}]}]}"#;
        for given in [pattern, r#"{"version": 1, "on": "yes"}"#] {
            let full = hashed_full_form(text(given));
            assert_eq!(hash(&full), hash(given), "{full}");
            assert_ne!(
                hash(&full.replace(r#""version":1"#, r#""version":2"#)),
                hash(given)
            );
        }
    }
}
