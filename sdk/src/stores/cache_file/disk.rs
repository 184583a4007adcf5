//! Replacing a file so that every reader, and every crash, finds a whole one.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

const SUFFIX: &str = ".flagkeel-tmp";

/// No write takes this long, so an older temporary file was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

pub(super) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut prefix = OsString::from(path.file_name().unwrap_or_default());
    prefix.push(".");
    // It is made readable by its owner alone, under a name that no other process uses.
    let mut file = tempfile::Builder::new()
        .prefix(&prefix)
        .suffix(SUFFIX)
        .tempfile_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    remove_abandoned(folder);
    Ok(())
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
