//! What updates cost, and what they cost readers. They come from a source in this process, since
//! a network's delay would hide both.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use flagkeel::sources::{Attempt, ChangeSet, ItemKind, Source, SourceError};
use flagkeel::{Client, Context, DataSystem, Events};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, mpsc};

use super::{Bench, Figures, print_time};
use crate::sdk::SDK_KEY;
use crate::timing::{Rounds, median, nanos};
use crate::workload::{Label, Read};

/// A flag whose value is the number of the last full set.
const GENERATION: &str = "generation";
/// How many flags have a listener of their own.
const WATCHED: usize = 100;
const UPDATES: usize = 2001;

pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let mut rig = Rig::start(&bench.workload.data)?;
    let reads = bench.workload.reads(Label::is_plain)?;
    let contexts = bench.workload.contexts_as::<Context>()?;
    let first = rig.next_full_set()?;
    rig.apply(first)?;

    let update = one_flag(&rig, &reads, &contexts[0])?;
    print_time("a one-flag update, until its listeners have heard", update);

    let [reload, longest_read, release] =
        Rounds::repeat(|| reload(&mut rig, &reads, &contexts))?.medians();
    print_time("a full reload in which every item has changed", reload);
    print_time("the longest read on another thread meanwhile", longest_read);
    print_time("dropping the last view of the old flags", release);
    Ok(Figures::new())
}

fn one_flag(rig: &Rig, reads: &[Read<'_>], context: &Context) -> Result<f64> {
    let client = &rig.client;
    let mut changes = client.flag_changes();
    let watch = |read: &Read<'_>| client.watch_variation(read.key, context.clone(), Value::Null);
    let mut watches: Vec<_> = reads.iter().take(WATCHED).map(watch).collect();
    rig.runtime.block_on(async {
        let mut times = Vec::new();
        for update in 0..UPDATES {
            let (at, mut set) = (update % WATCHED, ChangeSet::partial());
            set.put(ItemKind::Flag, reads[at].key, &serving(update));
            let start = Instant::now();
            rig.updates.send(set)?;
            while changes.changed().await.context("closed")? != reads[at].key {}
            watches[at].changed().await.context("closed")?;
            times.push(nanos(start.elapsed()));
        }
        Ok(median(times))
    })
}

fn reload(rig: &mut Rig, reads: &[Read<'_>], contexts: &[Context]) -> Result<[f64; 3]> {
    let old_flags = rig.client.for_context(&contexts[0]);
    let (set, is_done) = (rig.next_full_set()?, AtomicBool::new(false));
    let read_meanwhile = || {
        let reads = reads.iter().cycle().take_while(|_| !is_done.load(Relaxed));
        let time = |read: &Read<'_>| {
            let start = Instant::now();
            black_box(
                rig.client
                    .variation(read.key, &contexts[read.context], false),
            );
            start.elapsed()
        };
        reads.map(time).max().unwrap_or_default()
    };
    let (reload, longest_read) = thread::scope(|scope| {
        let reader = scope.spawn(read_meanwhile);
        let reload = rig.apply(set);
        is_done.store(true, Relaxed);
        (reload, reader.join().expect("reads do not panic"))
    });
    let start = Instant::now();
    drop(old_flags);
    Ok([reload?, longest_read, start.elapsed()].map(nanos))
}

fn serving(value: usize) -> Value {
    json!({"on": true, "variations": [value], "fallthrough": {"variation": 0}})
}

/// A client that runs on this thread, and applies what it is sent.
struct Rig<'a> {
    client: Client,
    runtime: Runtime,
    updates: mpsc::UnboundedSender<ChangeSet>,
    data: DataSet<'a>,
    generation: usize,
}

#[derive(Deserialize)]
struct DataSet<'a> {
    #[serde(borrow)]
    flags: BTreeMap<String, &'a RawValue>,
    segments: BTreeMap<String, &'a RawValue>,
}

impl<'a> Rig<'a> {
    fn start(data: &'a str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (updates, receiver) = mpsc::unbounded_channel();
        let client = Client::builder(SDK_KEY)
            .data_system(DataSystem::custom().synchronizer(Channel(receiver.into())))
            .events(Events::off())
            .runtime(runtime.handle().clone())
            .start()?;
        Ok(Self {
            client,
            runtime,
            updates,
            data: serde_json::from_str(data)?,
            generation: 0,
        })
    }

    /// Every item's text is new, so that none of the compiled ones can be kept.
    fn next_full_set(&mut self) -> Result<ChangeSet> {
        self.generation += 1;
        let mut set = ChangeSet::full();
        let DataSet { flags, segments } = &self.data;
        for (kind, items) in [(ItemKind::Flag, flags), (ItemKind::Segment, segments)] {
            for (key, item) in items {
                let members = item.get().strip_prefix('{').context("not an object")?;
                let item = format!(r#"{{"reload":{},{members}"#, self.generation);
                set.put_raw(kind, key, RawValue::from_string(item)?);
            }
        }
        set.put(ItemKind::Flag, GENERATION, &serving(self.generation));
        Ok(set)
    }

    /// Returns the time until readers see the full set.
    fn apply(&self, set: ChangeSet) -> Result<Duration> {
        let mut generation = self
            .client
            .watch_variation(GENERATION, Context::user("u")?, 0);
        let start = Instant::now();
        self.updates.send(set)?;
        self.runtime
            .block_on(generation.changed())
            .context("closed")?;
        Ok(start.elapsed())
    }
}

struct Channel(Mutex<mpsc::UnboundedReceiver<ChangeSet>>);

impl Source for Channel {
    fn name(&self) -> &str {
        "channel"
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        while let Some(set) = self.0.lock().await.recv().await {
            attempt.deliver(set).await;
        }
        Ok(())
    }
}
