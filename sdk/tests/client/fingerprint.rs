//! Whether processes can tell that they hold the same flags.

use flagkeel::sources::{Fdv1Polling, Fdv1Streaming, ItemKind, Polling, Streaming};
use flagkeel::stores::PersistentStore;
use flagkeel::testing::TestFlags;
use flagkeel::{Client, DataSystem, Events};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use crate::cache::{from_cache_alone, take_down};
use crate::fixed_store::FixedStore;
use crate::support::{KEY, builder, number, ready, wait_until};

fn flag() -> Value {
    let clause = json!({"attribute": "plan", "op": "in", "values": ["pro", "team"]});
    let shares = json!([{"variation": 0, "weight": 40_000}, {"variation": 1, "weight": 60_000}]);
    json!({
        "version": 1, "on": true, "salt": "s", "offVariation": 0, "clientSide": true, "novel": 1,
        "variations": [{"a": 1, "b": "é"}, {"list": [1, 2], "none": false}],
        "rules": [{"id": "r", "clauses": [clause], "variation": 1}],
        "fallthrough": {"rollout": {"variations": shares}},
    })
}

/// The same flag, as an SDK writes it that decodes it first.
const REWRITTEN: &str = r#"{
    "key": "f", "prerequisites": [], "targets": [], "contextTargets": null, "on": true,
    "fallthrough": {"variation": null, "rollout": {"kind": "rollout", "variations": [
        {"weight": 40000, "variation": 0, "untracked": false}, {"weight": 6e4, "variation": 1}]}},
    "rules": [{"variation": 1, "id": "r", "trackEvents": false, "clauses": [
        {"negate": false, "values": ["team", "pro"], "op": "in", "attribute": "plan"}]}],
    "offVariation": 0, "variations": [{"b": "\u00e9", "a": 1.0}, {"none": false, "list": [1, 2]}],
    "clientSideAvailability": {"usingEnvironmentId": true}, "salt": "s", "version": 1, "deleted": false
}"#;

fn service() -> MockService {
    let org = json!({"contextKind": "org", "values": ["o"], "variation": 0});
    let segment = json!({"version": 1, "included": ["a", "b"], "includedContexts": [org]});
    MockService::with_data(Data::new().flag("f", flag()).segment("s", segment))
}

fn summary(client: &Client) -> (String, usize) {
    let status = client.status();
    (status.fingerprint().unwrap(), status.flag_count())
}

#[test]
fn equal_flags_have_one_fingerprint_by_every_route_and_in_every_release() {
    let expected = ("1c35eb4c5ee58f6b".to_owned(), 1);
    let (mock, folder) = (service(), tempfile::tempdir().unwrap());
    let path = folder.path().join("flags.cache");
    let alone = DataSystem::custom;
    for sources in [
        alone().synchronizer(Fdv1Polling::new()),
        alone().synchronizer(Fdv1Streaming::new()),
        alone().synchronizer(Polling::new()),
        alone().synchronizer(Streaming::new()),
    ] {
        let client = ready(builder(&mock).data_system(sources).cache_file(&path));
        assert_eq!(summary(&client), expected);
        client.close_blocking().unwrap();
        assert_eq!(summary(&from_cache_alone(KEY, &path)), expected);
    }

    let segment = r#"{"key": "s", "version": 1, "included": ["b", "a"], "excluded": [], "salt": "",
        "includedContexts": [{"values": ["o"], "contextKind": "org"}], "generation": null}"#;
    let store = FixedStore::default()
        .with(ItemKind::Flag, "f", REWRITTEN)
        .with(ItemKind::Flag, "gone", r#"{"version": 8, "deleted": true}"#)
        .with(ItemKind::Segment, "s", segment);
    let builder = Client::builder(KEY)
        .data_system(alone())
        .events(Events::off());
    let client = ready(builder.store(PersistentStore::read_only(store)));
    wait_until("a full set", || client.status().fingerprint().is_some());
    assert_eq!(summary(&client), expected);
}

#[test]
fn a_fingerprint_that_followed_changes_equals_one_that_is_worked_out_afresh() {
    let mock = service();
    let client = ready(builder(&mock));
    let first = client.status();
    let mut seen = vec![summary(&client)];
    let changes: [&dyn Fn(); 4] = [
        &|| mock.set_value("limit", 1),
        &|| mock.set_value("limit", 2),
        &|| mock.delete_segment("s"),
        &|| mock.delete_flag("f"),
    ];
    for change in changes {
        change();
        let afresh = summary(&ready(builder(&mock)));
        wait_until("the change", || summary(&client) == afresh);
        assert!(seen.iter().all(|earlier| earlier.0 != afresh.0));
        seen.push(afresh);
    }
    assert_eq!(first.fingerprint().as_ref(), Some(&seen[0].0));
    assert_eq!(Vec::from_iter(seen.iter().map(|it| it.1)), [1, 2, 2, 2, 1]);
}

#[test]
fn whatever_can_change_a_value_changes_the_fingerprint_though_the_version_stays() {
    for (pointer, value) in [
        ("/on", json!(false)),
        ("/salt", json!("t")),
        ("/offVariation", Value::Null),
        ("/variations/0/a", json!("1")),
        ("/variations/1/list", json!([2, 1])),
        ("/variations/1/none", Value::Null),
        ("/rules/0/variation", json!(0)),
        ("/rules/0/clauses/0/values/1", json!("free")),
        ("/fallthrough/rollout/variations/0/weight", json!(40_001)),
    ] {
        let mut changed = flag();
        *changed.pointer_mut(pointer).unwrap() = value;
        assert_ne!(of_flag(&changed), of_flag(&flag()), "{pointer}");
    }
    assert_eq!(of_flag(&flag()), of_flag(&flag()));
}

#[test]
fn overrides_are_listed_beside_the_fingerprint_and_do_not_change_it() {
    let mock = service();
    let client = ready(builder(&mock));
    let (fingerprint, _) = summary(&client);
    take_down(&mock);
    let empty = builder(&mock).start().unwrap();
    for (client, fingerprint, count) in [(client, Some(fingerprint), 1), (empty, None, 0)] {
        ["z", "f"]
            .into_iter()
            .for_each(|key| client.set_override(key, 3));
        assert_eq!(number(&client, "f"), 3);
        let status = json!(client.status());
        assert_eq!(
            json!([
                status["fingerprint"],
                status["flagCount"],
                status["overrides"]
            ]),
            json!([fingerprint, count, ["f", "z"]])
        );
    }
}

fn of_flag(flag: &Value) -> String {
    summary(&TestFlags::new().set_flag("f", flag).client()).0
}

/// A flag with a clause on this attribute, and one with a rollout by it.
fn reading(kind: Option<&str>, attribute: &str) -> [Value; 2] {
    let clause = json!({"contextKind": kind, "attribute": attribute, "op": "in", "values": [1]});
    let rollout = json!({"contextKind": kind, "bucketBy": attribute, "variations": []});
    [
        json!({"version": 1, "rules": [{"clauses": [clause]}]}),
        json!({"version": 1, "fallthrough": {"rollout": rollout}}),
    ]
}

#[test]
fn a_path_and_a_name_that_looks_like_one_have_different_fingerprints() {
    let of = |kind, attribute| reading(kind, attribute).map(|flag| of_flag(&flag));
    let (path, name) = (of(Some("user"), "/a/b"), of(None, "/a/b"));
    assert!(path[0] != name[0] && path[1] != name[1]);
    assert_eq!(name, of(Some("user"), "/~1a~1b"));
    assert_eq!(of(None, "a/b"), of(Some("user"), "a/b"));
}

#[test]
fn paths_have_the_same_fingerprints_in_every_release() {
    let flags = reading(Some("user"), "/a/b").map(|flag| of_flag(&flag));
    let segment = json!({"version": 1, "rules": [{"bucketBy": "/a/b", "weight": 1}]});
    let segment = summary(&TestFlags::new().set_segment("s", &segment).client()).0;
    assert_eq!(
        [&*flags[0], &flags[1], &segment],
        ["6dacd99249e002b9", "147a84ba07493dce", "f9d1c5896effec4a"]
    );
}

#[test]
fn the_json_of_a_large_set_gets_its_fingerprint_with_or_without_a_background() {
    let keys = || (0..1000).map(|n| format!("f{n}"));
    let in_json = |client: &Client| json!(client.status())["fingerprint"].clone();
    let mock = MockService::with_data(keys().fold(Data::new(), |it, key| it.flag(&key, flag())));
    let running = ready(builder(&mock));
    wait_until("the fingerprint", || in_json(&running).is_string());
    let expected = in_json(&running);
    assert_eq!(
        expected,
        json!(ready(builder(&mock)).status().fingerprint())
    );

    let closed = ready(builder(&mock));
    closed.close_blocking().unwrap();
    assert_eq!(in_json(&closed), expected);
    let test_flags = TestFlags::new();
    keys().for_each(|key| _ = test_flags.set_flag(&key, &flag()));
    assert!(in_json(&test_flags.client()).is_string());
}
