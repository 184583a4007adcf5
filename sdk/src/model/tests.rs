use std::cmp::Ordering;
use std::time::{Duration, UNIX_EPOCH};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::date::Date;
use super::key_set::KeySet;
use super::pattern::PatternCompiler;
use super::version::Version;
use super::*;
use crate::client::read::fixtures::{flag, in_segments, matching, seeded};
use crate::context::hash_text;
use crate::model::ItemKind;

fn compile(json: &str) -> Entry<CompiledFlag> {
    Entry::compile("f", json)
}

/// `None` if the pattern is invalid.
fn finds(pattern: &str, text: &str) -> Option<bool> {
    Some(
        PatternCompiler::new()
            .compile(pattern)
            .unwrap()?
            .is_match(text),
    )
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
    for json in ["null", "[]", "7", r#"{"variations": [[1e999]]}"#, &deep] {
        assert!(compile(json).failure().is_some(), "{json:.40}");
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

#[test]
fn patterns_mean_what_they_mean_in_re2() {
    for (pattern, found_in, not_in) in [
        (r"^\d+$", "42", "٤٢"),
        (r"^\w+$", "zoe_1", "zoë"),
        (r"^[^\W\d]$", "a", "1"),
        (r"\s", "a b", "a\u{a0}\u{b}b"),
        (r"\bpro\b", "épro", "apro"),
        (r"a\B", "ab", "aé"),
        (r"^.{3}$", "zoë", "zo\n"),
        (r"(?i)^ZOË$", "zoë", "zoe"),
        (r"\Qa.b\E+", "a.bb", "axb"),
        (r"a{,2}{x", "a{,2}{x", "aa"),
        (r"^a{2,}?$", "aaa", "a"),
        (r"^[[a&&b]$", "&", "c"),
        (r"^[]~~-]$", "-", "a"),
        (r"^[:a:]$", ":", "b"),
        (r"^[[:alpha:]\d-]+$", "a1-", "é"),
        (r"\<\101\x42\x{43}\_", "<ABC_", "ABC"),
        (r"^\pL\p{^Greek}\P{^Greek}$", "éaλ", "éλλ"),
        (r"(?P<n>a)(?<m>b)(?s:.)", "ab\n", "ab"),
        (r"a$", "a", "a\n"),
        // Too many states for a table.
        (
            r"[ab]*a[ab]{20}$",
            "abbbbbbbbbbbbbbbbbbbb",
            "bbbbbbbbbbbbbbbbbbbbb",
        ),
    ] {
        assert_eq!(
            (finds(pattern, found_in), finds(pattern, not_in)),
            (Some(true), Some(false)),
            "{pattern}"
        );
    }
    for invalid in [
        "(",
        "[a",
        "*",
        "a**",
        "a++",
        r"(a)\1",
        "(?=a)",
        "(?x)a",
        r"\u0041",
        r"\pé",
        "[z-a]",
        "[[:nope:]]",
        "a{1001}",
        "(a{100}){100}",
        "a{2,1}",
        "\\",
    ] {
        assert_eq!(finds(invalid, "a"), None, "{invalid}");
    }
}

#[test]
fn optional_ends_of_a_pattern_change_no_answer() {
    for (pattern, text, expected) in [
        (".*@a.*", "x\n@a", true),
        (".*@a.*", "a@", false),
        ("a*b?", "c", true),
        ("^.*b", "a\nb", false),
        ("a.*$", "a\nb", false),
        (".+a", "a", false),
    ] {
        assert_eq!(finds(pattern, text), Some(expected), "{pattern}");
    }
}

#[test]
fn a_huge_pattern_makes_its_item_undecodable() {
    for (patterns, cause) in [
        (vec!["a".repeat(10 << 20)], "longer than"),
        (vec![r"\pL{1000}".repeat(100)], "more than 8 MiB"),
        (vec!["a{1000}b{1000}".repeat(10); 1000], "more than 8 MiB"),
        (
            vec![format!("{}a{}", "(".repeat(10_000), ")".repeat(10_000))],
            "nested too deeply",
        ),
    ] {
        let json =
            matching(json!({"attribute": "key", "op": "matches", "values": patterns})).to_string();
        let memory = allocation_counter::measure(|| {
            let entry = compile(&json);
            assert!(
                entry
                    .failure()
                    .is_some_and(|failure| failure.contains(cause)),
                "{cause}"
            );
        });
        assert!(memory.bytes_max < 64 << 20, "{cause}: {memory:?}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_key_set_holds_exactly_its_keys(keys in prop::collection::vec("[ab\"é]{0,3}", 0..30), probe in "[ab\"é]{0,3}") {
        let set: KeySet = serde_json::from_str(&Value::from(keys.clone()).to_string())?;
        prop_assert_eq!(set.contains(hash_text(&probe), &probe), keys.contains(&probe));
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

    #[test]
    fn any_text_is_a_pattern_or_not_and_matches_itself_when_quoted(text in r"[\\\[\](){}^$.*+?|:,&~pxdbQ01aé-]{0,10}") {
        prop_assert!(PatternCompiler::new().compile(&text).is_ok());
        let quoted = format!(r"^\Q{text}\E$");
        prop_assert_eq!(finds(&quoted, &text), Some(true));
        prop_assert_eq!(finds(&quoted, &format!("{text}!")), Some(false));
    }

    #[test]
    fn patterns_agree_with_the_regex_crate_on_ascii(
        pattern in r"\^?((a|b|\.|\\d|\\W|\[\^?ab?\]|\(a\|b1\))(\*|\+|\?|\{1,2\})?|\\b){0,4}\$?",
        text in "[ab1 ]{0,6}",
    ) {
        let expected = regex_automata::meta::Regex::new(&pattern).unwrap().is_match(&text);
        prop_assert_eq!(finds(&pattern, &text), Some(expected));
    }
}
