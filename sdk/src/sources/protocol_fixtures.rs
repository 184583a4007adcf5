//! What the tests of the protocols share.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::{ChangeSet, Report};
use crate::model::{Change, Effect};

pub(super) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// JSON of any shape, whose names and texts are `words`.
pub(super) fn json_of(words: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        select(words).prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            1 => vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => btree_map(select(words), inner, 0..6).prop_map(Value::from_iter),
        ]
    })
}

/// A report in a few words, such as `full +flag:a -segment:b @selector`.
pub(super) fn describe(report: &Report) -> String {
    match report {
        Report::Data(changes) => describe_changes(changes),
        Report::Patch { changes, version } => format!("{} v{version}", describe_changes(changes)),
        other => format!("{other:?}"),
    }
}

fn describe_changes(set: &ChangeSet) -> String {
    let change = |Change { kind, key, effect }: &Change| match effect {
        Effect::Put(_) => format!(" +{kind}:{key}"),
        Effect::Delete { .. } => format!(" -{kind}:{key}"),
    };
    let mut text = String::from(if set.replaces_all { "full" } else { "partial" });
    text.extend(set.changes.iter().map(change));
    text.extend(set.selector.iter().map(|selector| format!(" @{selector}")));
    text
}
