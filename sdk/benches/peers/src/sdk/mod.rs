//! The two SDKs, each through its public API, behind one trait.

mod ours;
mod peer;

use std::hint::black_box;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::ours::Ours;
pub use self::peer::Peer;
use crate::workload::{Read, ValueType};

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
    type AllFlags: Serialize;

    /// Starts a client whose every URL is `url`, and waits until it is ready.
    fn connect(url: &str, feed: Feed, analytics: Analytics) -> Result<Self>;
    /// Builds a user with eight attributes from borrowed text, as a request handler would.
    fn context(key: &str) -> Self::Context;

    fn bool(&self, key: &str, context: &Self::Context) -> bool;
    fn number(&self, key: &str, context: &Self::Context) -> f64;
    fn string(&self, key: &str, context: &Self::Context) -> String;
    fn json(&self, key: &str, context: &Self::Context) -> Value;
    fn all_flags(&self, context: &Self::Context) -> Self::AllFlags;
    fn flush(&self) -> Result<()>;

    /// Gets hold of a JSON value in the SDK's cheapest way.
    fn glance_at_json(&self, key: &str, context: &Self::Context) {
        black_box(self.json(key, context));
    }

    /// Reads a flag with the method for its type.
    #[inline]
    fn read(&self, read: &Read<'_>, context: &Self::Context) {
        match read.value_type {
            ValueType::Bool => _ = black_box(self.bool(read.key, context)),
            ValueType::Number => _ = black_box(self.number(read.key, context)),
            ValueType::String => _ = black_box(self.string(read.key, context)),
            ValueType::Json => self.glance_at_json(read.key, context),
        }
    }

    /// Makes the reads, and says how many they were.
    fn read_all(&self, reads: &[Read<'_>], contexts: &[Self::Context]) -> usize {
        for read in reads {
            self.read(read, &contexts[read.context]);
        }
        reads.len()
    }

    /// Like [`read_all`](Self::read_all), taking a copy of each JSON value.
    fn copy_all(&self, reads: &[Read<'_>], contexts: &[Self::Context]) -> usize {
        for read in reads {
            match (read.value_type, &contexts[read.context]) {
                (ValueType::Json, context) => _ = black_box(self.json(read.key, context)),
                (_, context) => self.read(read, context),
            }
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

/// The attributes of [`Sdk::context`].
struct Profile {
    name: &'static str,
    texts: [(&'static str, &'static str); 5],
    age: u32,
    groups: [&'static str; 2],
}

/// Hidden from the optimizer, as values from a request would be.
fn profile() -> &'static Profile {
    black_box(&Profile {
        name: "Ada Chen",
        texts: [
            ("email", "ada417@billing.example"),
            ("country", "NO"),
            ("plan", "business"),
            ("appVersion", "3.14.2"),
            ("createdAt", "2023-05-17T09:00:00Z"),
        ],
        age: 36,
        groups: ["beta", "staff"],
    })
}
