//! Choosing the action for a failure.

use std::sync::Arc;

use serde::Deserialize;

use super::Failure;
#[cfg(feature = "expressions")]
use super::expression::Expression;
use crate::callback::Callback;
use crate::contain;
use crate::error::{ConfigError, ensure};
use crate::logging;

type Decide = dyn Fn(&Failure<'_>) -> bool + Send + Sync;

/// What to do about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Try again soon. The default for network errors, bad data, 400, 408, 429 and 5xx.
    Retry,
    /// Leave the source alone for minutes, and use another meanwhile. The default for other 4xx.
    Park,
    /// Ask for the same page, or send the same events, in smaller pieces.
    ReducePageSize,
}

/// Gives an [`Action`] to the failures that meet all of its conditions.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Filter {
    pub(super) action: Action,
    #[serde(default)]
    status: Vec<u16>,
    body_contains: Option<String>,
    #[serde(rename = "when")]
    predicate: Option<Predicate>,
    pub(super) message: Option<String>,
}

impl Filter {
    /// A filter that gives `action`. It needs at least one condition.
    pub fn new(action: Action) -> Self {
        Self {
            action,
            status: Vec::new(),
            body_contains: None,
            predicate: None,
            message: None,
        }
    }

    /// The status must be one of `codes`, such as `[502, 504]` or `500..600`.
    pub fn status(mut self, codes: impl IntoIterator<Item = u16>) -> Self {
        self.status.extend(codes);
        self
    }

    /// The [body](Failure::body_text) must contain `text`, in the same letter case.
    pub fn body_contains(mut self, text: impl Into<String>) -> Self {
        self.body_contains = Some(text.into());
        self
    }

    /// `predicate` must hold. It also sees failures that had no response, such as timeouts.
    pub fn when(
        mut self,
        predicate: impl Fn(&Failure<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.predicate = Some(Predicate::Closure(Callback(Arc::new(predicate))));
        self
    }

    /// Like [`when`](Self::when), and in its place, with a Jinja expression that can read what a
    /// [strategy's](super::Backoff::expression) can.
    ///
    /// ```
    /// # use flagkeel::retry::{Action, Filter};
    /// let busy = Filter::new(Action::Retry).when_expression("response.error.code == 'busy'");
    /// ```
    #[cfg(feature = "expressions")]
    pub fn when_expression(mut self, source: impl Into<String>) -> Self {
        self.predicate = Some(Predicate::Expression(Expression::condition(source.into())));
        self
    }

    /// Adds `message` to the error that the status and the log show.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// For a test: whether `failure` meets all of its conditions.
    ///
    /// # Errors
    ///
    /// If `start` would refuse the filter, or its predicate fails or panics.
    pub fn matches(&self, failure: &Failure<'_>) -> Result<bool, ConfigError> {
        self.check()?;
        #[cfg(feature = "expressions")]
        if let Some(expression) = self.as_expression() {
            expression.check(Some(failure.config()))?;
        }
        self.judge(failure).map_err(ConfigError::new)
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        ensure(
            !self.status.is_empty() || self.body_contains.is_some() || self.predicate.is_some(),
            "a retry filter has no condition; give it `status`, `body_contains` or `when`",
        )?;
        match self.status.iter().find(|code| !(300..1000).contains(*code)) {
            Some(code) => Err(ConfigError::new(format!(
                "a retry filter has `status` {code}, which no failed response has; use 300 to 999"
            ))),
            None => Ok(()),
        }
    }

    #[cfg(feature = "expressions")]
    pub(super) fn as_expression(&self) -> Option<&Expression> {
        match self.predicate.as_ref()? {
            Predicate::Expression(expression) => Some(expression),
            Predicate::Closure(_) => None,
        }
    }

    /// A filter whose predicate fails does not apply.
    pub(super) fn applies_to(&self, failure: &Failure<'_>) -> bool {
        self.judge(failure)
            .inspect_err(|cause| logging::error!(?cause, "a retry filter failed"))
            .unwrap_or(false)
    }

    fn judge(&self, failure: &Failure<'_>) -> Result<bool, String> {
        let listed = |code| self.status.contains(&code);
        let is_candidate = (self.status.is_empty() || failure.status_code().is_some_and(listed))
            && self
                .body_contains
                .as_ref()
                .is_none_or(|text| failure.body_text().contains(text));
        match &self.predicate {
            Some(predicate) if is_candidate => predicate.holds(failure),
            _ => Ok(is_candidate),
        }
    }
}

/// A settings file has it as the text of an expression.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
enum Predicate {
    Closure(Callback<Decide>),
    #[cfg(feature = "expressions")]
    Expression(Expression),
}

impl Predicate {
    fn holds(&self, failure: &Failure<'_>) -> Result<bool, String> {
        match self {
            Self::Closure(decide) => contain::call(|| decide(failure)),
            #[cfg(feature = "expressions")]
            Self::Expression(expression) => expression.holds(failure),
        }
    }
}

impl TryFrom<String> for Predicate {
    type Error = &'static str;

    #[cfg_attr(not(feature = "expressions"), expect(unused_variables))]
    fn try_from(source: String) -> Result<Self, Self::Error> {
        cfg_select! {
            feature = "expressions" => Ok(Self::Expression(Expression::condition(source))),
            _ => Err("`when` needs flagkeel's `expressions` feature"),
        }
    }
}
