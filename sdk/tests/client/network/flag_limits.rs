//! Flags and reads without bound, each met in a process with a cap on memory and time.

use flagkeel::{Client, Context, EvalError, Events};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use crate::child::{is_child, rerun_capped};
use crate::support::{PATIENCE, builder, number, ready, user};

const CAP_MIB: usize = 192;
const MILLION: u64 = 1_000_000;

fn flag_with(member: &str, value: Value) -> Value {
    json!({"on": true, "variations": [1], "offVariation": 0, "fallthrough": {"variation": 0}, member: value})
}

fn rule(op: &str, values: Value) -> Value {
    json!([{"variation": 0, "clauses": [{"attribute": "key", "op": op, "values": values}]}])
}

/// `levels` flags, and as many segments, each of which refers `width` times to the next.
fn ladder(levels: usize, width: usize) -> Data {
    let data = (0..levels).fold(Data::new(), |data, level| {
        let next = vec![format!("n{}", level + 1); width];
        let needed = next
            .iter()
            .map(|key| json!({"key": key, "variation": 0}))
            .collect();
        let key = format!("n{level}");
        data.flag(&key, flag_with("prerequisites", needed))
            .segment(&key, json!({"rules": rule("segmentMatch", json!(next))}))
    });
    data.value(&format!("n{levels}"), 1).flag(
        "by-segment",
        flag_with("rules", rule("segmentMatch", json!(["n0"]))),
    )
}

#[track_caller]
fn assert_malformed(data: Data, keys: &[&str]) {
    let mock = MockService::with_data(data.value("sound", 1));
    let client = ready(builder(&mock));
    for key in keys {
        assert_eq!(
            client.variation_detail(key, &user(), 0).reason.error(),
            Some(EvalError::MalformedFlag)
        );
    }
    assert_eq!(number(&client, "sound"), 1);
}

#[test]
fn prerequisites_and_segments_that_are_deep_or_multiply() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    assert_malformed(ladder(5000, 1), &["n0", "by-segment"]);
    assert_malformed(ladder(60, 2), &["n0", "by-segment"]);
}

#[test]
fn a_huge_pattern() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let matching = |pattern: String| flag_with("rules", rule("matches", json!([pattern])));
    let data = Data::new()
        .flag("long", matching("a".repeat(1 << 20)))
        .flag("wide", matching(r"\pL{1000}".repeat(100)));
    assert_malformed(data, &["long", "wide"]);
}

/// Reads a million times with no flush in between, and gives the evaluations counted and the
/// events dropped.
fn counted(read: impl Fn(&Client, u64)) -> (u64, u64) {
    let mock = MockService::builder()
        .data(Data::new().value("sound", 1))
        .record_limit(0)
        .start();
    let events = Events::new().flush_interval(std::time::Duration::MAX);
    let client = ready(builder(&mock).events(events).close_timeout(PATIENCE));
    (0..MILLION).for_each(|n| read(&client, n));
    let dropped = client.close_blocking().unwrap_err().dropped();
    (client.event_stats().evaluations_sent, dropped)
}

#[test]
fn a_million_contexts() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let read = |client: &Client, n: u64| {
        assert_eq!(
            client.variation("sound", &Context::user(n.to_string()).unwrap(), 0),
            1
        )
    };
    assert_eq!(counted(read), (MILLION, MILLION - 10_000));
}

#[test]
fn a_million_unknown_keys() {
    if !is_child() {
        return rerun_capped(CAP_MIB);
    }
    let user = user();
    let read = |client: &Client, n: u64| assert_eq!(client.variation(&n.to_string(), &user, 0), 0);
    assert_eq!(counted(read), (10_000, MILLION - 10_000));
}
