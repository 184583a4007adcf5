//! Five minutes of faults on both sides of the relay, beside an environment that is large and busy.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use flagkeel::reqwest::Method;
use flagkeel::sources::{Fdv1Streaming, Streaming};
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use serde_json::json;

use super::caller::{Answer, gzip};
use super::events::{arrived, batch};
use super::running::environment;
use super::{Relay, client_of, number, wait_until};

const FIFTHS: usize = 5;
const LARGE_KEY: &str = "key-of-the-large-environment";
/// No request to the small environment may take longer, even in a debug build.
const HELD_UP: Duration = Duration::from_secs(1);
const BATCH: u64 = 5;
const SETTINGS: &str = r#"
    data_system.timers.response_timeout = "2s"
    data_system.timers.stalled_transfer = "2s"
    cache_file = "flags.cache"
"#;
const LIMITS: &str = r#"
    [limits]
    held_event_bytes = 200000
    body_bytes = 1000000
    history_updates = 200
    history_bytes = 2000000
    idle_timeout = "5s"
    request_timeout = "5s"
    send_timeout = "5s"
"#;

/// `SOAK_SECONDS` can shorten it.
fn duration() -> Duration {
    Duration::from_secs(env::var("SOAK_SECONDS").map_or(300, |it| it.parse().unwrap()))
}

fn large_environment(mock: &MockService) -> String {
    let settings = environment(&mock.url()).replace("environments.default", "environments.large");
    settings.replace(r#"{ env = "FLAGKEEL_SDK_KEY" }"#, &format!("'{LARGE_KEY}'"))
}

/// One gzipped poll of all the large environment's flags.
fn poll_large(relay: &Relay) {
    let request = relay.without_key(Method::GET, "/sdk/poll");
    let request = request.header("authorization", LARGE_KEY);
    assert_eq!(
        Answer::to(request.header("accept-encoding", "gzip")).status,
        200
    );
}

/// How long the small environment takes over a poll, a stream's start, OFREP or a gzipped batch.
fn time_small(relay: &Relay, turn: u64) -> Duration {
    let began = Instant::now();
    match turn % 4 {
        0 => assert_eq!(relay.get("/sdk/poll").status, 200),
        1 => assert_eq!(
            relay.stream("/sdk/stream").event()["event"],
            "server-intent"
        ),
        2 => assert_eq!(
            relay.evaluate("limit", json!({"targetingKey": "u"})).status,
            200
        ),
        _ => {
            let request = relay.request(Method::POST, "/bulk").body(gzip(b"[]"));
            let status = Answer::to(request.header("content-encoding", "gzip")).status;
            assert!([202, 503].contains(&status));
        }
    }
    began.elapsed()
}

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
fn memory_stays_flat_no_accepted_event_is_lost_and_no_environment_is_held_up() {
    let add = |data: Data, flag| data.value(&format!("flag-{flag}"), "x".repeat(1000));
    let mock = MockService::with_data((0..500).fold(Data::new().value("limit", 0), add));
    let add = |data: Data, flag| data.value(&format!("flag-{flag}"), format!("{flag} ").repeat(80));
    let large = MockService::with_data((0..10_000).fold(Data::new(), add));
    let settings = [SETTINGS, &large_environment(&large), LIMITS].concat();
    let mut relay = Relay::of(&mock, &settings);
    let clients = [
        client_of(&relay.url, Streaming::new()),
        client_of(&relay.url, Fdv1Streaming::new()),
    ];
    let end = Instant::now() + duration();
    let (mut slowest, large_polls) = (Duration::ZERO, AtomicU64::new(0));
    let (mut accepted, mut refused, mut samples) = (Vec::new(), 0, Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| repeat(end, 2000, |turn| trouble_upstream(&mock, turn)));
        scope.spawn(|| repeat(end, 100, |turn| mock.set_value("limit", turn)));
        scope.spawn(|| repeat(end, 1000, |_| samples.push(resident_kib(&relay))));
        scope.spawn(|| misbehave(&relay, end));
        scope.spawn(|| {
            repeat(end, 50, |turn| {
                large.set_value(
                    &format!("flag-{}", turn % 10_000),
                    format!("{turn} ").repeat(80),
                )
            })
        });
        // They are many, so that a slow answer hardly lowers the load.
        for poller in 0..100 {
            let (relay, large_polls) = (&relay, &large_polls);
            scope.spawn(move || {
                thread::sleep(Duration::from_millis(poller * 50));
                repeat(end, 5000, |_| {
                    poll_large(relay);
                    large_polls.fetch_add(1, Relaxed);
                });
            });
        }
        scope.spawn(|| {
            repeat(end, 50, |turn| {
                slowest = slowest.max(time_small(&relay, turn))
            })
        });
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
    let median = |fifth: &mut [u64]| *fifth.select_nth_unstable(fifth.len() / 2).1;
    let each_fifth = samples.len().div_ceil(FIFTHS);
    let kib = Vec::from_iter(samples.chunks_mut(each_fifth).map(median));
    let (events, large_polls) = (accepted.len(), large_polls.into_inner());
    println!("{events} events accepted, {refused} batches refused; KiB in each fifth: {kib:?}");
    println!("{large_polls} large polls; the small environment's slowest answer took {slowest:?}");
    assert!(arrived(&mock) == accepted && refused > 0);
    assert!(kib[4] <= kib[1] + kib[1] / 5, "{kib:?}");
    assert!(slowest < HELD_UP);
    // At least half of the 20 a second that were meant.
    assert!(large_polls >= 10 * duration().as_secs());
}
