//! The two SDKs, each through its public API, behind one trait.

mod ours;
mod peer;

use std::hint::black_box;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::ours::Ours;
pub use self::peer::Peer;
use crate::workload::{Profile, Read, ValueType};

pub const SDK_KEY: &str = "sdk-benchmark";
/// How long a client may take to load or to flush.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// How the flags arrive.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Feed {
    Fdv1Stream,
    Fdv1Poll,
    Fdv2Stream,
    Fdv2Poll,
}

/// Whether a client records analytics events.
#[derive(Clone, Copy)]
pub enum Analytics {
    Off,
    /// With the SDK's default settings.
    On,
    /// With room for this many events to wait.
    WithCapacity(usize),
}

/// A ready client. Dropping it closes it.
pub trait Sdk: Sized + Sync {
    type Context: DeserializeOwned + Sync;
    type AllFlags: serde::Serialize;

    /// Starts a client whose every URL is `url`, and waits until it is ready.
    fn connect(url: &str, feed: Feed, analytics: Analytics) -> Result<Self>;
    /// Builds a user from borrowed text, as a request handler would.
    fn context(key: &str, profile: &Profile) -> Self::Context;

    fn bool(&self, key: &str, context: &Self::Context) -> bool;
    fn number(&self, key: &str, context: &Self::Context) -> f64;
    fn string(&self, key: &str, context: &Self::Context) -> String;
    fn json(&self, key: &str, context: &Self::Context) -> Value;
    fn all_flags(&self, context: &Self::Context) -> Self::AllFlags;
    fn flush(&self) -> Result<()>;

    /// The all-flags state as JSON, in the way that the SDK recommends.
    fn all_flags_json(&self, context: &Self::Context) -> String {
        serde_json::to_string(&self.all_flags(context)).expect("a state can be written")
    }

    /// Reads a flag with the method for its type. The value is always an owned one.
    #[inline]
    fn read(&self, read: &Read<'_>, context: &Self::Context) {
        match read.value_type {
            ValueType::Bool => _ = black_box(self.bool(read.key, context)),
            ValueType::Number => _ = black_box(self.number(read.key, context)),
            ValueType::String => _ = black_box(self.string(read.key, context)),
            ValueType::Json => _ = black_box(self.json(read.key, context)),
        }
    }

    /// Makes the reads, and says how many they were.
    fn read_all(&self, reads: &[Read<'_>], contexts: &[Self::Context]) -> usize {
        for read in reads {
            self.read(read, &contexts[read.context]);
        }
        reads.len()
    }

    /// What [`read`](Self::read) gives.
    fn answer(&self, read: &Read<'_>, context: &Self::Context) -> Value {
        match read.value_type {
            ValueType::Bool => self.bool(read.key, context).into(),
            ValueType::Number => self.number(read.key, context).into(),
            ValueType::String => self.string(read.key, context).into(),
            ValueType::Json => self.json(read.key, context),
        }
    }
}
