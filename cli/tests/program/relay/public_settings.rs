//! `client_id`, `mobile_key`, `allowed_origins` and `secure_mode`, and changes to them.

use flagkeel::reqwest::Method;
use flagkeel::{Client, Context};
use sdk_test_harness::mock::Endpoint;

use super::caller::{Answer, Stream};
use super::public_caller::{flag, head_of, in_path, service, user};
use super::running::environment;
use super::{CLIENT_ID, CREDENTIALS, MOBILE_KEY, Relay, wait_until};
use crate::support::{Folder, KEY, Run};

fn hash_under(key: &str, user: &str) -> String {
    let client = Client::builder(key).offline(true).start().unwrap();
    client.secure_mode_hash(&Context::user(user).unwrap())
}

#[track_caller]
fn browser_stream(relay: &Relay, id: &str, hash: &str) -> Stream {
    let line = format!("GET /eval/{id}/{}?h={hash}", in_path(&user()));
    let mut stream = Stream::to(relay.by_page(&line));
    assert_eq!(stream.event()["event"], "put");
    stream
}

#[test]
fn a_mistake_has_the_place_of_its_key_and_shows_no_value() {
    let start = "[environments.a]\nsdk_key = 'hush-a'\nbase_url = 'http://127.0.0.1:1'\n";
    let other = "\n[environments.b]\nsdk_key = 'hush-b'\nbase_url = 'http://127.0.0.1:1'\n";
    #[rustfmt::skip]
    let cases = [
        ("clientid = 'hush'", "", 4, "clientid: unknown field `clientid`, expected one of `sdk_key`, `client_id`"),
        ("client_id = 7", "", 4, "`client_id`: invalid type: integer, expected text in quotes"),
        ("client_id = { env = 'NOT_SET' }", "", 4, "`client_id`: the variable NOT_SET is not set"),
        ("client_id = ''", "", 4, "`client_id`: expected one or more of"),
        ("mobile_key = 'hush/1'", "", 4, "`mobile_key`: expected one or more of"),
        ("client_id = 'sdk-hush'", "", 4, "`client_id`: this looks like an SDK key"),
        ("client_id = 'hush-a'", "", 4, "`client_id` is an SDK key of \"a\""),
        ("mobile_key = 'hush-b'", "", 4, "`mobile_key` is an SDK key of \"b\""),
        ("client_id = 'hush'", "accept_keys = ['hush']", 4, "`client_id` is an SDK key of \"b\""),
        ("client_id = 'hush'", "mobile_key = 'hush'", 8, "`mobile_key` is a credential of \"a\" too"),
        ("client_id = 'hush'\nmobile_key = 'hush'", "", 5, "`mobile_key` is the same as `client_id`"),
        ("secure_mode = 'hush'", "", 4, "`secure_mode`: expected true or false"),
        ("allowed_origins = []", "", 4, "`allowed_origins`: expected a list of one or more"),
        ("allowed_origins = ['hush.example']", "", 4, "`allowed_origins`: entry 1 is no origin"),
        ("allowed_origins = ['http://a', 'https://*.hush']", "", 4, "`allowed_origins`: entry 2 is no origin"),
        ("allowed_origins = ['https://a/hush']", "", 4, "`allowed_origins`: entry 1 is no origin"),
    ];
    for (ours, theirs, line, message) in cases {
        let folder = Folder::new();
        folder.save("relay.toml", [start, ours, other, theirs].concat());
        let run = folder.run("relay --config relay.toml --check-config");
        run.assert(1, &format!("line {line}, column 1: {message}"));
        assert!(!run.err.contains("hush"), "{run:?}");
    }
    let folder = Folder::new();
    let mut command = folder.command("relay --url http://127.0.0.1:1 --client-id hush");
    let run = Run::of(command.env("FLAGKEEL_SDK_KEY", "hush"));
    run.assert(2, "--client-id is the SDK key");
}

#[test]
fn credentials_come_and_go_while_the_client_and_other_streams_run_on() {
    let (mock, folder) = (service(), Folder::new());
    let plain = environment(&mock.url());
    let relay = Relay::in_folder(&folder, &plain).ready();
    let mut server = relay.stream("/all");
    assert_eq!(server.event()["event"], "put");
    mock.wait_for_streams(1);
    for (request, _) in relay.evaluations(CLIENT_ID, &user(), "") {
        let answer = head_of(request);
        assert!(matches!(answer.status, 401 | 404), "{answer:?}");
        assert!(!answer.headers.contains_key("access-control-allow-origin"));
    }

    folder.save("id", CLIENT_ID);
    let public = format!("{plain}client_id = {{ file = 'id' }}\nmobile_key = '{MOBILE_KEY}'\n");
    relay.reload(&folder, &public);
    let browser = browser_stream(&relay, CLIENT_ID, "");
    let path = format!("/meval/{}", in_path(&user()));
    let mut phone = Stream::to(relay.with_key(MOBILE_KEY, Method::GET, &path));
    assert_eq!(phone.event()["event"], "put");

    folder.save("id", "next-id");
    browser.assert_ends();
    assert_eq!(relay.ofrep_as(CLIENT_ID, "").status, 401);
    let browser = browser_stream(&relay, "next-id", "");
    relay.reload(&folder, &format!("{public}secure_mode = true"));
    browser.assert_ends();
    let browser = browser_stream(&relay, "next-id", &hash_under(KEY, "u-17"));
    let elsewhere = "secure_mode = true\nallowed_origins = ['https://other.example.com']";
    relay.reload(&folder, &format!("{public}{elsewhere}"));
    browser.assert_ends();

    mock.upsert_flag("app", flag(5, false, true));
    assert_eq!(phone.event()["data"]["value"], 5);
    relay.reload(&folder, &plain);
    phone.assert_ends();
    assert_eq!(server.event()["event"], "patch");
    mock.upsert_flag("app", flag(6, false, true));
    assert_eq!(server.event()["event"], "patch");
    assert_eq!(mock.request_count(Endpoint::Stream), 1);
}

#[test]
fn an_sdk_key_that_is_saved_as_the_client_id_never_becomes_public() {
    let (mock, folder) = (service(), Folder::new());
    let settings = "accept_keys = ['old-key']\nclient_id = { file = 'id' }";
    let config = environment(&mock.url()) + settings;
    let relay = Relay::in_folder(folder.save("id", CLIENT_ID), &config).ready();
    folder.save("id", "old-key");
    wait_until("the refusal", || {
        relay.has_metric("flagkeel_relay_config_refused 1")
    });
    assert_eq!(head_of(relay.by_page("GET /ping/old-key")).status, 404);
    assert_eq!(relay.ofrep_as(CLIENT_ID, "").status, 200);
}

#[test]
fn secure_mode_binds_every_route_with_a_context_to_a_hash_under_a_live_key() {
    let (mock, folder) = (service(), Folder::new());
    let secure = format!(
        "{}{CREDENTIALS}secure_mode = true\n",
        environment(&mock.url())
    );
    let relay = Relay::in_folder(&folder, &format!("{secure}accept_keys = ['old-key']")).ready();
    let (current, old) = (hash_under(KEY, "u-17"), hash_under("old-key", "u-17"));
    let check = |credential, query: &str, status| {
        for (request, _) in relay.evaluations(credential, &user(), query) {
            let name = format!("{request:?}");
            assert_eq!(head_of(request).status, status, "{name}");
        }
        let key = if credential == CLIENT_ID {
            "web"
        } else {
            "app"
        };
        let one_flag = relay.ofrep_as(credential, &format!("/{key}?{query}"));
        assert_eq!(one_flag.status, status);
    };
    check(CLIENT_ID, &format!("h={current}"), 200);
    check(CLIENT_ID, &format!("h={old}"), 200);
    check(MOBILE_KEY, "", 200);
    check(CLIENT_ID, "", 400);
    for wrong in [
        "",
        &current[..32],
        &hash_under(KEY, "u-18"),
        &hash_under(CLIENT_ID, "u-17"),
    ] {
        check(CLIENT_ID, &format!("h={wrong}"), 400);
    }
    let refusal = Answer::to(relay.evaluations(CLIENT_ID, &user(), "").remove(0).0);
    assert!(!refusal.text().contains(&current));

    let [mut kept, ended] = [&current, &old].map(|hash| browser_stream(&relay, CLIENT_ID, hash));
    let has = |name: &str, value: usize| {
        relay.has_metric(&format!(
            r#"flagkeel_relay_{name}{{environment="default"}} {value}"#
        ))
    };
    assert!(has(
        "accepted_key_requests_total",
        relay.evaluations(CLIENT_ID, &user(), "").len() + 2
    ));
    wait_until("the streams' counts", || {
        has("streams", 2) && has("public_streams", 2) && has("accepted_key_streams", 1)
    });
    relay.reload(&folder, &secure);
    ended.assert_ends();
    check(CLIENT_ID, &format!("h={old}"), 400);
    mock.upsert_flag("web", flag(5, true, false));
    assert_eq!(kept.event()["data"]["value"], 5);
}
