//! Waits written in Jinja syntax.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::HeaderMap;
use minijinja::value::{Enumerator, Object, Rest, Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value, context};
use regex::Regex;

use super::Failure;
use crate::contain;
use crate::duration::from_seconds;
use crate::error::{ConfigError, ensure};
use crate::logging;

const VARIABLES: [&str; 6] = [
    "config",
    "response",
    "body_text",
    "headers",
    "status_code",
    "attempt_count",
];

/// Instructions that one evaluation may run, so that a loop in a template ends.
const FUEL: u64 = 100_000;

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    // Something undefined can be tested with `if`, and any other use of it is an error.
    jinja.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    jinja.set_fuel(Some(FUEL));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    // The built-in one fails on something undefined without saying that it was.
    jinja.add_filter("abs", f64::abs);
    jinja.add_function("regex_search", regex_search);
    jinja.add_filter("regex_search", regex_search);
    jinja.add_function("min", |values: Rest<Value>| {
        numbers(&values).map(|all| all.min())
    });
    jinja.add_function("max", |values: Rest<Value>| {
        numbers(&values).map(|all| all.max())
    });
    jinja
});

#[derive(Clone, Debug)]
pub(super) struct Expression {
    template: String,
    warned: Arc<AtomicBool>,
}

impl Expression {
    pub(super) fn new(source: String) -> Self {
        let source = source.trim();
        let is_template = source.starts_with("{{") || source.starts_with("{%");
        let template = if is_template {
            source.to_owned()
        } else {
            format!("{{{{ {source} }}}}")
        };
        Self {
            template,
            warned: Arc::default(),
        }
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        let source = &self.template;
        let template = JINJA.template_from_str(source).map_err(|error| {
            ConfigError::new(format!("the backoff expression {source:?} has a {error}"))
        })?;
        // A misspelt name would be undefined, and so step aside every time without a word.
        template
            .undeclared_variables(false)
            .iter()
            .try_for_each(|name| {
                ensure(
                    VARIABLES.contains(&&**name) || JINJA.globals().any(|(known, _)| known == name),
                    format_args!(
                        "the backoff expression {source:?} reads `{name}`; the variables are {}",
                        VARIABLES.join(", ")
                    ),
                )
            })
    }

    pub(super) fn wait(&self, failure: &Failure<'_>) -> Result<Option<Duration>, String> {
        match contain::call(|| JINJA.render_str(&self.template, variables(failure)))? {
            Ok(result) => Ok(self.interpret(result.trim())),
            Err(error) if met_undefined(&error) => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }

    fn interpret(&self, result: &str) -> Option<Duration> {
        let seconds = result.parse().ok();
        let is_blank = ["", "false", "none"]
            .iter()
            .any(|word| result.eq_ignore_ascii_case(word));
        let wait = seconds.and_then(from_seconds);
        let is_surprise = wait.is_none() && !is_blank && seconds != Some(0.0);
        // The result may quote the response, so it stays out of the log.
        if is_surprise && !self.warned.swap(true, Ordering::Relaxed) {
            logging::warn!(
                expression = ?self.template,
                "a backoff expression gave something other than a positive, finite number, \
                 and steps aside"
            );
        }
        wait
    }
}

fn variables(failure: &Failure<'_>) -> Value {
    let headers = failure
        .response
        .map(|response| response.headers.clone())
        .unwrap_or_default();
    context! {
        config => Value::from(Serde(failure.config())),
        response => Value::from(Serde(failure.json())),
        body_text => &*failure.body_text(),
        headers => Value::from_object(HeaderLookup(headers)),
        status_code => failure.status_code().map_or(Value::UNDEFINED, Value::from),
        // As an integer it would make `2 ** attempt_count` overflow some hours into an outage.
        attempt_count => f64::from(failure.attempt_count()),
    }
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

/// The first group of the first match, the whole match if there is no group, or else undefined.
fn regex_search(text: &Value, pattern: &str) -> Result<Value, Error> {
    let regex = Regex::new(pattern)
        .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    let text = text.to_string();
    let found = regex
        .captures(&text)
        .and_then(|groups| groups.get(1).or(groups.get(0)));
    Ok(found.map_or(Value::UNDEFINED, |found| found.as_str().into()))
}

/// Headers and matches are text, which would otherwise sort above every number.
fn numbers(values: &[Value]) -> Result<impl Iterator<Item = Value> + use<>, Error> {
    let number = |value: &Value| match value.to_string().trim().parse::<f64>() {
        Ok(number) => Ok(Value::from(number)),
        Err(_) => Err(Error::from(ErrorKind::UndefinedError)),
    };
    let values = match values {
        [list] if list.kind() == ValueKind::Seq => list.try_iter()?.collect(),
        _ => values.to_vec(),
    };
    Ok(values
        .iter()
        .map(number)
        .collect::<Result<Vec<_>, _>>()?
        .into_iter())
}

/// Response headers, found by a name in any letter case.
#[derive(Debug)]
struct HeaderLookup(HeaderMap);

impl Object for HeaderLookup {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.0.get(name.as_str()?)?.to_str().ok().map(Value::from)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(
            self.0
                .keys()
                .map(|name| Value::from(name.as_str()))
                .collect(),
        )
    }
}
