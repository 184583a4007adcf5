//! Items in a real Redis: odd bytes, the order of writes, and memory.

use flagkeel::sources::ItemKind::{self, Flag, Segment};
use flagkeel::stores::{FlagStore, StoredItem, Swap};
use serde_json::{Value, json};

use super::cluster::{FLAGS, cluster, store};
use super::server::Server;
use super::swap;

pub(super) fn item(kind: ItemKind, key: &str, version: u64) -> StoredItem {
    let json = json!({"key": key, "version": version}).to_string();
    let key = key.to_owned();
    StoredItem { kind, key, json }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn bytes_that_are_not_utf8_spoil_only_themselves_and_can_be_replaced() {
    let server = Server::start();
    let (store, good) = (server.store(), item(Flag, "good", 1));
    store
        .replace_all(std::slice::from_ref(&good))
        .await
        .unwrap();
    let bytes = b"{\"version\":9,\"key\":\"\xff\"}";
    let mut writes = redis::pipe();
    writes.hset(FLAGS, "bad", bytes).hset(FLAGS, b"\xff", "{}");
    writes.set("launchdarkly:$flagkeel", bytes);
    let mut client = redis::Client::open(("127.0.0.1", server.port)).unwrap();
    writes.exec(&mut client).unwrap();

    let json = store.get(Flag, "bad").await.unwrap().unwrap();
    assert!(serde_json::from_str::<Value>(&json).is_err());
    let bad = StoredItem {
        json,
        ..item(Flag, "bad", 0)
    };
    let mut all = store.get_all().await.unwrap();
    all.sort_by_key(|item| item.key.clone());
    assert_eq!(all, [bad.clone(), good.clone()]);
    let keys = ["bad", "good"].map(|key| (Flag, key.to_owned()));
    let texts = [Some(bad.json.clone()), Some(good.json)];
    assert_eq!(store.get_many(&keys).await.unwrap(), texts);
    assert!(store.swap(&[swap(&bad, Some("{}"))]).await.unwrap());
    assert_eq!(server.flag("bad"), json!({}));

    let record = store.probe().await.unwrap().unwrap().survey.record;
    assert_eq!(record, Some(bad.json));
    assert!(store.swap_record(record.as_deref(), "new").await.unwrap());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_segment_outlasts_the_flag_that_needs_it_when_the_flags_node_is_full() {
    let [flags, _segments, rest] = cluster(None);
    let store = store(&rest);
    let old = [item(Flag, "gated", 1), item(Segment, "blocked", 1)];
    let (off, added) = (item(Flag, "gated", 2), item(Segment, "added", 1));
    let tombstone = r#"{"key":"blocked","version":2,"deleted":true}"#;
    for deletion in [Some(tombstone), Some("null"), None] {
        let mut new = vec![off.clone(), added.clone()];
        new.extend(deletion.map(|json| StoredItem {
            json: json.to_owned(),
            ..old[1].clone()
        }));
        let swaps = [
            swap(&old[1], deletion),
            swap(&old[0], Some(&off.json)),
            Swap {
                held: None,
                ..swap(&added, Some(&added.json))
            },
        ];
        for method in ["swap", "replace_all", "upsert"] {
            let write = async || match method {
                "swap" => store.swap(&swaps).await.map(drop),
                "replace_all" => store.replace_all(&new).await,
                _ => store.upsert(&new).await,
            };
            store.replace_all(&old).await.unwrap();
            flags.run("CONFIG SET maxmemory 1");
            let failure = write().await.unwrap_err().to_string();
            assert!(failure.contains("OOM"), "{failure}");
            for StoredItem { kind, key, json } in [&old[0], &old[1], &added] {
                let found = store.get(*kind, key).await.unwrap();
                assert_eq!(found.as_ref(), Some(json), "{method} of {deletion:?}");
            }

            flags.run("CONFIG SET maxmemory 0");
            if method != "upsert" {
                store.replace_all(&old).await.unwrap();
                write().await.unwrap();
                let found = store.get(Segment, "blocked").await.unwrap();
                assert_eq!(found.as_deref(), deletion);
            }
        }
    }
}

#[test]
#[ignore = "needs redis-server"]
fn ten_thousand_flags_are_written_and_read_with_no_second_copy() {
    const MB: u64 = 1_000_000;
    let server = Server::start();
    let store = server.store();
    let flag = |n| {
        let mut flag = item(Flag, &format!("flag-{n}"), 1);
        flag.json = format!("{:1600}", flag.json);
        flag
    };
    let items: Vec<_> = (0..10_000).map(flag).collect();
    let swaps = items
        .iter()
        .map(|it| swap(it, Some(&format!("{} ", it.json))));
    let swaps: Vec<_> = swaps.collect();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().unwrap();
    // The texts are 16 MB, and the redis crate takes up to 5 MB more to list them.
    for (method, most) in [
        ("replace_all", 2),
        ("swap", 2),
        ("get_all", 22),
        ("scan", 4),
    ] {
        let call = async {
            match method {
                "replace_all" => store.replace_all(&items).await.unwrap(),
                "swap" => assert!(store.swap(&swaps).await.unwrap()),
                "scan" => {
                    let (mut count, mut cursor) = (0, None);
                    while count == 0 || cursor.is_some() {
                        let (part, next) = store.scan(cursor.as_deref()).await.unwrap();
                        (count, cursor) = (count + part.len(), next);
                    }
                    assert_eq!(count, items.len());
                }
                _ => assert_eq!(store.get_all().await.unwrap().len(), items.len()),
            }
        };
        let used = allocation_counter::measure(|| runtime.block_on(call));
        assert!(used.bytes_max < most * MB, "{method}: {used:?}");
        assert!(used.bytes_current < MB as i64, "{method}: {used:?}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_large_swap_whose_last_key_has_changed_writes_nothing() {
    let server = Server::start();
    let store = server.store();
    let items: Vec<_> = (0..600).map(|n| item(Flag, &n.to_string(), 1)).collect();
    store.replace_all(&items).await.unwrap();
    store.upsert(&[item(Flag, "599", 2)]).await.unwrap();
    let removals: Vec<_> = items.iter().map(|item| swap(item, None)).collect();
    assert!(!store.swap(&removals).await.unwrap());
    assert_eq!(store.get_all().await.unwrap().len(), items.len());
}
