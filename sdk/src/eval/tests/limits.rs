use proptest::prelude::*;
use serde_json::{Value, json};

use super::{malformed, run};
use crate::test_support::{context, flag, in_segments, json_of, matching, needing, seeded, user};

/// Flag `f` over `depth` levels of prerequisites, each of which lists the next `width` times.
fn prerequisites(depth: usize, width: usize) -> Value {
    let mut flags = json!({"f": needing(&vec!["1"; width])});
    for level in 1..=depth {
        let next = (level + 1).to_string();
        flags[level.to_string()] = needing(&vec![&*next; if level < depth { width } else { 0 }]);
    }
    json!({"flags": flags})
}

/// The same with segments, none of which holds anyone.
fn segments(depth: usize, width: usize) -> Value {
    let level = |level: usize| {
        let next = (level + 1).to_string();
        (
            level.to_string(),
            json!({"rules": [{"clauses": [in_segments(&vec![&*next; width])]}]}),
        )
    };
    json!({"flags": {"f": matching(in_segments(&vec!["1"; width]))}, "segments": Value::from_iter((1..=depth).map(level))})
}

#[test]
fn nesting_stops_at_a_hundred() {
    for data in [prerequisites, segments] {
        assert_eq!(
            run(data(100, 1), &user("a")).1,
            json!({"kind": "FALLTHROUGH"})
        );
        assert_eq!(run(data(101, 1), &user("a")), malformed());
    }
}

#[test]
fn an_explosion_stops_at_a_hundred_thousand_visits() {
    for data in [prerequisites, segments] {
        // 65,535 visits, and then 2^61.
        assert_eq!(
            run(data(15, 2), &user("a")).1,
            json!({"kind": "FALLTHROUGH"})
        );
        assert_eq!(run(data(60, 2), &user("a")), malformed());
    }
}

const WORDS: &[&str] = &[
    "f",
    "s",
    "a",
    "",
    "/",
    "user",
    "key",
    "kind",
    "in",
    "matches",
    "before",
    "semVerEqual",
    "segmentMatch",
    "experiment",
    "variation",
    "values",
    "weight",
];

/// The JSON pointer of every value inside this one.
fn pointers(json: &Value, at: &str) -> Vec<String> {
    let children: Vec<_> = match json {
        Value::Array(list) => list
            .iter()
            .enumerate()
            .map(|(index, item)| (index.to_string(), item))
            .collect(),
        Value::Object(object) => object
            .iter()
            .map(|(name, item)| (name.replace('/', "~1"), item))
            .collect(),
        _ => Vec::new(),
    };
    let inside = children
        .into_iter()
        .flat_map(|(step, child)| pointers(child, &format!("{at}/{step}")));
    inside.chain([at.to_owned()]).collect()
}

fn data_using_everything() -> Value {
    let clause = json!({"contextKind": "user", "attribute": "a", "op": "in", "values": ["a", 1], "negate": true});
    let rollout = json!({"kind": "", "seed": 1, "bucketBy": "a", "variations": [{"variation": 0, "weight": 1}]});
    json!({
        "flags": {
            "f": flag(json!({
                "prerequisites": [{"key": "a", "variation": 0}],
                "targets": [{"values": ["s"], "variation": 1}],
                "contextTargets": [{"contextKind": "user", "values": [], "variation": 1}],
                "rules": [{"clauses": [clause, in_segments(&["s"])], "rollout": rollout}],
                "samplingRatio": 1, "debugEventsUntilDate": 1, "trackEvents": true,
            })),
            "a": needing(&[]),
        },
        "segments": {"s": {"unbounded": false, "generation": 1, "rules": [{"clauses": [clause], "weight": 100_000}]}},
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn damaged_data_gives_a_variation_of_the_flag_or_says_why_not(
        damage in prop::collection::vec((any::<prop::sample::Index>(), json_of(WORDS)), 1..4),
        attribute in json_of(WORDS),
    ) {
        let mut data = data_using_everything();
        for (place, junk) in damage {
            let pointer = place.get(&pointers(&data, "")).clone();
            *data.pointer_mut(&pointer).unwrap() = junk;
        }
        let variations = data["flags"]["f"]["variations"].as_array().map_or(0, Vec::len);
        match run(data, &context(json!({"kind": "user", "key": "k", "a": attribute}))) {
            (Some(index), reason) => prop_assert!(index < variations && reason["kind"] != "ERROR"),
            (None, reason) => prop_assert!(["ERROR", "OFF", "PREREQUISITE_FAILED"].contains(&reason["kind"].as_str().unwrap())),
        }
    }
}
