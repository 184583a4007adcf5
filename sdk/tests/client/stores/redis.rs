//! Redis, for real. Run these with `cargo test --workspace stores::redis -- --ignored`.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use flagkeel::sources::{Files, ItemKind, Paged, Pagination};
use flagkeel::stores::{BigSegments, FlagStore, PersistentStore, Redis, StoredItem};
use flagkeel::{BigSegmentsStatus, Context, DataSystem, EvalError, Origin, State};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::json;

use super::server::{Server, free_port};
use super::{big_segment, daemon, for_segment, serving};
use crate::cache::{cached, take_down};
use crate::child::{is_child, rerun};
use crate::support::{PATIENCE, builder, number, ready, user, wait_until};

fn uncached(store: Redis) -> PersistentStore {
    PersistentStore::read_only(store)
        .cache_time(Duration::ZERO)
        .lookup_timeout(PATIENCE)
}

#[test]
fn a_bad_url_is_refused_and_no_password_is_ever_shown() {
    let refusal = Redis::new("http://me:hunter2@localhost")
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("redis://user:password@host") && !refusal.contains("hunter2"));
    let store = Redis::new("redis://me:hunter2@127.0.0.1:1").unwrap();
    assert!(!format!("{store:?}").contains("hunter2"));
}

#[test]
fn trust_only_that_hold_none_are_refused() {
    for text in ["", "/etc/ssl/redis-ca.pem"] {
        let store = Redis::new("rediss://127.0.0.1:1").unwrap();
        let refusal = store.trust_only(text).unwrap_err().to_string();
        assert!(refusal.contains("BEGIN CERTIFICATE"), "{refusal}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_write_after_redis_has_closed_the_idle_connection_is_no_failure() {
    let server = Server::start();
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let client = ready(builder(&mock).store(PersistentStore::read_write(server.store())));
    server.wait_for_value("limit", 1);

    wait_until("the writer's connection to be idle", || {
        let connections: String = server.run(&["CLIENT", "LIST"]);
        let writer = connections.lines().find(|line| line.contains("cmd=exec"));
        let id = writer.and_then(|line| line.split(['=', ' ']).nth(1));
        id.is_some_and(|id| server.run(&["CLIENT", "KILL", "ID", id]))
    });

    mock.set_value("limit", 2);
    server.wait_for_value("limit", 2);
    assert_eq!(client.status().last_error().map(ToString::to_string), None);
}

#[test]
#[ignore = "needs redis-server"]
fn each_commit_is_written_through_in_the_shared_layout() {
    let server = Server::start();
    server.put_flag("left-over", &serving(99, 0));
    let mut flag = serving(1, 1);
    flag["unknownMember"] = json!("kept");
    let mock = MockService::with_data(Data::new().flag("limit", flag).segment("beta", json!({})));
    let client = ready(builder(&mock).store(PersistentStore::read_write(server.store())));

    server.wait_for_value("limit", 1);
    assert_eq!(server.flag("limit")["unknownMember"], "kept");
    assert_eq!(server.flag("left-over"), json!(null));
    assert!(server.run::<bool>(&["HEXISTS", "launchdarkly:segments", "beta"]));
    assert!(server.run::<bool>(&["EXISTS", "launchdarkly:$inited"]));

    mock.set_value("limit", 2);
    server.wait_for_value("limit", 2);
    mock.delete_flag("limit");
    wait_until("the deletion", || number(&client, "limit") == -1);
    client.close_blocking().unwrap();
    assert_eq!(
        server.flag("limit"),
        json!({"key": "limit", "version": 3, "deleted": true})
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn of_writers_at_the_same_time_the_highest_version_wins() {
    let server = Server::start();
    let writers = (1..=8).map(|version| {
        let (store, json) = (server.store(), serving(version, version as i64).to_string());
        tokio::spawn(async move {
            store
                .upsert(&[StoredItem {
                    kind: ItemKind::Flag,
                    key: "limit".into(),
                    json,
                }])
                .await
        })
    });
    for written in futures_util::future::join_all(writers.rev()).await {
        written.unwrap().unwrap();
    }
    assert_eq!(server.flag("limit")["version"], 8);
}

#[test]
#[ignore = "needs redis-server"]
fn with_no_sources_every_read_is_from_redis_and_all_tombstones_are_understood() {
    let server = Server::start();
    let client = daemon(uncached(server.store())).start().unwrap();
    server.put_flag("limit", &serving(1, 1));
    assert_eq!(number(&client, "limit"), 1);

    let mut whole = serving(9, 9);
    (whole["key"], whole["deleted"]) = (json!("$deleted"), json!(true));
    for tombstone in [
        json!({"version": 9, "deleted": true}),
        json!({"key": "limit", "version": 9, "deleted": true}),
        whole,
    ] {
        server.put_flag("limit", &tombstone);
        assert_eq!(
            client.variation_detail("limit", &user(), 0).reason.error(),
            Some(EvalError::FlagNotFound)
        );
        assert_eq!(
            client.all_flags(&user(), Default::default()).iter().count(),
            0
        );
    }
}

#[test]
#[ignore = "needs redis-server"]
fn with_no_sources_an_emptied_redis_leaves_the_last_flags() {
    let mut server = Server::start();
    server.put_flag("limit", &serving(1, 1));
    server.mark_initialized();
    let client = daemon(uncached(server.store())).start().unwrap();
    wait_until("the store to be found", || client.status().has_data());
    assert_eq!(number(&client, "limit"), 1);

    server.restart();
    assert_eq!(number(&client, "limit"), 1);
    wait_until("the interruption", || {
        client.status().state() == State::Interrupted
    });

    server.put_flag("limit", &serving(2, 2));
    server.mark_initialized();
    wait_until("the refill", || number(&client, "limit") == 2);
}

#[test]
#[ignore = "needs redis-server"]
fn stored_flags_are_served_until_live_ones_arrive_and_read_only_writes_nothing() {
    let server = Server::start();
    server.put_flag("limit", &serving(1, 1));
    let mock = MockService::with_data(Data::new().value("limit", 2));
    take_down(&mock);
    let client = builder(&mock)
        .store(uncached(server.store()))
        .start()
        .unwrap();
    assert_eq!(number(&client, "limit"), -1);
    server.mark_initialized();
    assert_eq!(number(&client, "limit"), 1);
    wait_until("the status to name the store", || {
        client.status().origin() == Some(&Origin::Store)
    });

    mock.heal_all();
    client.retry_now();
    client.ready_blocking(PATIENCE).unwrap();
    assert_eq!(number(&client, "limit"), 2);
    client.close_blocking().unwrap();
    assert_eq!(server.flag("limit"), serving(1, 1));
}

#[test]
#[ignore = "needs redis-server"]
fn redis_stopped_emptied_and_restarted_under_load_changes_no_answer() {
    let mut server = Server::start();
    let mock = MockService::with_data(Data::new().value("steady", 7).value("limit", 0));
    let client = ready(builder(&mock).store(PersistentStore::read_write(server.store())));
    let is_over = AtomicBool::new(false);

    thread::scope(|scope| {
        let read = || {
            while !is_over.load(SeqCst) {
                assert_eq!(number(&client, "steady"), 7);
                assert!(number(&client, "limit") >= 0);
            }
        };
        let readers = [scope.spawn(read), scope.spawn(read)];
        let faults = scope.spawn(|| {
            server.wait_for_value("steady", 7);
            server.stop();
            mock.set_value("limit", 1);
            wait_until("an update while Redis is down", || {
                number(&client, "limit") == 1
            });
            wait_until("the error", || {
                client
                    .status()
                    .last_error()
                    .is_some_and(|last| &*last.source == "store")
            });
            server.restart();
            server.wait_for_value("limit", 1);
            server.run::<()>(&["FLUSHALL"]);
            server.wait_for_value("steady", 7);
            server.restart();
            server.wait_for_value("steady", 7);
        });
        let outcome = faults.join();
        is_over.store(true, SeqCst);
        readers
            .into_iter()
            .map(|reader| reader.join())
            .chain([outcome])
            .for_each(Result::unwrap);
    });
    assert_eq!(client.status().state(), State::Valid);
}

#[test]
#[ignore = "needs redis-server"]
fn cached_flags_are_written_once_the_service_confirms_them_and_file_flags_never() {
    let server = Server::start();
    let (mock, folder, path) = cached();
    let with_store = || {
        builder(&mock)
            .cache_file(&path)
            .store(PersistentStore::read_write(server.store()))
    };
    let file = folder.path().join("flags.json");
    fs::write(&file, r#"{"flagValues": {"limit": 9}}"#).unwrap();

    ready(with_store().data_system(DataSystem::custom().synchronizer(Files::new(file))))
        .close_blocking()
        .unwrap();
    assert_eq!(server.run::<usize>(&["DBSIZE"]), 0);

    ready(with_store()).close_blocking().unwrap();
    assert_eq!(
        (
            &server.flag("limit")["variations"],
            &server.flag("other")["variations"]
        ),
        (&json!([1]), &json!([7]))
    );
}

#[test]
#[ignore = "needs redis-server"]
fn big_segments_are_looked_up_by_the_hash_of_the_key() {
    let server = Server::start();
    let alice = "K9gGyX8OAK8aH8Myj6djqSaXI8jbj6xPk69x2xhtbpA=";
    server.run::<()>(&[
        "SADD",
        &format!("app:big_segment_include:{alice}"),
        "big.g7",
    ]);
    let mock = MockService::with_data(
        Data::new()
            .flag("gated", for_segment("big"))
            .segment("big", big_segment()),
    );
    let settings =
        BigSegments::new(server.store().prefix("app")).poll_interval(Duration::from_millis(10));
    let client = ready(builder(&mock).big_segments(settings.lookup_timeout(PATIENCE)));
    let read = |key| {
        let detail = client.variation_detail("gated", &Context::user(key).unwrap(), -1);
        (detail.value, detail.reason.big_segments_status.unwrap())
    };
    assert_eq!(
        [read("alice"), read("bob")],
        [(1, BigSegmentsStatus::Stale), (0, BigSegmentsStatus::Stale)]
    );

    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis()
        .to_string();
    server.run::<()>(&["SET", "app:big_segments_synchronized_on", &now]);
    wait_until("the store to count as fresh", || {
        read("alice") == (1, BigSegmentsStatus::Healthy)
    });
}

#[test]
#[ignore = "needs redis-server"]
fn tls_passwords_and_acl_users_work_through_the_url_and_stay_out_of_the_log() {
    // The log is the whole process's.
    if !is_child() {
        return rerun(&[]);
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(log.reopen().unwrap())
        .init();
    let folder = tempfile::tempdir().unwrap();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let file = |name: &str, pem: String| {
        fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let (certificate, key) = (
        file("cert.pem", identity.cert.pem()),
        file("key.pem", identity.signing_key.serialize_pem()),
    );
    let tls_port = free_port().to_string();
    let tls = [
        "--tls-port",
        &tls_port,
        "--tls-cert-file",
        &certificate,
        "--tls-key-file",
        &key,
        "--tls-auth-clients",
        "no",
    ];
    let server = Server::start_with(&tls);
    server.put_flag("limit", &serving(1, 1));
    server.run::<()>(&[
        "ACL",
        "SETUSER",
        "app",
        "on",
        ">p@ss:word",
        "~launchdarkly:*",
        "+@read",
        "+@connection",
    ]);
    server.run::<()>(&["CONFIG", "SET", "requirepass", "hunter2"]);

    let outcome = |store: Redis| {
        let client = daemon(uncached(store)).start().unwrap();
        let value = number(&client, "limit");
        if value == -1 {
            wait_until("the error", || client.status().last_error().is_some());
        }
        (
            value,
            client
                .status()
                .last_error()
                .map(|last| last.to_string())
                .unwrap_or_default(),
        )
    };
    let plain = |credentials| {
        Redis::new(format!("redis://{credentials}@127.0.0.1:{}", server.port)).unwrap()
    };
    let secure = Redis::new(format!("rediss://app:p%40ss%3Aword@127.0.0.1:{tls_port}")).unwrap();
    assert_eq!(outcome(plain(":hunter2")), (1, String::new()));
    assert_eq!(
        outcome(
            secure
                .clone()
                .trust_only(format!("\u{feff}{}", identity.cert.pem()))
                .unwrap()
        ),
        (1, String::new())
    );

    let (value, error) = outcome(secure);
    assert!(value == -1 && error.contains("certificate"), "{error}");
    let (value, error) = outcome(plain("app:wrong-secret"));
    assert!(
        value == -1 && error.contains("WRONGPASS") && !error.contains("wrong-secret"),
        "{error}"
    );

    let log = fs::read_to_string(log.path()).unwrap();
    assert!(log.contains("WRONGPASS"));
    for password in ["hunter2", "p@ss", "p%40ss", "wrong-secret"] {
        assert!(!log.contains(password), "{log}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn an_initialized_redis_outranks_a_flag_file_that_is_an_initializer() {
    let server = Server::start();
    server.put_flag("limit", &serving(1, 5));
    server.mark_initialized();
    let (mock, folder, _) = cached();
    take_down(&mock);
    let file = folder.path().join("shipped.json");
    fs::write(&file, r#"{"flagValues": {"limit": 9}}"#).unwrap();
    let sources = DataSystem::default().initializer(Files::new(file));
    let client = ready(
        builder(&mock)
            .data_system(sources)
            .store(uncached(server.store())),
    );
    assert_eq!(
        (number(&client, "limit"), client.status().origin()),
        (5, Some(&Origin::Store))
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_watch_on_a_client_that_reads_only_redis_hears_within_the_cache_time() {
    let (server, cache_time) = (Server::start(), Duration::from_secs(5));
    server.put_flag("limit", &serving(1, 1));
    server.mark_initialized();
    let client = ready(daemon(uncached(server.store()).cache_time(cache_time)));
    let mut watch = client.watch_variation("limit", user(), -1);
    for value in [2, 3] {
        server.put_flag("limit", &serving(value, value as i64));
        let change = tokio::time::timeout(cache_time, watch.changed()).await;
        assert_eq!(change.unwrap().unwrap().new, value as i64);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_big_segment_store_that_restarts_empty_leaves_its_last_answers_until_it_is_synchronized() {
    const ALICE: &str = "app:big_segment_include:K9gGyX8OAK8aH8Myj6djqSaXI8jbj6xPk69x2xhtbpA=";
    let synchronize =
        |server: &Server| server.run::<()>(&["SET", "app:big_segments_synchronized_on", "1"]);
    let data = Data::new().flag("blocked", for_segment("big"));
    let data = data
        .flag("newly", for_segment("next"))
        .segment("next", big_segment());
    let mock = MockService::with_data(data.segment("big", big_segment()));
    let alice = Context::user("alice").unwrap();
    // A store that never had a time has not lost one, and is believed.
    for was_synchronized in [true, false] {
        let mut server = Server::start();
        server.run::<()>(&["SADD", ALICE, "big.g7"]);
        if was_synchronized {
            synchronize(&server);
        }
        let settings = BigSegments::new(server.store().prefix("app")).cache_time(Duration::ZERO);
        let client = ready(builder(&mock).big_segments(settings.lookup_timeout(PATIENCE)));
        let read = || client.variation("blocked", &alice, -1);
        assert_eq!(read(), 1);
        server.restart();
        assert_eq!([read(), read(), read()], [i32::from(was_synchronized); 3]);
        server.run::<()>(&["SADD", ALICE, "next.g7"]);
        assert_eq!(client.variation("newly", &alice, -1), 1);
        synchronize(&server);
        assert_eq!(read(), 0);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_custom_sources_items_are_stored_in_the_full_form_and_keep_their_fingerprint() {
    let target = json!({"contextKind": "user", "values": ["u-17"], "variation": 1.0});
    let flag = json!({
        "on": true, "variations": [0, 1], "contextTargets": [target], "fallthrough": {"variation": 0},
    });
    let (server, mock) = (
        Server::start(),
        MockService::with_data(Data::new().flag("limit", flag)),
    );
    let source = Paged::new(
        format!("{}/flags", mock.url()),
        Pagination::offset("offset"),
    );
    let source = DataSystem::custom().synchronizer(source.records("/items").total("/totalCount"));
    let writer = ready(
        builder(&mock)
            .data_system(source)
            .store(PersistentStore::read_write(server.store())),
    );
    writer.close_blocking().unwrap();
    let target = json!([{"contextKind": "user", "values": ["u-17"], "variation": 1}]);
    assert_eq!(server.flag("limit")["targets"], target);
    let reader = ready(daemon(uncached(server.store())));
    assert_eq!(number(&reader, "limit"), 1);
    assert_eq!(reader.status().fingerprint(), writer.status().fingerprint());
}
