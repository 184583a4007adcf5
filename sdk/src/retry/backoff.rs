//! Strategies that choose a wait.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::Failure;
#[cfg(feature = "expressions")]
use super::expression::Expression;
use crate::callback::Callback;
use crate::error::ConfigError;
use crate::{contain, duration};

type Compute = dyn Fn(&Failure<'_>) -> Option<Duration> + Send + Sync;

/// One link in a chain of strategies: it gives a wait, or steps aside for the next.
///
/// A wait of zero steps aside too, before any jitter is added.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "DeclaredBackoff")]
#[must_use]
pub struct Backoff {
    strategy: Strategy,
    pub(super) jitter: Duration,
}

#[derive(Clone, Debug)]
enum Strategy {
    Constant(Duration),
    Closure(Callback<Compute>),
    #[cfg(feature = "expressions")]
    Expression(Expression),
}

impl Backoff {
    /// Always waits for `wait`.
    pub fn constant(wait: Duration) -> Self {
        Self::new(Strategy::Constant(wait))
    }

    /// Works the wait out from each failure. `None` steps aside.
    pub fn from_fn(
        wait: impl Fn(&Failure<'_>) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Strategy::Closure(Callback(Arc::new(wait))))
    }

    /// Works the wait out, in seconds, with a Jinja expression or `{{ template }}`.
    ///
    /// It can read `response`, `body_text`, `headers`, `status_code`, `attempt_count` and
    /// `config`, and call `now`, `regex_search`, `min` and `max`. It steps aside if its result is
    /// not a positive number or if it reads through something undefined. A syntax error fails
    /// `start`, and so does an unknown variable, filter or key of `config`.
    ///
    /// ```
    /// # use flagkeel::retry::Backoff;
    /// let quota = Backoff::expression("900 if 'quota' in response.error.message | lower");
    /// ```
    #[cfg(feature = "expressions")]
    pub fn expression(source: impl Into<String>) -> Self {
        Self::new(Strategy::Expression(Expression::new(source.into())))
    }

    /// Spreads a wait `w` evenly between `w` and `w + 2 * range`.
    pub fn jitter(mut self, range: Duration) -> Self {
        self.jitter = range;
        self
    }

    /// For a test: the wait that it gives after `failure`, before jitter, or `None` if it steps
    /// aside.
    ///
    /// # Errors
    ///
    /// If `start` would refuse its expression, or it fails or panics.
    pub fn wait_after(&self, failure: &Failure<'_>) -> Result<Option<Duration>, ConfigError> {
        #[cfg(feature = "expressions")]
        if let Some(expression) = self.as_expression() {
            expression.check(Some(failure.config()))?;
        }
        self.wait(failure).map_err(ConfigError::new)
    }

    fn new(strategy: Strategy) -> Self {
        Self {
            strategy,
            jitter: Duration::ZERO,
        }
    }

    #[cfg(feature = "expressions")]
    pub(super) fn as_expression(&self) -> Option<&Expression> {
        match &self.strategy {
            Strategy::Expression(expression) => Some(expression),
            Strategy::Constant(_) | Strategy::Closure(_) => None,
        }
    }

    /// The wait before jitter, `None` to step aside, or why the strategy failed.
    pub(super) fn wait(&self, failure: &Failure<'_>) -> Result<Option<Duration>, String> {
        let wait = match &self.strategy {
            Strategy::Constant(wait) => Some(*wait),
            Strategy::Closure(compute) => contain::call(|| compute(failure))?,
            #[cfg(feature = "expressions")]
            Strategy::Expression(expression) => expression.wait(failure)?,
        };
        Ok(wait.filter(|wait| !wait.is_zero()))
    }
}

/// A strategy as a settings file has it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeclaredBackoff {
    #[serde(default, with = "duration")]
    constant: Option<Duration>,
    expression: Option<String>,
    #[serde(default, with = "duration")]
    jitter: Duration,
}

impl TryFrom<DeclaredBackoff> for Backoff {
    type Error = &'static str;

    fn try_from(declared: DeclaredBackoff) -> Result<Self, Self::Error> {
        let backoff = match (declared.constant, declared.expression) {
            (Some(wait), None) => Self::constant(wait),
            #[cfg(feature = "expressions")]
            (None, Some(source)) => Self::expression(source),
            #[cfg(not(feature = "expressions"))]
            (None, Some(_)) => return Err("`expression` needs flagkeel's `expressions` feature"),
            _ => return Err("a backoff strategy takes either `constant` or `expression`"),
        };
        Ok(backoff.jitter(declared.jitter))
    }
}
