//! Evaluation vectors: data that the mock serves, and the results that the SDK must give.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::check::{Check, ensure};
use super::client::Client;
use super::config::Config;
use super::report::Outcome;
use super::service::{Sdk, Service};
use crate::mock::{Data, MockService};

pub(super) const PREFIX: &str = "vectors/";

#[derive(Deserialize)]
pub(super) struct Vector {
    name: String,
    data: Data,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Case {
    name: String,
    flag_key: String,
    context: Value,
    value_type: String,
    default: Value,
    expect: Value,
}

pub(super) fn load(folder: &Path) -> Check<Vec<Vector>> {
    let entries = fs::read_dir(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
    });
    paths.sort();
    let mut vectors = Vec::new();
    for path in paths {
        vectors.extend(load_file(&path).map_err(|cause| format!("{}: {cause}", path.display()))?);
    }
    if vectors.is_empty() {
        return Err(format!(
            "{}: no .jsonl file here holds a vector",
            folder.display()
        ));
    }
    Ok(vectors)
}

fn load_file(path: &Path) -> Check<Vec<Vector>> {
    let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
    let stem = path.file_stem().unwrap_or_default().display();
    let lines = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    lines
        .map(|line| {
            let mut vector: Vector = line.map_err(|error| error.to_string())?;
            vector.name = format!("{PREFIX}{stem}/{}", vector.name);
            for case in &mut vector.cases {
                case.name = format!("{}/{}", vector.name, case.name);
            }
            Ok(vector)
        })
        .collect()
}

impl Vector {
    /// With only the cases whose names are `wanted`, if there are any.
    pub(super) fn only(mut self, wanted: impl Fn(&str) -> bool) -> Option<Self> {
        self.cases.retain(|case| wanted(&case.name));
        (!self.cases.is_empty()).then_some(self)
    }

    pub(super) fn case_count(&self) -> usize {
        self.cases.len()
    }

    pub(super) fn run(self, service: &Service) -> Vec<Outcome> {
        let mock = MockService::with_data(self.data);
        let sdk = Sdk {
            service,
            test: &self.name,
        };
        let client = sdk.start(Config::streaming(&mock));
        let run = |case: Case| {
            let result = client
                .as_ref()
                .map_err(String::clone)
                .and_then(|client| case.check(client));
            Outcome::of(case.name, result)
        };
        self.cases.into_iter().map(run).collect()
    }
}

impl Case {
    fn check(&self, client: &Client<'_>) -> Check {
        let found = client.evaluate(
            &self.flag_key,
            &self.context,
            &self.value_type,
            &self.default,
        )?;
        let holds = same_result(&found, &self.expect);
        ensure(&self.expect.to_string(), holds, format_args!("{found}"))
    }
}

/// The protocol lets a service write null for a member that is absent, and `inExperiment` false.
fn same_result(found: &Value, expected: &Value) -> bool {
    let reason = |result: &Value| {
        let mut members = result["reason"].as_object().cloned().unwrap_or_default();
        members.retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)));
        members
    };
    same_json(&found["value"], &expected["value"])
        && found["variationIndex"] == expected["variationIndex"]
        && reason(found) == reason(expected)
}

/// Equality by which 1 and 1.0 are the same number.
fn same_json(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() != b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_json(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| same_json(a, b)))
        }
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn results_differ_in_meaning_and_not_in_spelling() {
        let expected =
            json!({"value": {"n": [1]}, "variationIndex": null, "reason": {"kind": "OFF"}});
        let matches = |found| same_result(&found, &expected);
        assert!(matches(
            json!({"value": {"n": [1.0]}, "reason": {"kind": "OFF", "inExperiment": false}})
        ));
        assert!(!matches(
            json!({"value": {"n": [1.5]}, "reason": {"kind": "OFF"}})
        ));
        assert!(!matches(
            json!({"value": {"n": [1], "m": null}, "reason": {"kind": "OFF"}})
        ));
        assert!(!matches(
            json!({"value": {"n": [1]}, "variationIndex": 0, "reason": {"kind": "OFF"}})
        ));
        assert!(!matches(
            json!({"value": {"n": [1]}, "reason": {"kind": "OFF", "inExperiment": true}})
        ));
    }
}
