use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Files;
use crate::model::Effect;

/// Each item as `kind key`, or the error.
fn load_all(files: &[(&str, &[u8])]) -> Result<BTreeMap<String, Value>, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut paths = Vec::new();
    for (name, bytes) in files {
        paths.push(folder.path().join(name));
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let loaded = Files { paths }
        .into_set(1 << 20)
        .unwrap()
        .load()
        .map_err(|error| error.to_string())?;
    let items = loaded.changes.into_iter().map(|change| {
        let Effect::Put(json) = change.effect else {
            panic!("a file deletes nothing")
        };
        (
            format!("{} {}", change.kind, change.key),
            serde_json::from_str(&json).unwrap(),
        )
    });
    Ok(items.collect())
}

fn load(name: &str, text: impl AsRef<[u8]>) -> Result<BTreeMap<String, Value>, String> {
    load_all(&[(name, text.as_ref())])
}

#[track_caller]
fn assert_refused(name: &str, text: impl AsRef<[u8]>, parts: &[&str]) {
    let error = load(name, text).unwrap_err();
    assert!(
        error.contains(name) && parts.iter().all(|part| error.contains(part)),
        "{error}"
    );
}

const JSON: &str = r#"{
  "flagValues": {"greeting": "grüß dich"},
  "flags": {"cart": {"key": "renamed", "version": 3, "on": false}},
  "segments": {"beta": {"included": ["u-17"]}}
}"#;

fn expected() -> BTreeMap<String, Value> {
    let hidden = json!({"usingEnvironmentId": false, "usingMobileKey": false});
    let greeting = json!({
        "key": "greeting", "version": 1, "on": true, "variations": ["grüß dich"], "fallthrough": {"variation": 0},
        "clientSideAvailability": hidden,
    });
    BTreeMap::from([
        (
            "flag cart".into(),
            json!({"key": "cart", "version": 3, "on": false, "clientSideAvailability": hidden}),
        ),
        ("flag greeting".into(), greeting),
        (
            "segment beta".into(),
            json!({"key": "beta", "version": 1, "included": ["u-17"]}),
        ),
    ])
}

fn as_people_save(text: &str) -> [Vec<u8>; 4] {
    let marked = format!("\u{feff}{text}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [
        text.into(),
        text.replace('\n', "\r\n").into(),
        marked.into(),
        utf16,
    ]
}

#[test]
fn json_reads_the_same_however_it_was_saved() {
    for bytes in as_people_save(JSON) {
        assert_eq!(load("FLAGS.JSON", bytes), Ok(expected()));
    }
}

#[test]
fn bad_json_gives_its_line_and_cause() {
    assert_refused(
        "a.json",
        "{\n\"flags\": {},\n}",
        &["trailing comma", "line 3"],
    );
    assert_refused(
        "a.json",
        "{\n\"flag\": {}}",
        &["unknown field `flag`", "write `flags`", "line 2"],
    );
    assert_refused(
        "a.json",
        "{\"flags\": {\n\"a\": {\"on\": \"yes\"}}}",
        &["flag \"a\"", "boolean", "line 2"],
    );
    assert_refused(
        "a.json",
        "{\"flags\": {\n\"a\": true}}",
        &["flagValues", "line 2"],
    );
    assert_refused(
        "a.json",
        "{\"flags\": {\"a\": {\"on\": false}},\n\"flagValues\": {\"a\": 1}}",
        &["defined twice", "line 2"],
    );
    assert_refused("a.json", " \n", &["it is empty"]);
    assert_refused(
        "a.json",
        b"{\"flagValues\": {\"a\": \"gr\xfc\xdf\"}}",
        &["save it as UTF-8"],
    );
    assert_refused("a.json", vec![b' '; 2 << 20], &["`max_transfer_size`"]);
    assert_refused(
        "a.json",
        format!("{{\"flagValues\": {{\"a\": {}", "[".repeat(100_000)),
        &["recursion limit"],
    );
    let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
    assert_refused(
        "a.json",
        format!(r#"{{"flagValues": {{"a": {deep}}}}}"#),
        &["120 deep"],
    );
    assert_refused(
        "a.json",
        r#"{"flagValues": {"a": 1e999}}"#,
        &["column 22", "out of range"],
    );
    assert_refused("a.json", "{\n// why\n}", &["line 2", "no comments"]);
}

#[test]
fn json_that_repeats_a_key_at_any_depth_is_refused() {
    for text in [
        "{\"flags\": {},\n\"flags\": {}}",
        "{\"flags\": {\"a\": {\"on\": false,\n\"on\": true}}}",
        "{\"flagValues\": {\"a\": [{\"b\": 1,\n\"b\": 2}]}}",
    ] {
        assert_refused("a.json", text, &["is repeated", "line 2"]);
    }
}

fn segment_of(other: &str) -> Value {
    json!({"rules": [{"clauses": [{"op": "segmentMatch", "values": [other]}]}]})
}

#[test]
fn merged_files_may_refer_to_each_other_but_not_in_a_cycle() {
    let file = |key: &str, segment| json!({"segments": {key: segment}}).to_string();
    let first = file("a", segment_of("b"));
    let with =
        |second: &str| load_all(&[("1.json", first.as_bytes()), ("2.json", second.as_bytes())]);
    assert_eq!(with(&file("b", json!({}))).unwrap().len(), 2);
    assert!(with("{}").unwrap_err().contains("no file has the segment"));
    let cycle = with(&file("b", segment_of("a"))).unwrap_err();
    assert!(
        cycle.contains("2.json") && cycle.contains("cycle"),
        "{cycle}"
    );
    // The file that is broken may well have the segment.
    let broken = with("{").unwrap_err();
    assert!(
        broken.contains("2.json") && !broken.contains("more"),
        "{broken}"
    );
}

#[test]
fn a_chain_may_be_as_long_as_evaluation_follows() {
    let chain = |links: usize| {
        let link = |n| (format!("s{n}"), segment_of(&format!("s{}", n + 1)));
        let mut segments: BTreeMap<_, _> = (0..links).map(link).collect();
        segments.insert(format!("s{links}"), json!({}));
        json!({"segments": segments}).to_string()
    };
    assert!(load("a.json", chain(100)).is_ok());
    assert_refused("a.json", chain(101), &["\"s0\"", "100 deep"]);
    assert_refused("a.json", chain(5000), &["100 deep"]);
}

#[test]
fn a_file_can_say_that_it_has_no_flags() {
    assert_eq!(load("a.json", "{}"), Ok(BTreeMap::new()));
    assert_eq!(load("a.json", r#"{"flags": null}"#), Ok(BTreeMap::new()));
}

#[test]
fn files_are_merged_and_a_key_may_stand_in_only_one() {
    let (first, second) = (
        br#"{"flagValues": {"a": 1}}"#,
        br#"{"segments": {"a": {}}}"#,
    );
    assert_eq!(
        load_all(&[("1.json", first), ("2.json", second)])
            .unwrap()
            .len(),
        2
    );
    let error = load_all(&[("1.json", first), ("2.json", first)]).unwrap_err();
    assert!(
        error.contains("2.json: line 1, column 17: flag \"a\": it is also in")
            && error.ends_with("1.json; keep one"),
        "{error}"
    );
}

#[cfg(feature = "yaml")]
mod yaml {
    use super::*;

    const YAML: &str = "\
# Flags for development
flagValues:
  greeting: grüß dich
flags:
  cart: {key: renamed, version: 3, on: false}
segments:
  beta:
    included: [u-17]
";

    fn value_of(text: &str) -> Value {
        load("a.yaml", format!("flagValues:\n  a: {text}\n")).unwrap()["flag a"]["variations"][0]
            .clone()
    }

    #[test]
    fn it_reads_the_same_however_it_was_saved() {
        for bytes in as_people_save(YAML)
            .into_iter()
            .chain([format!("---\n{YAML}").into(), JSON.into()])
        {
            assert_eq!(load("Flags.YML", bytes), Ok(expected()));
        }
    }

    #[test]
    fn values_keep_their_types() {
        let texts = [
            "true", "False", "\"no\"", "25", "2.5", "\"25\"", "1.2.3", "{a: [1]}", "null",
        ];
        let values = json!([true, false, "no", 25, 2.5, "25", "1.2.3", {"a": [1]}, null]);
        assert_eq!(json!(texts.map(value_of)), values);
    }

    #[test]
    fn a_bad_file_gives_its_line_and_cause() {
        assert_refused(
            "a.yaml",
            "flags: {}\nflagvalues:\n  a: 1\n",
            &["unknown field `flagvalues`", "line 2"],
        );
        assert_refused(
            "a.yaml",
            "flagValues:\n  a: 1\n  a: 2\n",
            &["defined twice", "line 3"],
        );
        assert_refused("a.yaml", "flagValues:\n  a: 1\n\tb: 2\n", &["tab", "line "]);
        assert_refused(
            "a.yaml",
            "flags:\n  a: {on: false}\n  b: {on: maybe}\n",
            &["flag \"b\"", "boolean", "line 3"],
        );
        assert_refused(
            "a.yaml",
            "flagValues:\n  a: 1\n  dark: on\n",
            &["\"dark\"", "line 3", "write true"],
        );
        assert_refused("a.yaml", "# nothing yet\n", &["it is empty"]);
    }

    #[test]
    fn a_value_that_could_mean_two_things_is_refused_wherever_it_is() {
        for (text, advice) in [
            ("flagValues:\n  a: {dark: [no]}", "write false"),
            (
                "flags:\n  a: {on: false, variations: [yes, no]}",
                "write true",
            ),
            ("flagValues:\n  a: #fff\n  b: 1", "quotes"),
            ("flagValues:\n  a:\n", "no value"),
        ] {
            assert_refused("a.yaml", text, &["\"a\"", "line 2", advice]);
        }
        assert_eq!(value_of("{on: ~}"), json!({"on": null}));
        assert_eq!(value_of("~"), json!(null));
        let segment = load("a.yaml", "segments: {a: {included: [no]}}").unwrap();
        assert_eq!(segment["segment a"]["included"], json!(["no"]));
    }

    #[test]
    fn aliases_that_multiply_are_refused() {
        let mut text = "flagValues:\n  l0: &l0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
        for level in 1..12 {
            let below = vec![format!("*l{}", level - 1); 9].join(", ");
            text += &format!("  l{level}: &l{level} [{below}]\n");
        }
        assert_refused("a.yaml", text, &["aliases written out"]);
    }

    #[test]
    fn aliases_cannot_nest_past_the_limit_or_in_themselves() {
        let mut text = "flagValues:\n  l0: &l0 []\n".to_owned();
        for level in 1..200 {
            text += &format!("  l{level}: &l{level} [*l{}]\n", level - 1);
        }
        assert_refused("a.yaml", text, &["120 deep"]);
        assert_refused("a.yaml", "flagValues: &a {a: *a}", &["its own anchor"]);
    }

    #[test]
    fn what_pasting_leaves_behind_is_named() {
        let text = "flagValues:\n  a:\u{a0}1\n  b: 2\n";
        assert_refused("a.yaml", text, &["line 2, column 5", "no-break space"]);
        assert_refused(
            "a.json",
            "{\"flags\":\u{a0}{}}",
            &["column 10", "no-break space"],
        );
        assert_refused("a.yaml", "```yaml\nflags: {}\n```", &["line 1", "Markdown"]);
    }

    #[test]
    fn a_dash_out_of_line_is_refused() {
        let text = "segments:\n  a:\n    excluded:\n      - u-1\n        - u-2\n";
        assert_refused("a.yaml", text, &["line 4", "line the dashes up"]);
    }

    #[test]
    fn lines_and_columns_are_those_of_an_editor() {
        let text = "# é\nflagValues: {\n  é: 1, b: no}\n";
        for bytes in as_people_save(text)
            .into_iter()
            .chain([text.replace('\n', "\r").into()])
        {
            assert_refused("a.yaml", bytes, &["line 3, column 12"]);
        }
    }
}
