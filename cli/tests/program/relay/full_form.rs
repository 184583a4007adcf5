//! What the relay makes of items that no service has sent, and the versions that it gives them.

use flagkeel::reqwest::Method;
use flagkeel::sources::Streaming;
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use super::caller::{Stream, escaped};
use super::running::environment;
use super::{Relay, client_of, number, service, wait_until};
use crate::support::Folder;

const SPARSE: &str = "
segments:
  beta: {includedContexts: [{contextKind: user, values: [u-1]}]}
flags:
  cart:
    on: true
    variations: [1.0, 2.5]
    offVariation: 0.0
    contextTargets:
      - {contextKind: org, variation: 0, values: [acme]}
      - {contextKind: user, variation: 1, values: [u-2]}
    rules: [{variation: 1, clauses: [{op: segmentMatch, values: [beta]}]}]
    fallthrough: {variation: 0}
";

fn served(relay: &Relay) -> Value {
    relay.get("/sdk/latest-all").json()
}

/// A source that is not LaunchDarkly's protocol, as a store is not.
fn paged(mock: &MockService) -> String {
    format!(
        "[[environments.default.data_system.synchronizers]]
         paged = {{ flags_url = '{}/flags', records = '/items', total = '/totalCount', \
         pagination = {{ by = 'offset', parameter = 'offset' }}, interval = '20ms' }}",
        mock.url()
    )
}

#[track_caller]
fn assert_is_full(items: &Value) {
    let (cart, beta) = (&items["flags"]["cart"], &items["segments"]["beta"]);
    let clause =
        json!({"attribute": "", "op": "segmentMatch", "values": ["beta"], "negate": false});
    let in_order = json!([
        {"contextKind": "org", "variation": 0, "values": ["acme"]},
        {"contextKind": "user", "variation": 1, "values": []},
    ]);
    let wanted = json!({
        "key": "cart", "deleted": false, "prerequisites": [], "offVariation": 0,
        "trackEvents": false, "trackEventsFallthrough": false, "variations": [1.0, 2.5],
        "targets": [{"contextKind": "user", "variation": 1, "values": ["u-2"]}],
        "contextTargets": in_order,
        "rules": [{"id": "", "variation": 1, "trackEvents": false, "clauses": [clause]}],
    });
    for (name, value) in wanted.as_object().unwrap() {
        assert_eq!(cart[name], *value, "{name}");
    }
    assert!(cart["salt"].is_string());
    let lists = ["included", "excluded", "includedContexts", "rules"].map(|name| &beta[name]);
    assert_eq!(json!(lists), json!([["u-1"], [], [], []]));
}

#[test]
fn a_file_an_override_and_a_pull_are_in_the_full_form() {
    let (mock, folder) = (service(), Folder::new());
    folder.save("flags.yaml", SPARSE);
    let of_file = Relay::spawn(&mut folder.command("relay --flags flags.yaml"));
    let config = environment(&mock.url()) + "overrides_file = 'flags.yaml'";
    assert_is_full(&served(&of_file));
    assert_is_full(&served(&Relay::in_folder(&folder, &config).ready()));

    for source in [
        "--flags flags.yaml".into(),
        format!("--url {}", of_file.url),
    ] {
        let run = folder.run(&format!("pull {source} --out pulled.json"));
        assert_eq!(run.err, "");
        let pulled = folder.read("pulled.json");
        assert_is_full(&pulled.parse().unwrap());
        assert!(!pulled.contains("flagkeel"), "{pulled}");
    }
}

#[test]
fn an_unchecked_item_that_cannot_be_decoded_goes_out_as_one_that_only_fails() {
    let folder = Folder::new();
    folder.save(
        "flags.yaml",
        "{unchecked: {flags: [odd]}, flags: {odd: {on: 5}}}",
    );
    let relay = Relay::spawn(&mut folder.command("relay --flags flags.yaml"));
    let odd = &served(&relay)["flags"]["odd"];
    let members = ["on", "variations", "trackEvents"].map(|name| &odd[name]);
    assert_eq!(json!(members), json!([true, [], false]));
}

#[test]
fn what_is_no_item_is_left_out() {
    let data = Data::new().value("limit", 1).raw_flag("nothing", "null");
    let mock = MockService::with_data(data.raw_segment("list", "[]"));
    let config = environment(&mock.url()) + r#"data_system.synchronizers = ["fdv1_streaming"]"#;
    let relay = Relay::configured(&config).ready();
    assert_eq!(relay.stream("/sdk/stream").transfer(), "xfer-full +limit");
}

#[test]
fn a_save_raises_the_version_of_what_it_changes_and_fingerprints_still_agree() {
    let folder = Folder::new();
    let save = |limit| {
        folder.save(
            "flags.yaml",
            format!("{SPARSE}flagValues: {{limit: {limit}}}"),
        )
    };
    let start = || Relay::spawn(&mut folder.command("relay --flags flags.yaml"));
    save(1);
    let early = start();
    let behind_early = client_of(&early.url, Streaming::new());
    for limit in [2, 1, 3] {
        save(limit);
        wait_until("the save", || number(&behind_early, "limit") == limit);
    }
    let late = start();
    let versions =
        |relay| ["limit", "cart"].map(|key| served(relay)["flags"][key]["version"].take());
    assert_eq!(
        json!([versions(&early), versions(&late)]),
        json!([[4, 1], [1, 1]])
    );

    let behind_late = client_of(&late.url, Streaming::new());
    wait_until("flags", || number(&behind_late, "limit") == 3);
    assert_eq!(early.status("fingerprint"), late.status("fingerprint"));
    for client in [behind_early, behind_late] {
        assert_eq!(
            json!(client.status().fingerprint()),
            late.status("fingerprint")
        );
    }
}

#[test]
fn an_override_raises_the_version_until_the_services_item_goes_out_as_it_was() {
    let (mock, folder) = (service(), Folder::new());
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
    let relay = Relay::in_folder(&folder, &config).ready();
    let mut stream = relay.stream("/sdk/stream");
    stream.transfer();
    for version in [2, 3] {
        folder.save(
            "overrides.yaml",
            format!("flagValues: {{limit: {version}0}}"),
        );
        assert_eq!(stream.transfer(), "xfer-full +banner +limit");
        assert_eq!(served(&relay)["flags"]["limit"]["version"], version);
    }
    let late = Relay::in_folder(&folder, &config).ready();
    let fingerprints = [&relay, &late].map(|relay| {
        let client = client_of(&relay.url, Streaming::new());
        wait_until("the override", || number(&client, "limit") == 30);
        json!(client.status().fingerprint())
    });
    assert_eq!(fingerprints[0], fingerprints[1]);

    folder.save("overrides.yaml", "{}");
    assert_eq!(stream.transfer(), "xfer-full +banner +limit");
    assert_eq!(
        served(&relay)["flags"]["limit"],
        mock.data().flag_json("limit").unwrap()
    );
}

#[test]
fn a_custom_sources_items_are_completed_and_keep_their_versions_while_those_rise() {
    let flag =
        |value, version| json!({"version": version, "offVariation": 0, "variations": [value]});
    let mock = MockService::with_data(Data::new().flag("limit", flag(1, 5)));
    let source = paged(&mock);
    let folder = Folder::new();
    folder.save("overrides.yaml", "flagValues: {limit: 0}");
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'\n" + &source;
    let relay = Relay::in_folder(&folder, &config).ready();
    let limit = || served(&relay)["flags"]["limit"].take();
    assert_eq!(limit()["salt"], "flagkeel-override");
    folder.save("overrides.yaml", "{}");
    wait_until("the override to end", || limit()["version"] == 5);
    for (value, stated, sent, mark) in [
        (2, 6, 6, "rewritten"),
        (3, 6, 7, "file"),
        (4, 9, 9, "rewritten"),
    ] {
        mock.upsert_flag("limit", flag(value, stated));
        wait_until("the change", || limit()["variations"][0] == value);
        let members = ["version", "flagkeel", "salt"].map(|name| limit()[name].take());
        assert_eq!(json!(members), json!([sent, mark, ""]));
    }
}

#[test]
fn nodes_streams_get_everything_whatever_their_basis() {
    let mock = service();
    let relay = Relay::of(&mock, "");
    let path = format!("/sdk/stream?basis={}", escaped(&mock.selector()));
    for (agent, sent) in [
        ("NodeJSClient/9.11.0", "xfer-full +banner +limit"),
        ("PythonClient/9.21.0", "none"),
    ] {
        let request = relay
            .request(Method::GET, &path)
            .header("user-agent", agent);
        assert_eq!(Stream::to(request).transfer(), sent);
    }
}

#[test]
fn an_item_that_goes_out_in_other_words_keeps_its_version_and_fingerprint() {
    let flag = |version| {
        let clause = json!({"attribute": "key", "op": "matches", "values": ["(?i)u"]});
        json!({
            "version": version, "on": true, "variations": [0, version],
            "rules": [{"variation": 1, "clauses": [clause]}], "fallthrough": {"variation": 1},
        })
    };
    let mock = MockService::with_data(Data::new().flag("limit", flag(5)));
    let relay = Relay::configured(&(environment(&mock.url()) + &paged(&mock))).ready();
    let (client, mut stream) = (
        client_of(&relay.url, Streaming::new()),
        relay.stream("/sdk/stream"),
    );
    stream.transfer();
    mock.upsert_flag("limit", flag(6));
    assert_eq!(stream.transfer(), "xfer-changes +limit");
    let limit = served(&relay)["flags"]["limit"].take();
    let pattern = &limit["rules"][0]["clauses"][0]["values"][0];
    assert_eq!(json!([limit["version"], pattern]), json!([6, "[Uu]"]));
    wait_until("the change", || number(&client, "limit") == 6);
    assert_eq!(
        json!(client.status().fingerprint()),
        relay.status("fingerprint")
    );
}

#[test]
fn an_override_that_was_stored_under_the_services_version_still_raises_it() {
    let stored = |value| {
        let flag = format!(
            r#"{{"flagkeel":"override","flagkeelOriginal":{{"version":2}},"version":2,
                "key":"limit","offVariation":0,"variations":[{value}]}}"#
        );
        Data::new().raw_flag("limit", &flag)
    };
    let mock = MockService::with_data(stored(7));
    let relay = Relay::configured(&(environment(&mock.url()) + &paged(&mock))).ready();
    let limit = || served(&relay)["flags"]["limit"].take();
    for (value, version) in [(7, 3), (8, 4)] {
        mock.set_data(stored(value));
        wait_until("the override", || limit()["variations"][0] == value);
        assert_eq!(
            json!([limit()["flagkeel"], limit()["version"]]),
            json!(["passed-on", version])
        );
    }
}

#[test]
fn a_change_beneath_an_override_goes_out_by_itself() {
    let (mock, folder) = (service(), Folder::new());
    folder.save("overrides.yaml", "flagValues: {limit: 0}");
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
    let relay = Relay::in_folder(&folder, &config).ready();
    let (client, mut stream) = (
        client_of(&relay.url, Streaming::new()),
        relay.stream("/sdk/stream"),
    );
    stream.transfer();
    let mut flag = mock.data().flag_json("limit").unwrap();
    (flag["on"], flag["version"]) = ((flag["on"] != true).into(), 2.into());
    let before = client.status().fingerprint().map(|it| it.to_string());
    mock.upsert_flag("limit", flag);
    assert_eq!(stream.transfer(), "xfer-changes +limit");
    wait_until("the change", || {
        client.status().fingerprint().map(|it| it.to_string()) != before
    });
    assert_eq!(number(&client, "limit"), 0);
}

#[test]
fn an_override_takes_the_position_of_a_value_whose_numbers_are_written_otherwise() {
    let flag = json!({"variations": [{"a": [1.0]}, {"a": [2]}], "offVariation": 1});
    let (mock, folder) = (
        MockService::with_data(Data::new().flag("gate", flag)),
        Folder::new(),
    );
    folder.save("overrides.yaml", "flagValues: {gate: {a: [1]}, new: 1}");
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
    let relay = Relay::in_folder(&folder, &config).ready();
    assert_eq!(
        served(&relay)["flags"]["gate"]["fallthrough"]["variation"],
        0
    );
    let run = folder.run(&format!("pull --url {} --out pulled.json", relay.url));
    assert!(run.out.starts_with("Wrote 1 flag and"), "{}", run.out);
}

#[test]
fn what_rusts_sdk_cannot_decode_is_put_in_its_range() {
    let folder = Folder::new();
    let odd = r#"{"flagkeel": "file", "samplingRatio": 1e10, "debugEventsUntilDate": -1,
        "contextTargets": [{"contextKind": "multi", "values": ["u"], "variation": 0}]}"#;
    let file = format!(r#"{{"unchecked": {{"flags": ["odd"]}}, "flags": {{"odd": {odd}}}}}"#);
    folder.save("flags.json", file);
    let relay = Relay::spawn(&mut folder.command("relay --flags flags.json"));
    let odd = &served(&relay)["flags"]["odd"];
    let kind = &odd["contextTargets"][0]["contextKind"];
    assert_eq!(
        json!([odd["samplingRatio"], odd["debugEventsUntilDate"], kind]),
        json!([u32::MAX, 0, "flagkeel-nobody"])
    );
}

#[test]
fn a_target_that_no_entry_stands_for_is_left_out() {
    let folder = Folder::new();
    let target = |key| json!({"values": [key], "variation": 0});
    let odd = json!({"targets": [target("a"), target("b")], "contextTargets": [{"variation": 0}]});
    let file = json!({"unchecked": {"flags": ["odd"]}, "flags": {"odd": odd}});
    folder.save("flags.json", file.to_string());
    let relay = Relay::spawn(&mut folder.command("relay --flags flags.json"));
    let targets = &served(&relay)["flags"]["odd"]["targets"];
    assert_eq!(*targets, json!([target("a")]));
}
