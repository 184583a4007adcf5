//! `pull`.

use std::fs;
use std::time::Duration;

use flagkeel::{AllFlagsOptions, Client, Context, Events};
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use serde_json::{Value, json};

use crate::support::{Folder, KEY, Run, merged};

fn pull(folder: &Folder, mock: &MockService, name: &str) -> Run {
    folder.run(&format!("pull --url {} --out {name}", mock.url()))
}

fn all_details(client: &Client, context: &Context) -> Value {
    json!(client.all_flags(context, AllFlagsOptions::new().with_reasons(true)))
}

#[track_caller]
fn assert_evaluates_alike(folder: &Folder, name: &str, mock: &MockService, contexts: &[Context]) {
    let builder = Client::builder(KEY).base_url(mock.url());
    let live = builder.events(Events::off()).start().unwrap();
    live.ready_blocking(Duration::from_secs(30)).unwrap();
    let pulled = Client::from_file(folder.path(name)).unwrap();
    for context in contexts {
        assert_eq!(all_details(&pulled, context), all_details(&live, context));
    }
}

fn users() -> Vec<Context> {
    (0..20)
        .map(|n| Context::user(format!("u-{n}")).unwrap())
        .collect()
}

#[test]
fn the_same_flags_give_the_same_bytes_in_whatever_order_they_come() {
    let folder = Folder::new();
    let texts = [
        r#"{"key":"a","version":1,"on":false,"offVariation":0,"variations":[{"x":1,"y":2}]}"#,
        r#"{"variations": [{"y": 2, "x": 1}], "offVariation": 0, "on": false, "version": 1, "key": "a"}"#,
    ];
    let files = texts.map(|text| {
        let data = (0..50).fold(Data::new(), |data, n| data.value(&format!("flag-{n}"), n));
        let mock = MockService::with_data(data.raw_flag("a", text).segment("beta", json!({})));
        let run = pull(&folder, &mock, "flags.json");
        run.assert(0, "Wrote 51 flags and 1 segment");
        assert_eq!(run.err, "");
        folder.read("flags.json")
    });
    assert_eq!(files[0], files[1]);
}

#[test]
fn what_a_flag_file_may_not_have_is_named_and_still_evaluates_as_the_service_has_it() {
    let halves = json!({"rollout": {"variations": [{"variation": 0, "weight": 50000}, {"variation": 1, "weight": 50000}]}});
    let not_gone = json!({"op": "segmentMatch", "values": ["gone"], "negate": true});
    let flag = |more: Value| {
        let flag = json!({"on": true, "variations": [0, 1], "fallthrough": halves});
        merged(flag, more)
    };
    let data = Data::new()
        .value("no: \"#\u{85}", "yes\u{7f}\u{2028} 😀\n")
        .flag(
            "sound",
            flag(json!({"futureField": 1, "prerequisites": [{"key": "dangling", "variation": 1}]})),
        )
        .flag(
            "dangling",
            flag(json!({"rules": [{"variation": 1, "clauses": [not_gone]}]})),
        )
        .flag("renamed", flag(json!({"key": "other"})))
        .flag(
            "looped",
            flag(json!({"prerequisites": [{"key": "looped", "variation": 1}]})),
        )
        .flag("undecodable", flag(json!({"on": "yes"})))
        .raw_flag(
            "repeated",
            r#"{"version":1,"on":false,"on":false,"variations":[1],"offVariation":0}"#,
        )
        .segment("big", json!({"unbounded": true, "generation": 1}));
    let (folder, mock) = (Folder::new(), MockService::with_data(data));
    for name in ["flags.json", "flags.yaml"] {
        let run = pull(&folder, &mock, name);
        let named: Vec<_> = run
            .err
            .lines()
            .filter_map(|line| line.split('"').nth(1))
            .collect();
        assert_eq!(
            named,
            ["looped", "renamed", "repeated", "undecodable", "big"]
        );
        assert_evaluates_alike(&folder, name, &mock, &users());
    }
}

#[test]
fn awkward_flags_evaluate_from_the_file_as_from_the_service() {
    let vectors = include_str!("../../../sdk/tests/vectors/awkward.jsonl");
    for (line, name) in vectors.lines().zip(["flags.json", "flags.yaml"].repeat(5)) {
        let vector: Value = line.parse().unwrap();
        let cases = vector["cases"].as_array().unwrap().iter();
        let contexts: Vec<Context> = cases
            .map(|case| serde_json::from_value(case["context"].clone()).unwrap())
            .collect();
        let data = serde_json::from_str(&vector["data"].to_string()).unwrap();
        let (folder, mock) = (Folder::new(), MockService::with_data(data));
        pull(&folder, &mock, name).ok();
        assert_evaluates_alike(&folder, name, &mock, &contexts);
    }
}

#[test]
fn an_item_that_only_json_can_hold_is_named() {
    let huge = r#"{"version":1,"on":false,"variations":[1e999]}"#;
    let (folder, mock) = (
        Folder::new(),
        MockService::with_data(Data::new().raw_flag("huge", huge)),
    );
    let run = pull(&folder, &mock, "flags.yaml");
    run.assert(1, "flag \"huge\"");
    run.assert(1, "write a .json file");
    pull(&folder, &mock, "flags.json").assert(0, "flag \"huge\"");
    assert_evaluates_alike(&folder, "flags.json", &mock, &users());
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 1);
}

#[test]
fn a_failure_leaves_the_old_file() {
    let (folder, mock) = (
        Folder::new(),
        MockService::with_data(Data::new().value("a", 1)),
    );
    pull(&folder, &mock, "flags.txt").assert(2, "must end in .json");
    pull(&folder, &mock, "gone/flags.json").assert(1, "is not written");
    for endpoint in [
        Endpoint::Poll,
        Endpoint::Stream,
        Endpoint::Fdv1Poll,
        Endpoint::Fdv1Stream,
    ] {
        mock.fault(endpoint, Fault::status(503));
    }
    pull(folder.save("flags.json", "old"), &mock, "flags.json").assert(1, "503");
    assert_eq!(folder.read("flags.json"), "old");
}

#[cfg(unix)]
#[test]
fn the_file_is_replaced_whole_and_keeps_its_link_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (folder, mock) = (
        Folder::new(),
        MockService::with_data(Data::new().value("a", 1)),
    );
    let mode = |name| {
        fs::metadata(folder.path(name))
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    pull(folder.save("real.json", "old"), &mock, "new.json").ok();
    assert_eq!(mode("new.json"), mode("real.json"));

    fs::set_permissions(folder.path("real.json"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real.json", folder.path("flags.json")).unwrap();
    let reader = fs::File::open(folder.path("flags.json")).unwrap();
    pull(&folder, &mock, "flags.json").ok();
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    assert_eq!(
        (folder.read("real.json"), mode("real.json")),
        (folder.read("new.json"), 0o640)
    );
}

#[test]
fn a_big_segment_with_odd_json_is_warned_of() {
    let big = r#"{"version":1,"unbounded":true,"generation":1,"description":"\ud83d"}"#;
    let mock = MockService::with_data(Data::new().raw_segment("big", big));
    pull(&Folder::new(), &mock, "flags.json").assert(0, "it is a big segment");
}
