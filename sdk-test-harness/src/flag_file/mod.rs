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
mod watch;
mod yaml;

use std::path::{Path, PathBuf};
use std::{fmt, fs};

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
/// Its flags are not checked, since a real service may send any, and SDKs must be tested against
/// them. `flagkeel check` lists a file's mistakes.
///
/// # Errors
///
/// If it cannot be read, is empty or malformed, has a misspelt section, or repeats a key.
pub fn load(path: impl AsRef<Path>) -> Result<Data, LoadError> {
    let path = path.as_ref();
    read(path).map_err(|cause| LoadError {
        path: path.to_owned(),
        cause,
    })
}

fn read(path: &Path) -> Result<Data, String> {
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
    let parsed: Option<Document> = if is_yaml {
        yaml::parse(&text)?
    } else {
        serde_json::from_str(&text).map_err(|error| error.to_string())?
    };
    let Document(data) = parsed.ok_or(EMPTY)?;
    Ok(data)
}
