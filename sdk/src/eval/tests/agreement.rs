//! A read, its explanation and `all_flags` take different ways through the evaluator.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::client::AllFlagsOptions;
use crate::context::{Context, Privacy};
use crate::model::{ItemKind, ItemText};
use crate::test_support::{
    Rig, context, flag, in_segments, json_of, matching, needing, seeded, user,
};

const KEYS: &[&str] = &["a", "b", "c", "d", "e"];
const WORDS: &[&str] = &["a", "b", "1.0.0", "2020-01-01T00:00:00Z", "^a", "user"];

fn one_of(words: &'static [&'static str]) -> impl Strategy<Value = &'static str> {
    prop::sample::select(words)
}

fn few<T: Strategy>(item: T) -> impl Strategy<Value = Vec<T::Value>> {
    prop::collection::vec(item, 0..3)
}

/// Mostly one of a flag's two.
fn variation() -> impl Strategy<Value = u32> {
    prop_oneof![10 => Just(0), 5 => Just(1), 1 => Just(2)]
}

fn clause() -> impl Strategy<Value = Value> {
    let attributes = one_of(&[
        "key", "kind", "a", "b", "/a/b", "a", "b", "key", "a", "b", "//",
    ]);
    let ops = one_of(&crate::model::OPERATORS);
    let on_attribute = (one_of(&["", "user", "org"]), attributes, ops, few(json_of(WORDS)))
        .prop_map(|(kind, name, op, values)| json!({"contextKind": kind, "attribute": name, "op": op, "values": values}));
    let on_segments = few(one_of(KEYS)).prop_map(|keys| in_segments(&keys));
    (prop_oneof![on_attribute, on_segments], any::<bool>()).prop_map(|(mut clause, negate)| {
        clause["negate"] = negate.into();
        clause
    })
}

fn choice() -> impl Strategy<Value = Value> {
    let share = (variation(), 0..70_000)
        .prop_map(|(variation, weight)| json!({"variation": variation, "weight": weight}));
    let rollout = (
        one_of(&["", "experiment"]),
        one_of(&["", "org"]),
        one_of(&["", "a"]),
        few(share),
    );
    prop_oneof![
        variation().prop_map(|variation| json!({"variation": variation})),
        rollout.prop_map(|(kind, of, by, shares)| json!({"rollout": {"kind": kind, "contextKind": of, "bucketBy": by, "variations": shares}})),
    ]
}

fn key_list() -> impl Strategy<Value = Value> {
    (one_of(&["", "user", "org"]), few(one_of(KEYS)), variation()).prop_map(
        |(kind, keys, variation)| json!({"contextKind": kind, "values": keys, "variation": variation}),
    )
}

fn any_flag() -> impl Strategy<Value = Value> {
    let needed = (one_of(KEYS), variation())
        .prop_map(|(key, variation)| json!({"key": key, "variation": variation}));
    let target = (few(one_of(KEYS)), variation())
        .prop_map(|(keys, variation)| json!({"values": keys, "variation": variation}));
    let rule = (few(clause()), choice()).prop_map(|(clauses, mut rule)| {
        rule["clauses"] = clauses.into();
        rule
    });
    let needed = prop_oneof![Just(Vec::new()), few(needed)];
    (prop::bool::weighted(0.9), needed, few(target), few(rule), choice()).prop_map(|(on, needed, targets, rules, fallthrough)| {
        flag(json!({"on": on, "prerequisites": needed, "targets": targets, "rules": rules, "fallthrough": fallthrough}))
    })
}

fn any_segment() -> impl Strategy<Value = Value> {
    let rule = (few(clause()), prop::option::of(0..100_000))
        .prop_map(|(clauses, weight)| json!({"clauses": clauses, "weight": weight}));
    (few(one_of(KEYS)), few(one_of(KEYS)), few(rule), prop::bool::weighted(0.2)).prop_map(|(included, excluded, rules, is_big)| {
        json!({"included": included, "excluded": excluded, "rules": rules, "unbounded": is_big, "generation": 1})
    })
}

/// The last key is left for what does not exist.
fn keyed(item: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::vec(item, KEYS.len() - 1)
        .prop_map(|items| KEYS.iter().copied().zip(items).collect())
}

#[track_caller]
fn assert_all_agree(rig: &Rig, context: &Context, keys: impl IntoIterator<Item = impl AsRef<str>>) {
    let view = rig.view(context);
    let all = view.all_flags(AllFlagsOptions::new());
    for key in keys {
        let key = key.as_ref();
        let read = view.variation_detail(key, Value::Null);
        let explanation = rig.reader.explain(key, context, &Privacy::default());
        assert_eq!(*explanation.detail(), read, "{explanation}");
        assert_steps_lead_to(&json!(explanation)["steps"], &json!(read));
        if let Some(shared) = all.get(key) {
            assert_eq!(
                (shared.value, &shared.reason.kind),
                (&read.value, &read.reason.kind),
                "{explanation}"
            );
            assert!(
                read.reason.error().is_some() || shared.reason == read.reason,
                "{explanation}"
            );
        }
    }
}

#[track_caller]
fn assert_steps_lead_to(steps: &Value, read: &Value) {
    let (steps, reason) = (steps.as_array().unwrap(), &read["reason"]);
    let has = |kind: &str, holds: Value| {
        steps
            .iter()
            .find(|step| step["step"] == kind && step["holds"] == holds)
    };
    let is_told = match reason["kind"].as_str().unwrap() {
        "OFF" => has("off", Value::Null).is_some(),
        "PREREQUISITE_FAILED" => {
            has("prerequisite", false.into()).unwrap()["key"] == reason["prerequisiteKey"]
        }
        "TARGET_MATCH" => has("target", true.into()).is_some(),
        "RULE_MATCH" => has("rule", true.into()).unwrap()["index"] == reason["ruleIndex"],
        "FALLTHROUGH" => {
            has("fallthrough", Value::Null).is_some() && has("rule", true.into()).is_none()
        }
        _ if reason["errorKind"] == "FLAG_NOT_FOUND" => steps.is_empty(),
        _ => {
            let last = std::iter::successors(steps.last(), |step| step["steps"].as_array()?.last());
            last.last().unwrap()["step"] == "malformed"
        }
    };
    assert!(is_told, "{read} from {}", json!(steps));
    let given = has("variation", Value::Null).map_or(&Value::Null, |step| &step["variation"]);
    assert_eq!(*given, read["variationIndex"]);
}

#[test]
fn they_agree_at_the_limit_on_nesting() {
    let key = |level: usize| level.to_string();
    let flags = (0..60).map(|level| (key(level), needing(&[&key(level + 1)])));
    let flags = flags.chain([(key(60), matching(in_segments(&["0"])))]);
    let segments = (0..50).map(|level| {
        (
            key(level),
            json!({"rules": [{"clauses": [in_segments(&[&key(level + 1)])]}]}),
        )
    });
    let rig =
        Rig::new(json!({"flags": Value::from_iter(flags), "segments": Value::from_iter(segments)}));
    let fails = |key| {
        rig.view(&user("u"))
            .variation_detail(key, false)
            .reason
            .error()
            .is_some()
    };
    assert!(fails("9") && !fails("10"));
    assert_all_agree(&rig, &user("u"), (0..=60).map(key));
}

#[test]
fn they_agree_at_the_limit_on_visits() {
    // Each visit of `hundred` is 100, so `fits` comes to 100,000 with its own.
    let fitting = [vec!["hundred"; 999], vec!["one"; 99]].concat();
    let rig = Rig::new(json!({"flags": {
        "one": needing(&[]),
        "hundred": needing(&["one"; 99]),
        "fits": needing(&fitting),
        "past": needing(&[&fitting[..], &["one"]].concat()),
        "above": needing(&["fits"]),
    }}));
    assert!(rig.read("fits", &user("u"), false) && !rig.read("past", &user("u"), false));
    assert_all_agree(&rig, &user("u"), ["fits", "past", "above"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_full_form_gives_the_same_values(
        mut flags in keyed(any_flag()),
        mut segments in keyed(any_segment()),
        lists in [(); 4].map(|()| prop::collection::vec(key_list(), 0..6)),
        (user, org, a) in (one_of(KEYS), one_of(KEYS), json_of(WORDS)),
    ) {
        let [targets, context_targets, included, excluded] = lists.map(Value::from);
        (flags["a"]["targets"], flags["a"]["contextTargets"]) = (targets, context_targets);
        (segments["a"]["includedContexts"], segments["a"]["excludedContexts"]) = (included, excluded);
        let full = |kind, items: &Value| -> Value {
            let items = items.as_object().unwrap().iter().map(|(key, item)| {
                let text = item.to_string();
                let full = ItemText::parse(kind, key, &text).unwrap().full_form();
                assert_eq!(ItemText::parse(kind, key, &full).unwrap().full_form(), full);
                (key, full.parse::<Value>().unwrap())
            });
            items.collect()
        };
        let completed = json!({"flags": full(ItemKind::Flag, &flags), "segments": full(ItemKind::Segment, &segments)});
        let context = context(json!({"kind": "multi", "user": {"key": user, "a": a}, "org": {"key": org}}));
        let [given, completed] = [json!({"flags": flags, "segments": segments}), completed].map(|data| {
            let view = Rig::new(data).view(&context);
            Vec::from_iter(KEYS.iter().map(|key| view.variation_detail(key, Value::Null).variation_index))
        });
        prop_assert_eq!(given, completed);
    }

    #[test]
    fn they_agree_on_any_flags(
        flags in keyed(any_flag()),
        segments in keyed(any_segment()),
        (key, a, b) in (one_of(KEYS), json_of(WORDS), json_of(WORDS)),
    ) {
        let rig = Rig::new(json!({"flags": flags, "segments": segments}));
        let member = json!({"key": key, "a": a, "b": b});
        for json in [json!({"kind": "multi", "user": member}), json!({"kind": "multi", "user": {"key": "u"}, "org": member})] {
            assert_all_agree(&rig, &context(json), KEYS);
        }
    }
}
