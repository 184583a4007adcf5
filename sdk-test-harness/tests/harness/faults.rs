//! Each fault, as it looks on the socket.

use std::io::{ErrorKind, Read};
use std::time::{Duration, Instant};

use flate2::read::GzDecoder;
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use serde_json::Value;

use crate::client::{connect, get, is_quiet, send, write_request};

const DATA_PATHS: [&str; 4] = ["/sdk/stream", "/sdk/poll", "/all", "/sdk/latest-all"];
const MEGABYTE: usize = 1 << 20;

/// A mock with one flag, and `fault` on every stream and poll.
fn faulty(fault: Fault) -> MockService {
    let mock = MockService::with_data(Data::new().value("a", 1));
    Endpoint::DATA
        .into_iter()
        .for_each(|endpoint| mock.fault(endpoint, fault.clone()));
    mock
}

#[test]
fn counted_faults_go_in_order_ahead_of_a_lasting_one() {
    let mock = faulty(Fault::status(401));
    mock.fault(Endpoint::Poll, Fault::status(500).times(2));
    mock.fault(Endpoint::Poll, Fault::none().once());
    assert_eq!(
        [(); 5].map(|()| get(&mock, "/sdk/poll").status),
        [500, 500, 200, 401, 401]
    );
    mock.heal(Endpoint::Poll);
    assert_eq!(
        DATA_PATHS.map(|path| get(&mock, path).status),
        [401, 200, 401, 401]
    );
    mock.heal_all();
    assert_eq!(DATA_PATHS.map(|path| get(&mock, path).status), [200; 4]);
}

#[test]
fn a_status_has_its_headers_body_and_delay() {
    let delay = Duration::from_millis(50);
    let mock = faulty(
        Fault::status(429)
            .header("Retry-After", "3")
            .body("slow down")
            .delay(delay),
    );
    let began = Instant::now();
    let mut reply = get(&mock, "/sdk/stream");
    assert!(began.elapsed() >= delay);
    assert_eq!(
        (reply.status, reply.header("retry-after")),
        (429, Some("3"))
    );
    assert_eq!(reply.body().unwrap(), b"slow down");
}

#[test]
fn a_hang_lasts_until_the_client_leaves() {
    let mock = faulty(Fault::hang());
    let mut socket = connect(mock.address());
    write_request(&mut socket, "GET /sdk/poll", &[], b"").unwrap();
    assert_eq!(mock.wait_for_requests(Endpoint::Poll, 1)[0].status, None);
    assert!(is_quiet(&socket));
    assert_eq!(mock.open_data_requests(), 1);
    drop(socket);
    mock.wait_until("the request to end", || mock.open_data_requests() == 0);
}

#[test]
fn silence_follows_good_headers() {
    let mock = faulty(Fault::silence());
    for path in DATA_PATHS {
        let reply = get(&mock, path);
        mock.set_value("a", 2);
        assert!(reply.status == 200 && reply.is_quiet(), "{path}");
    }
}

#[test]
fn a_stalled_stream_has_heartbeats_and_no_commit() {
    let mock = MockService::builder()
        .heartbeat(Duration::from_millis(5))
        .start();
    mock.set_value("a", 1);
    mock.fault(Endpoint::Stream, Fault::stall());
    let mut stream = get(&mock, "/sdk/stream");
    let opening = String::from_utf8(stream.chunk().unwrap()).unwrap();
    assert!(opening.contains("put-object") && !opening.contains("payload-transferred"));
    mock.set_value("a", 2);
    assert!(stream.at_least(30).chunks(3).all(|line| line == b":\n\n"));
}

#[test]
fn a_stalled_poll_stops_halfway() {
    let mock = faulty(Fault::stall());
    let mut reply = get(&mock, "/sdk/poll");
    let length: usize = reply.header("content-length").unwrap().parse().unwrap();
    reply.reader.read_exact(&mut vec![0; length / 2]).unwrap();
    assert!(reply.is_quiet());
}

#[test]
fn a_cut_ends_the_socket_before_the_body() {
    let mock = faulty(Fault::cut());
    let mut stream = get(&mock, "/sdk/stream");
    assert_eq!(stream.streamed(2), ["xfer-full", "put-object flag a v1"]);
    assert_eq!(stream.chunk().unwrap_err().kind(), ErrorKind::UnexpectedEof);
    assert_eq!(
        get(&mock, "/sdk/poll").body().unwrap_err().kind(),
        ErrorKind::UnexpectedEof
    );
}

#[test]
fn a_reset_is_a_reset() {
    let mock = faulty(Fault::reset());
    let error = send(connect(mock.address()), "GET /sdk/poll", &[], b"")
        .err()
        .unwrap();
    assert_eq!(error.kind(), ErrorKind::ConnectionReset);
}

#[test]
fn open_streams_can_be_fed_ended_silenced_or_reset() {
    let mock = MockService::start();
    let open = || {
        let mut stream = get(&mock, "/sdk/stream");
        stream.streamed(2);
        stream
    };
    let mut stream = open();
    mock.push_raw(&b"\xff raw"[..]);
    mock.drop_streams();
    assert_eq!(stream.chunk().unwrap(), b"\xff raw");
    assert_eq!(stream.chunk().unwrap(), b"");

    let mut stream = open();
    mock.silence_streams();
    mock.set_value("a", 1);
    assert!(stream.is_quiet());
    mock.reset_streams();
    assert_eq!(
        stream.chunk().unwrap_err().kind(),
        ErrorKind::ConnectionReset
    );
}

#[test]
fn garbage_is_a_200_that_is_not_json() {
    let mock = faulty(Fault::garbage());
    let mut poll = get(&mock, "/sdk/poll");
    assert_eq!(poll.status, 200);
    assert!(serde_json::from_slice::<Value>(&poll.body().unwrap()).is_err());
    assert!(
        get(&mock, "/all")
            .chunk()
            .unwrap()
            .starts_with(b"event: put\ndata: <")
    );
}

#[test]
fn a_directive_comes_on_an_error_with_data_or_as_goodbye() {
    let error = get(
        &faulty(Fault::status(500).with_fdv1_directive(None)),
        "/sdk/stream",
    );
    assert_eq!(
        (error.status, error.header("x-ld-fd-fallback")),
        (500, Some("true"))
    );
    assert_eq!(error.header("x-ld-fd-fallback-ttl"), None);

    let mock = faulty(Fault::fdv1_directive(Some(7)));
    let mut good = get(&mock, "/sdk/poll");
    assert_eq!(good.header("x-ld-fd-fallback-ttl"), Some("7"));
    assert_eq!(good.polled().len(), 3);

    let mock = faulty(Fault::goodbye(Some(9)));
    assert_eq!(
        get(&mock, "/sdk/stream").event().1["protocolFallbackTTL"],
        9
    );
    assert_eq!(get(&mock, "/sdk/poll").polled(), ["goodbye"]);
}

#[test]
fn a_split_stream_splits_its_updates_too() {
    let mock = faulty(Fault::none().in_chunks(3));
    let mut stream = get(&mock, "/sdk/stream");
    assert_eq!(stream.streamed(3)[2], "payload-transferred");
    mock.set_value("a", 2);
    assert_eq!([(); 2].map(|()| stream.chunk().unwrap()), [b"eve", b"nt:"]);
}

#[test]
fn a_redirect_keeps_the_path_and_query() {
    let mock = faulty(Fault::redirect(307, "http://127.0.0.1:1/moved/"));
    let reply = get(&mock, "/sdk/poll?basis=%28x");
    assert_eq!(reply.status, 307);
    assert_eq!(
        reply.header("location"),
        Some("http://127.0.0.1:1/moved/sdk/poll?basis=%28x")
    );
}

#[test]
fn endless_bodies_go_on_and_do_not_starve_other_requests() {
    let mock = faulty(Fault::endless_line());
    let mut stream = get(&mock, "/sdk/stream");
    assert!(!stream.at_least(MEGABYTE)[100..].contains(&b'\n'));

    mock.fault(Endpoint::Poll, Fault::endless_error(500));
    let mut error = get(&mock, "/sdk/poll");
    assert!(error.status == 500 && error.at_least(MEGABYTE).len() >= MEGABYTE);
}

#[test]
fn an_endless_transfer_is_sound_as_far_as_it_goes() {
    let mock = faulty(Fault::endless_transfer());
    assert_eq!(
        get(&mock, "/sdk/stream").streamed(4)[3],
        "put-object flag endless-2 v1"
    );
    for path in ["/sdk/poll", "/sdk/latest-all"] {
        let start = get(&mock, path).at_least(MEGABYTE);
        assert!(
            serde_json::from_slice::<Value>(&start)
                .unwrap_err()
                .is_eof(),
            "{path}"
        );
    }
}

#[test]
fn a_gzip_bomb_grows_hundreds_of_times() {
    let mock = faulty(Fault::gzip_bomb());
    let mut reply = get(&mock, "/sdk/poll");
    assert_eq!(reply.header("content-encoding"), Some("gzip"));
    let mut plain = vec![0; 4 * MEGABYTE];
    GzDecoder::new(&reply.at_least(8 * 1024)[..])
        .read_exact(&mut plain)
        .unwrap();
    assert!(plain.starts_with(b"{\"padding\":\"xx") && plain.ends_with(b"xx"));
}
