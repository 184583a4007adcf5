//! From the request until the client is ready and has read its first flags.

use std::collections::BTreeSet;
use std::path::Path;
use std::pin::pin;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;
use flagkeel::{Client, DataSystem, Events};
use sdk_test_harness::mock::{Data, MockService};
use tokio::runtime::Builder;
use tokio::time::timeout;

use super::{Bench, Figures, print_ratio, print_speedup, print_time};
use crate::replay::Replay;
use crate::sdk::{Analytics, Feed, Ours, PATIENCE, Peer, SDK_KEY, Sdk};
use crate::timing::{Rounds, nanos, once};
use crate::workload::{Label, Read};

const TICK: Duration = Duration::from_millis(1);
/// A process is idle once it has taken less than a hundredth of a core for this long.
const QUIET: Duration = Duration::from_millis(50);

pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let mut figures = Figures::new();
    let names = ["load_speedup", "fdv2_load_speedup", "other_loads_ratio"];
    figures.extend(names.into_iter().zip(until_read(bench)?));
    figures.push(("load_cpu_ratio", cpu_until_idle(bench)?));
    figures.push(("first_read_ratio", first_reads(bench)?));
    let mock = bench.mock();
    let [tick] = Rounds::repeat(|| Ok([longest_tick(&mock)?]))?.medians();
    print_time("the longest 1 ms sleep on a shared runtime", tick);
    if let Some(large) = bench.large()? {
        let names = [
            "large_load_speedup",
            "large_fdv2_load_speedup",
            "large_other_loads_ratio",
        ];
        figures.extend(names.into_iter().zip(until_read(&large)?));
    }
    Ok(figures)
}

/// Returns the speedups of an FDv1 and an FDv2 stream, and how much longer than the first our
/// slowest other way takes.
fn until_read(bench: &Bench) -> Result<[f64; 3]> {
    let (mock, reads) = (bench.mock(), bench.workload.service_reads()?);
    let folder = tempfile::tempdir()?;
    let cache = folder.path().join("flags.cache");
    drop(Ours::connect_with_cache(&mock.url(), &cache)?);
    let (our_contexts, their_contexts) =
        (bench.workload.contexts_as()?, bench.workload.contexts_as()?);
    let service = Replay::of(mock)?;
    let ours = |feed| load::<Ours>(&service, feed, &reads, &our_contexts);
    let peer = |feed| load::<Peer>(&service, feed, &reads, &their_contexts);
    let rounds = Rounds::repeat(|| {
        Ok([
            ours(Feed::Fdv1Stream)?,
            ours(Feed::Fdv2Stream)?,
            ours(Feed::Fdv1Poll)?,
            ours(Feed::Fdv2Poll)?,
            from_cache(&cache, &reads, &our_contexts)?,
            peer(Feed::Fdv1Stream)?,
            peer(Feed::Fdv2Stream)?,
            peer(Feed::Fdv1Poll)?,
            peer(Feed::Fdv2Poll)?,
        ])
    })?;
    let speedup = print_speedup("an FDv1 stream, and 100 flags read", rounds.pair(0, 5));
    let fdv2_speedup = print_speedup("an FDv2 stream, and the same", rounds.pair(1, 6));
    print_speedup("an FDv1 poll, and the same", rounds.pair(2, 7));
    print_speedup("an FDv2 poll, and the same", rounds.pair(3, 8));
    let others = [
        "an FDv2 stream",
        "an FDv1 poll",
        "an FDv2 poll",
        "the cache file",
    ];
    let ratios = (1..)
        .zip(others)
        .map(|(at, what)| print_ratio(what, "our FDv1 stream", rounds.pair(at, 0)));
    Ok([speedup, fdv2_speedup, ratios.fold(0.0, f64::max)])
}

/// The time runs from when the service gets the request. Before it, both SDKs start threads and
/// read the system's root certificates, which has nothing to do with the flags.
fn load<S: Sdk>(
    service: &Replay,
    feed: Feed,
    reads: &[Read<'_>],
    contexts: &[S::Context],
) -> Result<f64> {
    let sdk = S::connect(&service.url, feed, Analytics::Off)?;
    sdk.read_all(reads, contexts);
    let done = Instant::now();
    let requested = service.first_request()?;
    drop(sdk);
    await_idle();
    Ok(nanos(done - requested))
}

/// The whole start of a client that has only the file, and so needs no root certificates.
fn from_cache(path: &Path, reads: &[Read<'_>], contexts: &[flagkeel::Context]) -> Result<f64> {
    let builder = Client::builder(SDK_KEY)
        .data_system(DataSystem::custom())
        .events(Events::off());
    let start = Instant::now();
    let sdk = Ours(builder.cache_file(path).start()?);
    sdk.read_all(reads, contexts);
    let time = start.elapsed();
    anyhow::ensure!(
        sdk.0.status().origin().is_some(),
        "the cache file was not used"
    );
    drop(sdk);
    await_idle();
    Ok(nanos(time))
}

/// What the flags cost on all threads, over a start that loads none. The service's share counts.
fn cpu_until_idle(bench: &Bench) -> Result<f64> {
    fn cpu<S: Sdk>(mock: &MockService) -> Result<f64> {
        await_idle();
        let start = ProcessTime::now();
        let _sdk = S::connect(&mock.url(), Feed::Fdv1Stream, Analytics::Off)?;
        await_idle();
        Ok(nanos(start.elapsed()))
    }
    let (full, empty) = (bench.mock(), MockService::with_data(Data::new()));
    let rounds = Rounds::repeat(|| {
        Ok([
            cpu::<Ours>(&full)? - cpu::<Ours>(&empty)?,
            cpu::<Peer>(&full)? - cpu::<Peer>(&empty)?,
        ])
    })?;
    Ok(print_ratio(
        "CPU time until idle",
        "peer",
        rounds.pair(0, 1),
    ))
}

/// Our first read of each flag, which compiles it, over the peer's. Each of the peer's is the same.
fn first_reads(bench: &Bench) -> Result<f64> {
    let workload = &bench.workload;
    let (mock, contexts) = (bench.mock(), workload.contexts_as()?);
    let peer = bench.subject::<Peer>(Analytics::Off)?;
    let race = |what: &str, reads: &[Read<'_>]| {
        let rounds = Rounds::repeat(|| {
            let ours = Ours::connect(&mock.url(), Feed::Fdv1Stream, Analytics::Off)?;
            let first = once(|| ours.read_all(reads, &contexts));
            Ok([first, once(|| peer.sdk.read_all(reads, &peer.contexts))])
        })?;
        anyhow::Ok(print_ratio(what, "peer", rounds.pair(0, 1)))
    };
    let ratio = race(
        "the first read of a flag",
        &workload.each_once(Label::is_scalar)?,
    )?;
    for class in BTreeSet::from_iter(workload.flags.values().map(|label| &label.class)) {
        let reads = workload.each_once(|label| label.is_scalar() && label.class == *class)?;
        race(&format!("the same, class {class}"), &reads)?;
    }
    Ok(ratio)
}

fn await_idle() {
    loop {
        let start = ProcessTime::now();
        thread::sleep(QUIET);
        if start.elapsed() < QUIET / 100 {
            return;
        }
    }
}

/// Loads the flags on the application's only thread, beside a task that sleeps a tick at a time.
fn longest_tick(mock: &MockService) -> Result<f64> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let client = Ours::builder(&mock.url(), Feed::Fdv2Stream, Analytics::Off)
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
