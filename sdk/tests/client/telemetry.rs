//! The tracing hook and the metrics, through real exporters.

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
    let mock = MockService::with_data(Data::new().value("banner", "blue"));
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

#[cfg(feature = "metrics")]
#[test]
fn the_metrics_show_a_parked_source_and_the_events_sent_and_dropped() {
    use sdk_test_harness::mock::{Endpoint, Fault};

    let mock = MockService::with_data(Data::new().value("banner", "blue"));
    mock.fault(Endpoint::Stream, Fault::status(401));
    let client = ready(builder(&mock).events(flagkeel::Events::new().capacity(2)));
    (0..3).for_each(|_| client.identify(&user()));
    assert_eq!(client.flush_blocking().unwrap_err().dropped(), 1);
    mock.wait_for_requests(Endpoint::Poll, 2);
    crate::support::wait_until("polling to deliver", || {
        client.status().state() == flagkeel::State::Valid
    });

    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        flagkeel::telemetry::record_metrics(&client, &[("env", "test")])
    });
    let page = recorder.handle().render();
    for line in [
        r#"flagkeel_has_data{env="test"} 1"#,
        r#"flagkeel_state{env="test",state="valid"} 1"#,
        r#"flagkeel_state{env="test",state="interrupted"} 0"#,
        r#"flagkeel_source_parked{env="test",source="streaming"} 1"#,
        r#"flagkeel_source_parks{env="test",source="streaming"} 1"#,
        r#"flagkeel_source_active{env="test",source="polling"} 1"#,
        r#"flagkeel_events_sent_total{env="test"} 2"#,
        r#"flagkeel_events_dropped_total{env="test"} 1"#,
    ] {
        assert!(
            page.lines().any(|found| found == line),
            "{line} is not in\n{page}"
        );
    }
    let stale = page
        .lines()
        .find_map(|line| line.strip_prefix(r#"flagkeel_stale_seconds{env="test"} "#));
    assert!(
        (f64::MIN_POSITIVE..=client.status().stale_for().as_secs_f64())
            .contains(&stale.unwrap().parse().unwrap())
    );
}
