//! Slips in flag files, as the client and the JSON Schema each judge them.

use std::fs;
use std::path::PathBuf;

use flagkeel::sources::{Files, Finding};
use flagkeel::{AllFlagsOptions, Client};
use sdk_test_harness::flag_file;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{number, user, wait_until};

const MISTAKES: &str = include_str!("../samples/flag-files/mistakes.txt");
const SOUND: &str = include_str!("../samples/flag-files/sound.txt");
const BASE: &str = "x-base: &base {on: true, variations: [false, true], offVariation: 0, fallthrough: {variation: 0}}";

struct Sample {
    title: &'static str,
    yaml: String,
    folder: TempDir,
}

fn samples(all: &'static str) -> Vec<Sample> {
    let samples = all.split("\n== ").skip(1).map(|sample| {
        let (title, body) = sample.split_once('\n').unwrap();
        Sample {
            title,
            yaml: format!("{BASE}\n{body}"),
            folder: TempDir::new().unwrap(),
        }
    });
    let samples: Vec<_> = samples.collect();
    assert!(samples.len() > 10);
    samples
}

impl Sample {
    fn save(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }

    fn yaml_file(&self) -> PathBuf {
        self.save("flags.yaml", &self.yaml)
    }

    /// As another YAML reader has it.
    fn json(&self) -> Value {
        let options = serde_saphyr::options! { strict_booleans: true };
        serde_saphyr::from_str_with_options(&self.yaml, options).unwrap()
    }

    fn json_file(&self) -> PathBuf {
        self.save("flags.json", &format!("{:#}", self.json()))
    }

    /// Asserts that the findings are the marked ones, and returns them.
    fn check(&self, level: &str) -> Vec<Finding> {
        let findings = Files::new(self.yaml_file()).check().unwrap();
        let mark = format!(" # {level}: ");
        let marked: Vec<_> = (self.yaml.lines().zip(1..))
            .filter_map(|(text, line)| Some((line, text.split_once(&mark)?.1)))
            .collect();
        let is_as_marked = |(finding, (line, part)): (&Finding, &(usize, &str))| {
            (finding.line(), finding.is_error()) == (*line, level == "error")
                && finding.message().contains(part)
        };
        assert!(
            findings.len() == marked.len() && findings.iter().zip(&marked).all(is_as_marked),
            "{}: {findings:#?}",
            self.title
        );
        findings
    }
}

fn schema() -> impl Fn(&Value) -> Result<(), String> {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    let schema = serde_json::from_str(Files::JSON_SCHEMA).unwrap();
    compiler.add_resource("urn:schema", schema).unwrap();
    let index = compiler.compile("urn:schema", &mut schemas).unwrap();
    move |file| (schemas.validate(file, index)).map_err(|error| format!("{error:#}"))
}

#[test]
fn each_mistake_is_refused_with_its_file_line_key_and_fix() {
    for sample in samples(MISTAKES) {
        let first = sample.check("error").remove(0);
        let refusal = Client::from_file(sample.yaml_file())
            .unwrap_err()
            .to_string();
        let line = format!("flags.yaml: line {}, column ", first.line());
        let key = first.item().map(|(_, key)| format!("{key:?}"));
        for part in [&line, first.message(), &key.unwrap_or_default()] {
            assert!(refusal.contains(part), "{refusal} lacks {part}");
        }
    }
}

#[test]
fn each_mistake_is_refused_in_json_too() {
    for sample in samples(MISTAKES) {
        if !sample.title.contains("[yaml]") {
            let findings = Files::new(sample.json_file()).check().unwrap();
            for marked in sample
                .yaml
                .lines()
                .filter_map(|l| l.split_once(" # error: "))
            {
                let is_marked = |f: &Finding| f.is_error() && f.message().contains(marked.1);
                assert!(findings.iter().any(is_marked), "{}", sample.title);
            }
        }
    }
}

#[test]
fn ordinary_files_load_and_give_what_the_same_json_gives() {
    for sample in samples(SOUND) {
        sample.check("warning");
        let [yaml, json] = [sample.yaml_file(), sample.json_file()].map(|path| {
            let client = Client::from_file(path).unwrap();
            serde_json::to_value(client.all_flags(&user(), AllFlagsOptions::new())).unwrap()
        });
        assert_eq!(yaml, json, "{}", sample.title);
    }
}

#[test]
fn the_schema_accepts_what_the_checker_does_and_rejects_the_mistakes_that_it_can_see() {
    let validate = schema();
    for sample in samples(SOUND) {
        if sample.check("warning").is_empty() {
            assert_eq!(validate(&sample.json()), Ok(()), "{}", sample.title);
        }
    }
    for sample in samples(MISTAKES) {
        if !sample.title.contains("[yaml]") {
            let is_rejected = validate(&sample.json()).is_err();
            assert_eq!(
                is_rejected,
                sample.title.contains("[schema]"),
                "{}",
                sample.title
            );
        }
    }
}

#[test]
fn one_anchor_may_be_used_300_times_and_a_mistake_in_it_is_listed_once() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("flags.yaml");
    let uses: String = (0..300).map(|n| format!("  flag-{n}: *base\n")).collect();
    fs::write(&path, format!("{BASE}\nflags:\n{uses}")).unwrap();
    let all = Client::from_file(&path)
        .unwrap()
        .all_flags(&user(), AllFlagsOptions::new());
    assert_eq!(
        all.iter().filter(|(_, value)| **value == false).count(),
        300
    );
    assert_eq!(flag_file::load(&path).unwrap().len(), 300);

    fs::write(
        &path,
        format!("{}\nflags:\n{uses}", BASE.replace("0}}", "2}}")),
    )
    .unwrap();
    assert_eq!(Files::new(&path).check().unwrap().len(), 1);
}

#[test]
fn keys_on_lines_of_their_own_need_commas_and_a_key_with_a_comma_needs_quotes() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("flags.yaml");
    for (keys, is_sound) in [
        ("u1\n      u2", false),
        ("u1,\n      u2", true),
        ("\"Acme, Inc.\"", true),
    ] {
        let text = format!("segments:\n  beta:\n    excluded: [\n      {keys}\n    ]\n");
        fs::write(&path, text).unwrap();
        assert_eq!(Files::new(&path).check().unwrap().is_empty(), is_sound);
    }
}

#[test]
fn a_mistake_in_a_save_leaves_the_last_good_flags() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("flags.yaml");
    let good =
        "flags:\n  limit:\n    on: true\n    variations: [1, 2]\n    fallthrough: {variation: 0}\n";
    fs::write(&path, good).unwrap();
    let client = Client::from_file(&path).unwrap();

    let rule = "    rules:\n      - variation: 1\n        conditions: []\n";
    fs::write(&path, format!("{good}{rule}")).unwrap();
    wait_until("the refusal", || {
        let error = client.status().last_error().map(ToString::to_string);
        error.is_some_and(|error| error.contains("line 8, column 9: flag \"limit\""))
    });
    assert_eq!(number(&client, "limit"), 1);
}

#[test]
fn an_unchecked_item_is_served_as_it_is_and_the_rest_are_still_checked() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("flags.yaml");
    let rule = "{variation: 1, clauses: [{op: segmentMatch, values: [gone], negate: true}]}";
    let text = format!(
        "{BASE}\nunchecked: {{flags: [limit]}}\nflags:\n  limit: {{<<: *base, variations: [1, 2], rules: [{rule}]}}\n"
    );
    fs::write(&path, &text).unwrap();
    assert_eq!(number(&Client::from_file(&path).unwrap(), "limit"), 2);

    fs::write(
        &path,
        format!("{text}  other: {{<<: *base, rules: [{rule}]}}\n"),
    )
    .unwrap();
    let findings = Files::new(&path).check().unwrap();
    let keys: Vec<_> = findings.iter().map(|f| f.item().unwrap().1).collect();
    assert_eq!(keys, ["other"]);
}
