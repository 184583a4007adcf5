//! What is measured. The two servers take turns, and each figure is a median.
//!
//! The load can be the slower side and so hide a difference. Each time therefore comes with the
//! processor time that the server took.

use std::sync::Arc;
use std::time::Instant;

use tokio::task::JoinSet;

use crate::load::Caller;
use crate::servers::{Pair, Server};
use crate::workload::{RULED_FLAG, evaluations, flags};

pub(crate) const ROUNDS: usize = 7;
const CONNECTIONS: usize = 50;

async fn pair_with(flag_count: usize) -> Pair {
    Pair::start(flags(flag_count), &evaluations(RULED_FLAG)[0]).await
}

/// Seconds on the clock, and seconds of the server's processor time.
pub(crate) async fn time<T>(server: &Server, work: impl Future<Output = T>) -> ([f64; 2], T) {
    let (used, began) = (server.cpu_time(), Instant::now());
    let result = work.await;
    let times = [began.elapsed(), server.cpu_time().saturating_sub(used)];
    (times.map(|time| time.as_secs_f64()), result)
}

/// The relay's median and the floor's, on the clock and then of processor time.
pub(crate) async fn take_turns(mut round: impl AsyncFnMut(usize) -> [f64; 2]) -> [[f64; 2]; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for side in (0..2 * ROUNDS).map(|turn| turn % 2) {
        times[side].push(round(side).await);
    }
    [0, 1].map(|kind| {
        times.each_mut().map(|times| {
            times.sort_by(|a, b| a[kind].total_cmp(&b[kind]));
            times[ROUNDS / 2][kind]
        })
    })
}

fn show(measure: &str, unit: &str, [relay, floor]: [f64; 2]) {
    println!(
        "| {measure} | {relay:.1} {unit} | {floor:.1} {unit} | {:.2} times |",
        relay / floor
    );
}

pub(crate) fn show_times(measure: &str, [clock, processor]: [[f64; 2]; 2]) {
    show(measure, "ms", clock.map(|seconds| seconds * 1e3));
    show(
        "Processor time for that",
        "ms",
        processor.map(|seconds| seconds * 1e3),
    );
}

async fn read_each(streams: Vec<Caller>) -> Vec<Caller> {
    let read = async |stream: Caller| {
        stream.read_transfer(|_| ()).await;
        stream
    };
    JoinSet::from_iter(streams.into_iter().map(read))
        .join_all()
        .await
}

/// Streams that connect all at once, and read their first transfer.
pub(crate) async fn connect(server: &Server, count: usize) -> Vec<Caller> {
    let open = async |address| {
        let stream = Caller::open_stream(address).await;
        stream.read_transfer(|_| ()).await;
        stream
    };
    JoinSet::from_iter(vec![server.address; count].into_iter().map(open))
        .join_all()
        .await
}

pub(crate) async fn one_update() {
    let pair = pair_with(10).await;
    let mut updates = 0;
    let times = take_turns(async |side| {
        let (server, mut streams) = ([&pair.relay, &pair.floor][side], Vec::new());
        for _ in 0..10 {
            streams.extend(connect(server, 1000).await);
        }
        // The first also pays for what is left of the connecting.
        let mut times = [0.0; 2];
        for _ in 0..2 {
            updates += 1;
            let update = async {
                pair.update(server, updates).await;
                read_each(streams).await
            };
            (times, streams) = time(server, update).await;
        }
        times
    });
    show_times("One update reaches the last of 10,000 streams", times.await);
}

pub(crate) async fn reconnects() {
    let pair = pair_with(1000).await;
    let mut updates = 0;
    let times = take_turns(async |side| {
        let server = [&pair.relay, &pair.floor][side];
        // So that the relay has to encode the flags afresh. It also outwaits the last round's ends.
        let witness = connect(server, 1).await;
        updates += 1;
        pair.update(server, updates).await;
        read_each(witness).await;
        time(server, connect(server, 2000)).await.0
    });
    let size = pair.transfer_bytes >> 10;
    show_times(
        &format!("2,000 streams connect at once for 1,000 flags ({size} KiB)"),
        times.await,
    );
}

pub(crate) async fn memory() {
    const STREAMS: u32 = 2000;
    for (state, flag_count) in [
        ("idle", 1000),
        ("stalled", 1000),
        ("stalled", 20_000),
        ("stalled TLS", 1000),
    ] {
        let mut pair = pair_with(flag_count).await;
        let tls = state.ends_with("TLS").then(|| pair.switch_to_tls());
        let mut each = [0.0; 2];
        for (server, each) in [&pair.relay, &pair.floor].into_iter().zip(&mut each) {
            let mut streams = Vec::new();
            // The first lot uses up memory that the server had already freed.
            for _ in 0..2 {
                let before = server.resident_kib();
                for _ in 0..STREAMS {
                    match state {
                        "idle" => streams.extend(connect(server, 1).await),
                        _ => streams
                            .push(Caller::open_stalled_stream(server.address, tls.as_ref()).await),
                    }
                }
                *each = (server.resident_kib() - before) / f64::from(STREAMS);
            }
        }
        let ([relay, floor], size) = (each, pair.transfer_bytes >> 10);
        println!(
            "| Memory of one {state} stream, with {size} KiB of flags | {relay:.1} KiB | {floor:.1} KiB | {:+.1} KiB |",
            relay - floor
        );
    }
}

pub(crate) async fn one_flag() {
    ofrep("one flag", RULED_FLAG, 1000).await;
}

pub(crate) async fn all_flags() {
    ofrep("all of 350 flags", "", 100).await;
}

async fn ofrep(measure: &str, flag: &str, each_connection: usize) {
    let requests = Arc::new(evaluations(flag));
    // One more is added as the pair starts.
    let pair = Pair::start(flags(349), &requests[0]).await;
    let times = take_turns(async |side| {
        let server = [&pair.relay, &pair.floor][side];
        let (address, mut callers) = (server.address, JoinSet::new());
        for first in 0..CONNECTIONS {
            let requests = Arc::clone(&requests);
            callers.spawn(async move {
                let mut caller = Caller::connect(address).await;
                for turn in 0..each_connection {
                    caller
                        .send(&requests[(first * 10 + turn) % requests.len()])
                        .await;
                    caller.read_answer(|_| ()).await;
                }
            });
        }
        time(server, callers.join_all()).await.0
    });
    let ([clock, processor], count) = (times.await, (CONNECTIONS * each_connection) as f64);
    let measure = format!(
        "OFREP, {measure} ({} bytes), each second",
        pair.evaluation_bytes
    );
    show(
        &measure,
        "thousand",
        clock.map(|seconds| count / seconds / 1e3),
    );
    show(
        "Processor time for one request",
        "µs",
        processor.map(|seconds| seconds / count * 1e6),
    );
}
