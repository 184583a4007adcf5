//! What a healthy mock serves on both protocols.

use std::io::read_to_string;
use std::time::Duration;

use flate2::read::GzDecoder;
use sdk_test_harness::mock::{Changes, Data, Endpoint, MockService};
use serde_json::{Value, json};

use crate::client::{get, get_with, with_query};

const COMMIT: &str = "payload-transferred";
const FULL: [&str; 4] = [
    "xfer-full",
    "put-object flag a v1",
    "put-object segment s v1",
    COMMIT,
];

fn sample() -> Data {
    Data::new()
        .value("a", 1)
        .segment("s", json!({"included": ["u"]}))
}

fn poll_from(mock: &MockService, basis: &str) -> Vec<String> {
    get(mock, &with_query("/sdk/poll", "basis", basis)).polled()
}

#[test]
fn a_stream_gets_everything_and_then_each_transfer() {
    let mock = MockService::with_data(sample());
    let mut stream = get(&mock, "/prefix/sdk/stream");
    assert_eq!(stream.header("content-type"), Some("text/event-stream"));
    assert_eq!(
        stream.header("x-ld-envid"),
        Some(MockService::ENVIRONMENT_ID)
    );
    assert_eq!(stream.streamed(4), FULL);

    mock.apply(Changes::new().value("a", 2).delete_segment("s"));
    assert_eq!(
        stream.streamed(2),
        ["put-object flag a v2", "delete-object segment s v2"]
    );
    assert_eq!(stream.event().1["state"], mock.selector());

    mock.push_full();
    assert_eq!(
        stream.streamed(3),
        ["xfer-full", "put-object flag a v2", COMMIT]
    );
}

#[test]
fn replacing_the_data_sends_only_what_differs() {
    let mock = MockService::with_data(sample());
    let mut stream = get(&mock, &with_query("/sdk/stream", "basis", &mock.selector()));
    assert_eq!(stream.streamed(1), ["none"]);
    mock.set_data(sample());
    mock.set_data(sample().value("a", "same version, other content"));
    assert_eq!(stream.streamed(2), ["put-object flag a v1", COMMIT]);
}

#[test]
fn a_basis_gets_each_changed_item_once() {
    let mock = MockService::with_data(sample());
    let basis = mock.selector();
    assert_eq!(poll_from(&mock, &basis), ["none"]);
    mock.set_value("a", 2);
    mock.set_value("a", 3);
    mock.delete_segment("s");
    let delta = [
        "xfer-changes",
        "put-object flag a v3",
        "delete-object segment s v2",
        COMMIT,
    ];
    assert_eq!(poll_from(&mock, &basis), delta);
}

#[test]
fn a_basis_that_is_foreign_or_too_old_gets_everything() {
    let mock = MockService::builder().data(sample()).history(1).start();
    let other_run = MockService::with_data(sample()).selector();
    let from_the_future = mock.selector().replace(":1)", ":9)");
    for basis in [other_run.as_str(), &from_the_future, "", "nonsense"] {
        assert_eq!(poll_from(&mock, basis), FULL, "{basis}");
    }

    let basis = mock.selector();
    mock.set_value("a", 2);
    assert_eq!(poll_from(&mock, &basis)[0], "xfer-changes");
    mock.set_value("a", 3);
    assert_eq!(poll_from(&mock, &basis)[0], "xfer-full");
}

#[test]
fn an_etag_holds_until_the_data_changes() {
    for path in ["/sdk/poll", "/sdk/latest-all"] {
        let mock = MockService::with_data(sample());
        let etag = get(&mock, path).header("etag").unwrap().to_owned();
        let ask = |mock: &MockService| get_with(mock, path, &[("If-None-Match", &etag)]);
        assert_eq!(ask(&mock).status, 304);
        assert_eq!(ask(&MockService::with_data(sample())).status, 200);
        mock.set_value("a", 2);
        assert_eq!(ask(&mock).status, 200);
        mock.set_etags(false);
        assert_eq!(ask(&mock).header("etag"), None);
    }
}

#[test]
fn polls_are_gzipped_when_both_sides_want_it() {
    let mock = MockService::with_data(sample());
    let ask = || get_with(&mock, "/sdk/latest-all", &[("Accept-Encoding", "gzip")]);
    let plain = ask().json();
    assert_eq!(plain["flags"]["a"]["variations"], json!([1]));
    assert_eq!(plain["segments"]["s"]["key"], "s");

    mock.set_gzip(true);
    assert_eq!(get(&mock, "/sdk/latest-all").json(), plain);
    let mut zipped = ask();
    assert_eq!(zipped.header("content-encoding"), Some("gzip"));
    let text = read_to_string(GzDecoder::new(&zipped.body().unwrap()[..])).unwrap();
    assert_eq!(text.parse::<Value>().unwrap(), plain);
}

#[test]
fn an_fdv1_stream_gets_a_put_where_it_would_ignore_a_patch() {
    let mock = MockService::with_data(sample());
    let mut stream = get(&mock, "/all");
    assert_eq!(stream.event().1["data"]["flags"]["a"]["version"], 1);
    mock.set_value("a", 2);
    mock.delete_flag("a");
    mock.set_value("a", 3);
    assert_eq!(
        stream.streamed(3),
        [
            "patch /flags/a v2",
            "delete /flags/a v3",
            "patch /flags/a v4"
        ]
    );

    mock.upsert_flag("a", json!({"version": 4, "on": false}));
    let (name, put) = stream.event();
    assert_eq!(
        (name.as_str(), &put["data"]["flags"]["a"]["on"]),
        ("put", &json!(false))
    );
}

#[test]
fn indented_items_and_odd_keys_stay_one_event() {
    let text = "{\"flags\": {\"a\\\"\\n\": {\r\n  \"version\": 7\r\n}}}";
    let mock = MockService::with_data(serde_json::from_str(text).unwrap());
    assert_eq!(
        get(&mock, "/sdk/stream").streamed(2)[1],
        "put-object flag a\"\n v7"
    );
}

#[test]
fn the_key_can_change_while_it_runs() {
    let mock = MockService::builder().key("old-secret").start();
    let status = |key| get_with(&mock, "/sdk/stream", &[("Authorization", key)]).status;
    assert_eq!([status("old-secret"), status("new-secret")], [200, 401]);
    mock.set_key(Some("new-secret"));
    assert_eq!([status("old-secret"), status("new-secret")], [401, 200]);
    mock.set_key(None);
    assert_eq!(status("any"), 200);
    assert!(!format!("{mock:?} {:?}", mock.all_requests()).contains("secret"));
}

#[test]
fn streams_get_heartbeats() {
    let mock = MockService::builder()
        .heartbeat(Duration::from_millis(5))
        .start();
    let mut stream = get(&mock, "/all");
    stream.chunk().unwrap();
    assert_eq!(stream.chunk().unwrap(), b":\n\n");
}

#[test]
fn the_record_keeps_the_latest_requests_and_counts_all() {
    let mock = MockService::builder().record_limit(2).start();
    for target in ["/sdk/poll", "/sdk/poll?basis=a%20b", "/nowhere"] {
        get_with(&mock, target, &[("X-Probe", "yes")]);
    }
    let [poll, other] = &mock.all_requests()[..] else {
        panic!("not two requests")
    };
    assert_eq!(poll.basis().as_deref(), Some("a b"));
    assert_eq!(
        (poll.header("x-PROBE"), poll.status),
        (Some("yes"), Some(200))
    );
    assert_eq!((other.endpoint, other.status), (Endpoint::Other, Some(404)));
    assert_eq!(mock.request_count(Endpoint::Poll), 2);
}

#[test]
fn open_streams_and_sockets_are_counted() {
    let mock = MockService::start();
    let mut idle = get(&mock, "/sdk/poll");
    idle.body().unwrap();
    let streams = [get(&mock, "/sdk/stream"), get(&mock, "/all")];
    assert_eq!((mock.open_streams(), mock.open_connections()), (2, 3));
    assert_eq!(mock.most_data_requests_at_once(), 2);
    drop((idle, streams));
    mock.wait_until("no sockets", || mock.open_connections() == 0);
    assert_eq!((mock.open_streams(), mock.open_data_requests()), (0, 0));
}

#[test]
fn dropping_the_mock_closes_its_sockets() {
    let mock = MockService::start();
    let mut stream = get(&mock, "/all");
    stream.event();
    drop(mock);
    assert!(!stream.is_quiet());
    assert!(stream.chunk().is_err());
}

#[tokio::test(start_paused = true)]
async fn it_serves_a_test_whose_clock_is_paused() {
    let mock = MockService::with_data(sample());
    let began = tokio::time::Instant::now();
    let stream = get(&mock, "/sdk/stream");
    mock.until_streams(1).await;
    drop(stream);
    mock.until_streams(0).await;
    assert_eq!(began.elapsed(), Duration::ZERO);
}
