//! The tracing hook, through a real exporter.

use flagkeel::telemetry::TracingHook;
use opentelemetry::logs::AnyValue;
use opentelemetry_appender_tracing::layer::OpenTelemetryTracingBridge;
use opentelemetry_sdk::logs::{InMemoryLogExporter, SdkLoggerProvider};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};
use tracing_subscriber::layer::SubscriberExt;

use crate::support::{builder, ready, user};

/// The attributes of the event that OpenTelemetry exports for one read of `key`.
fn exported(hook: TracingHook, key: &str) -> Value {
    let rollout = json!({"rollout": {"variations": [{"variation": 0, "weight": 100_000}]}});
    let flag =
        |rules| json!({"on": true, "variations": ["red"], "rules": rules, "fallthrough": rollout});
    let data = Data::new()
        .value("banner", "blue")
        .flag("in-fallthrough", flag(json!([])))
        .flag("in-rule", flag(json!([rollout])));
    let mock = MockService::with_data(data);
    let client = ready(builder(&mock).hook(hook));
    let exporter = InMemoryLogExporter::default();
    let provider = SdkLoggerProvider::builder()
        .with_simple_exporter(exporter.clone())
        .build();
    let subscriber =
        tracing_subscriber::registry().with(OpenTelemetryTracingBridge::new(&provider));
    tracing::subscriber::with_default(subscriber, || {
        client.variation(key, &user(), "grey".to_owned())
    });

    let mut logs = exporter.get_emitted_logs().unwrap();
    logs.retain(|log| log.record.event_name() == Some("feature_flag.evaluation"));
    assert_eq!(logs.len(), 1);
    let text = |value: &AnyValue| match value {
        AnyValue::String(text) => text.to_string(),
        other => panic!("the conventions ask for text, not {other:?}"),
    };
    logs[0]
        .record
        .attributes_iter()
        .map(|(name, value)| (name.to_string(), text(value)))
        .collect()
}

#[test]
fn an_evaluation_is_exported_without_its_value_or_context() {
    let expected = json!({
        "feature_flag.key": "banner",
        "feature_flag.provider.name": "flagkeel",
        "feature_flag.result.reason": "default",
        "feature_flag.result.variant": "0",
        "feature_flag.set.id": MockService::ENVIRONMENT_ID,
        "feature_flag.version": "1",
    });
    assert_eq!(exported(TracingHook::new(), "banner"), expected);
}

#[test]
fn the_value_and_the_context_key_are_exported_when_asked_for() {
    let attributes = exported(
        TracingHook::new().with_values(true).with_context_keys(true),
        "banner",
    );
    assert_eq!(attributes["feature_flag.result.value"], "blue");
    assert_eq!(attributes["feature_flag.context.id"], "u-17");
}

#[test]
fn a_failure_is_exported_with_its_type() {
    let attributes = exported(TracingHook::new(), "unknown");
    assert_eq!(attributes["feature_flag.result.reason"], "error");
    assert_eq!(attributes["error.type"], "flag_not_found");
}

#[test]
fn a_percentage_rollout_is_a_split_though_it_is_no_experiment() {
    for key in ["in-fallthrough", "in-rule"] {
        assert_eq!(
            exported(TracingHook::new(), key)["feature_flag.result.reason"],
            "split"
        );
    }
}
