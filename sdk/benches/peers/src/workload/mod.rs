//! The flags and contexts that both SDKs are given, and the reads that are made of them.

mod generator;
mod population;
mod random;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::random::Random;

/// The fewest reads in a list, so that a branch predictor cannot learn it.
const READS: usize = 10_000;

/// How many of an environment's flags one service reads.
const SERVICE_FLAGS: usize = 100;

/// Which workload to use.
#[derive(Clone, Args)]
pub struct Choice {
    /// A folder with flags.json, contexts.json and classes.json, in place of a generated workload
    #[arg(long, value_name = "DIR")]
    pub workload: Option<PathBuf>,
    /// How many flags to generate
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(200..))]
    pub flags: u32,
    /// Which workload of that size to generate
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
}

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

/// What a request handler knows of its user.
#[derive(Clone)]
pub struct Profile {
    pub key: String,
    pub texts: Vec<(&'static str, String)>,
    pub age: u32,
    pub groups: Vec<String>,
}

impl Workload {
    pub fn open(choice: &Choice) -> Result<Self> {
        let Some(folder) = &choice.workload else {
            return Ok(generator::generate(choice.flags as usize, choice.seed));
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
        let each_once = self.each_once(wanted)?;
        Ok(self.repeated(&each_once))
    }

    /// One read of each wanted flag, in random order and for random contexts.
    pub fn each_once(&self, wanted: impl Fn(&Label) -> bool) -> Result<Vec<Read<'_>>> {
        let flags = self.flags.iter().filter(|(_, label)| wanted(label));
        let reads = flags.map(|(key, label)| Read {
            key,
            value_type: label.value_type,
            context: 0,
        });
        let reads = self.scrambled(reads.collect());
        ensure!(
            !reads.is_empty(),
            "the workload has no flag of the sort needed"
        );
        Ok(reads)
    }

    /// One read of each of the 100 bool, number and string flags that a service uses.
    pub fn service_reads(&self) -> Result<Vec<Read<'_>>> {
        let mut reads = self.each_once(Label::is_scalar)?;
        reads.truncate(SERVICE_FLAGS);
        Ok(reads)
    }

    /// A long list of reads of the same flags.
    pub fn repeated<'a>(&self, reads: &[Read<'a>]) -> Vec<Read<'a>> {
        self.scrambled(reads.repeat(READS.div_ceil(reads.len())))
    }

    fn scrambled<'a>(&self, mut reads: Vec<Read<'a>>) -> Vec<Read<'a>> {
        let mut random = Random::new(1);
        random.shuffle(&mut reads);
        for read in &mut reads {
            read.context = random.between(0, self.contexts.len() - 1);
        }
        reads
    }

    /// Each context's user, with six attributes.
    pub fn profiles(&self) -> Vec<Profile> {
        let profile = |context: &Value| {
            let user = context.get("user").unwrap_or(context);
            let text = |name| user[name].as_str().unwrap_or("unknown").to_owned();
            let names = ["name", "email", "country", "plan", "appVersion"];
            Profile {
                key: text("key"),
                texts: names.map(|name| (name, text(name))).into(),
                age: user["age"].as_u64().map_or(0, |age| age as u32),
                groups: Vec::new(),
            }
        };
        self.contexts.iter().map(profile).collect()
    }

    /// The contexts, as either SDK's type.
    pub fn contexts_as<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let contexts = self.contexts.iter().map(T::deserialize);
        Ok(contexts.collect::<Result<_, _>>()?)
    }
}

impl Label {
    pub fn is_scalar(&self) -> bool {
        self.value_type != ValueType::Json
    }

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
