//! The SDKs for browsers, in Chromium and from another origin, and React Native's.

use sdk_test_harness::mock::{Changes, Data, MockService};
use serde_json::{Value, json};

use super::host::{FrontEnd, Host, Kind};
use super::process::{Language, RealClient};
use crate::relay::{CLIENT_ID, MOBILE_KEY, Relay, wait_until};

const fn kind(sdk: &'static str, fdv2: bool, report: bool) -> Kind {
    Kind { sdk, fdv2, report }
}

/// Each, with the start of the request by which it hears of changes.
const KINDS: [(Kind, &str); 9] = [
    (kind("js-3", false, false), "GET /eval/"),
    (kind("js-3", false, true), "GET /ping/"),
    (kind("js-4", false, false), "GET /eval/"),
    (kind("js-4", false, true), "GET /ping/"),
    (kind("js-4", true, false), "GET /sdk/stream/eval/"),
    (kind("ofrep", false, false), "text/event-stream"),
    (kind("react-native", false, false), "GET /meval/"),
    (kind("react-native", false, true), "REPORT /meval"),
    (kind("react-native", true, false), "GET /sdk/stream/eval/"),
];

/// A flag that gives 2 to the segment `beta`, and 1 to others.
fn flag(for_browsers: bool, for_phones: bool) -> Value {
    json!({
        "on": true, "variations": [1, 2], "fallthrough": {"variation": 0}, "salt": "",
        "rules": [{"variation": 1, "clauses": [{"op": "segmentMatch", "values": ["beta"]}]}],
        "clientSideAvailability": {"usingEnvironmentId": for_browsers, "usingMobileKey": for_phones},
    })
}

fn beta(keys: &[&str]) -> Value {
    json!({"included": keys})
}

fn service() -> MockService {
    let mut steady = flag(true, true);
    steady["rules"] = json!([]);
    let data = Data::new()
        .flag("for-beta", flag(true, true))
        .flag("for-browsers", flag(true, false))
        .flag("for-phones", flag(false, true))
        .flag("for-servers", flag(false, false))
        .flag("steady", steady);
    MockService::with_data(data.segment("beta", beta(&[])))
}

/// It allows the host's first origin.
fn relay(mock: &MockService, host: &Host, more: &str) -> Relay {
    let origin = &host.origins[0];
    let settings = format!(
        "client_id = '{CLIENT_ID}'
        mobile_key = '{MOBILE_KEY}'
        allowed_origins = ['{origin}']
        {more}"
    );
    Relay::of(mock, &settings)
}

fn open<'a>(
    host: &'a Host,
    origin: &str,
    relay: &Relay,
    user: &Value,
    is_wanted: fn(Kind) -> bool,
) -> Vec<FrontEnd<'a>> {
    let kinds = KINDS.iter().filter(|(kind, _)| is_wanted(*kind));
    Vec::from_iter(kinds.map(|(kind, _)| host.open(*kind, origin, relay, user)))
}

/// Every kind for the user `u-17`, once all have their flags and their streams.
#[track_caller]
fn start<'a>(host: &'a Host, relay: &Relay) -> Vec<FrontEnd<'a>> {
    let user = json!({"key": "u-17"});
    let all = open(host, &host.origins[0], relay, &user, |_| true);
    for (it, (_, stream)) in all.iter().zip(KINDS) {
        assert_eq!(it.ask("started", ()), true, "{}", it.name);
        wait_until(&format!("{} to ask for {stream}", it.name), || {
            it.balancer.was_asked(stream)
        });
        it.wait_for("for-beta", 1);
    }
    all
}

#[track_caller]
fn wait_for_all(all: &[FrontEnd<'_>], value: i64) {
    all.iter().for_each(|it| it.wait_for("for-beta", value));
}

/// The flag that only its own credential opens.
fn own_flag(it: &FrontEnd<'_>) -> &'static str {
    if it.kind.is_phone() {
        "for-phones"
    } else {
        "for-browsers"
    }
}

#[test]
#[ignore = "run .ci/real-clients"]
fn they_hear_of_a_segment_identify_and_survive_a_restart() {
    let (mock, host) = (service(), Host::start());
    let first = relay(&mock, &host, "");
    let all = start(&host, &first);
    for it in &all {
        let keys = json!(["for-beta", own_flag(it), "steady"]);
        assert_eq!(it.ask("keys", ()), keys, "{}", it.name);
        let has_reported = it.balancer.was_asked("REPORT /");
        assert_eq!(has_reported, it.kind.report, "{}", it.name);
        it.ask("changes", ());
    }

    mock.upsert_segment("beta", beta(&["u-17"]));
    for it in &all {
        it.wait_for("for-beta", 2);
        it.wait_for(own_flag(it), 2);
        let mut heard = Vec::new();
        wait_until(&format!("the listener of {}", it.name), || {
            heard.extend(serde_json::from_value::<Vec<String>>(it.ask("changes", ())).unwrap());
            heard.len() >= 2
        });
        heard.sort();
        assert_eq!(heard, ["for-beta", own_flag(it)], "{}", it.name);
    }

    for it in &all {
        let user = json!({"key": "zoë/ü?~>"});
        assert_eq!(it.ask("identify", user), true, "{}", it.name);
    }
    wait_for_all(&all, 1);
    mock.upsert_segment("beta", beta(&["u-17", "zoë/ü?~>"]));
    wait_for_all(&all, 2);

    all.iter().for_each(|it| it.balancer.send_to(None));
    drop(first);
    mock.upsert_segment("beta", beta(&["u-17"]));
    let second = relay(&mock, &host, "");
    for it in &all {
        assert_eq!(it.ask("number", "for-beta"), 2, "{}", it.name);
        it.balancer.send_to(Some(&second));
    }
    wait_for_all(&all, 1);
    // The new relay numbers its patches afresh.
    mock.upsert_segment("beta", beta(&["zoë/ü?~>"]));
    wait_for_all(&all, 2);

    let hidden = Changes::new().flag("for-beta", flag(false, false));
    mock.apply(hidden.delete_flag("steady"));
    for it in &all {
        it.wait_for("for-beta", -1);
        it.wait_for("steady", -1);
        assert_eq!(it.balancer.count("for-servers"), 0, "{}", it.name);
    }
    mock.upsert_flag("for-beta", flag(true, true));
    wait_for_all(&all, 2);
}

#[test]
#[ignore = "run .ci/real-clients"]
fn their_events_arrive_once_under_their_own_credential() {
    let (mock, host) = (service(), Host::start());
    let mut relay = relay(&mock, &host, "");
    let user = json!({"key": "u-17"});
    let all = open(&host, &host.origins[0], &relay, &user, |it| !it.is_ofrep());
    for it in &all {
        assert_eq!(it.ask("started", ()), true, "{}", it.name);
        it.ask("track", &*it.name);
    }
    // The path and the credential of each copy that the service has.
    let copies = |is_wanted: &dyn Fn(&Value) -> bool| {
        let mut copies = Vec::new();
        for request in mock.all_requests() {
            let body = request.json();
            let events = body.as_array().cloned().unwrap_or_else(|| vec![body]);
            let credential = request.header("authorization").map(str::to_owned);
            let count = events.iter().filter(|event| is_wanted(event)).count();
            copies.extend(vec![(request.path.clone(), credential); count]);
        }
        copies
    };
    // Each SDK sends one of these when it starts.
    let kinds = ["diagnostic-init", "diagnostic-combined"];
    let is_diagnostic = |event: &Value| kinds.iter().any(|kind| event["kind"] == *kind);
    wait_until("every event", || {
        copies(&|event| event["kind"] == "custom").len() >= all.len()
            && copies(&is_diagnostic).len() >= all.len()
    });
    relay.terminate();

    let route = |it: &FrontEnd<'_>, for_phones: &str, for_browsers: &str| {
        if it.kind.is_phone() {
            (for_phones.to_owned(), Some(MOBILE_KEY.to_owned()))
        } else {
            (format!("{for_browsers}/{CLIENT_ID}"), None)
        }
    };
    for it in &all {
        let own = copies(&|event| event["key"] == it.name);
        assert_eq!(own, [route(it, "/mobile", "/events/bulk")], "{}", it.name);
    }
    let diagnostic = |it| route(it, "/mobile/events/diagnostic", "/events/diagnostic");
    let (mut wanted, mut arrived) = (
        Vec::from_iter(all.iter().map(diagnostic)),
        copies(&is_diagnostic),
    );
    wanted.sort();
    arrived.sort();
    assert_eq!(arrived, wanted);
}

/// Waits until each has been refused, and checks that no flag was sent to it.
#[track_caller]
fn assert_no_flags(all: &[FrontEnd<'_>], is_refused: fn(&FrontEnd<'_>) -> bool) {
    for it in all {
        wait_until(&format!("{} to be refused", it.name), || is_refused(it));
    }
    for it in all {
        assert_eq!(it.ask("number", "for-beta"), -1, "{}", it.name);
        assert_eq!(it.balancer.count("for-beta"), 0, "{}", it.name);
    }
}

#[test]
#[ignore = "run .ci/real-clients"]
fn a_page_from_an_origin_that_is_not_allowed_gets_no_flags() {
    let (mock, host) = (service(), Host::start());
    let relay = relay(&mock, &host, "");
    let user = json!({"key": "u-17"});
    let pages = open(&host, &host.origins[1], &relay, &user, |it| !it.is_phone());
    // Every route with flags has this in its path.
    assert_no_flags(&pages, |it| {
        it.ask("failed", ()).to_string().contains("/eval")
    });
}

#[test]
#[ignore = "run .ci/real-clients"]
fn secure_mode_serves_a_page_only_the_user_whom_a_server_has_signed() {
    let (mock, host) = (service(), Host::start());
    let relay = relay(&mock, &host, "secure_mode = true");
    let mut server = RealClient::spawn(Language::Node);
    server.connect("fdv1-stream", &relay.url, false);
    server.wait_for_flags();
    let user = |key: &str, signed: &str| json!({"key": key, "hash": server.ask("hash", signed)});
    let open = |user: &Value, is_wanted| open(&host, &host.origins[0], &relay, user, is_wanted);

    let unsigned = open(&user("u-17", "u-18"), |it| !it.is_phone());
    assert_no_flags(&unsigned, |it| it.balancer.count("HTTP/1.1 400") > 0);

    let mut all = open(&user("u-17", "u-17"), |it| !it.is_phone());
    // Secure mode does not bind a mobile key.
    all.extend(open(&json!({"key": "u-17"}), Kind::is_phone));
    wait_for_all(&all, 1);
    mock.upsert_segment("beta", beta(&["u-17"]));
    wait_for_all(&all, 2);
    for it in &all {
        assert_eq!(
            it.ask("identify", user("u-18", "u-18")),
            true,
            "{}",
            it.name
        );
    }
    wait_for_all(&all, 1);
    mock.upsert_segment("beta", beta(&["u-18"]));
    wait_for_all(&all, 2);
}
