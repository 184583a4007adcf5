//! What one request tells of a real Redis: the revision, and the time.

use std::time::{Duration, SystemTime};

use flagkeel::sources::ItemKind::{Flag, Segment};
use flagkeel::stores::{FlagStore, Probe, Redis, check_flag_store};
use futures_util::future::join_all;

use super::cluster::{FLAGS, SEGMENTS, cluster, move_flags};
use super::failover::{Member, READER, WRITER};
use super::redis_items::item;
use super::sentinel::watching;
use super::server::Server;

const CLOCK: &str = "launchdarkly:$flagkeel-clock";

fn signed_in(scheme: &str, account: &str, place: &str) -> Redis {
    Redis::new(format!("{scheme}://{account}@{place}")).unwrap()
}

async fn probe(store: &Redis) -> Probe {
    store.probe().await.unwrap().unwrap()
}

async fn revision(store: &Redis) -> u64 {
    probe(store).await.revision.expect("a revision")
}

/// Each write is made twice, and leaves the counts as they were at least once.
async fn expect_revisions(reader: &Redis, flags: &Member, segments: &Member, rest: &Member) {
    let mut last = revision(reader).await;
    for (node, command, is_change) in [
        (flags, format!("HSET {FLAGS} a 1"), true),
        (segments, format!("HSET {SEGMENTS} a 1"), true),
        (rest, "SET launchdarkly:$flagkeel x".into(), false),
        (rest, "SET launchdarkly:$inited x".into(), false),
        (rest, format!("SET {CLOCK} x"), false),
        (rest, "HSET other:features a 1".into(), false),
        (flags, "CLIENT KILL USER reader".into(), true),
        (segments, "FLUSHALL".into(), true),
    ] {
        for _ in 0..2 {
            node.run(&command);
            let now = revision(reader).await;
            assert_eq!(now != last, is_change, "{command}");
            last = now;
            assert_eq!(revision(reader).await, last, "at rest after {command}");
        }
    }
    flags.run(&format!("HSET {FLAGS} a 1"));
    for removal in [format!("DEL {FLAGS}"), format!("PEXPIREAT {FLAGS} 1")] {
        let before = revision(reader).await;
        flags.run(&removal);
        flags.run(&format!("HSET {FLAGS} a 1"));
        assert_ne!(revision(reader).await, before, "{removal}");
    }
}

/// Checks by each server's own count of the times that it has read from a socket.
async fn expect_one_request_each(reader: &Redis, nodes: &[&Member]) {
    const PROBES: u64 = 20;
    let connect = |node: &&Member| {
        let client = redis::Client::open(("127.0.0.1", node.server.port)).unwrap();
        client.get_connection().unwrap()
    };
    let mut connections: Vec<_> = nodes.iter().map(connect).collect();
    let mut count = || -> Vec<u64> {
        let reads = |connection: &mut redis::Connection| {
            let stats: redis::InfoDict = redis::cmd("INFO").query(connection).unwrap();
            stats.get("total_reads_processed").unwrap()
        };
        connections.iter_mut().map(reads).collect()
    };
    let before = count();
    for _ in 0..PROBES {
        probe(reader).await;
    }
    for (before, after) in before.into_iter().zip(count()) {
        let reads = after - before;
        assert!((PROBES..2 * PROBES).contains(&reads), "{reads} reads");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn on_one_server_the_revision_follows_the_two_hashes_and_nothing_else() {
    let node = Member::start(None, "");
    let reader = signed_in("redis", READER, &node.address());
    expect_revisions(&reader, &node, &node, &node).await;
    expect_one_request_each(&reader, &[&node]).await;

    let before = revision(&reader).await;
    node.run("CONFIG SET maxmemory-policy allkeys-lru maxmemory 1");
    node.wait_for("DBSIZE", "int(0)");
    node.run("CONFIG SET maxmemory 0");
    node.run(&format!("HSET {FLAGS} a 2"));
    assert_ne!(revision(&reader).await, before);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn under_sentinel_it_does_too() {
    let master = Member::start(None, "");
    let sentinel = watching(&master, None);
    let place = format!("{}/main", sentinel.address());
    let reader = signed_in("redis+sentinel", READER, &place);
    expect_revisions(&reader, &master, &master, &master).await;
    expect_one_request_each(&reader, &[&master]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn in_a_cluster_it_does_too_and_also_while_the_flags_move() {
    let [from, to, rest] = cluster(None);
    let reader = signed_in("redis+cluster", READER, &from.address());
    expect_revisions(&reader, &from, &to, &rest).await;
    expect_one_request_each(&reader, &[&from, &to, &rest]).await;

    let writer = signed_in("redis+cluster", WRITER, &from.address());
    let mut version = 1;
    let expect_a_change = async || {
        let before = revision(&reader).await;
        assert_eq!(revision(&reader).await, before);
        version += 1;
        writer.upsert(&[item(Flag, "a", version)]).await.unwrap();
        assert_ne!(revision(&reader).await, before);
    };
    move_flags([&from, &to, &rest], expect_a_change).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn no_write_is_missed_while_others_probe_through_the_same_value() {
    let server = Server::start();
    let (store, clone) = (server.store(), server.store());
    let check = async |store: &Redis, key| {
        let mut before = revision(store).await;
        for version in 1..300 {
            let writer = if version % 2 == 0 { store } else { &clone };
            let items = [item(Segment, key, version)];
            // The writers may crowd each other out.
            while writer.upsert(&items).await.is_err() {}
            let after = revision(store).await;
            assert_ne!(after, before, "version {version}");
            before = after;
        }
    };
    join_all([check(&store, "a"), check(&store, "b"), check(&clone, "c")]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_refuses_hello_or_tracking_gives_all_but_a_revision() {
    let account = ["--user", "app", "on", ">hunter2", "~*", "+@all"];
    for refusal in [
        &["--rename-command", "HELLO", ""][..],
        &["-client|tracking"],
    ] {
        let server = Server::start_with(&[&account, refusal].concat());
        let place = format!("127.0.0.1:{}", server.port);
        let store = signed_in("redis", "app:hunter2", &place);
        check_flag_store(&store).await.unwrap();
        let probe = probe(&store).await;
        assert_eq!((probe.revision, probe.time.is_some()), (None, true));

        // The refusal of an unknown command quotes its arguments.
        let failure = signed_in("redis", "app:hunter3", &place).probe().await;
        let failure = failure.unwrap_err().to_string();
        assert!(!failure.contains("hunter"), "{failure}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_manuals_writer_makes_the_clock_and_its_reader_tells_the_time() {
    let (alone, [seed, _segments, rest]) = (Member::start(None, ""), cluster(None));
    for (scheme, seed, node) in [("redis", &alone, &alone), ("redis+cluster", &seed, &rest)] {
        let [reader, writer] = [READER, WRITER].map(|who| signed_in(scheme, who, &seed.address()));
        let mut held = None;
        for loss in [format!("DEL {CLOCK}"), format!("EXPIRE {CLOCK} 86400")] {
            node.run(&loss);
            assert_eq!(probe(&reader).await.time, None);
            assert_eq!(probe(&writer).await.time, None);
            assert!(writer.swap_record(held, "record").await.unwrap());
            held = Some("record");

            let before = SystemTime::now() - Duration::from_millis(1);
            let time = probe(&reader).await.time.unwrap();
            assert!((before..=SystemTime::now()).contains(&time));
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_clock_that_cannot_be_made_fails_no_swap_and_is_tried_again() {
    let node = Member::start(None, "");
    let writer = signed_in("redis", WRITER, &node.address());
    node.run("ACL SETUSER writer -pexpireat");
    probe(&writer).await;
    assert!(writer.swap_record(None, "first").await.unwrap());
    assert_eq!(probe(&writer).await.time, None);

    node.run("ACL SETUSER writer +pexpireat");
    assert!(writer.swap_record(Some("first"), "next").await.unwrap());
    assert!(probe(&writer).await.time.is_some());
}
