//! Pages that fail, and cursors that are not where the settings say.

use flagkeel::retry::{Backoff, RetryPolicy};
use flagkeel::sources::{Paged, Pagination};
use flagkeel::{Client, DataSystem, Timers};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use serde_json::json;

use super::clock::{Clock, wait_of};
use super::pages::{by_cursor, by_offset, key, load, queries, service, sizes};
use super::{INSTANT, NEVER, error_with, only, paged, quick, secs};
use crate::support::{PATIENCE, builder, number, ready, wait_until};

#[test]
fn a_page_that_fails_is_asked_for_again_long_before_the_next_load() {
    for fault in [Fault::status(503), Fault::cut(), Fault::garbage()] {
        let mock = service(250);
        mock.fault(Endpoint::FlagPages, Fault::none().times(2));
        mock.fault(Endpoint::FlagPages, fault.times(5));
        let client = ready(only(&mock, by_offset(&mock).interval(NEVER)));
        assert_eq!(number(&client, &key(249)), 249);
        let queries = queries(&mock, Endpoint::FlagPages);
        assert_eq!(queries[2..8], ["offset=200&limit=100"; 6]);
    }
}

#[test]
fn a_page_is_given_up_after_five_more_tries_or_at_once_if_it_is_refused() {
    for (status, requests) in [(503, 6), (401, 1)] {
        let mock = service(3);
        mock.fault(Endpoint::FlagPages, Fault::status(status));
        let once = DataSystem::custom().initializer(by_cursor(&mock));
        let client = builder(&mock).data_system(once.timers(quick()));
        let error = client.start().unwrap().ready_blocking(PATIENCE);
        assert!(error.unwrap_err().to_string().contains(&status.to_string()));
        assert_eq!(mock.request_count(Endpoint::FlagPages), requests);
    }
}

#[test]
fn a_misspelt_cursor_pointer_is_an_error_that_names_it() {
    let setups: [fn(&MockService, Paged) -> Paged; 5] = [
        |_, source| source,
        |_, source| source.total("/totalCount"),
        |mock, source| {
            mock.fault(Endpoint::FlagPages, Fault::status(400).above_page_size(100));
            source
        },
        |mock, source| {
            mock.set_page_cap(Some(100));
            source
        },
        |mock, source| {
            mock.set_page_cap(Some(30));
            source
        },
    ];
    for setup in setups {
        let mock = service(250);
        let source = paged(&mock, Pagination::cursor("cursor", "/nextCursr"));
        let client = only(&mock, setup(&mock, source)).start().unwrap();
        error_with(&client, "/nextCursr");
        assert!(!client.status().has_data());
    }
}

#[test]
fn exactly_one_full_page_loads_from_a_service_that_leaves_the_last_cursor_out() {
    let mock = service(100);
    load(
        &mock,
        paged(&mock, Pagination::cursor("cursor", "/absent")),
        100,
    );
    assert_eq!(sizes(&mock, Endpoint::FlagPages), [100, 101]);
}

#[test]
fn a_right_pointer_passes_every_check() {
    for (count, expected) in [(100, &[100, 101, 99][..]), (7, &[100, 6])] {
        let mock = service(count);
        let record = |n| json!({"key": key(n), "offVariation": 0, "variations": [n]});
        let records: Vec<_> = (0..count).map(record).collect();
        let without_cursor = json!({"items": records, "requestId": "r-1"}).to_string();
        mock.fault(
            Endpoint::FlagPages,
            Fault::status(200).body(without_cursor).once(),
        );
        mock.fault(Endpoint::FlagPages, Fault::status(422).above_page_size(100));
        load(&mock, by_cursor(&mock), count);
        assert_eq!(sizes(&mock, Endpoint::FlagPages), expected);
    }
}

/// A client on a stopped clock, whose second page fails once with the `wait` in its body.
fn second_page_fails(mock: &MockService, clock: &Clock, wait: &'static str) -> Client {
    mock.fault(Endpoint::FlagPages, Fault::none().once());
    mock.fault(Endpoint::FlagPages, Fault::status(503).body(wait).once());
    let as_told = Backoff::from_fn(|failure| failure.json().as_u64().map(secs));
    let source = by_cursor(mock).retry(RetryPolicy::new().backoff(as_told));
    let timers = Timers::new().min_poll_interval(INSTANT);
    let sources = DataSystem::custom()
        .synchronizer(source.interval(INSTANT))
        .timers(timers);
    let client = builder(mock).data_system(sources).runtime(clock.runtime());
    client.start().unwrap()
}

#[test]
fn a_page_waits_as_the_chain_says() {
    for (body, expected) in [("", 0.5..=1.0), ("90", 90.0..=90.0)] {
        let (mock, clock) = (service(150), Clock::stopped());
        let client = second_page_fails(&mock, &clock, body);
        wait_until("the wait", || wait_of(&client, 0) > INSTANT);
        let wait = wait_of(&client, 0);
        assert!(expected.contains(&wait.as_secs_f64()), "{wait:?}");
        clock.advance(wait - INSTANT);
        assert_eq!(mock.request_count(Endpoint::FlagPages), 2);
        clock.pass(INSTANT);
        wait_until("the flags", || number(&client, &key(149)) == 149);
        let queries = queries(&mock, Endpoint::FlagPages);
        assert_eq!(queries[2], queries[1]);
    }
}

#[test]
fn a_long_wait_ends_the_load_and_shows_why() {
    let (mock, clock) = (service(150), Clock::stopped());
    let client = second_page_fails(&mock, &clock, "900");
    error_with(&client, "loading flags: HTTP 503");
    wait_until("the wait", || wait_of(&client, 0) == secs(900));
}

/// A source with neither a total nor a size parameter.
fn without_size(mock: &MockService, next: &str) -> Paged {
    let pagination = Pagination::cursor("cursor", next);
    Paged::new(format!("{}/flags", mock.url()), pagination).records("/items")
}

#[test]
fn a_misspelt_cursor_pointer_is_found_with_no_total_and_no_size_parameter() {
    let mock = service(250);
    let source = without_size(&mock, "/nextCursr");
    let once = DataSystem::custom().initializer(source).timers(quick());
    let client = builder(&mock).data_system(once).start().unwrap();
    let error = client.ready_blocking(PATIENCE).unwrap_err().to_string();
    assert!(
        error.contains("\"/nextCursr\"") && error.contains("\"/nextCursor\""),
        "{error}"
    );
    assert!(!client.status().has_data());
}

#[test]
fn an_only_page_loads_whatever_the_service_makes_of_its_other_members_as_cursors() {
    let record = json!({"key": key(0), "offVariation": 0, "variations": [0]});
    let page =
        json!({"items": [record], "meta": {"cursor": "r-1", "requestId": "r-2"}}).to_string();
    for answer in [
        Fault::status(400),
        Fault::status(429).header("Retry-After", "60"),
        Fault::status(500),
        Fault::status(502),
        Fault::status(503),
        Fault::cut(),
        Fault::hang(),
        Fault::status(200).body(page.clone()),
        Fault::status(200).body(r#"{"items": []}"#),
        Fault::status(200).body(r#"{"error": "no such cursor"}"#),
    ] {
        let mock = service(0);
        mock.fault(
            Endpoint::FlagPages,
            Fault::status(200).body(page.clone()).once(),
        );
        mock.fault(Endpoint::FlagPages, answer);
        load(&mock, without_size(&mock, "/next"), 1);
        assert_eq!(queries(&mock, Endpoint::FlagPages), ["", "cursor=r-1"]);
    }
}

#[test]
fn an_only_page_is_probed_in_one_load_and_not_in_the_next() {
    let record = json!({"key": key(0), "offVariation": 0, "variations": [0]});
    let only_page = json!({"items": [record], "marker": "m"}).to_string();
    let mock = service(0);
    mock.fault(Endpoint::FlagPages, Fault::status(200).body(only_page));
    let _client = ready(only(&mock, without_size(&mock, "/next").interval(INSTANT)));
    mock.wait_for_requests(Endpoint::FlagPages, 5);
    let queries = queries(&mock, Endpoint::FlagPages);
    assert_eq!(queries.iter().filter(|query| !query.is_empty()).count(), 1);
}

#[test]
fn a_probe_that_had_no_answer_is_soon_made_again() {
    let mock = service(250);
    mock.fault(Endpoint::FlagPages, Fault::none().once());
    mock.fault(Endpoint::FlagPages, Fault::status(503).once());
    let source = without_size(&mock, "/nextCursr").interval(INSTANT);
    error_with(&only(&mock, source).start().unwrap(), "/nextCursr");
}

#[test]
fn a_probe_that_was_misled_by_a_change_does_not_fail_later_loads() {
    let page = |records: std::ops::Range<i64>| {
        let record = |n| json!({"key": key(n), "offVariation": 0, "variations": [n]});
        let page = json!({"items": Vec::from_iter(records.map(record)), "marker": "m"});
        Fault::status(200).body(page.to_string())
    };
    let mock = service(0);
    mock.fault(Endpoint::FlagPages, page(0..2).once());
    mock.fault(Endpoint::FlagPages, page(2..3).once());
    mock.fault(Endpoint::FlagPages, page(0..2));
    let source = without_size(&mock, "/next").interval(INSTANT);
    let client = only(&mock, source).start().unwrap();
    wait_until("the flags", || number(&client, &key(1)) == 1);
}
