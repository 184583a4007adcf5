//! Each example, run as a user runs it.

#[cfg(unix)]
mod service;

use std::process::{Command, Output};

#[track_caller]
fn assert_prints_in_order(output: &Output, parts: &[&str]) {
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{text}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let mut rest = &*text;
    for part in parts {
        rest = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("{part:?} is missing from\n{text}"))
            .1;
    }
}

fn run(program: &str) -> Output {
    Command::new(program).output().unwrap()
}

fn tour_over(name: &str, text: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    Command::new(env!("CARGO_BIN_EXE_tour"))
        .arg("--flags")
        .arg(folder.path().join(name))
        .output()
        .unwrap()
}

#[test]
fn the_tour_runs_over_a_flag_file() {
    let steps = [
        "has 4 flags",
        "= green",
        "HTTP 401",
        "streaming is parked",
        "polling is active",
        "= amber",
        "streaming is unparked",
        "valid: streaming is active",
        "fdv1-polling is active",
        "= white",
        "valid: streaming is active",
        "= gold",
        "off",
    ];
    assert_prints_in_order(
        &tour_over("flags.yml", "flagValues: {a: 1, b: 2, c: 3}"),
        &steps,
    );
}

#[test]
fn the_tour_fails_on_a_bad_flag_file_and_says_why() {
    let output = tour_over("flags.json", r#"{"flagz": {}}"#);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && error.contains("flags.json") && error.contains("flagz"),
        "{error}"
    );
}

#[test]
fn the_custom_source_delivers_and_is_failed_over_from() {
    let output = run(env!("CARGO_BIN_EXE_custom-source"));
    assert_prints_in_order(
        &output,
        &["is 20", "is 30", "bus: the topic was deleted", "is 40"],
    );
}

#[test]
fn the_job_fetches_only_when_its_flags_are_too_old() {
    let steps = [
        "100 (requests so far: 1)",
        "100 (requests so far: 1)",
        "500 (requests so far: 2)",
        "3 evaluations",
    ];
    assert_prints_in_order(&run(env!("CARGO_BIN_EXE_job")), &steps);
}

#[test]
fn the_pages_shrink_until_they_arrive() {
    let steps = [
        "502  /flags?limit=100",
        "502  /flags?limit=50",
        "200  /flags?limit=25",
        "all 100 flags",
    ];
    assert_prints_in_order(&run(env!("CARGO_BIN_EXE_paged")), &steps);
}
