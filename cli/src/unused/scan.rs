//! Searches the files, and keeps the best evidence for each flag.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::file_kind::FileKind;
use super::search::{Named, Search};
use super::spelling::{Form, spellings};
use super::text;
use super::walk::unreadable;
use crate::output::{Failure, warn};

/// With fewer flags than this, one source may well use them all.
const MANY_FLAGS: usize = 10;

/// What the files show of a flag, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    None,
    Prose,
    Part,
    CamelCase,
    FormerConstant,
    Use,
}

pub(super) struct Found<'a> {
    /// For each key, with the first file that gave it.
    pub(super) evidence: Vec<(Evidence, &'a Path)>,
    pub(super) sources: usize,
}

pub(super) fn scan<'a>(files: &'a [PathBuf], keys: &[&str]) -> Result<Found<'a>, Failure> {
    let kinds = (files.iter()).map(|path| FileKind::of(path).map_err(|it| unreadable(path, it)));
    let kinds = kinds.collect::<Result<Vec<_>, _>>()?;
    let sources = kinds
        .iter()
        .filter(|it| matches!(it, FileKind::Source))
        .count();
    let declared = kinds.iter().flat_map(|kind| match kind {
        FileKind::Generated(module) => &module.constants[..],
        _ => &[],
    });
    let search =
        Search::new(spellings(keys, &Vec::from_iter(declared))).map_err(Failure::failed)?;
    if sources == 0 {
        return Err(Failure::misuse(
            "these paths have no source file; name the code that reads the flags",
        ));
    }
    let mut evidence = vec![(Evidence::None, Path::new("")); keys.len()];
    let mut searched = Vec::new();
    for (path, kind) in files.iter().zip(&kinds) {
        let is_rust = path.extension().is_some_and(|it| it == "rs");
        let named = match kind {
            FileKind::Skipped => continue,
            FileKind::Generated(module) => search.find(module.other_code.as_bytes(), true),
            FileKind::Source | FileKind::Prose => text::open(path).and_then(|text| {
                text.map_or(Ok(Named::default()), |text| search.find(text, is_rust))
            }),
        };
        searched.push((path, kind, named.map_err(|error| unreadable(path, error))?));
    }
    // An application may wrap React's hook in one file, and read the flags in all the others.
    let is_react = searched
        .iter()
        .any(|(_, kind, it)| it.is_react && !matches!(kind, FileKind::Prose));
    for (path, kind, named) in searched {
        let mut whole_keys = HashSet::new();
        for (form, flag) in named.flags {
            let shown = match (kind, form) {
                (FileKind::Prose, Form::Key) => Evidence::Prose,
                (FileKind::Prose, _) => continue,
                (_, Form::Beginning | Form::Ending | Form::Part) => Evidence::Part,
                (_, Form::FormerConstant) => Evidence::FormerConstant,
                (_, Form::CamelCase) if !is_react => continue,
                (_, Form::CamelCase) if !named.is_react => Evidence::CamelCase,
                (_, Form::Constant | Form::CamelCase | Form::CamelCaseMember) => Evidence::Use,
                (_, Form::Key) => {
                    whole_keys.insert(flag);
                    Evidence::Use
                }
            };
            if shown > evidence[flag].0 {
                evidence[flag] = (shown, path);
            }
        }
        if whole_keys.len() == keys.len().max(MANY_FLAGS) {
            warn(format_args!(
                "{} names every flag, so none is unused. If it only lists them, add --exclude for it",
                path.display()
            ));
        }
    }
    Ok(Found { evidence, sources })
}
