//! A saved `/sdk/latest-all` as a flag file, with the clutter that a service's flags gather.

use std::fs;

use flagkeel::sources::{Files, Finding};
use flagkeel::{AllFlagsOptions, Client, Context};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{builder, ready};

fn flag(members: Value) -> Value {
    let mut flag = json!({
        "on": true, "variations": [false, true], "offVariation": 0, "fallthrough": {"variation": 0},
    });
    for (name, value) in members.as_object().unwrap() {
        flag[name] = value.clone();
    }
    flag
}

fn with_clause(clause: Value) -> Value {
    flag(json!({"rules": [{"variation": 1, "clauses": [clause]}]}))
}

/// Each item has one part that can never match.
fn cluttered() -> Value {
    let mut flags = json!({
        "no-kind": with_clause(json!({"contextKind": "a b", "attribute": "key", "op": "in", "values": ["u"]})),
        "no-prerequisite": flag(json!({"prerequisites": [{"key": "gone", "variation": 0}]})),
        "no-variation": flag(json!({"prerequisites": [{"key": "no-kind", "variation": 7}]})),
        "target-twice": flag(json!({"targets": [
            {"variation": 1, "values": ["u"]}, {"variation": 0, "values": ["u"]},
        ]})),
        "target-untried": flag(json!({
            "targets": [{"variation": 1, "values": ["u"]}],
            "contextTargets": [{"contextKind": "org", "variation": 1, "values": ["acme"]}],
        })),
    });
    let clauses = [
        ("email", "matches", json!("*@example.com")),
        ("app", "semVerEqual", json!("v2.1")),
        ("joined", "after", json!("2020-01-31")),
        ("key", "in", json!(17)),
        ("key", "lessThan", json!(17)),
        ("age", "lessThan", json!("65")),
        ("/a/b", "in", json!(1)),
        ("", "segmentMatch", json!("gone")),
    ];
    for (n, (attribute, op, value)) in clauses.into_iter().enumerate() {
        for negate in [false, true] {
            let clause =
                json!({"attribute": attribute, "op": op, "values": [value], "negate": negate});
            flags[format!("clause-{n}-{negate}")] = with_clause(clause);
        }
    }
    let segments = json!({
        "both": {"included": ["u"], "excluded": ["u"]},
        "big": {"unbounded": true},
        "big-with-list": {"unbounded": true, "generation": 1, "included": ["u"]},
    });
    json!({"flags": flags, "segments": segments})
}

fn items(file: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    let sections = file.as_object_mut().unwrap().values_mut();
    sections.flat_map(|section| section.as_object_mut().unwrap())
}

fn as_the_service_writes(mut file: Value) -> Value {
    for (key, item) in items(&mut file) {
        (item["key"], item["version"]) = (json!(key), json!(7));
        item["salt"] = json!("");
    }
    file
}

fn check(file: &Value) -> Vec<Finding> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("flags.json");
    fs::write(&path, file.to_string()).unwrap();
    Files::new(path).check().unwrap()
}

#[test]
fn what_only_fails_to_match_is_an_error_if_typed_and_a_warning_if_the_service_wrote_it() {
    let levels = |file| Vec::from_iter(check(&file).iter().map(Finding::is_error));
    let count = items(&mut cluttered()).count();
    let saved = as_the_service_writes(cluttered());
    assert_eq!(levels(saved), vec![false; count]);
    // A flag with a mistake of its own is not counted against those that need it.
    assert_eq!(levels(cluttered()), vec![true; count - 1]);
}

#[test]
fn the_saved_flags_give_what_the_service_gives() {
    let saved = as_the_service_writes(cluttered());
    let flags = saved["flags"].as_object().unwrap().iter();
    let data = flags.fold(Data::new(), |data, (key, flag)| {
        data.flag(key, flag.clone())
    });
    let mock = MockService::with_data(data);
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("flags.json");
    fs::write(&path, saved.to_string()).unwrap();

    let user = json!({
        "kind": "user", "key": "u", "email": "a@example.com", "app": "2.1.0", "age": 30,
        "joined": "2025-01-01T00:00:00Z", "a": {"b": 1},
    });
    let user: Context = serde_json::from_value(user).unwrap();
    let [served, read] = [ready(builder(&mock)), Client::from_file(path).unwrap()].map(|client| {
        let all = client.all_flags(&user, AllFlagsOptions::new());
        Vec::from_iter(
            all.iter()
                .map(|(key, value)| (key.to_owned(), value.clone())),
        )
    });
    assert_eq!(served.len(), 21);
    assert!(read.iter().all(|(_, value)| value.is_boolean()), "{read:?}");
    assert!(served.iter().all(|flag| read.contains(flag)), "{read:?}");
}

#[test]
fn an_edit_that_leaves_a_saved_flag_malformed_is_still_refused() {
    let shares = json!([{"variation": 0, "weight": 25}, {"variation": 1, "weight": 75}]);
    for broken in [
        flag(json!({"offVariation": 2})),
        flag(json!({"fallthrough": {"rollout": {"variations": shares}}})),
        flag(json!({"prerequisites": [{"key": "cart", "variation": 0}]})),
        with_clause(json!({"attribute": "plan", "op": "eq", "values": ["pro"]})),
        with_clause(json!({"contextKind": "user", "attribute": "//", "op": "in", "values": [1]})),
    ] {
        let findings = check(&as_the_service_writes(json!({"flags": {"cart": broken}})));
        assert!(findings.iter().any(Finding::is_error), "{broken}");
    }
}

#[test]
fn a_typed_flag_beside_saved_ones_stays_strict() {
    let mut file = as_the_service_writes(cluttered());
    file["flags"]["mine"] = with_clause(json!({"op": "segmentMatch", "values": ["gone"]}));
    let findings = check(&file);
    let errors = findings.iter().filter(|finding| finding.is_error());
    assert_eq!(
        Vec::from_iter(errors.map(|it| it.item().unwrap().1)),
        ["mine"]
    );
}

#[test]
fn notes_that_only_resemble_flagkeels_own_refuse_nothing() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("flags.yaml");
    let flag = "key: a, version: 1, on: false, offVariation: 0, variations: [7], salt: s";
    let notes = "expiry: soon, expired: false, x-default: no";
    fs::write(&path, format!("flags: {{a: {{{flag}, {notes}}}}}")).unwrap();
    assert_eq!(
        crate::support::number(&Client::from_file(path).unwrap(), "a"),
        7
    );
}
