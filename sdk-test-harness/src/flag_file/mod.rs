//! Flag files: JSON or YAML with `flags`, `segments` and the `flagValues` shorthand.
//!
//! ```
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("flags.yaml");
//! std::fs::write(&path, "flagValues: {max-items: 25}")?;
//!
//! let data = sdk_test_harness::flag_file::load(&path)?;
//! assert_eq!(data.flag_json("max-items").unwrap()["variations"][0], 25);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod document;
mod full_form;
mod meaning;
mod one_sided;
mod schema;
mod watch;
mod yaml;

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::de::DeserializeOwned;

use crate::mock::Data;
use document::Document;
pub use watch::Watcher;

const EMPTY: &str = "the file is empty; write {} for no flags";

/// Why a flag file was refused: its name, the cause and, for a cause inside it, the line.
#[derive(Clone, Debug)]
pub struct LoadError {
    path: PathBuf,
    cause: String,
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.cause)
    }
}

impl std::error::Error for LoadError {}

/// Reads a flag file. Its extension, in any letter case, says whether it is JSON or YAML.
///
/// # Errors
///
/// If it cannot be read, is empty or malformed, has a misspelt section, repeats a key, or
/// has a YAML value that could mean two things, such as a bare `no`.
pub fn load(path: impl AsRef<Path>) -> Result<Data, LoadError> {
    load_with_warnings(path).map(|(data, _)| data)
}

/// Like [`load`], and also lists what flagkeel would refuse in the file. The mock serves such flags
/// all the same, since a real service may, and SDKs must be tested against them.
///
/// # Errors
///
/// Where [`load`] fails.
pub fn load_with_warnings(path: impl AsRef<Path>) -> Result<(Data, Vec<String>), LoadError> {
    let path = path.as_ref();
    read(path).map_err(|cause| LoadError {
        path: path.to_owned(),
        cause,
    })
}

fn read(path: &Path) -> Result<(Data, Vec<String>), String> {
    let bytes = fs::read(path).map_err(|error| error.to_string())?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_yaml = match extension.to_str() {
        Some("json") => false,
        Some("yaml" | "yml") => true,
        _ => return Err("the name must end in .json, .yaml or .yml".into()),
    };
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let readable = text
            .chars()
            .take_while(|&c| c != char::REPLACEMENT_CHARACTER);
        let line = readable.filter(|&c| c == '\n').count() + 1;
        return Err(format!(
            "invalid {} at line {line}; save the file as UTF-8",
            encoding.name()
        ));
    }
    if text.trim().is_empty() {
        return Err(EMPTY.into());
    }
    let Document(data) = parse(&text, is_yaml)?;
    if is_yaml {
        yaml::refuse_ambiguous_values(&text)?;
    }
    let file = parse(&text, is_yaml)?;
    let is_checked = |(section, key, _): &Warning| {
        !meaning::list(&file, &format!("/unchecked/{section}")).any(|listed| listed == key)
    };
    let mut warnings = schema::warnings(&file);
    warnings.extend(meaning::warnings(&file, &text));
    warnings.sort();
    warnings.dedup();
    let lines = warnings.into_iter().filter(is_checked).map(|warning| {
        let (section, key, text) = warning;
        match &*section {
            "" => text,
            _ => format!("{key:?} under `{section}`: {text}"),
        }
    });
    Ok((data, lines.collect()))
}

/// A section, the key of an item in it, and what is wrong. The first two may be empty.
type Warning = (String, String, String);

fn parse<T: DeserializeOwned>(text: &str, is_yaml: bool) -> Result<T, String> {
    let parsed: Option<T> = if is_yaml {
        yaml::parse(text)?
    } else {
        serde_json::from_str(text).map_err(|error| error.to_string())?
    };
    parsed.ok_or_else(|| EMPTY.into())
}
