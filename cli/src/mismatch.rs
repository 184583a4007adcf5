//! Attributes that a rule compared, but that are in a form that it can never match.
//!
//! A program that sent such a context would get the same value, so they are warnings.

use std::collections::BTreeSet;
use std::mem::discriminant;

use flagkeel::Explanation;
use icu_normalizer::ComposingNormalizerBorrowed;
use serde_json::{Value, json};

pub(crate) fn warnings(explanation: &Explanation) -> BTreeSet<String> {
    let mut warnings = BTreeSet::new();
    collect(&json!(explanation), &mut warnings);
    warnings
}

fn collect(step: &Value, warnings: &mut BTreeSet<String>) {
    if let (Some(operator), Some(operands)) = (step["op"].as_str(), step["values"].as_array())
        && let Some(problem) = problem(operator, operands, &step["value"])
    {
        let (attribute, value) = (&step["attribute"], &step["value"]);
        warnings.insert(format!("the context's {attribute} is {value}, {problem}"));
    }
    for inner in step["steps"].as_array().into_iter().flatten() {
        collect(inner, warnings);
    }
}

pub(crate) fn problem(operator: &str, operands: &[Value], value: &Value) -> Option<&'static str> {
    let is_time = matches!(operator, "before" | "after");
    let has_type = |operand| discriminant(operand) == discriminant(value);
    Some(match value {
        Value::Null | Value::Array(_) => return None,
        Value::Number(_) if is_time => return None,
        Value::String(text) if is_time && has_time_and_zone(text) => return None,
        _ if is_time => "but a rule needs a time like \"2030-01-31T00:00:00Z\"",
        _ if !operands.iter().any(has_type) => match operands.first()? {
            Value::Number(_) => "but a rule needs a number, without quotes",
            Value::Bool(_) => "but a rule needs true or false, without quotes",
            _ => "but a rule needs text",
        },
        Value::String(text) if operator.starts_with("semVer") && text.starts_with(['v', 'V']) => {
            "but a rule needs a version with no `v`"
        }
        Value::String(text) if !ComposingNormalizerBorrowed::new_nfc().is_normalized(text) => {
            "which has a letter and its accent as two characters, unlike typed text"
        }
        _ => return None,
    })
}

fn has_time_and_zone(text: &str) -> bool {
    matches!(text.as_bytes().get(10), Some(b'T' | b't'))
        && matches!(
            text.as_bytes(),
            [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]
        )
}
