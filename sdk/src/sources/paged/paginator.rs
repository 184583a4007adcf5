//! Ways to get from one page to the next.

use std::sync::{Arc, LazyLock};

use http::HeaderMap;
use serde::Deserialize;
use serde_json::Value;

use super::check_pointer;
use crate::callback::Callback;
use crate::error::{ConfigError, ensure};
use crate::sources::SourceError;

/// A way of paging that [`Pagination`] does not have built in.
///
/// A *position* is any text that names a page. A position that comes twice voids the load.
pub trait Paginator: Send + Sync + 'static {
    /// The query parameters for the page at `position`, which is `None` for the first.
    ///
    /// After a reduction it is called again with the same position and a smaller `page_size`.
    fn query(&self, position: Option<&str>, page_size: usize) -> Vec<(String, String)>;

    /// The position after `page`, or `None` if that was the last.
    ///
    /// A short page need not be the last: a service may cap pages by itself.
    fn next(&self, page: &Page<'_>) -> Result<Option<String>, SourceError>;
}

/// A page that has arrived.
#[derive(Debug)]
#[non_exhaustive]
pub struct Page<'a> {
    /// The whole body.
    pub body: &'a Value,
    /// The response's headers.
    pub headers: &'a HeaderMap,
    /// The size that was asked for.
    pub page_size: usize,
    /// How many records it has.
    pub records: usize,
    /// How many records have arrived, its own included.
    pub records_so_far: usize,
    /// How many pages have arrived, itself included.
    pub pages_so_far: usize,
}

impl<'a> Page<'a> {
    /// For a test of a [`Paginator`]: a full first page with this many records, and no headers.
    /// Set its fields to make any other.
    pub fn new(body: &'a Value, records: usize) -> Self {
        static NO_HEADERS: LazyLock<HeaderMap> = LazyLock::new(HeaderMap::new);
        Self {
            body,
            headers: &NO_HEADERS,
            page_size: records,
            records,
            records_so_far: records,
            pages_so_far: 1,
        }
    }
}

/// How a [`Paged`](super::Paged) source gets from one page to the next.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct Pagination(Method);

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case", deny_unknown_fields)]
enum Method {
    Cursor {
        parameter: String,
        next: String,
    },
    Offset {
        parameter: String,
    },
    PageNumber {
        parameter: String,
        first: usize,
    },
    #[serde(skip)]
    Custom(Callback<dyn Paginator>),
}

impl Pagination {
    /// Sends back, as `parameter`, the cursor found at the JSON pointer `next`. A page whose
    /// cursor is missing, null or empty is the last.
    ///
    /// A misspelt `next` fails the load if the [total](super::Paged::total) shows that records are
    /// missing. With no total, a few more requests find most such mistakes.
    pub fn cursor(parameter: impl Into<String>, next: impl Into<String>) -> Self {
        Self(Method::Cursor {
            parameter: parameter.into(),
            next: next.into(),
        })
    }

    /// Sends the number of records received as `parameter`, until the
    /// [total](super::Paged::total) or an empty page.
    pub fn offset(parameter: impl Into<String>) -> Self {
        Self(Method::Offset {
            parameter: parameter.into(),
        })
    }

    /// Sends the page's number, counted from `first`, as `parameter`, until the
    /// [total](super::Paged::total) or an empty page. The size cannot be reduced.
    pub fn page_number(parameter: impl Into<String>, first: usize) -> Self {
        Self(Method::PageNumber {
            parameter: parameter.into(),
            first,
        })
    }

    /// Pages in a way of your own.
    pub fn custom(paginator: impl Paginator) -> Self {
        Self(Method::Custom(Callback(Arc::new(paginator))))
    }

    pub(super) fn is_custom(&self) -> bool {
        matches!(self.0, Method::Custom(_))
    }

    pub(super) fn is_by_page_number(&self) -> bool {
        matches!(self.0, Method::PageNumber { .. })
    }

    pub(super) fn cursor_pointer(&self) -> Option<&str> {
        match &self.0 {
            Method::Cursor { next, .. } => Some(next),
            _ => None,
        }
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        let parameter = match &self.0 {
            Method::Cursor { parameter, next } => {
                check_pointer("next", next).map(|()| parameter)?
            }
            Method::Offset { parameter } | Method::PageNumber { parameter, .. } => parameter,
            Method::Custom(_) => return Ok(()),
        };
        ensure(
            !parameter.is_empty(),
            "the pagination's `parameter` is empty; name the query parameter, such as \"offset\"",
        )
    }

    pub(super) fn into_paginator(self) -> Box<dyn Paginator> {
        Box::new(self.0)
    }
}

impl Paginator for Method {
    fn query(&self, position: Option<&str>, page_size: usize) -> Vec<(String, String)> {
        let (parameter, start) = match self {
            Self::Cursor { parameter, .. } => (parameter, None),
            Self::Offset { parameter } => (parameter, Some(0)),
            Self::PageNumber { parameter, first } => (parameter, Some(*first)),
            Self::Custom(paginator) => return paginator.query(position, page_size),
        };
        let value = position
            .map(str::to_owned)
            .or(start.map(|start| start.to_string()));
        value
            .map(|value| (parameter.clone(), value))
            .into_iter()
            .collect()
    }

    fn next(&self, page: &Page<'_>) -> Result<Option<String>, SourceError> {
        let unless_empty = |position: usize| Ok((page.records > 0).then(|| position.to_string()));
        match self {
            Self::Cursor { next, .. } => match page.body.pointer(next) {
                None | Some(Value::Null) => Ok(None),
                Some(Value::String(cursor)) => Ok((!cursor.is_empty()).then(|| cursor.clone())),
                Some(Value::Number(cursor)) => Ok(Some(cursor.to_string())),
                Some(_) => Err(SourceError::invalid_data(format_args!(
                    "the cursor at {next:?} is neither text nor a number"
                ))),
            },
            Self::Offset { .. } => unless_empty(page.records_so_far),
            Self::PageNumber { first, .. } => unless_empty(first.saturating_add(page.pages_so_far)),
            Self::Custom(paginator) => paginator.next(page),
        }
    }
}
