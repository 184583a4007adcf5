//! LaunchDarkly's SDKs for Python, Node, Rust, browsers and React Native, and OpenFeature's OFREP providers.
//!
//! `.ci/real-clients` installs them and runs these tests.

mod differential;
mod draft;
mod front_ends;
pub(crate) mod generator;
mod host;
mod overrides;
mod process;
mod rig;
mod rotation;
mod yaml;

use sdk_test_harness::mock::Changes;
use serde_json::Value;

use self::process::{Language, RealClient};
use super::balancer::Balancer;
use super::running::environment;
use super::staleness::refuse_everything;
use super::{Relay, service, wait_until};
use crate::support::Folder;

const STREAMS: [&str; 2] = ["fdv2-stream", "fdv1-stream"];
const ALL_MODES: [&str; 5] = [
    "fdv2-stream",
    "fdv1-stream",
    "fdv2-poll",
    "fdv1-poll",
    "ofrep",
];

/// A Python and a Node client for each mode, once all have initialized.
#[track_caller]
fn start(modes: &[&str], url: &str) -> Vec<RealClient> {
    let mut clients = Vec::new();
    for language in [Language::Python, Language::Node] {
        for mode in modes {
            let mut client = RealClient::spawn(language);
            client.connect(mode, url, true);
            clients.push(client);
        }
    }
    clients.iter().for_each(RealClient::wait_for_flags);
    clients
}

#[track_caller]
fn assert_all(clients: &[RealClient], key: &str, value: i64) {
    for client in clients {
        assert_eq!(client.ask("number", key), value, "{}", client.name);
    }
}

/// A client that polls takes up to 30 seconds.
#[track_caller]
fn wait_for_all(clients: &[RealClient], key: &str, value: i64) {
    for client in clients {
        let what = format!("{} to give {value} for {key}", client.name);
        wait_until(&what, || client.ask("number", key) == value);
    }
}

#[test]
#[ignore = "run .ci/real-clients"]
fn they_initialize_see_an_update_and_their_events_arrive_once() {
    let mock = service();
    mock.set_value("doomed", 1);
    let mut relay = Relay::of(&mock, "");
    let clients = start(&ALL_MODES, &relay.url);
    assert_all(&clients, "limit", 1);
    mock.apply(Changes::new().value("limit", 2).delete_flag("doomed"));
    wait_for_all(&clients, "limit", 2);
    wait_for_all(&clients, "doomed", -1);

    mock.set_value("counted", 3);
    relay.catch_up_with(&mock);
    let (providers, sdks): (Vec<_>, Vec<_>) = clients
        .into_iter()
        .partition(|it| it.name.ends_with("ofrep"));
    assert_all(&providers, "counted", 3);
    for sdk in &sdks {
        sdk.ask("track", &*sdk.name);
    }
    wait_until("every event", || {
        mock.events_of_kind("custom").len() >= sdks.len()
    });
    wait_until("every diagnostic event", || {
        mock.diagnostics().len() >= sdks.len()
    });
    relay.terminate();
    let events = mock.events_of_kind("custom");
    for sdk in &sdks {
        let own = events.iter().filter(|event| event["key"] == sdk.name);
        assert_eq!(own.count(), 1, "{}", sdk.name);
    }
    let summaries = mock.events_of_kind("summary");
    let counts = summaries
        .iter()
        .map(|it| &it["features"]["counted"]["counters"][0]["count"]);
    assert_eq!(
        counts.filter_map(Value::as_u64).sum::<u64>(),
        providers.len() as u64
    );
}

#[test]
#[ignore = "run .ci/real-clients"]
fn they_keep_their_flags_through_a_401_and_a_crash_and_never_see_the_401() {
    let (mock, folder) = (service(), Folder::new());
    let config = environment(&mock.url()) + "cache_file = 'flags.cache'";
    let relay = Relay::in_folder(&folder, &config).ready();
    let balancer = Balancer::before(&relay);
    let clients = start(&ALL_MODES, &balancer.url);
    wait_until("the cache file", || folder.path("flags.cache").exists());
    let wait_for_streams = |relay: &Relay| {
        wait_until("the streams", || {
            relay.status("streams") == 2 * STREAMS.len()
        });
        wait_until("a 401", || relay.status("lastError/statusCode") == 401);
    };

    refuse_everything(&mock);
    wait_for_streams(&relay);
    assert_all(&clients, "limit", 1);

    balancer.send_to(None);
    drop(relay);
    // An OFREP provider holds no flags.
    let (providers, sdks): (Vec<_>, Vec<_>) = clients
        .into_iter()
        .partition(|it| it.name.ends_with("ofrep"));
    assert_all(&sdks, "limit", 1);
    let relay = Relay::in_folder(&folder, &config);
    balancer.send_to(Some(&relay));
    wait_for_streams(&relay);
    assert_all(&sdks, "limit", 1);
    wait_for_all(&providers, "limit", 1);
    assert_all(&start(&ALL_MODES, &balancer.url), "limit", 1);

    mock.set_value("limit", 2);
    mock.heal_all();
    wait_for_all(&sdks, "limit", 2);
    wait_for_all(&providers, "limit", 2);
    assert!(balancer.count("HTTP/1.1 200") > 0);
    assert_eq!(balancer.count("HTTP/1.1 401"), 0);
}

#[test]
#[ignore = "run .ci/real-clients"]
fn replicas_give_each_others_clients_the_changes_and_node_everything() {
    let mock = service();
    let replicas = [(); 2].map(|()| Relay::of(&mock, ""));
    let balancer = Balancer::before(&replicas[0]);
    let clients = start(&["fdv2-stream"], &balancer.url);
    wait_until("the streams", || {
        balancer.count("server-intent\n") == clients.len()
    });
    let full_transfers = balancer.count("xfer-full");
    for (value, replica) in [(2, &replicas[1]), (3, &replicas[0])] {
        balancer.send_to(None);
        mock.set_value("limit", value);
        replica.catch_up_with(&mock);
        balancer.send_to(Some(replica));
        wait_for_all(&clients, "limit", value);
    }
    // Each of the two moves sends Node everything, and Python the changes.
    assert_eq!(balancer.count("xfer-full"), full_transfers + 2);
    assert_eq!(balancer.count("xfer-changes"), 2);
}

#[test]
#[ignore = "run .ci/real-clients"]
fn they_follow_the_saves_of_a_flag_file() {
    let folder = Folder::new();
    folder.save(
        "flags.yaml",
        include_str!("../../../../../examples/flags.yaml"),
    );
    let relay = Relay::spawn(&mut folder.command("relay --flags flags.yaml"));
    let clients = start(&STREAMS, &relay.url);
    assert_all(&clients, "max-items", 25);
    let rule = "{variation: 1, clauses: [{attribute: plan, op: in, values: [pro]}]}";
    let flag = format!(
        "{{on: true, variations: [1, 26], fallthrough: {{variation: 0}}, rules: [{rule}]}}"
    );
    folder.save("flags.yaml", format!("flags: {{max-items: {flag}}}"));
    wait_for_all(&clients, "max-items", 26);
}
