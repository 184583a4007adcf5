//! Streams and polls.

use std::io::Read;

use flagkeel::reqwest::Method;
use flagkeel::sources::{AnySource, Fdv1Polling, Fdv1Streaming, Polling, Streaming};
use flagkeel::{Client, Context};
use flate2::read::GzDecoder;
use sdk_test_harness::mock::{Changes, Data, Endpoint, Fault, MockService};
use serde_json::{Value, json};

use super::caller::{Answer, escaped, outline};
use super::running::environment;
use super::{INSTANT, Relay, client_of, number, service, wait_until};
use crate::support::Folder;

fn a_client_of_each_kind(relay: &Relay) -> [Client; 4] {
    let sources: [AnySource; 4] = [
        Streaming::new().into(),
        Fdv1Streaming::new().into(),
        Polling::new().interval(INSTANT).into(),
        Fdv1Polling::new().interval(INSTANT).into(),
    ];
    sources.map(|source| client_of(&relay.url, source))
}

#[track_caller]
fn wait_for_all(clients: &[Client], key: &str, value: i64) {
    let what = format!("{key} to be {value}");
    wait_until(&what, || clients.iter().all(|it| number(it, key) == value));
}

fn poll_from(relay: &Relay, basis: &str) -> String {
    let answer = relay.get(&format!("/sdk/poll?basis={basis}"));
    outline(answer.json()["events"].as_array().unwrap())
}

fn selector_of(relay: &Relay) -> String {
    let answer = relay.get("/sdk/poll").json();
    let last = answer["events"].as_array().unwrap().last().unwrap();
    last["data"]["state"].as_str().unwrap().to_owned()
}

fn constant(value: i64, version: u64) -> Value {
    json!({"version": version, "offVariation": 0, "variations": [value]})
}

#[test]
fn every_kind_of_caller_follows_every_kind_of_upstream() {
    for source in [
        "streaming = {}",
        "fdv1_streaming = {}",
        "polling = { interval = \"20ms\" }",
    ] {
        let mock = service();
        let sources = format!("data_system.synchronizers = [{{ {source} }}]");
        let relay = Relay::configured(&(environment(&mock.url()) + &sources)).ready();
        let clients = a_client_of_each_kind(&relay);
        wait_for_all(&clients, "limit", 1);

        let clause = json!({"op": "segmentMatch", "values": ["a \"b\""]});
        let for_members = json!({
            "on": true, "variations": [0, 2], "fallthrough": {"variation": 0},
            "rules": [{"variation": 1, "clauses": [clause]}],
        });
        let members = Changes::new().segment("a \"b\"", json!({"included": ["u-17"]}));
        mock.apply(members.flag("limit", for_members));
        wait_for_all(&clients, "limit", 2);
        mock.delete_flag("limit");
        wait_for_all(&clients, "limit", -1);
        // An SDK that remembers the deletion would ignore this, were it sent as a change.
        mock.upsert_flag("limit", constant(3, 1));
        wait_for_all(&clients, "limit", 3);
    }
}

#[test]
fn a_basis_gets_only_what_it_lacks_at_any_replica() {
    let mock = service();
    let replicas = [(); 2].map(|()| Relay::of(&mock, "[limits]\nhistory_updates = 3"));
    let mut bases = vec![mock.selector()];
    for changes in [
        Changes::new().value("first", 1),
        Changes::new().value("limit", 2),
        Changes::new().value("limit", 3),
        Changes::new().delete_flag("banner"),
    ] {
        mock.apply(changes);
        bases.push(mock.selector());
    }
    let lacks = [
        "xfer-full +first +limit",
        "xfer-changes +limit -banner",
        "xfer-changes +limit -banner",
        "xfer-changes -banner",
        "none",
    ];
    for relay in &replicas {
        relay.catch_up_with(&mock);
        for (basis, lacks) in bases.iter().zip(lacks) {
            assert_eq!(poll_from(relay, basis), lacks);
            let path = format!("/sdk/stream?basis={}", escaped(basis));
            assert_eq!(relay.stream(&path).transfer(), lacks);
        }
        assert_eq!(poll_from(relay, "unheard-of"), lacks[0]);
    }
}

#[test]
fn replicas_of_an_fdv1_service_name_the_same_flags_alike() {
    let mock = service();
    let config = environment(&mock.url()) + r#"data_system.synchronizers = ["fdv1_streaming"]"#;
    let [one, other] = [(); 2].map(|()| Relay::configured(&config).ready());
    let (first, mut stream) = (selector_of(&one), other.stream("/sdk/stream"));
    stream.transfer();
    mock.set_value("limit", 2);
    assert_eq!(stream.transfer(), "xfer-changes +limit");
    assert_eq!(poll_from(&other, &first), "xfer-changes +limit");

    let late = Relay::configured(&config).ready();
    assert_eq!(poll_from(&late, &selector_of(&other)), "none");
}

#[test]
fn a_full_transfer_from_upstream_reaches_streams_as_what_differs() {
    let mock = service();
    let relay = Relay::of(&mock, "");
    let (mut fdv2, mut fdv1) = (relay.stream("/sdk/stream"), relay.stream("/all"));
    assert_eq!(fdv2.response.headers()["x-accel-buffering"], "no");
    assert_eq!(fdv2.transfer(), "xfer-full +banner +limit");
    assert_eq!(fdv1.event()["event"], "put");

    mock.silence_streams();
    mock.apply(Changes::new().value("limit", 2).delete_flag("banner"));
    mock.forget_history();
    mock.reset_streams();
    assert_eq!(fdv2.transfer(), "xfer-changes +limit -banner");
    assert_eq!(
        fdv1.event()["data"]["data"],
        mock.data().flag_json("limit").unwrap()
    );
    assert_eq!(
        fdv1.event()["data"],
        json!({"path": "/flags/banner", "version": 2})
    );
}

#[test]
fn fdv1_gets_a_segment_before_its_flags_and_loses_it_after_them() {
    let mock = service();
    mock.upsert_segment("former", json!({}));
    let relay = Relay::of(&mock, "");
    let mut stream = relay.stream("/all");
    stream.event();
    let deletions = Changes::new()
        .delete_segment("former")
        .delete_flag("banner");
    mock.apply(deletions.value("limit", 2).segment("new", json!({})));
    for path in [
        "/segments/new",
        "/flags/limit",
        "/flags/banner",
        "/segments/former",
    ] {
        assert_eq!(stream.event()["data"]["path"], path);
    }
}

#[test]
fn an_etag_does_not_outweigh_a_basis_that_names_other_flags() {
    let mock = service();
    let (relay, earlier) = (Relay::of(&mock, ""), mock.selector());
    mock.set_value("limit", 2);
    relay.catch_up_with(&mock);
    let etag = relay.get("/sdk/poll").header("etag").to_owned();
    for (basis, status) in [
        (&*earlier, 200),
        ("unheard-of", 200),
        (&mock.selector(), 304),
        ("", 304),
    ] {
        let request = relay.request(Method::GET, &format!("/sdk/poll?basis={basis}"));
        let answer = Answer::to(request.header("if-none-match", &etag));
        assert_eq!(answer.status, status, "{basis}");
    }
}

#[test]
fn callers_get_all_the_flags_once_the_changes_kept_for_others_fill_the_history() {
    let mock = service();
    // Each step takes 20,000 bytes of the history, as it is kept in both protocols.
    let relay = Relay::of(&mock, "[limits]\nhistory_bytes = 95000");
    let bases = ["a", "b", "c", "d"].map(|key| {
        let basis = mock.selector();
        mock.set_value(key, "x".repeat(10_000));
        basis
    });
    relay.catch_up_with(&mock);
    let everything = "xfer-full +a +b +banner +c +d +limit";
    for (basis, sent) in [
        (0, "xfer-changes +a +b +c +d"),
        (1, "xfer-changes +b +c +d"),
        (3, "xfer-changes +d"),
        (2, everything),
        (0, "xfer-changes +a +b +c +d"),
    ] {
        assert_eq!(poll_from(&relay, &bases[basis]), sent);
    }
    let before = relay.status("fullTransfers").as_u64().unwrap();
    let path = format!("/sdk/stream?basis={}", escaped(&bases[0]));
    assert_eq!(relay.stream(&path).transfer(), everything);
    assert_eq!(relay.status("fullTransfers"), before + 1);
}

/// The relay cannot know that an SDK does not remember such a flag's deletion.
#[test]
fn a_new_flag_in_a_file_comes_with_all_the_flags_even_through_another_relay() {
    let folder = Folder::new();
    folder.save("flags.yaml", "flagValues: {limit: 1}");
    let first = Relay::spawn(&mut folder.command("relay --flags flags.yaml"));
    let sources = r#"data_system.synchronizers = ["streaming"]"#;
    let second = Relay::configured(&(environment(&first.url) + sources)).ready();
    let mut streams = [&first, &second].map(|relay| relay.stream("/sdk/stream"));
    for stream in &mut streams {
        stream.transfer();
    }
    folder.save("flags.yaml", "flagValues: {limit: 1, again: 1}");
    for stream in &mut streams {
        assert_eq!(stream.transfer(), "xfer-full +again +limit");
    }
}

#[test]
fn an_override_of_no_real_flag_comes_with_all_the_flags_and_a_real_one_alone() {
    let (mock, folder) = (service(), Folder::new());
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
    let relay = Relay::in_folder(&folder, &config).ready();
    let mut stream = relay.stream("/sdk/stream");
    stream.transfer();
    folder.save("overrides.yaml", "flagValues: {again: 1}");
    assert_eq!(stream.transfer(), "xfer-full +again +banner +limit");
    mock.set_value("real", 1);
    assert_eq!(stream.transfer(), "xfer-changes +real");
}

#[test]
fn a_selector_that_upstream_gives_to_other_flags_is_not_passed_on() {
    let mock = service();
    let relay = Relay::of(&mock, "");
    let (basis, mut stream) = (mock.selector(), relay.stream("/sdk/stream"));
    stream.transfer();
    let put = |version| json!({"kind": "flag", "key": "limit", "version": 1, "object": constant(2, version)});
    mock.push_event("put-object", put(2));
    mock.push_event("payload-transferred", json!({"state": basis, "version": 2}));
    stream.transfer();
    assert_eq!(poll_from(&relay, &basis), "xfer-changes +limit");

    mock.push_event("put-object", put(3));
    mock.push_event(
        "payload-transferred",
        json!({"state": "(a+b c)", "version": 3}),
    );
    stream.transfer();
    for as_an_sdk_writes_it in ["(a+b%20c)", "%28a%2Bb+c%29", "%28a%2Bb%20c%29"] {
        assert_eq!(poll_from(&relay, as_an_sdk_writes_it), "none");
    }
}

#[test]
fn items_go_out_as_they_came_and_the_directive_does_not() {
    let odd = r#"{"version": 7,  "novel": [1.50, 1e2], "variations": "not a list"}"#;
    let mock = MockService::with_data(Data::new().raw_flag("odd", odd));
    mock.set_environment_id("env-9");
    mock.fault(
        Endpoint::Stream,
        Fault::status(503).with_fdv1_directive(None),
    );
    let relay = Relay::of(&mock, "");
    assert!(mock.request_count(Endpoint::Fdv1Poll) > 0);
    for path in ["/sdk/poll", "/sdk/latest-all"] {
        let answer = relay.get(path);
        assert!(answer.text().contains(odd), "{}", answer.text());
        assert_eq!(answer.header("x-ld-envid"), "env-9");
        assert!(!answer.headers.contains_key("x-ld-fd-fallback"));
    }
    for path in ["/sdk/stream", "/all"] {
        let mut stream = relay.stream(path);
        assert_eq!(stream.response.headers()["x-ld-envid"], "env-9");
        assert!(
            std::iter::from_fn(|| stream.block())
                .take(2)
                .any(|it| it.contains(odd))
        );
    }
}

#[test]
fn polls_are_gzipped_on_request_and_have_one_etag_at_every_replica() {
    let mock = service();
    let [one, other] = [(); 2].map(|()| Relay::of(&mock, ""));
    for path in ["/sdk/poll", "/sdk/latest-all"] {
        let ask =
            |name, value: &str| Answer::to(other.request(Method::GET, path).header(name, value));
        let (plain, mut unzipped) = (other.get(path), Vec::new());
        let zipped = ask("accept-encoding", "br, GZIP;q=0.5");
        GzDecoder::new(&*zipped.body)
            .read_to_end(&mut unzipped)
            .unwrap();
        assert_eq!(
            (zipped.header("content-encoding"), &unzipped),
            ("gzip", &plain.body)
        );
        assert_eq!(ask("accept-encoding", "gzip;q=0").body, plain.body);

        one.catch_up_with(&mock);
        let etag = one.get(path).header("etag").to_owned();
        let unchanged = ask("if-none-match", &format!("\"other\", {etag}"));
        assert_eq!(
            (unchanged.status, unchanged.header("x-flagkeel-stale-ms")),
            (304, "0")
        );
        mock.set_value("limit", path);
        other.catch_up_with(&mock);
        assert_eq!(ask("if-none-match", &etag).status, 200);
    }
}

#[test]
fn each_save_of_a_flag_file_reaches_every_kind_of_caller() {
    let folder = Folder::new();
    folder.save("flags.yaml", "flagValues: {limit: 1}");
    let relay = Relay::spawn(&mut folder.command("relay --flags flags.yaml"));
    let clients = a_client_of_each_kind(&relay);
    let mut stream = relay.stream("/sdk/stream");
    stream.transfer();
    folder.save("flags.yaml", "flagValues: {limit: 22}");
    wait_for_all(&clients, "limit", 22);
    // An SDK's store may hold another replica's version of it, and would ignore it as a change.
    assert_eq!(stream.transfer(), "xfer-full +limit");
}

#[test]
fn overrides_are_served_as_flags_that_prerequisites_still_follow() {
    let gate = json!({"on": true, "variations": [0, 1], "fallthrough": {"variation": 0}});
    let behind = json!({
        "on": true, "variations": [0, 1], "offVariation": 0, "fallthrough": {"variation": 1},
        "prerequisites": [{"key": "gate", "variation": 1}],
    });
    let mock = MockService::with_data(Data::new().flag("gate", gate).flag("behind", behind));
    let folder = Folder::new();
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
    let relay = Relay::in_folder(&folder, &config).ready();
    let clients = a_client_of_each_kind(&relay);
    let rule = "{variation: 1, clauses: [{attribute: key, op: in, values: [u-17]}]}";
    for (overrides, gate) in [
        ("flagValues: {gate: 1}".to_owned(), 1),
        ("flagValues: {gate: 5.0, extra: 6}".into(), 5),
        (
            "flags: {gate: {on: false, variations: [1.0], offVariation: 0}}".into(),
            1,
        ),
        (
            format!(
                "flags: {{gate: {{on: true, variations: [1, 7], fallthrough: {{variation: 0}}, rules: [{rule}]}}}}"
            ),
            7,
        ),
    ] {
        folder.save("overrides.yaml", overrides);
        wait_for_all(&clients, "gate", gate);
        wait_for_all(&clients, "behind", i64::from(gate == 1));
        wait_for_all(&clients, "extra", if gate == 5 { 6 } else { -1 });
        let ofrep = relay.evaluate("behind", json!({"targetingKey": "u-17"}));
        assert_eq!(ofrep.json()["value"], i64::from(gate == 1));
        let ofrep = relay.evaluate("gate", json!({"targetingKey": "u-17"}));
        assert_eq!(ofrep.json()["variant"], "override");
    }
    assert_eq!(
        clients[0].variation("behind", &Context::user("other").unwrap(), -1),
        1
    );
    assert_ne!(poll_from(&relay, &mock.selector()), "none");

    std::fs::remove_file(folder.path("overrides.yaml")).unwrap();
    wait_for_all(&clients, "gate", 0);
    assert_eq!(selector_of(&relay), mock.selector());
}

#[test]
fn an_overridden_segment_reaches_every_caller() {
    let beta = json!({
        "on": true, "variations": [0, 1], "fallthrough": {"variation": 0},
        "rules": [{"variation": 1, "clauses": [{"op": "segmentMatch", "values": ["beta"]}]}],
    });
    let data = Data::new().flag("beta", beta).segment("beta", json!({}));
    let (mock, folder) = (MockService::with_data(data), Folder::new());
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
    let relay = Relay::in_folder(&folder, &config).ready();
    let clients = a_client_of_each_kind(&relay);

    folder.save("overrides.yaml", "segments: {beta: {included: [u-17]}}");
    wait_for_all(&clients, "beta", 1);
    let ofrep = relay.evaluate("beta", json!({"targetingKey": "u-17"}));
    assert_eq!(ofrep.json()["value"], 1);

    mock.upsert_segment("beta", json!({"excluded": ["u-17"]}));
    mock.set_value("later", 2);
    wait_for_all(&clients, "later", 2);
    wait_for_all(&clients, "beta", 1);

    std::fs::remove_file(folder.path("overrides.yaml")).unwrap();
    wait_for_all(&clients, "beta", 0);
    assert_eq!(selector_of(&relay), mock.selector());
}

#[test]
fn an_override_of_a_flag_with_odd_json_keeps_the_positions_of_its_variations() {
    let behind = json!({
        "on": true, "variations": [0, 1], "offVariation": 0, "fallthrough": {"variation": 1},
        "prerequisites": [{"key": "gate", "variation": 1}],
    });
    for odd in [
        r#""description":"\ud83d","variations":[0,1]"#,
        r#""variations":[1e999,1,0]"#,
    ] {
        let gate = format!(r#"{{"version":1,"on":false,"offVariation":1,{odd}}}"#);
        let data = Data::new()
            .raw_flag("gate", &gate)
            .flag("behind", behind.clone());
        let (mock, folder) = (MockService::with_data(data), Folder::new());
        folder.save("overrides.yaml", "flagValues: {gate: 1}");
        let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
        let relay = Relay::in_folder(&folder, &config).ready();
        wait_for_all(&a_client_of_each_kind(&relay), "behind", 1);
    }
}
