//! Noticing when files change.
//!
//! It looks a few times a second. Unlike a subscription to the system's file events, that cannot
//! be lost to a rename or a swapped link, and it works on network and container mounts.

use std::fs::{self, Metadata};
use std::mem;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use tokio::time::sleep;

use super::FileSet;
use crate::runtime::blocking;
use crate::sources::{ChangeSet, SourceError};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// A file changed more recently than this may be in mid-save.
const SETTLING: Duration = Duration::from_millis(50);
/// Some file systems keep times this coarsely, so a second save may leave the stamp as it was.
const TIME_GRAIN: Duration = Duration::from_secs(2);

impl FileSet {
    pub(crate) fn watch(&self) -> FileFollower {
        FileFollower {
            files: self.clone(),
            seen: LastLook::default(),
        }
    }

    fn stamps(&self) -> Vec<Option<FileStamp>> {
        self.paths()
            .map(|path| fs::metadata(path).ok().map(FileStamp::of))
            .collect()
    }

    /// The flags, if the files are settled and say something other than what was `seen`.
    fn look(&self, seen: &mut LastLook) -> Option<Result<ChangeSet, SourceError>> {
        let stamps = self.stamps();
        // Some editors take the old file away before the new one is in place.
        let was_missing = mem::replace(&mut seen.is_any_missing, stamps.contains(&None));
        if seen.is_any_missing && !was_missing {
            return None;
        }
        let changed_within = |time| {
            stamps
                .iter()
                .flatten()
                .any(|stamp| stamp.is_younger_than(time))
        };
        if seen.conclusive_stamps.as_ref() == Some(&stamps) || changed_within(SETTLING) {
            return None;
        }
        let is_conclusive = !changed_within(TIME_GRAIN);
        let contents = self.read();
        if self.stamps() != stamps {
            return None;
        }
        seen.conclusive_stamps = (is_conclusive && contents.is_ok()).then_some(stamps);
        let digests = contents
            .iter()
            .flatten()
            .map(|bytes| Sha256::digest(bytes).into())
            .collect();
        let is_new = seen.digests.as_ref() != Some(&digests);
        seen.digests = Some(digests);
        is_new.then(|| self.parse(&contents?))
    }
}

#[derive(Debug)]
pub(crate) struct FileFollower {
    files: FileSet,
    seen: LastLook,
}

#[derive(Clone, Debug, Default)]
struct LastLook {
    is_any_missing: bool,
    /// While the files have these stamps, there is no need to read them.
    conclusive_stamps: Option<Vec<Option<FileStamp>>>,
    digests: Option<Vec<[u8; 32]>>,
}

impl FileFollower {
    /// What the files say: at once the first time, and then after each change.
    pub(crate) async fn next(&mut self) -> Result<ChangeSet, SourceError> {
        loop {
            let (files, mut seen) = (self.files.clone(), self.seen.clone());
            let news;
            (news, self.seen) = blocking(move || (files.look(&mut seen), seen)).await;
            match news {
                Some(news) => return news,
                None if self.seen.digests.is_none() => sleep(SETTLING).await,
                None => sleep(LOOK_EVERY).await,
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct FileStamp {
    length: u64,
    modified: Option<SystemTime>,
    /// Tells a replaced file from the old one when builds or copies have fixed their times.
    #[cfg(unix)]
    identity: (u64, i64, i64),
}

impl FileStamp {
    fn of(metadata: Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            length: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            identity: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    fn is_younger_than(&self, time: Duration) -> bool {
        self.modified
            .and_then(|modified| modified.elapsed().ok())
            .is_some_and(|age| age < time)
    }
}
