//! Flag files in JSON. Each level is read as slices of the file, which give every part its place.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Number;
use serde_json::value::RawValue;

use super::tree::{Element, Field, MAX_NESTING, Parsed, SyntaxError, TOO_DEEP};

pub(super) fn parse(text: &str) -> Result<Element<'_>, SyntaxError> {
    match serde_json::from_str(text) {
        Ok(root) => Ok(element(root, 0)),
        // Only a full reading names the cause, such as a trailing comma.
        Err(error) => Err(syntax_error(
            text,
            &serde_json::from_str::<serde_json::Value>(text)
                .err()
                .unwrap_or(error),
        )),
    }
}

fn element(raw: &RawValue, depth: usize) -> Element<'_> {
    let source = raw.get();
    let content = content(source, depth)
        .unwrap_or_else(|error| Parsed::Unreadable(without_position(&error).into()));
    Element { source, content }
}

fn content(source: &str, depth: usize) -> serde_json::Result<Parsed<'_>> {
    Ok(match source.as_bytes().first() {
        Some(b'{' | b'[') if depth >= MAX_NESTING => Parsed::Unreadable(TOO_DEEP.into()),
        Some(b'{') => {
            let RawFields(fields) = serde_json::from_str(source)?;
            let fields = fields.into_iter().map(|(name, value)| {
                Ok(Field {
                    name: unquote(name.get())?,
                    source: name.get(),
                    value: element(value, depth + 1),
                })
            });
            Parsed::Map(fields.collect::<serde_json::Result<_>>()?)
        }
        Some(b'[') => {
            let list: Vec<&RawValue> = serde_json::from_str(source)?;
            let elements = list.into_iter().map(|raw| element(raw, depth + 1));
            Parsed::List(elements.collect())
        }
        Some(b'"') => Parsed::Text(unquote(source)?),
        Some(b't') => Parsed::Bool(true),
        Some(b'f') => Parsed::Bool(false),
        Some(b'n') => Parsed::Null,
        _ => match source.parse::<Number>() {
            // With `arbitrary_precision`, which an application may turn on, any number parses.
            Ok(number) if number.as_f64().is_some() => Parsed::Number(number),
            _ => Parsed::Unreadable("this number is out of range; write a smaller one".into()),
        },
    })
}

fn unquote(source: &str) -> serde_json::Result<Cow<'_, str>> {
    #[derive(Deserialize)]
    struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

    serde_json::from_str(source).map(|Borrowed(text)| text)
}

/// An object's fields in their order, repeats included.
struct RawFields<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for RawFields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for RawFields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

fn syntax_error(text: &str, error: &serde_json::Error) -> SyntaxError {
    let earlier_lines = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    let offset = earlier_lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let offset = text.floor_char_boundary(offset);
    let advice = match text[offset..].chars().next() {
        Some('/' | '#') => "; JSON has no comments, so use a \"_comment\" field, or YAML",
        Some('\'' | '“' | '”' | '‘' | '’') => "; JSON needs straight double quotes",
        Some('N' | 'I') => "; JSON has no NaN or Infinity, and text needs quotes",
        _ => "",
    };
    let message = format!("invalid JSON: {}{advice}", without_position(error));
    SyntaxError { offset, message }
}

/// The position in a decoder's message is in the text that it was given, not in the file.
pub(super) fn without_position(error: &dyn fmt::Display) -> String {
    let mut message = error.to_string();
    message.truncate(message.rfind(" at line ").unwrap_or(message.len()));
    message
}
