//! Local overrides, and test flags.

use std::fs;
use std::time::Duration;

use flagkeel::sources::{ChangeSet, ItemKind};
use flagkeel::testing::TestFlags;
use flagkeel::{AllFlagsOptions, Context, CustomEvent, EvalError, Events, State};
use futures_util::FutureExt;
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use crate::support::{builder, number, ready, user, wait_until};

#[test]
fn an_override_outlasts_updates_and_the_detail_tells_of_it() {
    let mock = MockService::with_data(Data::new().value("limit", 1).value("other", 1));
    let client = ready(builder(&mock));
    let mut watch = client.watch_variation("limit", user(), 0);

    client.set_override("limit", 9);
    let detail = client.variation_detail("limit", &user(), 0);
    assert_eq!(
        (
            detail.value,
            detail.is_override,
            detail.variation_index,
            detail.flag_version
        ),
        (9, true, Some(0), None)
    );
    assert_eq!(pollster::block_on(watch.changed()).unwrap().new, 9);

    mock.set_value("limit", 2);
    mock.set_value("other", 2);
    wait_until("the updates", || number(&client, "other") == 2);
    let all = client.all_flags(&user(), AllFlagsOptions::new());
    assert_eq!(
        (all.iter().count(), all.get("limit").unwrap().value),
        (2, &json!(9))
    );

    client.clear_override("limit");
    let detail = client.variation_detail("limit", &user(), 0);
    assert_eq!((detail.value, detail.is_override), (2, false));
    assert_eq!(pollster::block_on(watch.changed()).unwrap().new, 2);
}

#[test]
fn dependants_follow_an_overridden_prerequisite_by_value_and_it_is_only_summarized() {
    let gate = json!({"on": true, "variations": [false, true], "fallthrough": {"variation": 1}, "trackEvents": true});
    let gated = json!({
        "on": true, "variations": [0, 1], "offVariation": 0, "fallthrough": {"variation": 1},
        "prerequisites": [{"key": "gate", "variation": 1}],
    });
    let mock = MockService::with_data(Data::new().flag("gate", gate).flag("gated", gated));
    let client = ready(builder(&mock).events(until_close()));
    let mut changes = client.flag_changes();

    client.set_override("gate", false);
    assert_eq!(number(&client, "gated"), 0);
    client.set_override("gate", true);
    assert_eq!(number(&client, "gated"), 1);
    assert!(client.variation("gate", &user(), false));

    client.close_blocking().unwrap();
    let mut changed: Vec<_> =
        std::iter::from_fn(|| pollster::block_on(changes.changed())).collect();
    changed.sort();
    assert_eq!(changed, ["gate", "gated"]);
    assert!(mock.events_of_kind("feature").is_empty());
    assert_eq!(counters(&mock, "gate"), [(true, 3)]);
}

#[test]
fn an_overridden_prerequisite_with_no_values_beneath_counts_by_its_own_positions() {
    let gated = |variation| {
        json!({
            "on": true, "variations": [0, 1], "offVariation": 0, "fallthrough": {"variation": 1},
            "prerequisites": [{"key": "gate", "variation": variation}],
        })
    };
    for beneath in [
        None,
        Some(json!({"deleted": true, "variations": [false, true]})),
        Some(json!({"on": false, "variations": []})),
        Some(json!({"on": "undecodable"})),
    ] {
        let flags = TestFlags::new();
        flags
            .set_flag("met", &gated(0))
            .set_flag("unmet", &gated(1));
        if let Some(gate) = &beneath {
            let mut changes = ChangeSet::partial();
            changes.put(ItemKind::Flag, "gate", gate);
            flags.apply(changes);
        }
        let client = flags.client();
        client.set_override("gate", true);
        let values = ["met", "unmet"].map(|key| number(&client, key));
        assert_eq!(values, [1, 0], "{beneath:?}");
    }
}

/// A flag that gives 1 in an experiment, and asks for every kind of event.
fn experiment(prerequisites: &[&str], segments: &[&str]) -> Value {
    let needs = |key| json!({"key": key, "variation": 1});
    let shuts_out =
        |key| json!({"variation": 0, "clauses": [{"op": "segmentMatch", "values": [key]}]});
    json!({
        "on": true, "variations": [0, 1], "offVariation": 0, "salt": "s",
        "prerequisites": Vec::from_iter(prerequisites.iter().map(needs)),
        "rules": Vec::from_iter(segments.iter().map(shuts_out)),
        "fallthrough": {"rollout": {"kind": "experiment", "variations": [{"variation": 1, "weight": 100_000}]}},
        "trackEvents": true, "debugEventsUntilDate": 99_999_999_999_999_u64,
    })
}

fn keys_of(mock: &MockService, kind: &str) -> Vec<Value> {
    let events = mock.events_of_kind(kind);
    events.iter().map(|event| event["key"].clone()).collect()
}

/// Whether each of a flag's counters is marked, and its count.
fn counters(mock: &MockService, key: &str) -> Vec<(bool, u64)> {
    let [summary] = &mock.events_of_kind("summary")[..] else {
        panic!("{:?}", mock.events())
    };
    let counters = summary["features"][key]["counters"].as_array().unwrap();
    let read = |it: &Value| {
        (
            it["overrideAffected"] == true,
            it["count"].as_u64().unwrap(),
        )
    };
    counters.iter().map(read).collect()
}

fn until_close() -> Events {
    Events::new().flush_interval(Duration::from_secs(3600))
}

#[test]
fn a_read_that_an_overridden_prerequisite_affects_is_only_summarized() {
    let data = Data::new()
        .flag("gate", experiment(&[], &[]))
        .flag("middle", experiment(&["gate"], &[]))
        .flag("aside", experiment(&[], &[]))
        .flag("top", experiment(&["middle", "aside"], &[]));
    let mock = MockService::with_data(data);
    let client = ready(builder(&mock).events(until_close()));
    client.set_override("gate", 1);

    let detail = client.variation_detail("top", &user(), -1);
    assert_eq!((detail.value, detail.is_override), (1, false));
    let reason = json!({"kind": "FALLTHROUGH", "overrideAffected": true});
    assert_eq!(json!(detail.reason), reason);
    assert_eq!(json!(client.explain("top", &user()))["reason"], reason);
    // A browser sends events by what this says.
    let all = json!(client.all_flags(&user(), AllFlagsOptions::new()));
    for key in ["gate", "middle", "aside", "top"] {
        for member in ["trackEvents", "trackReason", "debugEventsUntilDate"] {
            let is_asked_for = !all["$flagsState"][key][member].is_null();
            assert_eq!(is_asked_for, key == "aside", "{key} {member}");
        }
    }

    client.clear_override("gate");
    assert_eq!(number(&client, "middle"), 1);
    client.close_blocking().unwrap();
    for kind in ["feature", "debug"] {
        assert_eq!(keys_of(&mock, kind), ["aside", "gate", "middle"]);
    }
    assert_eq!(counters(&mock, "top"), [(true, 1)]);
    assert_eq!(counters(&mock, "middle"), [(false, 1), (true, 1)]);
    assert_eq!(counters(&mock, "aside"), [(false, 1)]);
}

#[test]
fn a_segment_can_be_overridden_and_the_reads_that_reach_it_are_only_summarized() {
    let within = |key| json!({"rules": [{"clauses": [{"op": "segmentMatch", "values": [key]}]}]});
    let data = Data::new()
        .segment("blocked", json!({"included": ["u-17"]}))
        .segment("late", json!({}))
        .segment("outer", within("blocked"))
        .flag("direct", experiment(&[], &["blocked"]))
        .flag("nested", experiment(&[], &["outer"]))
        .flag("blocked", experiment(&[], &[]));
    let mock = MockService::with_data(data);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("overrides.json");
    let file = json!({"segments": {"blocked": within("late")}});
    fs::write(&path, file.to_string()).unwrap();
    let client = ready(builder(&mock).overrides_file(&path).events(until_close()));

    let status = client.status();
    assert_eq!(
        (status.overrides(), status.segment_overrides()),
        (vec![], vec!["blocked"])
    );
    assert_eq!(
        client.segment_override_definitions()["blocked"]["rules"],
        within("late")["rules"]
    );

    let all = client.all_flags(&user(), AllFlagsOptions::new());
    for key in ["direct", "nested", "blocked"] {
        let detail = client.variation_detail(key, &user(), json!(-1));
        assert_eq!((&detail.value, detail.is_override), (&json!(1), false));
        assert_eq!(detail.reason.in_experiment(), key == "blocked");
        assert_eq!(all.get(key).unwrap().reason, detail.reason);
        let explanation = client.explain(key, &user()).to_string();
        assert_eq!(explanation.contains("override"), key != "blocked");
    }
    client.flush_blocking().unwrap();
    assert_eq!(keys_of(&mock, "feature"), ["blocked"]);
    assert_eq!(counters(&mock, "nested"), [(true, 1)]);

    let mut watch = client.watch_variation("nested", user(), -1);
    let mut wait_for = |value| {
        wait_until("the watch", || {
            let change = watch.changed().now_or_never().flatten();
            change.is_some_and(|change| change.new == value)
        });
    };
    // Only the override refers to this segment.
    mock.upsert_segment("late", json!({"included": ["u-17"]}));
    wait_for(0);
    mock.upsert_segment("late", json!({}));
    wait_for(1);
    fs::remove_file(&path).unwrap();
    wait_for(0);
}

#[test]
fn an_offline_client_contacts_nobody_and_gives_defaults_or_overrides() {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let client = ready(builder(&mock).events(Events::new()).offline(true));
    assert_eq!(
        client.variation_detail("limit", &user(), 0).reason.error(),
        Some(EvalError::ClientNotReady)
    );
    client.set_override("limit", 9);
    assert_eq!(number(&client, "limit"), 9);
    client.close_blocking().unwrap();
    assert!(mock.all_requests().is_empty());
}

#[test]
fn the_file_overrides_while_it_exists_and_code_outranks_it() {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("overrides.json");
    let client = ready(builder(&mock).overrides_file(&path));
    assert_eq!(number(&client, "limit"), 1);

    fs::write(&path, r#"{"flagValues": {"limit": 5}}"#).unwrap();
    wait_until("the file's override", || number(&client, "limit") == 5);
    client.set_override("limit", 9);
    assert_eq!(number(&client, "limit"), 9);
    client.clear_override("limit");

    fs::write(&path, r#"{"flagValues": {"limit": }}"#).unwrap();
    wait_until("the error", || {
        client
            .status()
            .last_error()
            .is_some_and(|last| &*last.source == "overrides")
    });
    assert_eq!(
        (number(&client, "limit"), client.status().state()),
        (5, State::Valid)
    );
    let refusal = builder(&mock)
        .overrides_file(&path)
        .start()
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("`overrides_file`") && refusal.contains("line 1"),
        "{refusal}"
    );

    fs::remove_file(&path).unwrap();
    wait_until("the service's value", || number(&client, "limit") == 1);
}

#[test]
fn the_first_of_several_files_wins_and_a_bad_one_holds_up_no_other() {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let folder = tempfile::tempdir().unwrap();
    let [host, fleet] = ["host", "fleet.yaml"].map(|name| folder.path().join(name));
    fs::write(&host, r#"{"flagValues": {"limit": 5}}"#).unwrap();
    fs::write(&fleet, "flagValues: {limit: 6, other: 6}").unwrap();
    let client = ready(builder(&mock).overrides_files([&host, &fleet]));
    assert_eq!((number(&client, "limit"), number(&client, "other")), (5, 6));

    fs::write(&host, "{").unwrap();
    fs::write(&fleet, "flagValues: {limit: 7, other: 7}").unwrap();
    wait_until("the good file", || number(&client, "other") == 7);
    assert_eq!(number(&client, "limit"), 5);
    fs::remove_file(&host).unwrap();
    wait_until("the second file", || number(&client, "limit") == 7);
}

#[test]
fn a_file_with_every_line_commented_out_overrides_nothing() {
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let folder = tempfile::tempdir().unwrap();
    for (name, mark) in [("overrides.yaml", "#"), ("overrides.json", "//")] {
        let (path, line) = (folder.path().join(name), r#"{"flagValues": {"limit": 5}}"#);
        let commented = format!("{mark} {line}\n");
        fs::write(&path, &commented).unwrap();
        let client = ready(builder(&mock).overrides_file(&path));
        assert_eq!(number(&client, "limit"), 1);

        fs::write(&path, line).unwrap();
        wait_until("the override", || number(&client, "limit") == 5);
        fs::write(&path, &commented).unwrap();
        wait_until("the service's value", || number(&client, "limit") == 1);
    }
}

#[test]
fn the_file_may_refer_to_the_services_items_but_is_otherwise_as_strict() {
    let gate = json!({"on": true, "variations": [false, true], "fallthrough": {"variation": 1}});
    let beta = json!({"included": ["u-17"]});
    let mock = MockService::with_data(Data::new().flag("gate", gate).segment("beta", beta));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("overrides.yaml");
    let text = "\
flagValues: {gate: true}
flags:
  limit:
    on: true
    variations: [1, 2]
    offVariation: 0
    fallthrough: {variation: 0}
    prerequisites: [{key: gate, variation: 1}]
    rules: [{variation: 1, clauses: [{op: segmentMatch, values: [beta]}]}]
";
    fs::write(&path, text).unwrap();
    let client = ready(builder(&mock).overrides_file(&path));
    let mut watch = client.watch_variation("limit", user(), 0);
    assert_eq!(*watch.current(), 2);
    mock.upsert_segment("beta", json!({"included": []}));
    wait_until("the watch to hear of the segment", || {
        let change = watch.changed().now_or_never().flatten();
        change.is_some_and(|change| change.new == 1)
    });

    for (text, cause) in [
        (text.replace("clauses", "conditions"), "line 9"),
        (text.replace("key: gate", "key: limit"), "cycle"),
        (
            format!("{text}segments: {{beta: {{include: []}}}}"),
            "line 10",
        ),
        (String::new(), "it is empty"),
    ] {
        fs::write(&path, text).unwrap();
        let refusal = builder(&mock).overrides_file(&path).start().unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

#[test]
fn test_flags_are_seen_on_the_next_line() {
    let flags = TestFlags::new();
    let client = flags.client();
    let organization = Context::builder("acme").kind("org").build().unwrap();
    let both = Context::multi([user(), organization.clone()]).unwrap();
    let read =
        || [&user(), &organization, &both].map(|context| client.variation("limit", context, -1));

    assert_eq!(read(), [-1, -1, -1]);
    flags.set_for("limit", &organization, 2);
    assert_eq!(read(), [-1, 2, 2]);
    assert_eq!(
        client.variation("limit", &user(), json!("default")),
        "default"
    );
    flags.set("limit", 1).set_for("limit", &both, 3);
    assert_eq!(read(), [1, 2, 3]);
    flags.remove("limit");
    assert_eq!(read(), [-1, -1, -1]);
}

#[test]
fn test_flags_use_the_real_evaluator_and_a_whole_client() {
    let flags = TestFlags::new();
    let client = flags.client();
    let rule = json!({"variation": 1, "clauses": [{"op": "segmentMatch", "values": ["beta"]}]});
    flags.set_flag("limit", &json!({"on": true, "variations": [0, 1], "rules": [rule], "fallthrough": {"variation": 0}}));
    assert_eq!(number(&client, "limit"), 0);
    flags.set_segment("beta", &json!({"included": ["u-17"]}));
    assert_eq!(number(&client, "limit"), 1);

    client.track(
        CustomEvent::new("purchase").data(json!({"sku": "k9"})),
        &user(),
    );
    let [tracked] = &flags.tracked()[..] else {
        panic!("{:?}", flags.tracked())
    };
    assert_eq!(
        (&*tracked.key, &tracked.context, &tracked.data["sku"]),
        ("purchase", &user(), &json!("k9"))
    );

    client.ready_blocking(Duration::ZERO).unwrap();
    assert_eq!(client.status().to_string(), "valid");
    client.close_blocking().unwrap();
    assert_eq!(client.status().state(), State::Off);
}
