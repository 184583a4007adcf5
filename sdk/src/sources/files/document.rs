//! Other files than flag files, read by the same reader.

use std::path::Path;
use std::slice;

use serde_json::Value;

use super::check::{Purpose, check_value};
use super::file_set::FileBytes;
use super::finding::{Finding, Unplaced, locate};
use super::parse::Format;
use super::tree::{Element, offset_in};
use crate::error::{ConfigError, refuse_url};
use crate::http::HttpSettings;

/// A JSON or YAML file of your own, such as a list of test cases, read as strictly as a flag file:
/// a repeated key, a bare `no` or `0755` is refused and not guessed at.
///
/// ```
/// use flagkeel::sources::Document;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("limits.json");
/// std::fs::write(&path, "[1,\n -2]")?;
///
/// let limits = Document::read(&path)?;
/// assert_eq!(limits.value().unwrap()[1], -2);
/// let errors = limits.errors([("/1", "a limit cannot be negative")]);
/// assert_eq!((errors[0].line(), errors[0].column()), (2, 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Document(FileBytes);

impl Document {
    /// Reads the file now, blocking.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or its name does not end in `.json`, `.yaml` or `.yml`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        refuse_url("a file's name", path)?;
        let format = Format::of(path, Purpose::AllFlags)?;
        let file = FileBytes::read(path, format, max_bytes());
        file.map(Self).map_err(ConfigError::from_cause)
    }

    /// The file's contents. A file with only blank lines and comments gives null.
    ///
    /// # Errors
    ///
    /// Each place where the file is malformed or could mean two things.
    pub fn value(&self) -> Result<Value, Vec<Finding>> {
        check_value(&self.0.decode(), max_bytes())
    }

    /// Gives each of your own messages its line and column, in the order given. Each comes with a
    /// JSON Pointer, such as `/3/name`. For a part that is missing, the part around it is taken.
    pub fn errors(
        &self,
        messages: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>,
    ) -> Vec<Finding> {
        let mut messages = messages.into_iter().peekable();
        let file = self.0.decode();
        let root = messages.peek().and_then(|_| file.parse(max_bytes()).ok()?);
        let remarks = messages.map(|(pointer, text)| Unplaced {
            file: 0,
            offset: (root.as_ref()).map_or(0, |root| {
                offset_in(&file.text, place_of(root, pointer.as_ref()))
            }),
            item: None,
            is_error: true,
            text: text.into(),
        });
        let remarks: Vec<_> = remarks.collect();
        // Lines are found in the order of the file.
        let mut order = Vec::from_iter(0..remarks.len());
        order.sort_by_key(|at| remarks[*at].offset);
        let located = locate(slice::from_ref(&file), remarks);
        let mut findings = Vec::from_iter(order.into_iter().zip(located));
        findings.sort_by_key(|(at, _)| *at);
        findings.into_iter().map(|(_, finding)| finding).collect()
    }
}

fn max_bytes() -> usize {
    HttpSettings::default().max_transfer
}

/// A field's place is that of its name.
fn place_of<'a>(mut element: &Element<'a>, pointer: &str) -> &'a str {
    let mut place = element.source;
    for part in pointer.split('/').skip(1) {
        let entry = part
            .parse()
            .ok()
            .and_then(|at: usize| element.elements().get(at));
        let field = element.field(&part.replace("~1", "/").replace("~0", "~"));
        (place, element) = match (entry, field) {
            (Some(entry), _) => (entry.source, entry),
            (_, Some(field)) => (field.source, &field.value),
            _ => break,
        };
    }
    place
}
