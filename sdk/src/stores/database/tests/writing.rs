//! What writers do to a store.

use std::time::Duration;

use serde_json::json;

use super::Health;
use super::processes::{Group, ServiceState, constant, pass, salted};
use crate::dataset::{Family, Freshness, Supplier};
use crate::model::{ChangeSet, ItemKind};

/// Each scene is played with a record and without one.
fn groups() -> [Group; 3] {
    let mut plain = Group::new();
    plain.store.keeps_no_record = true;
    [Group::new(), plain, Group::with_redis()]
}

#[tokio::test(start_paused = true)]
async fn a_silent_writer_that_regains_the_store_leaves_what_is_newer() {
    let old = ServiceState::with_limit(1, 1);
    let changes = [
        ServiceState::with_limit(2, 0),
        ServiceState::with_limit(1, 0),
        old.clone().with("added", constant(1, 0)),
        ServiceState::with_limit(1, 1).with("limit", json!({"version": 2, "deleted": true})),
    ];
    for (new, outage) in changes.iter().flat_map(|new| [(new, 4.0), (new, 200.0)]) {
        for group in groups() {
            let (silent, mut current) = (group.writer(&old).await, group.writer(&old).await);
            silent.store.set_health(Health::Down);
            current.hear(new).await;
            pass(outage).await;
            drop(current);
            silent.store.set_health(Health::Well);
            pass(130.0).await;
            let stored = ["limit", "added"].map(|key| group.stored(key));
            let wanted = ["limit", "added"]
                .map(|key| new.0.get(&(ItemKind::Flag, key.to_owned()))?["variations"][0].as_i64());
            assert_eq!(stored, wanted, "{new:?} after {outage} s");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_starts_with_older_flags_changes_nothing_and_says_so() {
    for group in groups() {
        let new = ServiceState::with_limit(5, 0).with("added", constant(1, 7));
        drop(group.writer(&new).await);
        let mut late = group.writer(&ServiceState::with_limit(4, 1)).await;
        pass(70.0).await;
        assert_eq!(
            ["limit", "added"].map(|key| group.stored(key)),
            [Some(0), Some(7)]
        );
        let failures = late.take_failures();
        assert!(matches!(&failures[..], [only] if only.contains(r#"the flag "limit""#)));

        late.hear(&new.with("limit", constant(6, 6))).await;
        pass(1.0).await;
        assert_eq!(group.stored("limit"), Some(6));
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_put_back_by_another_sdk_is_repaired() {
    for (group, within) in groups().into_iter().zip([6.5, 66.0, 6.5]) {
        let _writer = group.writer(&ServiceState::with_limit(2, 0)).await;
        let old = ServiceState::with_limit(1, 1);
        group.store.tables().fill(old.foreign_texts());
        pass(within).await;
        assert_eq!(group.stored("limit"), Some(0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_emptied_store_is_refilled_by_the_writer_that_is_ahead() {
    let (group, old) = (Group::new(), ServiceState::with_limit(1, 1));
    let (_silent, mut current) = (group.writer(&old).await, group.writer(&old).await);
    current.hear(&ServiceState::with_limit(2, 0)).await;
    for _ in 0..10 {
        pass(100.1).await;
        *group.store.tables() = Default::default();
        while group.stored("limit").is_none() {
            pass(0.001).await;
        }
        assert_eq!(group.stored("limit"), Some(0));
    }
}

#[tokio::test(start_paused = true)]
async fn the_store_follows_a_flag_that_is_made_again_or_changes_at_one_version() {
    let base = ServiceState::with_limit(1, 1);
    for group in groups() {
        let first = base.clone().with("again", constant(5, 5));
        let (mut writer, _silent) = (group.writer(&first).await, group.writer(&first).await);
        writer.hear(&base).await;
        assert_eq!(group.stored("again"), None);
        for value in [1, 2, 1] {
            writer
                .hear(&base.clone().with("again", constant(1, value)))
                .await;
            assert_eq!(group.stored("again"), Some(value));
        }
        if !group.store.keeps_no_record {
            pass(600.0).await;
            assert_eq!(group.stored("again"), Some(1));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn so_it_does_when_that_happens_while_no_writer_runs() {
    let base = ServiceState::with_limit(1, 1);
    let with = |flag| base.clone().with("again", flag);
    let tombstone = json!({"version": 6, "deleted": true});
    for (before, after, value) in [
        (with(salted("a", 5, 5)), with(salted("b", 1, 1)), Some(1)),
        (with(tombstone), with(constant(1, 1)), Some(1)),
        (with(constant(5, 5)), with(constant(5, 1)), Some(1)),
        (with(constant(5, 5)), base.clone(), None),
    ] {
        for group in groups() {
            let mut first = group.writer(&base).await;
            first.hear(&before).await;
            drop(first);
            let _second = group.writer(&after).await;
            pass(7.0).await;
            assert_eq!(group.stored("again"), value, "{before:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_store_is_one_failure_and_is_tried_less_and_less() {
    let (group, service_state) = (Group::new(), ServiceState::with_limit(1, 1).padded(20_000));
    let writer = group.writer(&service_state).await;
    writer.store.set_health(Health::Full);
    *group.store.tables() = Default::default();
    writer.store.take_usage();
    pass(60.0).await;
    let tries = writer.store.take_usage().loads;
    assert!((3..=9).contains(&tries), "{tries}");
    assert!(matches!(&writer.take_failures()[..], [only] if only.contains("out of memory")));

    writer.store.set_health(Health::Well);
    pass(31.0).await;
    assert_eq!(group.stored("limit"), Some(1));
}

#[tokio::test(start_paused = true)]
async fn a_store_that_evicts_each_refill_is_refilled_less_and_less() {
    let group = Group::new();
    let writer = group
        .writer(&ServiceState::with_limit(1, 1).padded(10_000))
        .await;
    let mut refills = 0;
    for _ in 0..600 {
        refills += usize::from(group.stored("limit").is_some());
        group.store.tables().evict(ItemKind::Flag);
        pass(0.1).await;
    }
    assert!((4..=15).contains(&refills), "{refills}");
    assert!(matches!(&writer.take_failures()[..], [only] if only.contains("keeps losing")));
}

#[tokio::test(start_paused = true)]
async fn many_writers_share_one_comparison_and_one_heartbeat() {
    let (group, service_state) = (Group::new(), ServiceState::with_limit(1, 1).padded(2_000));
    let size: usize = service_state.texts().map(|(_, json)| json.len()).sum();
    let mut writers = Vec::new();
    for _ in 0..10 {
        writers.push(group.writer(&service_state).await);
    }
    writers.iter().for_each(|it| _ = it.store.take_usage());
    pass(30.0).await;
    let usage: Vec<_> = writers.iter().map(|it| it.store.take_usage()).collect();
    let requests: usize = usage.iter().map(|usage| usage.requests).sum();
    let bytes: usize = usage.iter().map(|usage| usage.bytes).sum();
    assert!(requests < 10 * 30 + 3 * 30, "{requests}");
    assert!((4..=8).contains(&(bytes / size)), "{bytes}");
}

#[tokio::test(start_paused = true)]
async fn flags_from_a_file_are_not_written_and_end_the_vouching() {
    let group = Group::new();
    let writer = group.writer(&ServiceState::with_limit(1, 1)).await;
    let file = Supplier::live("file", Family::Files);
    let dataset = &writer.dataset;
    let outcome = dataset.commit_now(ChangeSet::full(), &file, Freshness::Live);
    assert!(outcome.unwrap());
    pass(60.0).await;
    let reader = group.reader(super::processes::CACHE_TIME).await;
    assert_eq!(reader.value("limit").await, Some(1));
    assert!(reader.stale_for().as_secs() >= 59);
}

#[tokio::test(start_paused = true)]
async fn a_refill_with_older_flags_is_not_followed_and_is_soon_repaired() {
    let (group, old) = (Group::new(), ServiceState::with_limit(1, 1));
    let (_silent, mut current) = (group.writer(&old).await, group.writer(&old).await);
    current.hear(&ServiceState::with_limit(2, 0)).await;
    let reader = group.reader(Duration::ZERO).await;
    current.store.set_health(Health::Down);
    group.store.tables().evict(ItemKind::Flag);
    pass(20.0).await;
    assert_eq!(group.stored("limit"), Some(1));
    assert_eq!(reader.value("limit").await, Some(0));
    group.store.tables().evict(ItemKind::Flag);
    for _ in 0..5 {
        assert_eq!(reader.value("limit").await, Some(0));
        pass(1.0).await;
    }

    current.store.set_health(Health::Well);
    pass(1.0).await;
    assert_eq!(group.stored("limit"), Some(0));
}

#[tokio::test(start_paused = true)]
async fn what_another_sdk_has_left_goes_once_the_source_has_been_heard_again() {
    let (group, service_state) = (Group::new(), ServiceState::with_limit(1, 1));
    let mut writer = group.writer(&service_state).await;
    let theirs = service_state.with("deleted", constant(1, 7));
    group.store.tables().fill(theirs.foreign_texts());
    pass(60.0).await;
    assert_eq!(group.stored("deleted"), Some(7));

    writer.hear(&ServiceState::with_limit(1, 0)).await;
    assert_eq!(group.stored("limit"), Some(0));
    pass(6.0).await;
    assert!(
        group
            .store
            .tables()
            .items
            .clone()
            .into_iter()
            .eq(writer.service_state.texts())
    );
}

#[tokio::test(start_paused = true)]
async fn a_full_comparison_that_fails_is_one_failure_and_is_made_again() {
    let (group, service_state) = (Group::new(), ServiceState::with_limit(2, 0));
    let writer = group.writer(&service_state).await;
    group.put("limit", &constant(1, 1));
    writer.store.set_health(Health::FailsWholeReads);
    pass(60.0).await;
    assert_eq!(writer.take_failures().len(), 1);
    writer.store.set_health(Health::Well);
    pass(2.6).await;
    assert_eq!(group.stored("limit"), Some(0));
}

#[tokio::test(start_paused = true)]
async fn a_kill_switch_does_not_wait_for_a_full_comparison_that_fails() {
    let (group, service_state) = (Group::new(), ServiceState::with_limit(1, 1).padded(10_000));
    let mut writer = group.writer(&service_state).await;
    writer.store.set_health(Health::FailsWholeReads);
    pass(60.0).await;
    writer
        .hear(&service_state.with("limit", constant(2, 0)))
        .await;
    pass(0.5).await;
    assert_eq!(group.stored("limit"), Some(0));
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_catches_up_on_one_flag_leaves_another_that_it_has_not_seen() {
    for pause in [0.2, 1.0, 1.5] {
        let group = Group::with_redis();
        let mut writer = group.writer(&ServiceState::with_limit(1, 1)).await;
        group.put("limit", &constant(100, 100));
        group.put("theirs", &constant(100, 7));
        for version in [2, 100, 200] {
            writer.hear(&ServiceState::with_limit(version, 0)).await;
            pass(pause).await;
            assert_eq!(group.stored("theirs"), Some(7));
        }
        assert_eq!(group.stored("limit"), Some(0));
    }
}
