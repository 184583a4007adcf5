//! The metrics, through a real exporter.

use std::collections::BTreeMap;

use flagkeel::stores::{BigSegments, PersistentStore};
use flagkeel::telemetry::{record_metrics, record_read_metrics};
use flagkeel::{Client, Events, State};
use metrics_exporter_prometheus::PrometheusBuilder;
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use serde_json::json;

use crate::fixed_store::FixedStore;
use crate::support::{builder, number, ready, user, wait_until};

type Page = BTreeMap<String, f64>;

fn scrape(record: impl FnOnce()) -> Page {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, record);
    let page = recorder.handle().render();
    let lines = page
        .lines()
        .filter_map(|line| line.strip_prefix("flagkeel_"));
    let samples = lines.map(|line| line.rsplit_once(' ').unwrap());
    Page::from_iter(samples.map(|(series, value)| (series.into(), value.parse().unwrap())))
}

#[track_caller]
fn assert_has(page: &Page, samples: &[(&str, u64)]) {
    for (series, value) in samples {
        assert_eq!(
            page.get(*series),
            Some(&(*value as f64)),
            "{series} in {page:#?}"
        );
    }
}

#[test]
fn the_metrics_show_a_parked_source_and_the_events_sent_and_dropped() {
    let mock = MockService::with_data(Data::new().value("banner", "blue"));
    mock.fault(Endpoint::Stream, Fault::status(401));
    let client = ready(builder(&mock).events(Events::new().capacity(2)));
    (0..3).for_each(|_| client.identify(&user()));
    assert_eq!(client.flush_blocking().unwrap_err().dropped(), 1);
    mock.wait_for_requests(Endpoint::Poll, 2);
    wait_until("polling to deliver", || {
        client.status().state() == State::Valid
    });

    let page = scrape(|| record_metrics(&client, &[("env", "test")]));
    let samples = [
        (r#"has_data{env="test"}"#, 1),
        (r#"state{env="test",state="valid"}"#, 1),
        (r#"state{env="test",state="interrupted"}"#, 0),
        (r#"source_parked{env="test",source="streaming"}"#, 1),
        (r#"source_parks{env="test",source="streaming"}"#, 1),
        (r#"source_active{env="test",source="polling"}"#, 1),
        (r#"source_failures_total{env="test",source="streaming"}"#, 1),
        (r#"source_failures_total{env="test",source="polling"}"#, 0),
        (r#"events_sent_total{env="test"}"#, 2),
        (r#"events_dropped_total{env="test"}"#, 1),
    ];
    assert_has(&page, &samples);
    let stale = f64::MIN_POSITIVE..=client.status().stale_for().as_secs_f64();
    assert!(stale.contains(&page[r#"stale_seconds{env="test"}"#]));
}

/// A client whose stores have failed.
fn troubled(mock: &MockService) -> Client {
    let store = FixedStore::default();
    store.set_down(true);
    let builder = builder(mock).big_segments(BigSegments::new(store.clone()));
    let client = ready(builder.store(PersistentStore::read_write(store)));
    wait_until("a write", || {
        client.status().store().unwrap().writes_failing
    });
    wait_until("a poll", || {
        scrape(|| record_metrics(&client, &[])).contains_key("big_segments_available")
    });
    client
}

#[test]
fn the_metrics_show_defaults_overrides_stores_and_the_fingerprint() {
    let mock = MockService::with_data(Data::new().value("banner", "blue").value("limit", 1));
    let client = troubled(&mock);
    client.set_override("limit", 2);
    let values = ["banner", "banner", "typo", "limit"].map(|key| number(&client, key));
    assert_eq!(values, [-1, -1, -1, 2]);

    let fingerprint = client.status().fingerprint().unwrap();
    let samples = [
        (
            "fingerprint",
            u64::from_str_radix(&fingerprint[..12], 16).unwrap(),
        ),
        ("flags", 2),
        ("overrides", 1),
        (r#"default_reads_total{error="wrong_type"}"#, 2),
        (r#"default_reads_total{error="flag_not_found"}"#, 1),
        (r#"default_reads_total{error="malformed_flag"}"#, 0),
        (r#"store_failing{operation="read"}"#, 0),
        (r#"store_failing{operation="write"}"#, 1),
        ("big_segments_available", 0),
    ];
    assert_has(&scrape(|| record_metrics(&client, &[])), &samples);
}

#[test]
fn the_alert_rules_use_only_figures_that_exist_and_the_manual_lists_them_all() {
    let mock = MockService::start();
    let client = troubled(&mock);
    let page = scrape(|| record_metrics(&client, &[]));
    let exported = Vec::from_iter(page.keys().map(|series| series.split('{').next().unwrap()));
    let names_in = |text: &'static str| {
        let is_end = |c: char| !c.is_ascii_lowercase() && c != '_';
        let names = text.split("flagkeel_").skip(1);
        Vec::from_iter(names.map(move |rest| rest.split(is_end).next().unwrap()))
    };
    let used = names_in(include_str!("../../../examples/prometheus/alerts.yml"));
    assert!(
        !used.is_empty() && used.iter().all(|name| exported.contains(name)),
        "{used:?}"
    );
    let listed = names_in(include_str!("../../../docs/operations.md"));
    assert!(
        exported.iter().all(|name| listed.contains(name)),
        "{exported:?}"
    );
}

#[test]
fn reads_are_counted_by_flag_and_variation_across_versions_and_an_outage_of_events() {
    let mock = MockService::with_data(Data::new().value("limit", 1).value("banner", "blue"));
    mock.fault(Endpoint::Events, Fault::status(401));
    let events = Events::new().flush_interval(std::time::Duration::from_millis(20));
    let client = ready(builder(&mock).events(events));
    for (value, total) in [(1, 1.0), (2, 2.0), (3, 3.0)] {
        let values = ["limit", "banner", "typo"].map(|key| number(&client, key));
        assert_eq!(values, [value, -1, -1]);
        let expected = json!({
            r#"reads_total{flag="limit",variation="0"}"#: total,
            r#"reads_total{flag="banner",variation="default"}"#: total,
            r#"reads_total{flag="(other)",variation="(other)"}"#: total,
        });
        wait_until("the totals", || {
            json!(scrape(|| record_read_metrics(&client, &[]))) == expected
        });
        let before = client.status().fingerprint();
        mock.set_value("limit", value + 1);
        wait_until("the change", || client.status().fingerprint() != before);
    }
}

#[test]
fn reads_of_any_number_of_flags_make_a_bounded_number_of_series_and_are_all_counted() {
    let keys = Vec::from_iter((0..2100).map(|n| n.to_string()));
    let mock = MockService::with_data(
        keys.iter()
            .fold(Data::new(), |data, key| data.value(key, 1)),
    );
    let client = ready(builder(&mock).events(Events::new()));
    for _ in 0..2 {
        keys.iter()
            .for_each(|key| assert_eq!(number(&client, key), 1));
        client.flush_blocking().unwrap();
    }
    let page = scrape(|| record_read_metrics(&client, &[]));
    assert_eq!((page.len(), page.values().sum()), (2001, 4200.0));
    assert_has(
        &page,
        &[(r#"reads_total{flag="(other)",variation="(other)"}"#, 200)],
    );
}
