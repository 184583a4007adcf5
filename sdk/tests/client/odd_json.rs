//! JSON that is sound but odd spoils only the reads that need the odd part.

use flagkeel::sources::{Paged, Pagination};
use flagkeel::testing::TestFlags;
use flagkeel::{AllFlagsOptions, Client, Context, DataSystem, EvalError};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use crate::support::{builder, ready};

const HALF_A_PAIR: &str = r#""\ud83d""#;

fn serving(data: Data) -> Client {
    ready(builder(&MockService::with_data(data)))
}

/// A flag that is on, and falls through to its first variation.
fn flag(variations: &str, members: &str) -> String {
    format!(
        r#"{{"on": true, "variations": [{variations}], "fallthrough": {{"variation": 0}}, {members}}}"#
    )
}

/// Gives 1 if the clause matches, and otherwise 0.
fn matching(clause: &str) -> String {
    flag(
        "0, 1",
        &format!(r#""rules": [{{"variation": 1, "clauses": [{clause}]}}]"#),
    )
}

/// What the flag gives each of these users, or -1.
fn numbers<const N: usize>(client: &Client, flag: &str, users: [&str; N]) -> [i64; N] {
    users.map(|key| client.variation(flag, &Context::user(key).unwrap(), -1))
}

#[test]
fn half_a_surrogate_pair_in_a_list_matches_nobody_and_spoils_nothing() {
    let keys = format!(r#"[{HALF_A_PAIR}, "\ud83d\ude00", "a", "\ude00\ud83d"]"#);
    let flags = [
        matching(r#"{"op": "segmentMatch", "values": ["s"]}"#),
        matching(&format!(
            r#"{{"attribute": "key", "op": "in", "values": {keys}}}"#
        )),
        matching(&format!(
            r#"{{"attribute": "key", "op": "contains", "values": {keys}}}"#
        )),
        flag(
            "0, 1",
            &format!(r#""targets": [{{"variation": 1, "values": {keys}}}]"#),
        ),
    ];
    for flag in flags {
        let data = Data::new().raw_segment("s", &format!(r#"{{"included": {keys}}}"#));
        let client = serving(data.raw_flag("f", &flag));
        let found = numbers(&client, "f", ["a", "😀", "b", "\u{fffd}"]);
        assert_eq!(found, [1, 1, 0, 0], "{flag}");
    }
}

#[test]
fn an_oddity_that_decides_nothing_is_passed_over() {
    for members in [
        format!(r#"{HALF_A_PAIR}: 1"#),
        format!(r#""salt": {HALF_A_PAIR}"#),
        format!(r#""rules": [{{"id": {HALF_A_PAIR}, "variation": 0}}]"#),
        r#""offVariation": 1e999"#.into(),
        r#""rules": [{"clauses": [{"attribute": "a", "op": "in", "values": [[1e999]]}]}]"#.into(),
    ] {
        let client = serving(Data::new().raw_flag("f", &flag("7", &members)));
        assert_eq!(numbers(&client, "f", ["a"]), [7], "{members}");
    }
}

#[test]
fn the_last_of_a_repeated_member_counts() {
    let clause = r#"{"attribute": "key", "op": 5, "op": "in", "values": ["a"], "values": ["b"]}"#;
    let data = Data::new()
        .raw_flag("off", &flag("0, 1", r#""offVariation": 1, "on": false"#))
        .raw_flag("clause", &matching(clause))
        .raw_flag(
            "segment",
            &matching(r#"{"op": "segmentMatch", "values": ["s"]}"#),
        )
        .raw_segment("s", r#"{"included": ["a"], "\u0069ncluded": ["b"]}"#);
    let client = serving(data);
    let found = ["off", "clause", "segment"].map(|flag| numbers(&client, flag, ["a", "b"]));
    assert_eq!(found, [[1, 1], [0, 1], [0, 1]]);
}

#[test]
fn a_variation_that_cannot_be_read_spoils_only_the_reads_that_give_it() {
    for odd in ["1e999", r#"{"a": [-1e999]}"#, HALF_A_PAIR] {
        let variations = format!("7, {odd}");
        let for_b = r#""targets": [{"variation": 1, "values": ["b"]}]"#;
        let needs = r#""prerequisites": [{"key": "f", "variation": 1}], "offVariation": 1"#;
        let data = Data::new()
            .raw_flag("f", &flag(&variations, for_b))
            .raw_flag(
                "off",
                &flag(&variations, r#""on": false, "offVariation": 1"#),
            )
            .raw_flag("needs", &flag("1, 0", needs));
        let client = serving(data);
        assert_eq!(numbers(&client, "f", ["a"]), [7], "{odd}");
        assert_eq!(numbers(&client, "needs", ["a", "b"]), [0, 1]);

        let b = Context::user("b").unwrap();
        let all = client.all_flags(&b, AllFlagsOptions::new());
        for key in ["f", "off"] {
            let detail = client.variation_detail(key, &b, json!("default"));
            assert_eq!(detail.value, "default");
            assert_eq!(detail.reason.error(), Some(EvalError::MalformedFlag));
            assert!(
                detail
                    .cause
                    .unwrap()
                    .starts_with("variation 1 cannot be read")
            );
            let among_all = all.get(key).unwrap();
            assert_eq!(
                (among_all.value, among_all.reason),
                (&Value::Null, detail.reason)
            );
        }
    }
}

#[test]
fn an_odd_record_does_not_fail_a_paged_load() {
    let odd = |key, variations| {
        flag(
            variations,
            &format!(r#""key": "{key}", "salt": {HALF_A_PAIR}"#),
        )
    };
    let data = Data::new().value("plain", 1);
    let data = data.raw_flag("unused", &odd("unused", "7, 1e999"));
    let mock = MockService::with_data(data.raw_flag("used", &odd("used", "1e999")));
    let pages = Paged::new(
        format!("{}/flags", mock.url()),
        Pagination::offset("offset"),
    );
    let pages = pages.records("/items");
    let mapped = pages.clone().map_records(|_, record| Ok(record));
    for (source, expected) in [(pages, [1.0, 7.0, -1.0]), (mapped, [1.0, -1.0, -1.0])] {
        let client = ready(builder(&mock).data_system(DataSystem::custom().initializer(source)));
        let user = Context::user("a").unwrap();
        let found = ["plain", "unused", "used"].map(|key| client.variation(key, &user, -1.0));
        assert_eq!(found, expected);
    }
}

#[test]
fn a_service_cannot_write_the_flag_that_test_flags_makes_with_set_for() {
    let falling_to = |choice| json!({"on": true, "variations": [7], "fallthrough": choice});
    let fixed = falling_to(json!({"flagkeelNoValue": true, "variation": 0}));
    let empty = falling_to(json!({"flagkeelNoValue": true}));
    let client = serving(Data::new().flag("fixed", fixed).flag("empty", empty));
    let user = Context::user("a").unwrap();
    let read = |client: &Client, key| {
        let detail = client.variation_detail(key, &user, -1);
        (detail.value, detail.reason.error())
    };
    assert_eq!(read(&client, "fixed"), (7, None));
    assert_eq!(read(&client, "empty"), (-1, Some(EvalError::MalformedFlag)));

    let flags = TestFlags::new();
    flags.set_for("for-another", &Context::user("b").unwrap(), 7);
    assert_eq!(read(&flags.client(), "for-another"), (-1, None));
}
