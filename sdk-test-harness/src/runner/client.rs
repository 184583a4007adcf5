//! An SDK client inside the test service.

use http::Method;
use serde_json::{Value, json};

use super::check::{Check, ensure, equal, eventually};
use super::service::Service;

/// What evaluations give when they have no flag to go by.
pub(super) const DEFAULT: &str = "the default";

pub(super) fn user() -> Value {
    json!({"kind": "user", "key": "user-1"})
}

/// It is closed when dropped.
pub(super) struct Client<'a> {
    service: &'a Service,
    url: String,
    closed: bool,
}

impl<'a> Client<'a> {
    pub(super) fn new(service: &'a Service, url: String) -> Self {
        Self {
            service,
            url,
            closed: false,
        }
    }

    pub(super) fn command(&self, name: &str, parameters: Value) -> Check<Value> {
        let body = json!({"command": name, name: parameters});
        let response = self.service.call(Method::POST, &self.url, Some(body));
        response
            .map(http::Response::into_body)
            .map_err(|why| format!("{name}: {why}"))
    }

    pub(super) fn evaluate(
        &self,
        key: &str,
        context: &Value,
        value_type: &str,
        default: &Value,
    ) -> Check<Value> {
        let parameters = json!({
            "flagKey": key, "context": context, "valueType": value_type, "defaultValue": default, "detail": true,
        });
        self.command("evaluate", parameters)
    }

    /// `{value, variationIndex, reason}` for a flag of any type.
    pub(super) fn detail(&self, key: &str, context: &Value) -> Check<Value> {
        self.evaluate(key, context, "any", &DEFAULT.into())
    }

    /// The flag has this value now.
    pub(super) fn serves(&self, key: &str, value: impl Into<Value>) -> Check {
        let (detail, value) = (self.detail(key, &user())?, value.into());
        ensure(
            &format!("{key:?} to be {value}"),
            detail["value"] == value,
            format_args!("{detail}"),
        )
    }

    /// The flag comes to have this value.
    pub(super) fn sees(&self, key: &str, value: impl Into<Value> + Clone) -> Check {
        eventually(|| self.serves(key, value.clone()))
    }

    pub(super) fn track(&self, key: &str, context: &Value) -> Check {
        // Some test services need `data` to be there, as it always is from LaunchDarkly's runner.
        let event =
            json!({"eventKey": key, "context": context, "data": null, "omitNullData": true});
        self.command("customEvent", event).map(drop)
    }

    pub(super) fn identify(&self, context: &Value) -> Check {
        self.command("identifyEvent", json!({"context": context}))
            .map(drop)
    }

    /// Only starts the flush.
    pub(super) fn flush(&self) -> Check {
        self.command("flushEvents", Value::Null).map(drop)
    }

    pub(super) fn status(&self) -> Check<Value> {
        self.command("dataSourceStatus", Value::Null)
    }

    /// The status has these values, each at a JSON pointer, now.
    pub(super) fn reports(&self, expected: &Value) -> Check {
        let status = self.status()?;
        expected
            .as_object()
            .into_iter()
            .flatten()
            .try_for_each(|(pointer, value)| {
                let holds = status.pointer(pointer).unwrap_or(&Value::Null) == value;
                ensure(
                    &format!("{value} at {pointer} in the status"),
                    holds,
                    format_args!("{status}"),
                )
            })
    }

    /// The status comes to have these values, all at once.
    pub(super) fn comes_to_report(&self, expected: &Value) -> Check {
        eventually(|| self.reports(expected))
    }

    /// The flag is an error of this kind now.
    pub(super) fn cannot_evaluate(&self, key: &str, error_kind: &str) -> Check {
        let detail = self.detail(key, &user())?;
        equal(
            &format!("the error kind of {key:?}"),
            &detail["reason"]["errorKind"],
            error_kind,
        )
    }

    pub(super) fn close(mut self) -> Check {
        self.delete()
    }

    fn delete(&mut self) -> Check {
        if std::mem::replace(&mut self.closed, true) {
            return Ok(());
        }
        self.service
            .call(Method::DELETE, &self.url, None)
            .map(drop)
            .map_err(|why| format!("closing: {why}"))
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        // Scenarios that are about closing call `close`, which reports a failure.
        let _ = self.delete();
    }
}
