//! Events through failures, `flush` and `close`.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use flagkeel::retry::{Action, Backoff, Filter, RetryPolicy};
use flagkeel::{Client, ClientBuilder, Context, CustomEvent, DataSystem, Events};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};

use super::clock::Clock;
use super::{INSTANT, NEVER, quick, secs, service};
use crate::support::{PATIENCE, builder, wait_until};

/// Nothing is sent but what a test records and flushes.
fn manual() -> Events {
    Events::new()
        .flush_interval(NEVER)
        .diagnostics(false)
        .omit_anonymous_contexts(true)
}

fn sender(mock: &MockService, events: Events) -> ClientBuilder {
    let no_sources = DataSystem::custom().timers(quick());
    builder(mock)
        .data_system(no_sources)
        .events(events)
        .close_timeout(PATIENCE)
}

fn start(mock: &MockService, events: Events) -> Client {
    sender(mock, events).start().unwrap()
}

fn nobody() -> Context {
    Context::builder("nobody").anonymous(true).build().unwrap()
}

fn track(client: &Client, numbers: Range<u64>) {
    numbers.for_each(|number| client.track(CustomEvent::new("n").data(number), &nobody()));
}

fn evaluate(client: &Client, flags: u64) {
    (0..flags).for_each(|flag| assert!(client.variation(&format!("flag-{flag}"), &nobody(), true)));
}

#[track_caller]
fn assert_arrived(mock: &MockService, numbers: Range<u64>) {
    let events = mock.events_of_kind("custom");
    let arrived: Vec<_> = events
        .iter()
        .map(|event| event["data"].as_u64().unwrap())
        .collect();
    assert_eq!(arrived, Vec::from_iter(numbers));
}

fn evaluations(mock: &MockService) -> u64 {
    let summaries = mock.events_of_kind("summary");
    let flags = summaries
        .iter()
        .flat_map(|summary| summary["features"].as_object().unwrap().values());
    flags
        .map(|flag| flag["counters"][0]["count"].as_u64().unwrap())
        .sum()
}

fn payload_ids(mock: &MockService) -> HashSet<String> {
    let requests = mock.requests(Endpoint::Events);
    requests
        .iter()
        .map(|request| request.payload_id().unwrap().to_owned())
        .collect()
}

#[test]
fn a_batch_that_fails_goes_again_unchanged_until_it_is_taken_once() {
    let mock = service();
    for fault in [400, 408, 429, 500, 503]
        .map(Fault::status)
        .into_iter()
        .chain([Fault::reset(), Fault::lose_response()])
    {
        mock.fault(Endpoint::Events, fault.once());
    }
    let client = start(&mock, manual());
    track(&client, 0..3);
    evaluate(&client, 2);
    client.flush_blocking().unwrap();

    assert_arrived(&mock, 0..3);
    let requests = mock.requests(Endpoint::Events);
    assert_eq!((requests.len(), payload_ids(&mock).len()), (8, 1));
    assert!(
        requests
            .iter()
            .all(|request| request.body == requests[0].body)
    );
    let stats = client.event_stats();
    assert_eq!(
        (
            stats.sent,
            stats.evaluations_sent,
            stats.dropped,
            stats.awaiting_delivery
        ),
        (3, 2, 0, 0)
    );
}

#[test]
fn a_hundred_events_reach_a_sink_that_takes_ten_at_a_time() {
    let mock = service();
    mock.set_events_per_request(Some(10));
    let client = start(&mock, manual());
    track(&client, 0..100);
    evaluate(&client, 5);
    client.flush_blocking().unwrap();
    assert_arrived(&mock, 0..100);
    assert_eq!(evaluations(&mock), 5);
    assert_eq!(
        payload_ids(&mock).len(),
        mock.request_count(Endpoint::Events)
    );
}

#[test]
fn a_summary_splits_by_flag_and_only_what_cannot_shrink_is_dropped() {
    let mock = service();
    let client = start(&mock, manual());
    mock.fault(Endpoint::Events, Fault::status(413).once());
    evaluate(&client, 6);
    client.flush_blocking().unwrap();
    assert_eq!(
        (mock.events_of_kind("summary").len(), evaluations(&mock)),
        (2, 6)
    );

    mock.fault(Endpoint::Events, Fault::status(413).times(2));
    track(&client, 0..2);
    assert_eq!(
        client.flush_blocking().unwrap_err().to_string(),
        "1 event was lost"
    );
    assert_arrived(&mock, 1..2);
    client.flush_blocking().unwrap();
}

#[test]
fn a_batch_refused_twice_is_dropped_but_for_its_summary() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(400).times(2));
    let client = start(&mock, manual());
    track(&client, 0..3);
    evaluate(&client, 2);
    let error = client.flush_blocking().unwrap_err();
    assert_eq!((error.dropped(), error.is_pending()), (3, false));
    assert_eq!((mock.event_count(), evaluations(&mock)), (1, 2));
}

#[test]
fn a_batch_that_failed_five_times_lets_newer_ones_pass() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(500).times(5));
    let stepwise = RetryPolicy::new().backoff(Backoff::constant(secs(600)));
    let client = start(&mock, manual().retry(stepwise));
    track(&client, 1..2);
    for _ in 0..5 {
        client.retry_now();
        assert!(client.flush_blocking().unwrap_err().is_pending());
    }
    track(&client, 0..1);
    assert!(client.flush_blocking().is_err());
    client.retry_now();
    client.flush_blocking().unwrap();
    assert_arrived(&mock, 0..2);
}

#[test]
fn an_unexpected_status_parks_delivery_and_it_comes_back() {
    let (mock, clock) = (service(), Clock::stopped());
    mock.fault(Endpoint::Events, Fault::status(401).once());
    let client = sender(&mock, manual())
        .runtime(clock.runtime())
        .start()
        .unwrap();
    track(&client, 0..3);
    let error = client.flush_blocking().unwrap_err();
    assert!(
        error.is_pending() && error.to_string().contains("HTTP 401"),
        "{error}"
    );
    let stats = client.event_stats();
    assert_eq!((stats.is_parked, stats.awaiting_delivery), (true, 3));

    clock.advance(secs(149));
    assert_eq!(mock.request_count(Endpoint::Events), 1);
    clock.pass(secs(151));
    wait_until("the events", || client.event_stats().sent == 3);
    assert!(!client.event_stats().is_parked);
}

#[test]
fn a_flush_straight_after_a_new_key_waits_for_the_new_attempt() {
    let mock = service();
    let client = start(&mock, manual());
    for round in 0..20 {
        let key = format!("key-{round}");
        mock.set_key(Some(&key));
        track(&client, round..round + 1);
        assert!(client.flush_blocking().is_err());
        client.set_sdk_key(key).unwrap();
        client.flush_blocking().unwrap();
    }
    assert_arrived(&mock, 0..20);
}

#[test]
fn delivery_has_its_own_filters() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(403).once());
    mock.fault(Endpoint::Events, Fault::status(502).once());
    let policy = RetryPolicy::new()
        .filter(Filter::new(Action::Retry).status([403]))
        .filter(Filter::new(Action::ReducePageSize).status([502]));
    let client = start(&mock, manual().retry(policy));
    track(&client, 0..4);
    client.flush_blocking().unwrap();
    assert_arrived(&mock, 0..4);
    assert_eq!(mock.request_count(Endpoint::Events), 4);
}

#[test]
fn an_outage_costs_the_events_beyond_the_capacity_and_no_count() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(503));
    let client = start(&mock, manual().capacity(10).flush_interval(INSTANT));
    for round in 0..8 {
        track(&client, round * 2..round * 2 + 2);
        evaluate(&client, 3);
        let requests = mock.request_count(Endpoint::Events);
        mock.wait_for_requests(Endpoint::Events, requests + 7);
    }
    mock.heal_all();
    let error = client.flush_blocking().unwrap_err();
    let stats = client.event_stats();
    assert!(
        stats.sent >= 10 && stats.dropped > 0 && !error.is_pending(),
        "{stats:?}"
    );
    assert_eq!(
        (stats.sent + stats.dropped, error.dropped()),
        (16, stats.dropped)
    );
    assert_eq!(mock.events_of_kind("custom").len() as u64, stats.sent);
    assert_eq!(evaluations(&mock), 24);
}

#[test]
fn close_delivers_the_rest_and_then_records_nothing() {
    let mock = service();
    mock.set_events_per_request(Some(2));
    let client = start(&mock, manual());
    client.flush_blocking().unwrap();
    assert_eq!(mock.request_count(Endpoint::Events), 0);

    track(&client, 0..5);
    client.close_blocking().unwrap();
    track(&client, 5..6);
    client.flush_blocking().unwrap();
    client.close_blocking().unwrap();
    assert_arrived(&mock, 0..5);
}

#[test]
fn close_makes_one_last_attempt_unless_the_server_gave_the_wait() {
    for (fault, requests, lost) in [
        (Fault::status(401).once(), 3, 0),
        (Fault::status(401), 2, 4),
        (Fault::status(429).header("Retry-After", "600").once(), 1, 4),
    ] {
        let mock = service();
        mock.fault(Endpoint::Events, fault);
        let client = start(&mock, manual());
        track(&client, 0..3);
        assert!(client.flush_blocking().unwrap_err().is_pending());
        track(&client, 3..4);

        assert_eq!(
            client
                .close_blocking()
                .map_or_else(|error| error.dropped(), |()| 0),
            lost
        );
        assert_eq!(mock.request_count(Endpoint::Events), requests);
        assert_eq!(mock.event_count() as u64, 4 - lost);
    }
}

#[test]
fn close_sits_out_a_short_retry_after() {
    let mock = service();
    mock.fault(
        Endpoint::Events,
        Fault::status(429).header("Retry-After", "0.05").once(),
    );
    let client = start(&mock, manual());
    track(&client, 0..3);
    client.close_blocking().unwrap();
    let requests = mock.requests(Endpoint::Events);
    assert!(requests[1].time - requests[0].time >= Duration::from_millis(50));
}

#[test]
fn flush_and_close_are_bounded_when_the_service_hangs() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::hang());
    let client = sender(&mock, manual())
        .close_timeout(10 * INSTANT)
        .start()
        .unwrap();
    track(&client, 0..3);
    let began = Instant::now();
    assert!(client.flush_blocking().unwrap_err().is_pending());
    mock.wait_for_requests(Endpoint::Events, 1);
    assert!(client.close_blocking().is_err());
    assert!(began.elapsed() < PATIENCE / 2);
    wait_until("the loss to be counted", || {
        client.event_stats().dropped == 3
    });
    mock.wait_until("the socket to close", || mock.open_connections() == 0);
}

#[test]
fn dropping_the_last_handle_still_sends_the_events() {
    let mock = service();
    track(&start(&mock, manual()), 0..3);
    mock.wait_for_events(3);
    assert_arrived(&mock, 0..3);
}
