//! Reads with events off.

use std::collections::{BTreeSet, HashMap};
use std::hint::black_box;

use anyhow::Result;
use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};

use super::agreement::check_answers;
use super::{Bench, Figures, Subject, print_ratio, print_speedup, print_time};
use crate::sdk::{Analytics, Ours, Peer, Sdk};
use crate::timing::{Rounds, compare};
use crate::workload::{Label, Profile, Read, ValueType, Workload};

pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let workload = &bench.workload;
    let ours = bench.subject::<Ours>(Analytics::Off)?;
    let peer = bench.subject::<Peer>(Analytics::Off)?;
    let reads = workload.reads(|_| true)?;
    check_answers(&ours, &peer, &reads)?;

    let scalars = workload.reads(Label::is_scalar)?;
    let race = |what, reads: &[Read<'_>]| {
        let times = compare([
            &mut || ours.sdk.read_all(reads, &ours.contexts),
            &mut || peer.sdk.read_all(reads, &peer.contexts),
        ]);
        print_speedup(what, times)
    };
    let figures = vec![
        (
            "read_speedup",
            race("a bool, number or string flag", &scalars),
        ),
        (
            "mix_speedup",
            race("any flag, with JSON values copied", &reads),
        ),
        ("plain_over_floor", plain_over_floor(&ours, workload)?),
        ("context_speedup", context(workload)),
        ("all_flags_speedup", all_flags(&ours, &peer)),
    ];
    classes(&ours, workload)?;
    values(&ours, workload)?;
    Ok(figures)
}

/// The floor is an `ArcSwap` load and a lookup in a `HashMap` that uses foldhash.
fn plain_over_floor(ours: &Subject<Ours>, workload: &Workload) -> Result<f64> {
    let reads = workload.reads(Label::is_plain)?;
    let keys = workload.flags.keys().map(|key| (key.clone(), true));
    let map = ArcSwap::from_pointee(HashMap::<_, _, foldhash::fast::RandomState>::from_iter(
        keys,
    ));
    let times = compare([
        &mut || ours.sdk.read_all(&reads, &ours.contexts),
        &mut || {
            for read in &reads {
                black_box(map.load().get(read.key).copied());
            }
            reads.len()
        },
    ]);
    Ok(print_ratio(
        "a bool flag that is the same for everyone",
        "the floor",
        times,
    ))
}

fn context(workload: &Workload) -> f64 {
    fn build<S: Sdk>(profiles: &[Profile]) -> usize {
        for profile in profiles {
            black_box(S::context(&profile.key, profile));
        }
        profiles.len()
    }
    let mut profiles = workload.profiles();
    for profile in &mut profiles {
        profile
            .texts
            .push(("createdAt", "2023-05-17T09:00:00Z".into()));
        profile.groups = vec!["beta".into(), "staff".into()];
    }
    let times = compare([&mut || build::<Ours>(&profiles), &mut || {
        build::<Peer>(&profiles)
    }]);
    print_speedup("building a context with 8 attributes", times)
}

fn all_flags(ours: &Subject<Ours>, peer: &Subject<Peer>) -> f64 {
    fn each<S: Sdk, T>(
        subject: &Subject<S>,
        make: fn(&S, &S::Context) -> T,
    ) -> impl FnMut() -> usize {
        let mut contexts = subject.contexts.iter().cycle();
        move || {
            black_box(contexts.next().map(|who| make(&subject.sdk, who)));
            1
        }
    }
    let rounds = Rounds::of([
        &mut each(ours, Ours::all_flags_json),
        &mut each(ours, |sdk, who| serde_json::to_string(&sdk.all_flags(who))),
        &mut each(peer, Peer::all_flags_json),
        &mut each(ours, Ours::all_flags),
        &mut each(peer, Peer::all_flags),
    ]);
    let speedup = print_speedup("the all-flags state, written as JSON", rounds.pair(0, 2));
    print_speedup("the same through serde", rounds.pair(1, 2));
    print_speedup("the same, not written", rounds.pair(3, 4));
    speedup
}

fn classes(ours: &Subject<Ours>, workload: &Workload) -> Result<()> {
    let is_bool = |label: &Label| label.value_type == ValueType::Bool;
    let labels = workload.flags.values().filter(|label| is_bool(label));
    for class in BTreeSet::from_iter(labels.map(|label| &label.class)) {
        let reads = workload.reads(|label| is_bool(label) && label.class == *class)?;
        let [time] = Rounds::of([&mut || ours.sdk.read_all(&reads, &ours.contexts)]).medians();
        print_time(&format!("a bool flag of class {class}"), time);
    }
    Ok(())
}

/// Two of the members of the workload's JSON values.
#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    theme: String,
    timeout_ms: u32,
}

fn values(ours: &Subject<Ours>, workload: &Workload) -> Result<()> {
    let strings = workload.reads(|label| label.value_type == ValueType::String)?;
    let objects = workload.reads(|label| label.value_type == ValueType::Json)?;
    let borrow_strings = &mut || {
        for Read { key, context, .. } in &strings {
            let view = ours.sdk.0.for_context(&ours.contexts[*context]);
            black_box(view.variation(key, ""));
        }
        strings.len()
    };
    let borrow_objects = &mut || {
        for Read { key, context, .. } in &objects {
            let view = ours.sdk.0.for_context(&ours.contexts[*context]);
            black_box(view.json(key, &serde_json::Value::Null));
        }
        objects.len()
    };
    let read_structs = &mut || {
        for Read { key, context, .. } in &objects {
            black_box(
                ours.sdk
                    .0
                    .variation(key, &ours.contexts[*context], Page::default()),
            );
        }
        objects.len()
    };
    let rounds = Rounds::of([
        &mut || ours.sdk.read_all(&strings, &ours.contexts),
        borrow_strings,
        &mut || ours.sdk.read_all(&objects, &ours.contexts),
        borrow_objects,
        read_structs,
    ]);
    let names = [
        "a string, copied",
        "a string, borrowed from a new view",
        "a JSON object, copied",
        "a JSON object, borrowed from a new view",
        "a struct of two of its members",
    ];
    for (name, time) in names.into_iter().zip(rounds.medians()) {
        print_time(name, time);
    }
    Ok(())
}
