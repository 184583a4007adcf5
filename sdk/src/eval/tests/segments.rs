use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{malformed, run};
use crate::context::Context;
use crate::eval::membership::LookupResult;
use crate::eval::{BigSegmentLookup, BigSegmentsStatus, Scope, evaluate};
use crate::model::{Item, ItemKind, Snapshot};
use crate::test_support::{context, in_segments, matching, needing, user};

fn run_segment(segment: Value, who: &Context) -> (Option<usize>, Value) {
    run(
        json!({"flags": {"f": matching(in_segments(&["missing", "s"]))}, "segments": {"s": segment}}),
        who,
    )
}

fn is_in(segment: &Value, who: &Context) -> bool {
    run_segment(segment.clone(), who).0.unwrap() == 0
}

fn user_and_org(user: &str, org: &str) -> Context {
    context(json!({"kind": "multi", "user": {"key": user}, "org": {"key": org}}))
}

#[test]
fn inclusion_beats_exclusion_and_exclusion_beats_rules() {
    let segment = json!({
        "included": ["in"],
        "excluded": ["in", "out"],
        "includedContexts": [{"contextKind": "org", "values": ["in"]}],
        "excludedContexts": [{"contextKind": "org", "values": ["out"]}],
        "rules": [{"clauses": []}],
    });
    let contexts = [
        user("in"),
        user("out"),
        user("x"),
        user_and_org("out", "in"),
        user_and_org("x", "out"),
    ];
    assert_eq!(
        contexts.map(|who| is_in(&segment, &who)),
        [true, false, true, true, false]
    );
}

#[test]
fn a_weighted_rule_takes_a_share_of_its_kind() {
    let weighted = |rule: Value| json!({"key": "checkout", "salt": "s4lt", "rules": [rule]});
    // This context's bucket is 0.3135.
    let alice = user("alice");
    assert!(is_in(&weighted(json!({"weight": 31_400})), &alice));
    assert!(!is_in(&weighted(json!({"weight": 31_300})), &alice));
    assert!(is_in(
        &weighted(json!({"weight": 1, "bucketBy": "absent"})),
        &alice
    ));
    assert!(!is_in(
        &weighted(json!({"weight": 0, "bucketBy": "absent"})),
        &alice
    ));
    assert!(!is_in(
        &weighted(json!({"weight": 100_000, "rolloutContextKind": "org"})),
        &alice
    ));
}

#[test]
fn a_cycle_or_an_undecodable_segment_is_never_a_miss() {
    let cycle = json!({"rules": [{"clauses": [in_segments(&["s"])]}]});
    assert_eq!(run_segment(cycle, &user("a")), malformed());
    let outside = matching(json!({"op": "segmentMatch", "values": ["blocked"], "negate": true}));
    let data = json!({"flags": {"f": outside}, "segments": {"blocked": {"included": "a"}}});
    assert_eq!(run(data, &user("a")), malformed());
}

#[test]
fn without_a_store_a_big_segment_has_only_its_rules() {
    let big = |generation: Value| json!({"unbounded": true, "generation": generation, "excluded": ["a"], "rules": [{}]});
    for (generation, index) in [(json!(0), 0), (json!(null), 1)] {
        let (picked, reason) = run_segment(big(generation), &user("a"));
        assert_eq!(
            (picked, &reason["bigSegmentsStatus"]),
            (Some(index), &json!("NOT_CONFIGURED"))
        );
    }
    let org = context(json!({"kind": "org", "key": "o"}));
    assert_eq!(
        run_segment(big(json!(1)), &org),
        (Some(1), json!({"kind": "FALLTHROUGH"}))
    );
}

/// Includes `in`, excludes `out`, fails for `broken`, and notes each key that it is asked for.
#[derive(Default)]
struct Lookup(RefCell<Vec<String>>);

impl BigSegmentLookup for Lookup {
    fn membership(&self, key: &str) -> LookupResult {
        self.0.borrow_mut().push(key.to_owned());
        let listed = ["users.g7", "orgs.g7"].map(|name| (name.to_owned(), key == "in"));
        LookupResult {
            status: if key == "broken" {
                BigSegmentsStatus::StoreError
            } else {
                BigSegmentsStatus::Healthy
            },
            segments: ["in", "out"]
                .contains(&key)
                .then(|| Arc::new(HashMap::from(listed))),
        }
    }
}

#[test]
fn big_segments_ask_once_for_each_key_and_report_the_worst_status() {
    use BigSegmentsStatus::{Healthy, StoreError};
    let big = |kind| json!({"unbounded": true, "unboundedContextKind": kind, "generation": 7, "rules": [{}]});
    let items = [
        (ItemKind::Flag, "f", needing(&["p"])),
        (
            ItemKind::Flag,
            "p",
            matching(in_segments(&["users", "orgs"])),
        ),
        (ItemKind::Segment, "users", big("user")),
        (ItemKind::Segment, "orgs", big("org")),
    ];
    let snapshot = Snapshot::from_items(
        items.map(|(kind, key, json)| Item::compile(kind, key, &json.to_string())),
    );
    for (user, org, variation, status, asked) in [
        ("in", "out", 0, Healthy, &["in"][..]),
        ("out", "out", 1, Healthy, &["out"]),
        ("unlisted", "out", 0, Healthy, &["unlisted"]),
        ("out", "broken", 0, StoreError, &["out", "broken"]),
    ] {
        let lookup = Lookup::default();
        let scope = Scope {
            snapshot: &snapshot,
            context: &user_and_org(user, org),
            big_segments: Some(&lookup),
        };
        let outcome = evaluate(scope, snapshot.find_flag("f").unwrap(), &mut |_| {});
        assert_eq!(
            (outcome.variation(), outcome.big_segments),
            (Some(variation), Some(status))
        );
        assert_eq!(*lookup.0.borrow(), asked);
    }
}
