//! What events look like when they arrive.

use std::collections::BTreeSet;
use std::time::SystemTime;

use flagkeel::migration::{Operation, Stage};
use flagkeel::sources::Streaming;
use flagkeel::{Client, Context, DataSystem, Events};
use sdk_test_harness::mock::{Data, Endpoint, Fault, MockService};
use serde_json::{Value, json};

use super::clock::Clock;
use super::{NEVER, only, quick, secs, service};
use crate::support::{KEY, PATIENCE, builder, number, ready, user, wait_until};

const MARKER: &str = "private-marker";

fn debugged_until(time: SystemTime) -> Value {
    let millis = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap()
        .as_millis() as u64;
    json!({"variations": ["old"], "offVariation": 0, "trackEvents": true, "debugEventsUntilDate": millis})
}

fn start(mock: &MockService, events: Events) -> Client {
    ready(
        only(mock, Streaming::new())
            .events(events)
            .close_timeout(PATIENCE),
    )
}

#[test]
fn a_private_value_is_in_no_request_of_any_kind_of_event() {
    let member = |kind| Context::builder("k").kind(kind).set("plan", "public-plan");
    let nested = json!({"street": MARKER});
    let plain = |kind| member(kind).name(MARKER).set("home", nested.clone());
    let marked = |kind| {
        plain(kind)
            .private("email", MARKER)
            .mark_private("name")
            .mark_private("/home/street")
    };
    let both =
        [marked("user"), marked("org").anonymous(true)].map(|member| member.build().unwrap());
    for (events, context, shows_the_rest) in [
        (Events::new(), marked("user").build(), true),
        (Events::new().gzip(true), Context::multi(both), true),
        (
            Events::new().private_attributes(["name", "/home/street"]),
            plain("user").build(),
            true,
        ),
        (
            Events::new().all_attributes_private(true),
            plain("org").build(),
            false,
        ),
    ] {
        let flag = debugged_until(SystemTime::now() + NEVER);
        let mock = MockService::with_data(Data::new().flag("stage", flag));
        let (client, context) = (start(&mock, events), context.unwrap());
        let (stage, tracker) = client.migration_variation("stage", &context, Stage::Off);
        tracker.invoked(stage.authoritative());
        tracker.finish(Operation::Read);
        client.identify(&context);
        client.track("bought", &context);
        mock.wait_for_requests(Endpoint::Diagnostic, 1);
        client.close_blocking().unwrap();

        let events = mock.events();
        let kinds: BTreeSet<_> = events
            .iter()
            .map(|event| event["kind"].as_str().unwrap())
            .collect();
        assert_eq!(
            kinds,
            [
                "custom",
                "debug",
                "feature",
                "identify",
                "index",
                "migration_op",
                "summary"
            ]
            .into()
        );
        let bodies: Vec<u8> = mock
            .all_requests()
            .into_iter()
            .flat_map(|request| request.body)
            .collect();
        let sent = String::from_utf8(bodies).unwrap();
        assert!(!sent.contains(MARKER) && !sent.contains(KEY), "{sent}");
        assert_eq!(sent.contains("public-plan"), shows_the_rest);
    }
}

/// Comparing each attribute with each reference would take minutes.
#[test]
fn a_context_with_very_many_private_attributes_is_redacted_in_time() {
    const ATTRIBUTES: usize = 50_000;
    let names = |prefix| (0..ATTRIBUTES).map(move |number| format!("{prefix}{number}"));
    let context = names("own").fold(Context::builder("u"), |context, name| {
        context.private(name, 1)
    });
    let context = names("all").fold(context, |context, name| context.set(name, 1));
    let mock = service();
    let client = start(&mock, Events::new().private_attributes(names("all")));
    client.identify(&context.set("plan", "pro").build().unwrap());
    client.flush_blocking().unwrap();
    let context = mock.events().remove(0)["context"].take();
    let listed = context["_meta"]["redactedAttributes"].as_array().unwrap();
    assert_eq!(
        (listed.len(), context.as_object().unwrap().len()),
        (2 * ATTRIBUTES, 4)
    );
}

#[test]
fn requests_have_their_headers_and_are_gzipped_only_if_asked() {
    for gzip in [false, true] {
        let mock = service();
        let client = start(&mock, Events::new().gzip(gzip));
        client.identify(&user());
        client.flush_blocking().unwrap();
        for (endpoint, schema) in [(Endpoint::Events, Some("4")), (Endpoint::Diagnostic, None)] {
            let request = mock.wait_for_requests(endpoint, 1).remove(0);
            assert_eq!(request.header("content-type"), Some("application/json"));
            assert_eq!(request.header("content-encoding"), gzip.then_some("gzip"));
            assert_eq!(request.header("x-launchdarkly-event-schema"), schema);
            assert_eq!(request.payload_id().is_some(), schema.is_some());
            assert!(!request.json().is_null());
        }
    }
}

#[test]
fn with_events_off_nothing_is_sent() {
    let mock = service();
    let client = start(&mock, Events::off());
    client.identify(&user());
    client.close_blocking().unwrap();
    assert_eq!(mock.all_requests().len(), 1);
    assert_eq!(client.event_stats(), Default::default());
}

#[test]
fn debugging_ends_by_the_service_s_clock() {
    let end = SystemTime::now() + secs(3600);
    let mock = MockService::with_data(Data::new().flag("stage", debugged_until(end)));
    mock.fault(
        Endpoint::Events,
        Fault::none().header("Date", &httpdate::fmt_http_date(end + secs(5))),
    );
    let client = start(&mock, Events::new());
    for _ in 0..2 {
        client.variation("stage", &user(), String::new());
        client.flush_blocking().unwrap();
    }
    assert_eq!(
        ["feature", "debug"].map(|kind| mock.events_of_kind(kind).len()),
        [2, 1]
    );
}

#[test]
fn timers_flush_events_and_forget_contexts() {
    let (mock, clock) = (service(), Clock::stopped());
    let client = ready(
        builder(&mock)
            .data_system(crate::support::no_flags())
            .events(Events::new())
            .runtime(clock.runtime()),
    );
    mock.wait_for_requests(Endpoint::Diagnostic, 1);
    for (round, wait) in [(1, 5), (2, 290), (3, 5), (4, 5)] {
        number(&client, "limit");
        clock.pass(secs(wait));
        wait_until("the flush", || {
            client.event_stats().evaluations_sent == round
        });
        assert_eq!(
            mock.events_of_kind("index").len(),
            if round < 4 { 1 } else { 2 }
        );
    }
}

#[test]
fn diagnostics_describe_the_settings_and_then_each_interval() {
    let (mock, clock) = (service(), Clock::stopped());
    let sources = DataSystem::custom()
        .synchronizer(Streaming::new())
        .timers(quick().read_timeout(NEVER).response_timeout(NEVER));
    let events = Events::new().capacity(2).flush_interval(NEVER);
    let client = ready(
        builder(&mock)
            .data_system(sources)
            .events(events)
            .runtime(clock.runtime()),
    );
    let diagnostic = |index: usize| {
        mock.wait_until("a diagnostic event", || mock.diagnostics().len() > index);
        mock.diagnostics().remove(index)
    };
    let first = diagnostic(0);
    assert_eq!(
        (&first["kind"], &first["sdk"]["name"]),
        (&json!("diagnostic-init"), &json!("flagkeel"))
    );
    assert_eq!(first["id"]["sdkKeySuffix"], KEY[KEY.len() - 6..]);
    assert_eq!(first["configuration"]["eventsCapacity"], 2);
    assert_eq!(first["configuration"]["customStreamURI"], true);
    assert!(!first.to_string().contains("127.0.0.1"));

    (0..4).for_each(|_| client.track("bought", &user()));
    assert_eq!(client.flush_blocking().unwrap_err().dropped(), 3);
    let counts = |event: &Value| {
        let streams = event["streamInits"].as_array().unwrap().len();
        json!([
            event["droppedEvents"],
            event["deduplicatedUsers"],
            event["eventsInLastBatch"],
            streams
        ])
    };
    clock.pass(secs(900));
    let second = diagnostic(1);
    assert_eq!(
        (counts(&second), &second["id"]),
        (json!([3, 3, 2, 1]), &first["id"])
    );

    clock.pass(secs(900));
    let third = diagnostic(2);
    assert_eq!(
        (counts(&third), &third["dataSinceDate"]),
        (json!([0, 0, 2, 0]), &second["creationDate"])
    );
}

#[test]
fn a_refused_diagnostic_event_does_not_stop_analytics() {
    let mock = service();
    mock.fault(Endpoint::Diagnostic, Fault::status(401));
    let client = start(&mock, Events::new());
    mock.wait_for_requests(Endpoint::Diagnostic, 1);
    client.identify(&user());
    client.flush_blocking().unwrap();
    assert_eq!(mock.event_count(), 1);
}
