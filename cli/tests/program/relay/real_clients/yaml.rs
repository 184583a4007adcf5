//! A JSON value, written as a person writes YAML.

use serde_json::Value;

/// Lists that a person may leave with no value at all.
const LISTS: [&str; 4] = ["rules", "targets", "prerequisites", "included"];

pub(super) fn write(file: &Value) -> String {
    block(file, "") + "\n"
}

/// What follows a key's colon or a list's dash.
fn block(value: &Value, indent: &str) -> String {
    let deeper = format!("{indent}  ");
    match value {
        Value::Object(members) if !members.is_empty() => members
            .iter()
            .map(|(name, value)| match value {
                Value::Null if LISTS.contains(&&**name) => format!("\n{indent}{name}:"),
                _ => format!("\n{indent}{}:{}", text(name), block(value, &deeper)),
            })
            .collect(),
        Value::Array(list) if list.iter().any(Value::is_object) => list
            .iter()
            .map(|entry| format!("\n{indent}-{}", block(entry, &deeper)))
            .collect(),
        _ => format!(" {}", flow(value)),
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(word) => text(word),
        Value::Array(list) => format!("[{}]", Vec::from_iter(list.iter().map(flow)).join(", ")),
        _ => value.to_string(),
    }
}

fn text(word: &str) -> String {
    let is_plain = word.starts_with(char::is_alphabetic)
        && word.chars().all(|c| c.is_alphanumeric() || c == '-')
        && word.parse::<Value>().is_err();
    match is_plain {
        true => word.to_owned(),
        false => Value::from(word).to_string(),
    }
}
