//! A real Redis that writers and readers share, while it and they fail.

use std::time::{Duration, Instant};

use flagkeel::stores::{PersistentStore, Redis};
use flagkeel::{Client, EvalError, State};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use super::server::Server;
use super::{daemon, for_segment, serving};
use crate::support::{PATIENCE, builder, number, ready, user, wait_until};

const CACHE_TIME: Duration = Duration::from_millis(200);

fn reader(store: Redis) -> Client {
    let store = PersistentStore::read_only(store).cache_time(CACHE_TIME);
    ready(daemon(store.lookup_timeout(PATIENCE)))
}

fn writer(mock: &MockService, store: Redis) -> Client {
    ready(builder(mock).store(PersistentStore::read_write(store)))
}

/// A way in for a user of its own, with these rights.
fn account(server: &Server, name: &str, rights: &[&str]) -> Redis {
    let user = ["ACL", "SETUSER", name, "on", ">secret", "~*"];
    server.run::<()>(&[&user, rights].concat());
    Redis::new(format!("redis://{name}:secret@127.0.0.1:{}", server.port)).unwrap()
}

fn lock_out(server: &Server, name: &str) {
    server.run::<()>(&["ACL", "SETUSER", name, "off"]);
    server.run::<()>(&["CLIENT", "KILL", "USER", name]);
}

fn let_in(server: &Server, name: &str) {
    server.run::<()>(&["ACL", "SETUSER", name, "on"]);
}

fn statistic(server: &Server, name: &str) -> u64 {
    let info: String = server.run(&["INFO", "stats"]);
    let value = |line: &str| line.strip_prefix(name)?.strip_prefix(':')?.parse().ok();
    info.lines().find_map(value).unwrap()
}

fn record(server: &Server) -> Value {
    let text: Option<String> = server.run(&["GET", "launchdarkly:$flagkeel"]);
    text.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap())
}

fn wait_for_record(server: &Server) {
    wait_until("the record", || !record(server).is_null());
}

fn are_writes_failing(client: &Client) -> bool {
    client.status().store().unwrap().writes_failing
}

fn many_flags(count: usize) -> Data {
    let flag = serving(1, 1).to_string();
    (0..count).fold(Data::new(), |data, n| {
        data.raw_flag(&format!("flag-{n}"), &flag)
    })
}

#[test]
#[ignore = "needs redis-server"]
fn an_evicted_segment_lets_nobody_in_and_is_refilled() {
    let server = Server::start();
    let data = Data::new().flag("is-blocked", for_segment("blocked"));
    let mock = MockService::with_data(data.segment("blocked", json!({"included": ["u-17"]})));
    let _writer = writer(&mock, account(&server, "writer", &["+@all"]));
    wait_for_record(&server);
    let warm = reader(server.store());
    assert_eq!(number(&warm, "is-blocked"), 1);

    lock_out(&server, "writer");
    server.run::<()>(&["DEL", "launchdarkly:segments"]);
    let cold = PersistentStore::read_only(server.store()).lookup_timeout(PATIENCE);
    let cold = daemon(cold).start().unwrap();
    let detail = cold.variation_detail("is-blocked", &user(), -1);
    assert_eq!(
        (detail.value, detail.reason.error()),
        (-1, Some(EvalError::StoreError))
    );
    wait_until("the warm reader to notice", || {
        assert_eq!(number(&warm, "is-blocked"), 1);
        warm.status().state() == State::Interrupted
    });

    let_in(&server, "writer");
    wait_until("the refill", || {
        assert_eq!(number(&warm, "is-blocked"), 1);
        number(&cold, "is-blocked") == 1 && warm.status().state() == State::Valid
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_silent_writer_does_not_undo_a_kill_switch_and_a_store_that_is_behind_is_mended() {
    let server = Server::start();
    let [silent, current] = [(); 2].map(|()| MockService::with_data(Data::new().value("on", 1)));
    let behind = writer(&silent, account(&server, "behind", &["+@all"]));
    let _ahead = writer(&current, server.store());
    server.wait_for_value("on", 1);
    let old = server.flag("on");

    lock_out(&server, "behind");
    wait_until("the outage", || are_writes_failing(&behind));
    current.set_value("on", 0);
    server.wait_for_value("on", 0);
    let_in(&server, "behind");
    wait_until("the recovery", || {
        assert_eq!(server.flag("on")["variations"][0], 0);
        !are_writes_failing(&behind)
    });
    behind.close_blocking().unwrap();
    assert_eq!(server.flag("on")["variations"][0], 0);

    server.put_flag("on", &old);
    server.wait_for_value("on", 0);
}

#[test]
#[ignore = "needs redis-server"]
fn readers_grow_stale_from_when_the_writer_ended() {
    let (server, mock) = (Server::start(), MockService::with_data(many_flags(1)));
    let writer = writer(&mock, server.store());
    wait_for_record(&server);
    let warm = reader(server.store());
    writer.close_blocking().unwrap();
    let ended = Instant::now();

    wait_until("three seconds", || ended.elapsed().as_secs() >= 3);
    for reader in [warm, reader(server.store())] {
        assert_eq!(number(&reader, "flag-0"), 1);
        let least = ended.elapsed() - Duration::from_millis(50);
        assert!(reader.status().stale_for() >= least);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn redis_follows_a_flag_that_is_made_again_or_changes_at_one_version() {
    let server = Server::start();
    let mock = MockService::with_data(Data::new().flag("limit", serving(5, 5)));
    let _writer = writer(&mock, server.store());
    wait_for_record(&server);
    let reader = reader(server.store());
    mock.delete_flag("limit");
    wait_until("the tombstone", || server.flag("limit")["version"] == 6);
    for value in [1, 2] {
        mock.upsert_flag("limit", serving(1, value));
        server.wait_for_value("limit", value);
        assert_eq!(server.flag("limit")["version"], 1);
        wait_until("the reader", || number(&reader, "limit") == value);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn an_account_that_can_only_read_has_views_and_all_flags() {
    let (server, mock) = (Server::start(), MockService::with_data(many_flags(3)));
    let _writer = writer(&mock, server.store());
    wait_for_record(&server);
    let reader = reader(account(&server, "reader", &["+@read", "+@connection"]));
    mock.set_value("flag-1", 2);
    wait_until("the change", || {
        reader.for_context(&user()).variation("flag-1", -1) == 2
    });
    let all = reader.all_flags(&user(), Default::default());
    assert_eq!(all.iter().count(), 3);
    assert_eq!(reader.status().last_error(), None);
}

#[test]
#[ignore = "needs redis-server"]
fn a_redis_that_is_out_of_memory_shows_in_the_status_and_is_not_flooded() {
    let server = Server::start_with(&["--maxmemory", "1"]);
    let mock = MockService::with_data(many_flags(10_000));
    let writer = writer(&mock, server.store());
    wait_until("the failure", || are_writes_failing(&writer));
    let error = writer.status().last_error().unwrap().to_string();
    assert!(error.contains("maxmemory"), "{error}");

    let (began, one_try) = (Instant::now(), statistic(&server, "total_net_input_bytes"));
    wait_until("five seconds", || began.elapsed().as_secs() >= 5);
    let sent = statistic(&server, "total_net_input_bytes");
    assert!(sent < one_try * 6, "{sent} bytes, and {one_try} at first");

    server.run::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    wait_until("the recovery", || !are_writes_failing(&writer));
    server.wait_for_value("flag-0", 1);
}

#[test]
#[ignore = "needs redis-server"]
fn a_reader_of_a_hundred_thousand_flags_fetches_only_what_changes() {
    let (server, mock) = (Server::start(), MockService::with_data(many_flags(100_000)));
    let store = PersistentStore::read_write(server.store());
    let writer = builder(&mock).store(store).start().unwrap();
    writer.ready_blocking(4 * PATIENCE).unwrap();
    wait_until("the flags", || !server.flag("flag-0").is_null());
    wait_for_record(&server);
    let store = PersistentStore::read_only(server.store()).cache_time(Duration::from_secs(1));
    let reader = daemon(store.lookup_timeout(PATIENCE)).start().unwrap();
    reader.ready_blocking(4 * PATIENCE).unwrap();

    let (began, before) = (Instant::now(), statistic(&server, "total_net_output_bytes"));
    let viewed = |key| reader.for_context(&user()).variation(key, -1);
    wait_until("three cache times", || {
        assert_eq!(viewed("flag-99999"), 1);
        began.elapsed().as_secs() >= 3
    });
    mock.set_value("flag-7", 2);
    wait_until("the change", || viewed("flag-7") == 2);
    let read = statistic(&server, "total_net_output_bytes") - before;
    assert!(read < 100_000, "{read} bytes");
}

#[test]
#[ignore = "needs redis-server"]
fn a_store_with_no_record_is_read_and_then_adopted() {
    let server = Server::start();
    server.put_flag("limit", &serving(1, 1));
    server.put_flag("gone", &serving(3, 3));
    server.mark_initialized();
    let reader = reader(server.store());
    assert_eq!([number(&reader, "limit"), number(&reader, "gone")], [1, 3]);

    let mock = MockService::with_data(Data::new().flag("limit", serving(2, 2)));
    let _writer = writer(&mock, server.store());
    wait_until("the new flags", || {
        [number(&reader, "limit"), number(&reader, "gone")] == [2, -1]
    });
    wait_for_record(&server);
    assert_eq!(record(&server)["flags"], 1);
    let mut keys: Vec<String> = server.run(&["KEYS", "*"]);
    keys.sort();
    let names = ["$flagkeel", "$flagkeel-clock", "$inited", "features"];
    assert_eq!(keys, names.map(|name| format!("launchdarkly:{name}")));
}

#[test]
#[ignore = "needs redis-server"]
fn a_lost_mark_is_put_back_with_no_write_of_an_item() {
    let server = Server::start();
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let _writer = writer(&mock, server.store());
    let is_marked = || server.run(&["EXISTS", "launchdarkly:$inited"]);
    wait_until("the first mark", is_marked);
    server.run::<()>(&["CONFIG", "RESETSTAT"]);
    server.run::<()>(&["DEL", "launchdarkly:$inited"]);
    wait_until("the mark", is_marked);
    let commands: String = server.run(&["INFO", "commandstats"]);
    assert!(!commands.contains("cmdstat_hset"), "{commands}");
}

#[test]
#[ignore = "needs redis-server"]
fn a_misspelt_prefix_is_named() {
    let server = Server::start();
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let _writer = writer(&mock, server.store().prefix("production"));
    let client = reader(server.store().prefix("prodcution"));
    let why = client.wait_for_flags_blocking(CACHE_TIME).unwrap_err();
    assert!(why.to_string().contains(r#""prodcution""#), "{why}");
    assert!(!client.status().has_data() && client.status().state() != State::Valid);

    let _another = writer(&mock, server.store().prefix("prodcution"));
    client.wait_for_flags_blocking(PATIENCE).unwrap();
    assert_eq!(number(&client, "limit"), 1);
}

#[test]
#[ignore = "needs redis-server"]
fn a_writer_of_another_environment_is_refused_by_name() {
    let server = Server::start();
    let [production, staging] = [("production", 1), ("staging", 9)].map(|(name, version)| {
        let mock =
            MockService::with_data(Data::new().flag("limit", serving(version, version as i64)));
        mock.set_environment_id(name);
        mock
    });
    let _rightful = writer(&production, server.store());
    wait_until("the name", || {
        record(&server)["environmentId"] == "production"
    });
    let intruder = writer(&staging, server.store());
    wait_until("the refusal", || are_writes_failing(&intruder));
    let error = intruder.status().last_error().unwrap().to_string();
    assert!(
        error.contains(r#""production", and not "staging""#),
        "{error}"
    );
    assert_eq!(number(&reader(server.store()), "limit"), 1);
}

#[test]
#[ignore = "needs redis-server"]
fn a_value_that_is_no_text_or_is_null_affects_only_its_flag() {
    let server = Server::start();
    server.put_flag("limit", &serving(1, 1));
    server.mark_initialized();
    let warm = reader(server.store());
    let script = r#"redis.call('HSET', KEYS[1], 'binary', '\255\254', 'gone', 'null')"#;
    server.run::<()>(&["EVAL", script, "1", "launchdarkly:features"]);
    server.put_flag("limit", &serving(2, 2));
    wait_until("the change", || number(&warm, "limit") == 2);
    let error = |key| warm.variation_detail(key, &user(), 0).reason.error();
    assert_eq!(error("binary"), Some(EvalError::MalformedFlag));
    assert_eq!(error("gone"), Some(EvalError::FlagNotFound));

    let data = Data::new().flag("limit", serving(3, 3));
    let mock = MockService::with_data(data.flag("binary", serving(1, 4)));
    let _writer = writer(&mock, server.store());
    wait_until("the writer's flags", || {
        [number(&warm, "limit"), number(&warm, "binary")] == [3, 4]
    });
}

#[test]
#[ignore = "needs redis-server"]
fn behind_another_sdk_an_idle_reader_fetches_no_items() {
    let server = Server::start();
    (0..200).for_each(|n| server.put_flag(&format!("flag-{n}"), &serving(1, 1)));
    server.mark_initialized();
    let reader = reader(account(&server, "reader", &["+@read", "+@connection"]));
    server.run::<()>(&["CONFIG", "RESETSTAT"]);
    let calls = || server.run::<String>(&["INFO", "commandstats"]);
    wait_until("five looks", || {
        let looks = calls()
            .split("cmdstat_exists:calls=")
            .nth(1)
            .map(str::to_owned);
        looks.is_some_and(|rest| rest.split(',').next().unwrap().parse::<u32>().unwrap() >= 5)
    });
    assert!(
        ["hgetall", "hscan", "hmget"]
            .iter()
            .all(|it| !calls().contains(it)),
        "{}",
        calls()
    );

    server.put_flag("flag-7", &serving(2, 2));
    wait_until("the change", || number(&reader, "flag-7") == 2);
}
