use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use serde_json::value::to_raw_value;
use tokio::time::sleep;

use super::format::{Unusable, decode, encode};
use super::{CacheFile, RESTAMP, disk};
use crate::model::{ChangeSet, ItemKind};
use crate::runtime::{Clock, Latch};
use crate::sdk_key::SdkKey;
use crate::status::{Board, Freshness};
use crate::stores::archive::{Archive, Contents, Stamp};

fn key() -> SdkKey {
    SdkKey::parse("sample-key").unwrap()
}

fn contents() -> impl Strategy<Value = Contents> {
    let id = (
        prop_oneof![Just(ItemKind::Flag), Just(ItemKind::Segment)],
        any::<String>().prop_map(Arc::from),
    );
    let item = any::<(String, i64)>()
        .prop_map(|(text, number)| to_raw_value(&json!({text: number})).unwrap().into());
    (
        btree_map(id, item, 0..6),
        any::<Option<String>>(),
        0..1u64 << 45,
    )
        .prop_map(|(items, selector, millis)| {
            let stamp = Stamp {
                revision: 0,
                confirmed_at: UNIX_EPOCH + Duration::from_millis(millis),
            };
            Contents {
                items,
                selector,
                key: key(),
                stamp,
            }
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back(contents in contents()) {
        let read = decode(&encode(contents.clone()).unwrap(), &key()).unwrap();
        prop_assert_eq!(format!("{read:?}"), format!("{contents:?}"));
    }

    #[test]
    fn no_changed_or_missing_byte_goes_unnoticed(contents in contents(), at: prop::sample::Index, flip in 1..=255u8) {
        let mut file = encode(contents).unwrap();
        let at = at.index(file.len());
        prop_assert_eq!(decode(&file[..at], &key()).err(), Some(Unusable::Damaged));
        file[at] ^= flip;
        prop_assert!(decode(&file, &key()).is_err());
    }

    #[test]
    fn other_files_are_refused(file in vec(any::<u8>(), 0..200)) {
        prop_assert_eq!(decode(&file, &key()).err(), Some(Unusable::Damaged));
    }
}

#[test]
fn this_release_writes_the_format_of_the_sample() {
    let sample = include_bytes!("../../../tests/samples/format-1.cache");
    assert_eq!(encode(decode(sample, &key()).unwrap()).unwrap(), sample);
}

#[test]
fn only_old_temporary_files_are_cleared_away() {
    let folder = tempfile::tempdir().unwrap();
    let aged = |name: &str, seconds| {
        let path = folder.path().join(name);
        let file = std::fs::File::create(&path).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(seconds))
            .unwrap();
        path
    };
    let files = [
        aged("c.old.flagkeel-tmp", 3600),
        aged("c.new.flagkeel-tmp", 5),
        aged("c.bak", 3600),
    ];
    disk::replace(&folder.path().join("c"), b"flags").unwrap();
    assert_eq!(files.map(|path| path.exists()), [false, true, true]);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_stream_keeps_the_flags_young_only_while_it_is_live() {
    let (folder, archive) = (tempfile::tempdir().unwrap(), Arc::<Archive>::default());
    let board = Arc::new(Board::new(Clock::default()));
    board.update(|facts| facts.freshness = Freshness::Live);
    archive.record(ChangeSet::full(), SdkKey::none());
    let cache = CacheFile::new(&folder.path().join("cache"), Arc::clone(&archive)).unwrap();
    let shown = Arc::clone(&board);
    tokio::spawn(async move { cache.run(&shown, &Latch::default()).await });
    let is_restamped = async || {
        let before = archive.stamp();
        sleep(RESTAMP * 3 / 2).await;
        archive.stamp() != before
    };

    assert!(is_restamped().await);
    board.update(|facts| facts.freshness = Freshness::as_of(board.now()));
    assert!(!is_restamped().await);
}
