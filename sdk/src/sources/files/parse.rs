//! From the bytes of a flag file to its tree.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::Path;

use super::check::Purpose;
use super::tree::{Element, SyntaxError};
use crate::error::ConfigError;
use crate::secret::is_path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    #[cfg(feature = "yaml")]
    Yaml,
}

impl Format {
    pub(super) fn of(path: &Path, purpose: Purpose) -> Result<Self, ConfigError> {
        let problem = match extension(path).as_deref() {
            Some("json") => return Ok(Self::Json),
            // LaunchDarkly's SDKs take it for JSON, and one file may serve them and this one.
            None if purpose == Purpose::Overrides => return Ok(Self::Json),
            #[cfg(feature = "yaml")]
            Some("yaml" | "yml") => return Ok(Self::Yaml),
            #[cfg(not(feature = "yaml"))]
            Some("yaml" | "yml") => "YAML needs flagkeel's `yaml` feature",
            _ => "a flag file's name must end in .json, .yaml or .yml",
        };
        // A URL with a password may stand where the path should.
        let name = path.file_name().map(Path::new).filter(|name| is_path(name));
        let name = name.map_or("(not shown)".into(), Path::to_string_lossy);
        Err(ConfigError::new(format!("{name}: {problem}")))
    }
}

fn extension(path: &Path) -> Option<String> {
    let extension = path.extension().and_then(OsStr::to_str);
    extension.map(str::to_ascii_lowercase)
}

/// YAML counts even without its feature, so that such a file is refused and not passed over.
pub(super) fn has_known_extension(path: &Path) -> bool {
    matches!(extension(path).as_deref(), Some("json" | "yaml" | "yml"))
}

/// One file, as it was when it was read.
pub(super) struct FileText<'a> {
    pub(super) path: &'a Path,
    pub(super) format: Format,
    pub(super) text: Cow<'a, str>,
    is_garbled: bool,
}

impl<'a> FileText<'a> {
    pub(super) fn decode(path: &'a Path, format: Format, bytes: &'a [u8]) -> Self {
        let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
        Self {
            path,
            format,
            text,
            is_garbled,
        }
    }

    /// Returns `None` if the file has nothing but blank lines and comments.
    #[cfg_attr(not(feature = "yaml"), expect(unused_variables))]
    pub(super) fn parse(&self, max_bytes: usize) -> Result<Option<Element<'_>>, SyntaxError> {
        let text = &*self.text;
        // UTF-16 without a byte order mark is valid UTF-8, but for its zeros.
        let is_foreign = |c| c == '\0' || (self.is_garbled && c == char::REPLACEMENT_CHARACTER);
        if let Some(offset) = text.find(is_foreign) {
            let message = "it is not UTF-8 text; save it as UTF-8".into();
            return Err(SyntaxError { offset, message });
        }
        let says_nothing =
            |line: &str| line.is_empty() || line.starts_with('#') || line.starts_with("//");
        if text.split(['\n', '\r']).map(str::trim).all(says_nothing) {
            return Ok(None);
        }
        let parsed = match self.format {
            Format::Json => super::json::parse(text).map(Some),
            #[cfg(feature = "yaml")]
            Format::Yaml => super::yaml::parse(text, max_bytes),
        };
        parsed.map_err(|error| pasting_mistake(text, error.offset).unwrap_or(error))
    }
}

/// Finds a character that pasting leaves behind, and that a parser would blame on something else.
fn pasting_mistake(text: &str, failed_at: usize) -> Option<SyntaxError> {
    let mistake = |offset, message: &str| SyntaxError {
        offset,
        message: message.into(),
    };
    if text.get(failed_at..)?.starts_with("```") {
        return Some(mistake(
            failed_at,
            "this is a fence from Markdown; remove it, and the one at the end",
        ));
    }
    let end = text[failed_at..]
        .find('\n')
        .map_or(text.len(), |at| failed_at + at);
    let start = text[..end]
        .rmatch_indices('\n')
        .nth(1)
        .map_or(0, |(at, _)| at);
    let mut spaces = text[start..end]
        .match_indices('\u{a0}')
        .map(|(at, _)| start + at);
    let offset = spaces.find(|at| text[..*at].ends_with([':', '-', ',', ' ', '\n']))?;
    Some(mistake(
        offset,
        "this is a no-break space; type a plain one",
    ))
}
