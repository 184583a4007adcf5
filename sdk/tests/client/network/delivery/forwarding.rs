//! The batches of other SDKs.

use std::ops::Range;

use flagkeel::reqwest::header::{HeaderMap, HeaderName};
use flagkeel::{EventForwarder, Events, ForwardError};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use serde_json::{Value, json};

use super::{assert_arrived, manual, payload_ids, sender, start, track};
use crate::network::{NEVER, quick, secs};
use crate::support::{KEY, no_flags, wait_until};

const ROOMY: usize = 64 << 20;

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    let header =
        |&(name, value): &(_, &str)| (HeaderName::from_static(name), value.parse().unwrap());
    pairs.iter().map(header).collect()
}

fn batch(numbers: Range<u64>, padding: &str) -> Vec<u8> {
    let event = |number| json!({"kind": "custom", "data": number, "padding": padding});
    numbers.map(event).collect::<Value>().to_string().into()
}

/// The batch's payload ID is its first number.
fn forward(to: &EventForwarder, numbers: Range<u64>, padding: &str) -> Result<(), ForwardError> {
    let id = headers(&[("x-launchdarkly-payload-id", &numbers.start.to_string())]);
    to.forward(&id, &batch(numbers, padding))
}

#[test]
fn a_batch_goes_once_with_its_senders_headers_and_the_clients_key() {
    let mock = MockService::start();
    let client = sender(&mock, manual()).application("relay", "1");
    let client = client.start().unwrap();
    let forwarder = client.event_forwarder(ROOMY);
    let theirs = [
        ("x-launchdarkly-payload-id", "p-1"),
        ("x-launchdarkly-event-schema", "3"),
        ("user-agent", "PythonClient/9"),
    ];
    let mut sent = headers(&theirs);
    sent.extend(headers(&[("authorization", "other"), ("cookie", "c")]));
    forwarder.forward(&sent, &batch(0..3, "")).unwrap();
    forwarder.forward(&sent, &batch(0..3, "")).unwrap();
    client.flush_blocking().unwrap();
    assert_eq!((client.event_stats().sent, forwarder.held_bytes()), (3, 0));

    forwarder.forward_diagnostic(&sent, b"{\"a\":1}").unwrap();
    let diagnostics = mock.wait_for_requests(Endpoint::Diagnostic, 1);
    let batches = mock.requests(Endpoint::Events);
    assert_eq!((batches.len(), &*batches[0].body), (1, &*batch(0..3, "")));
    assert_eq!(diagnostics[0].json(), json!({"a": 1}));
    for request in [&batches[0], &diagnostics[0]] {
        for (name, value) in theirs.into_iter().chain([("authorization", KEY)]) {
            assert_eq!(request.header(name), Some(value));
        }
        for name in ["cookie", "x-launchdarkly-tags"] {
            assert_eq!(request.header(name), None);
        }
    }
}

#[test]
fn what_is_taken_during_an_outage_all_arrives_and_the_rest_is_refused() {
    for status in [401, 500, 503] {
        let mock = MockService::start();
        mock.fault(Endpoint::Events, Fault::status(status));
        // The capacity is for the client's own events.
        let client = start(&mock, manual().capacity(1));
        let forwarder = client.event_forwarder(400_000);
        let is_refused = |first: &u64| forward(&forwarder, *first..first + 2, "").is_err();
        let taken = (0..).step_by(2).find(is_refused).unwrap();
        assert!(taken > 600, "{taken}");
        let refused = || forward(&forwarder, taken..taken + 2, "");
        assert_eq!(refused(), Err(ForwardError::NoRoom));
        wait_until("a count", || {
            client.event_stats().awaiting_delivery == taken
        });
        mock.wait_for_requests(Endpoint::Events, 1);

        mock.heal_all();
        wait_until("room", || {
            client.retry_now();
            refused().is_ok()
        });
        wait_until("an empty backlog", || {
            client.retry_now();
            forwarder.held_bytes() == 0
        });
        client.close_blocking().unwrap();
        assert_arrived(&mock, 0..taken + 2);
        assert_eq!(refused(), Ok(()));
        assert_eq!(forward(&forwarder, 1..2, ""), Err(ForwardError::Closed));
    }
}

#[test]
fn batches_go_side_by_side_and_do_not_hold_up_the_clients_own() {
    let mock = MockService::start();
    mock.fault(Endpoint::Events, Fault::hang().times(64));
    let client = sender(&mock, manual().flush_interval(secs(1) / 100));
    let patient = no_flags().timers(quick().response_timeout(NEVER));
    let client = client.data_system(patient).start().unwrap();
    let forwarder = client.event_forwarder(ROOMY);
    (1..200).for_each(|number| forward(&forwarder, number..number + 1, "").unwrap());
    mock.wait_for_requests(Endpoint::Events, 64);
    track(&client, 0..1);
    assert_eq!(mock.wait_for_events(1)[0]["data"], 0);

    client.close_blocking().unwrap();
    assert_arrived(&mock, 0..200);
}

#[test]
fn requests_that_fail_together_lengthen_the_wait_once() {
    let mock = MockService::start();
    // Were each counted, the wait would be at its ceiling of a year.
    let timers = quick().max_retry_delay(NEVER);
    let client = sender(&mock, manual()).data_system(no_flags().timers(timers));
    let client = client.start().unwrap();
    mock.fault(
        Endpoint::Events,
        Fault::status(503).delay(secs(2)).times(40),
    );
    let forwarder = client.event_forwarder(ROOMY);
    (0..40).for_each(|number| forward(&forwarder, number..number + 1, "").unwrap());
    client.flush_blocking().unwrap();
    assert_arrived(&mock, 0..40);
}

#[test]
fn no_number_of_bad_batches_shuts_out_a_good_one() {
    let mock = MockService::start();
    mock.refuse_events_with("poison", 500);
    let client = start(&mock, manual());
    let forwarder = client.event_forwarder(ROOMY);
    (1..150).for_each(|number| forward(&forwarder, number..number + 1, "poison").unwrap());
    forward(&forwarder, 0..1, "").unwrap();
    assert_eq!(mock.wait_for_events(1)[0]["data"], 0);
}

#[test]
fn the_parts_of_a_large_batch_have_ids_of_their_own() {
    let mock = MockService::start();
    let client = start(&mock, manual());
    let forwarder = client.event_forwarder(ROOMY);
    forward(&forwarder, 0..5, &"x".repeat(1 << 20)).unwrap();
    client.flush_blocking().unwrap();
    assert!(!payload_ids(&mock).contains("0"));

    mock.set_events_per_request(Some(2));
    forward(&forwarder, 5..20, "").unwrap();
    client.flush_blocking().unwrap();
    assert_arrived(&mock, 0..20);
}

#[test]
fn what_could_never_be_delivered_is_refused_even_with_events_off() {
    let mock = MockService::start();
    let none = HeaderMap::new();
    for events in [manual(), Events::off()] {
        let client = start(&mock, events);
        let forwarder = client.event_forwarder(ROOMY);
        for body in [&b""[..], b"{}", b"[1,", b"[] []", b"[\"\xff\"]"] {
            assert_eq!(forwarder.forward(&none, body), Err(ForwardError::Malformed));
        }
        let diagnostic = forwarder.forward_diagnostic(&none, b"[]");
        assert_eq!(diagnostic, Err(ForwardError::Malformed));
        let huge = forward(&forwarder, 0..1, &"x".repeat(4 << 20));
        assert_eq!(huge, Err(ForwardError::TooLarge));
        forwarder.forward(&none, b"[]").unwrap();
        client.close_blocking().unwrap();
    }
    let cramped = start(&mock, manual()).event_forwarder(2000);
    assert_eq!(forward(&cramped, 0..100, ""), Err(ForwardError::TooLarge));
    assert_eq!(mock.request_count(Endpoint::Events), 0);
}
