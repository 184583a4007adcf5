//! What the relay tells upstream of its callers.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flagkeel::reqwest::{Method, RequestBuilder};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use serde_json::{Value, json};

use super::caller::{Answer, Stream};
use super::{CREDENTIALS, MOBILE_KEY, Relay, service, wait_until};
use crate::support::KEY;

/// A request with this credential, from this SDK. `{c}` in the path stands for a context.
fn call(relay: &Relay, key: &str, agent: &str, path: &str) -> RequestBuilder {
    let path = path.replace("{c}", &URL_SAFE_NO_PAD.encode(r#"{"key": "u-secret"}"#));
    let request = relay.with_key(key, Method::GET, &path);
    request.header("user-agent", agent)
}

#[track_caller]
fn only_report(mock: &MockService) -> Value {
    let [report] = <[_; 1]>::try_from(mock.events()).unwrap();
    report
}

#[test]
fn streams_and_polls_are_reported_by_platform_and_user_agent() {
    let mock = service();
    let mut relay = Relay::of(&mock, CREDENTIALS);
    let page = |path| call(&relay, "", "Mozilla", path).header("x-launchdarkly-user-agent", "JS/3");
    drop(Stream::to(call(&relay, KEY, "Gone/1", "/all")));
    wait_until("the stream's end", || {
        relay.has_metric(r#"flagkeel_relay_streams{environment="default"} 0"#)
    });
    let _open = [
        call(&relay, KEY, "Go/7", "/all"),
        call(&relay, KEY, "Go/7", "/sdk/stream"),
        call(&relay, MOBILE_KEY, "iOS/9", "/meval/{c}"),
        page("/eval/page-id/{c}"),
        page("/ping/page-id"),
    ]
    .map(Stream::to);
    for poll in [
        call(&relay, KEY, "PHP/6", "/sdk/flags/limit"),
        call(&relay, KEY, "PHP/6", "/sdk/flags"),
        call(&relay, KEY, "Go/7", "/sdk/poll"),
        call(&relay, MOBILE_KEY, "iOS/9", "/sdk/poll/eval/{c}"),
        page("/sdk/evalx/page-id/contexts/{c}"),
    ] {
        assert_eq!(Answer::to(poll).status, 200);
    }
    assert_eq!(
        Answer::to(call(&relay, "wrong", "No/1", "/sdk/poll")).status,
        401
    );
    relay.terminate();

    let report = only_report(&mock);
    let rows = |name: &str, rows: &[(&str, &str, u64)]| {
        let row = |(platform, agent, count): &_| json!({"platformCategory": platform, "userAgent": agent, name: count});
        Value::from_iter(rows.iter().map(row))
    };
    let streams = [
        ("browser", "JS/3", 2),
        ("mobile", "iOS/9", 1),
        ("server", "Go/7", 2),
    ];
    let polls = [
        ("browser", "JS/3", 1),
        ("mobile", "iOS/9", 1),
        ("server", "Go/7", 1),
        ("server", "PHP/6", 2),
    ];
    let (start, end) = (&report["startDate"], &report["endDate"]);
    assert!(start.as_u64().unwrap() < end.as_u64().unwrap());
    let expected = json!({
        "kind": "relayMetrics", "relayId": report["relayId"].as_str().unwrap(),
        "startDate": start, "endDate": end,
        "connections": rows("current", &streams), "pollingCounts": rows("count", &polls),
    });
    assert_eq!(report, expected);
    assert_eq!(mock.requests(Endpoint::Events)[0].credential(), Some(KEY));
}

#[test]
fn any_number_of_user_agents_takes_little_room_and_each_poll_is_counted() {
    let mock = service();
    let mut relay = Relay::of(&mock, CREDENTIALS);
    for number in 0..150 {
        let agent = format!("{number}{}", "x".repeat(5000));
        Answer::to(call(&relay, "", &agent, "/sdk/evalx/page-id/contexts/{c}"));
    }
    Answer::to(call(&relay, KEY, "Go/7", "/sdk/poll"));
    relay.terminate();
    let report = only_report(&mock);
    let rows = report["pollingCounts"].as_array().unwrap();
    let counts = rows.iter().map(|it| it["count"].as_u64().unwrap());
    assert_eq!((rows.len(), counts.sum::<u64>()), (102, 151));
    assert_eq!(rows[101]["userAgent"], "Go/7");
    assert!(report.to_string().len() < 25_000);
}

#[test]
fn nothing_is_sent_with_events_off_or_with_no_caller() {
    let mock = service();
    Relay::of(&mock, "").terminate();
    let config = super::running::environment(&mock.url());
    let config = config.replace("events.diagnostics = false", "events.enabled = false");
    let mut relay = Relay::configured(&(config + CREDENTIALS)).ready();
    assert_eq!(relay.get("/sdk/poll").status, 200);
    let events = relay.without_key(Method::POST, "/events/bulk/page-id");
    assert_eq!(Answer::to(events.body("[{}]")).status, 202);
    relay.terminate();
    assert!(mock.all_requests().iter().all(|it| it.method == "GET"));
}

#[test]
fn a_report_that_fails_does_not_fail_a_stop() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(503));
    let mut relay = Relay::of(&mock, "");
    assert_eq!(relay.get("/sdk/poll").status, 200);
    relay.terminate();
    assert_eq!(mock.request_count(Endpoint::Events), 1);
}

#[test]
#[ignore = "it takes a minute"]
fn a_report_goes_each_minute_and_again_under_its_id_if_it_failed() {
    let mock = service();
    mock.fault(Endpoint::Events, Fault::status(503).times(1));
    let mut relay = Relay::of(&mock, "");
    relay.get("/sdk/poll");
    wait_until("a report", || mock.request_count(Endpoint::Events) == 1);
    relay.get("/sdk/poll");
    relay.terminate();
    let [failed, again, next] = <[_; 3]>::try_from(mock.requests(Endpoint::Events)).unwrap();
    assert_eq!(
        (failed.payload_id(), &failed.body),
        (again.payload_id(), &again.body)
    );
    assert_ne!(next.payload_id(), again.payload_id());
    assert_eq!(next.json()[0]["startDate"], again.json()[0]["endDate"]);
    assert_eq!(next.json()[0]["pollingCounts"][0]["count"], 1);
}
