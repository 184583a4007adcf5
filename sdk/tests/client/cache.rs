//! The cache file, across restarts.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use flagkeel::sources::{Files, Polling, SourceErrorKind};
use flagkeel::{Client, Context, DataSystem, Events, Origin, State};
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{KEY, PATIENCE, builder, number, ready, wait_until};

/// A service with `limit` at 1, and the cache file of a client that has seen that and closed.
pub(crate) fn cached() -> (MockService, TempDir, PathBuf) {
    let mock = MockService::with_data(Data::new().value("limit", 1).value("other", 7));
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("new-folder/flags.cache");
    ready(builder(&mock).cache_file(&path))
        .close_blocking()
        .unwrap();
    mock.clear_requests();
    (mock, folder, path)
}

pub(crate) fn take_down(mock: &MockService) {
    for endpoint in Endpoint::DATA {
        mock.fault(endpoint, Fault::status(503));
    }
}

/// A client that has only the cache file to go by.
pub(crate) fn from_cache_alone(key: &str, path: &Path) -> Client {
    let builder = Client::builder(key)
        .data_system(DataSystem::custom())
        .events(Events::off());
    builder.cache_file(path).start().unwrap()
}

#[test]
fn a_restart_with_the_service_down_serves_the_cached_flags() {
    let (mock, _folder, path) = cached();
    take_down(&mock);
    let client = builder(&mock).cache_file(path).start().unwrap();

    assert_eq!(number(&client, "limit"), 1);
    let status = client.status();
    assert_eq!(
        (status.origin(), status.state()),
        (Some(&Origin::Cache), State::Initializing)
    );
    mock.wait_for_requests(Endpoint::Stream, 1);
    let why = client.ready_blocking(Duration::ZERO).unwrap_err();
    assert!(why.to_string().contains("HTTP 503"), "{why}");
}

#[test]
fn a_restart_with_the_service_up_resumes_by_delta() {
    let (mock, _folder, path) = cached();
    let basis = mock.selector();
    mock.set_value("limit", 2);
    let client = ready(builder(&mock).cache_file(&path));

    assert_eq!(mock.requests(Endpoint::Poll)[0].basis(), Some(basis));
    assert_eq!((number(&client, "limit"), number(&client, "other")), (2, 7));
    mock.delete_flag("other");
    wait_until("the deletion", || number(&client, "other") == -1);
    client.close_blocking().unwrap();

    let later = from_cache_alone(KEY, &path);
    assert_eq!((number(&later, "limit"), number(&later, "other")), (2, -1));
}

#[test]
fn word_that_the_cache_is_current_initializes_the_client_and_ends_the_initializers() {
    let (mock, _folder, path) = cached();
    let sources = DataSystem::custom()
        .initializer(Polling::new())
        .initializer(Polling::new());
    let client = ready(builder(&mock).data_system(sources).cache_file(path));
    client.close_blocking().unwrap();
    assert_eq!(
        (number(&client, "limit"), mock.all_requests().len()),
        (1, 1)
    );
}

#[test]
fn the_cache_outranks_a_flag_file_and_never_takes_its_data() {
    let (mock, folder, path) = cached();
    take_down(&mock);
    let file = folder.path().join("flags.json");
    fs::write(&file, r#"{"flagValues": {"limit": 9}}"#).unwrap();

    let sources = DataSystem::custom()
        .initializer(Files::new(&file))
        .synchronizer(Polling::new());
    let client = builder(&mock)
        .data_system(sources)
        .cache_file(&path)
        .start()
        .unwrap();
    mock.wait_for_requests(Endpoint::Poll, 1);
    assert_eq!(number(&client, "limit"), 1);

    let sources = DataSystem::custom().synchronizer(Files::new(&file));
    let client = ready(builder(&mock).data_system(sources).cache_file(&path));
    assert_eq!(number(&client, "limit"), 9);
    client.close_blocking().unwrap();
    assert_eq!(number(&from_cache_alone(KEY, &path), "limit"), 1);
}

#[test]
fn an_unusable_file_is_ignored_with_the_reason() {
    let (_mock, _folder, path) = cached();
    let good = fs::read_to_string(&path).unwrap();
    for (key, text, reason) in [
        ("another-key", good.clone(), "another SDK key"),
        (KEY, good.replace("[7]", "[8]"), "damaged"),
        (KEY, good[..good.len() / 2].to_owned(), "damaged"),
        (KEY, String::new(), "damaged"),
        (
            KEY,
            good.replacen(r#""version":1"#, r#""version":2"#, 1),
            "format 2, from a newer release",
        ),
    ] {
        fs::write(&path, text).unwrap();
        let status = from_cache_alone(key, &path).status();
        assert!(!status.has_data());
        let error = &status.last_error().unwrap().error;
        assert_eq!(error.kind(), SourceErrorKind::StoreError);
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn the_file_is_private_and_has_no_key_in_it() {
    let (_mock, _folder, path) = cached();
    assert!(!fs::read_to_string(&path).unwrap().contains(KEY));
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&fs::metadata(&path).unwrap()) & 0o777,
        0o600
    );
}

#[test]
fn a_file_that_cannot_be_written_holds_back_no_update() {
    let (mock, _folder, path) = cached();
    let client = ready(builder(&mock).cache_file(path.join("under-a-file")));
    wait_until("the write to fail", || {
        client
            .status()
            .last_error()
            .is_some_and(|last| last.to_string().contains("cannot be written"))
    });
    mock.set_value("limit", 2);
    wait_until("the update", || number(&client, "limit") == 2);
    assert_eq!(client.status().state(), State::Valid);
}

#[test]
fn items_are_kept_as_received_even_if_they_cannot_be_decoded() {
    let (mock, _folder, path) = cached();
    mock.upsert_flag("future", json!({"on": {"from": "monday"}, "newMember": 1}));
    ready(builder(&mock).cache_file(&path))
        .close_blocking()
        .unwrap();

    assert!(
        fs::read_to_string(&path)
            .unwrap()
            .contains(r#""newMember":1"#)
    );
    assert_eq!(
        from_cache_alone(KEY, &path).status().undecodable()[0].key,
        "future"
    );
}

#[test]
fn after_a_change_of_environment_the_file_is_the_new_keys() {
    let (mock, _folder, path) = cached();
    let client = ready(builder(&mock).cache_file(&path));
    mock.wait_for_streams(1);
    mock.set_environment_id("another");
    client.set_sdk_key("new-key").unwrap();
    let with_new_key = mock.wait_for_requests(Endpoint::Stream, 2).remove(1);
    assert_eq!(
        (with_new_key.header("authorization"), with_new_key.basis()),
        (Some("new-key"), None)
    );
    mock.set_value("limit", 2);
    wait_until("the update", || number(&client, "limit") == 2);
    client.close_blocking().unwrap();

    assert_eq!(number(&from_cache_alone("new-key", &path), "limit"), 2);
    assert!(!from_cache_alone(KEY, &path).status().has_data());
}

#[test]
fn an_old_and_a_new_key_of_one_environment_share_the_file_whichever_closes_last() {
    for is_old_deaf in [false, true] {
        let (mock, _folder, path) = cached();
        let old = ready(builder(&mock).cache_file(&path));
        mock.wait_for_streams(1);
        if is_old_deaf {
            mock.silence_streams();
        }
        mock.set_value("limit", 2);
        let new = Client::builder("new-key").base_url(mock.url());
        let new = ready(new.events(Events::off()).cache_file(&path));
        new.close_blocking().unwrap();
        wait_until("the change", || is_old_deaf || number(&old, "limit") == 2);
        old.close_blocking().unwrap();
        for key in [KEY, "new-key"] {
            assert_eq!(number(&from_cache_alone(key, &path), "limit"), 2);
        }
        assert!(!from_cache_alone("third-key", &path).status().has_data());
    }
}

#[test]
fn a_fall_that_the_service_makes_replaces_what_another_process_has_written() {
    let (mock, _folder, path) = cached();
    let flag = |version| json!({"version": version, "offVariation": 0, "variations": [version]});
    let [last, first] = [(); 2].map(|()| ready(builder(&mock).cache_file(&path)));
    mock.set_data(Data::new().flag("limit", flag(5)));
    wait_until("the rise", || {
        [&first, &last].map(|it| number(it, "limit")) == [5, 5]
    });
    first.close_blocking().unwrap();
    wait_until("the fall", || {
        mock.set_data(Data::new().flag("limit", flag(2)));
        number(&from_cache_alone(KEY, &path), "limit") == 2
    });
}

#[test]
fn the_service_replaces_higher_versions_in_the_file_and_a_stale_relay_does_not() {
    for (stale, wanted) in [(None, 1), (Some("60000"), 3)] {
        let (mock, _folder, path) = cached();
        mock.set_value("limit", 2);
        mock.set_value("limit", 3);
        ready(builder(&mock).cache_file(&path))
            .close_blocking()
            .unwrap();

        let behind = MockService::with_data(Data::new().value("limit", 1).value("other", 7));
        for (endpoint, age) in Endpoint::DATA
            .into_iter()
            .filter_map(|it| Some((it, stale?)))
        {
            behind.fault(endpoint, Fault::none().header("X-Flagkeel-Stale-Ms", age));
        }
        let client = ready(builder(&behind).cache_file(&path));
        assert_eq!(number(&client, "limit"), wanted);
        client.close_blocking().unwrap();
        assert_eq!(number(&from_cache_alone(KEY, &path), "limit"), wanted);
    }
}

/// Users have such files. Never change the sample; add one for each new format.
#[test]
fn the_sample_of_format_1_opens_whole() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("flags.cache");
    fs::write(&path, include_bytes!("../samples/format-1.cache")).unwrap();
    let mock = MockService::start();
    take_down(&mock);
    let client = Client::builder("sample-key")
        .base_url(mock.url())
        .events(Events::off());
    let client = client.cache_file(path).start().unwrap();

    let banner = |key| client.variation("banner", &Context::user(key).unwrap(), String::new());
    assert_eq!(
        (banner("zoë"), banner("ada")),
        ("grün".to_owned(), "blue".to_owned())
    );
    assert_eq!(number(&client, "limit"), 25);
    assert!(client.status().stale_for() > PATIENCE);
    assert_eq!(
        mock.wait_for_requests(Endpoint::Poll, 1)[0]
            .basis()
            .as_deref(),
        Some("(p:sample:41)")
    );
}
