//! Starting the relay, and watching it.

use std::fs;
use std::net::TcpListener;

use flagkeel::reqwest::{self, Certificate, Method};
use flagkeel::sources::Streaming;
use flagkeel::{Client, Context};
use sdk_test_harness::mock::{Data, MockService};
use serde_json::json;

use super::caller::{Answer, read_to_end};
use super::reloading::take_down;
use super::running::environment;
use super::staleness::refuse_everything;
use super::{PATIENCE, Relay, client_of, service, wait_until};
use crate::support::{Folder, KEY, Run};

#[test]
fn the_example_flag_file_serves_the_readmes_program_with_any_key() {
    let mut command = Folder::new().command("relay --flags examples/flags.yaml");
    let relay = Relay::spawn(command.current_dir("..").env_remove("FLAGKEEL_SDK_KEY"));
    let flags = Client::builder("sdk-key")
        .base_url(&relay.url)
        .close_timeout(PATIENCE);
    let flags = flags.start().unwrap();
    flags.ready_blocking(PATIENCE).unwrap();
    let user = Context::builder("u-17").set("plan", "pro").build().unwrap();
    assert!(flags.variation("new-checkout", &user, false));
    flags.close_blocking().unwrap();
    assert_ne!(relay.status("events/acceptedBatches"), 0);
}

#[test]
fn the_key_picks_the_environment_and_all_must_have_flags_to_be_ready() {
    let (first, second) = (
        service(),
        MockService::with_data(Data::new().value("limit", 2)),
    );
    take_down(&second);
    let folder = Folder::new();
    folder.save("key", "\u{feff}second-key\r\n");
    let other = environment(&second.url()).replace(".default", ".other");
    let other = other.replace(r#"env = "FLAGKEEL_SDK_KEY""#, r#"file = "key""#);
    let relay = Relay::in_folder(
        &folder,
        &format!("\u{feff}{}{other}", environment(&first.url())),
    );
    relay.catch_up_with(&first);
    assert_eq!(relay.get("/ready").status, 503);

    second.heal_all();
    let relay = relay.ready();
    let as_second = |method, path| {
        relay
            .without_key(method, path)
            .header("authorization", "second-key")
    };
    let flags = Answer::to(as_second(Method::GET, "/sdk/latest-all")).json();
    assert_eq!(
        flags["flags"]["limit"],
        second.data().flag_json("limit").unwrap()
    );
    Answer::to(as_second(Method::POST, "/bulk").body("[{}]"));
    second.wait_for_events(1);
    assert_eq!(first.event_count(), 0);
}

#[test]
fn the_status_and_the_metrics_tell_all_but_keys_flags_and_contexts() {
    let mock = service();
    mock.upsert_flag("hidden-flag", json!({"variations": "undecodable"}));
    mock.upsert_segment("a", json!({"included": ["hidden-user"]}));
    let mut relay = Relay::of(&mock, "");
    let client = client_of(&relay.url, Streaming::new());
    for context in [
        json!({"targetingKey": "hidden-user"}),
        json!({"key": "hidden-user", "kind": "hidden-user!"}),
    ] {
        relay.evaluate("limit", context);
    }
    relay.post("/bulk", r#"[{"context": {"key": "hidden-user"}}]"#);
    relay.post("/bulk", "hidden-user");
    Answer::to(
        relay
            .without_key(Method::GET, "/all")
            .header("authorization", "hidden-key"),
    );
    refuse_everything(&mock);
    wait_until("a 401", || relay.status("lastError/statusCode") == 401);

    let [status, metrics] =
        ["/status", "/metrics"].map(|path| Answer::to(relay.without_key(Method::GET, path)));
    let environment = &status.json()["environments"]["default"];
    assert_eq!(
        environment["fingerprint"],
        client.status().fingerprint().unwrap()
    );
    assert!(environment["staleForMs"].is_u64());
    let expected = json!({"state": "INTERRUPTED", "flagCount": 3, "undecodableCount": 1, "streams": 1, "ofrepRequests": 2});
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&environment[name], value, "{name}");
    }
    for line in [
        r#"flagkeel_state{environment="default",state="interrupted"} 1"#,
        r#"flagkeel_relay_streams{environment="default"} 1"#,
        r#"flagkeel_relay_accepted_batches_total{environment="default"} 1"#,
        r#"flagkeel_relay_refused_batches_total{environment="default"} 1"#,
        "flagkeel_relay_unknown_keys_total 1",
    ] {
        assert!(
            metrics.text().lines().any(|it| it == line),
            "{}",
            metrics.text()
        );
    }
    relay.terminate();
    let (public, log) = (status.text() + &metrics.text(), relay.log());
    assert!(log.contains("the state is now interrupted"));
    for secret in [KEY, "hidden-key", "hidden-user"] {
        assert!(
            !public.contains(secret) && !log.contains(secret),
            "{secret}"
        );
    }
    assert!(!public.contains("hidden-flag") && !public.contains("own words"));
}

#[test]
fn it_serves_https_with_the_configured_certificate() {
    let (mock, folder) = (service(), Folder::new());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    folder
        .save("cert.pem", made.cert.pem())
        .save("key.pem", made.signing_key.serialize_pem());
    let tls = "[tls]\ncertificate = 'cert.pem'\nkey = 'key.pem'\n[limits]\nrequest_timeout = '5s'";
    let relay = Relay::in_folder(&folder, &(environment(&mock.url()) + tls));
    let silent = relay.raw("");
    let roots = [Certificate::from_der(made.cert.der()).unwrap()];
    let https = reqwest::Client::builder()
        .no_proxy()
        .tls_backend_rustls()
        .tls_certs_only(roots);
    let https = https.build().unwrap();
    assert!(relay.url.starts_with("https://"));
    wait_until("flags over HTTPS", || {
        let poll = https
            .get(format!("{}/sdk/poll", relay.url))
            .header("authorization", KEY);
        Answer::to(poll).text().contains("banner")
    });
    assert_eq!(read_to_end(silent), "");
}

#[test]
fn a_mistake_at_the_start_is_named_and_no_key_is_shown() {
    let (mock, folder) = (service(), Folder::new());
    folder
        .save("flags.yaml", "flagValues: {}")
        .save("empty.pem", "");
    let without_key =
        |arguments: &str| Run::of(folder.command(arguments).env_remove("FLAGKEEL_SDK_KEY"));
    without_key(&format!("relay --url {}", mock.url())).assert(2, "set FLAGKEEL_SDK_KEY");
    without_key("relay --flags flags.yaml --listen 0.0.0.0:0").assert(2, "loopback");
    folder
        .run("relay --flags missing.yaml --listen 127.0.0.1:0")
        .assert(2, "missing.yaml");
    folder
        .run("relay --flags flags.yaml --url http://127.0.0.1:1")
        .assert(2, "cannot be used with");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let arguments = format!(
        "relay --flags flags.yaml --listen {}",
        taken.local_addr().unwrap()
    );
    folder.run(&arguments).assert(1, "cannot listen on");

    let one = environment(&mock.url());
    let two = one.replace(".default", ".other");
    let with_own_key = two.replace(r#"{ env = "FLAGKEEL_SDK_KEY" }"#, "'other'");
    for (config, message) in [
        (String::new(), "nothing to serve"),
        (format!("[environments.a]\nsdk_key = \"{KEY}"), "line 2"),
        (one.replace("sdk_key", "# "), "has no key"),
        (
            one.replace(".default", ".'a b'"),
            "cannot name an environment",
        ),
        (format!("{one}cache = 'c'"), "`cache`"),
        (format!("{one}{two}"), "the same `sdk_key`"),
        (
            format!("{one}cache_file = 'c'\n{with_own_key}cache_file = 'c'"),
            "the same `cache_file`",
        ),
        (format!("{one}[limits]\nconnections = 0"), "line 13"),
        (
            format!("{one}[limits]\nidle_timeout = 30"),
            "such as \"30s\"",
        ),
        (
            format!("{one}[tls]\ncertificate = 'empty.pem'\nkey = 'empty.pem'"),
            "empty.pem",
        ),
    ] {
        let run = folder
            .save("relay.toml", config)
            .run("relay --config relay.toml --listen 127.0.0.1:0");
        run.assert(2, message);
        assert!(!run.err.contains(KEY));
    }
}

/// What the relay says of a file that it refuses.
#[track_caller]
fn refusal_of(config: &str) -> String {
    let folder = Folder::new();
    folder.save("relay.toml", config);
    let run = folder.run("relay --config relay.toml --listen 127.0.0.1:0");
    run.assert(2, "error: relay.toml: ");
    run.err.trim_end().replace("error: relay.toml: ", "")
}

#[test]
fn a_mistake_in_the_file_is_one_line_with_the_place_of_its_key() {
    for (line, expected) in [
        (
            "events.gzip = 'yes'",
            "line 4, column 8: events.gzip: invalid type: string, expected a boolean",
        ),
        (
            "data_system.synchronizers = [\n'polling',\n  { polling = { interval = 5 } }]",
            "line 6, column 17: data_system.synchronizers[1].polling.interval: invalid type",
        ),
        (
            "cache = 'c'",
            "line 4, column 1: cache: unknown field `cache`",
        ),
        (
            "[limits]\nconnections = 0",
            "line 5, column 1: limits.connections: invalid value",
        ),
        ("[limit]", "line 4, column 2: unknown field `limit`"),
        (
            "cache_file =\u{a0}'c'",
            "line 4, column 13: this is a no-break space",
        ),
        (
            "\u{a0} cache_file = 'c'",
            "line 4, column 1: this is a no-break space",
        ),
        (
            "cache_file = '\u{a0}'\u{200b}",
            "line 4, column 17: there is an invisible",
        ),
        (
            "cache_file = “c”",
            "line 4, column 14: this is a curly quote",
        ),
        (
            "cache_file =\u{3000}'c'",
            "line 4, column 13: this is a special kind of space",
        ),
        (
            "cache_file =\u{2009}'c'",
            "line 4, column 13: this is a special kind of space",
        ),
        ("```", "line 4, column 1: this is a fence"),
        (
            "# No more.",
            "line 1, column 15: this environment has no key",
        ),
    ] {
        let said = refusal_of(&format!("[environments.a]\noffline = true\n\n{line}\n"));
        assert!(
            said.starts_with(expected) && !said.contains(r"\n"),
            "{said}"
        );
    }
}

#[test]
fn a_setting_that_is_read_but_cannot_work_has_the_place_of_its_key() {
    let bad_url = "[environments.a.store]\nmode = 'read_only'\n[environments.a.store.redis]\nurl = 'ridis://x'";
    let cases = [
        ("events.capacity = 0", "line 4, column 8: "),
        ("poll_url = 'nowhere'", "line 4, column 1: "),
        ("http.proxy = 'htp://127.0.0.1:1'", "line 4, column 6: "),
        (
            "data_system.timers.retry_delay = '1s'\nevents.retry_delay = '0s'",
            "line 5, column 8: ",
        ),
        (
            "[tls]\nkey = 'k'\ncertificate = 'gone'",
            "line 6, column 1: ",
        ),
        (
            "[environments.b]\noffline = true\nsdk_key = 'k'",
            "line 6, column 1: ",
        ),
    ];
    let with_redis = cfg!(feature = "redis").then_some((bad_url, "line 7, column 1: "));
    for (lines, place) in cases.into_iter().chain(with_redis) {
        let said = refusal_of(&format!(
            "[environments.a]\nsdk_key = 'k'\nbase_url = 'http://127.0.0.1:1'\n{lines}\n"
        ));
        assert!(said.contains(place), "{lines} gives: {said}");
    }
}

#[test]
fn no_mistake_in_the_file_shows_a_secret() {
    const DIGITS: &str = "4815162342";
    let offline = "[environments.a]\noffline = true\nsdk_key = 'k'\n";
    let of_the_relay = [
        "listen = ?",
        "tls = ?",
        "tls = { certificate = ?, key = ? }",
        "limits = ?",
        "limits.connections = ?",
        "limits.idle_timeout = ?",
        "sdk_key = ?",
        "? = 1",
    ];
    let of_an_environment = [
        "store = ?",
        "store.redis = ?",
        "store.mode = ?",
        "big_segments.redis = ?",
        "big_segments.dynamodb = ?",
        "http = ?",
        "http.proxy = [?]",
        "http.root_certificates.file = ?",
        "base_url.env = ?",
        "data_system.synchronizers = [?]",
        "data_system.synchronizers = [{ paged.headers = ? }]",
        "? = 1",
    ];
    let configs = (of_the_relay
        .map(|line| format!("{line}\n{offline}"))
        .into_iter())
    .chain(of_an_environment.map(|line| format!("{offline}{line}")))
    .chain(["environments = ?", "environments.a = ?", "[environments.?]"].map(String::from));
    for config in configs {
        for secret in [
            "redis://:pw#@127.0.0.1:1",
            "sdk-#",
            "-----BEGIN KEY-----\n#",
        ] {
            let secret = format!("{:?}", secret.replace('#', DIGITS));
            let said = refusal_of(&config.replace('?', &secret));
            assert!(!said.contains(DIGITS), "{config} gives: {said}");
        }
    }
}

#[cfg(feature = "redis")]
#[test]
fn environments_in_one_store_need_a_prefix_each() {
    let (mock, folder) = (service(), Folder::new());
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", database.local_addr().unwrap());
    let one = environment(&mock.url()) + "store.mode = 'read_write'\n";
    let other = one.replace(".default", ".other");
    let other = other.replace(r#"{ env = "FLAGKEEL_SDK_KEY" }"#, "'other'");
    let config = format!("{one}store.redis.url = '{url}'\n{other}store.redis.url.file = 'url'\n");
    folder.save("url", url).save("relay.toml", &config);
    let run = folder.run("relay --config relay.toml --listen 127.0.0.1:0");
    run.assert(2, r#""default" and "other" have the same `store`"#);

    Relay::in_folder(&folder, &(config + "store.redis.prefix = 'other'")).ready();
}

#[test]
fn the_manuals_file_is_taken() {
    let (mock, folder) = (service(), Folder::new());
    let page = fs::read_to_string("../docs/relay.md").unwrap();
    let config = page
        .split("```toml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let on_loopback = format!("base_url = '{}'\nsdk_key", mock.url());
    let config = config
        .replace("sdk_key", &on_loopback)
        .replace("/run/secrets/", "");
    let config = config
        .replace("/var/lib/flagkeel/", "")
        .replace("PRODUCTION_SDK_KEY", "FLAGKEEL_SDK_KEY");
    let relay = Relay::in_folder(folder.save("staging-key", "other"), &config).ready();
    assert_eq!(
        relay.get("/status").json()["environments"]
            .as_object()
            .unwrap()
            .len(),
        2
    );
}
