//! A large set of flags is served before it is compiled or checked.

use std::thread;

use flagkeel::sources::{AnySource, Fdv1Polling, Fdv1Streaming, Polling, Streaming};
use flagkeel::{Client, DataSystem, EvalError};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cache::from_cache_alone;
use crate::support::{KEY, builder, number, ready, user, wait_until};

fn large() -> Data {
    Data::new().value("padding", "x".repeat(200_000))
}

fn flag_with(member: &str, value: Value) -> Value {
    json!({"on": true, "variations": [1], "fallthrough": {"variation": 0}, member: value})
}

fn matching(pattern: String) -> Value {
    let clause = json!({"attribute": "key", "op": "matches", "values": [pattern]});
    flag_with("rules", json!([{"variation": 0, "clauses": [clause]}]))
}

fn error_of(client: &Client, key: &str) -> Option<EvalError> {
    client.variation_detail(key, &user(), 0).reason.error()
}

#[test]
fn an_undecodable_flag_is_listed_though_nobody_reads_it() {
    let data = large().value("sound", 1).flag("bad", json!({"on": 1}));
    let mock = MockService::with_data(data);
    let check = |client: &Client| {
        wait_until("the list", || !client.status().undecodable().is_empty());
        assert_eq!(client.status().undecodable()[0].key, "bad");
        assert_eq!(error_of(client, "bad"), Some(EvalError::MalformedFlag));
        assert_eq!(number(client, "sound"), 1);
    };
    let sources: [AnySource; 4] = [
        Streaming::new().into(),
        Polling::new().into(),
        Fdv1Streaming::new().into(),
        Fdv1Polling::new().into(),
    ];
    for source in sources {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("flags.cache");
        let sources = DataSystem::custom().synchronizer(source);
        let client = ready(builder(&mock).data_system(sources).cache_file(&path));
        check(&client);
        client.close_blocking().unwrap();
        check(&from_cache_alone(KEY, &path));
    }
}

#[test]
fn the_deepest_flags_are_compiled_at_the_end_of_the_longest_chain_on_half_a_usual_stack() {
    let groups = |depth| "(a".repeat(depth) + &")*b".repeat(depth);
    let lists = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    let ends = [
        (matching(groups(80)), None),
        (matching(groups(5000)), Some(EvalError::MalformedFlag)),
        (flag_with("variations", json!([1, lists(127)])), None),
        (
            flag_with("variations", json!([1, lists(128)])),
            Some(EvalError::MalformedFlag),
        ),
    ];
    for (end, expected) in ends {
        let needing = |level: u32| json!([{"key": (level + 1).to_string(), "variation": 0}]);
        let data = (0..100).fold(large().flag("100", end), |data, level| {
            data.flag(
                &level.to_string(),
                flag_with("prerequisites", needing(level)),
            )
        });
        let mock = MockService::with_data(data);
        let client = ready(builder(&mock));
        let reader = thread::Builder::new().stack_size(1 << 20);
        let read = reader.spawn(move || error_of(&client, "0")).unwrap();
        assert_eq!(read.join().unwrap(), expected);
    }
}
