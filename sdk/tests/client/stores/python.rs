//! LaunchDarkly's Python SDK and flagkeel read each other's data. `.ci/databases` installs it.

use std::process::{Command, Stdio};
use std::time::Duration;

use flagkeel::stores::{BigSegmentStore, BigSegments, FlagStore, PersistentStore};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use super::server::Server;
use super::{big_segment, daemon, for_segment, serving};
use crate::support::{PATIENCE, builder, number, ready, wait_until};

/// The SHA-256 of the key of the tests' user.
const USER_HASH: &str = "k3DpsgN0PXkjGA5Q+PTVVHnetocLICU7zFDQKlv7huM=";

fn python(arguments: &[&str]) -> Vec<u8> {
    let mut command = Command::new("python3");
    command
        .arg("tests/client/stores/python_peer.py")
        .args(arguments);
    command.envs([("AWS_EC2_METADATA_DISABLED", "true"), ("no_proxy", "*")]);
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    output.stdout
}

/// With the members that the Python SDK insists on.
fn whole(key: &str, mut item: Value) -> Value {
    (item["key"], item["salt"]) = (json!(key), json!("é"));
    item["version"] = json!(item["version"].as_u64().unwrap_or(1));
    if let Some(clause) = item.pointer_mut("/rules/0/clauses/0") {
        clause["attribute"] = json!("");
    }
    item
}

/// The user must be in the big segment `big.g7`.
fn each_reads_the_other(url: &str, store: impl FlagStore + BigSegmentStore + Clone) {
    let listing = |key| whole("few", json!({"included": [key]}));
    let [listed, gated] = [("listed", "few"), ("gated", "big")]
        .map(|(key, segment)| whole(key, for_segment(segment)));
    let [limit, gone] = ["limit", "gone"].map(|key| whole(key, serving(1, 1)));
    let big = whole("big", big_segment());
    let data = Data::new()
        .flag("limit", limit)
        .flag("gone", gone.clone())
        .flag("listed", listed.clone())
        .flag("gated", gated.clone())
        .segment("few", listing("u-17"))
        .segment("big", big.clone());
    let mock = MockService::with_data(data);
    let writer = ready(builder(&mock).store(PersistentStore::read_write(store.clone())));
    let start_reader = || {
        let flags = PersistentStore::read_only(store.clone()).lookup_timeout(PATIENCE);
        let big_segments = BigSegments::new(store.clone()).lookup_timeout(PATIENCE);
        ready(daemon(flags.cache_time(Duration::from_millis(50))).big_segments(big_segments))
    };
    let warm = start_reader();
    wait_until("the first flags", || number(&warm, "gone") == 1);
    mock.delete_flag("gone");
    wait_until("the deletion", || number(&warm, "gone") == -1);
    mock.upsert_flag("limit", whole("limit", serving(2, 2)));
    wait_until("the change", || number(&warm, "limit") == 2);
    writer.close_blocking().unwrap();
    let values: Value = serde_json::from_slice(&python(&[url, "read"])).unwrap();
    assert_eq!(values, json!({"limit": 2, "listed": 1, "gated": 1}));

    // It writes over our flags, and knows nothing of our writer's record.
    let limit = whole("limit", serving(7, 7));
    let flags = json!({"limit": limit, "gone": gone, "listed": listed, "gated": gated});
    let data = json!([flags, {"few": listing("another"), "big": big}]);
    python(&[url, "write", &data.to_string()]);
    for reader in [warm, start_reader()] {
        let values = || ["limit", "gone", "listed", "gated"].map(|key| number(&reader, key));
        wait_until("the Python SDK's flags", || values() == [7, -1, 0, 1]);
    }
}

#[test]
#[ignore = "needs redis-server and the Python SDK"]
fn in_redis() {
    let server = Server::start();
    let set = format!("app:big_segment_include:{USER_HASH}");
    server.run::<()>(&["SADD", &set, "big.g7"]);
    let url = format!("redis://127.0.0.1:{}", server.port);
    each_reads_the_other(&url, server.store().prefix("app"));
}

#[cfg(feature = "dynamodb")]
#[test]
#[ignore = "needs dynalite and the Python SDK"]
fn in_dynamodb() {
    let database = super::dynalite::Dynalite::start();
    let sets = json!({"included": {"SS": ["big.g7"]}});
    database.put("app:big_segments_user", USER_HASH, sets);
    each_reads_the_other(&database.url(), database.store().prefix("app"));
}
