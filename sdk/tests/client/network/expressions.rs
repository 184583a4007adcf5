//! Waits written in Jinja syntax.

use std::fs;

use flagkeel::retry::{Backoff, RetryPolicy};
use sdk_test_harness::mock::Fault;

use super::clock::wait_of;
use super::retry::{DEFAULT, Rig, assert_waits};
use super::{error_with, secs};
use crate::child::{is_child, rerun};

const QUOTA: &str = "900 if 'daily quota' in response.error.message | lower";

fn policy(expression: &str) -> RetryPolicy {
    RetryPolicy::new().backoff(Backoff::expression(expression))
}

fn with_body(body: &'static str) -> Fault {
    Fault::status(429).body(body)
}

#[test]
fn text_in_the_body_gives_a_long_wait_and_anything_else_steps_aside() {
    let policy = policy(QUOTA).backoff(Backoff::expression("60").jitter(secs(5)));
    assert_waits(
        &policy,
        with_body(r#"{"error":{"message":"Daily QUOTA spent"}}"#),
        900.0..=900.0,
    );
    for body in [
        r#"{"error":{"message":"busy"}}"#,
        r#"{"error":null}"#,
        "{}",
        "[1]",
        "<html>",
        "",
    ] {
        assert_waits(&policy, with_body(body), 60.0..=70.0);
    }
    assert_waits(&policy, Fault::reset(), 60.0..=70.0);
}

#[test]
fn the_reciprocal_of_a_rate_header_steps_aside_if_it_is_missing_or_zero() {
    let policy = policy("1 / (headers['x-rate'] | float) if headers['x-rate'] | float > 0");
    assert_waits(
        &policy,
        Fault::status(429).header("X-Rate", "0.125"),
        8.0..=8.0,
    );
    for fault in [
        Fault::status(429).header("X-Rate", "0"),
        Fault::status(429),
        Fault::reset(),
    ] {
        assert_waits(
            &policy.clone().backoff(Backoff::constant(secs(60))),
            fault,
            60.0..=60.0,
        );
    }
}

#[test]
fn seconds_are_read_from_the_body_or_else_double_with_the_attempts() {
    let expression =
        r"regex_search(body_text, 'Retry after (\d+) seconds') or min(2 ** attempt_count, 120)";
    let faults = [
        (Fault::reset(), 2.0),
        (with_body(r#"{"message":"Retry after 42 seconds"}"#), 42.0),
        (with_body("Busy. Retry after 7 seconds."), 7.0),
        (with_body("[]"), 16.0),
        (with_body("{}"), 32.0),
        (with_body("{}"), 64.0),
        (with_body("{}"), 120.0),
    ];
    let rig = Rig::new(policy(expression), faults.clone().map(|(fault, _)| fault));
    for (_, seconds) in faults {
        rig.assert_waits(seconds..=seconds);
    }
}

#[test]
fn zero_and_empty_results_step_aside_before_any_jitter() {
    for expression in ["0", "''", "{{ response.wait }}"] {
        for jitter in [secs(0), secs(500)] {
            let policy = RetryPolicy::new().backoff(Backoff::expression(expression).jitter(jitter));
            assert_waits(&policy, with_body(r#"{"wait":0}"#), DEFAULT);
        }
    }
}

#[test]
fn dividing_by_zero_is_shown_and_the_default_is_used() {
    let policy = policy("1 / response.rate").backoff(Backoff::constant(secs(60)));
    let rig = Rig::new(policy, [with_body(r#"{"rate":0}"#)]);
    error_with(&rig.client, "a backoff strategy failed");
    rig.assert_waits(DEFAULT);
}

#[test]
fn a_result_that_is_no_number_is_warned_of_once_and_not_quoted() {
    if !is_child() {
        return rerun(&[]);
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_writer(log.reopen().unwrap())
        .init();
    let faults = ["0", "a secret", "-1"].map(with_body);
    let rig = Rig::new(policy("body_text"), faults);
    for (seconds, warnings) in [(1.0, 0), (2.0, 1), (4.0, 1)] {
        wait_of(&rig.client, 0);
        let text = fs::read_to_string(&log).unwrap();
        assert_eq!(text.matches("steps aside").count(), warnings);
        assert!(!text.contains("a secret"));
        rig.assert_waits(seconds / 2.0..=seconds);
    }
}

#[test]
fn a_reset_time_is_measured_from_the_server_s_clock() {
    let reset = |value| {
        Fault::status(429)
            .header("Date", "Thu, 01 Jan 1970 00:01:00 GMT")
            .header("X-Reset", value)
    };
    let seconds = policy("headers['x-reset'] | int - now()");
    assert_waits(&seconds, reset("660"), 600.0..=600.0);
    assert_waits(&seconds, Fault::status(429), DEFAULT);
    let date = policy("headers['x-reset'] | unix_time - now()");
    for value in ["Thu, 01 Jan 1970 00:11:00 GMT", "1970-01-01T00:11:00Z"] {
        assert_waits(&date, reset(value), 600.0..=600.0);
    }
}

#[test]
fn comparing_something_undefined_takes_the_else_branch() {
    let policy = policy("900 if response.code == 'quota' or status_code < 400 else 60");
    assert_waits(&policy, with_body(r#"{"code":"quota"}"#), 900.0..=900.0);
    assert_waits(&policy, with_body("{}"), 60.0..=60.0);
    assert_waits(&policy, Fault::reset(), 60.0..=60.0);
}

#[test]
fn a_filter_in_a_settings_file_can_have_an_expression() {
    let settings = r#"
        config = { least = 0.5 }
        filters = [{ action = "park", when = "response.load > config.least" }]
    "#;
    let policy: RetryPolicy = toml::from_str(settings).unwrap();
    assert_waits(&policy, with_body(r#"{"load":0.75}"#), 150.0..=300.0);
    for fault in [
        with_body(r#"{"load":0.25}"#),
        with_body("[]"),
        Fault::reset(),
    ] {
        assert_waits(&policy, fault, DEFAULT);
    }
}
