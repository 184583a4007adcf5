//! Flags of the usual sorts, and users to evaluate them for.

use sdk_test_harness::mock::Data;
use serde_json::{Value, json};

use crate::load::request;

const SEGMENTS: usize = 20;
const USERS: usize = 500;
pub(crate) const COUNTRIES: [&str; 7] = ["BR", "DE", "GB", "IN", "JP", "NO", "US"];
/// It has two rules, and then a rollout.
pub(crate) const RULED_FLAG: &str = "checkout-flag-0007";

pub(crate) fn flags(count: usize) -> Data {
    let segment = |data: Data, n| {
        data.segment(
            &format!("segment-{n}"),
            json!({"included": user_keys(n, 50), "salt": "s"}),
        )
    };
    let segments = (0..SEGMENTS).fold(Data::new(), segment);
    (0..count).fold(segments, |data, n| data.flag(&key(n), flag(n)))
}

pub(crate) fn key(n: usize) -> String {
    format!("checkout-flag-{n:04}")
}

/// Of each ten, three are off, three fixed, and one each has a rollout, rules, targets or a segment.
pub(crate) fn flag(n: usize) -> Value {
    let shares = json!([{"variation": 0, "weight": 30_000}, {"variation": 1, "weight": 70_000}]);
    let rollout = json!({"rollout": {"variations": shares}});
    let rule = |attribute, op, values: Value| {
        let clause = json!({"attribute": attribute, "op": op, "values": values, "negate": false});
        json!({"id": format!("rule-{n}-{op}"), "variation": 0, "clauses": [clause]})
    };
    let mut flag = json!({
        "on": n % 10 >= 3, "variations": [true, false], "offVariation": 1,
        "fallthrough": {"variation": 1}, "prerequisites": [], "targets": [], "contextTargets": [],
        "rules": [], "salt": format!("{n:032x}"), "trackEvents": false,
        "trackEventsFallthrough": false, "debugEventsUntilDate": null, "deleted": false,
        "clientSideAvailability": {"usingMobileKey": false, "usingEnvironmentId": true},
    });
    if n.is_multiple_of(7) {
        flag["variations"] = json!(["control", "treatment"]);
    }
    match n % 10 {
        6 => flag["fallthrough"] = rollout,
        7 => {
            let by_mail = rule("email", "endsWith", json!(["@shop1.example"]));
            flag["rules"] = json!([rule("country", "in", json!(COUNTRIES[..2])), by_mail]);
            flag["fallthrough"] = rollout;
        }
        8 => flag["targets"] = json!([{"variation": 0, "values": user_keys(n % USERS, 40)}]),
        9 => {
            let segment = json!([format!("segment-{}", n % SEGMENTS)]);
            flag["rules"] = json!([rule("", "segmentMatch", segment)]);
        }
        _ => {}
    }
    flag
}

fn user_keys(first: usize, count: usize) -> Vec<String> {
    let numbers = (first..).step_by(7).take(count);
    numbers.map(|n| format!("user-{n:010}")).collect()
}

/// An OFREP request for each user. `flag` is empty for all flags.
pub(crate) fn evaluations(flag: &str) -> Vec<Vec<u8>> {
    let path = format!("/ofrep/v1/evaluate/flags/{flag}");
    let of = |n| {
        let context = json!({
            "targetingKey": format!("user-{n:010}"), "country": COUNTRIES[n % COUNTRIES.len()],
            "email": format!("user{n}@shop{}.example", n % 5), "plan": "pro",
        });
        request(
            "POST",
            path.trim_end_matches('/'),
            &json!({"context": context}).to_string(),
        )
    };
    (0..USERS).map(of).collect()
}
