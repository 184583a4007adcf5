//! Reads with events off.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;

use anyhow::Result;
use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};

use super::agreement::check_answers;
use super::{Bench, Figures, Subject, print_speedup, print_time};
use crate::sdk::{Analytics, Ours, Peer, Sdk};
use crate::timing::compare;
use crate::workload::{Label, Read, ValueType, Workload};

pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let workload = &bench.workload;
    let ours = bench.subject::<Ours>(Analytics::Off)?;
    let peer = bench.subject::<Peer>(Analytics::Off)?;
    let reads = workload.reads(|_| true)?;
    check_answers(&ours, &peer, &reads)?;

    let figures = vec![
        ("mix_speedup", mix(&ours, &peer, &reads)),
        ("plain_over_floor", plain_over_floor(&ours, workload)?),
        ("context_speedup", context()),
        ("all_flags_speedup", all_flags(&ours, &peer)),
    ];
    classes(&ours, workload)?;
    values(&ours, workload)?;
    Ok(figures)
}

fn mix(ours: &Subject<Ours>, peer: &Subject<Peer>, reads: &[Read<'_>]) -> f64 {
    let [lending, copying, peer] = compare([
        &mut || ours.sdk.read_all(reads, &ours.contexts),
        &mut || ours.sdk.copy_all(reads, &ours.contexts),
        &mut || peer.sdk.read_all(reads, &peer.contexts),
    ]);
    let speedup = print_speedup("the mix", [lending, peer]);
    print_speedup("the same, copying each JSON value", [copying, peer]);
    speedup
}

fn plain_over_floor(ours: &Subject<Ours>, workload: &Workload) -> Result<f64> {
    let reads = workload.reads(Label::is_plain)?;
    let [plain, floor, fast_floor] = compare([
        &mut || ours.sdk.read_all(&reads, &ours.contexts),
        &mut floor::<RandomState>(workload, &reads),
        &mut floor::<foldhash::fast::RandomState>(workload, &reads),
    ]);
    print_time("a plain bool flag", plain);
    print_time("the floor: an arc-swap load and a HashMap lookup", floor);
    print_time("the same with foldhash for SipHash", fast_floor);
    Ok(plain / floor)
}

fn floor<S: BuildHasher + Default>(workload: &Workload, reads: &[Read<'_>]) -> impl Fn() -> usize {
    let keys = workload.flags.keys().map(|key| (key.clone(), true));
    let map = ArcSwap::from_pointee(HashMap::<_, _, S>::from_iter(keys));
    move || {
        for read in reads {
            black_box(map.load().get(read.key).copied());
        }
        reads.len()
    }
}

fn context() -> f64 {
    fn build<S: Sdk>() -> usize {
        let build = |_| black_box(S::context(black_box("user-0123456789")));
        (0..1000).map(build).map(drop).count()
    }
    let times = compare([&mut build::<Ours>, &mut build::<Peer>]);
    print_speedup("building a context with 8 attributes", times)
}

fn all_flags(ours: &Subject<Ours>, peer: &Subject<Peer>) -> f64 {
    fn each<S: Sdk>(subject: &Subject<S>, then: fn(S::AllFlags)) -> impl FnMut() -> usize {
        let mut contexts = subject.contexts.iter().cycle();
        move || {
            let states = contexts.by_ref().map(|who| subject.sdk.all_flags(who));
            states.take(1).map(black_box).map(then).count()
        }
    }
    fn write(state: impl Serialize) {
        black_box(serde_json::to_vec(&state).expect("a state can be written"));
    }
    let times = compare([&mut each(ours, drop), &mut each(peer, drop)]);
    let speedup = print_speedup("the all-flags state", times);
    let times = compare([&mut each(ours, write), &mut each(peer, write)]);
    print_speedup("the same, written as JSON", times);
    speedup
}

fn classes(ours: &Subject<Ours>, workload: &Workload) -> Result<()> {
    let is_bool = |label: &Label| label.value_type == ValueType::Bool;
    let labels = workload.flags.values().filter(|label| is_bool(label));
    for class in BTreeSet::from_iter(labels.map(|label| &label.class)) {
        let reads = workload.reads(|label| is_bool(label) && label.class == *class)?;
        let [time] = compare([&mut || ours.sdk.read_all(&reads, &ours.contexts)]);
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
    let times = compare([
        &mut || ours.sdk.read_all(&strings, &ours.contexts),
        borrow_strings,
        &mut || ours.sdk.copy_all(&objects, &ours.contexts),
        &mut || ours.sdk.read_all(&objects, &ours.contexts),
        read_structs,
    ]);
    let names = [
        "a string, copied",
        "a string, borrowed from a new view",
        "a JSON object, copied",
        "a JSON object, borrowed from a new view",
        "a struct of two of its members",
    ];
    for (name, time) in names.into_iter().zip(times) {
        print_time(name, time);
    }
    Ok(())
}
