//! What OFREP's providers need of a result, and of the path that they ask at.

use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use super::{Relay, service, wait_until};
use crate::support::Folder;

const ALL_FLAGS: &str = "/ofrep/v1/evaluate/flags";
const REQUEST: &str = r#"{"context": {"targetingKey": "u-17"}}"#;

fn all_results(relay: &Relay) -> Vec<Value> {
    serde_json::from_value(relay.post(ALL_FLAGS, REQUEST).json()["flags"].take()).unwrap()
}

/// One flag's result, which must be the same in bulk.
#[track_caller]
fn result(relay: &Relay, key: &str) -> Value {
    let result = relay.post(&format!("{ALL_FLAGS}/{key}"), REQUEST).json();
    assert!(all_results(relay).contains(&result), "{result}");
    result
}

/// `Value` tells `1` from `1.0`.
#[track_caller]
fn assert_values(relay: &Relay, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&result(relay, key)["value"], value, "{key}");
    }
}

fn first_of(variations: Value) -> Value {
    json!({"on": true, "variations": variations, "fallthrough": {"variation": 0}})
}

fn overridden(mock: &MockService, folder: &Folder, name: &str, text: &str) -> Relay {
    let path = folder.save(name, text).path(name);
    Relay::of(mock, &format!("overrides_file = '{}'", path.display()))
}

#[test]
fn a_number_is_a_float_if_any_of_its_flags_variations_was_written_as_one() {
    let flags = [
        ("written", json!([1.0, 2.0])),
        ("beside", json!([-1, 0.5])),
        ("fraction", json!([0.5, 1])),
        ("large", json!([1e18])),
        ("whole", json!([1, 2])),
        ("beside-text", json!([1, "1.5e", true, [0.5]])),
        ("text", json!(["a", 0.5])),
    ];
    let add = |data: Data, (key, variations)| data.flag(key, first_of(variations));
    let mock = MockService::with_data(flags.into_iter().fold(Data::new(), add));
    let relay = Relay::of(&mock, "");
    let expected = json!({
        "written": 1.0, "beside": -1.0, "fraction": 0.5, "large": 1e18, "whole": 1,
        "beside-text": 1, "text": "a",
    });
    assert_values(&relay, expected);

    mock.upsert_flag("whole", first_of(json!([1, 2.5])));
    mock.upsert_flag("written", first_of(json!([1, 2])));
    relay.catch_up_with(&mock);
    assert_values(&relay, json!({"whole": 1.0, "written": 1}));
}

#[test]
fn floats_stay_floats_in_flag_files_and_overrides() {
    let yaml = "flagValues:\n  a: 1.0\n  b: 1\n  c: 1e3\n  share: 0\n\
        flags:\n  d: {on: true, variations: [1, 2.0], fallthrough: {variation: 0}}";
    let json = r#"{"flagValues": {"a": 1.0, "b": 1, "c": 1E3, "share": 0},
        "flags": {"d": {"on": true, "variations": [1, 2.0], "fallthrough": {"variation": 0}}}}"#;
    let mock = MockService::with_data(Data::new().value("share", 0.5).value("b", 7));
    for (name, text) in [("flags.yaml", yaml), ("flags.json", json)] {
        let folder = Folder::new();
        let mut expected = json!({"a": 1.0, "b": 1, "c": 1000.0, "d": 1.0, "share": 0});
        let arguments = format!("relay --flags {name}");
        let relay = Relay::spawn(&mut folder.save(name, text).command(&arguments));
        assert_values(&relay, expected.clone());

        // Callers go on reading an overridden flag as the float that it was.
        expected["share"] = json!(0.0);
        assert_values(&overridden(&mock, &folder, name, text), expected);
    }
}

#[test]
fn an_override_is_disabled_only_if_it_has_no_value() {
    let (mock, folder) = (service(), Folder::new());
    let text = r#"{"flags": {
        "limit": {"on": false, "variations": [5], "offVariation": 0, "fallthrough": {"variation": 0}},
        "banner": {"on": false, "variations": ["a"], "offVariation": null, "fallthrough": {"variation": 0}}
    }}"#;
    let relay = overridden(&mock, &folder, "overrides.json", text);
    for (key, value, reason) in [
        ("limit", Some(&json!(5)), "STATIC"),
        ("banner", None, "DISABLED"),
    ] {
        let result = result(&relay, key);
        assert_eq!(
            (result.get("value"), &result["reason"]),
            (value, &json!(reason))
        );
    }
}

fn service_with_a_big_segment() -> MockService {
    let mut member = first_of(json!([false, true]));
    let clause = json!({"attribute": "", "op": "segmentMatch", "values": ["big"]});
    member["rules"] = json!([{"variation": 1, "clauses": [clause]}]);
    let mut dependent = first_of(json!([true]));
    dependent["prerequisites"] = json!([{"key": "member", "variation": 1}]);
    let data = Data::new().segment("big", json!({"unbounded": true, "generation": 1}));
    MockService::with_data(
        data.flag("member", member)
            .flag("dependent", dependent)
            .value("limit", 1),
    )
}

#[track_caller]
fn assert_big_segments_status(relay: &Relay, expected: &str) {
    let status = |key| {
        result(relay, key)["metadata"]
            .get("bigSegmentsStatus")
            .cloned()
    };
    assert_eq!(
        ["member", "dependent", "limit"].map(status),
        [Some(expected.into()), Some(expected.into()), None]
    );
}

#[test]
fn a_result_says_that_a_big_segment_has_no_store() {
    let mock = service_with_a_big_segment();
    assert_big_segments_status(&Relay::of(&mock, ""), "NOT_CONFIGURED");
}

#[cfg(feature = "redis")]
#[test]
fn a_result_says_that_a_big_segment_cannot_be_read() {
    let mock = service_with_a_big_segment();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let store = format!(
        "big_segments.redis.url = 'redis://{}'",
        silent.local_addr().unwrap()
    );
    assert_big_segments_status(&Relay::of(&mock, &store), "STORE_ERROR");
}

#[test]
fn a_bulk_answer_is_sorted_by_key_as_flags_come_and_go() {
    let mut keys = Vec::from_iter((0..200).map(|number| format!("flag-{number}")));
    let add = |data: Data, key: &String| data.value(key, true);
    let mock = MockService::with_data(keys.iter().fold(Data::new(), add));
    let folder = Folder::new();
    let relay = overridden(
        &mock,
        &folder,
        "overrides.yaml",
        "flagValues: {flag-150: false}",
    );
    for new in ["a", "z", "flag-1000", "last"] {
        keys.sort();
        let results = all_results(&relay);
        assert_eq!(
            Vec::from_iter(results.iter().map(|it| it["key"].as_str().unwrap())),
            keys
        );
        mock.delete_flag(&std::mem::replace(&mut keys[10], new.into()));
        mock.set_value(new, true);
        let is_there = || relay.post(&format!("{ALL_FLAGS}/{new}"), REQUEST).status == 200;
        wait_until("the new flag", is_there);
    }
    let empty = MockService::with_data(Data::new());
    assert!(all_results(&Relay::of(&empty, "")).is_empty());
}

#[test]
fn slashes_around_a_route_do_not_count_and_those_of_a_key_do() {
    let keys = ["a", "a/", "/a", "a//b", "/"];
    let add = |data: Data, key| data.value(key, key);
    let mock = MockService::with_data(keys.into_iter().fold(Data::new(), add));
    let relay = Relay::of(&mock, "");
    for base in ["", "/", "//"] {
        for key in keys {
            let answer = relay.post(&format!("{base}{ALL_FLAGS}/{key}"), REQUEST);
            assert_eq!(answer.json()["value"], key);
        }
        assert_eq!(
            relay.post(&format!("{base}{ALL_FLAGS}"), REQUEST).status,
            200
        );
        // This is how a provider asks for a flag whose key is empty.
        let no_key = relay.post(&format!("{base}{ALL_FLAGS}/"), REQUEST);
        assert_eq!(no_key.json()["errorCode"], "FLAG_NOT_FOUND");
        for end in ["", "/"] {
            assert_eq!(relay.post(&format!("{base}/bulk{end}"), "[{}]").status, 202);
            for route in ["ready", "status", "metrics", "sdk/poll", "sdk/latest-all"] {
                assert_eq!(relay.get(&format!("{base}/{route}{end}")).status, 200);
            }
            relay.stream(&format!("{base}/sdk/stream{end}")).transfer();
        }
    }
}
