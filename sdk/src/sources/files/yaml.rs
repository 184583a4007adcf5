//! Flag files in YAML.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Spanned, budget, options};

use super::parse::Document;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shorthand {
    flag_values: Option<BTreeMap<String, Spanned<Value>>>,
}

pub(super) fn parse(text: &str) -> Result<Option<Document>, String> {
    let document = read(text, true)?;
    refuse_ambiguous_values(text)?;
    Ok(document)
}

/// A bare `yes`, `no`, `on` or `off` is a boolean in YAML 1.1 and text in YAML 1.2. Either guess
/// would make some flag fall to its default without a word.
fn refuse_ambiguous_values(text: &str) -> Result<(), String> {
    let values = |strict_booleans| {
        let file: Option<Shorthand> = read(text, strict_booleans)?;
        Ok::<_, String>(file.and_then(|file| file.flag_values).unwrap_or_default())
    };
    for ((key, as_text), as_boolean) in values(true)?.into_iter().zip(values(false)?.into_values())
    {
        if let (Value::String(word), Value::Bool(meaning)) = (as_text.value, as_boolean.value) {
            return Err(format!(
                "the flag {key:?} at line {} is a bare `{word}`; write {meaning} for the boolean, \
                 or \"{word}\" for the text",
                as_text.referenced.line()
            ));
        }
    }
    Ok(())
}

fn read<T: DeserializeOwned>(text: &str, strict_booleans: bool) -> Result<T, String> {
    // The defaults would refuse a few thousand flags. These still stop aliases that multiply.
    let room = text.len().saturating_mul(8).max(1 << 20);
    let budget = budget! { max_events: room, max_nodes: room, max_total_scalar_bytes: room.saturating_mul(8) };
    let options =
        options! { strict_booleans: strict_booleans, with_snippet: false, budget: budget };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}
