//! Five minutes of faults on both sides of the relay.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};
use std::{fs, thread};

use flagkeel::reqwest::Method;
use flagkeel::sources::{Fdv1Streaming, Streaming};
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use serde_json::json;

use super::caller::{Answer, gzip};
use super::events::{arrived, batch};
use super::{Relay, client_of, number, wait_until};

const MINUTE: Duration = Duration::from_secs(60);
const MINUTES: u32 = 5;
const BATCH: u64 = 5;
const SETTINGS: &str = r#"
    data_system.timers.response_timeout = "2s"
    data_system.timers.stalled_transfer = "2s"
    cache_file = "flags.cache"
    [limits]
    held_event_bytes = 200000
    body_bytes = 1000000
    history_updates = 200
    history_bytes = 2000000
    idle_timeout = "5s"
    request_timeout = "5s"
    send_timeout = "5s"
"#;

fn resident_kib(relay: &Relay) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", relay.process.id())).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

/// Calls `step` with a rising number, and a pause after each, until `end`.
fn repeat(end: Instant, pause_ms: u64, mut step: impl FnMut(u64)) {
    for turn in (0..).take_while(|_| Instant::now() < end) {
        step(turn);
        thread::sleep(Duration::from_millis(pause_ms));
    }
}

fn trouble_upstream(mock: &MockService, turn: u64) {
    let faults = [
        Fault::status(401),
        Fault::status(500),
        Fault::status(503),
        Fault::status(429).header("Retry-After", "1"),
        Fault::reset(),
        Fault::lose_response(),
        Fault::hang(),
    ];
    let bad_data = [Fault::cut(), Fault::garbage(), Fault::stall()];
    mock.heal_all();
    if turn % 2 == 1 {
        return mock.forget_history();
    }
    let round = turn as usize / 2;
    mock.fault(Endpoint::Events, faults[round % faults.len()].clone());
    let mut for_streams = faults.iter().chain(&bad_data).cycle();
    mock.fault(Endpoint::Stream, for_streams.nth(round).unwrap().clone());
    mock.reset_streams();
}

/// Posts a batch, and now and then again, as an SDK that missed the answer would.
fn post(relay: &Relay, turn: u64) -> Option<Range<u64>> {
    let numbers = turn * BATCH..(turn + 1) * BATCH;
    let attempt = |_| {
        let request = relay
            .request(Method::POST, "/bulk")
            .body(batch(numbers.clone()));
        Answer::to(request.header("x-launchdarkly-payload-id", turn)).status
    };
    let statuses = Vec::from_iter((0..=u8::from(turn.is_multiple_of(7))).map(attempt));
    assert!(statuses.iter().all(|status| [202, 503].contains(status)));
    statuses.contains(&202).then_some(numbers)
}

fn misbehave(relay: &Relay, end: Instant) {
    let (bomb, mut abandoned) = (gzip(&vec![b' '; 4 << 20]), VecDeque::new());
    let unfinished = [
        "GET /sdk/stream HTTP/1.1\r\nAuthorization: KEY\r\n\r\n",
        "GET /all HTTP/1.1\r\nAuthorization: KEY\r\n\r\n",
        "GET /sdk/poll HTTP/1.1\r\nAuthorization: KEY\r\n\r\n",
        "GET /all HTTP/1.1\r\nAuthorization: wrong\r\n\r\n",
        "GET /sdk/poll HTTP/1.1\r\nAuthor",
        "POST /bulk HTTP/1.1\r\nAuthorization: KEY\r\nContent-Length: 99\r\n\r\n[",
        "nonsense\r\n\r\n",
    ];
    repeat(end, 50, |turn| {
        abandoned.push_front(relay.raw(unfinished[turn as usize % unfinished.len()]));
        abandoned.truncate(200);
        let user = json!({"targetingKey": format!("user-{turn}")});
        assert_eq!(relay.evaluate("limit", user).status, 200);
        if turn.is_multiple_of(20) {
            let request = relay.request(Method::POST, "/bulk").body(bomb.clone());
            assert_eq!(
                Answer::to(request.header("content-encoding", "gzip")).status,
                413
            );
        }
    });
}

#[test]
#[ignore = "takes five minutes"]
fn memory_stays_flat_and_no_accepted_event_is_lost() {
    let add = |data: Data, flag| data.value(&format!("flag-{flag}"), "x".repeat(1000));
    let mock = MockService::with_data((0..500).fold(Data::new().value("limit", 0), add));
    let mut relay = Relay::of(&mock, SETTINGS);
    let clients = [
        client_of(&relay.url, Streaming::new()),
        client_of(&relay.url, Fdv1Streaming::new()),
    ];
    let end = Instant::now() + MINUTES * MINUTE;
    let (mut accepted, mut refused, mut samples) = (Vec::new(), 0, Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| repeat(end, 2000, |turn| trouble_upstream(&mock, turn)));
        scope.spawn(|| repeat(end, 100, |turn| mock.set_value("limit", turn)));
        scope.spawn(|| repeat(end, 1000, |_| samples.push(resident_kib(&relay))));
        scope.spawn(|| misbehave(&relay, end));
        repeat(end, 5, |turn| match post(&relay, turn) {
            Some(numbers) => accepted.extend(numbers),
            None => refused += 1,
        });
    });

    mock.heal_all();
    mock.set_value("limit", -2);
    wait_until("the last change", || {
        clients.iter().all(|it| number(it, "limit") == -2)
    });
    assert!(clients.iter().all(|it| it.status().last_error().is_none()));
    relay.terminate();
    let median = |minute: &mut [u64]| *minute.select_nth_unstable(minute.len() / 2).1;
    let each_minute = samples.len().div_ceil(MINUTES as usize);
    let kib = Vec::from_iter(samples.chunks_mut(each_minute).map(median));
    println!(
        "{} events accepted, {refused} batches refused; KiB by minute: {kib:?}",
        accepted.len()
    );
    assert!(arrived(&mock) == accepted && refused > 0);
    assert!(kib[4] <= kib[1] + kib[1] / 5, "{kib:?}");
}
