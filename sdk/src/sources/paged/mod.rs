//! A source for services that serve flags and segments as paginated JSON lists.

mod cursor_check;
mod load;
mod page_body;
mod paginator;
#[cfg(test)]
mod tests;
mod walk;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use self::load::Loader;
pub use self::paginator::{Page, Pagination, Paginator};
use self::walk::Layout;
use super::prepare::OwnTimers;
use super::{ItemKind, PreparedSource, SharedParts};
use crate::callback::Callback;
use crate::declaring::without_values;
use crate::duration;
use crate::error::{ConfigError, ensure};
use crate::http::UrlSetting;
use crate::retry::{PageReduction, RetryPolicy};
use crate::secret::Secret;

type Mapper = dyn Fn(ItemKind, Value) -> Result<Value, String> + Send + Sync;

/// Polls paginated JSON lists of flags and segments. All pages commit together, or none does.
///
/// Each record is a flag or segment in its wire format, with its `key`.
///
/// ```
/// use flagkeel::retry::{Action, Filter, PageReduction, RetryPolicy};
/// use flagkeel::sources::{Paged, Pagination};
///
/// let source = Paged::new("https://gateway.example/flags", Pagination::cursor("after", "/next"))
///     .segments_url("https://gateway.example/segments")
///     .records("/items")
///     .page_size_parameter("limit")
///     // This gateway answers 502 when a page takes it too long.
///     .retry(RetryPolicy::new().filter(Filter::new(Action::ReducePageSize).status([502])))
///     .reduction(PageReduction::new());
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Paged {
    flags_url: UrlSetting,
    segments_url: Option<UrlSetting>,
    pagination: Pagination,
    #[serde(default)]
    headers: HeaderSettings,
    #[serde(default)]
    send_sdk_key: bool,
    #[serde(default)]
    records: String,
    total: Option<String>,
    #[serde(skip)]
    mapper: Option<Callback<Mapper>>,
    page_size: Option<usize>,
    page_size_parameter: Option<String>,
    reduction: Option<PageReduction>,
    #[serde(default, with = "duration")]
    interval: Option<Duration>,
    #[serde(default)]
    retry: RetryPolicy,
}

impl Paged {
    pub(super) const NAME: &str = "paged";
    const DEFAULT_PAGE_SIZE: usize = 100;

    /// Loads flags from `flags_url` every 30 seconds.
    pub fn new(flags_url: impl Into<String>, pagination: Pagination) -> Self {
        Self {
            flags_url: UrlSetting::new(flags_url),
            segments_url: None,
            pagination,
            headers: HeaderSettings::default(),
            send_sdk_key: false,
            records: String::new(),
            total: None,
            mapper: None,
            page_size: None,
            page_size_parameter: None,
            reduction: None,
            interval: None,
            retry: RetryPolicy::new(),
        }
    }

    /// Loads segments from `url`, side by side with the flags.
    pub fn segments_url(mut self, url: impl Into<String>) -> Self {
        self.segments_url = Some(UrlSetting::new(url));
        self
    }

    /// Sends the SDK key as `Authorization`, unless a [header](Self::header) of that name takes
    /// its place. It is off by default, since whoever has the key can read every flag.
    pub fn send_sdk_key(mut self, on: bool) -> Self {
        self.send_sdk_key = on;
        self
    }

    /// Sends a header, which is treated as a secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers
            .0
            .insert(name.into(), Secret::from(value.into()));
        self
    }

    /// The JSON pointer to a page's list of records. By default the body is the list.
    pub fn records(mut self, pointer: impl Into<String>) -> Self {
        self.records = pointer.into();
        self
    }

    /// The JSON pointer to the number of records in the whole collection. A load ends when it has
    /// that many, and is void if the number changes or is not met.
    pub fn total(mut self, pointer: impl Into<String>) -> Self {
        self.total = Some(pointer.into());
        self
    }

    /// Turns each record into the wire format. An error voids the load.
    pub fn map_records(
        mut self,
        mapper: impl Fn(ItemKind, Value) -> Result<Value, String> + Send + Sync + 'static,
    ) -> Self {
        self.mapper = Some(Callback(Arc::new(mapper)));
        self
    }

    /// How many records to ask for at a time. The default is 100.
    pub fn page_size(mut self, size: usize) -> Self {
        self.page_size = Some(size);
        self
    }

    /// The query parameter that carries the page size. Without one the service chooses the size.
    pub fn page_size_parameter(mut self, name: impl Into<String>) -> Self {
        self.page_size_parameter = Some(name.into());
        self
    }

    /// How the size shrinks when a filter of the retry policy gives `ReducePageSize`.
    pub fn reduction(mut self, reduction: PageReduction) -> Self {
        self.reduction = Some(reduction);
        self
    }

    /// The time from the start of one load to the start of the next. It is raised, with a
    /// warning, to [`Timers::min_poll_interval`](crate::Timers::min_poll_interval).
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = Some(interval);
        self
    }

    /// How to respond to this source's failures.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.retry = policy;
        self
    }

    pub(super) fn build(self, parts: &mut SharedParts) -> Result<PreparedSource, ConfigError> {
        self.check(self.retry.reduces_pages() || parts.shared_policy.reduces_pages())?;
        let flags_url = self.flags_url.parse_target("flags_url")?;
        let segments_url = self
            .segments_url
            .as_ref()
            .map(|url| url.parse_target("segments_url"));
        parts.endpoints.note_own_url(&flags_url);
        let headers = self.headers.parse()?;
        let sends_key = self.send_sdk_key && !headers.contains_key(AUTHORIZATION);
        parts.endpoints.is_key_sent |= sends_key;
        let loader = Loader {
            http: parts.http()?,
            flags_url: flags_url.clone(),
            segments_url: segments_url.transpose()?,
            headers,
            sends_key,
            interval: parts.poll_interval(self.interval),
            max_transfer: parts.http_settings.max_transfer,
            policy: self.retry.clone(),
            layout: self.into_layout(),
            last_checks: Default::default(),
        };
        let prepared = parts.prepare_paged(loader, OwnTimers::default())?;
        Ok(prepared.at(flags_url))
    }

    fn into_layout(self) -> Layout {
        Layout {
            cursor: self.pagination.cursor_pointer().map(str::to_owned),
            paginator: self.pagination.into_paginator(),
            records: self.records,
            total: self.total,
            mapper: self.mapper,
            page_size: self.page_size.unwrap_or(Self::DEFAULT_PAGE_SIZE),
            page_size_parameter: self.page_size_parameter,
            reduction: self.reduction.unwrap_or_default(),
        }
    }

    fn check(&self, has_reducing_filter: bool) -> Result<(), ConfigError> {
        self.pagination.check()?;
        check_pointer("records", &self.records)?;
        self.total
            .iter()
            .try_for_each(|pointer| check_pointer("total", pointer))?;
        let page_size = self.page_size.unwrap_or(Self::DEFAULT_PAGE_SIZE);
        ensure(page_size > 0, "`page_size` is 0; set it to 1 or more")?;
        ensure(
            self.page_size_parameter
                .as_ref()
                .is_some_and(|name| !name.is_empty())
                || self.pagination.is_custom()
                || (self.page_size.is_none() && self.reduction.is_none()),
            "with no `page_size_parameter`, neither `page_size` nor `reduction` can reach the \
             service; name the query parameter, such as \"limit\"",
        )?;
        let Some(reduction) = &self.reduction else {
            return ensure(
                !has_reducing_filter,
                "a filter gives `ReducePageSize`, but there are no settings for it; add `reduction`",
            );
        };
        ensure(
            !self.pagination.is_by_page_number(),
            "`reduction` would skip records when paging by page number; \
             page by cursor or offset, or remove `reduction`",
        )?;
        reduction.check(page_size)?;
        ensure(
            has_reducing_filter,
            "`reduction` would never be used; add a filter that gives `ReducePageSize`",
        )
    }
}

fn check_pointer(setting: &str, pointer: &str) -> Result<(), ConfigError> {
    ensure(
        pointer.is_empty() || pointer.starts_with('/'),
        format_args!(
            "`{setting}` is not a JSON pointer; start it with a slash, as in \"/data/items\""
        ),
    )
}

#[derive(Clone, Default)]
struct HeaderSettings(BTreeMap<String, Secret>);

impl<'de> Deserialize<'de> for HeaderSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let headers = BTreeMap::deserialize(deserializer);
        headers.map(Self).map_err(without_values)
    }
}

impl HeaderSettings {
    fn parse(&self) -> Result<HeaderMap, ConfigError> {
        let parse = |name: &str, value: &str| {
            let mut value = HeaderValue::from_str(value.trim()).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let refuse = |name| {
            let name = first_word(name);
            ConfigError::new(format!(
                "the header {name:?} cannot be sent; remove any line break from its value, and any \
                 space or colon from its name"
            ))
        };
        self.0
            .iter()
            .map(|(name, value)| parse(name, &value.text).ok_or_else(|| refuse(name)))
            .collect()
    }
}

impl fmt::Debug for HeaderSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.0.keys().map(|name| first_word(name));
        f.debug_set().entries(names).finish()
    }
}

/// A whole header, with its secret value, may have been given as a name.
fn first_word(name: &str) -> &str {
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    words.find(|word| !word.is_empty()).unwrap_or_default()
}
