//! `flagkeel diff`.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::{Folder, Run, merged};

/// A boolean flag that is on and gives false, with these members in the place of its own.
fn flag(members: Value) -> Value {
    let flag = json!({
        "on": true, "variations": [false, true], "offVariation": 0, "fallthrough": {"variation": 0},
    });
    merged(flag, members)
}

fn file(members: Value) -> Value {
    json!({"flags": {"f": flag(members)}})
}

fn rollout(shares: &[(u8, u32)]) -> Value {
    let shares = shares
        .iter()
        .map(|(it, weight)| json!({"variation": it, "weight": weight}));
    json!({"rollout": {"variations": Value::from_iter(shares)}})
}

fn rule(attribute: &str, values: Value, variation: u8) -> Value {
    json!({"variation": variation, "clauses": [{"attribute": attribute, "op": "in", "values": values}]})
}

fn saved(old: &Value, new: &Value) -> Folder {
    let folder = Folder::new();
    folder
        .save("old.json", old.to_string())
        .save("new.json", new.to_string());
    folder
}

#[track_caller]
fn assert_same(old: Value, new: Value) {
    assert_eq!(
        saved(&old, &new).run("diff old.json new.json").ok(),
        "No change\n"
    );
}

/// `lines` are all of the output but its last line.
#[track_caller]
fn assert_lines(old: Value, new: Value, lines: &[&str]) {
    let run = saved(&old, &new).run("diff old.json new.json");
    let shown = Vec::from_iter(run.out.lines());
    assert_eq!((run.code, &*run.err), (1, ""), "{run:?}");
    assert_eq!(&shown[..shown.len() - 1], lines);
}

#[track_caller]
fn assert_reasons(old: Value, new: Value, reasons: &[&str]) {
    let reasons = Vec::from_iter(reasons.iter().map(|it| format!("  {it}")));
    let lines = [r#"flag "f" changes"#]
        .into_iter()
        .chain(reasons.iter().map(|it| &**it));
    assert_lines(file(old), file(new), &Vec::from_iter(lines));
}

#[test]
fn swapping_a_rollouts_lines_takes_the_feature_from_those_who_had_it() {
    let old = json!({"fallthrough": rollout(&[(1, 5000), (0, 95_000)])});
    let raised = json!({"fallthrough": rollout(&[(1, 50_000), (0, 50_000)])});
    let swapped = json!({"fallthrough": rollout(&[(0, 50_000), (1, 50_000)])});
    assert_reasons(
        old.clone(),
        raised,
        &["everyone: 45% go from false to true"],
    );
    assert_reasons(
        old,
        swapped,
        &["everyone: 5% go from true to false, 50% from false to true"],
    );
}

#[test]
fn a_new_salt_seed_or_attribute_deals_everyone_afresh() {
    let old = json!({"fallthrough": rollout(&[(1, 10_000), (0, 90_000)])});
    for (name, value) in [
        ("salt", json!("s")),
        ("seed", json!(0)),
        ("bucketBy", json!("team")),
    ] {
        let mut new = old.clone();
        match name {
            "salt" => new[name] = value,
            _ => new["fallthrough"]["rollout"][name] = value,
        }
        let moves = "9% go from false to true, 9% from true to false";
        let reason = format!("everyone: a new {name} deals everyone afresh, so {moves}");
        let lacking = match name {
            "bucketBy" => Some("everyone: all who lack team now get true"),
            "contextKind" => Some("everyone: all who lack org key now get true"),
            _ => None,
        };
        assert_reasons(
            old.clone(),
            new,
            &Vec::from_iter([&*reason].into_iter().chain(lacking)),
        );
    }
}

#[test]
fn those_who_lack_the_attribute_move_as_one() {
    let mut new = json!({"fallthrough": rollout(&[(1, 1000), (0, 99_000)])});
    new["fallthrough"]["rollout"]["bucketBy"] = "team".into();
    let reasons = [
        "everyone: 1% go from false to true",
        "everyone: all who lack team go from false to true",
    ];
    assert_reasons(json!({}), new, &reasons);
}

#[test]
fn a_last_share_with_no_weight_still_takes_a_bucket() {
    assert_reasons(
        json!({"fallthrough": rollout(&[(1, 100_000), (0, 0)])}),
        json!({"fallthrough": {"variation": 1}}),
        &["everyone: under 0.001% go from false to true"],
    );
}

#[test]
fn what_changes_no_value_is_no_change() {
    let pro = rule("plan", json!(["pro", "team"]), 1);
    let adult = rule("age", json!([18]), 1);
    let notes = json!({"version": 4, "description": "Why", "x-own": 1, "salt": "unused"});
    assert_same(file(json!({})), file(notes));
    assert_same(json!({"flagValues": {"f": false}}), file(json!({})));
    assert_same(
        json!({"flagValues": {"f": {"a": 1.0}}}),
        json!({"flagValues": {"f": {"a": 1}}}),
    );
    assert_same(
        file(json!({"on": false})),
        file(json!({"on": false, "rules": [pro]})),
    );
    assert_same(
        file(json!({"rules": [pro, adult]})),
        file(json!({"rules": [adult, pro]})),
    );
    assert_same(
        file(json!({})),
        file(json!({"rules": [rule("age", json!([18]), 0)]})),
    );
}

#[test]
fn rules_are_matched_by_their_clauses() {
    let (pro, french) = (
        rule("plan", json!(["pro"]), 1),
        rule("country", json!(["fr"]), 0),
    );
    assert_reasons(
        json!({"rules": [pro]}),
        json!({"rules": [french, pro]}),
        &[r#"rule 0 (country in "fr"): now gives false"#],
    );
    assert_reasons(
        json!({"rules": [french, pro]}),
        json!({"rules": [pro, french]}),
        &[r#"rule 1 (country in "fr"): now tried after rule 0"#],
    );
    assert_reasons(
        json!({"rules": [pro]}),
        json!({"rules": [rule("plan", json!(["team", "pro"]), 1)]}),
        &[r#"rule 0: the list for plan in gains "team""#],
    );
    assert_reasons(
        json!({"rules": [pro]}),
        json!({"rules": [rule("plan", json!(["team"]), 1)]}),
        &[r#"rule 0: now needs plan in "team"; no longer needs plan in "pro""#],
    );
    assert_reasons(
        json!({"rules": [pro]}),
        json!({"rules": [pro], "on": false}),
        &[
            "it is turned off",
            r#"former rule 0 (plan in "pro"): no longer gives true"#,
        ],
    );
}

#[test]
fn targets_are_compared_by_key_and_across_kinds_by_order() {
    let target = |kind, key, it| json!({"contextKind": kind, "values": [key], "variation": it});
    let (ann, acme) = (target("user", "ann", 1), target("org", "acme", 0));
    assert_reasons(
        json!({}),
        json!({"targets": [ann]}),
        &[r#"user "ann": now listed as true"#],
    );
    assert_reasons(
        json!({"contextTargets": [ann, acme]}),
        json!({"contextTargets": [acme, ann]}),
        &["a target of org is now tried before one of user"],
    );
}

#[test]
fn a_change_is_followed_through_segments_and_prerequisites() {
    let of = |segment| json!([{"variation": 1, "clauses": [{"op": "segmentMatch", "values": [segment]}]}]);
    let set = |weight: u32| {
        json!({
            "flags": {
                "base": flag(json!({"rules": of("beta")})),
                "idle": flag(json!({"rules": of("beta"), "on": false})),
                "top": flag(json!({"prerequisites": [{"key": "base", "variation": 1}], "fallthrough": {"variation": 1}})),
            },
            "segments": {"beta": {"rules": [{"weight": weight, "clauses": []}]}},
        })
    };
    let lines = [
        r#"flag "base" changes"#,
        r#"  rule 0: segment "beta" has other members"#,
        r#"flag "top" changes"#,
        r#"  prerequisite "base": other contexts meet it"#,
        r#"    rule 0: segment "beta" has other members"#,
        r#"segment "beta" changes"#,
        r#"  rule 0 (kind in "user"): 12.345% go from out to in"#,
    ];
    assert_lines(set(10_000), set(22_345), &lines);
}

#[test]
fn a_prerequisite_can_change_while_its_own_value_stays() {
    let top = flag(
        json!({"prerequisites": [{"key": "base", "variation": 1}], "fallthrough": {"variation": 1}}),
    );
    let set = |base| json!({"flags": {"base": flag(base), "top": top}});
    let old = set(json!({"fallthrough": {"variation": 1}}));
    let reordered = set(json!({"variations": [true, false], "offVariation": 1}));
    let lines = [
        r#"flag "top" changes"#,
        r#"  prerequisite "base": the value needed goes from true to false"#,
        "    everyone: 100% go from met to unmet",
    ];
    assert_lines(old.clone(), reordered, &lines);
    let off = set(json!({"on": false, "offVariation": 1}));
    saved(&old, &off)
        .run("diff old.json new.json")
        .assert(1, "100% go from met to unmet");
}

#[test]
fn what_cannot_be_proven_equal_is_a_change() {
    let unchecked = |members| json!({"flags": {"f": flag(members)}, "unchecked": {"flags": ["f"]}});
    let with = |it| unchecked(json!({"fallthrough": {"variation": 0, "holdout": it}}));
    let lines = [
        r#"flag "f" changes"#,
        "  fallthrough/holdout goes from 1 to 2, which may decide values",
    ];
    assert_lines(with(1), with(2), &lines);
    assert_same(with(1), with(1));

    // The second rule is malformed, and only those who miss the first one reach it.
    let (fine, malformed) = (rule("plan", json!(["pro"]), 0), rule("", json!([1]), 0));
    let [old, new] =
        [[&fine, &malformed], [&malformed, &fine]].map(|it| unchecked(json!({"rules": it})));
    saved(&old, &new)
        .run("diff old.json new.json")
        .assert(1, "malformed");
}

#[test]
fn who_may_see_a_flag_and_its_events_are_changes_of_no_value() {
    assert_reasons(
        json!({}),
        json!({"clientSide": true}),
        &["browsers may now see it"],
    );
    let available = |phones| json!({"clientSideAvailability": {"usingEnvironmentId": true, "usingMobileKey": phones}});
    assert_same(file(json!({"clientSide": true})), file(available(false)));
    assert_reasons(
        json!({}),
        available(true),
        &["browsers may now see it", "phones may now see it"],
    );
    let of_service = json!({"key": "f", "version": 1, "salt": ""});
    assert_same(file(json!({})), file(of_service));
    let plain = json!({"flagValues": {"f": 1}});
    let opened = json!({"flagValues": {"f": 1}, "visibleTo": {"phones": ["f"]}});
    assert_lines(
        plain,
        opened,
        &[r#"flag "f" changes"#, "  phones may now see it"],
    );
    assert_reasons(
        available(true),
        available(false),
        &["phones may no longer see it"],
    );
    let tracked = json!({"trackEvents": true});
    assert_reasons(
        json!({}),
        tracked.clone(),
        &["events: trackEvents goes from unset to true"],
    );
    let run = saved(&file(json!({})), &file(tracked)).run("diff old.json new.json --json");
    run.assert(1, r#""valuesCanChange": false"#);
}

#[test]
fn real_contexts_are_counted_by_old_and_new_value() {
    let folder = saved(
        &file(json!({})),
        &file(json!({"rules": [rule("plan", json!(["pro"]), 1)]})),
    );
    let line = |it| {
        format!(
            "{}\n",
            json!({"key": format!("u-{it}"), "plan": if it < 4 { "pro" } else { "free" }})
        )
    };
    folder.save("users.jsonl", String::from_iter((0..10).map(line)));
    let counts = r#"
  another value for 4 of 10 contexts
    6 still with false
    4 from false to true, such as "u-0", "u-1", "u-2"
"#;
    let command = "diff old.json new.json --contexts users.jsonl";
    folder.run(command).assert(1, counts);
    folder.save("users.jsonl", "{\"key\": \"u\"}\n{\"key\": 7}\n");
    folder.run(command).assert(2, "users.jsonl:2: ");
}

#[test]
fn text_from_flags_stays_text() {
    let key = "`@all` <b>\u{1b}[2J\n# \u{202e}";
    let new = json!({"flags": {key: flag(json!({"variations": ["[a](b) #7"]}))}, "unchecked": {"flags": [key]}});
    let folder = saved(&json!({}), &new);
    let markdown = r#"### Changes to 1 flag

- flag `` "`@all` <b>\u001b[2J\n# \u{202e}" `` is added
  - everyone: 100% go from the default in code to `"[a](b) #7"`
"#;
    assert_eq!(
        folder.run("diff old.json new.json --markdown").out,
        markdown
    );
    let plain = r#"flag "`@all` <b>\u001b[2J\n# \u{202e}" is added"#;
    folder.run("diff old.json new.json").assert(1, plain);
}

#[test]
fn long_values_are_shown_where_they_differ_and_markdown_fits_a_comment() {
    let set = |end: &str| {
        let value = format!("{}{end}", "a".repeat(500));
        json!({"flagValues": Value::from_iter((0..1000).map(|it| (format!("f{it}"), &*value)))})
    };
    let run = saved(&set("old"), &set("new")).run("diff old.json new.json --markdown");
    run.assert(1, r#"aold"` to `...aaa"#);
    run.assert(1, "The rest is too long");
    assert!(run.out.len() < 65_536);
}

#[test]
fn standard_input_is_yaml_or_json_and_an_old_side_may_be_empty() {
    let folder = Folder::new();
    folder.save("flags.yaml", "flagValues: {f: 1}");
    let piped = |arguments, text| {
        let input = File::open(folder.save("input", text).path("input")).unwrap();
        Run::of(folder.command(arguments).stdin(input))
    };
    piped("diff - flags.yaml", "flagValues:\n  f: 1\n").assert(0, "No change");
    piped("diff flags.yaml -", r#"{"flagValues": {"f": 2}}"#).assert(1, "from 1 to 2");
    piped("diff - flags.yaml", "").assert(1, r#"flag "f" is added"#);
    piped("diff flags.yaml -", "{}").assert(1, r#"flag "f" is removed"#);
    piped("diff flags.yaml -", "").assert(2, "empty");
    piped("diff - flags.yaml", "flagValues:\n  f: yes\n").assert(2, "-:2:6: error");
    piped("diff - -", "{}").assert(2, "only one");
}

#[test]
fn a_side_that_cannot_be_loaded_is_neither_a_change_nor_none() {
    let folder = Folder::new();
    folder
        .save("good.yaml", "{}")
        .save("bad.yaml", "flags: {f: {enabled: true}}");
    folder
        .run("diff good.yaml bad.yaml")
        .assert(2, "bad.yaml:1:13: error");
    folder.run("diff bad.yaml bad.yaml").assert(2, "OLD: ");
    folder
        .run("diff gone.yaml good.yaml")
        .assert(2, "gone.yaml");
}

#[test]
fn a_side_may_be_a_folder_and_an_old_one_may_be_empty() {
    let folder = Folder::new();
    for name in ["flags", "none"] {
        fs::create_dir(folder.path(name)).unwrap();
    }
    folder
        .save("all.yaml", "flagValues: {a: 1, b: 2}")
        .save("none/.gitkeep", "");
    folder
        .save("flags/a.yaml", "flagValues: {a: 1}")
        .save("flags/b.json", r#"{"flagValues": {"b": 2}}"#);
    folder.run("diff all.yaml flags").assert(0, "No change");
    folder
        .run("diff none flags")
        .assert(1, r#"flag "b" is added"#);
    folder.run("diff flags none").assert(2, "NEW: ");
    folder.save("flags/a.yaml", "flagValues: {a: 3}");
    folder.run("diff flags all.yaml").assert(1, "from 3 to 1");
}
