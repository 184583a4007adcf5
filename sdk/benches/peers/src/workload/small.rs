//! A workload that needs no files: every class of flag, with every type of value.

use anyhow::Result;
use serde_json::{Map, Value, from_value, json};

use super::Workload;

const FLAGS: usize = 500;
const SEGMENTS: usize = 25;
const CONTEXTS: usize = 500;

/// Flags go round these two lists, whose lengths have no common factor.
#[rustfmt::skip]
const CLASSES: [&str; 19] = [
    "fallthrough", "off", "rollout", "off", "rules", "fallthrough", "off", "targets", "fallthrough",
    "segment", "off", "rules", "semver_date", "fallthrough", "off", "rollout", "regex", "off",
    "prerequisite",
];
const TYPES: [&str; 14] = [
    "bool", "bool", "string", "bool", "bool", "number", "bool", "bool", "string", "bool", "bool",
    "json", "bool", "bool",
];
const COUNTRIES: [&str; 7] = ["BR", "DE", "GB", "IN", "JP", "NO", "US"];

pub(super) fn workload() -> Result<Workload> {
    let (mut flags, mut labels) = (Map::new(), Map::new());
    for n in 0..FLAGS {
        let (class, value_type) = (CLASSES[n % CLASSES.len()], TYPES[n % TYPES.len()]);
        flags.insert(flag_key(n), flag(n, class, value_type));
        labels.insert(flag_key(n), json!({"class": class, "type": value_type}));
    }
    let segments = Map::from_iter((0..SEGMENTS).map(|n| (segment_key(n), segment(n))));
    Ok(Workload {
        data: json!({"flags": flags, "segments": segments}).to_string(),
        contexts: (0..CONTEXTS).map(context).collect(),
        flags: from_value(labels.into())?,
    })
}

fn flag_key(n: usize) -> String {
    format!("checkout-flag-{n:04}")
}

fn segment_key(n: usize) -> String {
    format!("segment-{}", n % SEGMENTS)
}

fn user_key(n: usize) -> String {
    format!("user-{n:010}")
}

fn user_keys(first: usize, count: usize) -> Vec<String> {
    (first..).step_by(7).take(count).map(user_key).collect()
}

fn country(n: usize) -> &'static str {
    COUNTRIES[n % COUNTRIES.len()]
}

fn context(n: usize) -> Value {
    let mut user = json!({
        "key": user_key(n), "name": format!("User {n}"), "age": 18 + n % 60, "country": country(n),
        "email": format!("user{n}@shop{}.example", n % 5), "groups": ["beta", "staff"],
        "appVersion": format!("{}.{}.0", 1 + n % 4, n % 13),
        "createdAt": format!("202{}-03-01T12:00:00Z", n % 6),
    });
    if n.is_multiple_of(3) {
        return json!({"kind": "multi", "user": user, "organization": {"key": country(n)}});
    }
    user["kind"] = "user".into();
    user
}

fn segment(n: usize) -> Value {
    json!({
        "key": segment_key(n), "version": 1, "salt": "salt", "excluded": [],
        "included": user_keys(n, 1 + n * n), "rules": [rule("country", "in", json!([country(n)]))],
    })
}

fn flag(n: usize, class: &str, value_type: &str) -> Value {
    let mut flag = json!({
        "key": flag_key(n), "version": 1, "on": class != "off", "salt": format!("{n:032x}"),
        "variations": variations(value_type), "offVariation": 1, "fallthrough": {"variation": 0},
        "prerequisites": [], "targets": [], "contextTargets": [], "rules": rules(n, class),
        "clientSideAvailability": {"usingMobileKey": false, "usingEnvironmentId": false},
        "trackEvents": false, "trackEventsFallthrough": false, "debugEventsUntilDate": null,
    });
    match class {
        "rollout" => {
            let shares = [0, 1].map(|variation| json!({"variation": variation, "weight": 50_000}));
            flag["fallthrough"] = json!({"rollout": {"variations": shares}});
        }
        "targets" => flag["targets"] = json!([{"variation": 1, "values": user_keys(n % 7, n)}]),
        "prerequisite" => flag["prerequisites"] = json!([{"key": flag_key(n - 3), "variation": 0}]),
        _ => {}
    }
    flag
}

fn variations(value_type: &str) -> Value {
    let page = |theme: &str| {
        let widget = |n| json!({"id": format!("widget-{n}"), "enabled": true, "weight": 0.5});
        json!({"theme": theme, "timeoutMs": 500, "widgets": Vec::from_iter((0..10).map(widget))})
    };
    match value_type {
        "bool" => json!([true, false]),
        "number" => json!([25, 100]),
        "string" => json!(["variant-blue", "variant-green"]),
        _ => json!([page("light"), page("dark")]),
    }
}

fn rules(n: usize, class: &str) -> Vec<Value> {
    let pattern = format!(r"^user[0-9]*{n}@|@shop{}\.example$", n % 5);
    match class {
        "rules" => vec![
            rule("key", "in", json!(user_keys(n, 20))),
            rule("country", "in", json!([country(n)])),
            rule("email", "endsWith", json!(["@shop1.example"])),
            rule("age", "greaterThanOrEqual", json!([70])),
            rule("groups", "in", json!(["admins"])),
        ],
        "semver_date" => vec![
            rule("appVersion", "semVerLessThan", json!(["2.4.0"])),
            rule("createdAt", "after", json!([1_700_000_000_000_u64])),
        ],
        "regex" => vec![rule("email", "matches", json!([pattern]))],
        "segment" => vec![rule("key", "segmentMatch", json!([segment_key(n)]))],
        _ => Vec::new(),
    }
}

fn rule(attribute: &str, op: &str, values: Value) -> Value {
    let clause = json!({
        "contextKind": "user", "attribute": attribute, "op": op, "values": values, "negate": false,
    });
    json!({"id": format!("{attribute}-{op}"), "variation": 1, "clauses": [clause], "trackEvents": false})
}
