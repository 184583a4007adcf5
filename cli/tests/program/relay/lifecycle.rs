//! Starting beside an environment that cannot, checking, logging and draining.

use std::process::Command;

use flagkeel::reqwest::Method;
use serde_json::{Value, json};

use super::caller::Answer;
use super::reloading::{named, service_with, take_down};
use super::running::environment;
use super::staleness::refuse_everything;
use super::{Relay, service, wait_until};
use crate::support::{Folder, KEY, Run};

#[test]
fn a_refused_key_or_a_bad_overrides_file_holds_up_no_other_environment() {
    let (mock, refusing, folder) = (service(), service_with(2), Folder::new());
    refuse_everything(&refusing);
    folder.save("overrides.yaml", "flagValues: {limit: 7");
    let config = environment(&mock.url())
        + &named("refused", "'refused-key'", &refusing)
        + &named("broken", "'broken-key'", &mock)
        + "overrides_file = 'overrides.yaml'";
    let relay = Relay::in_folder(&folder, &config).ready();
    let readiness = |name| relay.get(&format!("/ready/{name}")).status;
    assert_eq!(
        ["default", "refused", "broken/", "typo"].map(readiness),
        [200, 503, 503, 404]
    );
    assert_eq!(relay.limit_for("broken-key"), 503);
    assert_eq!(
        relay.get("/status").json()["environments"]["broken"],
        json!({"state": "OFF", "hasData": false, "startFailing": true})
    );
    assert!(relay.has_metric(r#"flagkeel_relay_start_failing{environment="broken"} 1"#));

    folder.save("overrides.yaml", "flagValues: {limit: 7}");
    refusing.heal_all();
    wait_until("both", || ["refused", "broken/"].map(readiness) == [200; 2]);
    assert_eq!(
        ["refused-key", "broken-key"].map(|key| relay.limit_for(key)),
        [2, 7]
    );
    assert_eq!(relay.log().matches("overrides.yaml:1:").count(), 1);
}

#[test]
fn a_relay_whose_only_key_is_refused_is_not_ready() {
    let mock = service();
    refuse_everything(&mock);
    let relay = Relay::configured(&environment(&mock.url()));
    wait_until("a 401", || relay.status("lastError/statusCode") == 401);
    assert_eq!(relay.get("/ready").status, 503);
}

#[test]
fn it_drains_after_sigterm_until_the_delay_ends_or_a_second_signal() {
    let mock = service();
    let config = |delay| format!("drain_delay = '{delay}'\n{}", environment(&mock.url()));
    let mut relay = Relay::configured(&config("1h")).ready();
    relay.signal("TERM");
    wait_until("the drain", || relay.get("/ready").status == 503);
    assert_eq!(relay.get("/ready/default").status, 503);
    assert_eq!(relay.get("/status").json()["ready"], false);
    let mut stream = relay.stream("/sdk/stream");
    stream.transfer();
    mock.set_value("limit", 2);
    assert_eq!(stream.transfer(), "xfer-changes +limit");
    assert_eq!(relay.post("/bulk", "[{}]").status, 202);
    relay.terminate();
    assert_eq!(mock.events_of_kind("relayMetrics").len(), 1);
    assert_eq!(mock.event_count(), 2);

    let mut relay = Relay::configured(&config("50ms")).ready();
    relay.terminate();
    assert!(relay.log().contains("draining for 50ms"));
}

#[test]
fn sighup_without_a_file_stops_nothing() {
    let mock = service();
    let mut command = Folder::new().command(&format!("relay --url {}", mock.url()));
    let mut relay = Relay::spawn(command.current_dir(".")).ready();
    relay.signal("HUP");
    relay.wait_for_log("no configuration file", 1);
    assert_eq!(relay.limit_for(KEY), 1);
    relay.terminate();
}

#[test]
fn a_check_of_the_file_finds_each_kind_of_mistake_and_touches_nothing() {
    let (mock, folder) = (service(), Folder::new());
    let good = environment(&mock.url()) + "cache_file = 'c'\noverrides_file = 'o.yaml'\n";
    let check = |config: &str| {
        folder
            .save("relay.toml", config)
            .run("relay --config relay.toml --check-config")
    };
    assert_eq!(
        check(&good).ok(),
        "relay.toml is good, and has 1 environment\n"
    );
    check(&(good.clone() + "events.capacity = 0")).assert(1, "line 14, column 8");
    check(&(good.clone() + "accept_keys = 'k'")).assert(1, "accept_keys");
    check(&format!("drain_delay = 5\n{good}")).assert(1, r#"such as "10s""#);
    check(&format!("tls = {{ certificate = 'a', key = 'b' }}\n{good}")).assert(1, "PEM");
    folder.save("o.yaml", "flagValue: {}");
    check(&good).assert(1, "o.yaml:1:1");
    assert!(mock.all_requests().is_empty() && !folder.path("c").exists());
}

#[test]
fn each_line_of_a_json_log_is_an_object_and_those_of_an_environment_name_it() {
    let (mock, failing, folder) = (service(), service(), Folder::new());
    take_down(&failing);
    let config = environment(&mock.url())
        + "cache_file = 'c'\noverrides_file = 'o.yaml'\n"
        + &named("failing", "'other'", &failing).replace("60s", "2s");
    folder
        .save("relay.toml", config)
        .save("o.yaml", "flagValues: {banner: red}");
    let mut relay =
        Relay::spawn(&mut folder.command("relay --config relay.toml --log-format json"));
    wait_until("flags", || relay.get("/ready/default").status == 200);
    relay.evaluate("missing", json!({"targetingKey": "u"}));
    Answer::to(relay.with_key("other", Method::POST, "/bulk").body("[{}]"));
    folder.save("o.yaml", "{");
    relay.wait_for_log("the overrides file is bad", 1);
    relay.signal("TERM");
    assert_eq!(relay.process.wait().unwrap().code(), Some(1));

    let lines = Vec::from_iter(relay.log().lines().map(|it| it.parse::<Value>().unwrap()));
    let of = |environment: Value| {
        let is_ours = |line: &&Value| line["target"].as_str().unwrap().starts_with("flagkeel");
        let lines = lines.iter().filter(is_ours);
        let lines = lines.filter(|line| line["span"]["environment"] == environment);
        Vec::from_iter(lines.map(|line| line["message"].as_str().unwrap()))
    };
    let mut unnamed = of(Value::Null);
    unnamed.retain(|it| !it.starts_with("the limit on open files"));
    assert_eq!(
        unnamed,
        [
            "stopping",
            "the relay stopped before it could deliver 1 event of `failing`"
        ]
    );
    let [default, failing] = ["default", "failing"].map(|name| of(name.into()).concat());
    for text in [
        "cache file is missing",
        "gives its default",
        "overrides file is bad",
    ] {
        assert!(default.contains(text), "{text}: {default}");
    }
    assert!(failing.contains("the source failed") && failing.contains("events are dropped"));
}

#[test]
fn every_metric_has_a_line_of_help() {
    let mock = service();
    let metrics = Relay::of(&mock, "").get("/metrics").text();
    let named = |start| {
        let lines = metrics.lines().filter_map(|line| line.strip_prefix(start));
        Vec::from_iter(lines.map(|line| line.split_once(' ').unwrap().0))
    };
    assert!(named("# TYPE ").len() > 25);
    assert_eq!(named("# HELP "), named("# TYPE "));
}

#[test]
fn flag_files_are_merged_and_their_cache_outlasts_a_bad_save() {
    let folder = Folder::new();
    let config = "[environments.default]
        sdk_key = { env = 'FLAGKEEL_SDK_KEY' }
        cache_file = 'c'
        events.enabled = false
        data_system.initializers = []
        data_system.synchronizers = [{ files.paths = ['a.yaml', 'b.yaml'] }]";
    folder.save("relay.toml", config);
    for arguments in [
        "--flags a.yaml --flags b.yaml --cache c",
        "--config relay.toml",
    ] {
        let command = || -> Command { folder.command(&format!("relay {arguments}")) };
        let flags = |relay: &Relay| relay.get("/sdk/latest-all").json();
        folder
            .save("a.yaml", "flagValues: {limit: 1}")
            .save("b.yaml", "flagValues: {banner: red}");
        let mut relay = Relay::spawn(&mut command()).ready();
        let good = flags(&relay);
        assert_eq!(good["flags"].as_object().unwrap().len(), 2);
        folder.save("a.yaml", "flagValues: {limit: 2");
        relay.terminate();

        let relay = Relay::spawn(&mut command()).ready();
        assert_eq!(flags(&relay), good);
        assert_eq!(relay.status("origin/kind"), "cache");
        relay.wait_for_log("a.yaml", 1);
        folder.save("a.yaml", "flagValues: {limit: 2}");
        wait_until("the mend", || relay.limit_for(KEY) == 2);
        drop(relay);
        std::fs::remove_file(folder.path("c")).unwrap();
    }
    folder.save("a.yaml", "{");
    Run::of(&mut folder.command("relay --flags a.yaml --cache c --listen 127.0.0.1:0"))
        .assert(2, "a.yaml");
}
