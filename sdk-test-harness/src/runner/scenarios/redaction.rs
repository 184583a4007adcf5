//! Private attributes stay out of events.

use serde_json::{Value, json};

use super::{FLAG, scenarios};
use crate::mock::{Data, Endpoint, MockService};
use crate::runner::check::{Check, ensure, equal, requests};
use crate::runner::config::Config;
use crate::runner::service::Sdk;

/// The value of every attribute that must not be sent.
const MARKER: &str = "PRIVATE-MARKER";

scenarios! {
    "redaction":
    private_attributes_reach_no_kind_of_event ["inline-context-all"],
    all_attributes_can_be_private ["inline-context-all"],
    each_part_of_a_multi_context_has_its_own_private_attributes ["inline-context-all"],
    anonymous_contexts_are_stripped_where_they_are_inline ["inline-context-all", "anonymous-redaction"],
    anonymous_contexts_can_be_omitted ["omit-anonymous-contexts"],
}

/// Evaluates a tracked, debugged flag, tracks and identifies, and returns the mock that was told.
fn every_kind_of_event(
    sdk: &Sdk<'_>,
    context: &Value,
    setting: (&str, Value),
) -> Check<MockService> {
    let flag = json!({
        "on": true,
        "variations": ["targeted by a private attribute", "missed"],
        "rules": [{"variation": 0, "clauses": [{"attribute": "email", "op": "in", "values": [MARKER]}]}],
        "fallthrough": {"variation": 1},
        "trackEvents": true,
        "debugEventsUntilDate": 32_503_680_000_000_u64,
    });
    let mock = MockService::with_data(Data::new().flag(FLAG, flag));
    let client =
        sdk.start(Config::with_events(&mock).set(&format!("events.{}", setting.0), setting.1))?;
    equal(
        "the variation",
        &client.detail(FLAG, context)?["variationIndex"],
        &json!(0),
    )?;
    client.track("purchase", context)?;
    client.identify(context)?;
    client.close()?;
    requests::<1>(&mock, Endpoint::Events)?;
    Ok(mock)
}

/// The context in the event of this kind, with its redacted attributes in one spelling and order.
fn sent_context(mock: &MockService, kind: &str) -> Check<Value> {
    let events = mock.events_of_kind(kind);
    let [event] = &events[..] else {
        return Err(format!(
            "expected one {kind} event, but found {}",
            events.len()
        ));
    };
    let mut context = event["context"].clone();
    normalize(&mut context);
    Ok(context)
}

fn normalize(value: &mut Value) {
    if let Some(Value::Array(names)) = value.get_mut("redactedAttributes") {
        let mut bare: Vec<_> = names
            .iter()
            .filter_map(Value::as_str)
            .map(|name| name.trim_start_matches('/'))
            .collect();
        bare.sort_unstable();
        *names = bare.into_iter().map(Value::from).collect();
    }
    value
        .as_object_mut()
        .into_iter()
        .flat_map(|members| members.values_mut())
        .for_each(normalize);
}

fn is_sent_as(mock: &MockService, kinds: &[&str], expected: &Value) -> Check {
    kinds.iter().try_for_each(|kind| {
        let context = sent_context(mock, kind)?;
        ensure(
            &format!("{expected} in the {kind} event"),
            &context == expected,
            format_args!("{context}"),
        )
    })
}

fn is_always_sent_as(mock: &MockService, expected: &Value) -> Check {
    for request in mock.all_requests() {
        let body = String::from_utf8_lossy(&request.body);
        ensure(
            "no private value in any request",
            !body.contains(MARKER),
            &body,
        )?;
    }
    is_sent_as(
        mock,
        &["index", "feature", "debug", "custom", "identify"],
        expected,
    )
}

fn private_attributes_reach_no_kind_of_event(sdk: &Sdk<'_>) -> Check {
    let context = json!({
        "kind": "user", "key": "u", "email": MARKER, "home": {"city": "Oslo", "street": MARKER},
        "_meta": {"privateAttributes": ["/home/street", "key"]},
    });
    let mock = every_kind_of_event(
        sdk,
        &context,
        ("globalPrivateAttributes", json!(["email", "phone"])),
    )?;
    let redacted = json!({
        "kind": "user", "key": "u", "home": {"city": "Oslo"},
        "_meta": {"redactedAttributes": ["email", "home/street"]},
    });
    is_always_sent_as(&mock, &redacted)
}

fn all_attributes_can_be_private(sdk: &Sdk<'_>) -> Check {
    let context = json!({"kind": "user", "key": "u", "name": MARKER, "email": MARKER, "home": {"street": MARKER}});
    let mock = every_kind_of_event(sdk, &context, ("allAttributesPrivate", json!(true)))?;
    let bare = json!({"kind": "user", "key": "u", "_meta": {"redactedAttributes": ["email", "home", "name"]}});
    is_always_sent_as(&mock, &bare)
}

fn each_part_of_a_multi_context_has_its_own_private_attributes(sdk: &Sdk<'_>) -> Check {
    let context = json!({
        "kind": "multi",
        "user": {"key": "u", "email": MARKER, "_meta": {"privateAttributes": ["email"]}},
        "org": {"key": "o", "email": "public", "phone": MARKER},
    });
    let mock = every_kind_of_event(sdk, &context, ("globalPrivateAttributes", json!(["phone"])))?;
    let redacted = json!({
        "kind": "multi",
        "user": {"key": "u", "_meta": {"redactedAttributes": ["email"]}},
        "org": {"key": "o", "email": "public", "_meta": {"redactedAttributes": ["phone"]}},
    });
    is_always_sent_as(&mock, &redacted)
}

fn anonymous() -> Value {
    json!({"kind": "user", "key": "u", "anonymous": true, "email": MARKER})
}

fn anonymous_contexts_are_stripped_where_they_are_inline(sdk: &Sdk<'_>) -> Check {
    let mock = every_kind_of_event(sdk, &anonymous(), ("omitAnonymousContexts", json!(false)))?;
    let stripped = json!({"kind": "user", "key": "u", "anonymous": true, "_meta": {"redactedAttributes": ["email"]}});
    is_sent_as(&mock, &["feature", "custom"], &stripped)?;
    is_sent_as(&mock, &["index", "identify", "debug"], &anonymous())
}

fn anonymous_contexts_can_be_omitted(sdk: &Sdk<'_>) -> Check {
    let mock = every_kind_of_event(sdk, &anonymous(), ("omitAnonymousContexts", json!(true)))?;
    let counts = ["index", "identify", "custom"].map(|kind| mock.events_of_kind(kind).len());
    equal(
        "the numbers of index, identify and custom events",
        counts,
        [0, 0, 1],
    )
}
