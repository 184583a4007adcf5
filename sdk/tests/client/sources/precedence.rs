//! Where two features meet, the better flags are served, and their age is told truly.

use std::fs;
use std::time::{Duration, Instant};

use flagkeel::sources::{Attempt, ChangeSet, Files, Polling, Source, SourceError, Streaming};
use flagkeel::{DataSystem, SourceState, State};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::Handle;

use super::{INSTANT, quick, service};
use crate::cache::{from_cache_alone, take_down};
use crate::support::{KEY, PATIENCE, builder, number, ready, wait_until};

#[test]
fn after_a_401_a_file_behind_the_stream_does_not_replace_live_flags() {
    let (mock, folder) = (service(), TempDir::new().unwrap());
    let file = folder.path().join("shipped.json");
    fs::write(&file, r#"{"flagValues": {"limit": 9}}"#).unwrap();
    let sources = DataSystem::custom()
        .synchronizer(Streaming::new())
        .synchronizer(Files::new(file));
    let client = ready(builder(&mock).data_system(sources.timers(quick())));

    mock.fault(Endpoint::Stream, Fault::status(401).once());
    mock.drop_streams();
    wait_until("the park", || {
        client.status().synchronizers()[0].state == SourceState::Parked
    });
    wait_until("the flags to grow stale", || {
        client.status().stale_for() > 50 * INSTANT
    });
    assert_eq!(
        (number(&client, "limit"), client.status().state()),
        (1, State::Interrupted)
    );
}

#[test]
fn on_demand_with_only_a_file_refresh_reads_the_file_again() {
    let (mock, folder) = (service(), TempDir::new().unwrap());
    let file = folder.path().join("flags.json");
    fs::write(&file, r#"{"flagValues": {"limit": 8}}"#).unwrap();
    let settings = json!({"on_demand": true, "initializers": [{"files": {"paths": [file]}}]});
    let client = ready(builder(&mock).data_system(serde_json::from_value(settings).unwrap()));

    fs::write(&file, r#"{"flagValues": {"limit": 9}}"#).unwrap();
    client.refresh_blocking(Duration::ZERO, PATIENCE).unwrap();
    assert_eq!(number(&client, "limit"), 9);
}

#[tokio::test(flavor = "current_thread")]
async fn a_stream_that_ended_while_the_client_stood_still_was_not_current_meanwhile() {
    stand_still(30 * INSTANT, 60 * INSTANT).await;
    stand_still(Duration::from_secs(300), Duration::from_millis(6500)).await;
}

async fn stand_still(read_timeout: Duration, time: Duration) {
    let mock = service();
    let stream = DataSystem::custom().synchronizer(Streaming::new());
    let builder = builder(&mock).data_system(stream.timers(quick().read_timeout(read_timeout)));
    let client = builder.runtime(Handle::current()).start().unwrap();
    client.ready(PATIENCE).await.unwrap();
    // The client goes back to waiting for the stream.
    tokio::time::sleep(INSTANT).await;
    let mut changes = client.status_changes();

    take_down(&mock);
    mock.drop_streams();
    // This holds up the only thread that the client has.
    std::thread::sleep(time);
    while changes.changed().await.unwrap().state() != State::Interrupted {}
    assert!(client.status().stale_for() >= time);
}

#[test]
fn after_a_restart_staleness_counts_from_the_outage_and_not_from_the_last_change() {
    let (mock, folder) = (service(), TempDir::new().unwrap());
    let path = folder.path().join("flags.cache");
    let client = ready(builder(&mock).cache_file(&path));
    mock.wait_for_streams(1);
    wait_until("the stream's word", || {
        client.status().stale_for().is_zero()
    });
    let quiet_since = Instant::now();
    wait_until("a quiet spell", || quiet_since.elapsed() > 50 * INSTANT);

    let outage = Instant::now();
    take_down(&mock);
    mock.drop_streams();
    wait_until("the outage to last", || {
        client.status().stale_for() > 10 * INSTANT
    });
    client.close_blocking().unwrap();

    let age = from_cache_alone(KEY, &path).status().stale_for();
    assert!(
        age > 10 * INSTANT && age < outage.elapsed() + INSTANT,
        "{age:?}"
    );
}

#[test]
fn of_two_processes_with_one_cache_file_the_older_flags_never_win() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("flags.cache");
    // One that has lost a flag differs by no version.
    for change in [
        |mock: &MockService| mock.set_value("limit", 2),
        |mock: &MockService| mock.delete_flag("limit"),
    ] {
        let mock = service();
        let streaming = || {
            builder(&mock)
                .data_system(DataSystem::custom().synchronizer(Streaming::new()))
                .cache_file(&path)
        };
        let deaf = ready(streaming());
        mock.silence_streams();
        change(&mock);
        let current = ready(streaming());
        let newer = number(&current, "limit");
        current.close_blocking().unwrap();
        deaf.close_blocking().unwrap();

        assert_eq!(number(&deaf, "limit"), 1);
        assert_eq!(number(&from_cache_alone(KEY, &path), "limit"), newer);
        fs::remove_file(&path).unwrap();
    }
}

/// Delivers once, and then hangs.
struct Hanging {
    may_be_silent: bool,
}

impl Source for Hanging {
    fn name(&self) -> &str {
        "hanging"
    }

    fn may_be_silent(&self) -> bool {
        self.may_be_silent
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        if attempt.selector().is_none() {
            let mut flags = ChangeSet::full();
            flags.set_selector("first");
            attempt.deliver(flags).await;
        }
        std::future::pending().await
    }
}

#[test]
fn the_read_timeout_holds_for_a_custom_stream_unless_it_may_be_silent() {
    let mock = service();
    let start = |may_be_silent| {
        let sources = DataSystem::custom()
            .synchronizer(Hanging { may_be_silent })
            .synchronizer(Polling::new());
        let timers = quick()
            .read_timeout(5 * INSTANT)
            .fallback_after(5 * INSTANT);
        ready(builder(&mock).data_system(sources.timers(timers)))
    };
    let (silent, timed) = (start(true), start(false));
    wait_until("the next source's flags", || number(&timed, "limit") == 1);
    assert_eq!(
        (number(&silent, "limit"), silent.status().stale_for()),
        (-1, Duration::ZERO)
    );
}

#[tokio::test(flavor = "current_thread")]
async fn a_change_that_waited_for_a_stopped_client_is_applied_and_dated_from_before_the_stop() {
    let (mock, stop) = (service(), Duration::from_millis(6500));
    let builder = builder(&mock).data_system(DataSystem::custom().synchronizer(Streaming::new()));
    let client = builder.runtime(Handle::current()).start().unwrap();
    client.ready(PATIENCE).await.unwrap();
    tokio::time::sleep(INSTANT).await;
    let mut changes = client.status_changes();

    mock.set_value("limit", 2);
    std::thread::sleep(stop);
    while changes.changed().await.unwrap().stale_for() < stop {}
    while !changes.changed().await.unwrap().stale_for().is_zero() {}
    assert_eq!(number(&client, "limit"), 2);
    assert!(client.status().silent_for().unwrap() >= stop);
    assert_eq!(mock.request_count(Endpoint::Stream), 1);
}

#[tokio::test(flavor = "current_thread")]
async fn a_stream_that_never_pauses_is_fresh_again_after_a_stop() {
    let (mock, stop) = (service(), Duration::from_millis(6500));
    let builder = builder(&mock).data_system(DataSystem::custom().synchronizer(Streaming::new()));
    let client = builder.runtime(Handle::current()).start().unwrap();
    client.ready(PATIENCE).await.unwrap();
    tokio::time::sleep(INSTANT).await;
    std::thread::sleep(stop);
    let (mut was_stale, deadline) = (false, std::time::Instant::now() + PATIENCE);
    for turn in 2.. {
        mock.set_value("limit", turn);
        tokio::time::sleep(Duration::from_millis(20)).await;
        match client.status().stale_for().is_zero() {
            true if was_stale => break,
            is_fresh => was_stale |= !is_fresh,
        }
        assert!(std::time::Instant::now() < deadline);
    }
}
