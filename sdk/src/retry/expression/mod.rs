//! Waits and conditions written in Jinja syntax.

mod comparisons;
mod names;
#[cfg(test)]
mod tests;
mod tokens;
mod vocabulary;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use minijinja::{Error, ErrorKind};
use serde_json::{Map, Value};

use self::vocabulary::{JINJA, variables};
use super::Failure;
use crate::duration::from_seconds;
use crate::error::ConfigError;
use crate::{contain, logging};

#[derive(Clone, Debug)]
pub(super) struct Expression {
    /// As the application wrote it, but always in braces.
    template: String,
    /// The template that is evaluated, with its comparisons rewritten.
    rewritten: String,
    warned: Arc<AtomicBool>,
}

impl Expression {
    pub(super) fn new(source: String) -> Self {
        let source = source.trim();
        let template = if is_template(source) {
            source.to_owned()
        } else {
            format!("{{{{ {source} }}}}")
        };
        Self {
            rewritten: comparisons::rewrite(&template),
            template,
            warned: Arc::default(),
        }
    }

    /// An expression whose result counts as true or false, as it would after `if`.
    pub(super) fn condition(source: String) -> Self {
        if is_template(source.trim()) {
            return Self::new(source);
        }
        Self::new(format!("true if ({source})"))
    }

    /// Finds what would otherwise come to light only in an outage. The keys of `config` are
    /// checked if it is given.
    pub(super) fn check(&self, config: Option<&Map<String, Value>>) -> Result<(), ConfigError> {
        let source = &self.template;
        let refuse = |problem| ConfigError::new(format!("the expression {source:?} {problem}"));
        let template = JINJA
            .template_from_str(source)
            .map_err(|error| refuse(format!("has a {error}")).caused_by(error))?;
        names::check(&template, config).map_err(refuse)
    }

    pub(super) fn wait(&self, failure: &Failure<'_>) -> Result<Option<Duration>, String> {
        let result = self.evaluate(failure)?;
        if is_false(&result) {
            return Ok(None);
        }
        let wait = result.parse().ok().and_then(from_seconds);
        // The result may quote the response, so it stays out of the log.
        if wait.is_none() && !self.warned.swap(true, Ordering::Relaxed) {
            logging::warn!(
                expression = ?self.template,
                "a backoff expression gave something other than a positive, finite number, \
                 and steps aside"
            );
        }
        Ok(wait)
    }

    pub(super) fn holds(&self, failure: &Failure<'_>) -> Result<bool, String> {
        self.evaluate(failure).map(|result| !is_false(&result))
    }

    /// The result as text, which is empty after a read through something undefined.
    fn evaluate(&self, failure: &Failure<'_>) -> Result<String, String> {
        match contain::call(|| JINJA.render_str(&self.rewritten, variables(failure)))? {
            Ok(result) => Ok(result.trim().to_owned()),
            Err(error) if met_undefined(&error) => Ok(String::new()),
            Err(error) => Err(error.to_string()),
        }
    }
}

fn is_template(source: &str) -> bool {
    source.starts_with("{{") || source.starts_with("{%")
}

fn is_false(result: &str) -> bool {
    let is_word = |word: &&str| result.eq_ignore_ascii_case(word);
    ["", "false", "none", "[]", "{}"].iter().any(is_word) || result.parse() == Ok(0.0)
}

fn met_undefined(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::UndefinedError => true,
        // Arithmetic and method calls say so only in their message, as does `get` on a list.
        ErrorKind::InvalidOperation | ErrorKind::UnknownMethod => {
            error.detail().is_some_and(|detail| {
                detail.contains("undefined") || detail.ends_with("has no method named get")
            })
        }
        _ => false,
    }
}
