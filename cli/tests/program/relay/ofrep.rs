//! Evaluation by the relay.

use std::fs;
use std::path::Path;

use flagkeel::Context;
use flagkeel::reqwest::Method;
use sdk_test_harness::mock::{Data, MockService};
use serde::Deserialize;
use serde_json::{Value, json};

use super::caller::Answer;
use super::{Relay, service};
use crate::support::merged;

const ALL_FLAGS: &str = "/ofrep/v1/evaluate/flags";

fn pro() -> Value {
    json!({"targetingKey": "u-17", "plan": "pro"})
}

fn flag(more: Value) -> Value {
    let flag = json!({
        "version": 7, "on": true, "variations": ["a", "b"], "offVariation": 0,
        "fallthrough": {"variation": 1},
    });
    merged(flag, more)
}

#[test]
fn each_way_to_a_value_has_its_reason_alone_and_in_bulk() {
    let clauses = json!([{"attribute": "plan", "op": "in", "values": ["pro"]}]);
    let rollout = json!({"variations": [{"variation": 1, "weight": 100_000}]});
    let result = |variant: usize, reason, mut metadata: Value| {
        metadata["version"] = 7.into();
        let value = ["a", "b"][variant];
        json!({"value": value, "variant": variant.to_string(), "reason": reason, "metadata": metadata})
    };
    let failure = "the flag, or something that it depends on, is malformed";
    #[rustfmt::skip]
    let cases = [
        ("fixed/é ?\"", json!({}), result(1, "STATIC", json!({"reason": "FALLTHROUGH"}))),
        ("off", json!({"on": false}), result(0, "STATIC", json!({"reason": "OFF"}))),
        (
            "gated", json!({"prerequisites": [{"key": "off", "variation": 0}]}),
            result(0, "STATIC", json!({"reason": "PREREQUISITE_FAILED", "prerequisiteKey": "off"})),
        ),
        (
            "target", json!({"targets": [{"variation": 0, "values": ["u-17"]}]}),
            result(0, "TARGETING_MATCH", json!({"reason": "TARGET_MATCH"})),
        ),
        (
            "rule", json!({"rules": [{"id": "r", "variation": 0, "clauses": clauses}]}),
            result(0, "TARGETING_MATCH", json!({"reason": "RULE_MATCH", "ruleIndex": 0, "ruleId": "r"})),
        ),
        (
            "rule-split", json!({"rules": [{"rollout": rollout, "clauses": clauses}]}),
            result(1, "SPLIT", json!({"reason": "RULE_MATCH", "ruleIndex": 0})),
        ),
        ("split", json!({"fallthrough": {"rollout": rollout}}), result(1, "SPLIT", json!({"reason": "FALLTHROUGH"}))),
        (
            "no-value", json!({"on": false, "offVariation": null}),
            json!({"variant": "default", "reason": "DISABLED", "metadata": {"reason": "OFF", "version": 7}}),
        ),
        ("broken", json!({"variations": []}), json!({"errorCode": "PARSE_ERROR", "errorDetails": failure})),
    ];
    let add =
        |data: Data, (key, more, _): &(&str, Value, Value)| data.flag(key, flag(more.clone()));
    let mock = MockService::with_data(cases.iter().fold(Data::new(), add));
    let relay = Relay::of(&mock, "");
    let all = relay
        .post(ALL_FLAGS, json!({"context": pro()}).to_string())
        .json();
    let all = all["flags"].as_array().unwrap();
    assert_eq!(all.len(), cases.len());
    for (key, _, mut expected) in cases {
        expected["key"] = key.into();
        let answer = relay.evaluate(key, pro());
        assert_eq!(answer.status, if key == "broken" { 400 } else { 200 });
        assert_eq!(answer.json(), expected);
        assert!(all.contains(&expected), "{key}");
    }
}

#[test]
fn a_bad_request_has_an_error_code() {
    let mock = service();
    let relay = Relay::of(&mock, "");
    let too_deep = format!(r#"{{"context": {{"a": {}}}}}"#, "[".repeat(100_000));
    for (body, code) in [
        ("", "PARSE_ERROR"),
        ("17", "PARSE_ERROR"),
        ("[]", "PARSE_ERROR"),
        (r#"[{"targetingKey": "u-17"}]"#, "PARSE_ERROR"),
        (&too_deep, "PARSE_ERROR"),
        ("{}", "TARGETING_KEY_MISSING"),
        (
            r#"{"context": {"targetingKey": ""}}"#,
            "TARGETING_KEY_MISSING",
        ),
        (
            r#"{"context": {"kind": "multi", "user": {}}}"#,
            "TARGETING_KEY_MISSING",
        ),
        (r#"{"context": "u-17"}"#, "INVALID_CONTEXT"),
        (
            r#"{"context": {"targetingKey": "u", "kind": "no good"}}"#,
            "INVALID_CONTEXT",
        ),
    ] {
        for (path, key) in [
            (ALL_FLAGS.into(), json!(null)),
            (format!("{ALL_FLAGS}/limit"), json!("limit")),
        ] {
            let answer = relay.post(&path, body);
            let said = answer.json();
            assert_eq!(
                (answer.status, &said["errorCode"], &said["key"]),
                (400, &json!(code), &key)
            );
            assert!(said["errorDetails"].is_string());
        }
    }
    let missing = relay.evaluate("nowhere", pro());
    assert_eq!(
        (missing.status, &missing.json()["errorCode"]),
        (404, &json!("FLAG_NOT_FOUND"))
    );
}

#[test]
fn private_attributes_that_all_members_share_have_a_limit() {
    let mock = service();
    let relay = Relay::of(&mock, "");
    for (members, names, length, is_refused) in [
        (100, 100, 1, false),
        (101, 100, 1, true),
        (64, 1, 16_384, false),
        (64, 1, 16_385, true),
    ] {
        let private = vec!["a".repeat(length); names];
        let mut context = json!({"kind": "multi", "privateAttributes": private});
        for member in 0..members {
            context[format!("kind-{member}")] = json!({"targetingKey": "k"});
        }
        let answer = relay.evaluate("limit", context);
        let expected = match is_refused {
            true => (400, &json!("INVALID_CONTEXT")),
            false => (200, &json!(null)),
        };
        assert_eq!((answer.status, &answer.json()["errorCode"]), expected);
    }
}

#[test]
fn the_bulk_etag_follows_the_results_at_every_replica() {
    let mock = service();
    mock.upsert_flag(
        "mine",
        flag(json!({"targets": [{"variation": 0, "values": ["u-17"]}]})),
    );
    let [one, other] = [(); 2].map(|()| Relay::of(&mock, ""));
    let first = one.post(
        ALL_FLAGS,
        json!({"context": {"targetingKey": "u-1"}}).to_string(),
    );
    assert!(!first.headers.contains_key("access-control-allow-origin"));
    let status_for = |user| {
        let request = other.request(Method::POST, ALL_FLAGS);
        let request = request.header("content-type", "application/json; charset=utf-8");
        let request = request.header("if-none-match", first.header("etag"));
        Answer::to(request.body(json!({"context": {"targetingKey": user}}).to_string())).status
    };
    assert_eq!(["u-1", "u-2", "u-17"].map(status_for), [304, 304, 200]);
    mock.set_value("limit", 2);
    other.catch_up_with(&mock);
    assert_eq!(status_for("u-1"), 200);
}

#[test]
fn only_a_single_evaluation_is_recorded_and_private_attributes_stay_out() {
    let mock = service();
    let mut relay = Relay::of(&mock, "");
    relay.post(
        ALL_FLAGS,
        json!({"context": {"targetingKey": "in-bulk"}}).to_string(),
    );
    let context =
        json!({"targetingKey": "u-17", "email": "a@b.example", "privateAttributes": ["email"]});
    relay.evaluate("limit", context);
    relay.terminate();

    let [index] = &mock.events_of_kind("index")[..] else {
        panic!("{:?}", mock.events());
    };
    let redacted =
        json!({"kind": "user", "key": "u-17", "_meta": {"redactedAttributes": ["email"]}});
    assert_eq!(index["context"], redacted);
    let features = &mock.events_of_kind("summary")[0]["features"];
    assert_eq!(
        Vec::from_iter(features.as_object().unwrap().keys()),
        ["limit"]
    );
    assert_eq!(features["limit"]["counters"][0]["count"], 1);
}

#[derive(Deserialize)]
struct Vector {
    name: String,
    data: Data,
    cases: Vec<Value>,
}

/// `None` if OpenFeature has no way to say it.
fn as_open_feature(context: &Value) -> Option<Value> {
    let mut fields = json!(Context::deserialize(context).ok()?);
    let members = match fields["kind"] == "multi" {
        true => fields.as_object_mut()?.values_mut().collect(),
        false => vec![&mut fields],
    };
    for member in members.into_iter().filter_map(Value::as_object_mut) {
        let key = member.remove("key").filter(|key| key != "")?;
        let is_taken = member.insert("targetingKey".into(), key).is_some();
        if is_taken || member.contains_key("privateAttributes") {
            return None;
        }
    }
    Some(fields)
}

/// Returns how many cases were compared.
fn compare_with(vectors: &Path) -> usize {
    let mock = service();
    let relay = Relay::of(&mock, "");
    let mut compared = 0;
    for line in fs::read_to_string(vectors).unwrap().lines() {
        let Vector { name, data, cases } = serde_json::from_str(line).unwrap();
        mock.set_data(data);
        relay.catch_up_with(&mock);
        for case in cases {
            let (expected, error) = (&case["expect"], &case["expect"]["reason"]["errorKind"]);
            // The caller checks the type, and not the relay.
            let Some(context) = as_open_feature(&case["context"]).filter(|_| error != "WRONG_TYPE")
            else {
                continue;
            };
            let answer = relay
                .evaluate(case["flagKey"].as_str().unwrap(), context)
                .json();
            let value = answer.get("value").unwrap_or(&case["default"]);
            let as_asked = match (value.as_f64(), case["valueType"].as_str()) {
                (Some(number), Some("int")) => expected["value"].as_f64() == Some(number.trunc()),
                (Some(number), _) => expected["value"].as_f64() == Some(number),
                (None, _) => *value == expected["value"],
            };
            let variant = answer["variant"].as_str().and_then(|it| it.parse().ok());
            assert!(
                as_asked
                    && variant == expected["variationIndex"].as_u64()
                    && answer["errorCode"].is_null() == error.is_null(),
                "{name}: {case} gave {answer}"
            );
            compared += 1;
        }
    }
    println!("compared {compared} cases of {}", vectors.display());
    compared
}

#[test]
fn the_evaluation_vectors_give_the_same_values() {
    assert!(compare_with(Path::new("../sdk/tests/vectors/awkward.jsonl")) > 2000);
}

#[test]
#[ignore = "set FLAGKEEL_VECTORS to a file of vectors"]
fn other_evaluation_vectors_give_the_same_values() {
    assert!(compare_with(Path::new(&std::env::var_os("FLAGKEEL_VECTORS").unwrap())) > 0);
}
