//! A new SDK key for the same environment, from code or from a file.

use std::fs;

use flagkeel::{Client, Events, Settings, State};
use sdk_test_harness::mock::Endpoint;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use crate::cache::{cached, from_cache_alone, take_down};
use crate::child::{is_child, rerun};
use crate::log_lines::Log;
use crate::support::{KEY, builder, number, ready, service, wait_until};

#[test]
fn a_parked_client_takes_the_new_key_from_its_file_and_no_bad_one() {
    if !is_child() {
        return rerun(&[]);
    }
    let (log, mock, folder) = (Log::capture(), service(), TempDir::new().unwrap());
    let path = folder.path().join("key");
    fs::write(&path, KEY).unwrap();
    let settings = json!({"sdk_key": {"file": path}, "base_url": mock.url()});
    let cache = folder.path().join("flags.cache");
    let builder = Settings::deserialize(settings)
        .unwrap()
        .into_builder()
        .cache_file(&cache);
    let span = tracing::error_span!("flags", tenant = "north");
    let client = ready(builder.events(Events::off()).span(span));

    fs::write(&path, "").unwrap();
    wait_until("the warning", || {
        let is_it = |line: &String| line.contains(r#"flags{tenant="north"}: the SDK key stays"#);
        log.take().iter().any(is_it)
    });
    mock.set_value("limit", 2);
    wait_until("the update", || number(&client, "limit") == 2);

    mock.set_key(Some("new-key"));
    mock.drop_streams();
    wait_until("a 401", || {
        let status = client.status();
        status
            .last_error()
            .is_some_and(|it| it.error.status_code() == Some(401))
    });
    mock.set_value("limit", 3);
    fs::write(&path, "\u{feff}new-key\r\n").unwrap();
    wait_until("the new key's flags", || number(&client, "limit") == 3);
    wait_until("the state", || client.status().state() == State::Valid);
    assert!(!log.take().concat().contains("new-key"));

    take_down(&mock);
    fs::write(&path, "third").unwrap();
    wait_until("the cache file", || {
        number(&from_cache_alone("third", &cache), "limit") == 3
    });
}

#[test]
fn a_cache_file_of_an_accepted_key_opens_and_then_needs_that_key_no_more() {
    let (mock, _folder, path) = cached();
    take_down(&mock);
    let new = builder(&mock).sdk_key("new-key").cache_file(&path);
    let client = new.accept_keys(["other", KEY]).start().unwrap();
    assert_eq!(number(&client, "limit"), 1);
    client.close_blocking().unwrap();

    for (key, limit) in [("new-key", 1), (KEY, 1), ("other", -1)] {
        assert_eq!(number(&from_cache_alone(key, &path), "limit"), limit);
    }
    let is_new =
        |it: &sdk_test_harness::mock::Request| it.header("authorization") == Some("new-key");
    assert!(mock.all_requests().iter().all(is_new));
}

#[test]
fn a_rotation_in_an_outage_opens_the_cache_file_to_the_new_key_at_once() {
    let (mock, _folder, path) = cached();
    let client = ready(builder(&mock).cache_file(&path));
    take_down(&mock);
    mock.drop_streams();
    client.set_sdk_keys("second", [KEY]).unwrap();
    client.set_sdk_keys("third", ["second"]).unwrap();
    let opens = |key| number(&from_cache_alone(key, &path), "limit") == 1;
    wait_until("the new key", || opens("third"));
    client.set_sdk_key("stranger").unwrap();
    client.close_blocking().unwrap();
    assert_eq!(["third", KEY, "stranger"].map(opens), [true, true, false]);
}

#[test]
fn a_client_starts_from_anothers_flags_only_if_they_have_a_key_in_common() {
    let mock = service();
    let old = ready(builder(&mock));
    take_down(&mock);
    for (key, accepted, limit) in [(KEY, None, 1), ("new", Some(KEY), 1), ("new", None, -1)] {
        let new = builder(&mock).sdk_key(key).accept_keys(accepted);
        let new = new.starting_from(&old).start().unwrap();
        assert_eq!(number(&new, "limit"), limit);
        assert_ne!(new.status().state(), State::Valid);
    }
}

#[test]
fn a_check_finds_the_mistakes_of_a_start_and_does_nothing() {
    let (mock, folder) = (service(), TempDir::new().unwrap());
    let good = || builder(&mock).cache_file(folder.path().join("flags.cache"));
    good().check().unwrap();
    let mistakes: [fn(_) -> _; 5] = [
        |it: flagkeel::ClientBuilder| it.poll_url("nowhere"),
        |it| it.cache_file("/"),
        |it| it.overrides_file("overrides.toml"),
        |it| it.accept_keys(["line\nbreak"]),
        |it| it.events(Events::new().capacity(0)),
    ];
    for mistake in mistakes {
        let [checked, started] = [mistake(good()).check(), mistake(good()).start().map(drop)];
        assert_eq!(
            checked.unwrap_err().to_string(),
            started.unwrap_err().to_string()
        );
    }
    // Had a check started anything, its request would have come before this one's.
    drop::<Client>(ready(builder(&mock)));
    assert_eq!(mock.request_count(Endpoint::Poll), 1);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_client_stands_still_for_as_long_as_its_successor_runs() {
    let mock = service();
    let old = ready(builder(&mock));
    let witness = ready(builder(&mock));
    let new = ready(builder(&mock).starting_from(&old));
    mock.wait_for_streams(3);
    mock.set_value("limit", 2);
    wait_until("the update", || {
        [&new, &witness].map(|it| number(it, "limit")) == [2; 2]
    });
    // The old client's own stream may be the last to bring the update.
    wait_until("its age", || !old.status().stale_for().is_zero());
    assert_eq!(number(&old, "limit"), 1);
    new.close_blocking().unwrap();
    wait_until("the old client", || number(&old, "limit") == 2);
}
