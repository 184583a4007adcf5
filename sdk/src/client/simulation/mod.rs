//! The real, whole client on a virtual clock, judged by what the service really had.
//!
//! Only the network and the database are stand-ins. A seed fixes the client's settings, the faults,
//! what the application does and the jitter. `FLAGKEEL_SEED=N` replays one, step by step.

mod application;
mod custom_sources;
mod episode;
mod event_sink;
mod history;
mod network;
mod oracle;
mod payloads;
mod random;
mod scenario;
mod service;
mod store;

use std::fmt;
use std::panic::catch_unwind;
use std::thread;
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);

/// Threads, each with seeds of its own. A fixed number gives the same run on any machine.
const LANES: u32 = 2;
/// A lane goes on until it has found this many.
const MAX_FAILURES: u32 = 10;

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// How much was tried.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    time: Duration,
    episodes: u64,
    starts: u64,
    requests: u64,
    reads: u64,
    recoveries: u64,
    events: u64,
}

impl Totals {
    fn add(&mut self, other: Self) {
        self.time += other.time;
        self.episodes += other.episodes;
        self.starts += other.starts;
        self.requests += other.requests;
        self.reads += other.reads;
        self.recoveries += other.recoveries;
        self.events += other.events;
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} hours, {} scenarios, {} starts, {} requests, {} reads, {} recoveries, {} events",
            self.time.as_secs() / HOUR.as_secs(),
            self.episodes,
            self.starts,
            self.requests,
            self.reads,
            self.recoveries,
            self.events,
        )
    }
}

fn simulate(hours: u32) {
    if let Ok(seed) = std::env::var("FLAGKEEL_SEED") {
        episode::run(seed.parse().expect("FLAGKEEL_SEED is a number"), true);
        return;
    }
    let mut total = Totals::default();
    thread::scope(|scope| {
        let start = |lane| scope.spawn(move || run_lane(lane, HOUR * hours / LANES));
        let lanes: Vec<_> = (0..LANES).map(start).collect();
        lanes
            .into_iter()
            .for_each(|lane| total.add(lane.join().unwrap()));
    });
    println!("{total}");
}

fn run_lane(lane: u32, time: Duration) -> Totals {
    let mut total = Totals::default();
    let mut seed = u64::from(lane);
    let mut failures = 0;
    while total.time < time && failures < MAX_FAILURES {
        match catch_unwind(|| episode::run(seed, false)) {
            Ok(totals) => total.add(totals),
            Err(_) => {
                println!("replay this test with FLAGKEEL_SEED={seed}");
                failures += 1;
            }
        }
        seed += u64::from(LANES);
    }
    assert_eq!(failures, 0, "some scenarios failed");
    total
}

#[test]
fn the_client_keeps_its_promises() {
    simulate(400);
}

#[test]
#[ignore = "takes many minutes; run it with --release"]
fn a_hundred_thousand_hours() {
    simulate(100_000);
}
