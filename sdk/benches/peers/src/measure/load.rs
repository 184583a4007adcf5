//! From connecting to ready.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use sdk_test_harness::mock::MockService;
use tokio::runtime::Builder;
use tokio::time::timeout;

use super::{Bench, Figures, print_speedup, print_time};
use crate::sdk::{Analytics, Feed, Ours, PATIENCE, Peer, Sdk};
use crate::timing::{nanos, repeat};

const TICK: Duration = Duration::from_millis(1);

pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let mock = bench.mock();
    let streams = compare(&mock, "stream", Feed::Fdv1Stream, Feed::Fdv2Stream)?;
    let polls = compare(&mock, "poll", Feed::Fdv1Poll, Feed::Fdv2Poll)?;
    for (what, feed) in [("stream", Feed::Fdv2Stream), ("poll", Feed::Fdv2Poll)] {
        let [gap] = repeat(|| Ok([longest_tick(&mock, feed)?]))?;
        print_time(
            &format!("longest 1 ms sleep on a shared runtime, {what}"),
            gap,
        );
    }
    Ok(vec![("load_speedup", streams.min(polls))])
}

/// The peer speaks only FDv1. Returns the lower speedup of our two protocols.
fn compare(mock: &MockService, what: &str, fdv1: Feed, fdv2: Feed) -> Result<f64> {
    let [our_setup, over_fdv1, over_fdv2, peer_setup, peer] = repeat(|| {
        let [our_setup, over_fdv1] = load::<Ours>(mock, fdv1)?;
        let [peer_setup, peer] = load::<Peer>(mock, fdv1)?;
        let [_, over_fdv2] = load::<Ours>(mock, fdv2)?;
        Ok([our_setup, over_fdv1, over_fdv2, peer_setup, peer])
    })?;
    print_speedup(
        &format!("before the {what} is requested"),
        [our_setup, peer_setup],
    );
    let over_fdv1 = print_speedup(&format!("an FDv1 {what}"), [over_fdv1, peer]);
    let over_fdv2 = print_speedup(&format!("an FDv2 {what}"), [over_fdv2, peer]);
    Ok(over_fdv1.min(over_fdv2))
}

/// The times before and after the service gets the request. Before it, both SDKs start threads
/// and read the system's root certificates, which has nothing to do with the flags.
fn load<S: Sdk>(mock: &MockService, feed: Feed) -> Result<[f64; 2]> {
    mock.clear_requests();
    let start = Instant::now();
    let _client = S::connect(&mock.url(), feed, Analytics::Off)?;
    let ready = Instant::now();
    let requested = mock.all_requests().first().context("no request")?.time;
    Ok([requested - start, ready - requested].map(nanos))
}

/// Loads the flags on the application's only thread, beside a task that sleeps a tick at a time.
fn longest_tick(mock: &MockService, feed: Feed) -> Result<f64> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let client = Ours::builder(&mock.url(), feed, Analytics::Off)
        .runtime(runtime.handle().clone())
        .start()?;
    runtime.block_on(async {
        let mut ready = pin!(client.ready(PATIENCE));
        let mut longest = Duration::ZERO;
        loop {
            let start = Instant::now();
            let outcome = timeout(TICK, &mut ready).await;
            longest = longest.max(start.elapsed());
            if let Ok(outcome) = outcome {
                outcome?;
                return Ok(nanos(longest));
            }
        }
    })
}
