//! One load of one collection, as a state machine with no I/O.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::ControlFlow;

use http::HeaderMap;
use serde_json::Value;

use super::cursor_check::{PageOutline, Probe, probes};
use super::page_body::PageBody;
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
}

/// Where a walk stands after a page.
pub(super) enum Walked<'a> {
    Partway(Box<Walk<'a>>),
    Done(ChangeSet),
    /// The first page seems to be the only one, and these can show that it is not.
    InDoubt(Box<Walk<'a>>, Vec<Probe>),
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
        })
    }

    /// The query parameters of the page to ask for now.
    pub(super) fn query(&self) -> Vec<(String, String)> {
        self.query_for(self.position.as_deref(), self.sizer.size())
    }

    pub(super) fn probe_query(&self, probe: &Probe) -> Vec<(String, String)> {
        match probe {
            Probe::Member { cursor, .. } => self.query_for(Some(cursor), self.sizer.size()),
            Probe::Size(size) => self.query_for(None, *size),
        }
    }

    fn query_for(&self, position: Option<&str>, size: usize) -> Vec<(String, String)> {
        let mut query = self.layout.paginator.query(position, size);
        query.extend(
            self.layout
                .page_size_parameter
                .clone()
                .map(|name| (name, size.to_string())),
        );
        query
    }

    /// Shrinks the page that failed with `error`. If it cannot, the load ends in a normal failure.
    pub(super) fn reduce(&mut self, error: SourceError) -> Result<(), SourceError> {
        let exhausted = |why| error.noting(why).with_severity(Severity::Normal);
        self.sizer.reduce().map(drop).map_err(exhausted)
    }

    pub(super) fn accept(
        mut self: Box<Self>,
        page: &PageBody,
        headers: &HeaderMap,
    ) -> Result<Walked<'a>, SourceError> {
        let body = &page.json;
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
        let mut doubts = Vec::new();
        if let Some(cursor) = &self.layout.cursor
            && self.position.is_none()
            && body.pointer(cursor).is_none()
        {
            match self.total {
                Some(total) if total > records.len() as u64 => return Err(void(no_cursor(cursor))),
                Some(_) => {}
                None => {
                    let size =
                        (self.layout.page_size_parameter.as_ref()).map(|_| self.sizer.size());
                    doubts = probes(body, cursor, records.len(), size);
                }
            }
        }
        for (index, record) in records.iter().enumerate() {
            self.add(record, page.record_texts.get(index).map(Box::as_ref))?;
        }

        let received = self.keys.len();
        let next = self.layout.paginator.next(&Page {
            body,
            headers,
            page_size: self.sizer.size(),
            records: records.len(),
            records_so_far: received,
            pages_so_far: self.positions.len() + 1,
        })?;
        match (next, self.total) {
            (_, Some(total)) if total == received as u64 => Ok(Walked::Done(self.items)),
            (None, None) if doubts.is_empty() => Ok(Walked::Done(self.items)),
            (None, None) => Ok(Walked::InDoubt(self, doubts)),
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

    pub(super) fn outline(&self, probes: &[Probe]) -> PageOutline {
        PageOutline::new(self.keys.len(), probes)
    }

    pub(super) fn into_items(self) -> ChangeSet {
        self.items
    }

    /// Breaks if the answer to a probe settles the doubt, with the mistake if there is one.
    pub(super) fn judge(&self, probe: &Probe, body: &Value) -> ControlFlow<Option<String>> {
        let cursor = self.layout.cursor.as_deref().unwrap_or_default();
        let records = body.pointer(&self.layout.records).and_then(Value::as_array);
        let records = records.map_or(&[][..], Vec::as_slice);
        // A service that ignores what is no cursor sends the first page again.
        let is_new = |record| {
            let record = self.mapped(record).unwrap_or_default();
            let key = record["key"].as_str();
            key.is_some_and(|key| !self.keys.contains(key))
        };
        match probe {
            Probe::Member { pointer, .. } if !records.is_empty() && records.iter().all(is_new) => {
                ControlFlow::Break(Some(format!(
                    "there are more records, but the first page has its cursor at {pointer:?} and \
                     not at {cursor:?}; check the pagination's `next` setting"
                )))
            }
            _ if body.pointer(cursor).is_some() => ControlFlow::Break(None),
            Probe::Size(size) if records.len() == *size => {
                ControlFlow::Break(Some(no_cursor(cursor)))
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn mapped<'r>(&self, record: &'r Value) -> Result<Cow<'r, Value>, SourceError> {
        match &self.layout.mapper {
            None => Ok(Cow::Borrowed(record)),
            Some(mapper) => mapper(self.kind, record.clone())
                .map(Cow::Owned)
                .map_err(|why| void(format!("a record was refused: {why}"))),
        }
    }

    /// `text` is the record as it was received, if `record` may differ from that.
    fn add(&mut self, record: &Value, text: Option<&str>) -> Result<(), SourceError> {
        let exact = text.and_then(|text| text.parse::<Value>().ok());
        let odd_text = text.filter(|_| exact.is_none());
        let record = self.mapped(exact.as_ref().unwrap_or(record))?;
        let key = record["key"]
            .as_str()
            .ok_or_else(|| void("a record has no `key`".into()))?;
        if !self.keys.insert(key.to_owned()) {
            return Err(void(format!("the key {key:?} came twice")));
        }
        match odd_text {
            None => self.items.put(self.kind, key, &record),
            Some(text) if self.layout.mapper.is_none() => {
                self.items.put_text(self.kind, key, text.into());
            }
            // The mapper was given changed values, so this makes the item undecodable.
            Some(_) => self.items.put(self.kind, key, &Value::Null),
        }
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
        self.position = Some(next);
        self.sizer.page_succeeded();
        Ok(())
    }
}

fn no_cursor(pointer: &str) -> String {
    format!(
        "there are more records, but the first page has no cursor at {pointer:?}; check the \
         pagination's `next` setting"
    )
}

fn void(why: String) -> SourceError {
    SourceError::invalid_data(why)
}
