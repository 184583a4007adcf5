//! Analytics on their way upstream.

use std::io::Write;
use std::ops::Range;

use flagkeel::reqwest::Method;
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use serde_json::{Value, json};

use super::caller::{Answer, gzip, read_to_end};
use super::{Relay, service, wait_until};
use crate::support::KEY;

pub(super) fn batch(numbers: Range<u64>) -> String {
    let event = |number| json!({"kind": "custom", "data": number});
    numbers.map(event).collect::<Value>().to_string()
}

/// The numbers of the events that the mock has taken, in order.
pub(super) fn arrived(mock: &MockService) -> Vec<u64> {
    let events = mock.events_of_kind("custom");
    let mut numbers = Vec::from_iter(events.iter().map(|it| it["data"].as_u64().unwrap()));
    numbers.sort_unstable();
    numbers
}

#[test]
fn batches_arrive_once_with_their_headers_however_they_were_sent() {
    let mock = service();
    let mut relay = Relay::of(&mock, "");
    let headers = [
        ("x-launchdarkly-payload-id", "p-1"),
        ("x-launchdarkly-event-schema", "4"),
        ("x-launchdarkly-tags", "application-id/shop"),
        ("x-launchdarkly-unsummarized", "true"),
        ("user-agent", "PythonClient/9.21.1"),
    ];
    for (path, body) in [
        ("/bulk", batch(0..2)),
        ("/bulk", batch(0..2)),
        ("/diagnostic", "{}".into()),
    ] {
        let request = relay.request(Method::POST, path).body(body);
        let request = headers
            .iter()
            .fold(request, |it, (name, value)| it.header(*name, *value));
        assert_eq!(Answer::to(request).status, 202);
    }
    for endpoint in [Endpoint::Events, Endpoint::Diagnostic] {
        let request = &mock.wait_for_requests(endpoint, 1)[0];
        for (name, value) in headers.into_iter().chain([("authorization", KEY)]) {
            assert_eq!(request.header(name), Some(value));
        }
    }

    let mut socket = relay.raw(
        "POST /bulk HTTP/1.1\r\nAuthorization: KEY\r\nConnection: close\r\n\
         Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n",
    );
    for chunk in gzip(batch(2..5000).as_bytes())
        .chunks(1000)
        .chain([&[][..]])
    {
        let size = format!("{:x}\r\n", chunk.len());
        socket
            .write_all(&[size.as_bytes(), chunk, b"\r\n"].concat())
            .unwrap();
    }
    assert!(read_to_end(socket).starts_with("HTTP/1.1 202"));
    assert_eq!(relay.post("/bulk", batch(5000..10_000)).status, 202);
    mock.wait_for_events(10_000);
    relay.terminate();
    assert_eq!(arrived(&mock), Vec::from_iter(0..10_000));
    let requests = mock.requests(Endpoint::Events);
    assert_eq!(
        requests
            .iter()
            .filter(|it| it.payload_id() == Some("p-1"))
            .count(),
        1
    );
}

#[test]
fn with_no_room_a_batch_is_refused_and_all_that_was_accepted_arrives() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(401));
    let relay = Relay::of(&mock, "[limits]\nheld_event_bytes = 20000");
    let post = |first: u64| relay.post("/bulk", batch(first..first + 10));
    let accepted = (0..1000)
        .step_by(10)
        .find(|first| post(*first).status != 202)
        .unwrap();
    let refusal = post(accepted);
    assert_eq!((refusal.status, refusal.header("retry-after")), (503, "1"));
    assert!(accepted > 0 && relay.status("events/heldBytes").as_u64() <= Some(20_000));
    assert_eq!(relay.status("events/refusedBatches"), 2);

    mock.heal_all();
    wait_until("delivery", || relay.status("events/sent") == accepted);
    assert_eq!(arrived(&mock), Vec::from_iter(0..accepted));
    assert_eq!(post(accepted).status, 202);
}

#[test]
fn stopping_ends_streams_and_delivers_what_is_held() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(503).times(3));
    let mut relay = Relay::of(&mock, "events.retry_delay = '1h'");
    let mut stream = relay.stream("/all");
    stream.event();
    assert_eq!(relay.post("/bulk", batch(0..3)).status, 202);
    mock.wait_for_requests(Endpoint::Events, 1);
    // A caller that never finishes its request must not hold the relay up.
    let _slow =
        relay.raw("POST /bulk HTTP/1.1\r\nAuthorization: KEY\r\nContent-Length: 9\r\n\r\n[");
    assert_eq!(mock.event_count(), 0);

    relay.terminate();
    assert_eq!(arrived(&mock), [0, 1, 2]);
    assert!(std::iter::from_fn(|| stream.block()).all(|block| block.starts_with(':')));
}

#[test]
fn a_bad_body_gets_a_status_that_says_why_and_nothing_of_it_goes_upstream() {
    let mock = service();
    let mut relay = Relay::of(&mock, "[limits]\nbody_bytes = 100000");
    let padded = |spaces| format!("[{{}}{}]", " ".repeat(spaces)).into_bytes();
    for (coding, body, status) in [
        ("identity", b"{}".to_vec(), 400),
        ("identity", b"[{},".to_vec(), 400),
        ("identity", Vec::new(), 400),
        ("gzip", b"[{}]".to_vec(), 400),
        ("gzip", gzip(b"[{}]")[..20].to_vec(), 400),
        ("br", b"[{}]".to_vec(), 415),
        ("identity", padded(100_000), 413),
        ("gzip", gzip(&padded(3_000_000)), 413),
    ] {
        let request = relay.request(Method::POST, "/bulk").body(body);
        let answer = Answer::to(request.header("content-encoding", coding));
        assert_eq!(answer.status, status, "{}", answer.text());
    }
    assert_eq!(relay.post("/bulk", padded(99_996)).status, 202);
    relay.terminate();
    assert_eq!(mock.events(), [json!({})]);
}
