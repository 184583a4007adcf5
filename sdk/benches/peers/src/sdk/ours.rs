//! flagkeel.

use std::path::Path;

use anyhow::Result;
use flagkeel::sources::{Fdv1Polling, Fdv1Streaming, Polling, Streaming};
use flagkeel::{AllFlags, AllFlagsOptions, Client, ClientBuilder, Context, DataSystem, Events};
use serde_json::Value;

use super::{Analytics, Feed, PATIENCE, SDK_KEY, Sdk};
use crate::workload::Profile;

pub struct Ours(pub Client);

impl Ours {
    /// Like [`connect`](Sdk::connect), with a cache file.
    pub fn connect_with_cache(url: &str, path: &Path) -> Result<Self> {
        Self::ready(Self::builder(url, Feed::Fdv2Stream, Analytics::Off).cache_file(path))
    }

    pub fn ready(builder: ClientBuilder) -> Result<Self> {
        let client = builder.start()?;
        client.ready_blocking(PATIENCE)?;
        Ok(Self(client))
    }

    pub fn builder(url: &str, feed: Feed, analytics: Analytics) -> ClientBuilder {
        let sources = DataSystem::custom();
        let sources = match feed {
            Feed::Fdv1Stream => sources.synchronizer(Fdv1Streaming::new()),
            Feed::Fdv1Poll => sources.synchronizer(Fdv1Polling::new()),
            Feed::Fdv2Stream => sources.synchronizer(Streaming::new()),
            Feed::Fdv2Poll => sources.synchronizer(Polling::new()),
        };
        let events = match analytics {
            Analytics::Off => Events::off(),
            Analytics::On => Events::new(),
            Analytics::WithCapacity(events) => Events::new().capacity(events),
        };
        Client::builder(SDK_KEY)
            .base_url(url)
            .data_system(sources)
            .events(events)
    }
}

impl Sdk for Ours {
    type Context = Context;
    type AllFlags = AllFlags;

    fn connect(url: &str, feed: Feed, analytics: Analytics) -> Result<Self> {
        Self::ready(Self::builder(url, feed, analytics))
    }

    fn context(key: &str, profile: &Profile) -> Context {
        let mut builder = Context::builder(key).set("age", profile.age);
        for (name, text) in &profile.texts {
            builder = builder.set(name, text.as_str());
        }
        if !profile.groups.is_empty() {
            builder = builder.set("groups", profile.groups.as_slice());
        }
        builder.build().expect("the profile is valid")
    }

    fn bool(&self, key: &str, context: &Context) -> bool {
        self.0.variation(key, context, false)
    }

    fn number(&self, key: &str, context: &Context) -> f64 {
        self.0.variation(key, context, 0.0)
    }

    fn string(&self, key: &str, context: &Context) -> String {
        self.0.variation(key, context, String::new())
    }

    fn json(&self, key: &str, context: &Context) -> Value {
        self.0.variation(key, context, Value::Null)
    }

    fn all_flags(&self, context: &Context) -> AllFlags {
        self.0.all_flags(context, AllFlagsOptions::new())
    }

    fn all_flags_json(&self, context: &Context) -> String {
        self.all_flags(context).to_json()
    }

    fn flush(&self) -> Result<()> {
        match self.0.flush_blocking() {
            Err(error) if error.is_pending() => return Err(error.into()),
            // A faster machine can fill the buffer within a sample. Counts are checked apart.
            Err(error) => println!("  note: {error}"),
            Ok(()) => {}
        }
        Ok(())
    }
}

impl Drop for Ours {
    fn drop(&mut self) {
        // Events are checked where they matter, with `flush`.
        let _ = self.0.close_blocking();
    }
}
