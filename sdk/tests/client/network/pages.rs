//! The paged source, and pages that shrink.

use std::collections::HashSet;

use flagkeel::retry::{Action, Backoff, Filter, PageReduction, PageReset, RetryPolicy};
use flagkeel::sources::{Page, Paged, Pagination, Paginator, SourceError};
use flagkeel::{Client, DataSystem, SourceState};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use sdk_test_harness::mock::{Changes, Data, Endpoint, Fault, MockService};
use serde_json::json;

use super::clock::{Clock, wait_of};
use super::{INSTANT, error_with, only, paged, quick, secs};
use crate::support::{PATIENCE, builder, number, ready, wait_until};

pub(super) fn key(index: i64) -> String {
    format!("flag-{index:03}")
}

/// As many flags as segments. Each flag gives its own number.
pub(super) fn service(count: i64) -> MockService {
    let add = |data: Data, index| {
        data.value(&key(index), index)
            .segment(&key(index), json!({}))
    };
    MockService::with_data((0..count).fold(Data::new(), add))
}

pub(super) fn by_cursor(mock: &MockService) -> Paged {
    paged(mock, Pagination::cursor("cursor", "/nextCursor"))
}

pub(super) fn by_offset(mock: &MockService) -> Paged {
    paged(mock, Pagination::offset("offset"))
}

fn shrinking(source: Paged, reduction: PageReduction) -> Paged {
    let filter = Filter::new(Action::ReducePageSize).status([502]);
    source
        .retry(RetryPolicy::new().filter(filter))
        .reduction(reduction)
}

/// Loads once, and checks that all `count` flags arrived.
#[track_caller]
pub(super) fn load(mock: &MockService, source: Paged, count: i64) -> Client {
    let client =
        ready(builder(mock).data_system(DataSystem::custom().initializer(source).timers(quick())));
    assert!((0..count).all(|index| number(&client, &key(index)) == index));
    client
}

pub(super) fn queries(mock: &MockService, endpoint: Endpoint) -> Vec<String> {
    mock.requests(endpoint)
        .into_iter()
        .map(|request| request.query)
        .collect()
}

pub(super) fn sizes(mock: &MockService, endpoint: Endpoint) -> Vec<usize> {
    let requests = mock.requests(endpoint).into_iter();
    requests
        .map(|request| request.param("limit").unwrap().parse().unwrap())
        .collect()
}

#[test]
fn a_refused_page_is_asked_again_smaller_with_the_same_cursor() {
    let mock = service(190);
    mock.fault(Endpoint::FlagPages, Fault::none().once());
    mock.fault(Endpoint::FlagPages, Fault::status(502).above_page_size(50));
    let client = load(
        &mock,
        shrinking(by_cursor(&mock), PageReduction::new()),
        190,
    );

    assert_eq!(sizes(&mock, Endpoint::FlagPages), [100, 100, 50, 50]);
    let requests = mock.requests(Endpoint::FlagPages);
    assert!(requests[1].param("cursor").is_some());
    assert_eq!(requests[1].param("cursor"), requests[2].param("cursor"));
    assert!(client.status().last_error().is_none());
}

#[test]
fn a_size_that_is_already_in_the_url_is_replaced() {
    let mock = service(3);
    mock.fault(Endpoint::FlagPages, Fault::status(502).above_page_size(50));
    let url = format!("{}/flags?env=a%20b&limit=100&offset=0", mock.url());
    let source = Paged::new(url, Pagination::offset("offset"))
        .records("/items")
        .page_size_parameter("limit");
    load(&mock, shrinking(source, PageReduction::new()), 3);
    assert_eq!(
        queries(&mock, Endpoint::FlagPages)[1],
        "env=a%20b&offset=0&limit=50"
    );
}

#[test]
fn neither_a_reduced_nor_a_capped_page_ends_offset_paging() {
    for has_total in [true, false] {
        let mock = service(70);
        mock.set_page_totals(has_total);
        mock.set_page_cap(Some(30));
        mock.fault(Endpoint::FlagPages, Fault::status(502).once());
        load(
            &mock,
            shrinking(by_offset(&mock).total("/totalCount"), PageReduction::new()),
            70,
        );

        let mut expected = vec![
            "offset=0&limit=100",
            "offset=0&limit=50",
            "offset=30&limit=50",
            "offset=60&limit=50",
        ];
        expected.extend((!has_total).then_some("offset=70&limit=50"));
        assert_eq!(queries(&mock, Endpoint::FlagPages), expected);
    }
}

#[test]
fn only_the_collection_that_fails_shrinks() {
    let mock = service(120);
    mock.fault(
        Endpoint::SegmentPages,
        Fault::status(502).above_page_size(50),
    );
    let source = by_cursor(&mock).segments_url(format!("{}/segments", mock.url()));
    load(&mock, shrinking(source, PageReduction::new()), 120);
    assert_eq!(sizes(&mock, Endpoint::FlagPages), [100, 100]);
    assert_eq!(sizes(&mock, Endpoint::SegmentPages), [100, 50, 50, 50]);
}

#[test]
fn collections_load_side_by_side_and_commit_together() {
    let mock = service(3);
    mock.fault(Endpoint::FlagPages, Fault::hang().once());
    let source = by_cursor(&mock).segments_url(format!("{}/segments", mock.url()));
    let _hung = only(&mock, source.clone()).start().unwrap();
    mock.wait_for_requests(Endpoint::SegmentPages, 1);
    mock.wait_for_requests(Endpoint::FlagPages, 1);

    mock.fault(Endpoint::SegmentPages, Fault::status(500).delay(INSTANT));
    let client = only(&mock, source).start().unwrap();
    error_with(&client, "loading segments: HTTP 500");
    assert!(!client.status().has_data());
}

#[test]
fn the_reset_policy_says_whether_the_size_comes_back() {
    for (reset, expected) in [
        (PageReset::Never, &[100, 50, 50, 50][..]),
        (PageReset::AfterEachPage, &[100, 50, 100, 50, 100, 50]),
    ] {
        let mock = service(120);
        mock.fault(Endpoint::FlagPages, Fault::status(502).above_page_size(50));
        load(
            &mock,
            shrinking(by_cursor(&mock), PageReduction::new().reset(reset)),
            120,
        );
        assert_eq!(sizes(&mock, Endpoint::FlagPages), expected);
    }
}

#[test]
fn the_floor_and_the_attempt_limit_end_the_load_and_keep_the_old_flags() {
    for (reduction, message) in [
        (
            PageReduction::new().min_page_size(40),
            "size 40: lower `min_page_size`, which is 40",
        ),
        (
            PageReduction::new().max_attempts(2),
            "size 25: raise `max_attempts`, which is 2",
        ),
    ] {
        let mock = service(3);
        let source = shrinking(
            by_cursor(&mock).interval(INSTANT),
            reduction.message("ask ops"),
        );
        let client = ready(only(&mock, source));
        mock.fault(Endpoint::FlagPages, Fault::status(502));
        mock.set_value(&key(2), 7);

        let error = error_with(&client, "paged: loading flags: HTTP 502").to_string();
        assert!(
            error.contains(message) && error.ends_with("; ask ops"),
            "{error}"
        );
        assert_eq!(number(&client, &key(2)), 2);
        assert_eq!(
            client.status().synchronizers()[0].state,
            SourceState::Active
        );

        mock.heal_all();
        wait_until("the update", || number(&client, &key(2)) == 7);
    }
}

#[test]
fn a_reduction_waits_only_for_retry_after() {
    let (mock, clock) = (service(3), Clock::stopped());
    mock.fault(Endpoint::FlagPages, Fault::status(502).once());
    mock.fault(
        Endpoint::FlagPages,
        Fault::status(502).header("Retry-After", "600").once(),
    );
    let source = shrinking(by_cursor(&mock), PageReduction::new());
    let client = only(&mock, source)
        .runtime(clock.runtime())
        .start()
        .unwrap();
    wait_until("the pause", || {
        client.status().synchronizers()[0].next_attempt_in >= Some(secs(600))
    });

    clock.advance(secs(599));
    assert_eq!(sizes(&mock, Endpoint::FlagPages), [100, 50]);
    clock.pass(client.status().synchronizers()[0].next_attempt_in.unwrap());
    wait_until("the flags", || number(&client, &key(2)) == 2);
    assert_eq!(sizes(&mock, Endpoint::FlagPages)[..3], [100, 50, 25]);
}

#[test]
fn a_later_load_replaces_everything() {
    let mock = service(3);
    let client = ready(only(&mock, by_offset(&mock).interval(INSTANT)));
    mock.apply(Changes::new().delete_flag(&key(2)));
    wait_until("the flag to go", || number(&client, &key(2)) == -1);
}

#[test]
fn a_custom_paginator_is_handed_the_size_in_force() {
    struct Windows;

    impl Paginator for Windows {
        fn query(&self, position: Option<&str>, page_size: usize) -> Vec<(String, String)> {
            let offset = position.unwrap_or("0").to_owned();
            vec![
                ("limit".into(), page_size.to_string()),
                ("offset".into(), offset),
            ]
        }

        fn next(&self, page: &Page<'_>) -> Result<Option<String>, SourceError> {
            Ok(page.body["nextCursor"]
                .is_string()
                .then(|| page.records_so_far.to_string()))
        }
    }

    let mock = service(5);
    mock.fault(Endpoint::FlagPages, Fault::status(502).above_page_size(4));
    let source = Paged::new(format!("{}/flags", mock.url()), Pagination::custom(Windows));
    load(
        &mock,
        shrinking(source.records("/items").page_size(8), PageReduction::new()),
        5,
    );
    let expected = ["limit=8&offset=0", "limit=4&offset=0", "limit=4&offset=4"];
    assert_eq!(queries(&mock, Endpoint::FlagPages), expected);
}

#[test]
fn numbered_pages_of_another_format_are_mapped() {
    let mock = MockService::start();
    for body in [
        r#"[{"name":"flag-000","is":0}]"#,
        r#"[{"name":"flag-001","is":1}]"#,
        "[]",
    ] {
        mock.fault(Endpoint::FlagPages, Fault::status(200).body(body).once());
    }
    let source = Paged::new(
        format!("{}/flags", mock.url()),
        Pagination::page_number("page", 1),
    )
    .map_records(|_, record| {
        Ok(json!({"key": record["name"], "offVariation": 0, "variations": [record["is"]]}))
    });
    load(&mock, source, 2);
    assert_eq!(
        queries(&mock, Endpoint::FlagPages),
        ["page=1", "page=2", "page=3"]
    );
}

#[test]
fn under_random_failures_a_load_commits_everything_or_nothing() {
    let mut outcomes = [0, 0];
    for seed in 0..20 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (count, size) = (random.random_range(1..60), random.random_range(1..30));
        let mock = service(count);
        for _ in 0..10 {
            let fault = match random.random_range(0..20) {
                0 => Fault::status(404),
                1..6 => Fault::status(502),
                _ => Fault::none(),
            };
            mock.fault(Endpoint::FlagPages, fault.once());
        }
        let source = if random.random() {
            by_cursor(&mock)
        } else {
            by_offset(&mock)
        };
        let source = shrinking(source.page_size(size), PageReduction::new().max_attempts(3));
        let once = DataSystem::custom().initializer(source).timers(quick());
        let client = builder(&mock).data_system(once).start().unwrap();

        let has_loaded = client.ready_blocking(PATIENCE).is_ok();
        outcomes[usize::from(has_loaded)] += 1;
        let expected = |index| if has_loaded { index } else { -1 };
        assert!(
            (0..count).all(|index| number(&client, &key(index)) == expected(index)),
            "seed {seed}"
        );
        let requests = mock.requests(Endpoint::FlagPages);
        let pages: HashSet<_> = requests
            .iter()
            .map(|request| (request.param("cursor"), request.param("offset")))
            .collect();
        assert!(requests.len() <= pages.len() + 3, "seed {seed}");
    }
    assert!(outcomes[0] > 0 && outcomes[1] > 0, "{outcomes:?}");
}

#[test]
fn a_reduction_is_not_counted_as_an_attempt() {
    let (mock, clock) = (service(3), Clock::stopped());
    mock.fault(Endpoint::FlagPages, Fault::status(502).times(2));
    mock.fault(Endpoint::FlagPages, Fault::status(500));
    let by_attempt = Backoff::from_fn(|failure| Some(secs(100) * failure.attempt_count()));
    let sources = DataSystem::custom()
        .synchronizer(shrinking(by_cursor(&mock), PageReduction::new()))
        .retry(RetryPolicy::new().backoff(by_attempt));
    let client = builder(&mock)
        .data_system(sources)
        .runtime(clock.runtime())
        .start()
        .unwrap();
    error_with(&client, "HTTP 500");
    wait_until("the first wait", || wait_of(&client, 0) == secs(100));
}
