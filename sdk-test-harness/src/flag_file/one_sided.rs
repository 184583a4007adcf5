//! Parts of a flag that seem to tell contexts apart, and would treat too many alike.

use serde_json::{Value, json};

use super::meaning::list;

/// `text` is the whole file, since only that shows how a number was written.
pub(super) fn one_sided_parts(item: &Value, text: &str) -> Vec<String> {
    let mut texts = Vec::new();
    for clause in list(item, "/rules").flat_map(|rule| list(rule, "/clauses")) {
        let doubtful = list(clause, "/values").filter(|value| {
            is_doubtful(clause, value) || (clause["op"] == "in" && was_padded(value, text))
        });
        texts.extend(doubtful.map(|value| format!("{value} does not match what it seems to")));
        if clause["negate"] == true && clause["values"] == json!([]) {
            texts.push("a negated clause has no values".into());
        }
    }
    let is_for_all = |rule: &Value| rule["clauses"] == json!([]) && rule["weight"].is_null();
    let first_for_all = list(item, "/rules").position(is_for_all);
    if first_for_all.is_some_and(|place| place + 1 < list(item, "/rules").count()) {
        texts.push("a rule stands behind one that matches everyone".into());
    }
    for choice in list(item, "/rules").chain([&item["fallthrough"]]) {
        let given = list(choice, "/rollout/variations").map(|share| &share["variation"]);
        if are_all_alike(given) || choice["rollout"]["bucketBy"] == "anonymous" {
            texts.push("a rollout gives everyone the same variation".into());
        }
    }
    if item["variations"][0].is_boolean() && are_all_alike(list(item, "/variations")) {
        texts.push("its variations are all the same".into());
    }
    texts
}

fn are_all_alike<'a>(values: impl Iterator<Item = &'a Value>) -> bool {
    let values: Vec<_> = values.collect();
    values.len() > 1 && values.iter().all(|value| *value == values[0])
}

/// Whether the file has this number with one more zero at its end, as `2.10` is for 2.1.
fn was_padded(value: &Value, text: &str) -> bool {
    let mut words = text.split(|c: char| c.is_whitespace() || ",[]".contains(c));
    value.is_f64() && words.any(|word| word.strip_suffix('0') == Some(&value.to_string()))
}

fn is_doubtful(clause: &Value, value: &Value) -> bool {
    let operator = clause["op"].as_str().unwrap_or_default();
    match (operator, value.as_f64(), value.as_str()) {
        ("in", Some(number), _) => number.abs() >= 2_f64.powi(53),
        ("before" | "after", Some(millis), _) => millis >= 1e13,
        ("in", _, Some(kind)) if clause["attribute"] == "kind" => {
            kind != "user" && kind.to_lowercase() == "user"
        }
        ("startsWith" | "endsWith" | "contains" | "matches", _, Some("")) => true,
        ("startsWith", _, Some(text)) => text != "*" && text.ends_with('*'),
        ("endsWith", _, Some(text)) => text != "*" && text.starts_with('*'),
        ("matches", _, Some(pattern)) => {
            let bare = pattern.replace("\\|", "");
            ["|", "/^"].iter().any(|start| bare.starts_with(start))
                || ["|", "$/"].iter().any(|end| bare.ends_with(end))
                || bare.contains('\u{8}')
        }
        _ => false,
    }
}
