//! Which files are searched. One that is missed may hide a use, so a doubt is settled for reading it.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::output::{Failure, warn};

const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".svn", ".jj"];

/// Each file once and in order, but for those that hold the flags.
pub(super) fn files(
    paths: &[PathBuf],
    exclude: &[String],
    flag_paths: &[PathBuf],
) -> Result<Vec<PathBuf>, Failure> {
    let excluded =
        patterns(exclude).map_err(|error| Failure::misuse(format_args!("--exclude: {error}")))?;
    let flag_paths: BTreeSet<_> = flag_paths.iter().flat_map(fs::canonicalize).collect();
    let mut files = BTreeSet::new();
    for path in paths {
        let found = files_under(path, &excluded)?;
        if found.is_empty() {
            return Err(Failure::misuse(format_args!(
                "{} has no files, or only ones that are ignored",
                path.display()
            )));
        }
        for file in found {
            let real = fs::canonicalize(&file).map_err(|error| unreadable(&file, error))?;
            if !flag_paths.contains(&real) {
                files.insert(file.strip_prefix(".").unwrap_or(&file).to_owned());
            }
        }
    }
    Ok(files.into_iter().collect())
}

/// No flag can be called unused while a file that may use it is unread.
pub(super) fn unreadable(path: &Path, error: impl std::fmt::Display) -> Failure {
    Failure::misuse(format_args!("{} cannot be read: {error}", path.display()))
}

fn patterns(lines: &[String]) -> Result<Gitignore, ignore::Error> {
    let mut builder = GitignoreBuilder::new(std::env::current_dir()?);
    for line in lines {
        builder.add_line(None, line)?;
    }
    builder.build()
}

fn files_under(path: &Path, excluded: &Gitignore) -> Result<Vec<PathBuf>, Failure> {
    let real = fs::canonicalize(path).map_err(|error| unreadable(path, error))?;
    let is_in_git = real.ancestors().any(|it| it.join(".git").exists());
    let mut builder = WalkBuilder::new(path);
    // Only the repository's own rules count, so that every machine gives one answer. Outside a
    // repository nothing marks its top, and the working folder is taken for that.
    builder.standard_filters(false).git_ignore(true);
    builder.require_git(is_in_git).parents(is_in_git);
    let is_below = |part| matches!(part, Component::CurDir | Component::Normal(_));
    if !is_in_git && path.components().all(is_below) {
        builder.add_ignore(".gitignore");
    }
    let patterns = excluded.clone();
    builder.follow_links(true).filter_entry(move |entry| {
        let is_folder = entry.file_type().is_some_and(|it| it.is_dir());
        !VERSION_CONTROL.iter().any(|it| entry.file_name() == *it)
            && !patterns.matched(entry.path(), is_folder).is_ignore()
    });
    let mut files = Vec::new();
    for entry in builder.build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|it| it.is_file()) => {
                files.push(entry.into_path());
            }
            // A link that leads nowhere, or back up, hides no file.
            Err(error)
                if (error.io_error()).is_some_and(|it| it.kind() != io::ErrorKind::NotFound) =>
            {
                return Err(unreadable(path, error));
            }
            _ => {}
        }
    }
    if is_in_git && real.is_dir() {
        let is_excluded = |file: &Path| {
            let mut parts = file.ancestors().take_while(|it| *it != path);
            parts.any(|it| excluded.matched(it, it != file).is_ignore())
        };
        let tracked = tracked(path).into_iter();
        files.extend(tracked.filter(|file| file.is_file() && !is_excluded(file)));
    }
    files.sort();
    files.dedup();
    Ok(files)
}

/// Git does not ignore a file that it tracks, whatever `.gitignore` says.
fn tracked(folder: &Path) -> Vec<PathBuf> {
    let mut git = Command::new("git");
    git.args([
        "-c",
        "core.fsmonitor=false",
        "ls-files",
        "-z",
        "--recurse-submodules",
    ]);
    match git.current_dir(folder).output() {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout)
            .split_terminator('\0')
            .map(|name| folder.join(name))
            .collect(),
        _ => {
            warn(format_args!(
                "`git ls-files` fails in {}, so a file that is committed but matches .gitignore \
                 is not searched",
                folder.display()
            ));
            Vec::new()
        }
    }
}
