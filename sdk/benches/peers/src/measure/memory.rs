//! Heap use, as the `heap` program counts it.
//!
//! A counting allocator slows whoever allocates most, and makes threads share its counters. It
//! therefore has a program of its own, which also keeps the service's heap out of the count.

use std::env;
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use sdk_test_harness::mock::MockService;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Bench, Figures, megabytes};

#[derive(Deserialize)]
struct Usage {
    held: usize,
    peak: usize,
    held_after_reads: usize,
}

/// The figures are those of the large workload, if there is one.
pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let heap = Heap::new(bench);
    let allocations: f64 = heap.run(&["allocations"])?;
    println!("  {allocations} allocations for each read of a bool or a number");
    let mut ratios = heap.ratios()?;
    if let Some(large) = bench.large()? {
        ratios = Heap::new(&large).ratios()?;
    }
    Ok(vec![
        ("allocations", allocations),
        ("heap_ratio", ratios[0]),
        ("heap_all_read_ratio", ratios[1]),
    ])
}

struct Heap<'a> {
    bench: &'a Bench,
    mock: MockService,
}

impl<'a> Heap<'a> {
    fn new(bench: &'a Bench) -> Self {
        let mock = bench.mock();
        Self { bench, mock }
    }

    /// With 100 flags read and with all, in the worse of our two protocols.
    fn ratios(&self) -> Result<[f64; 2]> {
        let peer = self.usage(&["peer"])?;
        let v1 = self.usage(&["ours", "fdv1-stream"])?;
        let v2 = self.usage(&["ours", "fdv2-stream"])?;
        let ratio = |of: fn(&Usage) -> usize| of(&v1).max(of(&v2)) as f64 / of(&peer) as f64;
        Ok([ratio(|it| it.held), ratio(|it| it.held_after_reads)])
    }

    fn usage(&self, task: &[&str]) -> Result<Usage> {
        let usage: Usage = self.run(task)?;
        let [held, peak, later] = [usage.held, usage.peak, usage.held_after_reads].map(megabytes);
        println!(
            "  {:<18}{held:6.2} MB with 100 flags read, {later:6.2} with all, and {peak:6.2} at its peak",
            task.join(" ")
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
            .arg("--ignore-rust-version")
            .args((!cfg!(debug_assertions)).then_some("--release"))
            .args(["--manifest-path", manifest, "--target-dir"])
            .arg(target)
            .args(["--", "--url", &self.mock.url()])
            .args(["--flags", &self.bench.choice.flags.to_string()])
            .args(["--seed", &self.bench.choice.seed.to_string()]);
        if let Some(folder) = &self.bench.choice.workload {
            cargo.arg("--workload").arg(folder);
        }
        let output = cargo.args(task).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the heap could not be measured");
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
