//! The variables, functions and filters that an expression has.

use std::sync::{Arc, LazyLock};
use std::time::{SystemTime, UNIX_EPOCH};

use http::HeaderMap;
use minijinja::value::{Enumerator, Kwargs, Object, Rest, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value, context, filters};
use regex::Regex;
use serde_json::{Map, Value as Json};

use super::comparisons;
use crate::retry::Failure;

pub(super) const VARIABLES: [&str; 7] = [
    "config",
    "response",
    "body_text",
    "headers",
    "status_code",
    "attempt_count",
    "now",
];

/// The work that one evaluation may do, so that a loop in a template ends. An instruction costs 1,
/// and so does each byte of text that is searched or made.
const FUEL: u64 = 2_000_000;

pub(super) static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_fuel(Some(FUEL));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function(comparisons::FUNCTION, comparisons::compare);
    jinja.add_filter(
        "int",
        |state: &State, value: &Value, default, base, named| {
            unless_undefined(value, default, named, |default, named| {
                filters::int(state, value, default, base, named)
            })
        },
    );
    jinja.add_filter("float", |state: &State, value: &Value, default, named| {
        unless_undefined(value, default, named, |default, named| {
            filters::float(state, value, default, named)
        })
    });
    jinja.add_filter("abs", |value: &Value| {
        or_undefined(number(value).map(f64::abs))
    });
    jinja.add_filter("unix_time", unix_time);
    jinja.add_filter("regex_search", regex_search);
    jinja.add_function("regex_search", regex_search);
    jinja.add_function("min", |values: Rest<Value>| pick(&values, f64::min));
    jinja.add_function("max", |values: Rest<Value>| pick(&values, f64::max));
    jinja
});

pub(super) fn variables(failure: &Failure<'_>) -> Value {
    let headers = failure
        .response
        .as_ref()
        .map(|response| response.headers.clone());
    let now = unix_seconds(failure.now());
    context! {
        config => from_members(failure.config()),
        response => from_json(failure.json()),
        body_text => &*failure.body_text(),
        headers => Value::from_object(HeaderLookup(headers.unwrap_or_default())),
        status_code => or_undefined(failure.status_code()),
        // The count is a float, or `2 ** attempt_count` would overflow some hours into an outage.
        attempt_count => f64::from(failure.attempt_count()),
        now => Value::from_function(move || now),
    }
}

/// This avoids serde, where `serde_json/arbitrary_precision` would turn each number into a map.
fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::Number(number) => match number.as_i128() {
            Some(whole) => Value::from(whole),
            None => or_undefined(number.as_f64()),
        },
        Json::String(text) => Value::from(text.as_str()),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(members) => from_members(members),
    }
}

fn from_members(members: &Map<String, Json>) -> Value {
    Value::from_pairs(
        members
            .iter()
            .map(|(name, json)| (name.as_str(), from_json(json))),
    )
}

/// Left alone, `int` and `float` make 0 of something undefined, which would pass for an answer.
fn unless_undefined(
    value: &Value,
    default: Option<Value>,
    named: Kwargs,
    convert: impl FnOnce(Option<Value>, Kwargs) -> Result<Value, Error>,
) -> Result<Value, Error> {
    if value.is_undefined() && default.is_none() && !named.has("default") {
        return Ok(Value::UNDEFINED);
    }
    convert(default, named)
}

fn or_undefined(value: Option<impl Into<Value>>) -> Value {
    value.map_or(Value::UNDEFINED, Into::into)
}

/// A number, or text that spells one, as headers and matches do.
pub(super) fn number(value: &Value) -> Option<f64> {
    value.to_string().trim().parse().ok()
}

/// The one that `choose` prefers, of several numbers or of a list of them.
fn pick(values: &[Value], choose: fn(f64, f64) -> f64) -> Result<Value, Error> {
    let numbers: Option<Vec<_>> = match values {
        [list] if list.kind() == ValueKind::Seq => list.try_iter()?.map(|n| number(&n)).collect(),
        _ => values.iter().map(number).collect(),
    };
    Ok(or_undefined(
        numbers.and_then(|all| all.into_iter().reduce(choose)),
    ))
}

/// The first group of the first match, the whole match if there is no group, or else undefined.
fn regex_search(text: &Value, pattern: &str) -> Result<Value, Error> {
    let regex = Regex::new(pattern)
        .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    let text = text.to_string();
    let found = regex
        .captures(&text)
        .and_then(|groups| groups.get(1).or(groups.get(0)));
    Ok(or_undefined(found.map(|found| found.as_str())))
}

fn unix_time(date: &Value) -> Result<Value, Error> {
    if date.is_undefined() {
        return Ok(Value::UNDEFINED);
    }
    let text = date.to_string();
    let time = httpdate::parse_http_date(text.trim())
        .or_else(|_| humantime::parse_rfc3339(text.trim()))
        .map_err(|_| {
            let expected = "`unix_time` takes an HTTP date, or an RFC 3339 time in UTC";
            Error::new(ErrorKind::InvalidOperation, expected)
        })?;
    Ok(unix_seconds(time).into())
}

fn unix_seconds(time: SystemTime) -> f64 {
    let since = time.duration_since(UNIX_EPOCH);
    since.unwrap_or_default().as_secs_f64()
}

/// Response headers, found by a name in any letter case.
#[derive(Debug)]
struct HeaderLookup(HeaderMap);

impl Object for HeaderLookup {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.0.get(name.as_str()?)?.to_str().ok().map(Value::from)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let names = self.0.keys().map(|name| Value::from(name.as_str()));
        Enumerator::Values(names.collect())
    }
}
