//! What `start` refuses, and what it keeps to itself.

use std::time::Duration;

use flagkeel::retry::{Action, Filter, PageReduction, RetryPolicy};
use flagkeel::sources::{AnySource, Fdv1Polling, Paged, Pagination, Polling, Streaming};
use flagkeel::{Client, ClientBuilder, DataSystem, Events, HttpSettings, Timers};
use sdk_test_harness::mock::{Endpoint, Fault};
use tokio::runtime::Builder;

use super::{error_with, only, paged, service};
use crate::support::KEY;

const URL: &str = "http://127.0.0.1:1";
const SECRET: &str = "hunter2";

#[track_caller]
fn assert_no_secret(text: &str) {
    assert!(!text.contains(KEY) && !text.contains(SECRET), "{text}");
}

/// The client gets a runtime that never runs, so even one that wrongly starts sends nothing.
#[track_caller]
fn assert_refused(client: ClientBuilder, parts: &[&str]) {
    assert_no_secret(&format!("{client:?}"));
    let idle = Builder::new_current_thread().build().unwrap();
    let error = client.runtime(idle.handle().clone()).start().unwrap_err();
    assert_no_secret(&format!("{error} {error:?}"));
    for part in parts {
        assert!(
            error.to_string().contains(part),
            "{part:?} is not in: {error}"
        );
    }
}

fn client() -> ClientBuilder {
    Client::builder(KEY).base_url(URL)
}

fn with(source: impl Into<AnySource>) -> ClientBuilder {
    client().data_system(DataSystem::custom().synchronizer(source))
}

fn filtering(filter: Filter) -> RetryPolicy {
    RetryPolicy::new().filter(filter)
}

fn reducing() -> RetryPolicy {
    filtering(Filter::new(Action::ReducePageSize).status([502]))
}

#[test]
fn a_bad_key() {
    assert_refused(
        Client::builder(" \n").base_url(URL),
        &["key is empty", "server-side key"],
    );
    for key in [format!("{KEY}\n{KEY}"), format!("“{KEY}”")] {
        assert_refused(
            Client::builder(key).base_url(URL),
            &["SDK key", "copy it again"],
        );
    }
}

#[test]
fn a_bad_url() {
    for (url, fix) in [
        ("", "write it like"),
        ("127.0.0.1:1", "write it like"),
        ("localhost:1", "start with http://"),
        ("http://me:hunter2@127.0.0.1:1", "remove them"),
        ("http://127.0.0.1:1?token=hunter2", "remove all from"),
    ] {
        assert_refused(client().base_url(url), &["`base_url`", fix]);
        assert_refused(client().stream_url(url), &["`stream_url`", fix]);
        assert_refused(
            client().events_url(url).events(Events::off()),
            &["`events_url`", fix],
        );
        assert_refused(
            with(Polling::new().base_url(url)),
            &["synchronizer 1 (polling)", fix],
        );
    }
}

#[test]
fn one_url_set_and_another_left_at_its_default() {
    let bare = || Client::builder(KEY);
    let own = |source: AnySource| bare().data_system(DataSystem::custom().synchronizer(source));
    assert_refused(
        bare().stream_url(URL),
        &["`poll_url`", "`events_url`", "`base_url`"],
    );
    assert_refused(
        bare().events(Events::new().base_url(URL)),
        &["streaming (`stream_url`)"],
    );
    assert_refused(
        own(Streaming::new().base_url(URL).into()),
        &["events (`events_url`)"],
    );
    assert_refused(
        own(Paged::new(URL, Pagination::offset("o")).into()),
        &["`events_url`"],
    );
    let fallback = DataSystem::custom()
        .synchronizer(Streaming::new())
        .fdv1_fallback(Fdv1Polling::new());
    assert_refused(
        bare().stream_url(URL).events_url(URL).data_system(fallback),
        &["fdv1-polling"],
    );
}

#[test]
fn bad_http_settings() {
    let http = HttpSettings::new;
    for (settings, parts) in [
        (
            http().proxy("me:hunter2@127.0.0.1:1"),
            ["`proxy`", "start with http://"],
        ),
        (
            http().proxy("http://me:p@hunter2#1@127.0.0.1:1"),
            ["`proxy`", "%23"],
        ),
        (
            http().root_certificates("/etc/hunter2.pem"),
            ["`root_certificates`", "contents of a PEM"],
        ),
        (
            http().connect_timeout(Duration::ZERO),
            ["`connect_timeout`", "1ms or more"],
        ),
        (
            http().max_transfer_size(0),
            ["`max_transfer_size`", "number of bytes"],
        ),
    ] {
        assert_refused(client().http(settings), &parts);
    }
    assert_refused(
        client().wrapper("kit\r\nx: 1", ""),
        &["`wrapper`", "control characters"],
    );
}

#[test]
fn bad_timers_and_filters() {
    let timers = DataSystem::default().timers(Timers::new().park_delay(Duration::ZERO));
    assert_refused(
        client().data_system(timers),
        &["`park_delay`", "1ms or more"],
    );
    assert_refused(
        with(Streaming::new().retry_delay(Duration::ZERO)),
        &["(streaming)", "`retry_delay`"],
    );
    for (policy, parts) in [
        (
            filtering(Filter::new(Action::Park)),
            ["no condition", "`status`"],
        ),
        (
            filtering(Filter::new(Action::Park).status([200])),
            ["`status` 200", "300 to 999"],
        ),
        (reducing(), ["has no pages", "`Paged`"]),
    ] {
        assert_refused(
            with(Polling::new().retry(policy.clone())),
            &[&["(polling)"], &parts[..]].concat(),
        );
        assert_refused(
            client().data_system(DataSystem::default().retry(policy)),
            &parts,
        );
    }
}

#[cfg(feature = "expressions")]
#[test]
fn a_bad_expression() {
    let policy = |text| RetryPolicy::new().backoff(flagkeel::retry::Backoff::expression(text));
    assert_refused(
        with(Streaming::new().retry(policy("1 +"))),
        &["(streaming)", "1 +", "syntax error"],
    );
    assert_refused(
        client().events(Events::new().retry(policy("attempts"))),
        &["events", "`attempts`", "attempt_count"],
    );
    for (text, named) in [
        (
            "5 if status_code == 429 and 'a' in body_text | lowr",
            "`lowr`",
        ),
        ("5 if attempt_count is not evn", "`evn`"),
        ("config.wiat", "`config.wiat`"),
        ("config['wiat'] * 2", "`config.wiat`"),
        ("config.tiers.glod", "`config.tiers.glod`"),
    ] {
        let tiers = serde_json::json!({"gold": 1});
        let policy = policy(text).config("wait", 5).config("tiers", tiers);
        assert_refused(with(Streaming::new().retry(policy)), &[named]);
    }
    let filter = toml::from_str(r#"filters = [{ action = "park", when = "body_text | lowr" }]"#);
    assert_refused(with(Streaming::new().retry(filter.unwrap())), &["`lowr`"]);
}

#[test]
fn bad_paging() {
    let bare = |pagination| {
        Paged::new(format!("{URL}?token={SECRET}"), pagination).header("X-Token", SECRET)
    };
    let sized = || bare(Pagination::offset("offset")).page_size_parameter("limit");
    let shrinking = |reduction| sized().retry(reducing()).reduction(reduction);
    let settings = PageReduction::new;
    let numbered = bare(Pagination::page_number("page", 1)).page_size_parameter("limit");
    for (source, parts) in [
        (
            numbered.retry(reducing()).reduction(settings()),
            ["skip records", "cursor or offset"],
        ),
        (
            bare(Pagination::offset("o"))
                .retry(reducing())
                .reduction(settings()),
            ["`page_size_parameter`", "name the"],
        ),
        (
            sized().page_size(5).page_size_parameter(""),
            ["`page_size_parameter`", "name the"],
        ),
        (
            sized().retry(reducing()),
            ["`ReducePageSize`", "add `reduction`"],
        ),
        (
            sized().reduction(settings()),
            ["never be used", "add a filter"],
        ),
        (
            shrinking(settings().factor(1.0)),
            ["`factor` is 1", "above 1"],
        ),
        (
            shrinking(settings().factor(f64::NAN)),
            ["`factor`", "above 1"],
        ),
        (
            shrinking(settings().min_page_size(0)),
            ["`min_page_size` is 0", "between 1 and"],
        ),
        (
            shrinking(settings().min_page_size(101)),
            ["`min_page_size`", "(100)"],
        ),
        (
            shrinking(settings().max_attempts(0)),
            ["`max_attempts`", "1 or more"],
        ),
        (sized().page_size(0), ["`page_size` is 0", "1 or more"]),
        (sized().records("items"), ["`records`", "slash"]),
        (
            bare(Pagination::cursor("after", "next")),
            ["`next`", "slash"],
        ),
        (bare(Pagination::offset("")), ["`parameter`", "name the"]),
        (
            sized().header("X-Other", format!("{SECRET}\n{SECRET}")),
            ["X-Other", "line break"],
        ),
        (
            sized().header(format!("Authorization: Bearer {SECRET}"), ""),
            ["the header", "space or colon"],
        ),
        (
            sized().segments_url("segments"),
            ["`segments_url`", "write it like"],
        ),
    ] {
        assert_refused(
            with(source),
            &[&["synchronizer 1 (paged)"], &parts[..]].concat(),
        );
    }
}

#[test]
fn bad_event_settings() {
    for (events, parts) in [
        (
            Events::new().capacity(0),
            ["events: `capacity`", "`Events::off`"],
        ),
        (
            Events::new().flush_interval(Duration::ZERO),
            ["events: `flush_interval`", "1ms or more"],
        ),
        (
            Events::new().private_attributes(["/a//b"]),
            ["/a//b", "no part empty"],
        ),
    ] {
        assert_refused(client().events(events), &parts);
    }
}

#[test]
fn a_running_client_shows_no_secret_even_if_the_service_echoes_it() {
    let mock = service();
    let echo = Fault::status(401)
        .header("X-Echo", KEY)
        .body(format!("bad key {KEY}"));
    for (fault, message) in [
        (echo, "HTTP 401"),
        (Fault::reset(), "error sending request"),
    ] {
        mock.fault(Endpoint::SegmentPages, fault);
        let source = paged(&mock, Pagination::offset("offset"))
            .segments_url(format!("{}/segments?token={SECRET}", mock.url()))
            .header("X-Token", SECRET);
        let client = only(&mock, source).events(Events::new()).start().unwrap();
        let error = error_with(&client, message);
        let status = client.status();
        let json = serde_json::to_string(&status).unwrap();
        assert_no_secret(&format!("{client:?} {status} {status:?} {json} {error:?}"));
    }
}

#[test]
fn a_url_where_a_path_should_be_is_refused_and_not_quoted() {
    let url = format!("redis://:{SECRET}@host/flags.json");
    let files = DataSystem::custom().synchronizer(flagkeel::sources::Files::new(&url));
    for client in [
        client().cache_file(&url),
        client().overrides_file(&url),
        client().data_system(files),
    ] {
        let idle = Builder::new_current_thread().build().unwrap();
        let error = client.runtime(idle.handle().clone()).start().unwrap_err();
        assert!(error.to_string().contains("is a URL"), "{error}");
        assert_no_secret(&format!("{error} {error:?}"));
    }
}
