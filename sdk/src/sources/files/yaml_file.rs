//! Flag files in YAML.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Spanned, budget, options};

use super::parse::Document;

/// The parts of a file that flags give as their values.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServedValues {
    flag_values: Option<BTreeMap<String, Spanned<Value>>>,
    flags: Option<BTreeMap<String, VariationList>>,
}

#[derive(Deserialize)]
struct VariationList {
    variations: Option<Vec<Spanned<Value>>>,
}

pub(super) fn parse(text: &str) -> Result<Option<Document>, String> {
    let document = read(text, true)?;
    refuse_ambiguous_values(text)?;
    Ok(document)
}

/// A wrong guess at a value would make some flag fall to its default without a word.
fn refuse_ambiguous_values(text: &str) -> Result<(), String> {
    for ((key, strict), (_, lax)) in values(text, true)?.iter().zip(&values(text, false)?) {
        let problem = match bare_word(&strict.value, &lax.value) {
            Some((word, meaning)) => format!(
                "has a bare `{word}`; write {meaning} for the boolean, or \"{word}\" for the text"
            ),
            None if strict.value.is_null() && strict.defined.span().is_empty() => {
                "has no value; put quotes round text that starts with #, or write null".into()
            }
            None => continue,
        };
        let line = strict.referenced.line();
        return Err(format!("the flag {key:?} at line {line} {problem}"));
    }
    Ok(())
}

/// Every value that a flag can give, with the flag's key.
fn values(text: &str, strict_booleans: bool) -> Result<Vec<(String, Spanned<Value>)>, String> {
    let file = read::<Option<ServedValues>>(text, strict_booleans)?.unwrap_or_default();
    let variations = file.flags.into_iter().flatten().flat_map(|(key, flag)| {
        let values = flag.variations.into_iter().flatten();
        values.map(move |value| (key.clone(), value))
    });
    Ok(file
        .flag_values
        .into_iter()
        .flatten()
        .chain(variations)
        .collect())
}

/// Finds a `yes`, `no`, `on` or `off`, which is text in YAML 1.2 and a boolean in YAML 1.1.
fn bare_word<'a>(strict: &'a Value, lax: &Value) -> Option<(&'a str, bool)> {
    match (strict, lax) {
        (Value::String(word), Value::Bool(meaning)) => Some((word, *meaning)),
        (Value::Array(list), _) => (0..)
            .zip(list)
            .find_map(|(at, value)| bare_word(value, &lax[at])),
        (Value::Object(map), _) => map
            .iter()
            .find_map(|(key, value)| bare_word(value, &lax[key])),
        _ => None,
    }
}

fn read<T: DeserializeOwned>(text: &str, strict_booleans: bool) -> Result<T, String> {
    // The defaults would refuse a few thousand flags. These still stop aliases that multiply.
    let room = text.len().saturating_mul(8).max(1 << 20);
    let budget = budget! { max_events: room, max_nodes: room, max_total_scalar_bytes: room.saturating_mul(8) };
    let options =
        options! { strict_booleans: strict_booleans, with_snippet: false, budget: budget };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}
