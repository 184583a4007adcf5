use serde_json::{Value, json};

use super::{malformed, run, run_flag};
use crate::eval::bucket;
use crate::test_support::{context, flag, needing, user};

fn rollout(rollout: Value) -> Value {
    let variations: Vec<_> = (0..10).collect();
    flag(
        json!({"key": "checkout", "salt": "s4lt", "variations": variations, "fallthrough": {"rollout": rollout}}),
    )
}

fn tenths() -> Value {
    (0..10)
        .map(|variation| json!({"variation": variation, "weight": 10_000}))
        .collect()
}

#[test]
fn the_first_step_that_decides_wins() {
    let mut definition = flag(json!({
        "on": false,
        "prerequisites": [{"key": "missing", "variation": 0}],
        "targets": [{"values": ["a"], "variation": 0}],
        "rules": [{"id": "all", "variation": 1}],
    }));
    for (index, reason, member, next) in [
        (1, json!({"kind": "OFF"}), "on", json!(true)),
        (
            1,
            json!({"kind": "PREREQUISITE_FAILED", "prerequisiteKey": "missing"}),
            "prerequisites",
            json!([]),
        ),
        (0, json!({"kind": "TARGET_MATCH"}), "targets", json!([])),
        (
            1,
            json!({"kind": "RULE_MATCH", "ruleIndex": 0, "ruleId": "all"}),
            "rules",
            json!([]),
        ),
        (0, json!({"kind": "FALLTHROUGH"}), "fallthrough", json!({})),
    ] {
        assert_eq!(
            run_flag(definition.clone(), &user("a")),
            (Some(index), reason)
        );
        definition[member] = next;
    }
    assert_eq!(run_flag(definition, &user("a")), malformed());
}

#[test]
fn a_bad_index_is_malformed_and_no_off_variation_is_not() {
    let off = |index: Value| {
        run_flag(
            flag(json!({"on": false, "offVariation": index})),
            &user("a"),
        )
    };
    assert_eq!(off(json!(null)), (None, json!({"kind": "OFF"})));
    for index in [json!(2), json!(-1), json!(1_u64 << 32)] {
        assert_eq!(off(index), malformed());
    }
}

#[test]
fn context_targets_set_the_order_of_user_targets() {
    let definition = flag(json!({
        "variations": [0, 1, 2, 3],
        "targets": [{"values": ["a"], "variation": 1}, {"values": ["b"], "variation": 3}],
        "contextTargets": [
            {"contextKind": "org", "values": ["o"], "variation": 2},
            {"contextKind": "user", "values": [], "variation": 1},
        ],
    }));
    let both = context(json!({"kind": "multi", "user": {"key": "a"}, "org": {"key": "o"}}));
    let picked =
        [both, user("a"), user("b"), user("o")].map(|who| run_flag(definition.clone(), &who).0);
    assert_eq!(picked, [Some(2), Some(1), Some(0), Some(0)]);
}

#[test]
fn a_prerequisite_must_be_on_and_give_its_variation() {
    let with = |needed: Value| {
        run(
            json!({"flags": {"f": needing(&["p"]), "p": needed}}),
            &user("a"),
        )
    };
    let failed = (
        Some(1),
        json!({"kind": "PREREQUISITE_FAILED", "prerequisiteKey": "p"}),
    );
    assert_eq!(with(flag(json!({}))).0, Some(0));
    assert_eq!(with(flag(json!({"on": false, "offVariation": 0}))), failed);
    assert_eq!(with(flag(json!({"fallthrough": {"variation": 9}}))), failed);
    assert_eq!(with(flag(json!({"deleted": true}))), failed);
    assert_eq!(with(needing(&["deeper"])), failed);
    assert_eq!(with(needing(&["f"])), malformed());
    assert_eq!(
        with(flag(json!({"rules": [{"clauses": [{"attribute": ""}]}]}))),
        malformed()
    );
    assert_eq!(with(json!({"on": "undecodable"})), malformed());
}

#[test]
fn reaching_a_prerequisite_twice_is_no_cycle() {
    let flags = json!({"f": needing(&["l", "r"]), "l": needing(&["p"]), "r": needing(&["p"]), "p": needing(&[])});
    assert_eq!(run(json!({"flags": flags}), &user("a")).0, Some(0));
}

#[test]
fn buckets_are_those_of_other_sdks() {
    assert_eq!(
        bucket::hash(&crate::model::Sha1Prefix::new("checkout.s4lt."), "alice").to_bits(),
        0x3ea0_86a2
    );
    let pick = |mut settings: Value, who: Value| {
        settings["variations"] = tenths();
        run_flag(rollout(settings), &context(who)).0
    };
    let by_n = || json!({"bucketBy": "n"});
    assert_eq!(pick(json!({}), json!({"key": "bob"})), Some(8));
    assert_eq!(pick(json!({"seed": 0}), json!({"key": "alice"})), Some(6));
    assert_eq!(
        pick(by_n(), json!({"key": "bob", "custom": {"n": 42.0}})),
        Some(7)
    );
    assert_eq!(
        pick(by_n(), json!({"key": "bob", "custom": {"n": 42.5}})),
        Some(0)
    );
    assert_eq!(
        pick(
            json!({"bucketBy": "/", "contextKind": "user"}),
            json!({"key": "bob"})
        ),
        None
    );
    // 64-bit arithmetic would give 5.
    assert_eq!(pick(json!({}), json!({"key": "u3405472"})), Some(6));
}

#[test]
fn weights_are_not_normalised() {
    let shares = json!([{"variation": 0, "weight": 0}, {"variation": 1, "weight": 1}, {"variation": 2, "weight": 0}]);
    let pick = |kind| {
        run_flag(
            rollout(json!({"contextKind": kind, "variations": shares})),
            &user("bob"),
        )
        .0
    };
    assert_eq!((pick("user"), pick("org")), (Some(2), Some(1)));
    assert_eq!(
        run_flag(rollout(json!({"variations": []})), &user("bob")),
        malformed()
    );
}

#[test]
fn an_experiment_needs_the_kind_and_a_tracked_share() {
    let reason = |kind, untracked| {
        let shares = [json!({"variation": 3, "weight": 100_000, "untracked": untracked})];
        let experiment = json!({"kind": "experiment", "contextKind": kind, "bucketBy": "/", "variations": shares});
        run_flag(rollout(experiment), &user("a")).1
    };
    assert_eq!(
        reason("user", false),
        json!({"kind": "FALLTHROUGH", "inExperiment": true})
    );
    assert_eq!(reason("user", true), json!({"kind": "FALLTHROUGH"}));
    assert_eq!(reason("org", false), json!({"kind": "FALLTHROUGH"}));
}
