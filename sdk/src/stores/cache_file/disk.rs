//! Replacing a file so that every reader, and every crash, finds a whole one.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::time::Duration;

const SUFFIX: &str = ".flagkeel-tmp";

/// No write takes this long, so an older temporary file was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// No header is longer, and a file that is no cache file may have no line end at all.
const MAX_HEADER: u64 = 4096;
const WRITE_BYTES: usize = 64 << 10;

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
    // First, since they may be what has filled the disk.
    remove_abandoned(folder);
    let mut prefix = OsString::from(path.file_name().unwrap_or_default());
    prefix.push(".");
    // It is made readable by its owner alone, under a name that no other process uses.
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
