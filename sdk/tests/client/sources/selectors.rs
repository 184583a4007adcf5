//! A selector goes only to its owner, and only while it names the flags held.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use flagkeel::sources::{Attempt, ChangeSet, Source, SourceError, Streaming};
use flagkeel::{Client, DataSystem, Events};
use sdk_test_harness::mock::Endpoint;
use serde_json::json;
use tempfile::TempDir;

use super::service;
use crate::support::{KEY, PATIENCE, builder, number, ready, wait_until};

/// Tells the test which selector it was given.
struct Database(mpsc::Sender<Option<String>>);

impl Source for Database {
    fn name(&self) -> &str {
        "database"
    }

    fn poll_interval(&self) -> Option<Duration> {
        Some(PATIENCE)
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        self.0.send(attempt.selector().map(str::to_owned)).unwrap();
        let mut flags = ChangeSet::full();
        flags.set_selector("revision-7");
        attempt.deliver(flags).await;
        Ok(())
    }
}

#[test]
fn a_custom_sources_selector_never_reaches_the_service() {
    let (mock, (sender, _given)) = (service(), mpsc::channel());
    let sources = DataSystem::custom()
        .initializer(Database(sender))
        .synchronizer(Streaming::new());
    let client = ready(builder(&mock).data_system(sources));
    wait_until("the service's flags", || number(&client, "limit") == 1);
    assert_eq!(mock.requests(Endpoint::Stream)[0].basis(), None);
}

#[test]
fn a_selector_keeps_its_owner_through_the_cache_file() {
    let (mock, folder, (sender, given)) = (service(), TempDir::new().unwrap(), mpsc::channel());
    let run = |sources| {
        let builder = builder(&mock).cache_file(folder.path().join("flags.cache"));
        ready(builder.data_system(sources))
            .close_blocking()
            .unwrap();
    };
    let run_database = || {
        run(DataSystem::custom().synchronizer(Database(sender.clone())));
        given.recv().unwrap()
    };
    assert_eq!(run_database(), None);
    assert_eq!(run_database().as_deref(), Some("revision-7"));
    run(DataSystem::default());
    assert_eq!(mock.requests(Endpoint::Poll)[0].basis(), None);
    assert_eq!(run_database(), None);
}

/// Polls as Relay Proxy answers them in its offline mode: its state and ETag never change.
fn offline_relay(limit: Arc<AtomicI64>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let intent =
        |code| json!({"event": "server-intent", "data": {"payloads": [{"intentCode": code}]}});
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let flag = json!({"offVariation": 0, "variations": [limit.load(SeqCst)]});
            let events = match head.contains("offline") {
                true => json!([intent("none")]),
                false => json!([
                    intent("xfer-full"),
                    {"event": "put-object", "data": {"kind": "flag", "key": "limit", "version": 1, "object": flag}},
                    {"event": "payload-transferred", "data": {"state": "offline"}},
                ]),
            };
            let head = "HTTP/1.1 200 OK\r\nETag: \"offline\"\r\nConnection: close\r\n\r\n";
            write!(socket, "{head}{}", json!({"events": events})).unwrap();
        }
    });
    url
}

#[test]
fn the_state_offline_is_no_selector_and_its_etag_no_validator() {
    let (limit, folder) = (Arc::new(AtomicI64::new(0)), TempDir::new().unwrap());
    let url = offline_relay(Arc::clone(&limit));
    for value in [1, 3] {
        limit.store(value, SeqCst);
        let builder = Client::builder(KEY).base_url(&url).events(Events::off());
        let builder = builder.cache_file(folder.path().join("flags.cache"));
        let client = ready(builder.data_system(DataSystem::on_demand()));
        assert_eq!(number(&client, "limit"), value);

        limit.store(value + 1, SeqCst);
        client.refresh_blocking(Duration::ZERO, PATIENCE).unwrap();
        assert_eq!(number(&client, "limit"), value + 1);
        client.close_blocking().unwrap();
    }
}
