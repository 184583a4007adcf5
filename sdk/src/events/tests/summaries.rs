use std::thread;
use std::time::SystemTime;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::duration::unix_millis;
use crate::events::Summary;
use crate::test_support::{Rig, context, flag, needing, user};

#[test]
fn counters_are_by_version_and_variation_across_threads() {
    let rig = Rig::new(
        json!({"flags": {"f": flag(json!({"targets": [{"values": ["b"], "variation": 1}]}))}}),
    );
    let start = unix_millis(SystemTime::now());
    rig.read("f", &user("a"), false);
    thread::scope(|scope| {
        scope.spawn(|| {
            rig.read("f", &context(json!({"kind": "org", "key": "o"})), true);
            rig.read("f", &user("b"), true);
        });
    });
    rig.put_flag("f", flag(json!({"version": 2})));
    rig.read("f", &user("a"), 7);
    rig.read("typo", &user("a"), 1);
    rig.read("typo", &user("a"), 2);

    let summary = json!(rig.recorder.drain().summary);
    let counters = json!([
        {"version": 1, "variation": 0, "value": true, "count": 2},
        {"version": 1, "variation": 1, "value": false, "count": 1},
        {"version": 2, "value": 7, "count": 1},
    ]);
    let expected = json!({
        "f": {"default": false, "contextKinds": ["user", "org"], "counters": counters},
        "typo": {"default": 1, "contextKinds": ["user"], "counters": [{"unknown": true, "value": 1, "count": 2}]},
    });
    assert_eq!(
        (&summary["kind"], &summary["features"]),
        (&json!("summary"), &expected)
    );
    let date = |name: &str| summary[name].as_u64().unwrap();
    assert!(
        [
            start,
            date("startDate"),
            date("endDate"),
            unix_millis(SystemTime::now())
        ]
        .is_sorted()
    );
}

#[test]
fn a_summary_ends_no_earlier_than_its_last_read() {
    let rig = Rig::new(json!({"flags": {"f": flag(json!({}))}}));
    for (last_reader, reads) in [("b", 1), ("a", 1), ("a", 16)] {
        rig.read("f", &user("a"), false);
        let earlier = unix_millis(SystemTime::now());
        while unix_millis(SystemTime::now()) == earlier {}
        (0..reads).for_each(|_| _ = rig.read("f", &user(last_reader), false));
        assert!(json!(rig.recorder.drain().summary)["endDate"].as_u64() > Some(earlier));
    }
}

#[test]
fn nothing_carries_over_a_drain() {
    let rig = Rig::new(json!({}));
    rig.read("typo", &context(json!({"kind": "org", "key": "o"})), 1);
    rig.read("idle", &user("a"), 1);
    rig.recorder.drain();
    rig.read("typo", &user("a"), 2);
    let counters = json!([{"unknown": true, "value": 2, "count": 1}]);
    assert_eq!(
        rig.features(),
        json!({"typo": {"default": 2, "contextKinds": ["user"], "counters": counters}})
    );
    assert!(rig.recorder.drain().summary.is_empty());
}

#[test]
fn an_excluded_flag_still_counts_its_prerequisites() {
    let mut excluded = needing(&["p", "missing"]);
    excluded["excludeFromSummaries"] = json!(true);
    let rig = Rig::new(json!({"flags": {"f": excluded, "p": needing(&[])}}));
    rig.read("f", &user("a"), false);
    let counters = json!([{"version": 1, "variation": 0, "value": true, "count": 1}]);
    assert_eq!(
        rig.features(),
        json!({"p": {"default": null, "contextKinds": ["user"], "counters": counters}})
    );
}

#[test]
fn splitting_and_merging_lose_no_count() {
    let rig = Rig::new(json!({}));
    (0..15).for_each(|n| assert_eq!(rig.read(&(n % 5).to_string(), &user("a"), n), n));
    let whole = rig.recorder.drain().summary;
    let mut rest = whole.clone();
    let parts = [rest.split_off(), rest.split_off(), rest];
    assert_eq!(
        parts.iter().map(Summary::flag_count).collect::<Vec<_>>(),
        [3, 1, 1]
    );
    assert!(
        parts
            .iter()
            .all(|part| json!(part)["endDate"] == json!(whole)["endDate"])
    );

    let mut merged = Summary::default();
    assert!(parts.into_iter().all(|part| merged.merge(part) == 0));
    assert_eq!(json!(merged), json!(whole));
    merged.merge(whole);
    assert_eq!((merged.flag_count(), merged.evaluations()), (5, 30));
}

#[test]
fn merging_bounds_unknown_keys_and_never_drops_a_real_flag() {
    let rig = Rig::new(json!({"flags": {"f": needing(&[])}}));
    let who = user("a");
    let unknown = |keys: std::ops::Range<u32>| {
        keys.for_each(|n| assert!(rig.read(&n.to_string(), &who, true)));
        rig.read("f", &who, false);
        rig.recorder.drain().summary
    };
    let mut kept = unknown(0..10_000);
    assert_eq!(kept.merge(unknown(9000..19_000)), 9000);
    assert_eq!(
        (
            kept.flag_count(),
            kept.evaluations(),
            rig.recorder.dropped()
        ),
        (10_001, 11_002, 0)
    );
}

#[test]
fn a_lone_flag_splits_by_counter() {
    let rig = Rig::new(json!({}));
    for version in 1..=2 {
        rig.put_flag("f", flag(json!({"version": version})));
        rig.read("f", &user("a"), false);
    }
    let mut first = rig.recorder.drain().summary;
    assert!(first.is_divisible());
    let second = first.split_off();
    assert!(!first.is_divisible() && !second.is_divisible());
    let versions =
        [first, second].map(|part| json!(part)["features"]["f"]["counters"][0]["version"].take());
    assert_eq!(versions, [1, 2]);
}

#[test]
fn the_values_of_replaced_versions_are_shared_or_let_go_and_their_counts_stay() {
    const VERSIONS: usize = 100;
    let rig = Rig::new(json!({}));
    let text = |number: usize| format!("{number}{}", "x".repeat(100_000));
    let mut summary = Summary::default();
    for version in 1..=VERSIONS {
        for (key, value) in [("same", text(0)), ("changing", text(version))] {
            rig.put_flag(
                key,
                flag(json!({"version": version, "variations": [value]})),
            );
            rig.read(key, &user("a"), String::new());
        }
        summary.merge(rig.recorder.drain().summary);
    }
    assert_eq!(summary.evaluations(), 2 * VERSIONS as u64);
    let features = json!(summary)["features"].take();
    let counters = |key: &str| features[key]["counters"].as_array().unwrap().iter();
    assert!(counters("same").all(|counter| counter["value"] == text(0)));
    let kept: Vec<_> = counters("changing")
        .filter(|counter| !counter["value"].is_null())
        .collect();
    assert!((20..=43).contains(&kept.len()), "{}", kept.len());
    let newest = (1..=VERSIONS).rev().map(text);
    assert!(
        kept.iter()
            .rev()
            .zip(newest)
            .all(|(counter, text)| counter["value"] == text)
    );
}

#[test]
fn a_default_may_read_a_flag_while_it_is_being_reported() {
    #[derive(Deserialize)]
    struct Nosy<'a> {
        #[serde(skip)]
        rig: Option<&'a Rig>,
    }

    impl Serialize for Nosy<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_u8(self.rig.unwrap().read("inner", &user("a"), 3))
        }
    }

    let rig = Rig::new(json!({}));
    rig.view(&user("a"))
        .variation("outer", Nosy { rig: Some(&rig) });
    assert_eq!(rig.features()["outer"]["default"], Value::from(3));
}
