//! A relay's overrides, as flagkeel clients and further relays see them.

use flagkeel::sources::Streaming;
use flagkeel::{AllFlagsOptions, Client, DataSystem, Events};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use super::running::environment;
use super::{PATIENCE, Relay, client_of, number, service, user, wait_until};
use crate::support::{Folder, KEY};

fn overriding(mock: &MockService, folder: &Folder, overrides: &str) -> Relay {
    folder.save("overrides.yaml", overrides);
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
    Relay::in_folder(folder, &config).ready()
}

#[test]
fn a_client_behind_one_relay_or_two_treats_an_override_as_one() {
    let rollout =
        json!({"kind": "experiment", "variations": [{"variation": 1, "weight": 100_000}]});
    let in_beta = json!([{"op": "segmentMatch", "values": ["beta"]}]);
    let trial = json!({
        "on": true, "variations": [0, 1], "fallthrough": {"variation": 0},
        "rules": [{"clauses": in_beta, "rollout": rollout}],
    });
    let data = Data::new().value("limit", 1).flag("trial", trial);
    let mock = MockService::with_data(data.segment("beta", json!({})));
    let real = client_of(&mock.url(), Streaming::new()).status();
    let folder = Folder::new();
    let overrides = "{flagValues: {limit: 8, extra: 9}, segments: {beta: {included: [u-17]}}}";
    let first = overriding(&mock, &folder, overrides);
    let second = Relay::configured(&environment(&first.url)).ready();
    assert_eq!(second.status("overrideCount"), 3);
    let ofrep = second.evaluate("limit", json!({"targetingKey": "u-17"}));
    assert_eq!(ofrep.json()["variant"], "override");

    let clients = [&first, &second].map(|relay| client_of(&relay.url, Streaming::new()));
    for client in &clients {
        let (status, trace) = (
            client.status(),
            client.explain("limit", &user()).to_string(),
        );
        let start = "\"limit\" gives 8, because it is overridden\n  a relay's override takes its";
        assert!(trace.starts_with(start), "{trace}");
        assert_eq!(status.overrides(), ["extra", "limit"]);
        assert_eq!(status.segment_overrides(), ["beta"]);
        assert_eq!(
            (status.fingerprint(), status.flag_count()),
            (real.fingerprint(), 2)
        );
        let trial = client.variation_detail("trial", &user(), -1);
        assert_eq!(trial.value, 1);
        assert!(trial.reason.override_affected && !trial.reason.in_experiment());
        assert!(client.override_definitions().is_empty());

        client.set_override("limit", 5);
        let trace = client.explain("limit", &user()).to_string();
        assert!(trace.contains("gives 5") && trace.contains("a local override"));
        client.clear_override("limit");
        assert_eq!(number(client, "limit"), 8);
    }

    folder.save("overrides.yaml", "{}");
    for client in &clients {
        wait_until("the end", || number(client, "limit") == 1);
        assert_eq!(client.status().overrides_fingerprint(), None);
        assert!(!client.variation_detail("limit", &user(), -1).is_override);
    }
}

#[test]
fn the_status_tells_apart_replicas_that_serve_different_values() {
    let (mock, folders) = (service(), [(); 4].map(|()| Folder::new()));
    let files = [
        "flagValues: {limit: 8}",
        r#"{"flagValues": {"limit": 8.0}}"#,
        "flagValues: {limit: 9}",
        "{}",
    ];
    let replicas = [0, 1, 2, 3].map(|at| overriding(&mock, &folders[at], files[at]));
    let behind = replicas.each_ref().map(|it| environment(&it.url));
    let behind = behind.map(|config| Relay::configured(&config).ready());
    for tier in [&replicas, &behind] {
        let [eight, same, nine, none] = tier.each_ref().map(|it| it.status("overridesFingerprint"));
        assert!(eight.is_string() && nine.is_string());
        assert_eq!((&eight, none), (&same, Value::Null));
        assert_ne!(eight, nine);
        for relay in tier {
            assert_eq!(
                relay.status("fingerprint"),
                replicas[3].status("fingerprint")
            );
        }
    }
}

#[test]
fn an_override_in_a_cache_file_is_still_one_and_the_real_flag_is_beneath_it() {
    let (mock, folder) = (service(), Folder::new());
    let relay = overriding(&mock, &folder, "flagValues: {limit: 8}");
    let builder = || {
        let builder = Client::builder(KEY).base_url(&relay.url);
        builder
            .events(Events::off())
            .cache_file(folder.path("flags.cache"))
    };
    let client = builder().start().unwrap();
    client.ready_blocking(PATIENCE).unwrap();
    client.close_blocking().unwrap();

    let restarted = builder().data_system(DataSystem::custom()).start().unwrap();
    let limit = restarted.variation_detail("limit", &user(), -1);
    assert_eq!((limit.value, limit.is_override), (8, true));
    let run = folder.run(r#"eval limit --cache flags.cache --explain --context {"key":"u"}"#);
    run.assert(0, "a relay's override");

    let run = folder.run("pull --cache flags.cache --out pulled.json");
    run.assert(0, r#"flag "limit": a relay overrides it"#);
    let pulled = Client::from_file(folder.path("pulled.json")).unwrap();
    assert_eq!(number(&pulled, "limit"), 1);
}

#[test]
fn a_relays_answer_that_is_saved_as_a_flag_file_has_no_overrides() {
    let (mock, folder) = (service(), Folder::new());
    let relay = overriding(&mock, &folder, "flagValues: {limit: 8}");
    folder.save("saved.json", relay.get("/sdk/latest-all").body);
    let client = Client::from_file(folder.path("saved.json")).unwrap();
    assert_eq!(number(&client, "limit"), 8);
    assert!(client.status().overrides().is_empty());
}

#[test]
fn pull_warns_of_a_big_segment_that_an_override_hides() {
    let big = json!({"unbounded": true, "generation": 1});
    let mock = MockService::with_data(Data::new().segment("all", big));
    let folder = Folder::new();
    let relay = overriding(&mock, &folder, "segments: {all: {included: [u-17]}}");
    let run = folder.run(&format!("pull --url {} --out pulled.json", relay.url));
    run.assert(0, "it is a big segment");
}

/// `gate` with these variations, if any, and `needs-0` to `needs-2`, which give 1 if it has that one.
fn gated(variations: Option<&str>, version: u64) -> Data {
    let needing = |position| {
        json!({
            "version": version, "on": true, "variations": [0, 1], "offVariation": 0,
            "fallthrough": {"variation": 1}, "prerequisites": [{"key": "gate", "variation": position}],
        })
    };
    let data = (0..3).fold(Data::new(), |data, n| {
        data.flag(&format!("needs-{n}"), needing(n))
    });
    let gate = variations.map(|variations| {
        format!(r#"{{"version": {version}, "on": false, "variations": {variations}}}"#)
    });
    gate.into_iter()
        .fold(data, |data, gate| data.raw_flag("gate", &gate))
}

fn needs_met(client: &Client) -> [i64; 3] {
    ["needs-0", "needs-1", "needs-2"].map(|key| number(client, key))
}

/// The position of the override of `gate`, which is all that other SDKs go by.
fn position_at(relay: &Relay) -> Value {
    let body = relay.get("/sdk/latest-all").json();
    body["flags"]["gate"]["fallthrough"]["variation"].clone()
}

#[test]
fn behind_a_relay_a_prerequisite_is_judged_by_the_services_own_variations() {
    let too_deep = format!("[{}{}, 7]", "[".repeat(200), "]".repeat(200));
    for (variations, value, expected) in [
        (Some("[5, 6]"), json!(6), [0, 1, 0]),
        (Some("[5, 6]"), json!(7), [0, 0, 0]),
        (Some("[1e999, 6]"), Value::Null, [0, 0, 0]),
        (Some(&too_deep), json!(7), [0, 1, 0]),
        (None, json!(7), [1, 0, 0]),
    ] {
        let (mock, folder) = (MockService::with_data(gated(variations, 1)), Folder::new());
        let overrides = json!({"flagValues": {"gate": value}}).to_string();
        let relay = overriding(&mock, &folder, &overrides);
        let [direct, behind] =
            [mock.url(), relay.url.clone()].map(|url| client_of(&url, Streaming::new()));
        direct.set_override("gate", value.clone());
        assert_eq!(behind.variation("gate", &user(), json!("default")), value);
        assert_eq!([&direct, &behind].map(needs_met), [expected; 2], "{value}");

        direct.set_override("gate", 5);
        behind.set_override("gate", 5);
        assert_eq!(needs_met(&behind), needs_met(&direct), "{value}");
    }
}

#[test]
fn a_second_relays_override_does_not_take_the_firsts_for_the_services_flag() {
    let (mock, folders) = (
        MockService::with_data(gated(None, 1)),
        [(); 2].map(|()| Folder::new()),
    );
    let first = overriding(&mock, &folders[0], "flagValues: {gate: 5}");
    folders[1].save("overrides.yaml", "flagValues: {gate: 6}");
    let config = environment(&first.url) + "overrides_file = 'overrides.yaml'";
    let second = Relay::in_folder(&folders[1], &config).ready();
    assert_eq!(
        needs_met(&client_of(&second.url, Streaming::new())),
        [1, 0, 0]
    );
    assert_eq!(position_at(&second), 0);
}

/// A relay that has cached the `current` flags, behind one that has the `old` and these overrides.
fn ahead_of_upstream(current: Data, old: Data, overrides: &str, test: impl FnOnce(&Relay)) {
    let [current, old] = [current, old].map(MockService::with_data);
    let folders = [(); 2].map(|()| Folder::new());
    let caching = |url: &str| {
        let config = environment(url) + "cache_file = 'flags.cache'";
        Relay::in_folder(&folders[1], &config).ready()
    };
    caching(&current.url()).terminate();
    let first = overriding(&old, &folders[0], overrides);
    let second = caching(&first.url);
    wait_until("the overrides", || second.status("overrideCount") != 0);
    test(&second);
}

#[test]
fn a_stale_relays_override_is_judged_by_the_newer_flag_beneath_it() {
    for stale in [None, Some("[6, 5]")] {
        let (current, old) = (gated(Some("[5, 6]"), 5), gated(stale, 1));
        ahead_of_upstream(current, old, "flagValues: {gate: 6}", |relay| {
            let client = client_of(&relay.url, Streaming::new());
            wait_until("the override", || number(&client, "gate") == 6);
            let version = client.variation_detail("needs-1", &user(), 0).flag_version;
            assert_eq!((version, needs_met(&client)), (Some(5), [0, 1, 0]));
            assert_eq!(position_at(relay), 1);
        });
    }
}

#[test]
fn a_stale_relays_override_may_need_a_variation_that_only_the_newer_flag_has() {
    let gate = |version, variations: &[i64]| {
        let last = json!({"variation": variations.len() - 1});
        let flag =
            json!({"version": version, "on": true, "variations": variations, "fallthrough": last});
        Data::new().flag("gate", flag)
    };
    let overrides = "flags: {needy: {on: true, variations: [0, 1], offVariation: 0,
        fallthrough: {variation: 1}, prerequisites: [{key: gate, variation: 2}]}}";
    for (newer, value, position) in [(&[5, 6, 7][..], 1, 2), (&[6, 5], 0, i32::MAX)] {
        ahead_of_upstream(gate(5, newer), gate(1, &[5, 6]), overrides, |relay| {
            let client = client_of(&relay.url, Streaming::new());
            wait_until("the override", || client.status().overrides() == ["needy"]);
            assert_eq!(number(&client, "needy"), value);
            let needy = relay.get("/sdk/flags/needy").json();
            assert_eq!(needy["prerequisites"][0]["variation"], position);
        });
    }
}

#[test]
fn a_stale_relays_override_is_as_visible_as_the_newer_flag_beneath_it() {
    let flag =
        |version, is_shown| json!({"version": version, "variations": [1], "clientSide": is_shown});
    let current = (Data::new().flag("hidden", flag(5, false))).flag("opened", flag(5, true));
    let old = (Data::new()
        .flag("hidden", flag(1, true))
        .flag("opened", flag(1, false)))
    .flag("gone", flag(1, true));
    let overrides = "flagValues: {hidden: 1, opened: 1, gone: 1}";
    ahead_of_upstream(current, old, overrides, |relay| {
        let flags = || relay.get("/sdk/latest-all").json()["flags"].take();
        wait_until("the overrides", || flags()["gone"].is_object());
        let shown = ["hidden", "opened", "gone"].map(|key| flags()[key]["clientSide"].take());
        assert_eq!(shown, [false, true, false]);
        let client = client_of(&relay.url, Streaming::new());
        let all = client.all_flags(&user(), AllFlagsOptions::new().client_side_only(true));
        assert_eq!(Vec::from_iter(all.iter()), [("opened", &json!(1))]);
    });
}

#[test]
fn a_malformed_override_serves_none_of_the_real_flags_values() {
    let flag = json!({"on": true, "variations": [5, 6], "fallthrough": {"variation": 1}});
    let data = Data::new().flag("odd", flag.clone()).flag("short", flag);
    let (mock, folder) = (MockService::with_data(data), Folder::new());
    let overrides = "{unchecked: {flags: [odd, short]}, flags: {odd: {rules: 7},
        short: {on: true, variations: [7], fallthrough: {variation: 1}}}}";
    let first = overriding(&mock, &folder, overrides);
    let second = Relay::configured(&environment(&first.url)).ready();
    for relay in [&first, &second] {
        let client = client_of(&relay.url, Streaming::new());
        let values = ["odd", "short"].map(|key| client.variation(key, &user(), -1));
        assert_eq!(values, [-1, -1]);
    }
}

#[test]
fn an_override_holds_over_a_flag_whose_visibility_cannot_be_decoded() {
    let data = Data::new()
        .flag("word", json!({"clientSide": "yes"}))
        .flag("number", json!({"clientSideAvailability": 7}));
    let (mock, folder) = (MockService::with_data(data), Folder::new());
    let relay = overriding(&mock, &folder, "flagValues: {word: 8, number: 9}");
    let client = client_of(&relay.url, Streaming::new());
    assert_eq!(["word", "number"].map(|key| number(&client, key)), [8, 9]);
    let all = client.all_flags(&user(), AllFlagsOptions::new().client_side_only(true));
    assert_eq!(all.iter().count(), 0);
}

#[test]
fn what_a_relay_has_added_to_an_item_yields_to_a_later_edit() {
    let kept = json!({"variations": [6, 5], "clientSide": true}).to_string();
    let mended = json!({"variations": [5, 6], "flagkeelReplaced": kept});
    let mock = MockService::with_data(Data::new().flag("gate", mended));
    let overrides = "{flagValues: {gate: 6}, unchecked: {flags: [needy]},
        flags: {needy: {prerequisites: [{key: gate, variation: 1, flagkeelVariation: 2}]}}}";
    let folder = Folder::new();
    let relay = overriding(&mock, &folder, overrides);
    let flags = relay.get("/sdk/latest-all").json()["flags"].take();
    assert_eq!(position_at(&relay), 1);
    assert_eq!(flags["gate"]["clientSide"], false);
    assert_eq!(flags["needy"]["prerequisites"][0]["variation"], 1);
}

#[test]
fn a_long_value_of_a_files_undecodable_flag_still_meets_a_prerequisite_downstream() {
    let (long, folder) = ("x".repeat(40_000), Folder::new());
    let needs = json!([{"key": "gate", "variation": 1}]);
    let flags = json!({"unchecked": {"flags": ["gate"]}, "flags": {
        "gate": {"rules": 7, "variations": ["", long]},
        "needy": {"on": true, "prerequisites": needs, "variations": [0, 1], "offVariation": 0,
                  "fallthrough": {"variation": 1}},
    }});
    folder.save("flags.json", flags.to_string());
    let relay = Relay::spawn(&mut folder.command("relay --flags flags.json"));
    let client = client_of(&relay.url, Streaming::new());
    client.set_override("gate", long);
    assert_eq!(number(&client, "needy"), 1);
}

#[test]
fn an_override_that_fits_is_passed_on_as_it_was_received() {
    let shown = json!({"variations": [1], "clientSideAvailability": {"usingEnvironmentId": true}});
    let data = gated(Some("[1e999, 6]"), 1)
        .flag("shown", shown)
        .value("plain", 1);
    let (mock, folder) = (MockService::with_data(data), Folder::new());
    let first = overriding(
        &mock,
        &folder,
        "flagValues: {gate: 7, shown: 2, plain: 1, extra: 3}",
    );
    let second = Relay::configured(&environment(&first.url)).ready();
    for key in ["gate", "shown", "plain", "extra"] {
        let [sent, passed_on] =
            [&first, &second].map(|it| it.get(&format!("/sdk/flags/{key}")).body);
        let sent = String::from_utf8_lossy(&sent).replacen("override", "passed-on", 1);
        assert_eq!(String::from_utf8_lossy(&passed_on), sent);
    }
}

#[test]
fn an_override_has_one_fingerprint_in_a_file_and_in_code() {
    let (mock, folder) = (service(), Folder::new());
    let relay = overriding(&mock, &folder, "flagValues: {limit: 8}");
    let client = client_of(&mock.url(), Streaming::new());
    client.set_override("limit", 8);
    let fingerprint = client.status().overrides_fingerprint().unwrap();
    assert_eq!(relay.status("overridesFingerprint"), fingerprint);
}
