//! The files that a configuration names for its secrets and its certificate.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use toml::{Table, Value};

/// More than a secret may have.
const MAX_BYTES: u64 = 8 << 20;

/// A digest of each, or `None` if it cannot be read.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct SecretFiles(BTreeMap<PathBuf, Option<[u8; 32]>>);

impl SecretFiles {
    /// Reads those that `table` has as `{ file = "path" }`, at any depth.
    pub(super) fn named_in(table: &Table) -> Self {
        let mut files = Self::default();
        files.add_from(table);
        files
    }

    /// Whether any can be read only once. Opening a pipe again would wait for a writer.
    pub(super) fn has_pipe(&self) -> bool {
        self.0.keys().any(|path| is_pipe(path))
    }

    pub(super) fn is_within(&self, other: &Self) -> bool {
        let mut files = self.0.iter();
        files.all(|(path, digest)| other.0.get(path) == Some(digest))
    }

    pub(super) fn add_from(&mut self, table: &Table) {
        table.values().for_each(|value| self.add_within(value));
    }

    fn add_within(&mut self, value: &Value) {
        match value {
            Value::Array(values) => values.iter().for_each(|value| self.add_within(value)),
            Value::Table(table) => match table.get("file") {
                Some(Value::String(path)) if table.len() == 1 => self.add(path.as_ref()),
                _ => self.add_from(table),
            },
            _ => {}
        }
    }

    pub(super) fn add(&mut self, path: &Path) {
        self.0.entry(path.into()).or_insert_with(|| digest(path));
    }
}

pub(super) fn is_pipe(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|it| !it.is_file() && !it.is_dir())
}

/// A pipe counts as never changing.
fn digest(path: &Path) -> Option<[u8; 32]> {
    let (file, mut bytes) = (path.is_file().then(|| File::open(path))?.ok()?, Vec::new());
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(Sha256::digest(bytes.trim_ascii()).into())
}
