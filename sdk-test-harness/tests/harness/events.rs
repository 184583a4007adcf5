//! The events sink.

use std::io::{self, Read};

use flate2::Compression;
use flate2::read::GzEncoder;
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use serde_json::json;

use crate::client::{connect, send};

fn post(mock: &MockService, id: &str, body: &str) -> io::Result<u16> {
    let headers = [("X-LaunchDarkly-Payload-ID", id)];
    send(
        connect(mock.address()),
        "POST /bulk",
        &headers,
        body.as_bytes(),
    )
    .map(|reply| reply.status)
}

#[test]
fn a_payload_whose_answer_was_lost_counts_once() {
    let mock = MockService::start();
    mock.fault(Endpoint::Events, Fault::lose_response().once());
    assert!(post(&mock, "first", "[1]").is_err());
    assert_eq!(mock.events(), [1]);
    assert_eq!(post(&mock, "first", "[1]").unwrap(), 202);
    assert_eq!(post(&mock, "second", "[2]").unwrap(), 202);
    assert_eq!(mock.events(), [1, 2]);
}

#[test]
fn a_refused_payload_is_not_taken_and_its_id_is_not_spent() {
    let mock = MockService::start();
    mock.set_events_per_request(Some(2));
    mock.fault(Endpoint::Events, Fault::status(503).once());
    let statuses = ["[1]", "[1,2,3]", "{}", "[4,5]"].map(|body| post(&mock, "id", body).unwrap());
    assert_eq!(statuses, [503, 413, 400, 202]);
    assert_eq!(mock.events(), [4, 5]);
}

#[test]
fn gzipped_bodies_are_read() {
    let mock = MockService::start();
    let mut body = Vec::new();
    GzEncoder::new(&br#"{"kind":"diagnostic"}"#[..], Compression::fast())
        .read_to_end(&mut body)
        .unwrap();
    send(
        connect(mock.address()),
        "POST /diagnostic",
        &[("Content-Encoding", "gzip")],
        &body,
    )
    .unwrap();
    assert_eq!(mock.diagnostics(), [json!({"kind": "diagnostic"})]);
    assert_eq!(
        mock.requests(Endpoint::Diagnostic)[0].json()["kind"],
        "diagnostic"
    );
}

#[test]
fn with_no_record_events_are_only_counted() {
    let mock = MockService::builder().record_limit(0).start();
    post(&mock, "id", "[1,2]").unwrap();
    post(&mock, "id", "[1,2]").unwrap();
    assert_eq!(mock.event_count(), 2);
    assert!(mock.events().is_empty() && mock.all_requests().is_empty());
}
