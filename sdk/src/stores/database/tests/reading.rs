//! What readers make of a store.

use std::time::Duration;

use super::Health;
use super::processes::{CACHE_TIME, Group, ServiceState, constant, has_gate, pass, salted};
use crate::dataset::Cached;
use crate::model::ItemKind;

const CACHE_TIMES: [Duration; 2] = [Duration::ZERO, CACHE_TIME];

#[tokio::test(start_paused = true)]
async fn after_an_eviction_a_warm_reader_keeps_its_answers_and_a_cold_one_fails() {
    let service_state = ServiceState::with_limit(1, 1);
    for lost in [ItemKind::Segment, ItemKind::Flag] {
        for (cache_time, has_record) in CACHE_TIMES.map(|it| [(it, true), (it, false)]).concat() {
            let group = Group::new();
            match has_record {
                true => drop(group.writer(&service_state).await),
                false => group.store.tables().fill(service_state.foreign_texts()),
            }
            let warm = group.reader(cache_time).await;
            assert!(warm.has_gate().await);

            group.store.tables().evict(lost);
            for _ in 0..40 {
                pass(1.0).await;
                assert!(warm.has_gate().await);
            }
            assert_eq!(warm.take_failures().len(), 1);
            assert!(warm.is_failing() && warm.stale_for().as_secs() >= 20);
            let cold = group.reader(cache_time).await;
            assert!(!cold.has_gate().await);
            // With no record, a store that has no flags may be meant to have none.
            assert_eq!(cold.is_failing(), has_record || lost == ItemKind::Segment);

            let _writer = group.writer(&service_state).await;
            pass(16.0).await;
            assert!(cold.has_gate().await && !cold.is_failing());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_kill_switch_still_arrives_while_segments_are_lost() {
    let (group, service_state) = (Group::new(), ServiceState::with_limit(1, 1));
    group.store.tables().fill(service_state.foreign_texts());
    group.store.tables().evict(ItemKind::Segment);
    let reader = group.reader(CACHE_TIME).await;
    assert!(!reader.has_gate().await);
    group.put("limit", &constant(2, 0));
    reader.store.take_usage();
    pass(16.0).await;
    assert_eq!(reader.value("limit").await, Some(0));
    let size: usize = service_state
        .foreign_texts()
        .map(|(_, json)| json.len())
        .sum();
    assert!(reader.store.take_usage().bytes <= 2 * size);
}

#[tokio::test(start_paused = true)]
async fn a_kill_switch_from_between_two_evictions_is_kept() {
    let (group, service_state) = (Group::new(), ServiceState::with_limit(1, 1));
    group.store.tables().fill(service_state.foreign_texts());
    let reader = group.reader(CACHE_TIME).await;
    group.store.tables().evict(ItemKind::Flag);
    pass(40.0).await;
    group.put("limit", &constant(2, 0));
    pass(40.0).await;
    assert_eq!(reader.value("limit").await, Some(0));
    group.store.tables().evict(ItemKind::Flag);
    pass(40.0).await;
    assert_eq!(reader.value("limit").await, Some(0));
}

#[tokio::test(start_paused = true)]
async fn a_store_that_has_lost_its_mark_too_lets_nobody_in() {
    let (group, service_state) = (Group::new(), ServiceState::with_limit(1, 1));
    group.store.tables().fill(service_state.foreign_texts());
    group.store.tables().evict(ItemKind::Segment);
    group.store.tables().is_initialized = false;
    let reader = group.reader(CACHE_TIME).await;
    assert!(!reader.has_gate().await && reader.is_failing());
}

#[tokio::test(start_paused = true)]
async fn one_write_after_an_eviction_is_no_refill() {
    for lost in [ItemKind::Segment, ItemKind::Flag] {
        let (group, service_state) = (Group::new(), ServiceState::with_limit(1, 1));
        group.store.tables().fill(service_state.foreign_texts());
        let reader = group.reader(Duration::ZERO).await;
        assert!(has_gate(&*reader.find().await));
        group.store.tables().evict(lost);
        let other = (lost, "other".to_owned());
        group.store.tables().items.insert(other, "{}".into());
        for _ in 0..5 {
            pass(1.0).await;
            assert!(has_gate(&*reader.find().await) && reader.is_failing());
        }
        group.store.tables().fill(service_state.foreign_texts());
        pass(1.0).await;
        assert!(!reader.is_failing());
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_ends_halfway_leaves_stale_flags() {
    for group in [Group::new(), Group::with_redis()] {
        let mut writer = group.writer(&ServiceState::with_limit(1, 1)).await;
        let warm = group.reader(CACHE_TIME).await;
        writer.hear_at_once(&ServiceState::with_limit(2, 0));
        while group.stored("limit") != Some(0) {
            pass(0.0001).await;
        }
        drop(writer);
        let cold = group.reader(CACHE_TIME).await;
        pass(60.0).await;
        for reader in [warm, cold] {
            assert_eq!(reader.value("limit").await, Some(0));
            assert!((60..63).contains(&reader.stale_for().as_secs()));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_the_writer_lacks_too_is_no_loss() {
    let (group, mut service_state) = (Group::new(), ServiceState::with_limit(1, 1));
    service_state
        .0
        .retain(|(kind, _), _| *kind == ItemKind::Flag);
    drop(group.writer(&service_state).await);
    let reader = group.reader(Duration::ZERO).await;
    pass(60.0).await;
    assert!(reader.find().await.find_flag("gate").is_some());
    assert!(!reader.is_failing());
}

#[tokio::test(start_paused = true)]
async fn staleness_counts_from_the_writers_last_confirmation() {
    let group = Group::new();
    let writer = group.writer(&ServiceState::with_limit(1, 1)).await;
    let reader = group.reader(CACHE_TIME).await;
    for _ in 0..100 {
        pass(1.0).await;
        assert!(reader.stale_for() < CACHE_TIME);
    }
    // The stream turns out to have been dead for a minute.
    writer.lose_stream(Duration::from_secs(60));
    pass(20.0).await;
    assert_eq!(reader.stale_for().as_secs_f64().round(), 80.0);
    drop(writer);
    pass(100.0).await;
    for reader in [reader, group.reader(CACHE_TIME).await] {
        assert_eq!(reader.value("limit").await, Some(1));
        assert!((180..182).contains(&reader.stale_for().as_secs()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_reader_makes_one_small_request_and_a_change_costs_what_it_changes() {
    let (group, service_state) = (Group::new(), ServiceState::with_limit(1, 1).padded(2_000));
    let mut writer = group.writer(&service_state).await;
    let reader = group.reader(CACHE_TIME).await;
    let read_for_a_minute = async || {
        reader.store.take_usage();
        for n in 0..60 {
            reader.find().await;
            reader.value(&format!("pad-{n}")).await.unwrap();
            pass(1.0).await;
        }
        reader.store.take_usage()
    };
    let idle = read_for_a_minute().await;
    assert!(idle.requests <= 5 && idle.bytes < 2_000, "{idle:?}");

    writer
        .hear(&service_state.with("limit", constant(2, 0)))
        .await;
    let changed = read_for_a_minute().await;
    assert!(
        changed.requests <= 7 && changed.bytes < 3_000,
        "{changed:?}"
    );
    assert_eq!(reader.value("limit").await, Some(0));
}

#[tokio::test(start_paused = true)]
async fn what_another_sdk_writes_beside_or_after_a_writer_is_served() {
    for (cache_time, is_writer_alive) in CACHE_TIMES.map(|it| [(it, true), (it, false)]).concat() {
        let group = Group::new();
        let writer = Some(group.writer(&ServiceState::with_limit(1, 1)).await);
        let reader = group.reader(cache_time).await;
        let _writer = writer.filter(|_| is_writer_alive);
        for version in 2..5 {
            group.put("limit", &constant(version, version as i64));
            pass(cache_time.as_secs_f64() + 7.0).await;
            assert_eq!(reader.value("limit").await, Some(version as i64));
        }
        pass(60.0).await;
        assert_eq!(group.stored("limit"), Some(4));
        // The record does not date flags that it does not describe.
        assert!(reader.stale_for() < CACHE_TIME);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_does_not_follow_a_store_back() {
    let group = Group::new();
    let mut writer = group.writer(&ServiceState::with_limit(1, 1)).await;
    let replica = group.store.tables().clone();
    writer.hear(&ServiceState::with_limit(2, 0)).await;
    let reader = group.reader(Duration::ZERO).await;

    writer.store.set_health(Health::Down);
    *group.store.tables() = replica;
    for _ in 0..20 {
        assert_eq!(reader.value("limit").await, Some(0));
        pass(1.0).await;
    }
    assert!(matches!(&reader.take_failures()[..], [only] if only.contains("older flags")));
    writer.store.set_health(Health::Well);
    pass(2.0).await;
    assert_eq!(
        (group.stored("limit"), reader.is_failing()),
        (Some(0), false)
    );
}

#[tokio::test(start_paused = true)]
async fn a_record_of_format_1_is_read() {
    let group = Group::new();
    let sample = include_str!("../../../../tests/samples/format-1.record");
    let gate = r#"{"rules":[{"clauses":[{"negate":true,"op":"segmentMatch","values":["blocked"]}],"variation":0}],"version":1}"#;
    let limit = r#"{"offVariation":0,"variations":[0],"version":2}"#;
    let items = [
        (ItemKind::Flag, "gate", gate),
        (ItemKind::Flag, "limit", limit),
        (ItemKind::Segment, "blocked", r#"{"version":1}"#),
    ];
    let items = items.map(|(kind, key, json)| ((kind, key.to_owned()), json.to_owned()));
    group.store.tables().fill(items);
    group.store.tables().record = Some(sample.to_owned());
    let reader = group.reader(CACHE_TIME).await;
    pass(60.0).await;
    assert_eq!(reader.value("limit").await, Some(0));
    // Had the digest not matched, the record would count for nothing by now.
    assert!(reader.stale_for() > Duration::from_secs(365 * 24 * 3600));
}

#[tokio::test(start_paused = true)]
async fn a_store_that_has_lost_items_takes_none_of_the_cache_files_away() {
    for (lost, limit) in [(ItemKind::Flag, 1), (ItemKind::Segment, 2)] {
        let group = Group::new();
        let reader = group.reader(CACHE_TIME).await;
        let cached = ServiceState::with_limit(1, 1).in_full();
        reader.dataset.restore(cached, Cached::default());
        group
            .store
            .tables()
            .fill(ServiceState::with_limit(2, 2).foreign_texts());
        group.store.tables().evict(lost);
        pass(1.0).await;
        assert!(reader.has_gate().await && reader.is_failing());
        assert_eq!(reader.value("limit").await, Some(limit));
    }
}

#[tokio::test(start_paused = true)]
async fn a_set_that_is_large_enough_to_scan_follows_changes_and_removals() {
    let salted = |version, value| salted(&"s".repeat(5 << 20), version, value);
    let kept = ServiceState::with_limit(2, 2).with("large", salted(1, 1));
    let (group, first) = (Group::new(), kept.clone().with("gone", constant(1, 1)));
    group.store.tables().fill(first.foreign_texts());
    let reader = group.reader(CACHE_TIME).await;
    assert_eq!(reader.value("gone").await, Some(1));
    let second = kept
        .with("limit", constant(3, 3))
        .with("new", constant(1, 4));
    group.store.tables().fill(second.foreign_texts());
    pass(120.0).await;
    for (key, value) in [
        ("limit", Some(3)),
        ("new", Some(4)),
        ("large", Some(1)),
        ("gone", None),
    ] {
        assert_eq!(reader.value(key).await, value, "{key}");
    }
}
