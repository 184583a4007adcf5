//! FDv2 and FDv1 on the wire.

use std::sync::mpsc;

use flagkeel::sources::{Fdv1Polling, Fdv1Streaming, Polling, SourceErrorKind, Streaming};
use flagkeel::{Client, DataSystem, EvalError, Hook, State, TrackInfo};
use sdk_test_harness::mock::{Endpoint, Fault, MockService, Request};
use serde_json::{Value, json};

use super::{INSTANT, error_with, only, quick, secs, service};
use crate::support::{KEY, builder, number, ready, user, wait_until};

fn flag(value: i64, version: u64) -> Value {
    json!({"version": version, "offVariation": 0, "variations": [value]})
}

fn push_put(mock: &MockService, key: &str, value: i64) {
    let put = json!({"kind": "flag", "key": key, "version": 1, "object": flag(value, 1)});
    mock.push_event("put-object", put);
}

#[track_caller]
fn wait_for_value(client: &Client, key: &str, value: i64) {
    wait_until(&format!("{key} to be {value}"), || {
        number(client, key) == value
    });
}

fn etag(request: &Request) -> Option<&str> {
    request.header("if-none-match")
}

#[test]
fn the_default_data_system_polls_once_and_streams_from_there() {
    let mock = service();
    let client = ready(builder(&mock));
    assert_eq!(number(&client, "limit"), 1);
    let streams = mock.wait_for_requests(Endpoint::Stream, 1);
    assert_eq!(streams[0].basis(), Some(mock.selector()));
    assert_eq!(mock.requests(Endpoint::Poll)[0].query, "");

    mock.set_value("limit", 2);
    wait_for_value(&client, "limit", 2);
    client.close_blocking().unwrap();
    mock.wait_until("every socket to close", || mock.open_connections() == 0);
}

#[test]
fn every_request_says_who_is_calling() {
    let mock = service();
    let client = Client::builder(format!("\u{feff} {KEY}\r\n"))
        .base_url(format!(" {}/relay//", mock.url()))
        .application("shop", "1.2")
        .wrapper("kit", "3");
    let client = ready(client);
    client.identify(&user());
    client.flush_blocking().unwrap();

    let endpoints = [
        Endpoint::Stream,
        Endpoint::Poll,
        Endpoint::Events,
        Endpoint::Diagnostic,
    ];
    let requests = endpoints.map(|endpoint| mock.wait_for_requests(endpoint, 1).remove(0));
    let instance = requests[0].header("x-launchdarkly-instance-id").unwrap();
    for request in &requests {
        assert!(request.path.starts_with("/relay/") && !request.path.contains("//"));
        assert!(
            request
                .header("user-agent")
                .unwrap()
                .starts_with("Flagkeel/")
        );
        assert_eq!(request.header("authorization"), Some(KEY));
        assert_eq!(request.header("x-launchdarkly-instance-id"), Some(instance));
        assert_eq!(
            request.header("x-launchdarkly-tags"),
            Some("application-id/shop application-version/1.2")
        );
        assert_eq!(request.header("x-launchdarkly-wrapper"), Some("kit/3"));
    }
    assert_eq!(requests[0].header("accept"), Some("text/event-stream"));
    assert_eq!(requests[0].header("cache-control"), Some("no-cache"));

    let _other = ready(
        builder(&mock)
            .application("no spaces", "7")
            .wrapper("", "3"),
    );
    let other = &mock.requests(Endpoint::Poll)[1];
    assert_ne!(other.header("x-launchdarkly-instance-id"), Some(instance));
    assert_eq!(
        other.header("x-launchdarkly-tags"),
        Some("application-version/7")
    );
    assert_eq!(other.header("x-launchdarkly-wrapper"), None);
}

#[test]
fn a_selector_goes_back_as_text() {
    let mock = service();
    let _client = ready(only(&mock, Streaming::new()));
    mock.push_event(
        "payload-transferred",
        json!({"state": "(p:é+1)&a=b #%\r\n~"}),
    );
    mock.drop_streams();
    let requests = mock.wait_for_requests(Endpoint::Stream, 2);
    assert_eq!(
        requests[1].query,
        "basis=%28p%3A%C3%A9%2B1%29%26a%3Db%20%23%25%0D%0A~"
    );
}

#[test]
fn a_broken_transfer_changes_neither_flags_nor_selector() {
    let mock = service();
    let client = ready(only(&mock, Streaming::new()));
    push_put(&mock, "limit", 9);
    mock.push_event("put-object", "{");
    mock.push_event("payload-transferred", json!({"state": "next"}));

    let requests = mock.wait_for_requests(Endpoint::Stream, 2);
    assert_eq!(requests[1].basis(), Some(mock.selector()));
    assert_eq!(
        error_with(&client, "`put-object`").kind(),
        SourceErrorKind::InvalidData
    );
    assert_eq!(number(&client, "limit"), 1);
}

#[test]
fn what_a_standard_stream_may_hold_does_not_end_it() {
    let mock = service();
    mock.fault(Endpoint::Stream, Fault::none().in_chunks(3));
    let client = ready(only(&mock, Streaming::new()));
    mock.push_raw("novel: 1\n\nretry: soon\r\n\r\nid: 7\n\n:ping\n\nevent: heartbeat\n\n");
    push_put(&mock, "lost", 9);
    mock.push_event("error", "{}");
    push_put(&mock, "limit", 2);
    mock.push_event("payload-transferred", json!({"state": "next"}));

    wait_for_value(&client, "limit", 2);
    assert_eq!(number(&client, "lost"), -1);
    assert_eq!(mock.request_count(Endpoint::Stream), 1);
}

#[test]
fn a_goodbye_reconnects_without_an_error() {
    let mock = service();
    let client = ready(only(&mock, Streaming::new()));
    mock.push_goodbye(None);
    mock.wait_for_requests(Endpoint::Stream, 2);
    mock.wait_for_streams(1);
    assert!(client.status().last_error().is_none());
}

#[test]
fn a_poll_that_nothing_changed_for_gets_a_304_and_is_a_success() {
    let (fdv2, fdv1) = (
        Polling::new().interval(INSTANT),
        Fdv1Polling::new().interval(INSTANT),
    );
    let mock = service();
    for (client, endpoint) in [
        (only(&mock, fdv2), Endpoint::Poll),
        (only(&mock, fdv1), Endpoint::Fdv1Poll),
    ] {
        let client = ready(client);
        let requests = mock.wait_for_requests(endpoint, 4);
        assert_eq!((etag(&requests[0]), requests[2].status), (None, Some(304)));
        // An FDv2 poll's URL changes with its basis, and an ETag holds for one URL.
        assert_eq!(etag(&requests[1]).is_some(), endpoint == Endpoint::Fdv1Poll);
        assert_eq!(client.status().state(), State::Valid);
        assert!(client.status().last_error().is_none());
    }
}

#[test]
fn the_etag_of_a_bad_body_is_not_kept() {
    let mock = service();
    mock.fault(
        Endpoint::Fdv1Poll,
        Fault::garbage().header("ETag", "\"bad\"").once(),
    );
    let _client = ready(only(&mock, Fdv1Polling::new().interval(INSTANT)));
    assert_eq!(etag(&mock.requests(Endpoint::Fdv1Poll)[1]), None);
}

#[test]
fn a_304_to_a_request_that_named_no_data_is_an_error() {
    let mock = service();
    mock.fault(Endpoint::Fdv1Poll, Fault::status(304));
    mock.fault(Endpoint::Stream, Fault::status(304));
    let after_a_poll = DataSystem::custom()
        .initializer(Polling::new())
        .timers(quick());
    for sources in [
        after_a_poll.clone().synchronizer(Fdv1Polling::new()),
        after_a_poll.synchronizer(Streaming::new()),
    ] {
        error_with(&ready(builder(&mock).data_system(sources)), "HTTP 304");
    }
}

#[test]
fn being_told_that_nothing_changed_does_not_initialize_an_empty_client() {
    for intent in ["none", "xfer-changes"] {
        let mock = service();
        let events = json!([
            {"event": "server-intent", "data": {"payloads": [{"intentCode": intent}]}},
            {"event": "payload-transferred", "data": {"state": "s"}},
        ]);
        mock.fault(
            Endpoint::Poll,
            Fault::status(200).body(json!({"events": events}).to_string()),
        );
        let client = only(&mock, Polling::new()).start().unwrap();
        error_with(&client, "no full set of flags");
        assert!(!client.status().has_data());
    }
}

#[test]
fn fdv1_edits_count_only_above_the_version_held_or_its_tombstone() {
    let mock = service();
    let client = ready(only(&mock, Fdv1Streaming::new().payload_filter("web app")));
    assert_eq!(
        mock.requests(Endpoint::Fdv1Stream)[0].query,
        "filter=web%20app"
    );
    let patch = |key: &str, value, version| {
        mock.push_event(
            "patch",
            json!({"path": format!("/flags/{key}"), "data": flag(value, version)}),
        );
    };
    let delete = |version| {
        mock.push_event(
            "delete",
            json!({"path": "/flags/limit", "version": version}),
        )
    };
    let mut step = 0;
    let mut limit = || {
        step += 1;
        patch("step", step, step as u64);
        wait_for_value(&client, "step", step);
        number(&client, "limit")
    };

    patch("limit", 5, 5);
    patch("limit", 4, 5);
    delete(5);
    assert_eq!(limit(), 5);
    delete(7);
    patch("limit", 6, 6);
    assert_eq!(limit(), -1);
    patch("limit", 8, 8);
    assert_eq!(limit(), 8);

    // A `put` clears tombstones.
    delete(9);
    mock.push_event("put", json!({"data": {"flags": {}}}));
    patch("limit", 2, 2);
    assert_eq!(limit(), 2);
}

#[test]
fn a_directive_on_any_response_leads_to_fdv1_with_the_data_that_came_with_it() {
    let directed = |fault: Fault| fault.with_fdv1_directive(Some(600));
    for endpoint in [Endpoint::Stream, Endpoint::Poll] {
        for (fault, has_data) in [
            (directed(Fault::none()), true),
            (
                directed(Fault::none()).header("X-LD-FD-Fallback", "TRUE"),
                true,
            ),
            (directed(Fault::status(401)), false),
            (directed(Fault::status(503)), false),
            (directed(Fault::garbage()), false),
            (directed(Fault::cut()), false),
            (Fault::goodbye(Some(600)), false),
            (
                Fault::goodbye(Some(600)).with_fdv1_directive(Some(5)),
                false,
            ),
        ] {
            let mock = service();
            mock.fault(endpoint, fault.clone());
            mock.fault(Endpoint::Fdv1Poll, Fault::hang());
            let sources = match endpoint {
                Endpoint::Poll => DataSystem::default(),
                _ => DataSystem::custom()
                    .synchronizer(Streaming::new())
                    .fdv1_fallback(Fdv1Polling::new()),
            };
            let client = builder(&mock)
                .data_system(sources.timers(quick()))
                .start()
                .unwrap();

            mock.wait_for_requests(Endpoint::Fdv1Poll, 1);
            mock.wait_for_streams(0);
            let status = client.status();
            assert_eq!(status.has_data(), has_data, "{endpoint:?} {fault:?}");
            assert!((secs(500)..=secs(750)).contains(&status.directed_for().unwrap()));
            assert_eq!(mock.all_requests().len(), 2);
        }
    }
}

#[test]
fn a_directive_on_a_304_counts_and_one_that_says_false_does_not() {
    let mock = service();
    mock.fault(
        Endpoint::Poll,
        Fault::none().header("X-LD-FD-Fallback", "false").once(),
    );
    mock.fault(Endpoint::Poll, Fault::status(304).with_fdv1_directive(None));
    let sources = DataSystem::custom()
        .synchronizer(Polling::new().interval(INSTANT))
        .fdv1_fallback(Fdv1Polling::new());
    let client = ready(builder(&mock).data_system(sources.timers(quick())));
    mock.wait_for_requests(Endpoint::Fdv1Poll, 1);
    assert_eq!(mock.request_count(Endpoint::Poll), 2);
    assert!(client.status().directed_for() > Some(secs(1700)));
    assert!(client.status().last_error().is_none());
}

#[test]
fn the_environment_id_is_the_latest_from_a_successful_response() {
    struct Spy(mpsc::Sender<Option<String>>);

    impl Hook for Spy {
        fn after_track(&self, info: &TrackInfo<'_>) {
            self.0
                .send(info.environment_id().map(str::to_owned))
                .unwrap();
        }
    }

    let (mock, (sender, seen)) = (service(), mpsc::channel());
    for (fault, id) in [
        (Fault::none(), "first"),
        (Fault::status(304), "second"),
        (Fault::status(500), "failed"),
        (Fault::none(), ""),
    ] {
        mock.fault(Endpoint::Poll, fault.header("X-LD-EnvID", id).once());
    }
    mock.fault(Endpoint::Poll, Fault::hang());
    let client = ready(only(&mock, Polling::new().interval(INSTANT)).hook(Spy(sender)));
    mock.wait_for_requests(Endpoint::Poll, 5);
    client.track("look", &user());
    assert_eq!(seen.try_recv().unwrap().as_deref(), Some("second"));
}

#[test]
fn an_fdv1_item_that_is_null_is_deleted() {
    let mock = service();
    let body = r#"{"flags":{"gone": null,"limit":{"offVariation":0,"variations":[7]}},"segments":{"old":null}}"#;
    mock.fault(Endpoint::Fdv1Poll, Fault::status(200).body(body));
    let client = ready(only(&mock, Fdv1Polling::new()));
    assert_eq!(number(&client, "limit"), 7);
    let reason = client.variation_detail("gone", &user(), 0).reason;
    assert_eq!(reason.error(), Some(EvalError::FlagNotFound));
    assert!(client.status().undecodable().is_empty());
}
