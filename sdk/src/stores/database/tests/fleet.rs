//! Flags never go backward, and environments never mix, among processes that share a store.

use std::time::Duration;

use serde_json::json;

use super::Health;
use super::processes::{CACHE_TIME, Group, ProcessOptions, ServiceState, constant, pass, salted};
use crate::dataset::{Cached, Family, Freshness, Origin, Supplier};
use crate::model::{ChangeSet, ItemKind};

const MINUTE: Duration = Duration::from_secs(60);

fn groups() -> [Group; 3] {
    [Group::with_redis(), Group::with_dynamodb(), Group::new()]
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_declares_its_age_undoes_no_kill_switch() {
    let before = ServiceState::with_limit(1, 1);
    let last_resort = Duration::from_secs(50 * 365 * 24 * 3600);
    // The second change is one that no version shows.
    let changes = [
        ServiceState::with_limit(2, 0),
        before.clone().with("added", constant(1, 7)),
    ];
    // One is cut off, one has not noticed that it is, and one serves a last-resort file.
    let replicas = [
        (MINUTE, MINUTE),
        (MINUTE, Duration::ZERO),
        (last_resort, last_resort),
    ];
    for (after, (heard, stale)) in changes
        .iter()
        .flat_map(|it| replicas.map(|replica| (it, replica)))
    {
        for group in groups() {
            let mut writer = group.writer(&before).await;
            writer.hear(after).await;
            let wanted = ["limit", "added"].map(|key| group.stored(key));
            writer.reconnect(&before, Some(heard), stale).await;
            for _ in 0..3 {
                let reader = group.reader(CACHE_TIME).await;
                for process in [&writer, &reader] {
                    assert_eq!(
                        [process.value("limit").await, process.value("added").await],
                        wanted
                    );
                }
                pass(40.0).await;
            }
            assert!(writer.stale_for() > 2 * MINUTE);

            writer
                .hear(&after.clone().with("limit", constant(3, 3)))
                .await;
            pass(6.0).await;
            assert_eq!(
                (writer.value("limit").await, group.stored("limit")),
                (Some(3), Some(3))
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn behind_a_server_that_declares_no_age_a_client_goes_back_and_its_store_does_not() {
    for group in groups() {
        let mut writer = group
            .writer(&ServiceState::with_limit(2, 0).with("added", constant(1, 7)))
            .await;
        writer.hear_all(&ServiceState::with_limit(1, 1)).await;
        pass(70.0).await;
        assert_eq!(writer.value("limit").await, Some(1));
        assert_eq!(
            ["limit", "added"].map(|key| group.stored(key)),
            [Some(0), Some(7)]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn of_a_cache_file_and_a_store_the_newer_is_served() {
    for (cached, stored, has_record) in [(2, 1, true), (2, 1, false), (1, 2, true), (1, 2, false)] {
        let (group, service_state) = (Group::with_redis(), |it: u64| {
            ServiceState::with_limit(it, it as i64)
        });
        match has_record {
            true => drop(group.writer(&service_state(stored)).await),
            false => group
                .store
                .tables()
                .fill(service_state(stored).foreign_texts()),
        }
        let client = group.client(ProcessOptions::default());
        client
            .dataset
            .restore(service_state(cached).in_full(), Cached::default());
        for _ in 0..3 {
            assert_eq!(client.value("limit").await, Some(2));
            pass(20.0).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_whose_stream_is_down_takes_a_kill_switch_from_its_store() {
    for (group, has_record) in groups().into_iter().zip([true, true, false]) {
        let (before, after) = (
            ServiceState::with_limit(1, 1),
            ServiceState::with_limit(2, 0),
        );
        let mut client = group.client(ProcessOptions::default());
        client.hear_all(&before).await;
        pass(100.0).await;
        assert!(client.store.take_usage().requests <= 1);
        client.lose_stream(Duration::ZERO);
        let _writer = match has_record {
            true => Some(group.writer(&after).await),
            false => None,
        };
        if !has_record {
            group.store.tables().fill(after.foreign_texts());
        }
        pass(16.0).await;
        assert_eq!(client.value("limit").await, Some(0));
        assert_eq!(client.find().await.provenance.origin, Some(Origin::Store));
        assert_eq!(client.stale_for() < CACHE_TIME, has_record);

        // This relay was cut off after the client was, and before the change was in the store.
        client
            .reconnect(&before, Some(Duration::from_secs(16)), Duration::ZERO)
            .await;
        assert_eq!(client.value("limit").await, Some(0));
        client.hear_all(&after).await;
        assert_eq!(client.find().await.provenance.freshness, Freshness::Live);
        client.store.take_usage();
        pass(100.0).await;
        assert_eq!(client.store.take_usage().requests, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_service_has_replaced_does_not_come_back_from_the_store() {
    let group = Group::with_redis();
    group
        .store
        .tables()
        .fill(ServiceState::with_limit(100, 100).foreign_texts());
    let mut client = group.client(ProcessOptions::default());
    assert_eq!(client.value("limit").await, Some(100));
    assert!(
        client.stale_for() > 1000 * MINUTE,
        "an unknown age is no small one"
    );
    pass(1.0).await;
    client.hear_all(&ServiceState::with_limit(1, 1)).await;
    client.lose_stream(Duration::ZERO);
    pass(100.0).await;
    assert_eq!(client.value("limit").await, Some(1));
}

#[tokio::test(start_paused = true)]
async fn another_environments_writer_is_refused_until_the_store_is_handed_over() {
    let of =
        |salt, version, value| ServiceState::default().with("limit", salted(salt, version, value));
    let options = |key, is_named: bool| ProcessOptions {
        key,
        environment: is_named.then_some(key),
        skew: 0,
    };
    for (is_named, cause) in [
        (true, r#""production", and not "staging""#),
        (false, "other salts"),
    ] {
        for group in groups() {
            let production = group
                .writer_with(options("production", is_named), &of("p", 1, 1))
                .await;
            let reader = group.reader(Duration::ZERO).await;
            let mut staging = group
                .writer_with(options("staging", is_named), &of("s", 5, 5))
                .await;
            for version in 6..30 {
                staging.hear(&of("s", version, 5)).await;
                if version == 20 && is_named {
                    *group.store.tables() = Default::default();
                }
                pass(5.0).await;
                assert_eq!(reader.value("limit").await, Some(1));
            }
            let failures = staging.take_failures();
            assert!(
                failures[0].contains(cause) && failures[0].contains("empty it"),
                "{failures:?}"
            );
            assert_eq!(production.take_failures(), [""; 0]);

            drop(production);
            *group.store.tables() = Default::default();
            pass(30.0).await;
            assert_eq!(
                (group.stored("limit"), reader.value("limit").await),
                (Some(5), Some(5))
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn another_environments_store_is_not_served_in_an_outage() {
    let named = |name| ProcessOptions {
        key: name,
        environment: Some(name),
        skew: 0,
    };
    let group = Group::with_redis();
    let _staging = group
        .writer_with(named("staging"), &ServiceState::with_limit(9, 9))
        .await;
    let mut client = group.client(named("production"));
    client.hear_all(&ServiceState::with_limit(1, 1)).await;
    client.lose_stream(Duration::ZERO);
    pass(60.0).await;
    assert_eq!(client.value("limit").await, Some(1));
    assert!(
        client
            .take_failures()
            .pop()
            .unwrap()
            .contains(r#""staging""#)
    );
}

#[tokio::test(start_paused = true)]
async fn a_version_with_a_fraction_is_the_same_number() {
    let group = Group::with_redis();
    let mut killed = constant(2, 0);
    killed["version"] = json!(2.0);
    drop(
        group
            .writer(&ServiceState::default().with("limit", killed))
            .await,
    );
    let _late = group
        .writer(&ServiceState::default().with("limit", constant(1, 1)))
        .await;
    pass(20.0).await;
    assert_eq!(group.stored("limit"), Some(0));
}

#[tokio::test(start_paused = true)]
async fn staleness_is_true_whatever_the_writers_clock_says() {
    for skew in [-600, 600] {
        for group in groups() {
            let options = ProcessOptions {
                skew,
                ..ProcessOptions::default()
            };
            let mut writer = group
                .writer_with(options, &ServiceState::with_limit(1, 1))
                .await;
            let reader = group.reader(CACHE_TIME).await;
            pass(7.0).await;
            for _ in 0..60 {
                assert!(
                    reader.stale_for() < 2 * CACHE_TIME,
                    "{:?}",
                    reader.stale_for()
                );
                pass(1.0).await;
            }
            writer
                .hear(&ServiceState::with_limit(1, 1).with("added", constant(1, 7)))
                .await;
            drop(writer);
            pass(100.0).await;
            assert_eq!(reader.value("added").await, Some(7));
            assert!(
                (100..130).contains(&reader.stale_for().as_secs()),
                "{:?}",
                reader.stale_for()
            );
            // Without the store's clock, a new reader has only the date to go by.
            let cold = group.reader(CACHE_TIME).await.stale_for().as_secs();
            assert!(
                cold >= 100 && (cold < 103 || group.store.clock.is_none()),
                "{cold}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_has_lost_its_source_leaves_another_sdk_to_it() {
    let padding = json!({"version": 1, "notes": "x".repeat(30_000)});
    let pad = |it: ServiceState, n| it.with(&format!("pad-{n}"), padding.clone());
    let service_state =
        |version, value| (0..100).fold(ServiceState::with_limit(version, value), pad);
    for group in [Group::with_redis(), Group::new()] {
        let writer = group
            .writer(&service_state(1, 1).with("archived", constant(1, 7)))
            .await;
        let reader = group.reader(Duration::from_secs(1)).await;
        assert_eq!(reader.value("limit").await, Some(1));
        writer.lose_stream(Duration::ZERO);
        pass(1.0).await;
        group.put("limit", &constant(2, 0));
        pass(9.0).await;
        assert_eq!(reader.value("limit").await, Some(0));

        group
            .store
            .tables()
            .fill(service_state(2, 0).foreign_texts());
        for _ in 0..20 {
            pass(10.0).await;
            assert_eq!(
                (group.stored("archived"), reader.value("archived").await),
                (None, None)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_whose_stream_has_died_unseen_does_not_undo_a_fall_that_the_service_made() {
    for group in groups() {
        let high = ServiceState::with_limit(9, 9);
        let (mut current, silent) = (group.writer(&high).await, group.writer(&high).await);
        let reader = group.reader(CACHE_TIME).await;
        silent.store.set_health(Health::Down);
        current.hear(&ServiceState::with_limit(1, 1)).await;
        drop(current);
        silent.store.set_health(Health::Well);
        pass(200.0).await;
        assert_eq!(
            (group.stored("limit"), reader.value("limit").await),
            (Some(1), Some(1))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_relays_override_begins_and_ends_over_the_newest_flag() {
    let (before, killed) = (
        ServiceState::with_limit(1, 1),
        ServiceState::with_limit(2, 0),
    );
    let overridden = |mark: &str, service_state: &ServiceState| {
        let original = &service_state.0[&(ItemKind::Flag, "limit".to_owned())];
        let version = &original["version"];
        let members = format!(r#""offVariation":0,"variations":[8],"version":{version}"#);
        let text = format!(r#"{{"flagkeel":"{mark}","flagkeelOriginal":{original},{members}}}"#);
        service_state.clone().with("limit", text.parse().unwrap())
    };
    let group = Group::with_redis();
    let mut writer = group.writer(&overridden("override", &killed)).await;
    let reader = group.reader(Duration::ZERO).await;
    assert_eq!(reader.value("limit").await, Some(8));
    assert!((reader.dataset.load()).is_overridden_by_relay(ItemKind::Flag, "limit"));
    // Each replica is behind. One has only heard of an override, which may have ended since.
    for (service_state, wanted) in [
        (before.clone(), 0),
        (overridden("override", &before), 8),
        (overridden("passed-on", &before), 0),
        (overridden("override", &before), 8),
        (before, 0),
    ] {
        writer.reconnect(&service_state, Some(MINUTE), MINUTE).await;
        assert_eq!(writer.value("limit").await, Some(wanted));
        pass(3.0).await;
        assert_eq!(
            [writer.value("limit").await, reader.value("limit").await],
            [Some(wanted); 2]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_knows_no_name_leaves_a_named_store_with_other_salts_alone() {
    let (group, of) = (Group::with_redis(), |salt, value| {
        ServiceState::default().with("limit", salted(salt, 1, value))
    });
    let named = ProcessOptions {
        key: "production",
        environment: Some("production"),
        skew: 0,
    };
    drop(group.writer_with(named, &of("p", 1)).await);
    pass(60.0).await;
    let unnamed = ProcessOptions {
        key: "staging",
        ..ProcessOptions::default()
    };
    let staging = group.writer_with(unnamed, &of("s", 5)).await;
    pass(60.0).await;
    assert_eq!(
        (group.stored("limit"), staging.take_failures().len()),
        (Some(1), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn another_sdks_store_with_other_salts_is_not_taken_over() {
    let of = |salt, value| ServiceState::default().with("limit", salted(salt, 1, value));
    let of = |salt, value| of(salt, value).with("unsalted", constant(1, 1));
    for is_initialized in [true, false] {
        let group = Group::with_redis();
        group.store.tables().fill(of("p", 1).foreign_texts());
        group.store.tables().is_initialized = is_initialized;
        let options = ProcessOptions {
            key: "staging",
            environment: Some("staging"),
            skew: 0,
        };
        let mut staging = group.writer_with(options, &of("s", 5)).await;
        staging
            .hear(&of("s", 6).with("added", constant(1, 7)))
            .await;
        pass(60.0).await;
        assert_eq!(
            [group.stored("limit"), group.stored("added")],
            [Some(1), None]
        );
        assert!(staging.take_failures()[0].contains("other salts"));
        assert_eq!(group.store.tables().is_initialized, is_initialized);
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_writer_behind_a_server_that_declares_no_age_undoes_no_addition_or_deletion() {
    for group in groups() {
        let before = ServiceState::with_limit(1, 1).with("archived", constant(1, 5));
        let mut current = group.writer(&before).await;
        let after = (0..100).fold(ServiceState::with_limit(1, 1), |it, n| {
            it.with(&format!("added-{n}"), constant(1, 7))
        });
        current.hear(&after).await;
        pass(200.0).await;
        let mut late = group.writer(&before).await;
        for _ in 0..10 {
            pass(30.0).await;
            assert_eq!(
                [group.stored("archived"), group.stored("added-0")],
                [None, Some(7)]
            );
            late.hear_all(&before).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_flags_in_other_words_are_vouched_for_again_and_not_fought_over() {
    let (group, service_state) = (Group::with_redis(), |version| {
        ServiceState::with_limit(version, 1).padded(100)
    });
    let mut writer = group.writer(&service_state(1)).await;
    group.store.tables().fill(service_state(1).foreign_texts());
    pass(10.0).await;
    let client = group.client(ProcessOptions::default());
    pass(1.0).await;
    assert!(client.stale_for() < CACHE_TIME);

    // The other SDK hears of each change first, and at times of two.
    writer.store.take_usage();
    for version in 2..200 {
        group.put("limit", &constant(version + version % 2, 1));
        writer.hear(&service_state(version)).await;
    }
    assert!(writer.store.take_usage().loads <= 5);

    let noted = |version| {
        let mut service_state = service_state(version);
        service_state
            .0
            .values_mut()
            .for_each(|item| item["note"] = 1.into());
        service_state
    };
    writer.hear(&service_state(200)).await;
    let mut other = group.writer(&noted(200)).await;
    let _ = (writer.store.take_usage(), other.store.take_usage());
    for version in 201..220 {
        other.hear(&noted(version)).await;
        writer.hear(&service_state(version)).await;
        pass(2.0).await;
    }
    let usage = other.store.take_usage();
    assert!(usage.loads <= 1, "{usage:?}");
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_the_store_does_not_follow_still_writes_its_kill_switch_and_its_new_flag() {
    for (key, flag) in [("limit", constant(2, 0)), ("new", constant(1, 0))] {
        let (group, behind) = (
            Group::with_redis(),
            ServiceState::with_limit(1, 1).with("other", constant(1, 1)),
        );
        let mut lagging = group.writer(&behind).await;
        let ahead = behind
            .clone()
            .with("other", constant(2, 2))
            .with("added", constant(1, 7));
        let mut current = group
            .writer(&behind.clone().with("added", constant(1, 7)))
            .await;
        current
            .hear(&current.service_state.clone().with(key, flag.clone()))
            .await;
        lagging.hear(&behind.with("other", constant(2, 2))).await;
        pass(2.5).await;
        assert_eq!(group.stored(key), Some(0));
        current.hear(&ahead.with(key, flag)).await;
        pass(20.0).await;
        assert_eq!(
            [key, "added"].map(|key| group.stored(key)),
            [Some(0), Some(7)]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_is_behind_on_one_flag_still_repairs_the_others() {
    let (group, service_state) = (Group::with_redis(), ServiceState::with_limit(2, 0));
    let mut writer = group.writer(&service_state).await;
    group.put("other", &constant(9, 9));
    writer
        .hear(&service_state.with("other", constant(2, 2)))
        .await;
    pass(10.0).await;
    group.put("limit", &constant(1, 1));
    pass(7.0).await;
    assert_eq!(
        ["limit", "other"].map(|key| group.stored(key)),
        [Some(0), Some(9)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_relay_that_does_not_know_when_it_last_heard_is_ordered_by_versions() {
    let (group, never) = (
        Group::new(),
        Some(Duration::from_secs(50 * 365 * 24 * 3600)),
    );
    let mut client = group.client(ProcessOptions::default());
    client.hear_all(&ServiceState::with_limit(2, 0)).await;
    client
        .reconnect(
            &ServiceState::with_limit(1, 1),
            never,
            Duration::from_millis(1),
        )
        .await;
    assert_eq!(client.value("limit").await, Some(0));
    let added = ServiceState::with_limit(2, 0).with("added", constant(1, 7));
    client
        .reconnect(&added, never, Duration::from_millis(1))
        .await;
    assert_eq!(client.value("added").await, Some(7));
}

/// As a relay sends it, with a version of its own.
fn marked(opening: &str, version: u64) -> String {
    format!(r#"{{"flagkeel":{opening},"version":{version},"offVariation":0,"variations":[8]}}"#)
}

#[tokio::test(start_paused = true)]
async fn a_relays_own_version_holds_nothing_back_though_another_sdk_has_stored_it() {
    let overriding = format!(r#""override","flagkeelOriginal":{}"#, constant(1, 1));
    for opening in [&*overriding, r#""file","flagkeelHash":"1""#] {
        let (group, service_state) = (Group::with_redis(), ServiceState::with_limit(1, 1));
        let mut writer = group
            .writer(&service_state.clone().with("gone", constant(1, 1)))
            .await;
        let spaced = marked(opening, 4).replace(':', ": ").replace(',', ", ");
        for key in ["limit", "gone"] {
            let id = (ItemKind::Flag, key.to_owned());
            group.store.tables().items.insert(id, spaced.clone());
        }
        writer.hear(&ServiceState::with_limit(2, 0)).await;
        pass(3.0).await;
        assert_eq!(
            ["limit", "gone"].map(|key| group.stored(key)),
            [Some(0), None]
        );
        pass(60.0).await;
        assert!(writer.take_failures().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_override_is_stored_under_the_version_of_the_flag_beneath_it() {
    let opening = format!(r#""override","flagkeelOriginal":{}"#, constant(5, 1));
    let group = Group::with_redis();
    let writer = group.writer(&ServiceState::with_limit(5, 1)).await;
    let mut changes = ChangeSet::partial();
    changes.put_text(ItemKind::Flag, "limit", marked(&opening, 9).into());
    let source = Supplier::live("test", Family::Fdv2);
    (writer.dataset.commit_now(changes, &source, Freshness::Live)).unwrap();
    pass(3.0).await;
    let id = (ItemKind::Flag, "limit".to_owned());
    assert_eq!(group.store.tables().items[&id], marked(&opening, 5));
}
