use allocation_counter::measure;
use serde_json::{Value, json};

use crate::client::{AllFlagsOptions, Flag};
use crate::context::Context;
use crate::test_support::{Rig, context, flag, in_segments, matching, needing, serving, user};

fn flags_of_every_class() -> Value {
    let rule = |attribute, op, value: Value| {
        matching(json!({"attribute": attribute, "op": op, "values": [value]}))
    };
    let shares = json!([{"variation": 0, "weight": 50_000}, {"variation": 1, "weight": 50_000}]);
    json!({
        "off": flag(json!({"on": false})),
        "a-fallthrough-flag-whose-key-is-too-long-to-be-inline": needing(&[]),
        "rollout": flag(json!({"fallthrough": {"rollout": {"bucketBy": "age", "variations": shares}}})),
        "experiment": flag(json!({"fallthrough": {"rollout": {"kind": "experiment", "variations": shares}}})),
        "tracked": flag(json!({"trackEvents": true, "debugEventsUntilDate": 1_u64 << 50, "samplingRatio": 1})),
        "target": flag(json!({"targets": [{"values": ["u"], "variation": 1}]})),
        "in": rule("groups", "in", json!("beta")),
        "version": rule("version", "semVerGreaterThan", json!("1.2.3-rc.1")),
        "date": rule("since", "before", json!(1e13)),
        "pattern": rule("email", "matches", json!(r"^[a-z0-9._]+@(a|b)\.example$")),
        "segment": matching(in_segments(&["s"])),
        "prerequisite": needing(&["text", "segment", "in"]),
    })
}

fn rich_context() -> Context {
    let user = json!({
        "key": "u", "age": 30, "groups": ["x", "beta"], "version": "1.2.3-rc.2",
        "since": "2020-01-01T00:00:00Z", "email": "u@b.example",
    });
    context(json!({"kind": "multi", "user": user, "org": {"key": "o"}}))
}

#[test]
fn a_read_allocates_nothing_even_after_a_flush() {
    let flags = flags_of_every_class();
    let rig = Rig::new(json!({"flags": flags, "segments": {"s": {"included": ["u"]}}}));
    rig.put_flag("number", serving(json!(2.5)));
    rig.put_flag("text", serving(json!("blue")));
    let who = rich_context();
    let view = rig.view(&who);
    let read_all = || {
        for key in flags.as_object().unwrap().keys() {
            let detail = view.variation_detail(key, false);
            assert!(detail.variation_index.is_some(), "{key}");
            assert_eq!(rig.read(key, &who, false), detail.value);
        }
        assert_eq!(
            (rig.read("number", &who, 0), rig.read("missing", &who, 1.5)),
            (2, 1.5)
        );
    };
    read_all();
    // Nothing, unless `serde_json/arbitrary_precision` makes each number a string. The first count
    // after a flush then copies a numeric value or default.
    let per_number = measure(|| drop(json!(1.5))).count_total;
    assert_eq!(measure(read_all).count_total, 0);
    for _ in 0..2 {
        assert!(!rig.recorder.drain().events.is_empty());
        assert!(measure(read_all).count_total <= 4 * per_number);
    }
}

#[test]
fn strings_json_and_structs_are_read_without_copying_or_parsing() {
    const PAIR: Flag<(u8, &str)> = Flag::new("pair", || (0, ""));
    let rig = Rig::new(
        json!({"flags": {"text": serving(json!("blue")), "pair": serving(json!([1, "\n"]))}}),
    );
    let view = rig.view(&user("a"));
    let read_all = || {
        assert_eq!(view.variation("text", "grey"), "blue");
        assert_eq!(view.json("pair", &Value::Null)[0], 1);
        assert_eq!(view.get(&PAIR), (1, "\n"));
    };
    read_all();
    assert_eq!(measure(read_all).count_total, 0);
}

#[test]
fn a_full_set_of_contexts_cycles_without_allocating() {
    let rig = Rig::new(json!({"flags": {"f": needing(&[])}}));
    let users: Vec<_> = (0..1000).map(|n| user(&n.to_string())).collect();
    let cycle = || {
        users
            .iter()
            .for_each(|who| assert!(rig.read("f", who, false)))
    };
    cycle();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                rig.read("f", &users[0], false);
                assert_eq!(measure(|| (0..5).for_each(|_| cycle())).count_total, 0);
            });
        }
    });
    assert_eq!(rig.events().len(), 1000);
}

#[test]
fn a_context_holds_two_allocations_and_a_third_for_many_values_that_are_not_text() {
    let held = |value: Value| {
        let names = ["a", "b", "c", "d", "e", "f", "g", "h"].into_iter();
        let set = |builder: crate::ContextBuilder, name| builder.set(name, value.clone());
        let mut context = None;
        let build = || {
            context = names
                .fold(Context::builder("user-0123456789"), set)
                .build()
                .ok()
        };
        let allocations = measure(build);
        assert!(context.is_some());
        (allocations.count_current, allocations.count_total)
    };
    // The first context of a process also seeds the hasher.
    held(true.into());
    assert_eq!(held(true.into()), (3, 4));
    // Each text is a `String` for a moment, as the caller's value.
    assert_eq!(held("ada@example.com".into()), (2, 3 + 8));
}

#[test]
fn all_flags_allocates_nothing_for_each_flag() {
    let flags = Value::from_iter((0..1000).map(|n| (n.to_string(), serving(json!({"n": n})))));
    let view = Rig::new(json!({"flags": flags})).view(&user("a"));
    let evaluate = || assert!(view.all_flags(AllFlagsOptions::new()).is_valid());
    // The first call compiles the flags.
    evaluate();
    let allocations = measure(evaluate);
    assert!(allocations.count_total < 16, "{allocations:?}");
}
