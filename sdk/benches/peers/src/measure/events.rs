//! Reads with events on, in each SDK's default settings.

use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use core_affinity::CoreId;

use super::agreement::{Counts, summary_counts};
use super::{Bench, Figures, print_speedup, print_time};
use crate::sdk::{Analytics, Ours, Peer, Sdk};
use crate::timing::{SAMPLE_TIME, nanos, repeat, sample};
use crate::workload::{Label, Read};

/// Far more than either SDK remembers.
const NEW_KEYS: usize = 100_000;

pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let reads = bench.workload.reads(|_| true)?;
    let figures = vec![
        ("mix_events_speedup", mix(bench, &reads)?),
        ("two_thread_scaling", two_threads(bench)?),
    ];
    new_contexts(bench, &reads)?;
    Ok(figures)
}

fn mix(bench: &Bench, reads: &[Read<'_>]) -> Result<f64> {
    let mut expected = counts_of_one_pass(bench, reads)?;
    let ours = bench.subject::<Ours>(Analytics::On)?;
    let peer = bench.subject::<Peer>(Analytics::On)?;
    let mut made = 0;
    let mut tally = |count| {
        made += count as u64;
        count
    };
    let [lending, copying, peer] = repeat(|| {
        let lending = sample(|| tally(ours.sdk.read_all(reads, &ours.contexts)));
        let copying = sample(|| tally(ours.sdk.copy_all(reads, &ours.contexts)));
        // Experiments' events would fill the buffer, and dropping one is cheaper than keeping it.
        ours.sdk.flush()?;
        let peer = sample(|| peer.sdk.read_all(reads, &peer.contexts));
        Ok([lending, copying, peer])
    })?;
    let speedup = print_speedup("the mix", [lending, peer]);
    print_speedup("the same, copying each JSON value", [copying, peer]);

    let passes = made / reads.len() as u64;
    expected.values_mut().for_each(|count| *count *= passes);
    ensure!(summary_counts(&ours)? == expected, "the counts are off");
    let total: u64 = expected.values().sum();
    println!("  all {total} evaluations were counted, by flag and variation");
    Ok(speedup)
}

/// As the peer counts them, prerequisites included, when it has room to drop none.
fn counts_of_one_pass(bench: &Bench, reads: &[Read<'_>]) -> Result<Counts> {
    let peer = bench.subject::<Peer>(Analytics::WithCapacity(4 * reads.len()))?;
    peer.sdk.read_all(reads, &peer.contexts);
    summary_counts(&peer)
}

fn two_threads(bench: &Bench) -> Result<f64> {
    let ours = bench.subject::<Ours>(Analytics::On)?;
    let mut reads = bench.workload.reads(Label::is_plain)?;
    let key = reads[0].key;
    reads.iter_mut().for_each(|read| read.key = key);

    let mut made = 0;
    let mut time_on = |cores: &[CoreId]| {
        let (time, count) = on_threads(cores, || ours.sdk.read_all(&reads, &ours.contexts));
        made += count as u64;
        time
    };
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    ensure!(!cores.is_empty(), "the cores cannot be listed");
    let (a, b) = (cores[0], cores[cores.len() - 1]);
    let [one, two] = repeat(|| {
        // Virtual cores differ in speed, so one thread's throughput is the mean of both.
        let alone = 2.0 / (time_on(&[a]).recip() + time_on(&[b]).recip());
        Ok([alone, time_on(&[a, b])])
    })?;
    print_time("one flag on 1 thread, for each read", one);
    print_time("one flag on 2 threads, for each read of either", two);

    let counted: u64 = summary_counts(&ours)?.values().sum();
    ensure!(counted == made, "{counted} of {made} reads were counted");
    Ok(one / two)
}

/// Repeats `batch` on a thread for each of `cores`. Returns the wall time for each operation, and how
/// many there were.
fn on_threads(cores: &[CoreId], batch: impl Fn() -> usize + Sync) -> (f64, usize) {
    let barrier = Barrier::new(cores.len());
    let work = |core: CoreId| {
        // The system may leave two new threads on one core for a whole sample.
        core_affinity::set_for_current(core);
        barrier.wait();
        let (start, mut count) = (Instant::now(), 0);
        while start.elapsed() < 2 * SAMPLE_TIME {
            count += batch();
        }
        (start, Instant::now(), count)
    };
    let (start, end, count) = thread::scope(|scope| {
        let workers: Vec<_> = cores
            .iter()
            .map(|&core| scope.spawn(move || work(core)))
            .collect();
        let spans = workers.into_iter().flat_map(|worker| worker.join());
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1), a.2 + b.2))
    })
    .expect("there is a thread");
    (nanos(end - start) / count as f64, count)
}

/// Real traffic: each read is for a context that is built for it and has not been seen lately.
fn new_contexts(bench: &Bench, reads: &[Read<'_>]) -> Result<()> {
    fn requests<S: Sdk>(sdk: &S, reads: &[Read<'_>], keys: &[String]) -> impl FnMut() -> usize {
        let mut keys = keys.iter().cycle();
        move || {
            for (read, key) in reads.iter().zip(&mut keys) {
                sdk.read(read, &S::context(key));
            }
            reads.len()
        }
    }
    let keys: Vec<_> = (0..NEW_KEYS).map(|n| format!("new-{n:011}")).collect();
    // Each batch has room for all of its `index` events, so that dropping them saves no time.
    let analytics = Analytics::WithCapacity(4 * reads.len());
    let ours = bench.subject::<Ours>(analytics)?;
    let peer = bench.subject::<Peer>(analytics)?;
    let mut our_requests = requests(&ours.sdk, reads, &keys);
    let mut their_requests = requests(&peer.sdk, reads, &keys);
    let time = |requests: &mut dyn FnMut() -> usize| {
        let start = Instant::now();
        let count = requests();
        nanos(start.elapsed()) / count as f64
    };
    let times = repeat(|| {
        let our_time = time(&mut our_requests);
        ours.sdk.flush()?;
        let their_time = time(&mut their_requests);
        peer.sdk.flush()?;
        Ok([our_time, their_time])
    })?;
    print_speedup("the mix, building a new context for each read", times);
    Ok(())
}
