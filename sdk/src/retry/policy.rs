//! Filters and strategies, put together.

use std::borrow::Cow;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Action, Backoff, Failure, Filter};
use crate::context::cut_short;
use crate::error::{ConfigError, Severity, SourceError};

/// How a source, or event delivery, responds to failure.
///
/// The first filter that matches chooses the action, and the first strategy that does not step
/// aside chooses the wait. Where none does, the defaults apply. A `Retry-After` header then
/// lengthens the wait if it asks for more.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct RetryPolicy {
    filters: Vec<Filter>,
    backoff: Vec<Backoff>,
    config: Map<String, Value>,
    ignore_retry_after: bool,
}

impl RetryPolicy {
    /// The default behaviour, to add to.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a filter after those already there.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filters.push(filter);
        self
    }

    /// Adds a strategy to the end of the chain.
    pub fn backoff(mut self, strategy: Backoff) -> Self {
        self.backoff.push(strategy);
        self
    }

    /// Gives filters and strategies a value to read, as `config.<name>` in an expression.
    pub fn config(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.config.insert(name.into(), cut_short(value.into()));
        self
    }

    /// Pays no heed to `Retry-After`, for a service that misuses it.
    pub fn ignore_retry_after(mut self, on: bool) -> Self {
        self.ignore_retry_after = on;
        self
    }

    /// Nests `other` here: what it holds comes after what this policy holds so far.
    pub fn include(mut self, mut other: RetryPolicy) -> Self {
        self.filters.append(&mut other.filters);
        self.backoff.append(&mut other.backoff);
        other.config.append(&mut self.config);
        self.config = other.config;
        self.ignore_retry_after |= other.ignore_retry_after;
        self
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        self.check_with(Some(&self.config))
    }

    /// Checks a policy that will be included in others, which may add to its `config`.
    pub(crate) fn check_part(&self) -> Result<(), ConfigError> {
        self.check_with(None)
    }

    #[cfg_attr(not(feature = "expressions"), expect(unused_variables))]
    fn check_with(&self, config: Option<&Map<String, Value>>) -> Result<(), ConfigError> {
        #[cfg(feature = "expressions")]
        {
            let conditions = self.filters.iter().filter_map(Filter::as_expression);
            let waits = self.backoff.iter().filter_map(Backoff::as_expression);
            for expression in conditions.chain(waits) {
                expression.check(config)?;
            }
        }
        self.filters.iter().try_for_each(Filter::check)
    }

    pub(crate) fn reduces_pages(&self) -> bool {
        self.filters
            .iter()
            .any(|filter| filter.action == Action::ReducePageSize)
    }

    /// The action for `error`, and the message of the filter that chose it.
    pub(crate) fn action(&self, error: &SourceError, attempt_count: u32) -> (Action, Option<&str>) {
        match error.severity {
            Some(Severity::Normal) => return (Action::Retry, None),
            Some(Severity::Unexpected) => return (Action::Park, None),
            None => {}
        }
        let failure = self.failure(error, attempt_count);
        match self
            .filters
            .iter()
            .find(|filter| filter.applies_to(&failure))
        {
            Some(filter) => (filter.action, filter.message.as_deref()),
            None => match failure.status_code() {
                Some(400 | 408 | 429) => (Action::Retry, None),
                Some(400..500) => (Action::Park, None),
                _ => (Action::Retry, None),
            },
        }
    }

    /// The wait and jitter range of the first strategy that gives one.
    pub(super) fn chosen_wait(
        &self,
        error: &SourceError,
        attempt_count: u32,
    ) -> Result<Option<(Duration, Duration)>, String> {
        let failure = self.failure(error, attempt_count);
        for strategy in &self.backoff {
            if let Some(wait) = strategy.wait(&failure)? {
                return Ok(Some((wait, strategy.jitter)));
            }
        }
        Ok(None)
    }

    /// The wait that the server asked for.
    pub(crate) fn retry_after(&self, error: &SourceError) -> Option<Duration> {
        error
            .response
            .as_ref()?
            .retry_after
            .filter(|_| !self.ignore_retry_after)
    }

    fn failure(&self, error: &SourceError, attempt_count: u32) -> Failure<'_> {
        Failure::new(
            error.response.clone(),
            attempt_count,
            Cow::Borrowed(&self.config),
        )
    }
}
