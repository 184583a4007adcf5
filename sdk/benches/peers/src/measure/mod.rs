//! The measurements. Each prints what it saw, and returns the figures that have a name.

mod agreement;
mod cache;
mod events;
mod interfaces;
mod load;
mod memory;
mod reads;
mod unleash;
mod updates;

use anyhow::Result;
use clap::ValueEnum;
use sdk_test_harness::mock::{Data, MockService};

use crate::sdk::{Analytics, Feed, Sdk};
use crate::workload::{Choice, Workload};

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
    Cache,
    Unleash,
    Interfaces,
}

pub struct Bench {
    choice: Choice,
    workload: Workload,
    data: Data,
}

impl Bench {
    pub fn open(choice: Choice) -> Result<Self> {
        let workload = Workload::open(&choice)?;
        println!(
            "{} flags in {:.1} MB, and {} contexts",
            workload.flags.len(),
            megabytes(workload.data.len()),
            workload.contexts.len()
        );
        Ok(Self {
            choice,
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
            Group::Cache => cache::measure(self),
            Group::Unleash => unleash::measure(self),
            Group::Interfaces => interfaces::measure(self),
        }
    }

    /// The same with ten times the flags, if the workload is a generated one.
    fn large(&self) -> Result<Option<Self>> {
        self.generate(self.choice.flags * 10, self.choice.seed)
    }

    /// Another generated workload, if this is one.
    fn generate(&self, flags: u32, seed: u64) -> Result<Option<Self>> {
        let choice = Choice {
            workload: None,
            flags,
            seed,
        };
        let is_generated = self.choice.workload.is_none();
        is_generated.then(|| Self::open(choice)).transpose()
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

/// Prints our time and another, and returns the first over the second.
fn print_ratio(what: &str, other: &str, [ours, theirs]: [f64; 2]) -> f64 {
    let ratio = ours / theirs;
    let (ours, theirs) = (time(ours), time(theirs));
    println!("  {what:<50}{ours:>10}   over {other} {theirs}: {ratio:.2}");
    ratio
}

fn time(nanos: f64) -> String {
    match nanos {
        ..1e3 => format!("{nanos:.1} ns"),
        1e3..1e6 => format!("{:.2} µs", nanos / 1e3),
        _ => format!("{:.2} ms", nanos / 1e6),
    }
}
