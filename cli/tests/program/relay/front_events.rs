//! Events of browsers and phones, on their way upstream.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use flagkeel::reqwest::{Method, RequestBuilder};
use sdk_test_harness::mock::Endpoint::{
    BrowserDiagnostic, BrowserEvents, Events, MobileDiagnostic, MobileEvents,
};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use serde_json::json;

use super::caller::{Answer, escaped, gzip};
use super::events::batch;
use super::running::environment;
use super::{CLIENT_ID, CREDENTIALS, MOBILE_KEY, Relay, service, wait_until};
use crate::support::{Folder, KEY};

const NEXT_CREDENTIALS: &str = "client_id = 'web-2'\nmobile_key = 'mob-2'\n";
const BROWSER: &str = "/events/bulk/page-id";

/// A browser's request or a phone's, by its path.
fn post(relay: &Relay, path: &str, body: impl Into<Vec<u8>>) -> RequestBuilder {
    let request = match path.starts_with("/mobile") {
        true => relay.with_key(MOBILE_KEY, Method::POST, path),
        false => relay.without_key(Method::POST, path),
    };
    request.body(body.into())
}

fn status(relay: &Relay, path: &str, body: impl Into<Vec<u8>>) -> u16 {
    Answer::to(post(relay, path, body)).status
}

fn arrived(mock: &MockService, endpoint: Endpoint) -> Vec<u64> {
    let events = mock.events_at(endpoint);
    let mut numbers = Vec::from_iter(events.iter().filter_map(|it| it["data"].as_u64()));
    numbers.sort_unstable();
    numbers
}

#[track_caller]
fn wait_for(mock: &MockService, endpoint: Endpoint, numbers: Range<u64>) {
    let expected = Vec::from_iter(numbers);
    wait_until("the events", || arrived(mock, endpoint) == expected);
}

/// A relay whose delivery stays parked for an hour, once it is.
fn slow_to_retry(mock: &MockService, folder: &Folder, more: &str) -> Relay {
    Relay::in_folder(folder, &slow_config(mock, more)).ready()
}

fn slow_config(mock: &MockService, more: &str) -> String {
    environment(&mock.url()) + "events.park_delay = '10h'\nevents.retry_delay = '10h'\n" + more
}

#[test]
fn each_kind_arrives_once_under_its_own_credential_through_two_relays() {
    let mock = service();
    let mut first = Relay::of(&mock, CREDENTIALS);
    let mut second = Relay::configured(&(environment(&first.url) + CREDENTIALS)).ready();
    let headers = [
        ("x-launchdarkly-event-schema", "4"),
        ("x-launchdarkly-tags", "application-id/shop"),
        ("x-launchdarkly-user-agent", "JSClient/3.9.5"),
        ("user-agent", "Mozilla/5.0"),
    ];
    for (path, id, body) in [
        (BROWSER, "a", batch(0..2)),
        (BROWSER, "a", batch(0..2)),
        ("/mobile", "b", batch(10..11)),
        ("/mobile/events", "c", batch(11..12)),
        ("/mobile/events/bulk", "d", batch(12..13)),
        ("/events/diagnostic/page-id", "", "{}".into()),
        ("/mobile/events/diagnostic", "", "{}".into()),
    ] {
        let request = post(&second, path, gzip(body.as_bytes()))
            .header("content-encoding", "gzip")
            .header("x-launchdarkly-payload-id", id);
        let request = (headers.iter()).fold(request, |it, (name, value)| it.header(*name, *value));
        assert_eq!(Answer::to(request).status, 202, "{path}");
    }
    for (endpoint, credential, authorization) in [
        (BrowserEvents, CLIENT_ID, None),
        (BrowserDiagnostic, CLIENT_ID, None),
        (MobileEvents, MOBILE_KEY, Some(MOBILE_KEY)),
        (MobileDiagnostic, MOBILE_KEY, Some(MOBILE_KEY)),
    ] {
        let request = &mock.wait_for_requests(endpoint, 1)[0];
        assert_eq!(request.credential(), Some(credential));
        assert_eq!(request.header("authorization"), authorization);
        for (name, value) in headers {
            assert_eq!(request.header(name), Some(value));
        }
    }
    second.terminate();
    first.terminate();
    assert_eq!(mock.request_count(BrowserEvents), 1);
    assert_eq!(mock.requests(BrowserEvents)[0].payload_id(), Some("a"));
    assert_eq!(arrived(&mock, BrowserEvents), [0, 1]);
    assert_eq!(arrived(&mock, MobileEvents), [10, 11, 12]);
    assert!(arrived(&mock, Events).is_empty() && mock.diagnostics().is_empty());
}

#[test]
fn an_image_carries_events_in_either_alphabet() {
    let mock = service();
    let relay = Relay::of(&mock, CREDENTIALS);
    let image = |text: &str| {
        Answer::to(relay.without_key(Method::GET, &format!("/a/page-id.gif?d={text}")))
    };
    let list = |number| json!([{"data": number, "key": "???>>>~"}]).to_string();
    let standard = STANDARD.encode(list(0));
    assert!(standard.contains('+') && standard.contains('/'));
    let others = [
        escaped(&STANDARD.encode(list(1))),
        URL_SAFE_NO_PAD.encode(list(2)),
    ];
    for text in others.iter().chain([&standard]) {
        let answer = image(text);
        assert_eq!(
            (answer.status, answer.header("content-type")),
            (200, "image/gif")
        );
        assert!(answer.body.starts_with(b"GIF89a\x01\0\x01\0") && answer.body.len() == 43);
    }
    wait_for(&mock, BrowserEvents, 0..3);
    let request = &mock.requests(BrowserEvents)[0];
    assert_eq!(request.header("x-launchdarkly-event-schema"), Some("3"));
    for bad in ["", "*", &STANDARD.encode("{}")] {
        assert_eq!(image(bad).status, 400);
    }
    for path in [BROWSER, "/mobile", "/events/diagnostic/page-id"] {
        assert_eq!(status(&relay, path, ""), 400);
    }
}

#[test]
fn a_refused_client_id_and_a_flood_take_nothing_from_phones_or_servers() {
    let (mock, folder) = (service(), Folder::new());
    mock.set_client_id(Some("another"));
    let limits = "[limits]\npublic_held_event_bytes = 100_000\nheld_event_bytes = 50_000";
    let relay = slow_to_retry(&mock, &folder, &format!("{CREDENTIALS}{limits}"));
    assert_eq!(status(&relay, BROWSER, batch(0..100)), 202);
    relay.wait_for_log("HTTP 404 (check the client-side ID)", 1);
    let flood = (1..100).map(|it| status(&relay, BROWSER, batch(it * 100..it * 100 + 100)));
    let held = 1 + flood.filter(|status| *status == 202).count() as u64;
    assert!((2..=50_000 / batch(0..100).len() as u64).contains(&held));
    assert_eq!(status(&relay, BROWSER, batch(100..200)), 503);

    assert_eq!(relay.post("/bulk", batch(0..100)).status, 202);
    assert_eq!(status(&relay, "/mobile", batch(0..100)), 202);
    wait_for(&mock, Events, 0..100);
    wait_for(&mock, MobileEvents, 0..100);
    assert_eq!(mock.request_count(BrowserEvents), 1);
    let is_parked = |kind| relay.status(&format!("{kind}/isParked"));
    assert_eq!(
        ["browserEvents", "mobileEvents", "events"].map(is_parked),
        [true, false, false]
    );
    assert!(relay.has_metric(r#"flagkeel_relay_public_events_parked{environment="default"} 1"#));

    mock.set_client_id(None);
    relay.signal("HUP");
    wait_for(&mock, BrowserEvents, 0..held * 100);
    for (name, value) in [
        ("held_event_bytes", 0),
        ("sent_events_total", held * 100 + 100),
    ] {
        let line = format!(r#"flagkeel_relay_public_{name}{{environment="default"}} {value}"#);
        wait_until(&line, || relay.has_metric(&line));
    }
}

#[test]
fn diagnostic_events_that_wait_count_against_the_limit() {
    let mock = service();
    mock.fault(BrowserDiagnostic, Fault::hang());
    let limits = "[limits]\npublic_held_event_bytes = 100_000";
    let relay = Relay::of(&mock, &format!("{CREDENTIALS}{limits}"));
    let event = json!({"text": "x".repeat(20_000)}).to_string();
    let answers = [(); 3].map(|()| status(&relay, "/events/diagnostic/page-id", &*event));
    assert_eq!(answers, [202, 202, 503]);
}

#[test]
fn a_batch_of_refused_events_causes_few_requests() {
    let mock = service();
    mock.refuse_events_with("bad", 413);
    let relay = Relay::of(&mock, CREDENTIALS);
    let bad = json!(vec!["bad"; 5000]).to_string();
    assert_eq!(status(&relay, BROWSER, bad), 202);
    let mut sent = 0;
    wait_until("the drop", || {
        assert_eq!(status(&relay, BROWSER, batch(sent..sent + 1)), 202);
        sent += 1;
        relay.log().contains("events are dropped")
    });
    wait_for(&mock, BrowserEvents, 0..sent);
    let requests = mock.requests(BrowserEvents);
    let refused = requests.iter().filter(|it| it.status == Some(413));
    let smallest = refused.map(|it| it.json().as_array().unwrap().len()).min();
    assert_eq!(smallest, Some(5000 / 16));
}

#[test]
fn held_events_of_a_refused_credential_go_with_a_new_one_and_to_a_new_client() {
    for other_change in ["", "events.gzip = true\n"] {
        let (mock, folder) = (service(), Folder::new());
        mock.set_client_id(Some("web-2"));
        mock.set_mobile_key(Some("mob-2"));
        let mut relay = slow_to_retry(&mock, &folder, CREDENTIALS);
        assert_eq!(status(&relay, BROWSER, batch(0..3)), 202);
        assert_eq!(status(&relay, "/mobile", batch(3..6)), 202);
        relay.wait_for_log("event delivery is parked", 2);

        let changed = format!("{NEXT_CREDENTIALS}{other_change}");
        folder.save("relay.toml", slow_config(&mock, &changed));
        wait_for(&mock, BrowserEvents, 0..3);
        wait_for(&mock, MobileEvents, 3..6);
        relay.terminate();
        for (endpoint, new) in [(BrowserEvents, "web-2"), (MobileEvents, "mob-2")] {
            let [refused, _refused_again, taken] = &mock.requests(endpoint)[..] else {
                panic!("{:?}", mock.requests(endpoint));
            };
            assert_eq!(taken.credential(), Some(new));
            assert_eq!(taken.payload_id(), refused.payload_id());
            assert_ne!(taken.header("authorization"), Some(KEY));
        }
        assert!(arrived(&mock, Events).is_empty());
    }
}

#[test]
fn held_events_keep_a_credential_that_upstream_still_takes() {
    for other_change in ["", "events.gzip = true\n"] {
        let (mock, folder) = (service(), Folder::new());
        let relay = slow_to_retry(&mock, &folder, CREDENTIALS);
        for endpoint in [BrowserEvents, MobileEvents] {
            mock.fault(endpoint, Fault::status(503));
        }
        assert_eq!(status(&relay, BROWSER, batch(0..3)), 202);
        assert_eq!(status(&relay, "/mobile", batch(3..6)), 202);
        relay.wait_for_log("event delivery failed", 2);
        mock.heal_all();
        let changed = format!("{NEXT_CREDENTIALS}{other_change}");
        relay.reload(&folder, &slow_config(&mock, &changed));
        wait_for(&mock, BrowserEvents, 0..3);
        wait_for(&mock, MobileEvents, 3..6);
        for (endpoint, old) in [(BrowserEvents, CLIENT_ID), (MobileEvents, MOBILE_KEY)] {
            let requests = mock.requests(endpoint);
            assert!(requests.iter().all(|it| it.credential() == Some(old)));
        }
    }
}

#[test]
fn held_events_are_delivered_when_their_credential_is_removed_or_the_relay_stops() {
    let (mock, folder) = (service(), Folder::new());
    for endpoint in [BrowserEvents, MobileEvents] {
        mock.fault(endpoint, Fault::status(503));
    }
    let mut relay = slow_to_retry(&mock, &folder, CREDENTIALS);
    assert_eq!(status(&relay, BROWSER, batch(0..3)), 202);
    assert_eq!(status(&relay, "/mobile", batch(3..6)), 202);
    relay.wait_for_log("event delivery failed", 2);
    mock.heal(BrowserEvents);

    let phones_only = "mobile_key = 'mob-phone'\nevents.gzip = true";
    folder.save("relay.toml", slow_config(&mock, phones_only));
    wait_for(&mock, BrowserEvents, 0..3);
    relay.wait_for_log("event delivery failed", 3);
    mock.heal(MobileEvents);
    relay.terminate();
    assert_eq!(arrived(&mock, MobileEvents), [3, 4, 5]);
}

#[test]
fn events_that_are_lost_at_the_end_are_counted() {
    let mock = service();
    mock.set_mobile_key(Some("another"));
    let mut relay = Relay::of(&mock, CREDENTIALS);
    assert_eq!(status(&relay, "/mobile", batch(0..3)), 202);
    relay.signal("TERM");
    assert_eq!(relay.process.wait().unwrap().code(), Some(1));
    assert!(relay.log().contains("3 events of `default`"));
}

#[test]
fn with_a_flag_file_they_are_dropped() {
    let folder = Folder::new();
    folder.save("flags.yaml", "flagValues: {limit: 1}");
    let command = "relay --flags flags.yaml --client-id page-id";
    let mut relay = Relay::spawn(&mut folder.command(command)).ready();
    assert_eq!(status(&relay, BROWSER, batch(0..3)), 202);
    assert_eq!(status(&relay, "/events/diagnostic/page-id", "{}"), 202);
    // It would fail if it held any.
    relay.terminate();
}
