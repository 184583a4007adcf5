//! One load of one collection, as a state machine with no I/O.

use std::collections::HashSet;

use http::HeaderMap;
use serde_json::Value;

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
    check: Option<CursorCheck>,
}

/// The first page was full and had no cursor: it is the only one, or the pointer is misspelt.
/// Asking for it in another size tells which.
#[derive(Clone, Copy)]
struct CursorCheck {
    /// How many records it had.
    records: usize,
    size: usize,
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
            check: None,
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
        self.check.map_or(self.sizer.size(), |check| check.size)
    }

    /// If the page that failed was a check with one record more, makes it one fewer.
    /// That page must have a cursor.
    pub(super) fn check_with_smaller_page(&mut self) -> bool {
        match &mut self.check {
            Some(check) if check.size > check.records && check.records > 1 => {
                check.size = check.records - 1;
                true
            }
            _ => false,
        }
    }

    /// Shrinks the page that failed with `error`. If it cannot, the load ends in a normal failure.
    pub(super) fn reduce(&mut self, error: SourceError) -> Result<(), SourceError> {
        self.check = None;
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
        let missing_cursor = (self.layout.cursor.as_deref())
            .filter(|cursor| self.position.is_none() && body.pointer(cursor).is_none());
        if let Some(cursor) = missing_cursor {
            if self.is_known_to_have_more(records.len()) {
                return Err(void(format!(
                    "there are more records, but the first page has no cursor at {cursor:?}; \
                     check the pagination's `next` setting"
                )));
            }
            if self.begin_check(records.len()) {
                return Ok(Walked::Partway(self));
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

    /// Whether the collection has more than the `records` of its first page.
    fn is_known_to_have_more(&self, records: usize) -> bool {
        match (self.total, self.check) {
            (Some(total), _) => total > records as u64,
            // A full page of either size proves that the pointer missed a cursor.
            (None, Some(check)) => records == check.size,
            (None, None) => false,
        }
    }

    fn begin_check(&mut self, records: usize) -> bool {
        let is_full = self.layout.page_size_parameter.is_some() && records == self.size();
        let is_in_doubt = is_full && self.total.is_none() && self.check.is_none();
        if is_in_doubt {
            let size = records + 1;
            self.check = Some(CursorCheck { records, size });
        }
        is_in_doubt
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
        (self.position, self.check) = (Some(next), None);
        self.sizer.page_succeeded();
        Ok(())
    }
}

fn void(why: String) -> SourceError {
    SourceError::invalid_data(why)
}
