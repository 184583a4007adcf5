//! A generated file, which is edited item by item and which `check` always accepts.

use flagkeel::sources::{Files, Finding};
use serde_json::{Value, json};

use super::generator::{FLAGS, Generator, SEGMENTS};
use super::yaml;
use crate::support::Folder;

/// Each file counts its edits in one of these flags, so that no client seems current too early.
pub(super) const COUNTERS: [&str; 2] = ["flags-edits", "overrides-edits"];

pub(super) struct Draft {
    pub(super) name: String,
    is_overrides: bool,
    contents: Value,
    edits: u32,
}

impl Draft {
    pub(super) fn flags(random: &mut Generator) -> Self {
        Self::empty(random, "flags", false)
    }

    pub(super) fn overrides(random: &mut Generator) -> Self {
        Self::empty(random, "overrides", true)
    }

    fn empty(random: &mut Generator, stem: &str, is_overrides: bool) -> Self {
        let extension = if random.chance(50) { "json" } else { "yaml" };
        Self {
            name: format!("{stem}.{extension}"),
            is_overrides,
            contents: json!({"flags": {}, "flagValues": {}, "segments": {}}),
            edits: 0,
        }
    }

    /// Adds, replaces or removes about `percent` of the items, and returns the file's text.
    pub(super) fn edit(&mut self, random: &mut Generator, percent: u8) -> String {
        let scratch = Folder::new();
        let segments = SEGMENTS.iter().enumerate().map(|it| (true, it));
        let flags = FLAGS.iter().enumerate().map(|it| (false, it));
        for (is_segment, (position, key)) in segments.chain(flags) {
            while random.chance(percent) {
                let mut edited = self.contents.clone();
                let sections: &[_] = match is_segment {
                    true => &["segments"],
                    false => &["flags", "flagValues"],
                };
                for section in sections {
                    edited[section].as_object_mut().unwrap().remove(*key);
                }
                match random.rng.u8(..10) {
                    0 => {}
                    _ if is_segment => edited["segments"][key] = random.segment(position),
                    1..=2 => edited["flagValues"][key] = random.plain_value(),
                    _ => edited["flags"][key] = random.flag(position),
                }
                if self
                    .errors(&scratch, "draft.json", &edited.to_string())
                    .is_empty()
                {
                    self.contents = edited;
                    break;
                }
            }
        }
        self.edits += 1;
        self.contents["flagValues"][COUNTERS[usize::from(self.is_overrides)]] = self.edits.into();
        let text = self.text(random);
        let errors = self.errors(&scratch, &self.name, &text);
        assert!(errors.is_empty(), "{errors:?} in\n{text}");
        text
    }

    fn text(&self, random: &mut Generator) -> String {
        let mut file = self.contents.clone();
        // Items take another way through the reader when they are listed here.
        if random.chance(15) {
            for section in ["flags", "segments"] {
                let items = self.contents[section].as_object().unwrap().iter();
                // There we would bucket by another item's `key`, which no service can send.
                let listed =
                    items.filter(|(key, item)| item["key"].is_null() || item["key"] == **key);
                file["unchecked"][section] = listed.map(|(key, _)| &**key).collect();
            }
        }
        match self.name.ends_with("json") {
            true => format!("{file:#}"),
            false => yaml::write(&file),
        }
    }

    fn errors(&self, scratch: &Folder, name: &str, text: &str) -> Vec<Finding> {
        let file = Files::new(scratch.save(name, text).path(name));
        let findings = match self.is_overrides {
            true => file.check_as_overrides(),
            false => file.check(),
        };
        Vec::from_iter(findings.unwrap().into_iter().filter(Finding::is_error))
    }
}

/// A shorthand that `check` always refused would drop out of the comparison with no sign.
#[test]
fn the_files_have_every_operator_and_shorthand() {
    let mut random = Generator::new(1);
    let mut files = String::new();
    for _ in 0..400 {
        let mut draft = Draft::flags(&mut random);
        draft.edit(&mut random, 95);
        files += &draft.contents.to_string();
    }
    let schema: Value = Files::JSON_SCHEMA.parse().unwrap();
    let operators = schema
        .pointer("/definitions/clause/properties/op/enum")
        .unwrap();
    let operators = operators.as_array().unwrap().iter();
    let shorthands = [
        r#"{"op":"segmentMatch""#,
        r#""contextTargets":[{"contextKind":"user","values":["u"#,
        r#""targets":[{"contextKind":"org""#,
        r#""includedContexts":[{"values":["u"#,
        r#""prerequisites":[{"#,
        r#""rules":null"#,
        r#""rules":[{"weight""#,
        r#""variation":1.0"#,
        r#""weight":25000.0"#,
        r#""kind":"experiment""#,
        r#""bucketBy":"/address/country""#,
        r#""op":"fromANewerService""#,
        r#""deleted":true"#,
        r#""unbounded":true"#,
    ];
    let wanted = operators.map(|it| format!(r#""op":{it}"#));
    let wanted = wanted.chain(shorthands.map(String::from));
    let missing = Vec::from_iter(wanted.filter(|text| !files.contains(text)));
    assert!(missing.is_empty(), "{missing:#?}");
}
