use std::ops::RangeInclusive;
use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, StatusCode};

use super::{Action, Backoff, Doubling, Filter, Jitter, Retrier, RetryPolicy};
use crate::error::{FailedResponse, SourceError};

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
    let parse = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
    pairs.iter().map(parse).collect()
}

pub(super) fn response(status: u16, pairs: &[(&str, &str)], body: &str) -> SourceError {
    SourceError::response(StatusCode::from_u16(status).unwrap(), headers(pairs), body)
}

fn told_to_wait(seconds: &str) -> SourceError {
    response(429, &[("retry-after", seconds)], "")
}

fn retrier(policy: RetryPolicy) -> Retrier {
    policy.check().unwrap();
    let park = Doubling::new(secs(300), secs(3600));
    Retrier::new(policy, Doubling::new(secs(1), secs(30)), park)
}

/// A fleet's waits after `error` lie within `seconds`, and fill it.
#[track_caller]
fn assert_spread(retrier: &Retrier, error: &SourceError, seconds: RangeInclusive<f64>) {
    let mut jitter = Jitter::seeded(1);
    let waits = (0..300).map(|_| retrier.clone().failed(error.clone(), &mut jitter).wait);
    let mut waits: Vec<_> = waits.map(|wait| wait.as_secs_f64()).collect();
    waits.sort_by(f64::total_cmp);
    let (least, most) = (waits[0], waits[299]);
    let is_within = seconds.contains(&least) && seconds.contains(&most);
    let is_filled = most - least >= 0.9 * (seconds.end() - seconds.start());
    assert!(is_within && is_filled, "{least} to {most}");
}

#[test]
fn the_status_decides_where_no_filter_does() {
    let action = |status| retrier(RetryPolicy::new()).action(&response(status, &[], ""));
    assert_eq!(
        [304, 400, 408, 429, 500, 599].map(action),
        [Action::Retry; 6]
    );
    assert_eq!(
        [401, 403, 404, 405, 413, 499].map(action),
        [Action::Park; 6]
    );
}

#[test]
fn the_first_filter_to_match_wins_through_nested_policies() {
    let only = |filter| RetryPolicy::new().filter(filter);
    let policy = only(Filter::new(Action::Park).when(|_| panic!("a faulty predicate")))
        .include(only(
            Filter::new(Action::Retry)
                .status([403])
                .body_contains("rate"),
        ))
        .filter(
            Filter::new(Action::Park)
                .status(403..600)
                .message("call the gateway team"),
        );
    let verdict = |status, body| {
        let error = response(status, &[], body);
        retrier(policy.clone()).failed(error, &mut Jitter::seeded(1))
    };
    assert_eq!(verdict(403, "rate limit").action, Action::Retry);
    assert_eq!(verdict(400, "rate limit").action, Action::Retry);
    assert_eq!(verdict(503, "rate limit").action, Action::Park);
    assert!(
        verdict(403, "")
            .error
            .to_string()
            .ends_with("; call the gateway team")
    );
}

#[test]
fn default_waits_double_to_their_ceilings_and_stay_spread() {
    for (status, first, ceiling) in [(503, 1.0, 30.0), (401, 300.0, 3600.0)] {
        let (mut retrier, error) = (retrier(RetryPolicy::new()), response(status, &[], ""));
        for doublings in 0..70 {
            let wait = f64::min(first * 2_f64.powi(doublings), ceiling);
            assert_spread(&retrier, &error, wait / 2.0..=wait);
            retrier.failed(error.clone(), &mut Jitter::seeded(1));
        }
        retrier.reset();
        assert_spread(&retrier, &error, first / 2.0..=first);
    }
}

#[test]
fn a_strategy_s_wait_keeps_within_the_ceiling_and_the_interval() {
    let chain = |backoff| retrier(RetryPolicy::new().backoff(backoff));
    let error = SourceError::network("down");
    assert_spread(
        &chain(Backoff::constant(secs(60)).jitter(secs(5))),
        &error,
        60.0..=70.0,
    );
    assert_spread(
        &chain(Backoff::constant(secs(0)).jitter(secs(5))),
        &error,
        0.5..=1.0,
    );
    assert_spread(
        &chain(Backoff::constant(Duration::MAX)),
        &error,
        3600.0..=3600.0,
    );
    let boundless = Backoff::constant(secs(60)).jitter(Duration::MAX);
    assert_spread(&chain(boundless), &error, 60.0..=3600.0);
    let polling = chain(Backoff::constant(secs(2))).at_interval(secs(30));
    assert_spread(&polling, &error, 30.0..=30.0);
}

#[test]
fn jitter_only_adds_to_retry_after() {
    let default = retrier(RetryPolicy::new());
    assert_spread(&default, &told_to_wait("100"), 100.0..=150.0);
    assert_spread(&default, &told_to_wait("3600"), 3600.0..=3660.0);
    assert_spread(&default, &told_to_wait("1e300"), 2700.0..=3600.0);
    assert_spread(
        &default.at_interval(secs(30)),
        &told_to_wait("1"),
        30.0..=45.0,
    );
    let deaf = retrier(RetryPolicy::new().ignore_retry_after(true));
    assert_spread(&deaf, &told_to_wait("100"), 0.5..=1.0);
}

#[test]
fn retry_after_is_only_a_floor_on_a_strategy_s_wait() {
    let retrier = retrier(RetryPolicy::new().backoff(Backoff::constant(secs(900))));
    assert_spread(&retrier, &told_to_wait("1"), 900.0..=900.0);
    assert_spread(&retrier, &told_to_wait("1000"), 1000.0..=1500.0);
}

#[test]
fn a_date_counts_from_the_server_s_clock_if_it_gives_one() {
    let asked = |pairs: &[_]| {
        FailedResponse::new(503, headers(pairs), Vec::new(), UNIX_EPOCH + secs(20)).retry_after
    };
    let minute = ("retry-after", "Thu, 01 Jan 1970 00:01:00 GMT");
    assert_eq!(asked(&[minute]), Some(secs(40)));
    assert_eq!(
        asked(&[minute, ("date", "Thu, 01 Jan 1970 00:00:50 GMT")]),
        Some(secs(10))
    );
    assert_eq!(
        asked(&[minute, ("date", "Thu, 01 Jan 1970 00:02:00 GMT")]),
        None
    );
    for nonsense in ["", "soon", "0", "-5", "NaN", "inf", "1e-300"] {
        assert_eq!(asked(&[("retry-after", nonsense)]), None, "{nonsense}");
    }
}
