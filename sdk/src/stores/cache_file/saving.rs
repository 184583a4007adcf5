//! Writing the file, which other processes may be writing too. It is replaced in one step, so that
//! every reader, and every crash, finds a whole one.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use super::format::{self, Encoded, Keys, Metadata};
use crate::dataset::order::{Recency, Versions, is_newer};
use crate::dataset::{Family, Freshness, Rank, Served};
use crate::model::Contents;
use crate::runtime::Moment;
use crate::sdk_key::SdkKey;

/// How often a write is tried while other processes get in between.
const ATTEMPTS: u32 = 5;
const SUFFIX: &str = ".flagkeel-tmp";

/// No write takes this long, so an older temporary file was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// No header is longer, and a file that is no cache file may have no line end at all.
const MAX_HEADER: u64 = 4096;
const WRITE_BYTES: usize = 64 << 10;

/// What this process last knew of the file.
#[derive(Clone, Debug, Default)]
pub(super) struct Saved {
    /// The header of the file that this process last wrote or started from.
    pub(super) header: Vec<u8>,
    /// The revision that was last written or passed over, its key, and when it had been confirmed.
    dealt_with: Option<(u64, SdkKey, SystemTime)>,
    /// The key for which the file's own keys were last looked at.
    key_checked: Option<SdkKey>,
}

impl Saved {
    /// A date that has moved back counts at once: the file would make its flags look too fresh.
    pub(super) fn is_behind(&self, flags: &Served, now: Moment, restamp: Duration) -> bool {
        self.dealt_with
            .clone()
            .is_none_or(|(revision, key, confirmed_at)| {
                let later_by = flags
                    .provenance
                    .freshness
                    .confirmed_at(now)
                    .duration_since(confirmed_at);
                revision != flags.revision
                    || key != flags.provenance.key
                    || !later_by.is_ok_and(|by| by < restamp)
            })
    }

    /// Writes `flags`, unless another process has written newer ones. It blocks.
    pub(super) fn save(mut self, path: &Path, flags: &Served, now: Moment) -> io::Result<Self> {
        let provenance = &flags.provenance;
        let heard = provenance.heard().unwrap_or(provenance.freshness);
        let ours = Metadata {
            keys: Keys::new(&provenance.key, provenance.environment.clone()),
            selector: (provenance.family.clone()).zip(provenance.basis.selector.clone()),
            is_from_files: provenance.family == Some(Family::Files),
            confirmed_at: provenance.freshness.confirmed_at(now),
            heard_at: heard.confirmed_at(now),
        };
        self.key_checked = None;
        self.dealt_with = Some((flags.revision, provenance.key.clone(), ours.confirmed_at));
        for attempt in 0..ATTEMPTS {
            thread::sleep(Duration::from_millis(5) * attempt);
            let found = header(path);
            let theirs = Keys::of(&found);
            let shared_keys = theirs.as_ref().and_then(|theirs| ours.keys.with(theirs));
            let newer = (shared_keys.is_some() && found != self.header)
                .then(|| read_if_newer(path, &flags.contents, &ours, now))
                .flatten();
            let is_ours = newer.is_none();
            if !is_ours && theirs.is_some_and(|keys| keys.opens_under(&provenance.key)) {
                return Ok(self);
            }
            // Newer flags that do not open under our key are written again, so that they do.
            let (contents, mut about) = newer.unwrap_or((flags.contents.clone(), ours.clone()));
            about.keys = shared_keys.unwrap_or(about.keys);
            let file = Encoded::new(&contents, &about)?;
            if replace(path, &found, |out| file.write_to(out))? {
                self.header = if is_ours { file.header } else { Vec::new() };
                return Ok(self);
            }
        }
        Err(io::Error::other("other processes keep writing it"))
    }

    pub(super) fn may_lack(&self, key: &SdkKey) -> bool {
        !key.siblings().is_empty() && self.key_checked.as_ref() != Some(key)
    }

    /// Adds `key` to the file's keys, if a sibling of it is among them. It blocks.
    pub(super) fn add_key(mut self, path: &Path, key: SdkKey) -> io::Result<Self> {
        for _ in 0..ATTEMPTS {
            let found = header(path);
            let Some(header) = format::header_with(&found, &key) else {
                self.key_checked = Some(key);
                return Ok(self);
            };
            let file = fs::read(path)?;
            let copy = |out: &mut dyn io::Write| {
                out.write_all(&header)?;
                out.write_all(format::split(&file).1)
            };
            if file.starts_with(&found) && replace(path, &found, copy)? && self.header == found {
                self.header = header;
            }
        }
        Err(io::Error::other("other processes keep writing it"))
    }
}

fn read_if_newer(
    path: &Path,
    flags: &Contents,
    ours: &Metadata,
    now: Moment,
) -> Option<(Contents, Metadata)> {
    let (their_flags, theirs) = format::decode(fs::read(path).ok()?, None).ok()?;
    // Flags heard from the service after the file's were last current win, whatever the versions.
    let lead = ours.heard_at.duration_since(theirs.confirmed_at);
    if lead.is_ok_and(|lead| lead > Duration::from_millis(1)) {
        return None;
    }
    let their_flags = Contents::default().after(their_flags);
    let versions = Versions::of(flags, &their_flags);
    // The other process may have written since `now`.
    let later = Moment {
        date: now.date + Duration::from_secs(60),
        ..now
    };
    let recency = |about: &Metadata| {
        let date = if versions.differ {
            about.heard_at
        } else {
            about.confirmed_at
        };
        Recency {
            age: Freshness::dated(date, later).map(|it| it.age(later)),
            rank: Rank::Cache,
        }
    };
    (!is_newer(versions, recency(ours), recency(&theirs))).then_some((their_flags, theirs))
}

/// The first line of the file at `path`, or nothing if that cannot be read.
pub(super) fn header(path: &Path) -> Vec<u8> {
    let mut line = Vec::new();
    if let Ok(file) = File::open(path) {
        let _ = BufReader::new(file.take(MAX_HEADER)).read_until(b'\n', &mut line);
    }
    line
}

/// Replaces the file, unless its header is no longer `expected` because another process got there
/// first. Returns whether it did.
pub(super) fn replace(
    path: &Path,
    expected: &[u8],
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<bool> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // Abandoned files are removed first, since they may be what has filled the disk.
    remove_abandoned(folder);
    let mut prefix = OsString::from(path.file_name().unwrap_or_default());
    prefix.push(".");
    // The file is readable by its owner alone, and has a name that no other process uses.
    let mut file = tempfile::Builder::new()
        .prefix(&prefix)
        .suffix(SUFFIX)
        .tempfile_in(folder)?;
    let mut buffered = BufWriter::with_capacity(WRITE_BYTES, &mut file);
    write(&mut buffered)?;
    buffered.into_inner()?;
    file.as_file().sync_all()?;
    // Writers take turns by the old file's lock, on a file system that has locks.
    let old = File::open(path).ok();
    let lock = old.as_ref().map(File::try_lock);
    if matches!(lock, Some(Err(TryLockError::WouldBlock))) || header(path) != expected {
        return Ok(false);
    }
    file.persist(path)?;
    Ok(true)
}

fn remove_abandoned(folder: &Path) {
    let is_abandoned = |entry: &fs::DirEntry| {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        entry
            .file_name()
            .as_encoded_bytes()
            .ends_with(SUFFIX.as_bytes())
            && age() > Some(ABANDONED_AFTER)
    };
    for entry in fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(is_abandoned)
    {
        // Another process may have got there first.
        let _ = fs::remove_file(entry.path());
    }
}
