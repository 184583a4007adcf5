//! Finding the flag files in a folder.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::parse::has_known_extension;
use crate::sources::SourceError;

/// The files that some paths stood for at one moment.
#[derive(Default)]
pub(super) struct Listing {
    /// A file that cannot be found has no metadata, and reading it gives the cause.
    pub(super) files: Vec<(PathBuf, Option<Metadata>)>,
    /// When a name last came or went in any of the folders.
    pub(super) folders_modified: Option<SystemTime>,
}

impl Listing {
    /// Adds the flag files in a folder and below it, in the order of their names.
    pub(super) fn add_folder(&mut self, root: &Path) -> Result<(), SourceError> {
        let start = self.files.len();
        let (mut pending, mut visited) = (vec![root.to_owned()], BTreeSet::new());
        while let Some(folder) = pending.pop() {
            let subfolders = self.visit(&folder, &mut visited);
            pending.extend(subfolders.map_err(|e| SourceError::unusable(folder.display(), e))?);
        }
        if self.files.len() == start {
            // It may be a volume that is not mounted yet, or a checkout that has just begun.
            return Err(SourceError::invalid_data(format_args!(
                "{}: the folder has no .json, .yaml or .yml file; to have no flags, add one that \
                 says {{}}",
                root.display()
            )));
        }
        Ok(())
    }

    /// Adds one folder's files and returns its subfolders. `visited` has real paths.
    fn visit(
        &mut self,
        folder: &Path,
        visited: &mut BTreeSet<PathBuf>,
    ) -> io::Result<Vec<PathBuf>> {
        let real = fs::canonicalize(folder)?;
        // A link that leads back, or up, would bring the same files again.
        let is_above = |parent: &Path| parent.starts_with(&real);
        let parent = folder.parent().filter(|_| !visited.is_empty());
        let parent = parent.map(fs::canonicalize).transpose()?;
        if parent.as_deref().is_some_and(is_above) || !visited.insert(real) {
            return Ok(Vec::new());
        }
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        self.folders_modified = (self.folders_modified).max(fs::metadata(folder)?.modified().ok());
        entries.retain(|entry| !is_left_out(&entry.file_name().to_string_lossy()));
        entries.sort_by_cached_key(DirEntry::file_name);
        let mut subfolders = Vec::new();
        for path in entries.iter().map(DirEntry::path) {
            let is_named_as_flags = has_known_extension(&path);
            match fs::metadata(&path) {
                Ok(found) if found.is_dir() => subfolders.push(path),
                Ok(found) if found.is_file() && is_named_as_flags => {
                    self.files.push((path, Some(found)));
                }
                // A broken link may have led to flags, which must not vanish without a word.
                Err(_) if is_named_as_flags || path.extension().is_none() => {
                    self.files.push((path, None));
                }
                _ => {}
            }
        }
        subfolders.reverse();
        Ok(subfolders)
    }
}

/// A leading dot covers `.git`, Kubernetes' `..data`, and most editors' locks and drafts. Only
/// root may read a volume's `lost+found`.
fn is_left_out(name: &str) -> bool {
    name.starts_with('.') || name.ends_with(".schema.json") || name == "lost+found"
}
