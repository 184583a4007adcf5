//! Flag files, saved the ways that editors and Kubernetes save them.

use std::fs;
use std::path::{Path, PathBuf};

use flagkeel::sources::{Files, Polling, SourceErrorKind};
use flagkeel::{Client, DataSystem, Origin, State};
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use tempfile::TempDir;

use crate::support::{builder, number, ready, wait_until};

fn limit(value: i64) -> String {
    format!("flagValues:\n  limit: {value}\n")
}

fn file_with(name: &str, text: &str) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    (folder, path)
}

#[track_caller]
fn wait_for_limit(client: &Client, value: i64) {
    wait_until("the file to be reloaded", || {
        number(client, "limit") == value
    });
}

#[test]
fn flags_can_be_read_as_soon_as_from_file_returns() {
    let (_folder, path) = file_with("flags.yaml", &limit(1));
    let client = Client::from_file(path).unwrap();
    assert_eq!(number(&client, "limit"), 1);
    assert_eq!(
        client.status().origin(),
        Some(&Origin::Source {
            name: "files".into()
        })
    );
    client.close_blocking().unwrap();
}

#[test]
fn from_file_names_a_file_that_is_missing_or_of_no_known_kind() {
    let folder = TempDir::new().unwrap();
    let refusal = |name| {
        Client::from_file(folder.path().join(name))
            .unwrap_err()
            .to_string()
    };
    assert!(refusal("gone.json").contains("gone.json: No such file"));
    assert!(refusal("flags.txt").contains("flags.txt: a flag file's name must end in .json"));
}

#[test]
fn saves_in_place_and_by_rename_are_seen_though_no_version_rises() {
    let (folder, path) = file_with("flags.yml", &limit(1));
    let client = Client::from_file(&path).unwrap();
    let mut changes = client.flag_changes();

    fs::write(&path, limit(2)).unwrap();
    wait_for_limit(&client, 2);
    assert_eq!(
        pollster::block_on(changes.changed()).as_deref(),
        Some("limit")
    );

    let draft = folder.path().join(".flags.yml.swp");
    fs::write(&draft, limit(3)).unwrap();
    fs::rename(&draft, &path).unwrap();
    wait_for_limit(&client, 3);
}

#[cfg(unix)]
#[test]
fn a_config_map_swap_is_seen_though_size_and_time_stay_the_same() {
    use std::os::unix::fs::symlink;

    let folder = TempDir::new().unwrap();
    let publish = |value: i64| {
        let version = folder.path().join(format!("..{value}"));
        fs::create_dir(&version).unwrap();
        fs::write(version.join("flags.yaml"), limit(value)).unwrap();
        let file = fs::File::options()
            .write(true)
            .open(version.join("flags.yaml"))
            .unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        symlink(&version, folder.path().join("..data_tmp")).unwrap();
        fs::rename(
            folder.path().join("..data_tmp"),
            folder.path().join("..data"),
        )
        .unwrap();
    };
    publish(1);
    symlink(
        Path::new("..data/flags.yaml"),
        folder.path().join("flags.yaml"),
    )
    .unwrap();
    let client = Client::from_file(folder.path().join("flags.yaml")).unwrap();
    client.ready_blocking(crate::support::PATIENCE).unwrap();

    publish(2);
    wait_for_limit(&client, 2);
}

#[test]
fn the_last_good_flags_stay_while_the_file_is_bad_empty_or_gone() {
    let (_folder, path) = file_with("flags.yaml", &limit(1));
    let client = Client::from_file(&path).unwrap();
    client.ready_blocking(crate::support::PATIENCE).unwrap();
    let says = |cause: &str| {
        wait_until(cause, || {
            client
                .status()
                .last_error()
                .is_some_and(|last| last.to_string().contains(cause))
        });
        let status = client.status();
        assert_eq!(status.state(), State::Interrupted);
        assert_eq!(
            status.last_error().unwrap().error.kind(),
            SourceErrorKind::InvalidData
        );
        assert_eq!(number(&client, "limit"), 1);
    };

    fs::write(&path, "flagValues: {}\nflagValeus:\n  limit: 2\n").unwrap();
    says("unknown field `flagValeus`");
    fs::write(&path, "").unwrap();
    says("flags.yaml: it is empty");
    fs::remove_file(&path).unwrap();
    says("No such file");

    fs::write(&path, limit(4)).unwrap();
    wait_for_limit(&client, 4);
    wait_until("recovery", || client.status().state() == State::Valid);
}

#[test]
fn a_file_initializer_is_served_until_the_service_answers() {
    let (_folder, path) = file_with("flags.yaml", &limit(1));
    let mock = MockService::with_data(Data::new().value("limit", 2));
    mock.fault(Endpoint::Poll, Fault::status(503));
    let sources = DataSystem::custom()
        .initializer(Files::new(path))
        .synchronizer(Polling::new());
    let client = ready(builder(&mock).data_system(sources));
    assert_eq!(number(&client, "limit"), 1);

    wait_until("the poll to fail", || {
        client.status().state() == State::Interrupted
    });
    mock.heal_all();
    client.retry_now();
    wait_for_limit(&client, 2);
}
