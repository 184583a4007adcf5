//! Reading settings files, with errors that name the key and quote no value.
//!
//! A mistake can put a secret under any key, and serde and the parsers quote what they find.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_path_to_error::Segment;

const MAX_NAME_BYTES: usize = 64;
const MAX_NAME_DIGITS: usize = 4;

/// A table read with no path put before its errors, since the outermost table adds the whole path.
#[derive(Clone, Debug)]
pub(crate) struct InnerTable<T>(pub(crate) T);

/// Reads the outermost table. An error begins with the key's path, which not every format gives,
/// and quotes no value.
pub(crate) fn naming_keys<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    InnerTable<T>: Deserialize<'de>,
{
    let InnerTable(settings) = serde_path_to_error::deserialize(deserializer).map_err(with_path)?;
    Ok(settings)
}

/// Calls a builder's setter only for a key that the file has, so that each default stands once.
pub(crate) trait Given: Sized {
    fn given<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<Builder> Given for Builder {}

/// Whether this reads as the name of a key, a variable or a file, and not as a URL, a token or PEM.
pub(crate) fn is_name(text: &str) -> bool {
    let count = |is: fn(&u8) -> bool| text.bytes().filter(is).count();
    let digits = count(u8::is_ascii_digit);
    let has_both_cases = count(u8::is_ascii_lowercase) > 0 && count(u8::is_ascii_uppercase) > 0;
    count(|byte| byte.is_ascii_alphanumeric() || b"_-. ".contains(byte)) == text.len()
        && text.len() <= MAX_NAME_BYTES
        && digits <= if has_both_cases { 0 } else { MAX_NAME_DIGITS }
}

pub(crate) fn shown_name(text: &str) -> &str {
    if is_name(text) { text } else { "(not shown)" }
}

/// The same error on one line, with no value in it.
pub(crate) fn without_values<E: Error>(error: E) -> E {
    E::custom(message(&error.to_string()))
}

/// Like [`without_values`], and with the key's path in front.
fn with_path<E: Error>(error: serde_path_to_error::Error<E>) -> E {
    let steps = error.path().iter().map(|step| match step {
        Segment::Seq { index } => format!("[{index}]"),
        Segment::Map { key } | Segment::Enum { variant: key } => format!(".{}", shown_name(key)),
        Segment::Unknown => String::new(),
    });
    let message = message(&error.inner().to_string());
    match String::from_iter(steps).strip_prefix('.') {
        Some(path) => E::custom(format_args!("{path}: {message}")),
        None => E::custom(message),
    }
}

fn message(error: &str) -> String {
    let (cause, place) = without_toml_excerpt(error);
    let place = place.map(|place| format!(" at {place}"));
    without_found_value(cause) + place.as_deref().unwrap_or_default()
}

/// The `toml` crate writes the place and three lines of excerpt before the cause, or else the keys
/// after it. Returns the cause and the place.
fn without_toml_excerpt(error: &str) -> (&str, Option<&str>) {
    if let Some(rest) = error.strip_prefix("TOML parse error at ") {
        let cause = rest.splitn(5, '\n').last().unwrap_or_default();
        return (cause.trim_end(), rest.lines().next());
    }
    let cause = error.rsplit_once("\nin `").map_or(error, |it| it.0);
    (cause.trim_end(), None)
}

/// Serde writes `invalid type: string "VALUE", expected ..` and ``unknown field `NAME`, expected ..``.
fn without_found_value(cause: &str) -> String {
    if let Some((found, expected)) = cause.rsplit_once(", expected ")
        && let Some((kind, quoted)) = found.split_once(['"', '`'])
        && !(kind.starts_with("unknown") && quoted.strip_suffix('`').is_some_and(is_name))
    {
        return format!("{}, expected {expected}", kind.trim_end());
    }
    cause.to_owned()
}
