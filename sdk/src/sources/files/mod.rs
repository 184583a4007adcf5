//! Flags from files.

mod follow;
mod json_file;
mod operators;
mod parse;
#[cfg(test)]
mod tests;
#[cfg(feature = "yaml")]
mod yaml_file;

use std::path::{self, PathBuf};
use std::time::Duration;

use serde::Deserialize;

pub(crate) use self::follow::FileSet;
use self::parse::Format;
pub(crate) use self::parse::constant_flag;
use super::prepare::OwnTimers;
use super::{Attempt, PreparedSource, SharedParts, Source, SourceError, SourceKind};
use crate::error::{ConfigError, ensure};

/// Reads flags from JSON or YAML files. As a synchronizer it reloads them whenever one is saved.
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
/// The files are merged, and a key may stand in only one. If any is bad, the status gives its
/// name, the line and the cause, and the last good flags stay.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Files {
    paths: Vec<PathBuf>,
}

impl Files {
    pub(crate) const NAME: &str = "files";

    /// Reads one file, whose name ends in `.json`, `.yaml` or `.yml`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            paths: vec![path.into()],
        }
    }

    /// Reads another file too.
    pub fn and(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    pub(crate) fn into_set(self, max_bytes: usize) -> Result<FileSet, ConfigError> {
        ensure(
            !self.paths.is_empty(),
            "`paths` is empty; list at least one file",
        )?;
        let files = self.paths.into_iter().map(|path| {
            let format = Format::of(&path)?;
            // The process may change its directory later. Links are followed on each read.
            Ok((path::absolute(&path).unwrap_or(path), format))
        });
        Ok(FileSet::new(
            files.collect::<Result<_, ConfigError>>()?,
            max_bytes,
        ))
    }

    pub(super) fn build(self, parts: &mut SharedParts) -> Result<PreparedSource, ConfigError> {
        let files = self.into_set(parts.http_settings.max_transfer)?;
        // Someone who has just mended a file should not wait out a network's backoff.
        let delay = Some(Duration::from_secs(1));
        let timers = OwnTimers {
            retry_delay: delay,
            max_retry_delay: delay,
            ..OwnTimers::default()
        };
        Ok(parts.prepare(files, timers)?.of(SourceKind::File, None))
    }
}

impl Source for FileSet {
    fn name(&self) -> &str {
        Files::NAME
    }

    async fn run(&self, attempt: &Attempt) -> Result<(), SourceError> {
        let mut watcher = self.watch();
        loop {
            attempt.deliver(watcher.next().await?).await;
        }
    }
}
