use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::format::{self, Encoded, Keys, Metadata, Unusable};
use super::saving;
use crate::dataset::Family;
use crate::model::{ChangeSet, Contents, ItemKind};
use crate::sdk_key::SdkKey;

fn key() -> SdkKey {
    SdkKey::parse("sample-key").unwrap()
}

fn encode(flags: &Contents, about: &Metadata) -> io::Result<Vec<u8>> {
    let mut file = Vec::new();
    Encoded::new(flags, about)?.write_to(&mut file)?;
    Ok(file)
}

fn decode(file: &[u8], key: Option<&SdkKey>) -> Result<(ChangeSet, Metadata), Unusable> {
    format::decode(file.to_vec(), key)
}

fn replace(path: &Path, expected: &[u8], contents: &[u8]) -> io::Result<bool> {
    saving::replace(path, expected, |out| out.write_all(contents))
}

fn flags() -> impl Strategy<Value = Contents> {
    let kind = prop_oneof![Just(ItemKind::Flag), Just(ItemKind::Segment)];
    btree_map((kind, any::<String>()), any::<(String, i64)>(), 0..6).prop_map(|items| {
        let mut set = ChangeSet::full();
        for ((kind, key), (text, number)) in items {
            set.put(kind, key, &json!({text: number}));
        }
        Contents::default().after(set)
    })
}

fn metadata() -> impl Strategy<Value = Metadata> {
    let owner = any::<Option<String>>()
        .prop_map(|name| name.map_or(Family::Fdv2, |name| Family::Alone(name.into())));
    let date = || (0..1u64 << 45).prop_map(|millis| UNIX_EPOCH + Duration::from_millis(millis));
    let selector = prop::option::of((owner, any::<String>()));
    (selector, date(), date()).prop_map(|(selector, confirmed_at, heard_at)| Metadata {
        is_from_files: selector.is_none(),
        keys: Keys::new(&key(), None),
        selector,
        confirmed_at,
        heard_at,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back(flags in flags(), about in metadata()) {
        let file = encode(&flags, &about).unwrap();
        let (read, read_about) = decode(&file, Some(&key())).unwrap();
        prop_assert_eq!(read_about, about);
        prop_assert_eq!(Contents::default().after(read).differences(&flags), []);
    }

    #[test]
    fn no_changed_or_missing_byte_goes_unnoticed(flags in flags(), about in metadata(), at: prop::sample::Index, flip in 1..=255u8) {
        let mut file = encode(&flags, &about).unwrap();
        let at = at.index(file.len());
        prop_assert_eq!(decode(&file[..at], Some(&key())).err(), Some(Unusable::Damaged));
        file[at] ^= flip;
        prop_assert!(decode(&file, Some(&key())).is_err());
    }

    #[test]
    fn other_files_are_refused(file in vec(any::<u8>(), 0..200)) {
        prop_assert_eq!(decode(&file, None).err(), Some(Unusable::Damaged));
    }
}

#[test]
fn this_release_writes_the_format_of_the_sample() {
    let sample = include_bytes!("../../../tests/samples/format-1.cache");
    let (flags, about) = decode(sample, Some(&key())).unwrap();
    assert_eq!(
        encode(&Contents::default().after(flags), &about).unwrap(),
        sample
    );
}

#[test]
fn the_selector_offline_in_a_file_is_none() {
    let about = Metadata {
        is_from_files: false,
        keys: Keys::new(&key(), None),
        selector: Some((Family::Fdv2, "offline".into())),
        confirmed_at: UNIX_EPOCH,
        heard_at: UNIX_EPOCH,
    };
    let file = encode(&Contents::empty_set(), &about).unwrap();
    assert_eq!(decode(&file, None).unwrap().1.selector, None);
}

#[test]
fn a_file_that_another_process_has_just_written_is_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("c");
    assert!(replace(&path, b"", b"theirs\n").unwrap());
    assert!(!replace(&path, b"", b"ours\n").unwrap());
    assert!(replace(&path, b"theirs\n", b"ours\n").unwrap());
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
    replace(&folder.path().join("c"), b"", b"flags").unwrap();
    assert_eq!(files.map(|path| path.exists()), [false, true, true]);
}
