//! A store that loses things, holds what it should not, or is slow, and what reading it costs.

use std::time::Duration;

use serde_json::json;

use super::Health;
use super::processes::{CACHE_TIME, Group, ServiceState, constant, pass};
use crate::dataset::FlagSet;
use crate::model::ItemKind;
use crate::model::Key;

fn groups() -> [Group; 2] {
    [Group::with_redis(), Group::new()]
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_from_before_a_new_flag_does_not_take_it_from_a_reader() {
    for group in groups() {
        let service_state = ServiceState::with_limit(1, 1);
        let mut writer = group.writer(&service_state).await;
        let snapshot = group.store.tables().clone();
        writer
            .hear(&service_state.clone().with("added", constant(1, 7)))
            .await;
        drop(writer);
        let reader = group.reader(CACHE_TIME).await;
        *group.store.tables() = snapshot;
        pass(60.0).await;
        assert_eq!(reader.value("added").await, Some(7));
        assert!(reader.stale_for().as_secs() >= 60);
        assert!(matches!(&reader.take_failures()[..], [only] if only.contains("older flags")));

        // Another SDK's changes still arrive, and the service's word ends it.
        group.put("limit", &constant(2, 0));
        pass(16.0).await;
        assert_eq!(
            [reader.value("limit").await, reader.value("added").await],
            [Some(0), Some(7)]
        );
        let _writer = group.writer(&ServiceState::with_limit(2, 0)).await;
        pass(30.0).await;
        assert_eq!(
            (reader.value("added").await, reader.is_failing()),
            (None, false)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_has_lost_only_its_mark_is_followed() {
    for group in groups() {
        group
            .store
            .tables()
            .fill(ServiceState::with_limit(1, 1).foreign_texts());
        let reader = group.reader(CACHE_TIME).await;
        group.store.tables().is_initialized = false;
        group.put("limit", &constant(2, 0));
        pass(15.0).await;
        assert_eq!(
            (reader.value("limit").await, reader.is_failing()),
            (Some(0), false)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_hash_that_is_evicted_and_written_to_lets_no_cold_reader_admit_anyone() {
    for group in groups() {
        let mut off = constant(1, 4);
        off["rules"] = json!([{"clauses": [{"op": "segmentMatch", "values": ["blocked"]}]}]);
        group.store.tables().fill(
            ServiceState::with_limit(1, 1)
                .with("off", off)
                .foreign_texts(),
        );
        group.store.tables().evict(ItemKind::Segment);
        let other = (ItemKind::Segment, "other".to_owned());
        group.store.tables().items.insert(other, "{}".into());
        let cold = group.reader(CACHE_TIME).await;
        assert!(!cold.has_gate().await && cold.is_failing());
        assert_eq!(
            [cold.value("limit").await, cold.value("off").await],
            [Some(1), Some(4)]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_denial_that_moves_between_a_flag_and_its_segment_is_always_in_one() {
    let service_state = |version: u64| {
        let mut service_state = ServiceState::with_limit(version, 1);
        for (kind, key) in [(ItemKind::Flag, "gate"), (ItemKind::Segment, "blocked")] {
            let item = service_state.0.get_mut(&(kind, key.to_owned())).unwrap();
            item["version"] = version.into();
            item["denies"] = (version.is_multiple_of(2) == (kind == ItemKind::Flag)).into();
        }
        service_state
    };
    for group in groups() {
        group.store.tables().fill(service_state(1).foreign_texts());
        let reader = group.reader(Duration::from_millis(20)).await;
        for version in 2..400 {
            pass(0.001 * (version % 7) as f64).await;
            group
                .store
                .tables()
                .fill(service_state(version).foreign_texts());
            let served = reader.find().await;
            assert!(
                served
                    .contents
                    .texts()
                    .any(|it| it.json.contains(r#""denies": true"#))
            );
            if version.is_multiple_of(10) {
                pass(2.1).await;
                assert_eq!(
                    reader.find().await.find_flag("gate").unwrap().version,
                    version
                );
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_is_whole_once_it_has_answered_and_outlasts_its_end() {
    let group = Group::new();
    group
        .store
        .tables()
        .fill(ServiceState::with_limit(1, 1).foreign_texts());
    let reader = group.reader(CACHE_TIME).await;
    reader.store.set_health(Health::Slow);
    group.put("limit", &constant(2, 0));
    pass(16.0).await;
    reader.store.set_health(Health::Hanging);
    pass(100.0).await;
    assert!(reader.has_gate().await && reader.is_failing());
    assert_eq!(reader.value("limit").await, Some(0));
}

#[tokio::test(start_paused = true)]
async fn what_is_no_item_affects_only_its_key_and_is_not_passed_on() {
    for (text, is_listed) in [("null", false), (r#"{\"key\xff"#, true), ("[]", true)] {
        let (group, service_state) = (Group::with_redis(), ServiceState::with_limit(1, 1));
        let mut writer = group
            .writer(&service_state.clone().with("odd", constant(1, 1)))
            .await;
        writer.store.set_health(Health::Down);
        let odd = (ItemKind::Flag, "odd".to_owned());
        group.store.tables().items.insert(odd, text.into());
        let reader = group.reader(CACHE_TIME).await;
        assert_eq!(
            [reader.value("limit").await, reader.value("odd").await],
            [Some(1), None]
        );
        let served = reader.find().await;
        assert_eq!(served.provenance.undecodable.len(), usize::from(is_listed));
        for item in FlagSet(served).items() {
            assert!(
                serde_json::from_str::<serde_json::Value>(item.json().unwrap())
                    .unwrap()
                    .is_object()
            );
        }

        writer.store.set_health(Health::Well);
        writer
            .hear(&ServiceState::with_limit(2, 0).with("odd", constant(2, 2)))
            .await;
        pass(15.0).await;
        assert_eq!(
            [reader.value("limit").await, reader.value("odd").await],
            [Some(0), Some(2)]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_over_the_limit_holds_back_no_other() {
    let (group, large) = (
        Group::with_dynamodb(),
        json!({"version": 2, "notes": "x".repeat(400_001)}),
    );
    let mut writer = group
        .writer(&ServiceState::with_limit(1, 1).with("large", constant(1, 1)))
        .await;
    let reader = group.reader(CACHE_TIME).await;
    for version in 2..5 {
        writer
            .hear(&ServiceState::with_limit(version, version as i64).with("large", large.clone()))
            .await;
        pass(15.0).await;
        assert_eq!(
            [reader.value("limit").await, reader.value("large").await],
            [Some(version as i64), None]
        );
        assert!(reader.stale_for() < 2 * CACHE_TIME);
    }
    assert!(
        reader.find().await.provenance.undecodable[0]
            .cause
            .contains("limit")
    );
    assert!(matches!(&writer.take_failures()[..], [only] if only.contains("the flag `large`")));
}

#[tokio::test(start_paused = true)]
async fn a_flag_over_the_limit_leaves_its_readers_the_values_that_an_override_is_judged_by() {
    let variations = json!([false, "x".repeat(400_001), true]);
    let state = ServiceState::with_limit(1, 1).with("large", json!({"variations": variations}));
    let group = Group::with_dynamodb();
    let _writer = group.writer(&state).await;
    let served = group.reader(CACHE_TIME).await.find().await;
    let kept = served.original_variations(&Key::new("large"));
    let kept = kept
        .iter()
        .map(|it| (!it.is_unreadable()).then(|| it.json().clone()));
    assert_eq!(
        Vec::from_iter(kept),
        [Some(json!(false)), None, Some(json!(true))]
    );
}

#[tokio::test(start_paused = true)]
async fn a_store_that_refuses_whole_loads_is_asked_less_and_less() {
    let group = Group::new();
    group
        .store
        .tables()
        .fill(ServiceState::with_limit(1, 1).foreign_texts());
    let reader = group.reader(Duration::ZERO).await;
    reader.store.set_health(Health::FailsWholeReads);
    reader.store.take_usage();
    for (seconds, most) in [(12, 6), (120, 8)] {
        for _ in 0..seconds * 10 {
            assert_eq!(reader.value("limit").await, Some(1));
            pass(0.1).await;
        }
        assert!((2..=most).contains(&reader.store.take_usage().loads));
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_return_to_another_sdk_a_new_reader_is_ready_at_once() {
    for group in groups() {
        let service_state = ServiceState::with_limit(1, 1);
        drop(
            group
                .writer(&service_state.clone().with("archived", constant(1, 7)))
                .await,
        );
        let warm = group.reader(CACHE_TIME).await;
        group.store.tables().fill(service_state.foreign_texts());
        let cold = group.reader(CACHE_TIME).await;
        assert!(cold.dataset.load().has_data());
        pass(20.0).await;
        for reader in [warm, cold] {
            assert_eq!(
                [reader.value("limit").await, reader.value("archived").await],
                [Some(1), None]
            );
            assert_eq!(reader.take_failures(), [""; 0]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn behind_another_sdk_an_idle_reader_of_redis_makes_one_request_a_cache_time() {
    let group = Group::with_redis();
    group
        .store
        .tables()
        .fill(ServiceState::with_limit(1, 1).padded(100).foreign_texts());
    let reader = group.reader(CACHE_TIME).await;
    assert_eq!(reader.store.take_usage().loads, 1);
    pass(150.0).await;
    let idle = reader.store.take_usage();
    assert!(idle.requests <= 11 && idle.bytes == 0, "{idle:?}");
    assert!(reader.stale_for() < CACHE_TIME);
}

#[tokio::test(start_paused = true)]
async fn in_dynamodb_a_reader_pays_for_what_it_reads_and_an_idle_writer_for_little() {
    let (group, mut flag) = (Group::with_dynamodb(), constant(1, 1));
    flag["notes"] = "x".repeat(1500).into();
    let service_state = (0..1000).fold(ServiceState::default(), |it, n| {
        it.with(&n.to_string(), flag.clone())
    });
    group.store.tables().fill(service_state.foreign_texts());
    let reader = group.reader(CACHE_TIME).await;
    for key in (0..100).map(|n| n.to_string()) {
        reader.value(&key).await.unwrap();
    }
    reader.store.take_usage();
    pass(1500.0).await;
    // Single reads of 100 flags, each renewed at four fifths of the cache time, would cost 12,500.
    let units = reader.store.take_usage().read_units;
    assert!(units <= 12_500 * 5 / 4, "{units}");

    assert_eq!(reader.value("added").await, None);
    for key in ["added", "7"] {
        group.put(key, &constant(2, 0));
        pass(15.0).await;
        assert_eq!(reader.value(key).await, Some(0));
    }

    let group = Group::with_dynamodb();
    let _vouching = group.writer(&service_state).await;
    let idle = group.writer(&service_state).await;
    idle.store.take_usage();
    pass(100.0).await;
    assert!(idle.store.take_usage().read_units <= 40);
}
