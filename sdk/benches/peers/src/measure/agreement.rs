//! A race counts only if both SDKs did the same work.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, from_str, to_value};

use super::Subject;
use crate::sdk::{Ours, Peer, Sdk};
use crate::workload::Read;

/// How many contexts have every flag's value and variation compared.
const ALL_FLAGS_CONTEXTS: usize = 3;

/// Evaluations by flag and variation.
pub(super) type Counts = BTreeMap<(String, Option<u64>), u64>;

pub(super) fn check_answers(
    ours: &Subject<Ours>,
    peer: &Subject<Peer>,
    reads: &[Read<'_>],
) -> Result<()> {
    for read in reads {
        let our = ours.sdk.answer(read, &ours.contexts[read.context]);
        let their = peer.sdk.answer(read, &peer.contexts[read.context]);
        let Read { key, context, .. } = read;
        ensure!(
            is_same(&our, &their),
            "{key} is {our} for context {context}, and the peer says {their}"
        );
    }
    let contexts = ours.contexts.iter().zip(&peer.contexts);
    for (our_context, their_context) in contexts.take(ALL_FLAGS_CONTEXTS) {
        let our: Value = from_str(&ours.sdk.all_flags_json(our_context))?;
        let their = to_value(peer.sdk.all_flags(their_context))?;
        for Read { key, .. } in reads {
            let variation = |all: &Value| all["$flagsState"][key]["variation"].as_u64();
            ensure!(
                is_same(&our[key], &their[key]) && variation(&our) == variation(&their),
                "the all-flags states differ on {key}"
            );
        }
    }
    Ok(())
}

/// Flushes a client, and adds up all the summaries that its service has had.
pub(super) fn summary_counts<S: Sdk>(subject: &Subject<S>) -> Result<Counts> {
    subject.sdk.flush()?;
    let mut counts = Counts::new();
    for summary in subject.mock.events_of_kind("summary") {
        for (key, flag) in summary["features"].as_object().into_iter().flatten() {
            for counter in flag["counters"].as_array().into_iter().flatten() {
                let id = (key.clone(), counter["variation"].as_u64());
                *counts.entry(id).or_default() += counter["count"].as_u64().unwrap_or(0);
            }
        }
    }
    Ok(counts)
}

/// Equality in which `5` is `5.0`.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_same(a, b))
        }
        _ => a == b,
    }
}
