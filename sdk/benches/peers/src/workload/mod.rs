//! The flags and contexts that both SDKs are given, and the reads that are made of them.

mod small;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The fewest reads in a list, so that a branch predictor cannot learn it.
const READS: usize = 10_000;

pub struct Workload {
    /// An FDv1 data set, as JSON.
    pub data: String,
    pub contexts: Vec<Value>,
    pub flags: BTreeMap<String, Label>,
}

/// What sort of flag a key names.
#[derive(Deserialize)]
pub struct Label {
    /// What decides its value, such as `off`, `rollout` or `regex`.
    pub class: String,
    #[serde(rename = "type")]
    pub value_type: ValueType,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Bool,
    Number,
    String,
    Json,
}

#[derive(Clone, Copy)]
pub struct Read<'a> {
    pub key: &'a str,
    pub value_type: ValueType,
    /// A position among the workload's contexts.
    pub context: usize,
}

impl Workload {
    /// Reads the workload in `folder`, or makes a small one.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let Some(folder) = folder else {
            return small::workload();
        };
        let workload = Self {
            data: read(&folder.join("flags.json"))?,
            contexts: parse(&folder.join("contexts.json"))?,
            flags: parse(&folder.join("classes.json"))?,
        };
        ensure!(!workload.contexts.is_empty(), "there are no contexts");
        ensure!(!workload.flags.is_empty(), "there are no flags");
        Ok(workload)
    }

    /// Reads of the wanted flags, each equally often, in random order and for random contexts.
    /// The list is the same in every run.
    pub fn reads(&self, wanted: impl Fn(&Label) -> bool) -> Result<Vec<Read<'_>>> {
        let mut rng = SmallRng::seed_from_u64(1);
        let flags = self.flags.iter().filter(|(_, label)| wanted(label));
        let count = flags.clone().count();
        ensure!(count > 0, "the workload has no flag of the sort needed");
        let mut reads: Vec<_> = flags
            .cycle()
            .take(READS.next_multiple_of(count))
            .map(|(key, label)| Read {
                key,
                value_type: label.value_type,
                context: rng.random_range(0..self.contexts.len()),
            })
            .collect();
        reads.shuffle(&mut rng);
        Ok(reads)
    }

    /// The contexts, as either SDK's type.
    pub fn contexts_as<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let contexts = self.contexts.iter().map(T::deserialize);
        Ok(contexts.collect::<Result<_, _>>()?)
    }
}

impl Label {
    /// A bool flag that is off, or that gives its fallthrough to everyone.
    pub fn is_plain(&self) -> bool {
        self.value_type == ValueType::Bool && matches!(&*self.class, "off" | "fallthrough")
    }
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read(path)?).with_context(|| format!("cannot parse {}", path.display()))
}
