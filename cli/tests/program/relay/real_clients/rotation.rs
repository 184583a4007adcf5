//! The manual's rotation of the key and the certificate, under running SDKs.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use super::process::{Language, RealClient};
use super::{STREAMS, wait_for_all};
use crate::relay::caller::Answer;
use crate::relay::certificates::{Authority, TLS};
use crate::relay::{Relay, service, wait_until};
use crate::support::Folder;

fn start(key: &str, relay: &Relay, folder: &Folder) -> Vec<RealClient> {
    let authority = folder.path("ca.pem").display().to_string();
    let variables = [
        ("SDK_KEY", key),
        ("CA_FILE", &authority),
        ("NODE_EXTRA_CA_CERTS", &authority),
    ];
    let mut clients = Vec::new();
    for language in [Language::Python, Language::Node] {
        for mode in STREAMS {
            let mut client = RealClient::spawn_with(language, &variables);
            client.connect(mode, &relay.url, true);
            clients.push(client);
        }
    }
    clients.iter().for_each(RealClient::wait_for_flags);
    clients
}

/// Has each client track events for as long as `step` takes, and gives the clients back.
fn under_events(
    clients: Vec<RealClient>,
    tracked: &AtomicUsize,
    step: impl FnOnce(),
) -> Vec<RealClient> {
    struct Done<'a>(&'a AtomicBool);

    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    let is_done = &AtomicBool::new(false);
    thread::scope(|scope| {
        let flow = scope.spawn(move || {
            while !is_done.load(Relaxed) {
                for client in &clients {
                    client.ask("track", tracked.fetch_add(1, Relaxed).to_string());
                }
                thread::sleep(Duration::from_millis(20));
            }
            clients
        });
        let done = Done(is_done);
        step();
        drop(done);
        flow.join().unwrap()
    })
}

#[test]
#[ignore = "run .ci/real-clients"]
fn the_key_and_the_certificate_are_rotated_with_no_401_and_no_lost_event() {
    let (mock, folder, tracked) = (service(), Folder::new(), AtomicUsize::new(0));
    let authority = Authority::new(&folder);
    authority.issue(&folder);
    // Every setting that has a default keeps it.
    let config = |keys: &str| {
        format!(
            "{TLS}[environments.default]\nbase_url = '{}'\n{keys}",
            mock.url()
        )
    };
    mock.set_key(Some("old"));
    let mut relay = Relay::in_folder(&folder, &config("sdk_key = 'old'"));
    let status = || Answer::to(authority.https().get(format!("{}/status", relay.url))).json();
    let old_clients = start("old", &relay, &folder);

    let mut clients = under_events(old_clients, &tracked, || {
        wait_until("events", || mock.event_count() > 20);
        // The service revokes the old key before the relay has the new one.
        mock.set_key(Some("new"));
        mock.drop_streams();
        mock.set_value("limit", 2);
        let renewed = authority.issue(&folder);
        folder.save(
            "relay.toml",
            config("sdk_key = 'new'\naccept_keys = ['old']"),
        );
        relay.wait_for_log("has a new `sdk_key`", 1);
        wait_until("the certificate", || authority.shown_by(&relay) == renewed);
    });
    let old_count = clients.len();
    clients.extend(start("new", &relay, &folder));
    wait_for_all(&clients, "limit", 2);
    let mut clients = under_events(clients, &tracked, || {
        let sent = mock.event_count();
        wait_until("more events", || mock.event_count() > sent + 40);
    });

    for old in clients.drain(..old_count) {
        old.ask("close", Value::Null);
    }
    let clients = under_events(clients, &tracked, || {
        folder.save("relay.toml", config("sdk_key = 'new'"));
        relay.wait_for_log("a key is removed", 1);
    });
    mock.set_value("limit", 3);
    wait_for_all(&clients, "limit", 3);

    let tracked = tracked.into_inner();
    wait_until("every event", || {
        mock.events_of_kind("custom").len() >= tracked
    });
    assert_eq!(status()["unknownKeys"], 0);
    relay.terminate();
    let events = mock.events_of_kind("custom");
    let number = |event: &Value| event["key"].as_str().unwrap().parse::<usize>().unwrap();
    let mut arrived = Vec::from_iter(events.iter().map(number));
    arrived.sort_unstable();
    assert_eq!(arrived, Vec::from_iter(0..tracked));
}
