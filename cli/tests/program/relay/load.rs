//! Large sets of flags that change often, and callers that read them slowly.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use flagkeel::reqwest::Method;
use flate2::read::GzDecoder;
use sdk_test_harness::mock::{Changes, Data, MockService};
use serde_json::{Map, Value, json};
use socket2::{Domain, Socket, Type};

use super::caller::{Answer, escaped};
use super::{PATIENCE, Relay, wait_until};
use crate::support::KEY;

/// `limit`, and flags of 10 kB that have `mark` in their values.
pub(super) fn large(flags: usize, mark: u64) -> Data {
    let add = |data: Data, flag| data.value(&format!("flag-{flag}"), format!("{mark:>10000}"));
    (0..flags).fold(Data::new().value("limit", 0), add)
}

/// The system takes little for it that it has not read. HTTP/1.0 spares it the chunks of a stream.
fn slow_caller(relay: &Relay, request: &str, body: &str) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(64 << 10).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.connect(&relay.address().into()).unwrap();
    let (mut socket, size) = (TcpStream::from(socket), body.len());
    let head = format!("{request} HTTP/1.0\r\nAuthorization: {KEY}\r\nContent-Length: {size}");
    write!(socket, "{head}\r\n\r\n{body}").unwrap();
    socket
}

/// Whether `end` arrives before the relay closes the connection, at up to 1 MB a second.
fn reads_slowly_until(mut socket: TcpStream, end: &str) -> bool {
    let (mut tail, mut piece) = (String::new(), [0; 20_000]);
    while let Ok(size @ 1..) = socket.read(&mut piece) {
        tail = tail.split_off(tail.len().saturating_sub(end.len()));
        tail += str::from_utf8(&piece[..size]).unwrap();
        if tail.contains(end) {
            return true;
        }
        thread::sleep(Duration::from_micros(size as u64));
    }
    false
}

/// Runs `callers`, and meanwhile `update` with a rising number.
fn while_updating<T: Send>(
    pause: Duration,
    mut update: impl FnMut(u64),
    callers: impl FnOnce() -> T + Send,
) -> T {
    thread::scope(|scope| {
        let callers = scope.spawn(callers);
        for turn in (2..).take_while(|_| !callers.is_finished()) {
            update(turn);
            thread::sleep(pause);
        }
        callers.join().unwrap()
    })
}

/// The budget has room for less than one payload.
fn slow_readers_all_finish(pause_ms: u64, update: impl Fn(&MockService, u64)) {
    let mock = MockService::with_data(large(150, 1));
    let relay = &Relay::of(&mock, "[limits]\nhistory_bytes = 1000000");
    let kinds = [
        ("GET /sdk/stream", "payload-transferred"),
        ("GET /sdk/poll", "payload-transferred"),
        ("GET /all", r#""segments":{}"#),
        ("GET /sdk/latest-all", r#""segments":{}"#),
    ];
    let read = || {
        thread::scope(|scope| {
            let begin = |&(request, end)| {
                thread::sleep(Duration::from_millis(100));
                scope.spawn(move || reads_slowly_until(slow_caller(relay, request, ""), end))
            };
            let readers = Vec::from_iter(kinds.iter().cycle().take(12).map(begin));
            Vec::from_iter(readers.into_iter().map(|it| it.join().unwrap()))
        })
    };
    let pause = Duration::from_millis(pause_ms);
    let finished = while_updating(pause, |turn| update(&mock, turn), read);
    assert_eq!(finished, [true; 12]);
    assert_eq!(relay.status("droppedReaders"), 0);
}

#[test]
fn slow_readers_finish_while_one_flag_keeps_changing() {
    slow_readers_all_finish(50, |mock, turn| mock.set_value("limit", turn));
}

#[test]
fn slow_readers_finish_while_each_update_needs_a_full_transfer() {
    slow_readers_all_finish(50, |mock, turn| {
        let same_version = json!({"version": 1, "offVariation": 0, "variations": [turn]});
        mock.upsert_flag("limit", same_version);
    });
}

#[test]
fn slow_readers_finish_while_every_flag_keeps_changing() {
    slow_readers_all_finish(500, |mock, turn| mock.set_data(large(150, turn)));
}

#[test]
fn stalled_readers_of_many_revisions_share_what_has_not_changed() {
    let mock = MockService::with_data(large(200, 1));
    let relay = Relay::of(&mock, "[limits]\nhistory_bytes = 3000000");
    let stall = |value| {
        let mut socket = slow_caller(&relay, "GET /sdk/stream", "");
        socket.read_exact(&mut [0; 1000]).unwrap();
        mock.set_value("limit", value);
        relay.catch_up_with(&mock);
        socket
    };
    let readers = Vec::from_iter((1..=10).map(stall));
    assert_eq!(relay.status("streams"), readers.len());
    assert_eq!(relay.status("droppedReaders"), 0);
}

#[test]
fn a_full_budget_holds_up_only_newcomers_of_its_format_and_they_are_told() {
    let mock = MockService::with_data(large(150, 1));
    let relay = Relay::of(&mock, "[limits]\nhistory_bytes = 1200000");
    let stall = || {
        let mut socket = slow_caller(&relay, "GET /sdk/stream", "");
        socket.read_exact(&mut [0; 1000]).unwrap();
        socket
    };
    let (mut running, _first) = (relay.stream("/sdk/stream"), stall());
    running.transfer();
    mock.set_data(large(150, 2));
    running.transfer();
    let _second = stall();

    let basis = format!("/sdk/stream?basis={}", escaped(&mock.selector()));
    mock.set_value("limit", "x".repeat(20_000));
    assert_eq!(running.transfer(), "xfer-changes +limit");
    let mut waiting = relay.stream("/sdk/stream");
    assert_eq!(relay.get("/sdk/poll").status, 200);
    assert_eq!(relay.stream(&basis).transfer(), "xfer-changes +limit");
    let age = |comment: String| comment.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    assert!(age(waiting.block().unwrap()) >= 5000);
    assert!(relay.log().contains("callers are kept waiting"));
    // A version that does not rise needs a full transfer, as an override does.
    mock.upsert_flag("limit", json!({"version": 1, "variations": []}));
    assert!(running.transfer().starts_with("xfer-full"));
    assert_eq!(relay.status("droppedReaders"), 0);
    assert!(waiting.transfer().starts_with("xfer-full"));
    assert_eq!(age(waiting.block().unwrap()), 0);
}

#[test]
fn unread_bulk_answers_stay_within_the_budget_and_keep_no_flags_waiting() {
    let mock = MockService::with_data(large(100, 1));
    let relay = Relay::of(&mock, "[limits]\nhistory_bytes = 6000000");
    let (path, body) = (
        "/ofrep/v1/evaluate/flags",
        r#"{"context": {"targetingKey": "u"}}"#,
    );
    let ask = || {
        let (mut socket, mut start) = (slow_caller(&relay, &format!("POST {path}"), body), [0; 12]);
        socket.read_exact(&mut start).unwrap();
        (start.ends_with(b"200"), socket)
    };
    let (began, answers) = (Instant::now(), [(); 7].map(|()| ask()));
    let served = answers.iter().filter(|(is_served, _)| *is_served).count() as u64;
    assert!(served >= 3);
    // Half of the budget holds three, and any more have taken the places of dropped ones.
    let dropped = relay.status("droppedReaders").as_u64().unwrap();
    assert!(served - dropped <= 3, "{served} {dropped}");
    mock.set_value("limit", 2);
    relay.catch_up_with(&mock);
    wait_until("room", || relay.post(path, body).status == 200);
    assert!(relay.status("droppedReaders").as_u64() > Some(0));
    let warnings = relay.log().matches("had stopped reading").count() as u64;
    assert!((1..=1 + began.elapsed().as_secs() / 10).contains(&warnings));
}

fn gzipped(relay: &Relay, path: &str) -> (Answer, Value) {
    let request = relay.request(Method::GET, path);
    let (answer, mut text) = (
        Answer::to(request.header("accept-encoding", "gzip")),
        Vec::new(),
    );
    GzDecoder::new(&*answer.body)
        .read_to_end(&mut text)
        .unwrap();
    (answer, serde_json::from_slice(&text).unwrap())
}

#[test]
fn no_poll_gets_older_flags_than_an_earlier_one_or_outdated_ones_as_fresh() {
    let mock = MockService::with_data(large(100, 1));
    let (relay, began) = (Relay::of(&mock, ""), Instant::now());
    let (newest, polls, has_aged) = (AtomicU64::new(0), AtomicU64::new(0), AtomicBool::new(false));
    let poll = |path| {
        let (before, (answer, flags)) = (newest.load(SeqCst), gzipped(&relay, path));
        let value = flags["flags"]["limit"]["variations"][0].as_u64().unwrap();
        assert!(value >= before, "{value} after {before}");
        newest.fetch_max(value, SeqCst);
        let age: u128 = answer.header("x-flagkeel-stale-ms").parse().unwrap();
        assert!(age <= began.elapsed().as_millis() + 1);
        has_aged.fetch_or(age > 0, SeqCst);
        polls.fetch_add(1, SeqCst) >= 40 && has_aged.load(SeqCst)
    };
    // Upstream stays connected, so only a change during its encoding can give an answer an age.
    let poller = || wait_until("an answer with an age", || poll("/sdk/latest-all"));
    let pollers = || thread::scope(|scope| [(); 4].map(|()| scope.spawn(poller)).len());
    let update = |turn| mock.set_value("limit", turn);
    while_updating(Duration::from_millis(5), update, pollers);

    relay.catch_up_with(&mock);
    let (answer, _) = gzipped(&relay, "/sdk/latest-all");
    assert_eq!(answer.header("x-flagkeel-stale-ms"), "0");
}

/// FDv2 events, as FDv1 would have their items.
fn as_fdv1(events: &[Value]) -> Value {
    let of = |kind: &str| {
        let items = events.iter().map(|event| &event["data"]);
        let items = Vec::from_iter(items.filter(|item| item["kind"] == kind));
        let member = |item: &&Value| (item["key"].as_str().unwrap().into(), item["object"].clone());
        let members = Map::from_iter(items.iter().map(member));
        assert_eq!(members.len(), items.len());
        members
    };
    json!({"flags": of("flag"), "segments": of("segment")})
}

#[test]
fn every_format_has_exactly_the_latest_items_as_a_set_grows_and_shrinks() {
    const KEYS: usize = 24;
    let mock = MockService::start();
    let relay = Relay::of(&mock, "");
    let key = |number: usize| format!("\"item\"-{}", number * 7 % KEYS);
    // The items are so few and so large that buckets fill up and become empty.
    for turn in 0..3 * KEYS {
        let (key, text) = (&key(turn), format!("{turn:>14000}"));
        mock.apply(match turn / KEYS {
            0 | 1 => Changes::new()
                .value(key, &*text)
                .segment(key, json!({"included": [turn.to_string()]})),
            _ => Changes::new().delete_flag(key).delete_segment(key),
        });
        // Some formats are asked for only after several changes.
        if turn % 5 == 1 || turn % 5 == 2 {
            continue;
        }
        relay.catch_up_with(&mock);
        let (data, keys) = (mock.data(), || (0..KEYS).map(|it| format!("\"item\"-{it}")));
        let of = |get: fn(&Data, &str) -> Option<Value>| {
            Map::from_iter(keys().filter_map(|key| Some((key.clone(), get(&data, &key)?))))
        };
        let expected = json!({"flags": of(Data::flag_json), "segments": of(Data::segment_json)});
        let mut stream = relay.stream("/sdk/stream");
        let events = std::iter::repeat_with(|| stream.event());
        let events = Vec::from_iter(events.take_while(|it| it["event"] != "payload-transferred"));
        let polled = |answer: Value| as_fdv1(answer["events"].as_array().unwrap());
        let sent = [
            as_fdv1(&events),
            polled(relay.get("/sdk/poll").json()),
            polled(gzipped(&relay, "/sdk/poll").1),
            relay.stream("/all").event()["data"]["data"].take(),
            relay.get("/sdk/latest-all").json(),
            gzipped(&relay, "/sdk/latest-all").1,
        ];
        assert_eq!(sent.map(|it| it == expected), [true; 6], "turn {turn}");
    }
}
