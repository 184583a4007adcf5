//! Changes of the configuration, its secrets and its certificate, with no restart.

use flagkeel::reqwest::Method;
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use serde_json::{Value, json};

use super::caller::{Answer, Stream};
use super::certificates::{Authority, TLS};
use super::running::environment;
use super::{Relay, service, wait_until};
use crate::support::{Folder, KEY};

const READ_AGAIN: &str = "the configuration has been read again";

/// An environment whose `sdk_key` is this TOML.
pub(super) fn named(name: &str, key: &str, mock: &MockService) -> String {
    let table = environment(&mock.url()).replace(".default", &format!(".{name}"));
    table.replace(r#"{ env = "FLAGKEEL_SDK_KEY" }"#, key)
}

pub(super) fn service_with(limit: i64) -> MockService {
    MockService::with_data(Data::new().value("limit", limit))
}

pub(super) fn take_down(mock: &MockService) {
    for endpoint in Endpoint::DATA.into_iter().chain([Endpoint::Events]) {
        mock.fault(endpoint, Fault::status(503));
    }
    mock.drop_streams();
}

impl Relay {
    /// The value of `limit` for a caller with this key, or else the answer's status.
    #[track_caller]
    pub(super) fn limit_for(&self, key: &str) -> Value {
        let request = self.with_key(key, Method::POST, "/ofrep/v1/evaluate/flags");
        let answer = Answer::to(request.body(r#"{"context": {"targetingKey": "u"}}"#));
        if answer.status != 200 {
            return answer.status.into();
        }
        let flags = answer.json()["flags"].take();
        let mut flags = flags.as_array().unwrap().iter();
        flags.find(|it| it["key"] == "limit").unwrap()["value"].clone()
    }

    #[track_caller]
    fn stream_with(&self, key: &str) -> Stream {
        let mut stream = Stream::to(self.with_key(key, Method::GET, "/sdk/stream"));
        assert!(stream.transfer().starts_with("xfer-full"));
        stream
    }

    #[track_caller]
    pub(super) fn track(&self, key: &str, name: &str) {
        let batch = json!([{"kind": "custom", "key": name}]).to_string();
        let request = self.with_key(key, Method::POST, "/bulk");
        assert_eq!(Answer::to(request.body(batch)).status, 202);
    }

    /// Saves the file, sends SIGHUP, and waits until the relay has taken it.
    #[track_caller]
    pub(super) fn reload(&self, folder: &Folder, config: &str) {
        let readings = self.log().matches(READ_AGAIN).count();
        folder.save("relay.toml", config);
        self.signal("HUP");
        self.wait_for_log(READ_AGAIN, readings + 1);
    }
}

#[track_caller]
pub(super) fn assert_arrive(mock: &MockService, names: &[&str]) {
    wait_until("the events", || {
        mock.events_of_kind("custom").len() >= names.len()
    });
    let events = mock.events_of_kind("custom");
    let mut arrived = Vec::from_iter(events.iter().map(|it| it["key"].as_str().unwrap()));
    arrived.sort_unstable();
    assert_eq!(arrived, names);
}

#[test]
fn environments_come_and_go_and_the_others_notice_nothing() {
    let (first, second, folder) = (service(), service_with(2), Folder::new());
    let one = environment(&first.url());
    let mut relay = Relay::in_folder(&folder, &one).ready();
    let mut stream = relay.stream_with(KEY);
    first.wait_for_streams(1);
    first.fault(Endpoint::Events, Fault::status(503));
    relay.track(KEY, "held");

    take_down(&second);
    folder.save(
        "relay.toml",
        one.clone() + &named("other", "'other-key'", &second),
    );
    wait_until("the new environment", || {
        relay.get("/ready/other").status == 503
    });
    assert_eq!(relay.get("/ready").status, 200);
    second.heal_all();
    wait_until("its flags", || relay.limit_for("other-key") == 2);
    let others_stream = relay.stream_with("other-key");
    relay.track("other-key", "last");

    folder.save("relay.toml", &one);
    others_stream.assert_ends();
    assert_eq!(relay.limit_for("other-key"), 401);
    assert_eq!(relay.get("/ready/other").status, 404);
    assert!(!relay.get("/metrics").text().contains(r#""other""#));
    assert_arrive(&second, &["last"]);
    wait_until("its stream upstream to end", || second.open_streams() == 0);

    first.set_value("limit", 3);
    assert_eq!(stream.transfer(), "xfer-changes +limit");
    assert_eq!(first.request_count(Endpoint::Stream), 1);
    first.heal_all();
    relay.terminate();
    assert_arrive(&first, &["held"]);
}

#[cfg(target_os = "linux")]
#[test]
fn environments_that_have_gone_leave_no_thread_and_no_open_file() {
    let (mock, folder) = (service(), Folder::new());
    let one = environment(&mock.url());
    let relay = Relay::in_folder(&folder, &one).ready();
    let count = |what: &str| {
        let entries = std::fs::read_dir(format!("/proc/{}/{what}", relay.process.id()));
        entries.unwrap().count()
    };
    let before = ["task", "fd"].map(count);
    for round in 0..12 {
        let other = named(&format!("e{round}"), &format!("'key-{round}'"), &mock);
        relay.reload(&folder, &(one.clone() + &other));
        wait_until("its flags", || {
            relay.limit_for(&format!("key-{round}")) == 1
        });
    }
    relay.reload(&folder, &one);
    wait_until("the threads and files to go", || {
        count("task") <= before[0] + 5 && count("fd") <= before[1] + 5
    });
}

#[test]
fn a_new_upstream_in_an_outage_keeps_the_flags_and_gets_the_held_events() {
    let (old, new, folder) = (service(), service_with(2), Folder::new());
    let mut relay = Relay::in_folder(&folder, &environment(&old.url())).ready();
    old.set_value("earlier", 1);
    relay.catch_up_with(&old);
    let stream = relay.stream_with(KEY);
    take_down(&old);
    take_down(&new);
    relay.track(KEY, "a");

    relay.reload(&folder, &(environment(&new.url()) + "events.gzip = false"));
    relay.reload(&folder, &environment(&new.url()));
    stream.assert_ends();
    assert_eq!(relay.limit_for(KEY), 1);
    assert!(relay.get("/changes").text().contains("earlier"));
    relay.track(KEY, "b");
    wait_until("both batches", || {
        relay.status("events/awaitingDelivery") == 2
    });
    assert_ne!(relay.status("staleForMs"), 0);

    new.heal_all();
    wait_until("the new flags", || relay.limit_for(KEY) == 2);
    relay.terminate();
    assert_arrive(&new, &["a", "b"]);
}

#[test]
fn keys_that_change_places_take_their_flags_along() {
    let (first, second, folder) = (service(), service_with(2), Folder::new());
    let config =
        |[one, other]: [&str; 2]| named(one, "'one'", &first) + &named(other, "'two'", &second);
    let relay = Relay::in_folder(&folder, &config(["a", "b"])).ready();
    take_down(&first);
    take_down(&second);
    relay.reload(&folder, &config(["b", "a"]));
    assert_eq!(["one", "two"].map(|key| relay.limit_for(key)), [1, 2]);
}

#[test]
fn a_bad_save_changes_nothing_and_shows_everywhere() {
    let (mock, other, folder) = (service(), service(), Folder::new());
    let good = environment(&mock.url());
    let relay = Relay::in_folder(&folder, &good).ready();
    let mut stream = relay.stream_with(KEY);
    let added = named("added", "'added-key'", &other);
    for (config, cause) in [
        (format!("{added}{good}cache = 'c'"), "unknown field `cache`"),
        (
            format!("{added}{good}poll_url = 'nowhere'"),
            "line 23, column 9",
        ),
        (
            format!("{good}accept_keys = ['added-key']\n{added}"),
            "a key in common",
        ),
        (
            format!("{added}{good}accept_keys = [{{ file = 'gone' }}]"),
            "cannot be read",
        ),
        (String::new(), "nothing to serve"),
    ] {
        folder.save("relay.toml", config);
        relay.signal("HUP");
        relay.wait_for_log(cause, 1);
        wait_until("the status", || {
            relay.get("/status").json()["configRefused"] == true
        });
        assert!(relay.has_metric("flagkeel_relay_config_refused 1"));
        assert_eq!([KEY, "added-key"].map(|key| relay.limit_for(key)), [1, 401]);
    }
    assert!(other.all_requests().is_empty() && !relay.log().contains("added-key"));

    folder.save("relay.toml", good);
    wait_until("the mend", || {
        relay.has_metric("flagkeel_relay_config_refused 0")
    });
    mock.set_value("limit", 2);
    assert_eq!(stream.transfer(), "xfer-changes +limit");
}

#[test]
fn a_setting_that_needs_a_restart_is_named_and_the_rest_takes_effect() {
    let (mock, folder) = (service(), Folder::new());
    let good = environment(&mock.url());
    let relay = Relay::in_folder(&folder, &good).ready();
    Authority::new(&folder).issue(&folder);
    let config = format!("{TLS}limits.connections = 9\n{good}accept_keys = ['second']");
    relay.reload(&folder, &config);
    assert_eq!(relay.limit_for("second"), 1);
    let status = relay.get("/status").json();
    assert_eq!(status["needsRestart"], json!(["tls", "limits.connections"]));
    assert!(
        relay
            .log()
            .contains(r#"after a restart settings="tls, limits.connections""#)
    );
    assert!(relay.has_metric("flagkeel_relay_needs_restart 2"));

    relay.reload(&folder, &good);
    wait_until("no need", || {
        relay.has_metric("flagkeel_relay_needs_restart 0")
    });
}

#[test]
fn a_rotation_in_an_outage_refuses_nobody_and_loses_nothing() {
    let (mock, folder) = (service(), Folder::new());
    let config = |key, more| named("default", key, &mock) + "cache_file = 'flags.cache'\n" + more;
    let relay = Relay::in_folder(&folder, &config("'old'", "")).ready();
    let mut old_stream = relay.stream_with("old");
    wait_until("the cache file", || folder.path("flags.cache").exists());
    take_down(&mock);
    relay.track("old", "a");

    relay.reload(&folder, &config("'new'", "accept_keys = ['old']"));
    assert_eq!(relay.limit_for("new"), 1);
    let mut new_stream = relay.stream_with("new");
    relay.track("old", "b");
    relay.track("new", "c");
    for keys in ["accept_keys = ['old']", ""] {
        let beside = Folder::new();
        wait_until("a relay that starts in the outage", || {
            beside.save("flags.cache", folder.read("flags.cache"));
            Relay::in_folder(&beside, &config("'new'", keys)).limit_for("new") == 1
        });
    }

    mock.set_key(Some("new"));
    mock.set_value("limit", 2);
    mock.heal_all();
    for stream in [&mut old_stream, &mut new_stream] {
        assert!(stream.transfer().contains("+limit"));
    }
    assert_arrive(&mock, &["a", "b", "c"]);
    assert_eq!(relay.get("/status").json()["unknownKeys"], 0);
    assert!(
        relay.has_metric(r#"flagkeel_relay_accepted_key_requests_total{environment="default"} 1"#)
    );

    assert!(relay.has_metric(r#"flagkeel_relay_accepted_key_streams{environment="default"} 1"#));
    relay.reload(&folder, &config("'new'", ""));
    old_stream.assert_ends();
    assert_eq!(relay.limit_for("old"), 401);
    mock.set_value("limit", 3);
    assert_eq!(new_stream.transfer(), "xfer-changes +limit");
}

#[test]
fn secrets_are_followed_even_while_the_file_or_another_secret_is_bad() {
    let (mock, moved, folder) = (service(), service_with(2), Folder::new());
    folder
        .save("a.key", "first")
        .save("b.key", "other")
        .save("url", mock.url());
    let a = named("a", "{ file = 'a.key' }", &mock);
    let a = a.replace(&format!("{:?}", mock.url()), "{ file = 'url' }");
    let relay = Relay::in_folder(&folder, &(a + &named("b", "{ file = 'b.key' }", &mock))).ready();
    let stream = relay.stream_with("first");
    folder.save("a.key", "second\n");
    stream.assert_ends();
    assert_eq!(relay.limit_for("first"), 401);
    wait_until("the new key", || relay.limit_for("second") == 1);

    folder.save("relay.toml", "[").save("b.key", "");
    folder.save("a.key", "third").save("url", moved.url());
    wait_until("the new key and URL", || relay.limit_for("third") == 2);
    assert_eq!(relay.limit_for("other"), 1);
    assert_eq!(relay.get("/status").json()["configRefused"], true);
}

#[test]
fn a_renewed_certificate_is_shown_once_its_key_fits() {
    let (mock, folder) = (service(), Folder::new());
    let authority = Authority::new(&folder);
    let first = authority.issue(&folder);
    let relay = Relay::in_folder(&folder, &format!("{TLS}{}", environment(&mock.url())));
    let request = authority.https().get(format!("{}/sdk/stream", relay.url));
    let mut stream = Stream::to(request.header("authorization", KEY));
    stream.transfer();

    let renewed = Folder::new();
    let second = authority.issue(&renewed);
    folder.save("cert.pem", renewed.read("cert.pem"));
    relay.wait_for_log("cannot be used together", 1);
    assert_eq!(authority.shown_by(&relay), first);
    folder.save("key.pem", renewed.read("key.pem"));
    wait_until("the new certificate", || {
        authority.shown_by(&relay) == second
    });

    folder.save("relay.toml", "[");
    let third = authority.issue(&folder);
    wait_until("the third", || authority.shown_by(&relay) == third);
    mock.set_value("limit", 2);
    assert_eq!(stream.transfer(), "xfer-changes +limit");
}

#[test]
fn new_settings_wait_for_their_overrides_file_to_be_good() {
    let (mock, folder) = (service(), Folder::new());
    let config = |name| environment(&mock.url()) + &format!("overrides_file = '{name}'");
    folder
        .save("a.yaml", "flagValues: {limit: 7}")
        .save("b.yaml", "flagValues: {limit: 8");
    let relay = Relay::in_folder(&folder, &config("a.yaml")).ready();
    relay.reload(&folder, &config("b.yaml"));
    wait_until("the failure", || relay.status("startFailing") == true);
    assert_eq!(relay.limit_for(KEY), 7);
    folder.save("b.yaml", "flagValues: {limit: 8}");
    wait_until("the new override", || relay.limit_for(KEY) == 8);
    assert_eq!(relay.status("startFailing"), false);
}
