//! Reads with events on, in each SDK's default settings.

use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use core_affinity::CoreId;

use super::agreement::{Counts, summary_counts};
use super::{Bench, Figures, print_speedup, print_time};
use crate::sdk::{Analytics, Ours, Peer, Sdk};
use crate::timing::{ROUNDS, Rounds, SAMPLE_TIME, nanos, once, sample};
use crate::workload::{Label, Profile, Read};

/// Far more than either SDK remembers.
const NEW_KEYS: usize = 100_000;
const READS_PER_REQUEST: usize = 10;
/// The peer's time for a request swings with its event thread, so it is taken on several workloads.
const SEEDS: u64 = 5;

pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let reads = bench.workload.reads(Label::is_scalar)?;
    let mut speedups = vec![requests(bench)?];
    for seed in 1..SEEDS {
        let other = bench.generate(bench.choice.flags, bench.choice.seed.wrapping_add(seed))?;
        speedups.extend(other.as_ref().map(requests).transpose()?);
    }
    speedups.sort_by(f64::total_cmp);
    Ok(vec![
        ("least_request_speedup", speedups[0]),
        ("most_request_speedup", speedups[speedups.len() - 1]),
        ("read_events_speedup", counted_reads(bench, &reads)?),
        ("two_thread_scaling", two_threads(bench)?),
    ])
}

fn counted_reads(bench: &Bench, reads: &[Read<'_>]) -> Result<f64> {
    let mut expected = counts_of_one_pass(bench, reads)?;
    let ours = bench.subject::<Ours>(Analytics::On)?;
    let peer = bench.subject::<Peer>(Analytics::On)?;
    let mut made = 0;
    let mut tally = |count| {
        made += count as u64;
        count
    };
    let rounds = Rounds::repeat(|| {
        let our_time = sample(|| tally(ours.sdk.read_all(reads, &ours.contexts)));
        // Experiments' events would fill the buffer, and dropping one is cheaper than keeping it.
        ours.sdk.flush()?;
        Ok([
            our_time,
            sample(|| peer.sdk.read_all(reads, &peer.contexts)),
        ])
    })?;
    let speedup = print_speedup("a bool, number or string flag", rounds.pair(0, 1));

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
    let rounds = Rounds::repeat(|| {
        // Virtual cores differ in speed, so one thread's throughput is the mean of both.
        let alone = 2.0 / (time_on(&[a]).recip() + time_on(&[b]).recip());
        Ok([alone, time_on(&[a, b])])
    })?;
    let [one, two] = rounds.pair(0, 1);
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
        while start.elapsed() < 4 * SAMPLE_TIME {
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

/// Real traffic: each request builds a context that has not been seen lately, and reads 10 of the
/// service's 100 flags.
fn requests(bench: &Bench) -> Result<f64> {
    fn batches<S: Sdk>(
        sdk: &S,
        reads: &[Read<'_>],
        keys: &[String],
        profiles: &[Profile],
    ) -> impl FnMut() -> usize {
        let mut users = keys.iter().cycle().zip(profiles.iter().cycle());
        move || {
            let requests = reads.chunks_exact(READS_PER_REQUEST);
            for (reads, (key, profile)) in requests.zip(&mut users) {
                let context = S::context(key, profile);
                reads.iter().for_each(|read| sdk.read(read, &context));
            }
            reads.len() / READS_PER_REQUEST
        }
    }
    let workload = &bench.workload;
    let (reads, profiles) = (
        workload.repeated(&workload.service_reads()?),
        workload.profiles(),
    );
    let keys: Vec<_> = (0..NEW_KEYS).map(|n| format!("new-{n:011}")).collect();
    // Each batch has room for all of its events, so that dropping them saves no time.
    let analytics = Analytics::WithCapacity(4 * reads.len());
    let ours = bench.subject::<Ours>(analytics)?;
    let peer = bench.subject::<Peer>(analytics)?;
    let mut our_batch = batches(&ours.sdk, &reads, &keys, &profiles);
    let mut their_batch = batches(&peer.sdk, &reads, &keys, &profiles);
    let rounds = Rounds::repeat(|| {
        let our_time = once(&mut our_batch);
        ours.sdk.flush()?;
        let their_time = once(&mut their_batch);
        peer.sdk.flush()?;
        Ok([our_time, their_time])
    })?;
    let made = (reads.len() / READS_PER_REQUEST * READS_PER_REQUEST * (ROUNDS + 1)) as u64;
    let [counted, theirs] = [summary_counts(&ours)?, summary_counts(&peer)?];
    ensure!(counted == theirs, "the SDKs counted different reads");
    ensure!(
        counted.values().sum::<u64>() >= made,
        "reads went uncounted"
    );
    Ok(print_speedup(
        "a request: a new context and 10 reads",
        rounds.pair(0, 1),
    ))
}
