//! Following a flag file as it is saved.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{LoadError, load};
use crate::mock::{Changes, Data, MockService};

/// Notices when a flag file is saved, and passes what changed to a mock.
///
/// It looks at what the path leads to, so it follows saves in place, by rename and by swapping a
/// symbolic link, on any file system.
#[derive(Debug)]
pub struct Watcher {
    path: PathBuf,
    /// As the file last had it, before the mock raised any version.
    data: Data,
    loaded: Option<Stamp>,
    last_seen: Option<Stamp>,
}

/// What tells one save from another without reading the file.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
    /// Tools that deploy files often keep their times, but cannot keep these.
    #[cfg(unix)]
    inode_and_change_time: (u64, i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self {
            length: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode_and_change_time: {
                use std::os::unix::fs::MetadataExt;
                (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
            },
        })
    }
}

impl Watcher {
    /// Loads the file for the first time.
    ///
    /// # Errors
    ///
    /// Where [`load`] fails.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self, LoadError> {
        let path = path.into();
        let stamp = Stamp::of(&path);
        let data = load(&path)?;
        Ok(Self {
            path,
            data,
            loaded: stamp.clone(),
            last_seen: stamp,
        })
    }

    /// The last good contents.
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// Looks at the file; call it several times a second. A save is read once the file has stayed
    /// the same from one call to the next, so that a save in progress is left to finish.
    ///
    /// After a save it returns how many items changed, having applied them to `mock` as one
    /// transfer with their versions raised, or why the file was refused and `mock` left as it was.
    pub fn check(&mut self, mock: &MockService) -> Option<Result<usize, LoadError>> {
        let stamp = Stamp::of(&self.path);
        let settled = std::mem::replace(&mut self.last_seen, stamp.clone()) == stamp;
        if !settled || stamp == self.loaded {
            return None;
        }
        let contents = load(&self.path);
        if Stamp::of(&self.path) != stamp {
            return None;
        }
        self.loaded = stamp;
        Some(contents.map(|data| {
            let changes = Changes::between(&self.data, &data);
            self.data = data;
            let count = changes.edits.len();
            if count > 0 {
                mock.apply(changes);
            }
            count
        }))
    }
}
