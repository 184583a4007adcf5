//! An environment with 10,000 flags and 20 updates a second. The floor has no part in these.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use sdk_test_harness::mock::MockService;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout};

use crate::load::{Caller, KEY, find, request, request_with};
use crate::servers::{Server, environment, service};
use crate::workload::{RULED_FLAG, evaluations, flags};

const FLAGS: usize = 10_000;
const BETWEEN_UPDATES: Duration = Duration::from_millis(50);
const GZIP: &str = "Accept-Encoding: gzip\r\n";
const SMALL_KEY: &str = "sdk-of-the-small-environment";

fn show(measure: &str, figure: String) {
    println!("| {measure} | {figure} | | |");
}

fn millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}

/// `more` is added to the relay's configuration. It returns once the relay has the flags.
async fn start(more: &str) -> (MockService, Server) {
    let mock = service(flags(FLAGS).value("changing", 0));
    let relay = Server::relay(&(environment("large", KEY, &mock) + more));
    while !Caller::connect(relay.address).await.is_ready().await {
        sleep(BETWEEN_UPDATES).await;
    }
    (mock, relay)
}

async fn ask(address: SocketAddr, request: &[u8]) {
    let mut caller = Caller::connect(address).await;
    caller.send(request).await;
    caller.read_answer(|_| ()).await;
}

async fn while_updating<T>(mut update: impl FnMut(usize), work: impl Future<Output = T>) -> T {
    let updates = async {
        let mut ticks = interval(BETWEEN_UPDATES);
        for turn in 1.. {
            ticks.tick().await;
            update(turn);
        }
    };
    tokio::select! {
        () = updates => unreachable!(),
        result = work => result,
    }
}

pub(crate) async fn slow_readers() {
    const READERS: u32 = 30;
    for (readers, path, end, is_full) in [
        ("streams", "/sdk/stream", "payload-transferred", false),
        ("FDv1 polls", "/sdk/latest-all", r#""version":1}}}"#, false),
        (
            "streams, with each update a full transfer,",
            "/sdk/stream",
            "payload-transferred",
            true,
        ),
    ] {
        let (mock, relay) = start("").await;
        let (address, before) = (relay.address, relay.resident_kib());
        let read = move |place| async move {
            sleep(BETWEEN_UPDATES * place).await;
            let (began, caller) = (
                Instant::now(),
                Caller::connect_narrowly(address, 64 << 10).await,
            );
            let reading = caller.read_slowly(request("GET", path, ""), end.as_bytes());
            let is_done = timeout(Duration::from_secs(15), reading).await == Ok(true);
            is_done.then(|| began.elapsed())
        };
        let update = |turn| match is_full {
            // Callers cannot be sent a change whose version does not rise.
            true => mock.upsert_flag("changing", json!({"version": 1, "variations": [turn]})),
            false => mock.set_value("changing", turn),
        };
        let all = JoinSet::from_iter((0..READERS).map(read)).join_all();
        let times = Vec::from_iter(while_updating(update, all).await.into_iter().flatten());
        let slowest = times.iter().max().map_or(0.0, Duration::as_secs_f64);
        let (done, mib) = (times.len(), (relay.resident_kib() - before) / 1024.0);
        show(
            &format!("{READERS} {readers} read 10,000 busy flags at 1 MB/s"),
            format!("{done} finish, within {slowest:.1} s and {mib:.0} MiB"),
        );
    }
}

pub(crate) async fn encoding() {
    const UPDATES: u32 = 50;
    let (mock, relay) = start("").await;
    let witness = Caller::open_stream(relay.address).await;
    witness.read_transfer(|_| ()).await;
    for (kind, headers) in [("plain", ""), ("gzipped", GZIP)] {
        let (poll, start) = (
            request_with(KEY, "GET /sdk/poll", headers, b""),
            relay.cpu_time(),
        );
        ask(relay.address, &poll).await;
        let first = relay.cpu_time();
        for turn in 0..UPDATES {
            mock.set_value("changing", format!("{kind} {turn}"));
            witness.read_transfer(|_| ()).await;
            ask(relay.address, &poll).await;
        }
        let measure = format!("Processor time for the first {kind} poll of 10,000 flags");
        show(&measure, millis(first - start));
        let each = (relay.cpu_time() - first) / UPDATES;
        show(
            "Processor time for an update and another such poll",
            millis(each),
        );
    }
}

pub(crate) async fn neighbour() {
    const POLLS: u32 = 100;
    let small = service(flags(10));
    let (mock, relay) = start(&environment("small", SMALL_KEY, &small)).await;
    let address = relay.address;
    let poll = move |place| async move {
        sleep(BETWEEN_UPDATES * place).await;
        let began = Instant::now();
        ask(address, &request_with(KEY, "GET /sdk/poll", GZIP, b"")).await;
        began.elapsed()
    };
    let mut stream = Caller::connect(address).await;
    stream
        .send(&request_with(SMALL_KEY, "GET /sdk/stream", "", b""))
        .await;
    stream.read_transfer(|_| ()).await;
    let (ofrep, context) = (
        format!("POST /ofrep/v1/evaluate/flags/{RULED_FLAG}"),
        json!({"context": {"targetingKey": "u"}}).to_string(),
    );
    // A batch this large is read on another thread.
    let events = json!([{"kind": "custom", "data": "x".repeat(40_000)}]).to_string();
    let requests = [
        request_with(SMALL_KEY, "GET /sdk/poll", GZIP, b""),
        request_with(SMALL_KEY, &ofrep, "", context.as_bytes()),
        request_with(SMALL_KEY, "POST /bulk", "", events.as_bytes()),
    ];
    let mut value = 0;
    let mut slowest_round = async || {
        let (end, mut slowest) = (Instant::now() + BETWEEN_UPDATES * POLLS, Duration::ZERO);
        while Instant::now() < end {
            let began = Instant::now();
            value += 1;
            small.set_value("changing", value);
            stream.read_transfer(|_| ()).await;
            for request in &requests {
                ask(address, request).await;
            }
            slowest = slowest.max(began.elapsed());
            sleep(BETWEEN_UPDATES / 2).await;
        }
        slowest
    };
    let alone = slowest_round().await;
    let polls = JoinSet::from_iter((0..POLLS).map(poll)).join_all();
    let both = async { tokio::join!(slowest_round(), polls) };
    let (beside, mut polls) = while_updating(|turn| mock.set_value("changing", turn), both).await;
    polls.sort();
    let [median, slowest] = [polls.len() / 2, polls.len() - 1].map(|it| millis(polls[it]));
    show(
        "20 gzipped polls a second of 10,000 busy flags",
        format!("{median} as a rule, {slowest} at worst"),
    );
    show(
        "Another environment's slowest update, poll, OFREP and events together",
        format!(
            "{}, and {} without that load",
            millis(beside),
            millis(alone)
        ),
    );

    let bulk = async |request: Vec<u8>| {
        let end = Instant::now() + BETWEEN_UPDATES * POLLS;
        while Instant::now() < end {
            ask(address, &request).await;
        }
    };
    let callers = join_all(evaluations("").into_iter().take(50).map(bulk));
    let (beside, _) = tokio::join!(slowest_round(), callers);
    show(
        "The same while 50 callers keep asking OFREP for all 10,000 flags",
        millis(beside),
    );
}

pub(crate) async fn unread_answers() {
    let (_mock, relay) = start("").await;
    let requests = evaluations("");
    // This one pays for compiling the flags.
    ask(relay.address, &requests[0]).await;
    let (before, mut callers) = (relay.resident_kib(), Vec::new());
    for request in &requests {
        let mut caller = Caller::connect_narrowly(relay.address, 4096).await;
        caller.send(request).await;
        callers.push(caller);
    }
    let mut served = 0;
    for caller in &callers {
        served += usize::from(find(&caller.peek().await, b" 200").is_some());
    }
    let mib = (relay.resident_kib() - before) / 1024.0;
    show(
        &format!("{} unread OFREP answers of all 10,000 flags", callers.len()),
        format!("{mib:.0} MiB, with {served} served"),
    );
}
