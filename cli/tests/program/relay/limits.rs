//! Callers that ask too much, or too slowly.

use std::io::{Read, Write};

use flagkeel::reqwest::Method;
use flagkeel::sources::Streaming;
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};

use super::caller::{Answer, gzip, read_to_end};
use super::{Relay, client_of, number, service, wait_until};
use crate::support::KEY;

const STREAM: &str = "GET /sdk/stream HTTP/1.1\r\nAuthorization: KEY\r\n\r\n";

/// More than the system buffers for one connection.
fn large_service() -> MockService {
    MockService::with_data(
        Data::new()
            .value("limit", 1)
            .value("large", "x".repeat(2 << 20)),
    )
}

#[test]
fn only_a_known_key_opens_a_route_in_any_of_its_forms() {
    let mock = service();
    let relay = Relay::of(&mock, "");
    let gets = ["/sdk/stream", "/sdk/poll", "/all", "/sdk/latest-all"].map(|it| (Method::GET, it));
    let posts = [
        "/bulk",
        "/diagnostic",
        "/ofrep/v1/evaluate/flags",
        "/ofrep/v1/evaluate/flags/a",
    ];
    for (method, path) in gets.into_iter().chain(posts.map(|it| (Method::POST, it))) {
        let request = || relay.without_key(method.clone(), path);
        assert_eq!(Answer::to(request()).status, 401);
        for wrong in [
            "",
            "Bearer ",
            &KEY[1..],
            &format!("{KEY}x"),
            &KEY.to_uppercase(),
        ] {
            assert_eq!(
                Answer::to(request().header("authorization", wrong)).status,
                401
            );
        }
    }
    let poll = || relay.without_key(Method::GET, "/sdk/poll");
    for scheme in ["", "api_key ", "Bearer ", "bearer  "] {
        let request = poll().header("authorization", format!("{scheme}{KEY}"));
        assert_eq!(Answer::to(request).status, 200);
    }
    let beside_a_gateways = poll()
        .header("authorization", "Bearer other")
        .header("x-api-key", KEY);
    assert_eq!(Answer::to(beside_a_gateways).status, 200);

    assert_eq!(relay.get("/msdk/evalx").status, 404);
    let wrong_method = relay.get("/bulk");
    assert_eq!(
        (wrong_method.status, wrong_method.header("allow")),
        (405, "POST")
    );
}

#[test]
fn a_slow_request_is_cut_off_and_a_quiet_stream_is_not() {
    let mock = service();
    let relay = Relay::of(
        &mock,
        "[limits]\nidle_timeout = '3s'\nrequest_timeout = '1s'",
    );
    let mut stream = relay.stream("/sdk/stream");
    stream.transfer();
    let [silent, half_a_head, half_a_body] = [
        "",
        "GET /sdk/poll HTTP/1.1\r\nAuthor",
        "POST /bulk HTTP/1.1\r\nAuthorization: KEY\r\nContent-Length: 9\r\n\r\n[{}",
    ]
    .map(|text| relay.raw(text));
    assert!(read_to_end(half_a_body).starts_with("HTTP/1.1 408"));
    assert_eq!(read_to_end(silent) + &read_to_end(half_a_head), "");
    mock.set_value("limit", 2);
    assert_eq!(stream.transfer(), "xfer-changes +limit");
}

#[test]
fn a_request_past_a_limit_is_refused_before_its_end() {
    let mock = service();
    let limits = "[limits]\nbody_bytes = 100000\ncontext_bytes = 1000\nheader_bytes = 2000";
    let relay = Relay::of(&mock, limits);
    let post = |path| format!("POST {path} HTTP/1.1\r\nAuthorization: KEY\r\n");
    let endless = |path| post(path) + "Transfer-Encoding: chunked\r\n\r\nffffffff\r\n";
    for (start, more, status) in [
        (endless("/bulk"), 300_000, 413),
        (endless("/ofrep/v1/evaluate/flags"), 2000, 413),
        (
            post("/bulk") + "Content-Length: 99999999999\r\n\r\n",
            0,
            413,
        ),
        (post("/bulk") + "Cookie: ", 3000, 431),
        ("not HTTP\r\n\r\n".into(), 0, 400),
    ] {
        let mut socket = relay.raw(&start);
        socket.write_all(&vec![b'x'; more]).unwrap();
        let answer = read_to_end(socket);
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")),
            "{answer}"
        );
    }
}

#[test]
fn a_connection_past_the_limit_is_told_so_and_the_others_are_served_on() {
    let mock = service();
    let relay = Relay::of(&mock, "[limits]\nconnections = 3");
    let mut streams = Vec::new();
    // The test's own earlier connections may still be closing.
    wait_until("three streams", || {
        let (mut socket, mut start) = (relay.raw(STREAM), [0; 12]);
        socket.read_exact(&mut start).unwrap();
        streams.extend((&start == b"HTTP/1.1 200").then_some(socket));
        streams.len() == 3
    });
    let refusal = relay.get("/sdk/poll");
    assert_eq!((refusal.status, refusal.header("retry-after")), (503, "1"));

    mock.set_value("news", 1);
    let mut seen = Vec::new();
    wait_until("the change", || {
        let mut piece = [0; 4096];
        let size = streams[0].read(&mut piece).unwrap();
        seen.extend(&piece[..size]);
        String::from_utf8_lossy(&seen).contains("news")
    });
    streams.pop();
    wait_until("a free place", || relay.get("/sdk/poll").status == 200);
}

#[cfg(target_os = "linux")]
#[test]
fn a_reader_that_stops_is_dropped_and_delays_no_other() {
    let mock = large_service();
    let relay = Relay::of(&mock, "[limits]\nsend_timeout = '3s'");
    let mut stopped = relay.raw(STREAM);
    stopped.read_exact(&mut [0; 1000]).unwrap();
    let client = client_of(&relay.url, Streaming::new());
    mock.set_value("limit", 2);
    wait_until("the change", || number(&client, "limit") == 2);
    drop(client);
    wait_until("the stream to be dropped", || relay.status("streams") == 0);
    wait_until("word of it", || {
        relay.log().contains("`send_timeout` had passed")
    });
    assert_eq!(relay.status("droppedReaders"), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn stalled_readers_of_old_payloads_are_dropped_once_they_fill_the_budget() {
    let mock = large_service();
    let relay = Relay::of(
        &mock,
        "[limits]\nhistory_bytes = 3000000\nsend_timeout = '1h'",
    );
    let stop_reading = |letter: &str| {
        mock.set_value("large", letter.repeat(2 << 20));
        relay.catch_up_with(&mock);
        let mut socket = relay.raw(STREAM);
        socket.read_exact(&mut [0; 1000]).unwrap();
        socket
    };
    // The fourth has to wait until those before it count as stalled.
    let mut readers = ["a", "b", "c", "d"].map(stop_reading);
    let dropped = relay.status("droppedReaders").as_u64().unwrap();
    assert!((1..=2).contains(&dropped), "{dropped}");
    assert!(relay.log().contains("as much as `history_bytes` allows"));
    let metrics = relay.get("/metrics").text();
    let count = r#"flagkeel_relay_dropped_readers_total{environment="default"} "#;
    assert!(metrics.contains(count) && !metrics.contains(&format!("{count}0")));
    // The last can still read all that it was sent.
    readers[3].read_exact(&mut vec![0; 2 << 20]).unwrap();
}

#[test]
fn a_body_that_can_never_be_taken_gets_413_though_there_is_no_room() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(503));
    let relay = Relay::of(
        &mock,
        "[limits]\nheld_event_bytes = 200000\nbody_bytes = 1000000",
    );
    assert_eq!(relay.post("/bulk", r#"[{"kind": "custom"}]"#).status, 202);
    let post = |size| {
        let request = relay
            .request(Method::POST, "/bulk")
            .body(gzip(&vec![b' '; size]));
        Answer::to(request.header("content-encoding", "gzip")).status
    };
    assert_eq!([199_990, 4 << 20].map(post), [503, 413]);
}
