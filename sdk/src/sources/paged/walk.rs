//! One load of one collection, as a state machine with no I/O.

use std::collections::HashSet;

use http::HeaderMap;
use serde_json::Value;

use super::cursor_check::{CursorCheck, CursorFinding};
use super::{Mapper, Page, Paginator};
use crate::callback::Callback;
use crate::error::Severity;
use crate::retry::{PageReduction, PageSizer};
use crate::sources::{ChangeSet, ItemKind, SourceError};

const MAX_PAGES: usize = 100_000;

/// How a service lays its pages out.
pub(super) struct Layout {
    pub(super) paginator: Box<dyn Paginator>,
    /// The pointer to the cursor, if it pages by one.
    pub(super) cursor: Option<String>,
    pub(super) records: String,
    pub(super) total: Option<String>,
    pub(super) mapper: Option<Callback<Mapper>>,
    pub(super) page_size: usize,
    pub(super) page_size_parameter: Option<String>,
    pub(super) reduction: PageReduction,
}

pub(super) struct Walk<'a> {
    layout: &'a Layout,
    kind: ItemKind,
    sizer: PageSizer<'a>,
    position: Option<String>,
    positions: HashSet<String>,
    keys: HashSet<String>,
    total: Option<u64>,
    items: ChangeSet,
    check: CursorCheck,
}

/// Where a walk stands after a page.
pub(super) enum Walked<'a> {
    Partway(Box<Walk<'a>>),
    Done(ChangeSet),
}

impl<'a> Walk<'a> {
    pub(super) fn new(layout: &'a Layout, kind: ItemKind) -> Box<Self> {
        Box::new(Self {
            layout,
            kind,
            sizer: PageSizer::new(&layout.reduction, layout.page_size),
            position: None,
            positions: HashSet::new(),
            keys: HashSet::new(),
            total: None,
            items: ChangeSet::full(),
            check: CursorCheck::NotBegun,
        })
    }

    /// The query parameters of the page to ask for now.
    pub(super) fn query(&self) -> Vec<(String, String)> {
        let size = self.size();
        let mut query = self.layout.paginator.query(self.position.as_deref(), size);
        query.extend(
            self.layout
                .page_size_parameter
                .clone()
                .map(|name| (name, size.to_string())),
        );
        query
    }

    fn size(&self) -> usize {
        self.check.page_size().unwrap_or(self.sizer.size())
    }

    /// If the page that failed was a check of the cursor, changes to one with a smaller page.
    pub(super) fn check_with_smaller_page(&mut self) -> bool {
        let other = self.check.instead();
        self.check = other.unwrap_or(self.check);
        other.is_some()
    }

    /// Shrinks the page that failed with `error`. If it cannot, the load ends in a normal failure.
    pub(super) fn reduce(&mut self, error: SourceError) -> Result<(), SourceError> {
        self.check = CursorCheck::NotBegun;
        let exhausted = |why| error.noting(why).judged(Severity::Normal);
        self.sizer.reduce().map(drop).map_err(exhausted)
    }

    pub(super) fn accept(
        mut self: Box<Self>,
        body: &Value,
        headers: &HeaderMap,
    ) -> Result<Walked<'a>, SourceError> {
        let pointer = &self.layout.records;
        let records = body
            .pointer(pointer)
            .and_then(Value::as_array)
            .ok_or_else(|| {
                void(format!(
                    "a page has no list at {pointer:?}; check the `records` setting"
                ))
            })?;
        self.note_total(body)?;
        if let Some(cursor) = &self.layout.cursor
            && self.position.is_none()
            && body.pointer(cursor).is_none()
        {
            match self.judge_missing_cursor(body, records.len()) {
                CursorFinding::OnlyPage => {}
                CursorFinding::WrongPointer => {
                    return Err(void(format!(
                        "there are more records, but the first page has no cursor at {cursor:?}; \
                         check the pagination's `next` setting"
                    )));
                }
                CursorFinding::AskAgain(check) => {
                    self.check = check;
                    return Ok(Walked::Partway(self));
                }
            }
        }
        records.iter().try_for_each(|record| self.add(record))?;

        let received = self.keys.len();
        let next = self.layout.paginator.next(&Page {
            body,
            headers,
            page_size: self.size(),
            records: records.len(),
            records_so_far: received,
            pages_so_far: self.positions.len() + 1,
        })?;
        match (next, self.total) {
            (_, Some(total)) if total == received as u64 => Ok(Walked::Done(self.items)),
            (None, None) => Ok(Walked::Done(self.items)),
            (Some(next), total) if total.is_none_or(|total| total > received as u64) => {
                self.advance(next)?;
                Ok(Walked::Partway(self))
            }
            (_, total) => {
                let total = total.unwrap_or_default();
                Err(void(format!(
                    "{received} records arrived, but the total is {total}"
                )))
            }
        }
    }

    fn judge_missing_cursor(&self, body: &Value, records: usize) -> CursorFinding {
        match self.total {
            Some(total) if total > records as u64 => CursorFinding::WrongPointer,
            None if self.layout.page_size_parameter.is_some() => {
                self.check.judge(body, records, records == self.size())
            }
            _ => CursorFinding::OnlyPage,
        }
    }

    fn add(&mut self, record: &Value) -> Result<(), SourceError> {
        let mapped = self
            .layout
            .mapper
            .as_ref()
            .map(|mapper| mapper(self.kind, record.clone()));
        let mapped = mapped
            .transpose()
            .map_err(|why| void(format!("a record was refused: {why}")))?;
        let record = mapped.as_ref().unwrap_or(record);
        let key = record["key"]
            .as_str()
            .ok_or_else(|| void("a record has no `key`".into()))?;
        if !self.keys.insert(key.to_owned()) {
            return Err(void(format!("the key {key:?} came twice")));
        }
        self.items.put(self.kind, key, record);
        Ok(())
    }

    fn note_total(&mut self, body: &Value) -> Result<(), SourceError> {
        let stated = self
            .layout
            .total
            .as_ref()
            .and_then(|pointer| body.pointer(pointer));
        let Some(stated) = stated.filter(|stated| !stated.is_null()) else {
            return Ok(());
        };
        let total = stated
            .as_u64()
            .ok_or_else(|| void("the total is not a count".into()))?;
        match self.total.replace(total) {
            Some(earlier) if earlier != total => Err(void(format!(
                "the total changed from {earlier} to {total} during the load"
            ))),
            _ => Ok(()),
        }
    }

    fn advance(&mut self, next: String) -> Result<(), SourceError> {
        if !self.positions.insert(next.clone()) {
            return Err(void("a cursor came twice".into()));
        }
        if self.positions.len() >= MAX_PAGES {
            return Err(void(format!("there are more than {MAX_PAGES} pages")));
        }
        (self.position, self.check) = (Some(next), CursorCheck::NotBegun);
        self.sizer.page_succeeded();
        Ok(())
    }
}

fn void(why: String) -> SourceError {
    SourceError::invalid_data(why)
}
