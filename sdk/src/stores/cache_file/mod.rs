//! The cache file: read once at the start, and written off the update path.

mod format;
mod saving;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use self::format::Metadata;
use self::saving::Saved;
use super::report::store_error;
use super::{Reporter, StoreReport};
use crate::dataset::{
    Audience, Cached, Dataset, Family, FlagSet, Freshness, Provenance, Rank, Served,
};
use crate::duration::rounded;
use crate::error::{ConfigError, SourceError, ensure, refuse_url};
use crate::logging;
use crate::model::ChangeSet;
use crate::runtime::{Latch, blocking};

/// The least time between two writes. Updates within it are written together.
const PAUSE: Duration = Duration::from_millis(250);
/// Writing takes a core about 2 ms for each MiB, so at this pace it takes a few hundredths of one.
const PAUSE_PER_MIB: Duration = Duration::from_millis(60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// Unchanged flags are written again this often, so that the file's age stays near the truth.
const RESTAMP: Duration = Duration::from_secs(300);

/// Reads the flags of a [cache file](crate::ClientBuilder::cache_file), whatever SDK key it was
/// written under. It blocks, and changes nothing.
///
/// # Errors
///
/// If the file is missing, damaged or from a newer release.
pub fn read_cache_file(path: impl AsRef<Path>) -> Result<FlagSet, SourceError> {
    let path = path.as_ref();
    refuse_url("the cache file's name", path).map_err(store_error)?;
    let unusable =
        |why: &dyn std::fmt::Display| store_error(format_args!("{path:?} cannot be used: {why}"));
    let file = std::fs::read(path).map_err(|why| unusable(&why).caused_by(why))?;
    let (flags, about) = format::decode(file, None).map_err(|why| unusable(&why))?;
    let dataset = Dataset::detached();
    restore(&dataset, flags, about);
    Ok(FlagSet(dataset.current()))
}

fn restore(dataset: &Dataset, mut flags: ChangeSet, about: Metadata) {
    let family;
    (family, flags.selector) = about.selector.unzip();
    let now = dataset.clock().moment();
    let cached = Cached {
        family: about.is_from_files.then_some(Family::Files).or(family),
        environment: about.keys.environment_id,
        freshness: Freshness::dated(about.confirmed_at, now),
        heard: Freshness::dated(about.heard_at, now),
    };
    dataset.restore(flags, cached);
}

/// The flags for the file, now that `served` are served.
fn to_keep(
    latest: Option<Arc<Served>>,
    served: &Arc<Served>,
    is_kept: bool,
) -> Option<Arc<Served>> {
    if is_kept {
        return Some(Arc::clone(served));
    }
    // Other flags have taken over, so no stream vouches for the earlier flags any longer.
    let mut earlier = latest?;
    if let (Freshness::Live, Some(heard)) = (
        earlier.provenance.freshness,
        earlier.provenance.vouched_at(),
    ) {
        Arc::make_mut(&mut earlier).provenance.freshness = Freshness::as_of(heard);
    }
    Some(earlier)
}

/// How long to wait after a write of so many bytes.
fn pause_after(bytes: usize, has_failed: bool) -> Duration {
    let least = if has_failed {
        PAUSE_AFTER_FAILURE
    } else {
        PAUSE
    };
    let mebibytes = u32::try_from(bytes >> 20).unwrap_or(u32::MAX);
    least.max(PAUSE_PER_MIB * mebibytes)
}

#[derive(Debug)]
pub(crate) struct CacheFile {
    path: PathBuf,
    dataset: Arc<Dataset>,
    report: Reporter,
    saved: Saved,
    is_failing: bool,
    keeps_flag_files: bool,
    /// The flags that count as cached came from another client, and not from this file.
    has_inherited: bool,
    key_changes: Arc<Notify>,
}

impl CacheFile {
    pub(crate) fn check_path(path: &Path) -> Result<(), ConfigError> {
        refuse_url("`cache_file`", path)?;
        ensure(
            path.file_name().is_some() && !path.is_dir(),
            format_args!(
                "`cache_file` is {path:?}; give the path of a file, such as \"flags.cache\""
            ),
        )
    }

    /// Offers the dataset the flags in the file, if it is usable.
    pub(crate) fn open(path: &Path, dataset: Arc<Dataset>, report: Reporter) -> Self {
        let mut cache = Self {
            // The process may change its directory later.
            path: path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            has_inherited: dataset.load().provenance.rank == Rank::Cache,
            dataset,
            report,
            saved: Saved::default(),
            is_failing: false,
            keeps_flag_files: false,
            key_changes: Arc::default(),
        };
        if let Err(why) = cache.load() {
            let error = why.context(format_args!("{:?} is ignored", cache.path));
            logging::warn!(%error, "the cache file cannot be used");
            (cache.report)(StoreReport::CacheFailed(error));
        }
        cache
    }

    /// For a client whose only sources are flag files. Their flags never replace another source's.
    pub(crate) fn keep_flag_files(&mut self) {
        self.keeps_flag_files = read_cache_file(&self.path)
            .ok()
            .is_none_or(|it| it.is_from_files());
        if !self.keeps_flag_files {
            logging::warn!(
                path = ?self.path,
                "the cache file has another source's flags, and stays as it is; delete it to keep \
                 those of the flag files"
            );
        }
    }

    /// To be notified whenever the client's SDK key has changed.
    pub(crate) fn key_changes(&self) -> Arc<Notify> {
        Arc::clone(&self.key_changes)
    }

    fn load(&mut self) -> Result<(), SourceError> {
        let file = match std::fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                logging::info!(path = ?self.path, "the cache file is missing, and will be made");
                return Ok(());
            }
            read => read.map_err(|error| store_error(&error).caused_by(error))?,
        };
        let header = format::split(&file).0.to_vec();
        let key = self.dataset.key();
        let (flags, about) = format::decode(file, Some(&key)).map_err(store_error)?;
        let writer = key
            .accepted()
            .into_iter()
            .find(|it| about.keys.was_written_under(it));
        if let Some((writer, id)) = writer.zip(about.keys.environment_id.clone()) {
            key.expect_environment(&writer, id);
        }
        restore(&self.dataset, flags, about);
        let age = rounded(
            self.dataset
                .load()
                .provenance
                .freshness
                .age(self.dataset.clock().moment()),
        );
        logging::info!(path = ?self.path, %age, "the cache file's flags are served for now");
        self.saved.header = header;
        Ok(())
    }

    /// Keeps the file up to date, and writes it a last time once `sources_stopped` is released.
    pub(crate) async fn run(mut self, sources_stopped: &Latch) {
        let mut updates = self.dataset.subscribe(Audience::Writer);
        let mut latest = None;
        let mut is_last = false;
        loop {
            let sets = updates.drain().into_iter();
            latest = sets.fold(latest, |latest, update| {
                let FlagSet(served) = update.snapshot();
                to_keep(latest, served, self.keeps(&served.provenance))
            });
            let restamp = if is_last {
                Duration::from_millis(1)
            } else {
                RESTAMP
            };
            let has_tried = self.save_if_behind(latest.as_ref(), restamp).await;
            self.open_to_key().await;
            if is_last {
                return;
            }
            let is_streaming = latest
                .as_ref()
                .is_some_and(|it| it.provenance.freshness == Freshness::Live);
            let bytes = latest.as_ref().map_or(0, |it| it.contents.byte_size());
            let next = async {
                tokio::select! {
                    () = sleep(pause_after(bytes, self.is_failing)), if has_tried => {}
                    () = updates.arrival(), if !has_tried => {}
                    () = self.key_changes.notified(), if !has_tried => {}
                    // A healthy stream that stays quiet confirms the flags too.
                    () = sleep(RESTAMP), if is_streaming => {}
                }
            };
            is_last = sources_stopped.unless_released(next).await.is_none();
        }
    }

    fn keeps(&self, flags: &Provenance) -> bool {
        let is_own_file = self.keeps_flag_files && flags.family == Some(Family::Files);
        match flags.rank {
            Rank::Cache => self.has_inherited && (is_own_file || flags.is_from_service()),
            Rank::Live if is_own_file => true,
            _ => flags.is_worth_keeping(),
        }
    }

    /// Makes a file of the key's siblings open under the key too, without waiting for new flags.
    async fn open_to_key(&mut self) {
        let (path, key, saved) = (self.path.clone(), self.dataset.key(), self.saved.clone());
        if !saved.may_lack(&key) {
            return;
        }
        match blocking(move || saved.add_key(&path, key)).await {
            Ok(saved) => self.saved = saved,
            Err(error) => logging::debug!(%error, "the cache file cannot be given the new SDK key"),
        }
    }

    /// Whether it tried to write.
    async fn save_if_behind(&mut self, flags: Option<&Arc<Served>>, restamp: Duration) -> bool {
        let now = self.dataset.clock().moment();
        let Some(flags) = flags.filter(|flags| self.saved.is_behind(flags, now, restamp)) else {
            return false;
        };
        let (path, flags, saved) = (self.path.clone(), Arc::clone(flags), self.saved.clone());
        let outcome = blocking(move || saved.save(&path, &flags, now)).await;
        let was_failing = std::mem::replace(&mut self.is_failing, outcome.is_err());
        match outcome {
            Ok(saved) => self.saved = saved,
            Err(_) if was_failing => {}
            Err(cause) => {
                let error = store_error(format_args!("{:?} cannot be written: {cause}", self.path));
                logging::warn!(%error, "the cache file is falling behind; updates go on");
                (self.report)(StoreReport::CacheFailed(error.caused_by(cause)));
            }
        }
        true
    }
}
