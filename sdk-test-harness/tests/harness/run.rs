//! The runner's own verdicts, against a test service that gives one answer to everything.

use std::fs;

use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use sdk_test_harness::runner::{Runner, Verdict};
use serde_json::json;
use tempfile::TempDir;

use crate::serve::command;

fn service_that_always_says_true() -> MockService {
    let answer = json!({"capabilities": ["server-side"], "value": true, "reason": {"kind": "OFF"}});
    let service = MockService::start();
    service.fault(
        Endpoint::Other,
        Fault::status(200)
            .header("Location", "/clients/1")
            .body(answer.to_string()),
    );
    service
}

fn vectors_expecting_true_and_false() -> TempDir {
    let cases = [true, false].map(|value| {
        json!({
            "name": format!("expects-{value}"), "flagKey": "f", "context": {"key": "u"}, "valueType": "bool",
            "default": false, "expect": {"value": value, "variationIndex": null, "reason": {"kind": "OFF"}},
        })
    });
    let folder = TempDir::new().unwrap();
    let line = json!({"name": "v", "data": {}, "cases": cases});
    fs::write(
        folder.path().join("sample.jsonl"),
        format!("\u{feff}{line}\r\n\r\n"),
    )
    .unwrap();
    folder
}

#[tokio::test]
async fn a_wrong_answer_fails_its_case_and_the_client_is_closed() {
    let (service, vectors) = (
        service_that_always_says_true(),
        vectors_expecting_true_and_false(),
    );
    let report = Runner::new(service.url())
        .vectors(vectors.path())
        .filter("Vectors/")
        .run()
        .unwrap();
    let [wrong, right] = report.outcomes() else {
        panic!("{report}")
    };
    assert_eq!(wrong.name, "vectors/sample/v/expects-false");
    assert!(matches!(&wrong.verdict, Verdict::Failed(why) if why.contains(r#""value":true"#)));
    assert_eq!(right.verdict, Verdict::Passed);

    let last = service.all_requests().pop().unwrap();
    assert_eq!(
        (last.method.as_str(), last.path.as_str()),
        ("DELETE", "/clients/1")
    );
}

#[test]
fn the_exit_code_is_zero_only_if_something_ran_and_nothing_failed() {
    let (service, vectors) = (
        service_that_always_says_true(),
        vectors_expecting_true_and_false(),
    );
    let runs = [
        ("expects-true", true, "1 passed, 0 failed, 0 skipped"),
        ("expects-", false, "1 passed, 1 failed, 0 skipped"),
        (
            "streaming/updates-and-deletions",
            false,
            "0 passed, 1 failed, 0 skipped",
        ),
        ("hooks/tracking", false, "0 passed, 0 failed, 1 skipped"),
        ("no such test", false, "0 passed, 0 failed, 0 skipped"),
    ];
    for (filter, success, last_line) in runs {
        let arguments = [
            "run",
            "--url",
            &service.url(),
            "--filter",
            filter,
            "--vectors",
        ];
        let output = command()
            .args(arguments)
            .arg(vectors.path())
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert_eq!(
            (output.status.success(), text.lines().last()),
            (success, Some(last_line)),
            "{text}"
        );
    }
}

#[test]
fn a_run_that_cannot_begin_says_why() {
    let service = MockService::start();
    let why = |runner: Runner| runner.run().unwrap_err().to_string();
    assert!(why(Runner::new(service.url())).contains("no test service answers"));

    let folder = TempDir::new().unwrap();
    assert!(why(Runner::new(service.url()).vectors(folder.path())).contains("no .jsonl file"));
    fs::write(folder.path().join("bad.jsonl"), "\n{\"name\": 1}").unwrap();
    let error = why(Runner::new(service.url()).vectors(folder.path()));
    assert!(
        error.contains("bad.jsonl") && error.contains("line 2"),
        "{error}"
    );
}
