//! Noticing when files change.
//!
//! It looks a few times a second. Unlike a subscription to the system's file events, that cannot
//! be lost to a rename or a swapped link, and it works on network and container mounts.

#[cfg(test)]
mod tests;

use std::fs::Metadata;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use super::FileSet;
use super::file_set::Listing;
use crate::runtime::blocking;
use crate::sources::{ChangeSet, SourceError};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A large folder is looked at less often. This is some fifty times what a look at one file takes.
const INTERVAL_PER_FILE: Duration = Duration::from_micros(100);
/// A file changed more recently than this may be in mid-save.
const SETTLING: Duration = Duration::from_millis(50);
/// Git may delete files and then wait for the network. An older lock was left by a crash.
const LONGEST_CHECKOUT: Duration = Duration::from_secs(60);
/// Some file systems keep times this coarsely, so a second save may leave the stamp as it was.
const TIME_GRAIN: Duration = Duration::from_secs(2);

/// Each file's stamp. There are none if a folder cannot be listed.
type Stamps = Arc<[(PathBuf, Option<FileStamp>)]>;
/// The last refusal outlasts an attempt, so that files that stay bad are not parsed at each retry.
pub(super) type LastRefusal = Arc<Mutex<Option<(Stamps, SourceError)>>>;

enum Look {
    /// The files are settled, and say something other than what was seen.
    Changed(Result<ChangeSet, SourceError>),
    Wait(Duration),
}

impl FileSet {
    pub(crate) fn watch(&self) -> FileFollower {
        FileFollower {
            files: self.clone(),
            seen: LastLook::default(),
        }
    }

    fn look(&self, seen: &mut LastLook) -> Look {
        let listing = self.list();
        let stamps = stamps_of(&listing);
        let rest = POLL_INTERVAL.max(INTERVAL_PER_FILE.saturating_mul(stamps.len() as u32));
        let changed_within = |time| {
            let mut stamps = stamps.iter().flat_map(|(_, stamp)| stamp);
            stamps.any(|stamp| is_within(stamp.modified, time))
        };
        let may_be_under_way = match seen.stamps.replace(Arc::clone(&stamps)) {
            Some(before) => before != stamps && !is_one_save(&before, &stamps),
            None => listing.as_ref().is_ok_and(|listing| {
                is_within(listing.folders_modified, POLL_INTERVAL)
                    || (stamps.len() > 1 && changed_within(POLL_INTERVAL))
            }),
        };
        if may_be_under_way {
            return Look::Wait(POLL_INTERVAL);
        }
        if seen.conclusive_stamps.as_ref() == Some(&stamps) {
            return Look::Wait(rest);
        }
        let is_held = |lock: PathBuf| {
            is_within(
                lock.metadata().and_then(|it| it.modified()).ok(),
                LONGEST_CHECKOUT,
            )
        };
        if seen.digests.is_some() && self.git_locks().any(is_held) {
            return Look::Wait(POLL_INTERVAL);
        }
        if changed_within(SETTLING) {
            return Look::Wait(SETTLING);
        }
        if let (None, Some((refused, error))) = (&seen.digests, &*self.last_refusal.lock())
            && *refused == stamps
        {
            seen.digests = Some(Vec::new());
            return Look::Changed(Err(error.clone()));
        }
        let is_conclusive = !changed_within(TIME_GRAIN);
        let contents = listing.and_then(|listing| self.read(&listing));
        if stamps_of(&self.list()) != stamps {
            return Look::Wait(POLL_INTERVAL);
        }
        seen.conclusive_stamps = (is_conclusive && contents.is_ok()).then_some(stamps);
        let files = contents.iter().flatten();
        let digests = files.map(|file| Sha256::digest(&file.bytes).into());
        if seen.digests.replace(digests.collect()) == seen.digests {
            return Look::Wait(rest);
        }
        let result = contents.and_then(|contents| self.parse(&contents));
        let refusal = result.as_ref().err().cloned();
        *self.last_refusal.lock() = seen.conclusive_stamps.clone().zip(refusal);
        Look::Changed(result)
    }
}

fn stamps_of(listing: &Result<Listing, SourceError>) -> Stamps {
    let files = listing.iter().flat_map(|listing| &listing.files);
    files
        .map(|(path, found)| (path.clone(), found.as_ref().map(FileStamp::of)))
        .collect()
}

/// Any other change may be one step of several: a checkout writes file after file, and some editors
/// take the old file away before the new one is in place. It counts once two looks agree.
fn is_one_save(before: &Stamps, after: &Stamps) -> bool {
    matches!((&**before, &**after), ([(old, _)], [(new, Some(_))]) if old == new)
}

fn is_within(modified: Option<SystemTime>, time: Duration) -> bool {
    let age = modified.and_then(|modified| modified.elapsed().ok());
    age.is_some_and(|age| age < time)
}

#[derive(Debug)]
pub(crate) struct FileFollower {
    files: FileSet,
    seen: LastLook,
}

#[derive(Debug, Default)]
struct LastLook {
    stamps: Option<Stamps>,
    /// While the files have these stamps, there is no need to read them.
    conclusive_stamps: Option<Stamps>,
    digests: Option<Vec<[u8; 32]>>,
}

impl FileFollower {
    /// The files' flags: at once the first time, and then after each change.
    pub(crate) async fn next(&mut self) -> Result<ChangeSet, SourceError> {
        loop {
            let (files, mut seen) = (self.files.clone(), mem::take(&mut self.seen));
            let look;
            (look, self.seen) = blocking(move || (files.look(&mut seen), seen)).await;
            match look {
                Look::Changed(result) => return result,
                Look::Wait(time) => sleep(time).await,
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FileStamp {
    length: u64,
    modified: Option<SystemTime>,
    /// Tells a replaced file from the old one when builds or copies have fixed their times.
    #[cfg(unix)]
    identity: (u64, i64, i64),
}

impl FileStamp {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            length: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            identity: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}
