//! Flags from files.

mod check;
mod document;
mod file_set;
mod finding;
mod follow;
mod json;
mod parse;
#[cfg(test)]
mod tests;
mod tree;
#[cfg(feature = "yaml")]
mod yaml;

use std::path::{self, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use self::check::Purpose;
pub(crate) use self::check::constant_flag;
pub use self::document::Document;
pub(crate) use self::file_set::FileSet;
pub use self::finding::Finding;
use self::parse::Format;
use super::prepare::OwnTimers;
use super::{Attempt, PreparedSource, SharedParts, Source, SourceError};
use crate::dataset::Family;
use crate::error::{ConfigError, ensure, refuse_url};
use crate::http::HttpSettings;
use crate::secret::is_path;

/// Reads flags from JSON or YAML files, or from folders of them. As a synchronizer it reloads them
/// whenever one is saved, added or removed.
///
/// ```yaml
/// flagValues:            # a shorthand: everyone gets this value
///   banner-text: hello
/// flags:                 # flags in the wire format
///   new-cart: {on: false, offVariation: 0, variations: [false, true]}
/// segments:
///   beta: {included: [user-17]}
/// ```
///
/// The files are merged, and a key may stand in only one. They are read strictly: a misspelt field,
/// weights that do not add up, a segment that no file has, or anything else that its writer cannot
/// have meant gets them refused. The status then gives the file, the line, the key and the fix, and
/// the last good flags stay. [`check`](Self::check) lists every such mistake.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Files {
    paths: Vec<PathBuf>,
}

impl Files {
    pub(crate) const NAME: &str = "files";

    /// A JSON Schema of flag files, with which an editor can complete and check them. It cannot
    /// find every mistake that [`check`](Self::check) does.
    pub const JSON_SCHEMA: &str = include_str!("../../../flag-file.schema.json");

    /// Reads a file whose name ends in `.json`, `.yaml` or `.yml`, or all such files in a folder
    /// and below it. There, names that begin with a dot or end in `.schema.json` are left out.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            paths: vec![path.into()],
        }
    }

    /// Reads another file or folder too.
    pub fn and(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Lists the files that would be read now, blocking.
    ///
    /// # Errors
    ///
    /// If a folder cannot be read or has no flag file, or a file's name has no known extension.
    pub fn list(&self) -> Result<Vec<PathBuf>, ConfigError> {
        let listing = self.set_to_check(Purpose::AllFlags)?.list();
        let files = listing.map_err(ConfigError::from_cause)?.files;
        Ok(files.into_iter().map(|(path, _)| path).collect())
    }

    /// Reads the files now, blocking, and lists every mistake and warning in the order of their
    /// lines. A client loads the files if no finding [is an error](Finding::is_error).
    ///
    /// ```
    /// use flagkeel::sources::Files;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("flags.json");
    /// std::fs::write(&path, r#"{"flags": {"new-cart": {"enabled": true}}}"#)?;
    ///
    /// let findings = Files::new(&path).check()?;
    /// assert_eq!(
    ///     findings[0].message(),
    ///     r#"flag "new-cart": unknown field `enabled` in a flag; write `on`"#
    /// );
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a file cannot be read, or where [`list`](Self::list) fails.
    pub fn check(&self) -> Result<Vec<Finding>, ConfigError> {
        self.findings(Purpose::AllFlags)
    }

    /// Like [`check`](Self::check), for an [overrides file](crate::ClientBuilder::overrides_file).
    /// That may refer to the service's flags and segments, and is JSON if its name has no extension.
    ///
    /// # Errors
    ///
    /// As for `check`, so also if the file does not exist.
    pub fn check_as_overrides(&self) -> Result<Vec<Finding>, ConfigError> {
        self.findings(Purpose::Overrides)
    }

    fn findings(&self, purpose: Purpose) -> Result<Vec<Finding>, ConfigError> {
        let files = self.set_to_check(purpose)?;
        let contents = files.read_existing().map_err(ConfigError::from_cause)?;
        Ok(files.check(&contents).1)
    }

    fn set_to_check(&self, purpose: Purpose) -> Result<FileSet, ConfigError> {
        self.refuse_urls()?;
        self.set_as_named(HttpSettings::default().max_transfer, purpose)
    }

    pub(crate) fn into_set(self, max_bytes: usize) -> Result<FileSet, ConfigError> {
        self.absolute()?.set_as_named(max_bytes, Purpose::AllFlags)
    }

    pub(crate) fn into_overrides(self, max_bytes: usize) -> Result<FileSet, ConfigError> {
        self.absolute()?.set_as_named(max_bytes, Purpose::Overrides)
    }

    fn absolute(mut self) -> Result<Self, ConfigError> {
        self.refuse_urls()?;
        // The process may change its directory later. Links are followed on each read.
        for path in &mut self.paths {
            if let Ok(absolute) = path::absolute(&path) {
                *path = absolute;
            }
        }
        Ok(self)
    }

    fn refuse_urls(&self) -> Result<(), ConfigError> {
        let mut paths = self.paths.iter();
        paths.try_for_each(|path| refuse_url("a flag file's name", path))
    }

    fn set_as_named(&self, max_bytes: usize, purpose: Purpose) -> Result<FileSet, ConfigError> {
        ensure(
            !self.paths.is_empty(),
            "`paths` is empty; list at least one file",
        )?;
        for path in &self.paths {
            // Like a file, a folder may appear after the start.
            let may_be_folder =
                path.is_dir() || (path.extension().is_none() && !path.exists() && is_path(path));
            if !may_be_folder || purpose == Purpose::Overrides {
                Format::of(path, purpose)?;
            }
        }
        Ok(FileSet::new(&self.paths, max_bytes, purpose))
    }

    pub(super) fn build(self, parts: &mut SharedParts) -> Result<PreparedSource, ConfigError> {
        let files = self.into_set(parts.http_settings.max_transfer)?;
        // Someone who has just fixed a file should not wait out a network's backoff.
        let delay = Some(Duration::from_secs(1));
        let timers = OwnTimers {
            retry_delay: delay,
            max_retry_delay: delay,
            ..OwnTimers::default()
        };
        Ok(parts.prepare(files, timers)?.of(Family::Files, None))
    }
}

impl Source for FileSet {
    fn name(&self) -> &str {
        Files::NAME
    }

    fn may_be_silent(&self) -> bool {
        true
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        let mut watcher = self.watch();
        loop {
            attempt.deliver(watcher.next().await?).await;
        }
    }
}
