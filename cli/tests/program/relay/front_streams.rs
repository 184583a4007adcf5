//! Which streams of browsers and phones are told of a change, and when they end.

use std::io::{BufRead, BufReader};

use flagkeel::reqwest::Method;
use sdk_test_harness::mock::{Changes, Data, Endpoint, Fault, MockService};
use serde_json::{Value, json};

use super::caller::{Answer, Stream};
use super::front_sdk::{BROWSER, FDV2, Sdk, for_segment, hidden, visible};
use super::running::environment;
use super::{CLIENT_ID, CREDENTIALS, MOBILE_KEY, Relay, wait_until};
use crate::support::Folder;

fn plain(value: impl Into<Value>) -> Value {
    visible(value, json!({}))
}

fn service() -> MockService {
    let data = Data::new()
        .flag("limit", plain(1))
        .flag("hidden", hidden(1));
    let data = data.flag("beta", visible("no", for_segment("testers")));
    MockService::with_data(data.segment("testers", json!({})))
}

fn pings(relay: &Relay) -> Stream {
    Stream::to(relay.without_key(Method::GET, &format!("/ping/{CLIENT_ID}")))
}

#[track_caller]
fn wait_for_evaluations(relay: &Relay, count: usize) {
    let line =
        format!("flagkeel_relay_stream_evaluations_total{{environment=\"default\"}} {count}");
    wait_until(&line, || relay.has_metric(&line));
}

#[test]
fn a_change_goes_only_to_those_whose_result_it_alters() {
    let mock = service();
    let relay = Relay::of(&mock, CREDENTIALS);
    let [mut ann, mut bob] = ["ann", "bob"].map(|user| Sdk { user, ..BROWSER }.stream(&relay));
    ann.until("limit", 1);
    bob.until("limit", 1);

    mock.upsert_segment("testers", json!({"included": ["ann"]}));
    let patch =
        json!({"key": "beta", "value": "other", "variation": 1, "version": 3, "flagVersion": 1});
    assert_eq!(
        ann.until("beta", "other"),
        [json!({"event": "patch", "data": patch})]
    );
    // The flag's version rises for both.
    mock.upsert_flag(
        "limit",
        visible(1, json!({"targets": [{"values": ["ann"], "variation": 1}]})),
    );
    assert_eq!(ann.until("limit", "other").len(), 1);

    mock.upsert_flag("limit", hidden(1));
    let events = bob.until("limit", Value::Null);
    assert_eq!(
        events,
        [json!({"event": "delete", "data": {"key": "limit", "version": 5}})]
    );
    // Two flags each at the start, and then one each for two changes.
    wait_for_evaluations(&relay, 8);
}

#[test]
fn a_change_that_no_visible_flag_depends_on_costs_no_evaluation_and_no_bytes() {
    let mock = service();
    let relay = Relay::of(&mock, CREDENTIALS);
    let (mut stream, mut pings) = (BROWSER.stream(&relay), pings(&relay));
    stream.until("limit", 1);
    assert_eq!(pings.event()["event"], "ping");

    mock.upsert_flag(
        "hidden",
        visible(
            2,
            json!({"clientSide": false, "rules": for_segment("staff")["rules"]}),
        ),
    );
    mock.upsert_segment("staff", json!({"included": ["ann"]}));
    mock.delete_flag("hidden");
    relay.catch_up_with(&mock);
    // A newcomer is served only once every change before it has been.
    BROWSER.stream(&relay).until("limit", 1);
    wait_for_evaluations(&relay, 4);

    mock.upsert_flag("limit", plain(2));
    assert_eq!(stream.until("limit", 2).len(), 1);
    assert_eq!(pings.event()["event"], "ping");
    let mut relay = relay;
    relay.terminate();
    assert!(std::iter::from_fn(|| pings.block()).all(|block| block == ":"));
}

#[test]
fn before_there_are_flags_polls_get_503_and_streams_wait() {
    let mock = service();
    for endpoint in [Endpoint::Stream, Endpoint::Poll] {
        mock.fault(endpoint, Fault::status(500));
    }
    let sources = "data_system.initializers = []\ndata_system.synchronizers = ['streaming']";
    let relay = Relay::configured(&(environment(&mock.url()) + CREDENTIALS + sources));
    for sdk in [BROWSER, FDV2] {
        assert_eq!(Answer::to(sdk.request(&relay, false, "")).status, 503);
    }
    let (streams, mut pings) = ([BROWSER, FDV2].map(|it| it.stream(&relay)), pings(&relay));
    mock.heal_all();
    for mut stream in streams {
        stream.until("limit", 1);
        assert_eq!(stream.held.puts, 1);
    }
    assert_eq!(pings.event()["event"], "ping");
}

#[test]
fn a_stream_ends_with_its_credential_or_its_environment() {
    let (mock, folder) = (service(), Folder::new());
    let config = environment(&mock.url());
    let relay = Relay::in_folder(&folder, &(config.clone() + CREDENTIALS)).ready();
    let phone = Sdk {
        credential: MOBILE_KEY,
        ..FDV2
    };
    let [mut browser, mut phone] = [BROWSER, phone].map(|it| it.stream(&relay));
    let has_ended = |stream: &mut Stream| std::iter::from_fn(|| stream.block()).all(|it| it == ":");
    browser.until("limit", 1);

    folder.save("relay.toml", format!("{config}mobile_key = '{MOBILE_KEY}'"));
    relay.signal("HUP");
    assert!(has_ended(&mut browser.stream));
    mock.upsert_flag("limit", plain(2));
    phone.until("limit", 2);

    let other = config
        .replace("default", "other")
        .replace("{ env = \"FLAGKEEL_SDK_KEY\" }", "'other'");
    folder.save("relay.toml", other);
    relay.signal("HUP");
    assert!(has_ended(&mut phone.stream));
}

#[test]
fn a_reader_that_stalls_holds_up_nobody_and_skips_to_the_latest_results() {
    const CHANGES: usize = 100;
    let mock = service();
    let relay = Relay::of(&mock, CREDENTIALS);
    let stalled = relay.raw(&format!(
        "GET /eval/{CLIENT_ID}/eyJrZXkiOiJib2IifQ HTTP/1.1\r\n\r\n"
    ));
    let (mut ann, filler) = (BROWSER.stream(&relay), "x".repeat(256 << 10));
    wait_for_evaluations(&relay, 4);
    for count in 0..CHANGES {
        let targets = json!({"targets": [{"values": ["ann"], "variation": 1}]});
        let large = visible(format!("{count}{filler}"), targets);
        mock.apply(
            Changes::new()
                .flag("large", large)
                .flag("limit", plain(count)),
        );
        ann.until("limit", count);
    }
    mock.upsert_flag("limit", plain("last"));
    ann.until("limit", "last");

    let lines = BufReader::new(stalled).lines().map(Result::unwrap);
    let lines = lines.take_while(|line| !line.contains(r#""last""#));
    let events = Vec::from_iter(lines.filter(|line| line.starts_with("event")));
    assert!(events.len() < CHANGES, "{}", events.len());
    assert_eq!(events.last().unwrap(), "event: put");
}
