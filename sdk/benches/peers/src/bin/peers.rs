//! Runs the comparison.

use anyhow::Result;
use clap::{Parser, ValueEnum};
use flagkeel_peers::measure::{Bench, Group};
use flagkeel_peers::workload::Choice;
use serde_json::Value;

/// Measures flagkeel beside LaunchDarkly's Rust SDK.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    workload: Choice,
    /// End with the named figures as one line of JSON
    #[arg(long)]
    json: bool,
    /// Run only these groups of measurements
    #[arg(long, value_delimiter = ',', value_name = "GROUPS")]
    only: Option<Vec<Group>>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let bench = Bench::open(options.workload)?;
    let mut figures = Vec::new();
    for &group in options.only.as_deref().unwrap_or(Group::value_variants()) {
        figures.extend(bench.run(group)?);
    }
    println!();
    for (name, figure) in &figures {
        println!("{name:<28}{figure:8.2}");
    }
    if options.json {
        println!("{}", Value::from_iter(figures));
    }
    Ok(())
}
