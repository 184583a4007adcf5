//! Finding a set of flag files, in folders too, and reading them as one.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::check::{Purpose, check};
use super::finding::Finding;
use super::follow::LastRefusal;
use super::parse::{FileText, Format, has_known_extension};
use crate::logging;
use crate::sources::{ChangeSet, SourceError};

/// How many of one reading's warnings are logged.
const MAX_LOGGED: usize = 10;
/// A cache file in a folder is no flag file, whatever its name is.
const CACHE_START: &[u8] = br#"{"format":"flagkeel-cache","#;

#[derive(Clone, Debug)]
pub(crate) struct FileSet {
    /// Files and folders.
    paths: Arc<[PathBuf]>,
    max_bytes: usize,
    purpose: Purpose,
    pub(super) last_refusal: LastRefusal,
}

#[derive(Debug)]
pub(super) struct FileBytes {
    path: PathBuf,
    format: Format,
    pub(super) bytes: Vec<u8>,
}

impl FileBytes {
    pub(super) fn read(path: &Path, format: Format, max_bytes: usize) -> Result<Self, SourceError> {
        let bytes = read(path, max_bytes).map_err(|e| SourceError::unusable(path.display(), e))?;
        Ok(Self {
            path: path.into(),
            format,
            bytes,
        })
    }

    pub(super) fn decode(&self) -> FileText<'_> {
        FileText::decode(&self.path, self.format, &self.bytes)
    }
}

impl FileSet {
    pub(super) fn new(paths: &[PathBuf], max_bytes: usize, purpose: Purpose) -> Self {
        Self {
            paths: paths.into(),
            max_bytes,
            purpose,
            last_refusal: LastRefusal::default(),
        }
    }

    /// Reads the files now, blocking.
    pub(crate) fn load(&self) -> Result<ChangeSet, SourceError> {
        self.parse(&self.read(&self.list()?)?)
    }

    pub(super) fn list(&self) -> Result<Listing, SourceError> {
        let mut listing = Listing::default();
        for path in self.paths.iter() {
            match fs::metadata(path).ok() {
                Some(found) if found.is_dir() && self.purpose == Purpose::AllFlags => {
                    listing.add_folder(path)?;
                }
                found => listing.files.push((path.clone(), found)),
            }
        }
        Ok(listing)
    }

    /// Git's locks, if a folder is in a checkout.
    pub(super) fn git_locks(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.paths.iter().filter(|path| path.is_dir());
        let real = folders.flat_map(fs::canonicalize);
        real.flat_map(|it| Vec::from_iter(it.ancestors().map(|it| it.join(".git/index.lock"))))
    }

    pub(super) fn read(&self, listing: &Listing) -> Result<Vec<FileBytes>, SourceError> {
        self.read_each(listing, self.purpose == Purpose::Overrides)
    }

    /// Reads the files now. Even an overrides file must exist.
    pub(super) fn read_existing(&self) -> Result<Vec<FileBytes>, SourceError> {
        self.read_each(&self.list()?, false)
    }

    fn read_each(
        &self,
        listing: &Listing,
        is_optional: bool,
    ) -> Result<Vec<FileBytes>, SourceError> {
        let read = |path: &PathBuf| {
            let bytes = match read(path, self.max_bytes) {
                Err(error) if is_optional && error.kind() == io::ErrorKind::NotFound => {
                    b"{}".to_vec()
                }
                result => result.map_err(|error| SourceError::unusable(path.display(), error))?,
            };
            Ok(FileBytes {
                path: path.clone(),
                format: Format::of(path, self.purpose).map_err(SourceError::invalid_data)?,
                bytes,
            })
        };
        let files = listing.files.iter().map(|(path, _)| read(path));
        let mut files: Vec<_> = files.collect::<Result<_, _>>()?;
        files
            .retain(|file| !file.bytes.starts_with(CACHE_START) || self.paths.contains(&file.path));
        Ok(files)
    }

    pub(super) fn check(&self, contents: &[FileBytes]) -> (ChangeSet, Vec<Finding>) {
        let texts: Vec<_> = contents.iter().map(FileBytes::decode).collect();
        check(&texts, self.purpose, self.max_bytes)
    }

    pub(super) fn parse(&self, contents: &[FileBytes]) -> Result<ChangeSet, SourceError> {
        let (changes, findings) = self.check(contents);
        let mut errors = findings.iter().filter(|finding| finding.is_error());
        if let Some(first) = errors.next() {
            return Err(refusal(first, errors.count()));
        }
        for finding in findings.iter().take(MAX_LOGGED) {
            logging::warn!(%finding, "a flag file may not do what it seems to");
        }
        Ok(changes)
    }
}

fn read(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take((max_bytes as u64).saturating_add(1))
        .read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        let message = format!("it is larger than `max_transfer_size`, which is {max_bytes} bytes");
        return Err(io::Error::other(message));
    }
    Ok(bytes)
}

fn refusal(first: &Finding, others: usize) -> SourceError {
    let place = match (first.line(), first.column(), first.excerpt()) {
        // This finding is about the file as a whole.
        (1, 1, ("", "")) => String::new(),
        (line, column, _) => format!("line {line}, column {column}: "),
    };
    let more = match others {
        0 => String::new(),
        _ => format!(" (and {others} more, which `flagkeel check` lists)"),
    };
    SourceError::invalid_data(format_args!(
        "{}: {place}{}{more}",
        first.path().display(),
        first.message()
    ))
}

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
    fn add_folder(&mut self, root: &Path) -> Result<(), SourceError> {
        let start = self.files.len();
        let (mut pending, mut visited) = (vec![root.to_owned()], BTreeSet::new());
        while let Some(folder) = pending.pop() {
            let subfolders = self.visit(&folder, &mut visited);
            pending.extend(subfolders.map_err(|e| SourceError::unusable(folder.display(), e))?);
        }
        if self.files.len() == start {
            // An empty folder may be a volume that is not mounted yet, or a checkout that has just
            // begun.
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
