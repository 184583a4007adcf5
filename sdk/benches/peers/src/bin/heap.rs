//! Counts one client's use of the heap, for the `peers` program, and prints it as JSON.

use std::alloc::System;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use cap::Cap;
use clap::{Parser, Subcommand};
use flagkeel_peers::sdk::{Analytics, Feed, Ours, Peer, Sdk};
use flagkeel_peers::workload::{Choice, Read, ValueType, Workload};
use serde_json::{Value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

/// `Cap` knows the bytes held and their peak, and `StatsAlloc` the number of calls.
#[global_allocator]
static HEAP: Cap<&StatsAlloc<System>> = Cap::new(&INSTRUMENTED_SYSTEM, usize::MAX);

/// Background threads are done when the heap has not changed for this long.
const QUIET: Duration = Duration::from_millis(100);

#[derive(Parser)]
struct Options {
    /// The mock service
    #[arg(long)]
    url: String,
    #[command(flatten)]
    workload: Choice,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// The bytes that flagkeel holds, with a cache file
    Ours { feed: Feed },
    /// The bytes that the peer holds
    Peer,
    /// flagkeel's allocations for each read of a bool or a number, events off or on
    Allocations,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let result = match options.task {
        Task::Ours { feed } => {
            let folder = tempfile::tempdir()?;
            let builder = Ours::builder(&options.url, feed, Analytics::Off);
            let builder = builder.cache_file(folder.path().join("flags.cache"));
            usage(&options, || Ours::ready(builder))?
        }
        Task::Peer => usage(&options, || {
            Peer::connect(&options.url, Feed::Fdv1Stream, Analytics::Off)
        })?,
        Task::Allocations => {
            let off = allocations(&options, Analytics::Off)?;
            off.max(allocations(&options, Analytics::On)?).into()
        }
    };
    println!("{result}");
    Ok(())
}

/// All that the client holds counts: flags, connections, root certificates and runtime.
fn usage<S: Sdk>(options: &Options, connect: impl FnOnce() -> Result<S>) -> Result<Value> {
    let before = HEAP.allocated();
    let sdk = connect()?;
    settled();
    let peak = HEAP.max_allocated() - before;
    let held_after = |reads: fn(&Workload) -> Result<Vec<Read<'_>>>| {
        let workload = Workload::open(&options.workload)?;
        sdk.read_all(&reads(&workload)?, &workload.contexts_as()?);
        drop(workload);
        anyhow::Ok(settled() - before)
    };
    let held = held_after(Workload::service_reads)?;
    let held_after_reads = held_after(|workload| workload.reads(|_| true))?;
    Ok(json!({"held": held, "peak": peak, "held_after_reads": held_after_reads}))
}

fn allocations(options: &Options, analytics: Analytics) -> Result<f64> {
    let workload = Workload::open(&options.workload)?;
    let reads =
        workload.reads(|label| matches!(label.value_type, ValueType::Bool | ValueType::Number))?;
    let contexts = workload.contexts_as()?;
    let sdk = Ours::connect(&options.url, Feed::Fdv2Stream, analytics)?;
    // The first pass makes the contexts known, and room for each flag's counts.
    sdk.read_all(&reads, &contexts);
    sdk.flush()?;
    settled();

    let region = Region::new(&INSTRUMENTED_SYSTEM);
    let count = sdk.read_all(&reads, &contexts);
    let calls = region.change();
    Ok((calls.allocations + calls.reallocations) as f64 / count as f64)
}

fn settled() -> usize {
    loop {
        let before = HEAP.allocated();
        thread::sleep(QUIET);
        if HEAP.allocated() == before {
            return before;
        }
    }
}
