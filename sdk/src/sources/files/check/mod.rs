//! Checking flag files.
//!
//! The model reads data from the service leniently, so a mistake in a file would be served with some
//! meaning or other. These checks refuse whatever its writer cannot have meant. Each is a function
//! that looks at one part of the file's tree, and reports to the [`Inspector`] that it has as `cx`.

mod clause;
mod flag;
mod inspector;
mod links;
mod sections;
mod segment;
mod shapes;
mod spelling;
mod structure;
mod visibility;

use std::slice;

use serde_json::Value;

use self::inspector::Inspector;
use self::sections::MergedItems;
pub(crate) use self::sections::constant_flag;
use super::finding::{Finding, locate};
use super::parse::FileText;
use crate::model::ChangeSet;

/// What files are read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// They replace all flags and segments, and so must have whatever they refer to.
    AllFlags,
    /// They lie over the service's flags and segments, which they may refer to. One that does not
    /// exist or has only comments overrides nothing.
    Overrides,
}

/// Merges files. The change set is whole only if no finding is an error.
pub(super) fn check(
    files: &[FileText<'_>],
    purpose: Purpose,
    max_bytes: usize,
) -> (ChangeSet, Vec<Finding>) {
    let roots: Vec<_> = files.iter().map(|file| file.parse(max_bytes)).collect();
    let mut inspector = Inspector::new(files, purpose);
    let mut all = MergedItems {
        outlines: Default::default(),
        changes: ChangeSet::full(),
    };
    for (position, (file, root)) in files.iter().zip(&roots).enumerate() {
        (inspector.file, inspector.item) = (position, None);
        inspector.is_from_service = false;
        match root {
            Ok(Some(root)) => sections::check_root(&mut inspector, root, &mut all),
            Ok(None) if purpose == Purpose::Overrides && !file.text.trim().is_empty() => {}
            // An empty file is taken for an unfinished save. A file with no flags can say `{}`.
            Ok(None) => inspector.refuse_at(0, "it is empty; to have no flags, write {}".into()),
            Err(error) => inspector.refuse_at(error.offset, error.message.clone()),
        }
    }
    // A link may lead into a file that could not be read, so links are then not checked.
    if purpose == Purpose::AllFlags && roots.iter().all(Result::is_ok) {
        links::check_link_targets(&mut inspector, &all.outlines);
    }
    links::check_chains(&mut inspector, &all.outlines);
    (all.changes, locate(files, inspector.remarks))
}

/// Reads a file that may hold any value.
pub(super) fn check_value(file: &FileText<'_>, max_bytes: usize) -> Result<Value, Vec<Finding>> {
    let (files, root) = (slice::from_ref(file), file.parse(max_bytes));
    let mut inspector = Inspector::new(files, Purpose::AllFlags);
    match &root {
        Ok(Some(root)) => structure::check_any_value(&mut inspector, root, root.source),
        Ok(None) => {}
        Err(error) => inspector.refuse_at(error.offset, error.message.clone()),
    }
    if let (Ok(root), 0) = (&root, inspector.errors) {
        match serde_json::to_value(root) {
            Ok(value) => return Ok(value),
            Err(error) => inspector.refuse_at(0, error.to_string()),
        }
    }
    Err(locate(files, inspector.remarks))
}
