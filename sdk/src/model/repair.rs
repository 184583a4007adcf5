//! Rewriting JSON that is sound, but that serde refuses, as the nearest JSON that it takes.
//!
//! | Oddity | Becomes |
//! |---|---|
//! | A repeated member | The last one |
//! | A number past the range of a float | The largest float of its sign |
//! | Half a surrogate pair | U+FFFD. In a list of keys or operands, its string is left out |
//!
//! This is done only after serde has refused the text, so ordinary items pay nothing for it.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer};
use serde_json::{Error, Result, Value, from_str};

use super::Scanner;

/// What lies deeper is copied as it is, which bounds the stack and the time.
const MAX_DEPTH: usize = 32;
/// The lists whose strings are compared with a context's, which never have half a pair.
const COMPARED: [&str; 3] = ["excluded", "included", "values"];

/// Reads a flag or segment. `spare` holds the repaired text, if that is needed.
pub(crate) fn read_item<'a, T: Deserialize<'a>>(json: &'a str, spare: &'a mut String) -> Result<T> {
    let first = match from_str(json) {
        Err(error) => error,
        item => return item,
    };
    let Ok(repaired) = RepairMode::Item.value(json.trim(), "", 0) else {
        return Err(first);
    };
    *spare = repaired;
    // Only the first error has a position in the text as it was received.
    let cause = |error: &Error| {
        error
            .to_string()
            .split(" at line ")
            .next()
            .map(String::from)
    };
    from_str(spare).map_err(|second| match cause(&first) == cause(&second) {
        true => first,
        false => second,
    })
}

/// Reads any JSON. Every list keeps its length, but odd values are changed, so none may be served.
pub(crate) fn read_roughly(json: &str) -> Result<Value> {
    from_str(&RepairMode::Everything.value(json.trim(), "", 0)?)
}

#[derive(Clone, Copy, PartialEq)]
enum RepairMode {
    /// A flag's variations stay as they are, since a changed one would be a wrong value.
    Item,
    Everything,
}

impl RepairMode {
    /// `name` is that of the member whose value this is.
    fn value(self, json: &str, name: &str, depth: usize) -> Result<String> {
        let is_kept = self == Self::Item && (name, depth) == ("variations", 1);
        Ok(match json.as_bytes().first() {
            _ if is_kept || depth > MAX_DEPTH => json.into(),
            Some(b'{') => format!("{{{}}}", self.members(json, depth)?.join(",")),
            Some(b'[') => format!("[{}]", self.elements(json, name, depth)?.join(",")),
            Some(b'"') => quoted(&from_str::<LossyText>(json)?.0),
            _ => match json.parse::<f64>() {
                Ok(number) if number.is_infinite() => format!("{:e}", f64::MAX.copysign(number)),
                _ => json.into(),
            },
        })
    }

    fn members(self, json: &str, depth: usize) -> Result<Vec<String>> {
        let mut last = BTreeMap::new();
        Scanner::copying(json).whole(|scanner| {
            scanner.object(|scanner, name| {
                last.insert(name.to_owned(), scanner.raw()?);
                Ok(())
            })
        })?;
        let members = last.iter().map(|(name, value)| {
            let value = self.value(value, name, depth + 1)?;
            Ok(format!("{}:{value}", quoted(name)))
        });
        members.collect()
    }

    fn elements(self, json: &str, name: &str, depth: usize) -> Result<Vec<String>> {
        let is_compared = self == Self::Item && COMPARED.contains(&name);
        let has_half_a_pair =
            |json: &str| json.starts_with('"') && from_str::<String>(json).is_err();
        let elements = Scanner::copying(json).whole(Scanner::raw_list)?.into_iter();
        elements
            .filter(|element| !(is_compared && has_half_a_pair(element)))
            .map(|element| self.value(element, "", depth + 1))
            .collect()
    }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// A JSON string, with U+FFFD for any half of a surrogate pair.
pub(crate) struct LossyText(pub(crate) String);

impl<'de> Deserialize<'de> for LossyText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self(String::new()))
    }
}

impl Visitor<'_> for LossyText {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    /// `serde_json` gives half a pair as three bytes that are not UTF-8, of which the first is 0xED.
    fn visit_bytes<E>(mut self, bytes: &[u8]) -> std::result::Result<Self, E> {
        for chunk in bytes.utf8_chunks() {
            self.0.push_str(chunk.valid());
            if chunk.invalid().starts_with(&[0xED]) {
                self.0.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(self)
    }
}
