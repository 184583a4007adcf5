//! Flag files as people save them.

use std::fs;

use sdk_test_harness::flag_file;
use sdk_test_harness::mock::Data;
use serde_json::json;

const JSON: &str = r#"{
  "flagValues": {"greeting": "hé", "country": "no"},
  "flags": {"cart": {"key": "other", "version": null, "on": false, "variations": [1, 2.5, null]}},
  "segments": {"cart": {"version": 3}}
}
"#;

const YAML: &str = "\
flagValues:
  greeting: hé
  country: 'no'
flags:
  cart: {on: false, variations: [1, 2.5, null]}
segments:
  cart:
    version: 3
";

fn load(name: &str, contents: impl AsRef<[u8]>) -> Result<Data, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, contents).unwrap();
    flag_file::load(path).map_err(|error| error.to_string())
}

#[test]
fn every_way_of_saving_reads_the_same() {
    let data = load("a.json", JSON).unwrap();
    let flag = |key| data.flag_json(key).unwrap();
    assert_eq!(data.len(), 4);
    assert_eq!(flag("greeting")["variations"], json!(["hé"]));
    assert_eq!(flag("country")["variations"], json!(["no"]));
    let cart = ["key", "version", "on", "variations"].map(|name| flag("cart")[name].take());
    assert_eq!(json!(cart), json!(["cart", 1, false, [1, 2.5, null]]));
    assert_eq!(data.segment_json("cart").unwrap()["version"], 3);
    let expected = Ok(data);
    for (name, text) in [
        ("a.json", JSON),
        ("a.JSON", JSON),
        ("a.yaml", YAML),
        ("a.Yml", YAML),
        ("a.yml", JSON),
    ] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for contents in [text.as_bytes(), marked.as_bytes(), &utf16] {
            assert_eq!(load(name, contents), expected, "{name}");
        }
    }
}

#[test]
fn items_get_the_members_that_other_sdks_need() {
    let text = "
flags:
  gone: {deleted: true}
  cart:
    on: true
    version: 2.0
    salt: null
    trackEvents: 'left as it is'
    variations: [1.0, null]
    contextTargets: [{variation: 1.0, values: [u-17]}]
    rules: [{variation: 0, clauses: [{op: segmentMatch, values: [beta]}]}]
";
    let data = load("a.yaml", text).unwrap();
    let clause =
        json!({"attribute": "", "op": "segmentMatch", "values": ["beta"], "negate": false});
    let cart = json!({
        "key": "cart", "version": 2, "deleted": false, "on": true, "salt": "",
        "variations": [1.0, null], "offVariation": null, "fallthrough": {}, "prerequisites": [],
        "targets": [{"contextKind": "user", "variation": 1, "values": ["u-17"]}],
        "contextTargets": [{"contextKind": "user", "variation": 1, "values": []}],
        "rules": [{"id": "", "variation": 0, "clauses": [clause], "trackEvents": false}],
        "trackEvents": "left as it is", "trackEventsFallthrough": false,
    });
    assert_eq!(data, Data::new().flag("cart", cart));
}

#[test]
fn sections_may_be_missing_or_null() {
    for (name, text) in [
        ("a.json", "{}"),
        ("a.json", r#"{"flags": null}"#),
        ("a.yaml", "flags:\nsegments:\n"),
    ] {
        assert_eq!(load(name, text), Ok(Data::new()), "{text}");
    }
}

#[test]
fn a_bad_file_gives_its_name_line_and_cause() {
    let cases: [(&str, &[u8], &str, usize); 12] = [
        ("a.json", b"{\n\"flagvalues\": {}}", "flagvalues", 2),
        ("a.yaml", b"segments: {}\nflag: {}", "`flag`", 2),
        ("a.json", b"{\"flags\": {},\n\"flags\": {}}", "repeated", 2),
        (
            "a.json",
            b"{\"flagValues\": {\"k\": 1,\n\"k\": 2}}",
            "\"k\" is repeated",
            2,
        ),
        (
            "a.json",
            b"{\"flags\": {\"k\": {\"on\": true,\n\"on\": false}}}",
            "\"on\" is repeated",
            2,
        ),
        ("a.yaml", b"flagValues:\n  k: 1\n  k: 2", "duplicate", 3),
        (
            "a.yaml",
            b"flagValues:\n  k: 1\nflags:\n  j: {}\n  k: {}",
            "\"k\" is repeated",
            5,
        ),
        ("a.yaml", b"flags:\n  j: {}\n  k: true", "flagValues", 3),
        ("a.yaml", b"flags:\n  k: {on: yes}", "true or false", 2),
        ("a.yaml", b"flags:\n  k: {version: one}", "whole number", 2),
        ("a.json", b"{\"flags\":\n{},}", "trailing comma", 2),
        ("a.yaml", b"flagValues:\n  k: caf\xe9", "UTF-8", 2),
    ];
    for (name, contents, cause, line) in cases {
        let error = load(name, contents).unwrap_err();
        for part in [name, cause, &format!("line {line}")] {
            assert!(error.contains(part), "{error:?} lacks {part:?}");
        }
    }
}

#[test]
fn an_empty_file_is_not_an_empty_flag_set() {
    for (name, text) in [
        ("a.json", ""),
        ("a.yaml", "\u{feff}\r\n"),
        ("a.yaml", "# to do\n"),
        ("a.yaml", "---\n"),
    ] {
        assert!(load(name, text).unwrap_err().contains("empty"), "{text:?}");
    }
}

#[test]
fn an_unknown_extension_is_refused() {
    assert!(
        load("flags.txt", "{}")
            .unwrap_err()
            .contains(".json, .yaml or .yml")
    );
}
