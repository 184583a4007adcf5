//! What checking a flag file finds.

use std::fmt;
use std::path::{Path, PathBuf};

use super::parse::FileText;
use super::tree::short;
use crate::model::ItemKind;

/// How much of a line is kept on each side of a finding. A whole file may be one line.
const EXCERPT_CHARS: usize = 100;

/// A mistake in a flag file, or a warning. [`Files::check`](super::Files::check) lists them.
///
/// It prints as `flags.yaml:7:9: error: flag "new-cart": ...`, on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    path: PathBuf,
    line: usize,
    column: usize,
    excerpt: (String, String),
    item: Option<(ItemKind, String)>,
    is_error: bool,
    message: String,
}

impl Finding {
    /// The file, as it was named.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The column, counted in characters from 1.
    pub fn column(&self) -> usize {
        self.column
    }

    /// The line's text before the column and from it, up to 100 characters of each.
    pub fn excerpt(&self) -> (&str, &str) {
        (&self.excerpt.0, &self.excerpt.1)
    }

    /// The kind and key of the flag or segment that it is in, if it is in one.
    pub fn item(&self) -> Option<(ItemKind, &str)> {
        self.item.as_ref().map(|(kind, key)| (*kind, &**key))
    }

    /// Whether a client refuses the file for this. If not, it is a warning, and the client logs it.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The item's key, what is wrong and how to fix it, on one line.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.is_error { "error" } else { "warning" };
        let (path, line, column) = (self.path.display(), self.line, self.column);
        write!(f, "{path}:{line}:{column}: {level}: {}", self.message)
    }
}

/// A finding whose line is not yet known.
pub(super) struct Unplaced<'a> {
    /// The file's position among those checked.
    pub(super) file: usize,
    pub(super) offset: usize,
    pub(super) item: Option<(ItemKind, &'a str)>,
    pub(super) is_error: bool,
    pub(super) text: String,
}

/// Puts remarks in the order of the files, and finds their lines in one pass over each.
pub(super) fn locate(files: &[FileText<'_>], mut remarks: Vec<Unplaced<'_>>) -> Vec<Finding> {
    remarks.sort_by_key(|remark| (remark.file, remark.offset));
    let mut findings = Vec::new();
    for remarks in remarks.chunk_by(|a, b| a.file == b.file) {
        let FileText { path, text, .. } = &files[remarks[0].file];
        let (mut passed, mut line, mut column) = (0, 1, 1);
        for remark in remarks {
            let (before, after) = text.split_at(text.floor_char_boundary(remark.offset));
            for (at, character) in before[passed..].char_indices() {
                (line, column) = match character {
                    '\r' if text[passed + at..].starts_with("\r\n") => (line, column),
                    '\r' | '\n' => (line + 1, 1),
                    _ => (line, column + 1),
                };
            }
            passed = before.len();
            let mut start: Vec<_> = within_line(before.chars().rev()).collect();
            start.reverse();
            findings.push(Finding {
                path: path.to_path_buf(),
                line,
                column,
                excerpt: (
                    String::from_iter(start),
                    within_line(after.chars()).collect(),
                ),
                item: remark.item.map(|(kind, key)| (kind, key.to_owned())),
                is_error: remark.is_error,
                message: match remark.item {
                    Some((kind, key)) => format!("{kind} {:?}: {}", short(key), remark.text),
                    None => remark.text.clone(),
                },
            });
        }
    }
    findings
}

fn within_line(characters: impl Iterator<Item = char>) -> impl Iterator<Item = char> {
    characters
        .take_while(|character| !matches!(character, '\n' | '\r'))
        .take(EXCERPT_CHARS)
}
