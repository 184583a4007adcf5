use std::ops::Range;
use std::time::Duration;

use http::HeaderMap;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::cursor_check::{CursorCheck, PageOutline, Probe, probes};
use super::walk::{Walk, Walked};
use super::{Paged, Pagination};
use crate::retry::{PageReduction, PageReset};
use crate::sources::protocol_fixtures::seeded;
use crate::sources::{ChangeSet, ItemKind, SourceError};

fn paged(pagination: Pagination) -> Paged {
    Paged::new("http://127.0.0.1/flags", pagination)
        .records("/items")
        .total("/total")
        .page_size_parameter("limit")
}

fn by_cursor() -> Paged {
    paged(Pagination::cursor("from", "/next"))
}

fn by_offset() -> Paged {
    paged(Pagination::offset("from"))
}

fn records(keys: Range<usize>) -> Value {
    keys.map(|key| json!({"key": key.to_string()})).collect()
}

/// Walks a service, which gets the position and size and gives `None` for "too large".
fn load(
    source: Paged,
    mut service: impl FnMut(usize, usize) -> Option<Value>,
) -> Result<ChangeSet, SourceError> {
    let layout = source.into_layout();
    let mut walk = Walk::new(&layout, ItemKind::Flag);
    let mut ask = |query: Vec<(String, String)>| {
        let number = |wanted| {
            let found = query.iter().find(|(name, _)| name == wanted);
            found.map_or(0, |(_, value)| value.parse().unwrap())
        };
        service(number("from"), number("limit"))
    };
    loop {
        match ask(walk.query()) {
            None => walk.reduce(SourceError::network("too large"))?,
            Some(body) => match walk.accept(&body.into(), &HeaderMap::new())? {
                Walked::Partway(rest) => walk = rest,
                Walked::Done(items) => return Ok(items),
                Walked::InDoubt(walk, probes) => {
                    let mut judge = |probe| {
                        walk.judge(probe, &ask(walk.probe_query(probe))?)
                            .break_value()
                    };
                    return match probes.iter().find_map(&mut judge).flatten() {
                        Some(mistake) => Err(SourceError::invalid_data(mistake)),
                        None => Ok(walk.into_items()),
                    };
                }
            },
        }
    }
}

#[test]
fn an_inconsistent_load_is_void() {
    let page = |keys, total: Value| json!({"items": records(keys), "total": total});
    let next = |cursor: Value| json!({"items": [], "next": cursor});
    for (source, pages, cause) in [
        (
            by_offset(),
            vec![page(0..2, json!(4)), page(2..4, json!(5))],
            "changed from 4 to 5",
        ),
        (
            by_offset(),
            vec![page(0..2, json!(4)), page(1..3, json!(4))],
            "\"1\" came twice",
        ),
        (
            by_offset(),
            vec![page(0..2, json!(4)), page(0..0, json!(4))],
            "2 records arrived",
        ),
        (by_offset(), vec![page(0..2, json!(1))], "the total is 1"),
        (by_offset(), vec![page(0..2, json!(-1))], "not a count"),
        (by_offset(), vec![json!({"data": []})], "`records`"),
        (by_offset(), vec![json!({"items": [7]})], "no `key`"),
        (
            by_cursor(),
            vec![page(0..2, json!(4))],
            "no cursor at \"/next\"",
        ),
        (
            by_cursor(),
            vec![next(json!(1)), page(0..2, json!(4))],
            "2 records arrived",
        ),
        (
            by_cursor(),
            vec![next(json!(1)), next(json!(2)), next(json!("1"))],
            "cursor came twice",
        ),
        (
            by_cursor(),
            vec![next(json!({}))],
            "neither text nor a number",
        ),
    ] {
        let mut pages = pages.into_iter();
        let error = load(source, |_, _| Some(pages.next().unwrap())).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_misspelt_pointer_to_a_number_is_found_though_the_service_caps_its_pages() {
    let error = load(by_cursor(), |from, _| {
        let meta = json!({"a": "0", "b": "0", "c": "0", "count": 2, "nextId": from + 2});
        Some(json!({"items": records(from..from + 2), "meta": meta}))
    });
    let error = error.unwrap_err().to_string();
    assert!(
        error.contains(r#"at "/meta/nextId" and not at "/next""#),
        "{error}"
    );
}

#[test]
fn only_members_named_like_the_pointer_or_a_cursor_are_sent_and_the_nearest_first() {
    let crowd = json!({"after": "a", "cursor": "b", "next": "c", "page": 1, "zeiger": "near"});
    for (pointer, body, expected) in [
        ("/ofset", json!({"offset": 3, "count": 9}), &["3"][..]),
        ("/next", json!({"marker": 3}), &["3"]),
        ("/page", json!({"paging": {"page": 2}}), &["2"]),
        (
            "/markr",
            json!({"marker": "m", "lastModified": "x", "lastSync": "y", "nextRefresh": "z"}),
            &["m"],
        ),
        ("/blatt/zeigr", json!({"blatt": {"Zeiger": "z"}}), &["z"]),
        ("/x/y/zeigr", crowd, &["near", "a", "b"]),
        (
            "/next",
            json!({"requestId": "r", "auth": {"refresh_token": "s"}, "token": "s"}),
            &[],
        ),
        ("/paging/token", json!({"auth": {"token": "s"}}), &[]),
        ("/next", json!({"text": "s"}), &[]),
        ("/next_token", json!({"data": {"new_token": "s"}}), &[]),
        ("/c", json!({"starting_after": "a"}), &["a"]),
        ("/c", json!({"result": {"nextKey": "k"}}), &["k"]),
    ] {
        let sent = probes(&body, pointer, 3, None)
            .into_iter()
            .map(|probe| match probe {
                Probe::Member { cursor, .. } => cursor,
                Probe::Size(_) => panic!("there is no size to change"),
            });
        assert_eq!(Vec::from_iter(sent), expected, "{pointer} in {body}");
    }
}

#[test]
fn a_check_holds_until_the_page_changes_and_for_an_hour_if_it_was_answered() {
    let outline = |records, body| PageOutline::new(records, &probes(&body, "/nxt", records, None));
    let now = Instant::now();
    for (unanswered, records, body, seconds, holds) in [
        (0, 3, json!({"page": 2}), 3599, true),
        (0, 3, json!({"page": 1}), 3600, false),
        (0, 4, json!({"page": 1}), 0, false),
        (0, 3, json!({"page": 1, "next": "c"}), 0, false),
        (1, 3, json!({"page": 1}), 1, false),
        (3, 3, json!({"page": 1}), 3, true),
    ] {
        let check = CursorCheck {
            page: outline(3, json!({"page": 1})),
            made_at: now,
            unanswered,
        };
        let later = now + Duration::from_secs(seconds);
        assert_eq!(check.holds_for(&outline(records, body), later), holds);
    }
}

#[test]
fn pages_without_end_are_refused() {
    let mut requests = 0;
    let error = load(by_cursor(), |from, _| {
        requests += 1;
        Some(json!({"items": [], "next": from + 1}))
    });
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("more than 100000 pages")
    );
    assert_eq!(requests, 100_000);
}

#[test]
fn every_reduction_makes_the_size_smaller() {
    let sizes = |reduction: PageReduction| {
        let mut sizes = Vec::new();
        load(by_offset().page_size(10).reduction(reduction), |_, size| {
            sizes.push(size);
            None
        })
        .unwrap_err();
        sizes
    };
    assert_eq!(sizes(PageReduction::new()), [10, 5, 2, 1]);
    assert_eq!(
        sizes(PageReduction::new().factor(1.001)),
        [10, 9, 8, 7, 6, 5]
    );
    assert_eq!(
        sizes(PageReduction::new().factor(f64::INFINITY).min_page_size(3)),
        [10, 3]
    );
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_load_has_every_record_once_or_fails_within_its_requests(
        (count, size, cap) in (0..120_usize, 1..50_usize, 1..60_usize),
        (uses_cursor, has_total, resets) in any::<(bool, bool, bool)>(),
        (factor, attempts) in (1.01..5.0, 1..8_u32),
        failures in vec(prop::bool::weighted(0.25), 0..20),
    ) {
        let reset = if resets { PageReset::AfterEachPage } else { PageReset::Never };
        let reduction = PageReduction::new().factor(factor).max_attempts(attempts).reset(reset);
        let source = if uses_cursor { by_cursor() } else { by_offset() };
        let (mut pages, mut refused, mut last_size) = (0, 0, 0);
        let result = load(source.page_size(size).reduction(reduction), |from, size| {
            last_size = size;
            if failures.get((pages + refused) as usize) == Some(&true) {
                refused += 1;
                return None;
            }
            pages += 1;
            let end = count.min(from + size.min(cap));
            let (next, total) = ((end < count).then_some(end), has_total.then_some(count));
            Some(json!({"items": records(from..end), "next": next, "total": total}))
        });
        match result {
            Ok(items) => {
                let keys = items.changes.into_iter().map(|change| change.key);
                prop_assert!(keys.eq((0..count).map(|key| key.to_string())));
                prop_assert!(refused <= attempts);
            }
            // The page that ends the load is its last, and is not a reduction.
            Err(_) => prop_assert!(refused == attempts + 1 || (last_size == 1 && refused <= attempts)),
        }
    }
}
