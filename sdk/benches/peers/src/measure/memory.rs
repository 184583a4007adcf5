//! Heap use, as the `heap` program counts it.
//!
//! A counting allocator slows whoever allocates most, and makes threads share its counters. It
//! therefore has a program of its own, which also keeps the service's heap out of the count.

use std::env;
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use clap::ValueEnum;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Bench, Figures, megabytes};
use crate::sdk::Feed;

#[derive(Deserialize)]
struct Usage {
    held: usize,
    peak: usize,
    held_after_reads: usize,
}

pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let mock = bench.mock();
    let heap = Heap {
        bench,
        url: mock.url(),
    };
    let mut heap_ratio = 0.0_f64;
    for feeds @ [fdv1, _] in [
        [Feed::Fdv1Stream, Feed::Fdv2Stream],
        [Feed::Fdv1Poll, Feed::Fdv2Poll],
    ] {
        let peer = heap.usage("peer", fdv1)?;
        for feed in feeds {
            heap_ratio = heap_ratio.max(heap.usage("ours", feed)?.held as f64 / peer.held as f64);
        }
    }
    let allocations: f64 = heap.run(&["allocations"])?;
    println!("  {allocations} allocations for each read of a bool or a number");
    Ok(vec![
        ("allocations", allocations),
        ("heap_ratio", heap_ratio),
    ])
}

struct Heap<'a> {
    bench: &'a Bench,
    url: String,
}

impl Heap<'_> {
    fn usage(&self, sdk: &str, feed: Feed) -> Result<Usage> {
        let feed = feed.to_possible_value().context("a feed has no name")?;
        let usage: Usage = self.run(&[sdk, feed.get_name()])?;
        let [held, peak, later] = [usage.held, usage.peak, usage.held_after_reads].map(megabytes);
        println!(
            "  {sdk}, {:<12} holds {held:6.2} MB, peaked at {peak:6.2}, holds {later:6.2} once every flag is read",
            feed.get_name()
        );
        Ok(usage)
    }

    /// `cargo run` builds only the program that it runs, so this goes through cargo too.
    fn run<T: DeserializeOwned>(&self, task: &[&str]) -> Result<T> {
        let this = env::current_exe()?;
        let target = this.ancestors().nth(2).context("no target folder")?;
        let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
        let mut cargo = Command::new(env!("CARGO"));
        // `cargo run` sets these, and build scripts that watch them would all run again.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(&name);
            }
        }
        cargo
            .args(["run", "--quiet", "--offline", "--bin", "heap"])
            .args((!cfg!(debug_assertions)).then_some("--release"))
            .args(["--manifest-path", manifest, "--target-dir"])
            .arg(target)
            .args(["--", "--url", &self.url]);
        if let Some(folder) = &self.bench.folder {
            cargo.arg("--workload").arg(folder);
        }
        let output = cargo.args(task).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the heap could not be measured");
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
