//! The measurements. Each prints what it saw, and returns the figures that have a name.

mod agreement;
mod events;
mod load;
mod memory;
mod reads;
mod updates;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use sdk_test_harness::mock::{Data, MockService};

use crate::sdk::{Analytics, Feed, Sdk};
use crate::workload::Workload;

/// Figures by name, in the order taken.
pub type Figures = Vec<(&'static str, f64)>;

/// Measurements that can be run on their own.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Group {
    Reads,
    Events,
    Load,
    Memory,
    Updates,
}

pub struct Bench {
    folder: Option<PathBuf>,
    workload: Workload,
    data: Data,
}

impl Bench {
    pub fn open(folder: Option<PathBuf>) -> Result<Self> {
        let workload = Workload::open(folder.as_deref())?;
        println!(
            "{} flags in {:.1} MB, and {} contexts",
            workload.flags.len(),
            megabytes(workload.data.len()),
            workload.contexts.len()
        );
        Ok(Self {
            folder,
            data: serde_json::from_str(&workload.data)?,
            workload,
        })
    }

    pub fn run(&self, group: Group) -> Result<Figures> {
        println!("\n{group:?}");
        match group {
            Group::Reads => reads::measure(self),
            Group::Events => events::measure(self),
            Group::Load => load::measure(self),
            Group::Memory => memory::measure(self),
            Group::Updates => updates::measure(self),
        }
    }

    fn mock(&self) -> MockService {
        MockService::with_data(self.data.clone())
    }

    fn subject<S: Sdk>(&self, analytics: Analytics) -> Result<Subject<S>> {
        let mock = self.mock();
        Ok(Subject {
            sdk: S::connect(&mock.url(), Feed::Fdv1Stream, analytics)?,
            contexts: self.workload.contexts_as()?,
            mock,
        })
    }
}

/// A ready client, with the workload's contexts and a service of its own.
struct Subject<S: Sdk> {
    sdk: S,
    contexts: Vec<S::Context>,
    mock: MockService,
}

fn megabytes(bytes: usize) -> f64 {
    bytes as f64 / 1e6
}

fn print_time(what: &str, nanos: f64) {
    println!("  {what:<50}{:>10}", time(nanos));
}

/// Prints our time and the peer's, and returns how many times faster we are.
fn print_speedup(what: &str, [ours, peer]: [f64; 2]) -> f64 {
    let speedup = peer / ours;
    let (ours, peer) = (time(ours), time(peer));
    println!("  {what:<50}{ours:>10}   peer {peer:>9}   {speedup:.1}x");
    speedup
}

fn time(nanos: f64) -> String {
    match nanos {
        ..1e3 => format!("{nanos:.1} ns"),
        1e3..1e6 => format!("{:.1} µs", nanos / 1e3),
        _ => format!("{:.1} ms", nanos / 1e6),
    }
}
