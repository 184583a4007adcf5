//! Filters, strategies and `Retry-After`.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use flagkeel::retry::{Action, Backoff, Filter, RetryPolicy};
use flagkeel::sources::{Polling, Streaming};
use flagkeel::{Client, DataSystem, SourceState, Timers};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};

use super::clock::{Clock, wait_of};
use super::{NEVER, error_with, secs, service};
use crate::support::{builder, number, wait_until};

/// A stream's first wait when no strategy gives one.
pub(super) const DEFAULT: RangeInclusive<f64> = 0.5..=1.0;

/// A client on a stopped clock, whose stream meets faults.
pub(super) struct Rig {
    pub(super) client: Client,
    pub(super) mock: MockService,
    clock: Clock,
}

impl Rig {
    pub(super) fn new(policy: RetryPolicy, faults: impl IntoIterator<Item = Fault>) -> Self {
        let timers = Timers::new().first_result(NEVER).fallback_after(NEVER);
        let stream = Streaming::new().retry(policy);
        Self::with(
            DataSystem::custom().synchronizer(stream).timers(timers),
            faults,
        )
    }

    fn with(data_system: DataSystem, faults: impl IntoIterator<Item = Fault>) -> Self {
        let (mock, clock) = (service(), Clock::stopped());
        for fault in faults {
            mock.fault(Endpoint::Stream, fault.once());
        }
        let client = builder(&mock)
            .data_system(data_system)
            .runtime(clock.runtime());
        Self {
            client: client.start().unwrap(),
            mock,
            clock,
        }
    }

    /// The stream waits for a time within `seconds`, and connects again just then.
    #[track_caller]
    pub(super) fn assert_waits(&self, seconds: RangeInclusive<f64>) {
        let wait = wait_of(&self.client, 0);
        assert!(
            seconds.contains(&wait.as_secs_f64()),
            "{wait:?} is not in {seconds:?}"
        );
        let requests = self.mock.request_count(Endpoint::Stream);
        let margin = Duration::from_millis(2);
        self.clock.advance(wait - margin);
        assert_eq!(wait_of(&self.client, 0), margin);
        assert_eq!(self.mock.request_count(Endpoint::Stream), requests);
        self.clock.pass(margin);
        self.mock.wait_for_requests(Endpoint::Stream, requests + 1);
    }
}

#[track_caller]
pub(super) fn assert_waits(policy: &RetryPolicy, fault: Fault, seconds: RangeInclusive<f64>) {
    Rig::new(policy.clone(), [fault]).assert_waits(seconds);
}

fn told_to_wait(value: &str) -> Fault {
    Fault::status(429).header("Retry-After", value)
}

#[test]
fn a_strategy_steps_aside_for_the_next() {
    let policy = RetryPolicy::new()
        .backoff(Backoff::from_fn(|failure| {
            failure.json()["quota"].as_u64().map(secs)
        }))
        .backoff(Backoff::constant(secs(60)).jitter(secs(5)));
    assert_waits(
        &policy,
        Fault::status(429).body(r#"{"quota":900}"#),
        900.0..=900.0,
    );
    for body in [r#"{"quota":0}"#, "[900]", "<html>"] {
        assert_waits(&policy, Fault::status(429).body(body), 60.0..=70.0);
    }
    assert_waits(&policy, Fault::reset(), 60.0..=70.0);
}

#[test]
fn a_strategy_that_panics_is_shown_and_the_default_is_used() {
    let policy = RetryPolicy::new()
        .backoff(Backoff::from_fn(|_| panic!("a faulty strategy")))
        .backoff(Backoff::constant(secs(60)));
    let rig = Rig::new(policy, [Fault::status(503)]);
    error_with(&rig.client, "a faulty strategy");
    rig.assert_waits(DEFAULT);
}

#[test]
fn retry_after_is_read_as_seconds_or_a_date_and_nonsense_is_ignored() {
    let policy = RetryPolicy::new();
    assert_waits(&policy, told_to_wait("120"), 120.0..=180.0);
    // The server's clock is a day behind ours.
    let then = SystemTime::now() - secs(86_400);
    let dated = told_to_wait(&httpdate::fmt_http_date(then + secs(600)))
        .header("Date", &httpdate::fmt_http_date(then));
    assert_waits(&policy, dated, 600.0..=900.0);
    for nonsense in ["soon", "-5", "0", "Thu, 01 Jan 1970 00:00:00 GMT"] {
        assert_waits(&policy, told_to_wait(nonsense), DEFAULT);
    }
    assert_waits(
        &policy.ignore_retry_after(true),
        told_to_wait("120"),
        DEFAULT,
    );
}

#[test]
fn filters_overrule_the_status_and_add_their_message() {
    let policy = RetryPolicy::new()
        .filter(
            Filter::new(Action::Retry)
                .status([403])
                .body_contains("rate limit"),
        )
        .filter(
            Filter::new(Action::Park)
                .when(|failure| failure.header("X-Down").is_some())
                .message("see the runbook"),
        );
    assert_waits(
        &policy,
        Fault::status(403).body("over the rate limit"),
        DEFAULT,
    );
    assert_waits(&policy, Fault::status(403).body("forbidden"), 150.0..=300.0);

    let rig = Rig::new(policy, [Fault::status(503).header("x-down", "1")]);
    error_with(&rig.client, "HTTP 503 Service Unavailable; see the runbook");
    assert_eq!(
        rig.client.status().synchronizers()[0].state,
        SourceState::Parked
    );
}

#[test]
fn a_directive_outranks_filters() {
    let policy = RetryPolicy::new().filter(Filter::new(Action::Park).status([503]));
    let data_system = DataSystem::default().retry(policy);
    let rig = Rig::with(
        data_system,
        [Fault::status(503).with_fdv1_directive(Some(60))],
    );
    rig.mock.wait_for_requests(Endpoint::Fdv1Poll, 1);
    assert_eq!(rig.client.status().synchronizers()[0].park_count, 0);
}

#[test]
fn failing_over_and_back_never_contacts_a_source_early() {
    let data_system = DataSystem::custom()
        .synchronizer(Streaming::new())
        .synchronizer(Polling::new().interval(NEVER));
    let rig = Rig::with(data_system, [told_to_wait("1800")]);
    let wait = wait_of(&rig.client, 0);
    rig.clock.pass(secs(10));
    wait_until("polling to take over", || number(&rig.client, "limit") == 1);

    // The time to recover passes several times over.
    for _ in 0..5 {
        rig.clock.advance(secs(300));
    }
    assert_eq!(rig.mock.request_count(Endpoint::Stream), 1);
    let left = (wait - secs(1510)).as_secs_f64();
    rig.assert_waits(left - 0.01..=left);
    assert_eq!(
        rig.client.status().synchronizers()[0].state,
        SourceState::Active
    );
}

#[test]
fn an_initializer_s_retry_after_holds_for_the_synchronizer_on_its_url() {
    let (mock, clock) = (service(), Clock::stopped());
    mock.fault(Endpoint::Poll, told_to_wait("600").once());
    let data_system = DataSystem::custom()
        .initializer(Polling::new())
        .synchronizer(Polling::new());
    let client = builder(&mock)
        .data_system(data_system)
        .runtime(clock.runtime())
        .start()
        .unwrap();
    assert!(wait_of(&client, 0) >= secs(600));

    client.retry_now();
    clock.advance(secs(599));
    assert_eq!(mock.request_count(Endpoint::Poll), 1);
    clock.pass(wait_of(&client, 0));
    wait_until("the flags", || number(&client, "limit") == 1);
}
