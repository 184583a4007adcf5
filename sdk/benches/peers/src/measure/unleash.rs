//! Beside Unleash's evaluator, `unleash-yggdrasil`, on the shapes of flag that both can say.
//!
//! It is only an evaluator, so it counts nothing here and neither do we.

use std::collections::BTreeMap;
use std::hint::black_box;

use anyhow::{Result, ensure};
use flagkeel::Flag;
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, from_value, json};
use unleash_yggdrasil::{Context, EngineState, UpdateMessage};

use super::{Bench, Figures, print_ratio};
use crate::sdk::{Analytics, Feed, Ours, Sdk};
use crate::timing::Rounds;
use crate::workload::{Profile, Read};

const COUNTRIES: [&str; 3] = ["DE", "GB", "NL"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Off,
    InRule,
    Rollout,
}

/// Each of the workload's keys names a flag of one shape.
pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let (reads, profiles) = (bench.workload.reads(|_| true)?, bench.workload.profiles());
    let our_contexts = Vec::from_iter(profiles.iter().map(|it| Ours::context(&it.key, it)));
    let their_contexts = Vec::from_iter(profiles.iter().map(their_context));
    let mut figures = Figures::new();
    let keys = || bench.workload.flags.keys();
    let flags = keys().map(|key| (key.as_str(), Flag::new(key.clone().leak(), || false)));
    let flags = BTreeMap::from_iter(flags);
    let typed_reads = Vec::from_iter(reads.iter().map(|it| (&flags[it.key], it.context)));
    for (shape, names) in [
        (Shape::Off, ["off_over_unleash", "typed_off_over_unleash"]),
        (
            Shape::InRule,
            ["rule_over_unleash", "typed_rule_over_unleash"],
        ),
        (
            Shape::Rollout,
            ["rollout_over_unleash", "typed_rollout_over_unleash"],
        ),
    ] {
        let data = keys().fold(Data::new(), |data, key| data.flag(key, our_flag(shape)));
        let mock = MockService::with_data(data);
        let ours = Ours::connect(&mock.url(), Feed::Fdv2Stream, Analytics::Off)?;
        let features = Vec::from_iter(keys().map(|key| their_flag(key, shape)));
        let features = from_value(json!({"version": 2, "features": features}))?;
        let engine = EngineState::default();
        engine.take_state(UpdateMessage::FullResponse(features));

        let our = |read: &Read<'_>| ours.bool(read.key, &our_contexts[read.context]);
        let their =
            |read: &Read<'_>| engine.is_enabled(read.key, &their_contexts[read.context], &None);
        // The two hash differently, so a rollout agrees only in how many it lets in.
        let share = |is_on: &dyn Fn(&Read<'_>) -> bool| {
            reads.iter().filter(|read| is_on(read)).count() as f64 / reads.len() as f64
        };
        let agree = match shape {
            Shape::Rollout => (share(&our) - share(&their)).abs() < 0.05,
            _ => reads.iter().all(|read| our(read) == their(read)),
        };
        ensure!(agree, "the answers differ for the shape {shape:?}");

        let views = Vec::from_iter(our_contexts.iter().map(|it| ours.0.for_context(it)));
        let typed = |&(flag, context): &(&Flag<bool>, usize)| views[context].get(flag);
        let rounds = Rounds::of([
            &mut || read_all(&reads, our),
            &mut || read_all(&typed_reads, typed),
            &mut || read_all(&reads, their),
        ]);
        for (at, way) in ["by its key", "as a Flag, on a view"].iter().enumerate() {
            let what = format!("{shape:?}, {way}");
            figures.push((names[at], print_ratio(&what, "Unleash", rounds.pair(at, 2))));
        }
    }
    Ok(figures)
}

fn read_all<R>(reads: &[R], is_on: impl Fn(&R) -> bool) -> usize {
    reads.iter().for_each(|read| _ = black_box(is_on(read)));
    reads.len()
}

fn our_flag(shape: Shape) -> Value {
    let mut flag = json!({
        "on": shape != Shape::Off, "variations": [true, false], "offVariation": 1,
        "fallthrough": {"variation": 1}, "salt": "6378505bb4a31e86730deab513e331ef",
    });
    let clause = json!({"attribute": "country", "op": "in", "values": COUNTRIES});
    let shares = [0, 1].map(|variation| json!({"variation": variation, "weight": 50_000}));
    match shape {
        Shape::Off => {}
        Shape::InRule => flag["rules"] = json!([{"variation": 0, "clauses": [clause]}]),
        Shape::Rollout => flag["fallthrough"] = json!({"rollout": {"variations": shares}}),
    }
    flag
}

fn their_flag(key: &str, shape: Shape) -> Value {
    let strategy = match shape {
        Shape::Off => json!({"name": "default"}),
        Shape::InRule => json!({
            "name": "default",
            "constraints": [{"contextName": "country", "operator": "IN", "values": COUNTRIES}],
        }),
        Shape::Rollout => json!({
            "name": "flexibleRollout",
            "parameters": {"rollout": "50", "stickiness": "userId", "groupId": key},
        }),
    };
    json!({"name": key, "enabled": shape != Shape::Off, "strategies": [strategy]})
}

fn their_context(profile: &Profile) -> Context {
    let texts = profile
        .texts
        .iter()
        .map(|(name, text)| (name.to_string(), text.clone()));
    let age = ("age".to_owned(), profile.age.to_string());
    Context {
        user_id: Some(profile.key.clone()),
        properties: Some(texts.chain([age]).collect()),
        ..Context::default()
    }
}
