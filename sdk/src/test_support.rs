//! What the unit tests of all modules share: a dataset, a recorder and a reader wired together, and
//! short ways to write flag data.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::client::read::{ContextView, Hook, Reader, ReaderParts, Request};
use crate::context::Context;
use crate::dataset::{Dataset, Family, Freshness, Supplier};
use crate::events::{Recorder, RecorderSettings};
use crate::model::{ChangeSet, ItemKind};
use crate::stores::Lookups;

pub(crate) struct Rig {
    pub(crate) dataset: Arc<Dataset>,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) reader: Reader,
}

impl Rig {
    /// `data` is `{"flags": {…}, "segments": {…}}`, or null for a dataset that has had none.
    pub(crate) fn new(data: Value) -> Self {
        Self::with(data, RecorderSettings::default(), Vec::new())
    }

    pub(crate) fn with(data: Value, settings: RecorderSettings, hooks: Vec<Arc<dyn Hook>>) -> Self {
        let dataset = Arc::new(Dataset::detached());
        if !data.is_null() {
            apply(&dataset, ChangeSet::full(), &data);
        }
        let recorder = Arc::new(Recorder::new(settings));
        let reader = Reader::new(ReaderParts {
            dataset: Arc::clone(&dataset),
            hooks,
            recorder: Some(Arc::clone(&recorder)),
            lookups: Lookups::default(),
        });
        Self {
            dataset,
            recorder,
            reader,
        }
    }

    pub(crate) fn put_flag(&self, key: &str, flag: Value) {
        apply(
            &self.dataset,
            ChangeSet::partial(),
            &json!({"flags": {key: flag}}),
        );
    }

    pub(crate) fn view(&self, context: &Context) -> ContextView {
        ContextView::new(&self.reader, context)
    }

    /// Reads as `Client::variation` does.
    pub(crate) fn read<T: DeserializeOwned + Serialize>(
        &self,
        key: &str,
        context: &Context,
        default: T,
    ) -> T {
        let request = Request::new("variation", key, context);
        self.reader
            .read_or(&self.dataset.load(), request, default)
            .0
    }

    /// Drains the events, and takes off their times.
    pub(crate) fn events(&self) -> Vec<Value> {
        let events = self.recorder.drain().events;
        let timeless = events.iter().map(|event| {
            let mut event: Value = serde_json::from_str(event.get()).unwrap();
            assert!(
                event
                    .as_object_mut()
                    .unwrap()
                    .remove("creationDate")
                    .unwrap()
                    .is_u64()
            );
            event
        });
        timeless.collect()
    }

    /// Drains the events, and gives their kinds.
    pub(crate) fn kinds(&self) -> Vec<String> {
        self.events()
            .iter()
            .map(|event| event["kind"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Drains the summary, and gives its flags.
    pub(crate) fn features(&self) -> Value {
        json!(self.recorder.drain().summary)["features"].take()
    }
}

/// Adds `{"flags": {…}, "segments": {…}}` to a change set, and commits it.
pub(crate) fn apply(dataset: &Dataset, mut set: ChangeSet, data: &Value) {
    for (kind, name) in [(ItemKind::Flag, "flags"), (ItemKind::Segment, "segments")] {
        for (key, item) in data[name].as_object().into_iter().flatten() {
            set.put(kind, key, item);
        }
    }
    dataset
        .commit_now(set, &Supplier::live("test", Family::Fdv2), Freshness::Live)
        .unwrap();
}

/// A flag at version 1 that is on and serves `true`, with `members` laid over it.
pub(crate) fn flag(members: Value) -> Value {
    let mut flag = json!({
        "version": 1,
        "on": true,
        "variations": [true, false],
        "offVariation": 1,
        "fallthrough": {"variation": 0},
    });
    for (name, value) in members.as_object().unwrap() {
        flag[name] = value.clone();
    }
    flag
}

/// A flag that serves this value to everyone.
pub(crate) fn serving(value: Value) -> Value {
    flag(json!({"variations": [value]}))
}

/// A flag that is `true` just for the contexts that match the clause.
pub(crate) fn matching(clause: Value) -> Value {
    flag(
        json!({"rules": [{"id": "r", "variation": 0, "clauses": [clause]}], "fallthrough": {"variation": 1}}),
    )
}

/// A flag that needs each of these to be `true`.
pub(crate) fn needing(keys: &[&str]) -> Value {
    let needed: Vec<_> = keys
        .iter()
        .map(|key| json!({"key": key, "variation": 0}))
        .collect();
    flag(json!({"prerequisites": needed}))
}

pub(crate) fn in_segments(keys: &[&str]) -> Value {
    json!({"op": "segmentMatch", "values": keys})
}

pub(crate) fn user(key: &str) -> Context {
    Context::user(key).unwrap()
}

pub(crate) fn context(json: Value) -> Context {
    serde_json::from_value(json).unwrap()
}

/// Property tests try the same cases on every run.
pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Any JSON whose strings and member names are among `words`.
pub(crate) fn json_of(words: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let word = move || prop::sample::select(words);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-1..3).prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        word().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((word(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}
