//! Changes of keys and settings that meet a mistake, an outage or a load.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use sdk_test_harness::mock::Endpoint;

use super::reloading::{assert_arrive, named, take_down};
use super::running::environment;
use super::{Relay, service, wait_until};
use crate::support::{Folder, KEY};

#[test]
fn flags_never_go_backward_while_settings_change() {
    let (mock, folder, is_done) = (service(), Folder::new(), AtomicBool::new(false));
    let config = |round| environment(&mock.url()) + &format!("events.capacity = 100{round}");
    let relay = Relay::in_folder(&folder, &config(0)).ready();
    let mut seen = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            for limit in (2..).take_while(|_| !is_done.load(Relaxed)) {
                mock.set_value("limit", limit);
                seen.push(relay.limit_for(KEY).as_i64().unwrap());
            }
        });
        let reloads = scope.spawn(|| (1..=20).for_each(|it| relay.reload(&folder, &config(it))));
        let outcome = reloads.join();
        is_done.store(true, Relaxed);
        outcome.unwrap();
    });
    assert!(seen.is_sorted() && seen.first() < seen.last(), "{seen:?}");
}

#[test]
fn a_rotation_to_another_environments_key_brings_its_callers_none_of_that() {
    let (mock, folder) = (service(), Folder::new());
    let config = |key| named("default", key, &mock) + "accept_keys = ['old']\ncache_file = 'c'\n";
    mock.set_environment_id("production");
    let mut relay = Relay::in_folder(&folder, &config("'old'")).ready();
    wait_until("the cache file", || folder.path("c").exists());
    take_down(&mock);
    relay.track("old", "a");
    relay.reload(&folder, &config("'staging'"));
    mock.set_environment_id("staging");
    mock.set_value("limit", 2);
    mock.heal_all();
    let assert_held = |relay: &Relay| {
        relay.wait_for_log("opens another environment", 1);
        assert_eq!(relay.limit_for("old"), 1);
    };
    assert_held(&relay);
    relay.terminate();
    let mut relay = Relay::in_folder(&folder, &config("'staging'"));
    assert_held(&relay);
    relay.track("old", "b");
    relay.reload(&folder, &(config("'staging'") + "events.gzip = false"));
    relay.track("old", "c");
    assert_arrive(&mock, &["a", "b", "c"]);
    let requests = mock.requests(Endpoint::Events);
    assert!(
        requests
            .iter()
            .all(|it| it.header("authorization") != Some("staging"))
    );

    mock.set_environment_id("production");
    relay.reload(&folder, &config("'new'"));
    wait_until("the flags", || relay.limit_for("old") == 2);
    relay.terminate();
}

#[test]
fn held_events_keep_their_key_when_it_is_removed_from_beside_another_environments() {
    for other_change in ["", "events.gzip = false"] {
        let (mock, folder) = (service(), Folder::new());
        let config = |key, accepted| named("default", key, &mock) + accepted;
        mock.set_environment_id("production");
        let mut relay = Relay::in_folder(&folder, &config("'old'", "")).ready();
        take_down(&mock);
        relay.track("old", "a");
        relay.reload(&folder, &config("'staging'", "accept_keys = ['old']"));
        relay.track("old", "b");
        relay.reload(&folder, &config("'staging'", other_change));
        mock.set_environment_id("staging");
        mock.heal_all();
        assert_arrive(&mock, &["a", "b"]);
        let requests = mock.requests(Endpoint::Events);
        assert!(requests.iter().all(|it| it.credential() == Some("old")));
        relay.terminate();
    }
}

#[test]
fn a_key_must_fit_an_environment_only_while_a_key_that_was_seen_to_open_it_is_accepted() {
    let (mock, folder) = (service(), Folder::new());
    let config = |key, old| {
        named("default", key, &mock) + &format!("accept_keys = ['{old}']\ncache_file = 'c'")
    };
    mock.set_environment_id("staging");
    let relay = Relay::in_folder(&folder, &config("'s1'", "k1")).ready();
    let move_to = |environment, limit| {
        mock.set_environment_id(environment);
        mock.silence_streams();
        mock.set_value("limit", limit);
    };
    move_to("production", 2);
    relay.reload(&folder, &config("'k2'", "k1"));
    wait_until("the mend", || relay.limit_for("k1") == 2);

    move_to("elsewhere", 3);
    relay.reload(&folder, &config("'e1'", "k2"));
    relay.wait_for_log("opens another environment", 1);
    relay.reload(&folder, &config("'e1'", "e1"));
    wait_until("the move", || relay.limit_for("e1") == 3);
}

#[test]
fn an_override_that_ends_with_a_change_of_settings_is_in_the_history() {
    let (mock, folder) = (service(), Folder::new());
    folder.save("o.yaml", "flagValues: {limit: 7}");
    let config = environment(&mock.url()) + "overrides_file = 'o.yaml'\n";
    let relay = Relay::in_folder(&folder, &config).ready();
    let changes = || {
        relay.get("/changes").json()["changes"]
            .as_array()
            .unwrap()
            .clone()
    };
    wait_until("the first load", || changes().len() == 2);
    let before = changes();
    relay.reload(&folder, &(config + "events.gzip = false"));
    assert_eq!(changes(), before);
    relay.reload(&folder, &environment(&mock.url()));
    assert_eq!(changes().len(), 3);
    assert_eq!(changes()[2]["summary"], "override ended");
}

#[test]
fn a_key_with_none_in_common_gets_no_old_flags_but_saves_its_environments_events() {
    for other_change in ["", "events.gzip = false"] {
        let (mock, folder) = (service(), Folder::new());
        mock.set_environment_id("production");
        let relay = Relay::in_folder(&folder, &named("default", "'old'", &mock)).ready();
        take_down(&mock);
        relay.track("old", "a");
        relay.reload(&folder, &(named("default", "'new'", &mock) + other_change));
        assert_eq!(["old", "new"].map(|key| relay.limit_for(key)), [401, 503]);
        mock.set_key(Some("new"));
        mock.heal_all();
        assert_arrive(&mock, &["a"]);
    }
}

#[test]
fn a_stop_in_the_middle_of_a_rotation_loses_no_event_of_a_revoked_key() {
    let (mock, folder) = (service(), Folder::new());
    mock.set_environment_id("production");
    let mut relay = Relay::in_folder(&folder, &named("default", "'old'", &mock)).ready();
    take_down(&mock);
    relay.reload(
        &folder,
        &(named("default", "'new'", &mock) + "accept_keys = ['old']"),
    );
    relay.track("old", "a");
    relay.wait_for_log("event delivery failed", 1);
    mock.set_key(Some("new"));
    mock.heal_all();
    relay.terminate();
    assert_arrive(&mock, &["a"]);
}

#[test]
fn flags_and_events_outlast_any_run_of_changes_in_an_outage() {
    let (mock, folder) = (service(), Folder::new());
    let config = |name, key, more| named(name, key, &mock) + "overrides_file = 'o.yaml'\n" + more;
    let mut relay = Relay::in_folder(&folder, &config("a", "'k1'", "")).ready();
    take_down(&mock);
    relay.track("k1", "a");
    for (overrides, name, key, more) in [
        ("{}", "b", "k2", "accept_keys = ['k1']"),
        ("{", "b", "k2", "events.gzip = false"),
        ("{", "b", "k3", "events.gzip = false\naccept_keys = ['k2']"),
        ("{", "b", "k3", "events.gzip = false"),
        ("{}", "b", "k3", "cache_file = 'c'"),
    ] {
        let quoted = format!("'{key}'");
        let table = named(name, &quoted, &mock) + "overrides_file = 'o.yaml'\n" + more;
        relay.reload(folder.save("o.yaml", overrides), &table);
        assert_eq!(relay.limit_for(key), 1, "{more}");
    }
    wait_until("the cache file", || folder.path("c").exists());
    let beside = Relay::in_folder(&folder, &config("b", "'k3'", "cache_file = 'c'"));
    assert_eq!(beside.limit_for("k3"), 1);
    mock.set_key(Some("k3"));
    mock.heal_all();
    relay.terminate();
    assert_arrive(&mock, &["a"]);
}

#[test]
fn batches_that_come_during_a_handover_push_out_none_that_were_accepted() {
    let (mock, folder) = (service(), Folder::new());
    let config = "limits.held_event_bytes = 20_000\n".to_owned() + &environment(&mock.url());
    let mut relay = Relay::in_folder(&folder, &config).ready();
    take_down(&mock);
    let fill = || {
        (0..)
            .take_while(|_| relay.post("/bulk", "[{}]").status == 202)
            .count()
    };
    let mut slow =
        relay.raw("POST /bulk HTTP/1.1\r\nauthorization: KEY\r\ncontent-length: 2\r\n\r\n[");
    let mut accepted = fill();
    relay.reload(&folder, &(config + "events.gzip = false"));
    accepted += fill();
    slow.write_all(b"]").unwrap();
    mock.heal_all();
    relay.terminate();
    assert_eq!(mock.event_count(), accepted);
}

#[test]
fn an_emptied_file_of_an_accepted_key_removes_it_and_a_missing_one_holds_up_no_other() {
    let (mock, folder) = (service(), Folder::new());
    let config = named("a", "{ file = 'key' }", &mock) + "accept_keys = [{ file = 'old' }]";
    let relay = Relay::in_folder(folder.save("key", "k2").save("old", "k1"), &config).ready();
    relay.reload(folder.save("old", "\n"), &config);
    assert_eq!(
        ["k1", "k2", ""].map(|key| relay.limit_for(key)),
        [401, 1, 401]
    );
    std::fs::remove_file(folder.path("old")).unwrap();
    folder.save("key", "k3");
    wait_until("the new key", || relay.limit_for("k3") == 1);
}

#[cfg(unix)]
#[test]
fn a_secret_in_a_pipe_is_read_once_and_the_others_are_followed() {
    let (mock, folder) = (service(), Folder::new());
    let pipe = folder.path("pipe");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    thread::spawn(move || std::fs::write(pipe, "piped"));
    let config = named("a", "{ file = 'pipe' }", &mock) + &named("b", "{ file = 'key' }", &mock);
    let relay = Relay::in_folder(folder.save("key", "k1"), &config).ready();
    relay.reload(folder.save("key", "k2"), &config);
    wait_until("both keys", || {
        ["piped", "k2"].map(|key| relay.limit_for(key)) == [1, 1]
    });
    folder.save("relay.toml", config + "events.gzip = false");
    relay.wait_for_log("can be read only once", 1);
}

#[test]
fn sighup_ends_a_park() {
    let (mock, folder) = (service(), Folder::new());
    mock.set_key(Some("other"));
    let config = format!(
        "[environments.default]\nsdk_key = '{KEY}'\nbase_url = '{}'",
        mock.url()
    );
    let relay = Relay::in_folder(
        &folder,
        &(config + "\ndata_system.synchronizers = ['streaming']"),
    );
    relay.wait_for_log("source=streaming", 2);
    mock.set_key(None);
    relay.signal("HUP");
    relay.ready();
}
