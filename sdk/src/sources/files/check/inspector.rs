//! The state of a check: where it is, and what it has found.

use std::collections::HashSet;
use std::ptr;

use super::Purpose;
use super::links::ItemLink;
use crate::model::ItemKind;
use crate::sources::files::finding::Unplaced;
use crate::sources::files::parse::FileText;
use crate::sources::files::tree::{Element, offset_in};

pub(super) type ItemId<'a> = (ItemKind, &'a str);

pub(super) struct Inspector<'a> {
    pub(super) files: &'a [FileText<'a>],
    pub(super) purpose: Purpose,
    pub(super) file: usize,
    pub(super) item: Option<ItemId<'a>>,
    /// The item was written by the service, so it may be newer than this release, and what would be
    /// a likely mistake of a person's is meant.
    pub(super) is_from_service: bool,
    /// The item's references to others.
    pub(super) links: Vec<ItemLink<'a>>,
    /// Fields that were reported as misspelt or empty, and so need no report as missing.
    pub(super) explained: HashSet<(*const Element<'a>, &'static str)>,
    pub(super) remarks: Vec<Unplaced<'a>>,
    /// The findings so far, each of which is made once. A YAML anchor is checked at each use, and a
    /// new field of the service's is on every flag.
    said: HashSet<(usize, Option<usize>, String)>,
    pub(super) errors: usize,
}

impl<'a> Inspector<'a> {
    pub(super) fn new(files: &'a [FileText<'a>], purpose: Purpose) -> Self {
        Self {
            files,
            purpose,
            file: 0,
            item: None,
            is_from_service: false,
            links: Vec::new(),
            explained: HashSet::new(),
            remarks: Vec::new(),
            said: HashSet::new(),
            errors: 0,
        }
    }

    /// Refuses what the service never writes: an item that is malformed, has a misspelt word, or
    /// leaves in doubt which variation it gives. `place` is a slice of the file.
    pub(super) fn refuse(&mut self, place: &str, text: impl Into<String>) {
        self.refuse_at(self.offset_of(place), text.into());
    }

    pub(super) fn refuse_at(&mut self, offset: usize, text: String) {
        self.errors += 1;
        if self.said.insert((self.file, Some(offset), text.clone())) {
            self.remark(offset, true, text);
        }
    }

    /// Refuses what evaluates soundly, but cannot be what a person meant, such as anything that
    /// only fails to match. The service serves such items as they are, so there it is a warning.
    pub(super) fn refuse_if_typed(&mut self, place: &str, text: impl Into<String>) {
        match self.is_from_service {
            true => self.warn(place, text.into()),
            false => self.refuse(place, text),
        }
    }

    pub(super) fn warn(&mut self, place: &str, text: String) {
        let offset = self.offset_of(place);
        if self.said.insert((self.file, Some(offset), text.clone())) {
            self.remark(offset, false, text);
        }
    }

    /// For a word that a newer service may have written in every item.
    pub(super) fn warn_once_in_file(&mut self, place: &str, text: String) {
        if self.said.insert((self.file, None, text.clone())) {
            self.remark(self.offset_of(place), false, text);
        }
    }

    /// The field's value. If there is none, `text` is reported at `place`.
    pub(super) fn require(
        &mut self,
        map: &'a Element<'a>,
        name: &'static str,
        place: &str,
        text: &str,
    ) -> Option<&'a Element<'a>> {
        let value = map.get(name);
        if value.is_none() && !self.is_explained(map, name) {
            self.refuse(map.field(name).map_or(place, |field| field.source), text);
        }
        value
    }

    pub(super) fn is_explained(&self, map: &Element<'a>, name: &'static str) -> bool {
        self.explained.contains(&(ptr::from_ref(map), name))
    }

    fn offset_of(&self, place: &str) -> usize {
        offset_in(&self.files[self.file].text, place)
    }

    fn remark(&mut self, offset: usize, is_error: bool, text: String) {
        self.remarks.push(Unplaced {
            file: self.file,
            offset,
            item: self.item,
            is_error,
            text,
        });
    }
}
