//! The cache file: read once at the start, and written off the update path.

mod disk;
mod format;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::Archive;
use super::archive::Stamp;
use crate::error::{ConfigError, ensure};
use crate::logging;
use crate::model::ChangeSet;
use crate::runtime::{Latch, blocking};
use crate::sdk_key::SdkKey;
use crate::status::{Board, Freshness};

/// The least time between two writes. Updates within it are written together.
const PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// Unchanged flags are written again this often, so that the file's age stays near the truth.
const RESTAMP: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(crate) struct CacheFile {
    path: PathBuf,
    archive: Arc<Archive>,
    written: Option<Stamp>,
    is_failing: bool,
}

impl CacheFile {
    pub(crate) fn new(path: &Path, archive: Arc<Archive>) -> Result<Self, ConfigError> {
        ensure(
            path.file_name().is_some() && !path.is_dir(),
            format_args!(
                "`cache_file` is {path:?}; give the path of a file, such as \"flags.cache\""
            ),
        )?;
        // The process may change its directory later.
        let path = path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Ok(Self {
            path,
            archive,
            written: None,
            is_failing: false,
        })
    }

    /// The flags in the file and their age, if it is usable.
    pub(crate) fn load(&mut self, key: &SdkKey, board: &Board) -> Option<(ChangeSet, Duration)> {
        let path = &self.path;
        let decoded = match std::fs::read(path) {
            Ok(file) => format::decode(&file, key).map_err(|why| why.to_string()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                logging::info!(?path, "the cache file is missing, and will be made");
                return None;
            }
            Err(error) => Err(error.to_string()),
        };
        let contents = decoded
            .map_err(|why| {
                board.report_store_error("cache", format_args!("{path:?} is ignored: {why}"))
            })
            .inspect_err(|error| logging::warn!(%error, "the cache file cannot be used"))
            .ok()?;

        let mut data = ChangeSet::full();
        for ((kind, key), json) in &contents.items {
            data.put_raw(*kind, &**key, (**json).to_owned());
        }
        data.selector.clone_from(&contents.selector);
        let age = contents.stamp.confirmed_at.elapsed().unwrap_or_default();
        self.written = Some(contents.stamp);
        self.archive.restore(contents);
        Some((data, age))
    }

    /// Keeps the file up to date, and writes it a last time once `sources_stopped` is released.
    pub(crate) async fn run(mut self, board: &Board, sources_stopped: &Latch) {
        let mut touched = self.archive.subscribe();
        loop {
            let has_written = self.write_if_behind(RESTAMP, board).await;
            let next = async {
                match (has_written, self.is_failing) {
                    (true, true) => sleep(PAUSE_AFTER_FAILURE).await,
                    (true, false) => sleep(PAUSE).await,
                    (false, _) => self.news(&mut touched, board).await,
                }
            };
            if sources_stopped.unless_released(next).await.is_none() {
                break;
            }
        }
        self.write_if_behind(Duration::from_millis(1), board).await;
    }

    /// Waits for a commit or a confirmation. A healthy stream that stays quiet is one too.
    async fn news(&self, touched: &mut watch::Receiver<()>, board: &Board) {
        let is_live = || board.facts().freshness == Freshness::Live;
        tokio::select! {
            _ = touched.changed() => {}
            () = sleep(RESTAMP), if is_live() => {
                if is_live() {
                    self.archive.confirm();
                }
            }
        }
    }

    /// Whether it tried to write.
    async fn write_if_behind(&mut self, restamp: Duration, board: &Board) -> bool {
        let is_behind = |latest: Stamp| {
            self.written.is_none_or(|written| {
                let later_by = latest.confirmed_at.duration_since(written.confirmed_at);
                written.revision != latest.revision || later_by.is_ok_and(|by| by >= restamp)
            })
        };
        if !self.archive.stamp().is_some_and(is_behind) {
            return false;
        }
        let (archive, path) = (Arc::clone(&self.archive), self.path.clone());
        let outcome = blocking(move || write(&archive, &path)).await;
        let was_failing = std::mem::replace(&mut self.is_failing, outcome.is_err());
        match outcome {
            Ok(stamp) => self.written = stamp,
            Err(_) if was_failing => {}
            Err(cause) => {
                let path = &self.path;
                let error = board.report_store_error(
                    "cache",
                    format_args!("{path:?} cannot be written: {cause}"),
                );
                logging::warn!(%error, "the cache file is falling behind; updates go on");
            }
        }
        true
    }
}

fn write(archive: &Archive, path: &Path) -> io::Result<Option<Stamp>> {
    let Some(contents) = archive.contents() else {
        return Ok(None);
    };
    let stamp = contents.stamp;
    disk::replace(path, &format::encode(contents)?)?;
    Ok(Some(stamp))
}
