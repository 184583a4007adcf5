//! What a public credential opens, and what a page may read.

use flagkeel::reqwest::Method;
use sdk_test_harness::mock::{Endpoint, Fault};
use serde_json::{Value, json};

use super::caller::{Answer, Stream};
use super::public_caller::{OFREP, PAGE, flag, head_of, in_path, service, user};
use super::{CLIENT_ID, CREDENTIALS, MOBILE_KEY, Relay};
use crate::support::{Folder, KEY};

const ALLOW_ORIGIN: &str = "access-control-allow-origin";
const SERVER_ROUTES: [&str; 10] = [
    "GET /sdk/stream",
    "GET /sdk/poll",
    "GET /all",
    "GET /sdk/latest-all",
    "GET /changes",
    "GET /sdk/flags",
    "GET /sdk/flags/secret",
    "GET /sdk/segments/staff",
    "POST /bulk",
    "POST /diagnostic",
];

fn without_key() -> (Relay, Folder) {
    let folder = Folder::new();
    let flags = json!({"flags": {"web": flag(1, true, false)}, "flagValues": {"secret": 3}});
    folder.save("flags.json", flags.to_string());
    let mut command = folder.command("relay --flags flags.json --client-id page-id");
    (Relay::spawn(command.env_remove("FLAGKEEL_SDK_KEY")), folder)
}

fn keys_in(answer: &Answer) -> Value {
    let flags = answer.json()["flags"].take();
    let keys = flags.as_array().unwrap().iter().map(|it| it["key"].clone());
    keys.collect()
}

#[test]
fn a_public_credential_opens_no_server_side_route_even_where_any_key_does() {
    let mock = service();
    let (keyed, (open, _folder)) = (Relay::of(&mock, CREDENTIALS), without_key());
    for (relay, credential) in [
        (&keyed, CLIENT_ID),
        (&keyed, MOBILE_KEY),
        (&open, CLIENT_ID),
    ] {
        for line in SERVER_ROUTES {
            for (name, scheme) in [
                ("authorization", ""),
                ("authorization", "Bearer "),
                ("x-api-key", ""),
            ] {
                let request = relay
                    .by_page(line)
                    .header(name, format!("{scheme}{credential}"));
                assert_eq!(head_of(request).status, 401, "{line} with {name}");
            }
        }
    }
    assert_eq!(keys_in(&open.ofrep_as(CLIENT_ID, "")), json!(["web"]));
    assert_eq!(keys_in(&open.ofrep_as("", "?auth=page-id")), json!(["web"]));
    for (request, _) in keyed.evaluations(KEY, &user(), "") {
        let (client, request) = request.build_split();
        let request = request.unwrap();
        if request.url().path() != OFREP {
            let answer = head_of(flagkeel::reqwest::RequestBuilder::from_parts(
                client, request,
            ));
            assert!(matches!(answer.status, 401 | 404), "{answer:?}");
        }
    }
    let as_phone = keyed.with_key(CLIENT_ID, Method::GET, "/mping");
    assert_eq!(head_of(as_phone).status, 401);
    assert_eq!(head_of(keyed.by_page("GET /ping/mob-phone")).status, 404);
}

#[test]
fn a_page_reads_nothing_server_side_from_a_relay_with_no_key() {
    let (relay, _folder) = without_key();
    for line in SERVER_ROUTES
        .into_iter()
        .chain(["GET /status", "GET /metrics", "OPTIONS /all"])
    {
        let answer = head_of(relay.by_page(line));
        assert!(!answer.headers.contains_key(ALLOW_ORIGIN), "{line}");
    }
    let answer = relay.ofrep_as("any-key", "");
    assert_eq!(keys_in(&answer), json!(["secret", "web"]));
    assert!(!answer.headers.contains_key(ALLOW_ORIGIN));

    let as_host = |host| head_of(relay.by_page("GET /sdk/poll").header("host", host)).status;
    for host in [
        "localhost:8030",
        "[::1]:8030",
        "127.0.0.1",
        "host.docker.internal",
        "relay",
    ] {
        assert_eq!(as_host(host), 200, "{host}");
    }
    for host in [
        "site.example:8030",
        "localhost.example",
        "127.0.0.1.example",
        "site.example.",
    ] {
        assert_eq!(as_host(host), 403, "{host}");
    }
}

#[test]
fn the_status_and_the_metrics_need_a_key_through_a_proxy_once_the_public_is_served() {
    let mock = service();
    let (private, public) = (Relay::of(&mock, ""), Relay::of(&mock, CREDENTIALS));
    let proxied = |relay: &Relay, key, path| {
        let request = relay.with_key(key, Method::GET, path);
        head_of(request.header("x-forwarded-for", "192.0.2.1")).status
    };
    for path in ["/status", "/metrics"] {
        assert_eq!(head_of(public.without_key(Method::GET, path)).status, 200);
        assert_eq!(proxied(&private, "", path), 200);
        assert_eq!(
            ["", CLIENT_ID, KEY].map(|key| proxied(&public, key, path)),
            [403, 403, 200]
        );
    }
    assert_eq!(proxied(&public, "", "/ready"), 200);
}

#[test]
fn pages_read_answers_and_errors_unless_their_origin_is_not_listed() {
    let mock = service();
    let listing = |origin| {
        Relay::of(
            &mock,
            &format!("{CREDENTIALS}allowed_origins = ['http://a', '{origin}']"),
        )
    };
    let (listed, unlisted) = (
        listing("HTTPS://App.example.com:443/"),
        listing("https://app.example.co"),
    );
    for relay in [&Relay::of(&mock, CREDENTIALS), &listed] {
        for (request, _) in relay.evaluations(CLIENT_ID, &user(), "") {
            let answer = head_of(request);
            assert_eq!((answer.status, answer.header(ALLOW_ORIGIN)), (200, PAGE));
            assert!(
                answer
                    .header("access-control-expose-headers")
                    .contains("Date, ETag")
            );
            let mut varies = answer.headers.get_all("vary").iter();
            assert!(varies.any(|it| it == "Origin, Authorization"));
        }
        for (line, status) in [
            ("GET /sdk/evalx/page-id/contexts/e30", 400),
            ("GET /sdk/goals/other-id", 404),
            ("GET /sdk/poll/eval/e30?auth=other-id", 401),
            ("POST /ofrep/v1/evaluate/flags", 401),
            ("GET /events/bulk/page-id", 405),
        ] {
            let answer = head_of(relay.by_page(line));
            assert_eq!(
                (answer.status, answer.header(ALLOW_ORIGIN)),
                (status, PAGE),
                "{line}"
            );
        }
        for (path, method) in [
            ("/eval/page-id", "REPORT"),
            ("/sdk/poll/eval", "POST"),
            (OFREP, "POST"),
        ] {
            let request = relay.by_page(&format!("OPTIONS {path}"));
            let answer = head_of(request.header(
                "access-control-request-headers",
                "authorization,if-none-match",
            ));
            assert_eq!((answer.status, answer.header(ALLOW_ORIGIN)), (204, PAGE));
            assert!(
                answer
                    .header("access-control-allow-methods")
                    .contains(method)
            );
            assert_eq!(
                answer.header("access-control-allow-headers"),
                "authorization,if-none-match"
            );
        }
        assert!(!relay.ofrep_as(KEY, "").headers.contains_key(ALLOW_ORIGIN));
    }
    for (request, _) in unlisted.evaluations(CLIENT_ID, &user(), "") {
        let answer = head_of(request);
        assert_eq!(
            (answer.status, answer.headers.get(ALLOW_ORIGIN)),
            (403, None)
        );
    }
    let preflight = head_of(unlisted.by_page("OPTIONS /eval/page-id"));
    assert!(!preflight.headers.contains_key(ALLOW_ORIGIN));
    assert_eq!(unlisted.ofrep_as(MOBILE_KEY, "").status, 200);
}

#[test]
fn a_context_in_a_path_may_be_padded_or_in_the_old_form() {
    let mock = service();
    let relay = Relay::of(&mock, CREDENTIALS);
    let context = in_path(&json!({"key": "u"}));
    for padding in ["", "=", "%3D"] {
        let answer = Answer::to(relay.by_page(&format!(
            "GET /sdk/evalx/{CLIENT_ID}/users/{context}{padding}"
        )));
        assert_eq!(answer.json()["web"]["value"], 1);
    }
}

#[test]
fn a_context_may_have_half_an_emoji() {
    let mock = service();
    let relay = Relay::of(&mock, CREDENTIALS);
    let context = r#"{"kind": "user", "key": "u", "targetingKey": "u", "name": "Zoe \ud83d"}"#;
    let poll = Answer::to(
        relay
            .by_page("REPORT /sdk/evalx/page-id/context")
            .body(context),
    );
    assert_eq!(poll.json()["web"]["value"], 1);
    for key in [CLIENT_ID, KEY] {
        let request = relay.with_key(key, Method::POST, &format!("{OFREP}/web"));
        let answer = Answer::to(request.body(format!(r#"{{"context": {context}}}"#)));
        assert_eq!(answer.json()["value"], 1);
    }
}

#[test]
fn goals_come_from_upstream_once_and_without_the_sdk_key() {
    let (mock, goals) = (service(), r#"[{"key":"buy","kind":"click"}]"#);
    let goals_of = |relay: &Relay| Answer::to(relay.by_page("GET /sdk/goals/page-id")).text();
    mock.fault(Endpoint::Other, Fault::status(200).body(goals));
    let relay = Relay::of(&mock, CREDENTIALS);
    assert_eq!([goals_of(&relay), goals_of(&relay)], [goals; 2]);
    let [request] = &mock.requests(Endpoint::Other)[..] else {
        panic!("upstream was not asked once");
    };
    assert_eq!(
        (&*request.path, request.header("authorization")),
        ("/sdk/goals/page-id", None)
    );

    mock.heal_all();
    mock.fault(Endpoint::Other, Fault::status(500));
    assert_eq!(goals_of(&Relay::of(&mock, CREDENTIALS)), "[]");
    assert_eq!(goals_of(&without_key().0), "[]");
}

#[test]
fn ofrep_shows_each_credential_its_own_flags_and_records_nothing() {
    let mock = service();
    let mut relay = Relay::of(&mock, CREDENTIALS);
    for (credential, visible, hidden) in [(CLIENT_ID, "web", "app"), (MOBILE_KEY, "app", "web")] {
        let all = relay.ofrep_as(credential, "");
        assert_eq!(keys_in(&all), json!([visible]));
        let one = relay.ofrep_as(credential, &format!("/{visible}"));
        assert_eq!(one.json(), all.json()["flags"][0]);
        let [mut hidden, mut missing] = [hidden, "nix"].map(|key| {
            let answer = relay.ofrep_as(credential, &format!("/{key}"));
            (
                answer.status,
                answer.text().replace(key, ""),
                answer.headers,
            )
        });
        hidden.2.remove("date");
        missing.2.remove("date");
        assert_eq!((hidden.0, &hidden), (404, &missing));
    }
    relay.terminate();
    assert_eq!(mock.events_of_kind("summary"), [] as [Value; 0]);
}

#[test]
fn ofrep_names_a_stream_that_says_when_to_ask_again() {
    let mock = service();
    let relay = Relay::of(&mock, CREDENTIALS);
    let first = relay.ofrep_as(CLIENT_ID, "");
    let again = || {
        let request = relay.with_key(CLIENT_ID, Method::POST, OFREP);
        let request = request.header("if-none-match", first.header("etag"));
        Answer::to(request.body(r#"{"context": {"targetingKey": "u-17"}}"#))
    };
    let named = first.json()["eventStreams"][0].take();
    assert_eq!(named["type"], "sse");
    let uri = named["endpoint"]["requestUri"].as_str().unwrap();
    let mut stream = Stream::to(relay.by_page(&format!("GET {uri}")));
    let notice = json!({"event": "message", "data": {"type": "refetchEvaluation"}});
    assert_eq!(stream.event(), notice);
    assert_eq!(again().status, 304);
    mock.upsert_flag("web", flag(5, true, false));
    assert_eq!(stream.event(), notice);
    assert_eq!(again().json()["flags"][0]["value"], 5);
}
