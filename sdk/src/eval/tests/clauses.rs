use serde_json::{Value, json};

use super::{malformed, run_flag};
use crate::context::Context;
use crate::test_support::{context, matching, user};

/// Whether the clause matches, and whether its negation does.
fn both_ways(mut clause: Value, who: &Context) -> [bool; 2] {
    [false, true].map(|negate| {
        clause["negate"] = negate.into();
        run_flag(matching(clause.clone()), who).0.unwrap() == 0
    })
}

#[test]
fn each_operator_hits_and_misses() {
    for (op, values, hit, miss) in [
        ("in", json!(["a", "b"]), json!("b"), json!("B")),
        ("in", json!([3, "1", -0.0, true]), json!(0), json!(1)),
        ("in", json!([3, true]), json!(true), json!(false)),
        (
            "in",
            json!([3, [3], {}, null]),
            json!(["x", 3.0]),
            json!([[3], {}, null]),
        ),
        ("startsWith", json!([1, "ab"]), json!("abc"), json!("cab")),
        ("endsWith", json!(["ab"]), json!("cab"), json!("abc")),
        ("contains", json!(["1"]), json!("a1b"), json!(1)),
        ("matches", json!(["(", "b+c"]), json!("abbcd"), json!("(")),
        ("lessThan", json!([2]), json!(1.5), json!(2)),
        ("lessThanOrEqual", json!([2]), json!(2), json!("1")),
        ("greaterThan", json!([9, 2]), json!(3), json!(2)),
        ("greaterThanOrEqual", json!([2]), json!(2), json!([])),
        (
            "before",
            json!([1000]),
            json!("1970-01-01T00:00:00.999Z"),
            json!(1000),
        ),
        (
            "after",
            json!(["1970-01-01T00:00:01Z"]),
            json!(1001),
            json!("1001"),
        ),
        ("semVerEqual", json!(["2"]), json!("2.0.0+b"), json!(2)),
        ("semVerLessThan", json!(["2"]), json!("2-rc"), json!("2")),
        (
            "semVerGreaterThan",
            json!(["x", "2.9"]),
            json!("2.10"),
            json!("v3"),
        ),
    ] {
        let clause = json!({"attribute": "x", "op": op, "values": values});
        let with = |value: &Value| {
            Context::builder("a")
                .set("x", value.clone())
                .build()
                .unwrap()
        };
        assert_eq!(
            both_ways(clause.clone(), &with(&hit)),
            [true, false],
            "{op} {hit}"
        );
        assert_eq!(
            both_ways(clause, &with(&miss)),
            [false, true],
            "{op} {miss}"
        );
    }
}

#[test]
fn what_is_absent_matches_neither_way() {
    let who = context(json!({"kind": "user", "key": "a", "o": {"null": null}, "list": ["a"]}));
    for (kind, attribute) in [
        ("org", "key"),
        ("user", "x"),
        ("user", "/o/null"),
        ("user", "/list/0"),
        ("user", "/key/a"),
    ] {
        let clause =
            json!({"contextKind": kind, "attribute": attribute, "op": "in", "values": ["a"]});
        assert_eq!(both_ways(clause, &who), [false, false], "{attribute}");
    }
    assert_eq!(
        both_ways(json!({"attribute": "key", "op": "new"}), &who),
        [false, true]
    );
}

#[test]
fn an_attribute_is_a_path_only_if_the_clause_names_a_kind() {
    let who = context(json!({"kind": "user", "key": "a", "/a/b": "name", "a": {"b": "path"}}));
    for (kind, value) in [("", "name"), ("user", "path")] {
        let clause =
            json!({"contextKind": kind, "attribute": "/a/b", "op": "in", "values": [value]});
        assert_eq!(both_ways(clause, &who), [true, false], "{value}");
    }
    let invalid = json!({"contextKind": "org", "attribute": "/a/", "op": "new"});
    assert_eq!(run_flag(matching(invalid), &who), malformed());
}

#[test]
fn a_kind_clause_looks_at_every_member() {
    let both = context(json!({"kind": "multi", "user": {"key": "a"}, "org": {"key": "o"}}));
    let clause =
        |kind| json!({"contextKind": "device", "attribute": "kind", "op": "in", "values": [kind]});
    assert_eq!(both_ways(clause("org"), &both), [true, false]);
    assert_eq!(both_ways(clause("multi"), &both), [false, true]);
    assert_eq!(both_ways(clause("org"), &user("a")), [false, true]);
}
