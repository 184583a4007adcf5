use std::cmp::Ordering;
use std::time::{Duration, UNIX_EPOCH};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::date::Date;
use super::key_set::KeySet;
use super::version::Version;
use super::*;
use crate::context::hash_text;
use crate::model::ItemKind;
use crate::test_support::{flag, in_segments, seeded};

fn compile(json: &str) -> Entry<CompiledFlag> {
    Entry::compile("f", json)
}

#[test]
fn nulls_and_unknown_members_are_ignored() {
    let entry = compile(
        r#"{"version": 3.0, "on": null, "rules": [{"clauses": null, "id": null, "new": [1]}],
            "targets": null, "fallthrough": null, "offVariation": null, "samplingRatio": null}"#,
    );
    let flag = entry.live().unwrap();
    assert_eq!((entry.version, flag.on, flag.rules.len()), (3, false, 1));
    assert_eq!(flag.analytics.sampling_ratio, 1);
}

#[test]
fn an_undecodable_item_keeps_its_version_and_a_short_cause() {
    let entry = compile(&json!({"version": 4, "on": "y".repeat(10_000)}).to_string());
    assert_eq!(entry.version, 4);
    let cause = entry.failure().unwrap();
    assert!(
        cause.starts_with("invalid type") && cause.len() <= 200,
        "{cause}"
    );
    let deep = format!(
        r#"{{"variations": [{}{}]}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    for json in ["null", "[]", "7", r#"{"on": true"#, &deep] {
        assert!(compile(json).failure().is_some(), "{json:.40}");
    }
    for (json, cause) in [
        (r#"{ "on":  5 }"#, "expected a boolean at line 1 column 10"),
        (r#"{"salt": "", "salt": "", "on": 5}"#, "expected a boolean"),
    ] {
        assert!(compile(json).failure().unwrap().contains(cause), "{json}");
    }
}

#[test]
fn a_tombstone_is_one_whatever_else_it_holds() {
    for json in [
        r#"{"version": 9, "deleted": true}"#,
        r#"{"rules": 1, "version": 9, "deleted": true}"#,
    ] {
        let entry = compile(json);
        assert!(entry.is_deleted() && entry.version == 9, "{json}");
    }
}

#[test]
fn an_item_lists_what_it_refers_to() {
    let rules = json!([{"clauses": [in_segments(&["s", "t"])]}]);
    let json = flag(json!({"prerequisites": [{"key": "p"}], "rules": rules})).to_string();
    let listed = |kind| {
        let item = Item::compile(kind, "x", &json);
        let names = item
            .references()
            .into_iter()
            .map(|(kind, key)| format!("{kind} {}", key.as_str()));
        names.collect::<Vec<_>>()
    };
    assert_eq!(listed(ItemKind::Flag), ["flag p", "segment s", "segment t"]);
    assert_eq!(listed(ItemKind::Segment), ["segment s", "segment t"]);
}

#[test]
fn whole_milliseconds_are_written_with_three_decimals() {
    for (read, written) in [
        ("2026-01-01T00:00:00.0Z", "2026-01-01T00:00:00Z"),
        ("2026-01-01T00:00:00.5-08:00", "2026-01-01T08:00:00.500Z"),
        ("2026-01-01T00:00:00.001Z", "2026-01-01T00:00:00.001Z"),
        (
            "2026-01-01T00:00:00.0015Z",
            "2026-01-01T00:00:00.001500000Z",
        ),
    ] {
        assert_eq!(Date::parse(read).unwrap().to_json(), written);
    }
}

#[test]
fn dates_follow_rfc_3339() {
    let millis = |ms: f64| Some(Date::from_millis(ms));
    assert_eq!(Date::parse("1970-01-01t01:00:00.25+01:00"), millis(250.9));
    assert_eq!(Date::parse("1969-12-31T23:59:59z"), millis(-1000.0));
    assert_eq!(
        Date::parse("2000-02-29T00:00:00-00:30"),
        millis(951_784_200_000.0)
    );
    assert!(Date::parse("1970-01-01T00:00:00.000000001Z") > millis(0.0));
    assert!(Date::parse("9999-12-31T23:59:59Z") < millis(1e300));
    for bad in [
        "2020-01-01",
        "2020-01-01T00:00:00",
        "2020-13-01T00:00:00Z",
        "2020-01-01T00:00:00.Z",
        "0",
    ] {
        assert_eq!(Date::parse(bad), None, "{bad}");
    }
}

#[test]
fn versions_follow_semver_with_optional_parts() {
    let order = |a, b| {
        Version::parse(a)
            .unwrap()
            .precedence(&Version::parse(b).unwrap().into_owned())
    };
    let rising = [
        "1.9.9",
        "2-1",
        "2-a",
        "2-rc",
        "2.0-rc.2",
        "2-rc.10",
        "2-rc.10.0",
        "2-rc.a",
        "2",
        "2.0.1",
        "10",
    ];
    for [low, high] in rising.array_windows() {
        assert_eq!(
            (order(low, high), order(high, low)),
            (Ordering::Less, Ordering::Greater),
            "{low} {high}"
        );
    }
    assert_eq!(order("2+a-b", "2.0.0+007"), Ordering::Equal);
    for bad in [
        "", "v2", "02", "2.", "2.0.0.0", "2-", "2-01", "2-a..b", "2+", "2+é", " 2",
    ] {
        assert!(Version::parse(bad).is_none(), "{bad}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_key_set_holds_exactly_its_keys(keys in prop::collection::vec("[ab\"é]{0,3}", 0..30), probe in "[ab\"é]{0,3}") {
        let set: KeySet = serde_json::from_str(&Value::from(keys.clone()).to_string())?;
        prop_assert_eq!(set.contains(hash_text(&probe), &probe), keys.contains(&probe));
        prop_assert_eq!(set.contains_text(&probe), keys.contains(&probe));
    }

    #[test]
    fn a_written_date_reads_back(millis in 0..253_402_300_799_000_u64, cut in 0..24_usize, junk in ".{0,3}") {
        let mut text = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(millis)).to_string();
        prop_assert_eq!(Date::parse(&text), Some(Date::from_millis(millis as f64)));
        text.replace_range(cut..=cut, &format!("{junk}?"));
        prop_assert_eq!(Date::parse(&text), None);
    }

    #[test]
    fn version_precedence_is_antisymmetric(a in "[012](\\.[01]){0,3}[-+]?[01a.é-]{0,4}", b in "[012]-[1a][.1a]{0,3}") {
        if let (Some(x), Some(y)) = (Version::parse(&a), Version::parse(&b)) {
            let owned = |text| Version::parse(text).unwrap().into_owned();
            prop_assert_eq!(x.precedence(&owned(&b)), y.precedence(&owned(&a)).reverse());
            prop_assert_eq!(x.precedence(&owned(&a)), Ordering::Equal);
        }
    }
}

#[test]
fn no_read_compiles_a_huge_item() {
    let keys: Vec<_> = (0..30_000).map(|n| format!("user-{n}")).collect();
    let mut flags = ChangeSet::full();
    flags.put(ItemKind::Segment, "huge", &json!({"included": keys}));
    flags.put(ItemKind::Segment, "small", &json!({"included": ["a"]}));
    let snapshot = Snapshot {
        contents: Contents::default().after(flags),
        overrides: None,
        retire: None,
    };
    let is_compiled = |key| {
        snapshot
            .original_segment(&Key::new(key))
            .unwrap()
            .is_compiled()
    };
    assert!(is_compiled("huge") && !is_compiled("small"));
}
