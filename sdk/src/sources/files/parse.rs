//! From the bytes of flag files to a change set.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::OsStr;
use std::fmt;
use std::path::Path;

use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::operators;
use crate::error::ConfigError;
use crate::model::Item;
use crate::sources::{ChangeSet, ItemKind};

#[derive(Clone, Copy, Debug)]
pub(super) enum Format {
    Json,
    #[cfg(feature = "yaml")]
    Yaml,
}

impl Format {
    pub(super) fn of(path: &Path) -> Result<Self, ConfigError> {
        let extension = path
            .extension()
            .and_then(OsStr::to_str)
            .map(str::to_ascii_lowercase);
        let problem = match extension.as_deref() {
            Some("json") => return Ok(Self::Json),
            #[cfg(feature = "yaml")]
            Some("yaml" | "yml") => return Ok(Self::Yaml),
            #[cfg(not(feature = "yaml"))]
            Some("yaml" | "yml") => "YAML needs flagkeel's `yaml` feature",
            _ => "a flag file's name must end in .json, .yaml or .yml",
        };
        Err(ConfigError::new(format!("{}: {problem}", path.display())))
    }

    fn parse(self, bytes: &[u8]) -> Result<Document, String> {
        let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
        if has_errors {
            return Err("it is not UTF-8 text; save it as UTF-8".into());
        }
        let document = match self {
            _ if text.trim().is_empty() => None,
            Self::Json => super::json_file::parse(&text)?,
            #[cfg(feature = "yaml")]
            Self::Yaml => super::yaml_file::parse(&text)?,
        };
        // Taken for a save that is not over, since a file that is meant to be empty can say so.
        document.ok_or_else(|| "it is empty; to have no flags, write {}".into())
    }
}

/// The items of several files, and which file each came from.
#[derive(Default)]
pub(super) struct Merged<'a>(BTreeMap<(ItemKind, String), (&'a Path, Box<RawValue>)>);

impl<'a> Merged<'a> {
    pub(super) fn add(
        &mut self,
        path: &'a Path,
        format: Format,
        bytes: &[u8],
    ) -> Result<(), String> {
        for (id, json) in format.parse(bytes)?.0 {
            if let Some((earlier, _)) = self.0.get(&id) {
                return Err(format!(
                    "the {} {:?} is also in {}",
                    id.0,
                    id.1,
                    earlier.display()
                ));
            }
            self.0.insert(id, (path, json));
        }
        Ok(())
    }

    pub(super) fn into_change_set(self) -> ChangeSet {
        let mut changes = ChangeSet::full();
        for ((kind, key), (_, json)) in self.0 {
            changes.put_raw(kind, key, json);
        }
        changes
    }
}

/// One file. Items are checked while it is read, so that the parser adds the line to each error.
#[derive(Default)]
pub(super) struct Document(BTreeMap<(ItemKind, String), Box<RawValue>>);

#[derive(Clone, Copy, Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Section {
    Flags,
    FlagValues,
    Segments,
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map with `flags`, `flagValues` or `segments`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut sections: A) -> Result<Self, A::Error> {
        while let Some(section) = sections.next_key()? {
            sections.next_value_seed(SectionReader {
                section,
                document: &mut self,
            })?;
        }
        Ok(self)
    }
}

struct SectionReader<'a> {
    section: Section,
    document: &'a mut Document,
}

impl<'de> DeserializeSeed<'de> for SectionReader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for SectionReader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from keys to items")
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(key) = items.next_key::<String>()? {
            items.next_value_seed(ItemReader {
                key,
                reader: &mut self,
            })?;
        }
        Ok(())
    }
}

struct ItemReader<'a, 'b> {
    key: String,
    reader: &'a mut SectionReader<'b>,
}

impl<'de> DeserializeSeed<'de> for ItemReader<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let (kind, mut item) = match self.reader.section {
            Section::Flags => (ItemKind::Flag, Value::deserialize(deserializer)?),
            Section::Segments => (ItemKind::Segment, Value::deserialize(deserializer)?),
            Section::FlagValues => (
                ItemKind::Flag,
                constant_flag(&Value::deserialize(deserializer)?),
            ),
        };
        let key = self.key;
        if !item.is_object() {
            return Err(de::Error::custom(format_args!(
                "the {kind} {key:?} is not a map; a flag's plain value goes under `flagValues`"
            )));
        }
        item["key"] = key.as_str().into();
        if item["version"].is_null() {
            item["version"] = 1.into();
        }
        let refuse =
            |problem: &str| de::Error::custom(format_args!("the {kind} {key:?} {problem}"));
        let json = to_raw_value(&item).map_err(de::Error::custom)?;
        if let Some(cause) = Item::compile(kind, &key, json.get()).failure() {
            // The decoder's position is in text that was made here, not in the file.
            let cause = cause
                .rsplit_once(" at line ")
                .map_or(cause, |(cause, _)| cause);
            return Err(refuse(&format!("cannot be read ({cause})")));
        }
        operators::check(&key, &item).map_err(|problem| refuse(&problem))?;
        match self.reader.document.0.entry((kind, key.clone())) {
            Entry::Occupied(_) => return Err(refuse("is defined twice")),
            Entry::Vacant(entry) => entry.insert(json),
        };
        Ok(())
    }
}

/// A flag that gives everyone `value`.
pub(crate) fn constant_flag(value: &Value) -> Value {
    json!({"on": true, "variations": [value], "fallthrough": {"variation": 0}})
}
