use proptest::prelude::*;
use serde_json::json;

use super::{Matcher, ORDINARY_BYTES, PatternCompiler, RegexTree, portable_pattern};
use crate::model::{CompiledFlag, Entry};
use crate::test_support::{matching, seeded};

/// `None` if the pattern is invalid. Both engines must agree.
fn finds(source: &str, text: &str) -> Option<bool> {
    let is_found = PatternCompiler::new()
        .compile(source)
        .unwrap()?
        .is_match(text);
    let general = Matcher::general(&RegexTree::parse(source).unwrap()?).unwrap();
    assert_eq!(general.is_match(text), is_found, "{source} in {text}");
    Some(is_found)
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
        (vec![r"\pL{1000}".repeat(100)], "200,000 steps"),
        (vec![r"\pL".repeat(10_000)], "500 Unicode classes"),
        (vec!["a{1000}b{1000}".repeat(10); 1000], "2,000,000 steps"),
        (
            vec![format!("{}a{}", "(".repeat(10_000), ")".repeat(10_000))],
            "nested too deeply",
        ),
    ] {
        let json =
            matching(json!({"attribute": "key", "op": "matches", "values": patterns})).to_string();
        let memory = allocation_counter::measure(|| {
            let entry = Entry::<CompiledFlag>::compile("f", &json);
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

#[test]
fn a_repeated_unicode_class_takes_kilobytes_and_is_searched_without_allocating() {
    let tree = RegexTree::parse(r"^[\pL\pN ]{1,100}-7$").unwrap().unwrap();
    let table = Matcher::table(&tree, 2 * ORDINARY_BYTES).unwrap();
    let longest = format!("{}-7", "北".repeat(100));
    let too_long = format!("é{longest}");
    let search = || assert!(table.is_match(&longest) && !table.is_match(&too_long));
    assert_eq!(allocation_counter::measure(search).count_total, 0);
}

#[test]
fn only_cheap_patterns_are_compiled_before_they_are_read() {
    for (source, is_cheap) in [(r"^[\w.]+@example\.com$", true), (r"^\pL{1,200}$", false)] {
        let pattern = PatternCompiler::new().compile(source).unwrap().unwrap();
        assert_eq!(pattern.kept.get().is_some(), is_cheap, "{source}");
        assert!(!pattern.is_match("!"));
        assert!(pattern.kept.get().is_some(), "{source}");
    }
}

#[test]
fn a_matcher_claims_the_memory_that_it_holds() {
    for source in [
        r"^u-\d+$",
        r"^\pL{1,40}$",
        "[ab]*a[ab]{20}$",
        "^.{300}$",
        "ada|bob|eve",
    ] {
        let tree = RegexTree::parse(source).unwrap().unwrap();
        for build in [
            |tree: &_| Matcher::table(tree, usize::MAX),
            Matcher::general,
        ] {
            let mut matcher = None;
            let held = allocation_counter::measure(|| matcher = build(&tree).map(Box::new));
            let claimed = matcher.map_or(0, |matcher| matcher.memory_usage());
            assert!(
                held.bytes_current as usize <= claimed + claimed / 8,
                "{source}: {claimed} for {held:?}"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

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

    #[test]
    fn stand_ins_change_no_answer(
        pattern in r"(\(\?i\))?\^?((é|ª|k|λ|\.|\\pN|\\p\{Greek\}|\[\^?é-λ\]|\(\\PN\|北\))[*+?]?){0,2}\\[pP][NP](é|\[\^λ\])?\$?",
        texts in prop::collection::vec("[k1!éÉªλΛ北٤—\u{212a}\u{80}\u{d7ff}\u{e000}\u{10ffff}]{0,4}", 30),
    ) {
        let expected = regex_automata::meta::Regex::new(&pattern).unwrap();
        let actual = PatternCompiler::new().compile(&pattern).unwrap().unwrap();
        for text in texts {
            prop_assert_eq!(actual.is_match(&text), expected.is_match(&text), "{}", text);
        }
    }
}

#[test]
fn a_pattern_is_rewritten_into_what_other_engines_read_alike() {
    for (source, portable) in [
        (r"(?i)^an+$", "^[Aa][Nn]+$"),
        (r"\A\w{2,}\z", "^[0-9A-Z_a-z]{2,}$"),
        (r"[[:digit:]-]{3}\D?", r"[\-0-9]{3}[^0-9]?"),
        (r"(?P<n>ann|zo)\Q.b\E\b", r"(?:ann|zo)\.b\b"),
        (r"(?s:.)(?:ab){1,2}😀*", r"[\s\S](?:ab){1,2}(?:😀)*"),
        (r"a{,2}", r"a\{,2\}"),
        (r"\<😀+", "<(?:😀)+"),
    ] {
        assert_eq!(portable_pattern(source).as_deref(), Some(portable));
        assert_eq!(portable_pattern(portable).as_deref(), Some(portable));
    }
    let too_long = r"\w".repeat(4000);
    for kept in [r"^(a|b).*\.com$", r"\p{L}", "(?m)^a", "[a", &too_long] {
        assert_eq!(portable_pattern(kept), None, "{kept}");
    }
}
