//! Ways to write a file that once gave callers other values than the relay's own.

use flagkeel::sources::Streaming;
use sdk_test_harness::mock::{Data, MockService};
use serde_json::json;

use super::running::environment;
use super::{Relay, client_of, number};
use crate::support::Folder;

/// What a caller gets under these overrides. Without them, `limit` and `for-beta` are 2.
fn numbers_under(overrides: &str) -> [i64; 2] {
    let flag = |clauses| {
        let rules = json!([{"variation": 1, "clauses": clauses}]);
        json!({"on": true, "variations": [1, 2], "fallthrough": {"variation": 0}, "rules": rules})
    };
    let in_beta = json!([{"op": "segmentMatch", "values": ["beta"]}]);
    let data = Data::new()
        .flag("limit", flag(json!([])))
        .flag("for-beta", flag(in_beta))
        .segment("beta", json!({"included": ["u-17"]}));
    let (mock, folder) = (MockService::with_data(data), Folder::new());
    folder.save("overrides.yaml", overrides);
    let config = environment(&mock.url()) + "overrides_file = 'overrides.yaml'";
    let relay = Relay::in_folder(&folder, &config).ready();
    let client = client_of(&relay.url, Streaming::new());
    ["limit", "for-beta"].map(|key| number(&client, key))
}

#[test]
fn an_override_may_write_a_position_as_a_float() {
    let overrides = "flags:
  limit: {on: true, variations: [7, 8], fallthrough: {variation: 1.0}}
  for-beta: {on: false, variations: [7, 8], offVariation: 0.0}";
    assert_eq!(numbers_under(overrides), [8, 7]);
}

#[test]
fn an_override_may_delete_a_flag_or_a_segment() {
    assert_eq!(numbers_under("{}"), [2, 2]);
    let overrides = "{flags: {limit: {deleted: true}}, segments: {beta: {deleted: true}}}";
    assert_eq!(numbers_under(overrides), [-1, 1]);
}

#[test]
fn an_overrides_prerequisite_cannot_name_a_position_that_the_real_flag_lacks() {
    let overrides = "
flagValues: {limit: 7}
flags:
  for-beta:
    on: true
    prerequisites: [{key: limit, variation: 2}]
    variations: [3, 4]
    offVariation: 0
    fallthrough: {variation: 1}";
    assert_eq!(numbers_under(overrides), [7, 3]);
}

#[test]
fn no_sdk_can_give_a_share_to_a_context_that_lacks_the_kind() {
    let folder = Folder::new();
    let file = "
segments:
  half: {rules: [{weight: 50000, rolloutContextKind: org}]}
flags:
  cart:
    on: true
    variations: [false, true]
    fallthrough:
      rollout: {variations: [{variation: 1, weight: 0}, {variation: 0, weight: 100000}]}
";
    let mut command = folder
        .save("flags.yaml", file)
        .command("relay --flags flags.yaml");
    let served = Relay::spawn(&mut command).get("/sdk/latest-all").json();
    assert_eq!(
        served["segments"]["half"]["rules"][0]["clauses"],
        json!([{"attribute": "kind", "op": "in", "values": ["org"], "negate": false}])
    );
    assert_eq!(
        served["flags"]["cart"]["fallthrough"]["rollout"]["variations"],
        json!([{"variation": 0, "weight": 100_000}])
    );
}
