//! What a client runs where its settings are silent.

use std::fs;
use std::time::Duration;

use flagkeel::sources::{Fdv1Polling, Polling, Streaming};
use flagkeel::{Client, DataSystem, Events, SourceState, State};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use serde_json::{Value, json};

use super::{INSTANT, quick, service};
use crate::child::{is_child, rerun};
use crate::support::{KEY, PATIENCE, builder, number, ready, wait_until};

fn declared(settings: Value) -> DataSystem {
    serde_json::from_value(settings).unwrap()
}

#[track_caller]
fn assert_updates(mock: &MockService, client: &Client) {
    mock.set_value("limit", 2);
    wait_until("the update", || number(client, "limit") == 2);
}

#[test]
fn settings_with_only_initializers_get_the_default_synchronizers() {
    let mock = service();
    let client = ready(builder(&mock).data_system(declared(json!({"initializers": ["polling"]}))));
    let names: Vec<_> = client
        .status()
        .synchronizers()
        .into_iter()
        .map(|it| it.name.to_string())
        .collect();
    assert_eq!(names, ["streaming", "polling", "fdv1-streaming"]);
    assert_updates(&mock, &client);
}

#[test]
fn settings_with_only_synchronizers_poll_first_unless_they_name_another_service() {
    let mock = service();
    let own_url = json!({"streaming": {"base_url": mock.url()}});
    for (synchronizer, polls) in [
        (json!("streaming"), 1),
        (own_url, 0),
        (json!("fdv1_streaming"), 0),
    ] {
        let before = mock.request_count(Endpoint::Poll);
        ready(builder(&mock).data_system(declared(json!({"synchronizers": [synchronizer]}))));
        assert_eq!(
            mock.request_count(Endpoint::Poll) - before,
            polls,
            "{synchronizer}"
        );
    }
}

#[test]
fn only_on_demand_means_no_synchronizer() {
    let mut settings = json!({"initializers": ["polling"], "synchronizers": []});
    let refusal = serde_json::from_value::<DataSystem>(settings.clone()).unwrap_err();
    assert!(
        refusal.to_string().contains("`on_demand = true`"),
        "{refusal}"
    );
    settings["on_demand"] = true.into();
    let mock = service();
    assert_eq!(
        ready(builder(&mock).data_system(declared(settings)))
            .status()
            .synchronizers(),
        []
    );
}

fn directing() -> MockService {
    let mock = service();
    for endpoint in [Endpoint::Stream, Endpoint::Poll] {
        mock.fault(endpoint, Fault::fdv1_directive(Some(3600)));
    }
    mock
}

fn fdv2() -> DataSystem {
    DataSystem::custom()
        .synchronizer(Streaming::new())
        .synchronizer(Polling::new())
        .timers(quick())
}

#[test]
fn with_no_fallback_named_a_directive_leads_to_fdv1() {
    for sources in [
        fdv2(),
        fdv2().synchronizer(Fdv1Polling::new().interval(INSTANT)),
    ] {
        let mock = directing();
        let client = ready(builder(&mock).data_system(sources));
        mock.wait_for_requests(Endpoint::Fdv1Poll, 1);
        mock.set_value("limit", 2);
        wait_until("the update", || {
            // This spares the test the default interval.
            client.retry_now();
            number(&client, "limit") == 2
        });
        assert_eq!(
            mock.request_count(Endpoint::Stream) + mock.request_count(Endpoint::Poll),
            1
        );
    }
}

#[test]
fn that_fallback_polls_the_service_that_directed_it() {
    let (first, second) = (service(), directing());
    first.fault(Endpoint::Stream, Fault::status(401));
    let sources = DataSystem::custom()
        .synchronizer(Streaming::new())
        .synchronizer(Streaming::new().base_url(second.url()));
    let builder = Client::builder(KEY)
        .stream_url(first.url())
        .events(Events::off());
    let _client = ready(builder.data_system(sources.timers(quick())));
    second.wait_for_requests(Endpoint::Fdv1Poll, 1);
    assert_eq!(first.request_count(Endpoint::Fdv1Poll), 0);
}

#[test]
fn having_no_fallback_is_a_choice() {
    for sources in [
        DataSystem::default().without_fdv1_fallback(),
        declared(json!({"fdv1_fallback": "none"})),
    ] {
        let mock = directing();
        let client = ready(builder(&mock).data_system(sources));
        wait_until("the interruption", || {
            client.status().state() == State::Interrupted
        });
        let is_active = |source: &flagkeel::SourceStatus| source.state == SourceState::Active;
        assert!(!client.status().synchronizers().iter().any(is_active));
        assert_eq!(mock.all_requests().len(), 1);
    }
}

#[test]
fn the_default_sources_stream_from_a_relay_that_has_only_the_fdv1_stream() {
    let mock = service();
    for endpoint in [Endpoint::Stream, Endpoint::Poll, Endpoint::Fdv1Poll] {
        mock.fault(endpoint, Fault::status(404));
    }
    let client = builder(&mock).start().unwrap();
    client.ready_blocking(Duration::from_secs(5)).unwrap();
    assert_eq!(client.status().stale_for(), Duration::ZERO);
    assert_updates(&mock, &client);
}

#[test]
fn a_client_that_could_never_have_flags_is_refused() {
    let builder = || builder(&service()).data_system(DataSystem::custom());
    let refusal = builder().start().unwrap_err().to_string();
    assert!(refusal.contains("`offline(true)`"), "{refusal}");
    assert_eq!(
        builder().offline(true).start().unwrap().status().state(),
        State::Valid
    );
}

#[test]
fn initializers_alone_fetch_on_request_and_the_log_says_so_unless_that_was_chosen() {
    if !is_child() {
        return rerun(&[]);
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let writer = log.reopen().unwrap();
    tracing_subscriber::fmt().with_writer(writer).init();
    let warnings = || {
        fs::read_to_string(&log)
            .unwrap()
            .matches("no synchronizer")
            .count()
    };
    let mock = service();
    ready(builder(&mock));
    ready(builder(&mock).data_system(DataSystem::on_demand()));
    assert_eq!(warnings(), 0);

    let sources = DataSystem::custom().initializer(Polling::new());
    let client = ready(builder(&mock).data_system(sources.timers(quick())));
    assert_eq!(warnings(), 1);
    wait_until("the flags to age", || client.status().stale_for() > INSTANT);
    mock.set_value("limit", 2);
    wait_until("the refresh", || {
        client.refresh_blocking(INSTANT, PATIENCE).is_ok() && number(&client, "limit") == 2
    });
}
