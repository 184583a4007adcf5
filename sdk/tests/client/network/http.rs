//! Proxies, gzip, redirects and timeouts.

use std::process::Stdio;
use std::{env, io};

use flagkeel::sources::{Pagination, Polling, SourceErrorKind, Streaming};
use flagkeel::{Client, DataSystem, Events, HttpSettings};
use http::{HeaderMap, Method};
use sdk_test_harness::mock::{Endpoint, Fault};
use sdk_test_harness::proxy::Proxy;
use serde_json::Value;

use super::{INSTANT, error_with, only, paged, quick, service};
use crate::child::{Process, command_for, current_test, is_child, rerun};
use crate::support::{KEY, builder, number, ready, user, wait_until};

/// Runs with no `NO_PROXY`, which often lists loopback.
#[test]
fn a_proxy_carries_flags_and_events_and_its_password_stays_secret() {
    if !is_child() {
        return rerun(&[]);
    }
    let (mock, proxy) = (service(), Proxy::start_with_password("me", "p@ss/word"));
    let through = |password| {
        let url = format!("http://me:{password}@{}", proxy.address());
        only(&mock, Polling::new()).http(HttpSettings::new().proxy(url))
    };
    let refused = through("wrong-password").start().unwrap();
    error_with(
        &refused,
        "HTTP 407 Proxy Authentication Required (check the proxy's",
    );
    assert!(!format!("{refused:?} {:?}", refused.status()).contains("wrong-password"));

    let client = ready(through("p%40ss%2Fword").events(Events::new().diagnostics(false)));
    client.identify(&user());
    client.flush_blocking().unwrap();
    let statuses: Vec<_> = proxy
        .requests()
        .iter()
        .map(|request| request.status)
        .collect();
    assert_eq!(statuses, [407, 200, 202]);
}

/// Loads flags and sends a diagnostic event, in a child process.
fn run_behind_the_environment_s_proxy() {
    let mut http = HttpSettings::new();
    if let Ok(proxy) = env::var("OWN_PROXY_URL") {
        http = http.proxy(proxy);
    }
    let client = Client::builder(KEY)
        .base_url(env::var("SERVICE_URL").unwrap())
        .data_system(DataSystem::custom().initializer(Polling::new()))
        .http(http);
    let _client = ready(client);
    // The parent closes this pipe when it has seen enough.
    io::stdin().read_line(&mut String::new()).unwrap();
}

#[test]
fn a_proxy_is_used_but_for_its_exceptions_and_diagnostics_say_so() {
    if is_child() {
        return run_behind_the_environment_s_proxy();
    }
    for (variable, exceptions, is_used) in [
        ("HTTP_PROXY", "", true),
        ("all_proxy", "", true),
        ("HTTPS_PROXY", "", false),
        ("HTTP_PROXY", "127.0.0.1", false),
        ("HTTP_PROXY", "a.invalid, 127.0.0.1:PORT", false),
        ("HTTP_PROXY", "127.0.0.1:1,a.invalid:PORT", true),
        ("OWN_PROXY_URL", "127.0.0.1:1", true),
        ("OWN_PROXY_URL", "127.0.0.1:PORT", false),
    ] {
        let (mock, proxy) = (service(), Proxy::start());
        let url = mock.url();
        let port = url.rsplit(':').next().unwrap();
        let mut child = command_for(&current_test());
        child
            .env_clear()
            .envs(command_for("").get_envs().map(|(k, v)| (k, v.unwrap())))
            .env("SERVICE_URL", &url)
            .env(variable, proxy.url())
            .env("NO_PROXY", exceptions.replace("PORT", port));
        let child = child.stdin(Stdio::piped()).stdout(Stdio::null());
        let _child = Process(child.spawn().unwrap());

        mock.wait_for_requests(Endpoint::Poll, 1);
        let diagnostic = mock.wait_for_requests(Endpoint::Diagnostic, 1).remove(0);
        let diagnostic: Value = serde_json::from_slice(&diagnostic.body).unwrap();
        let case = format!("{variable} but for {exceptions:?}");
        assert_eq!(diagnostic["configuration"]["usingProxy"], is_used, "{case}");
        let expected = if is_used { 2 } else { 0 };
        wait_until(&case, || proxy.requests().len() == expected);
    }
}

#[test]
fn a_gzipped_poll_is_read() {
    let mock = service();
    mock.set_gzip(true);
    let client = ready(only(&mock, Polling::new()));
    assert_eq!(number(&client, "limit"), 1);
    assert_eq!(
        mock.requests(Endpoint::Poll)[0].header("accept-encoding"),
        Some("gzip")
    );
}

#[test]
fn secrets_follow_a_redirect_only_within_their_origin() {
    for status in [301, 302, 303, 307, 308] {
        let (mock, other) = (service(), service());
        let endpoints = [Endpoint::Stream, Endpoint::FlagPages, Endpoint::Events];
        for endpoint in endpoints {
            mock.fault(endpoint, Fault::redirect(status, "/moved").once());
            mock.fault(endpoint, Fault::redirect(status, other.url()));
        }
        let pages = paged(&mock, Pagination::cursor("cursor", "/nextCursor"))
            .header("X-Token", "t")
            .send_sdk_key(true);
        let sources = DataSystem::custom()
            .initializer(pages)
            .synchronizer(Streaming::new());
        let client = ready(builder(&mock).data_system(sources).events(Events::new()));
        client.identify(&user());
        client.flush_blocking().unwrap();

        for endpoint in endpoints {
            let away = other.wait_for_requests(endpoint, 1).remove(0);
            let home = mock.requests(endpoint).remove(1);
            assert!(home.path.starts_with("/moved/"));
            assert_eq!(home.header("authorization"), Some(KEY));
            assert_eq!(
                home.header("x-token").is_some(),
                endpoint == Endpoint::FlagPages
            );
            assert_eq!(
                (away.header("authorization"), away.header("x-token")),
                (None, None)
            );
            assert_eq!(away.method == Method::POST, endpoint == Endpoint::Events);
        }
        assert_eq!(other.events_of_kind("identify").len(), 1);
    }
}

#[test]
fn a_paged_source_sends_the_sdk_key_only_when_asked() {
    for (is_asked, own, sent) in [
        (false, None, None),
        (true, None, Some(KEY)),
        (false, Some("Bearer t"), Some("Bearer t")),
        (true, Some("Bearer t"), Some("Bearer t")),
    ] {
        let mock = service();
        let mut pages = paged(&mock, Pagination::offset("offset"));
        if is_asked {
            pages = pages.send_sdk_key(true);
        }
        if let Some(own) = own {
            pages = pages.header("Authorization", own);
        }
        ready(only(&mock, pages));
        let request = &mock.requests(Endpoint::FlagPages)[0];
        assert_eq!(request.header("authorization"), sent);
    }
}

#[test]
fn a_gateway_s_refusal_says_what_it_was_not_sent() {
    let (mock, other) = (service(), service());
    mock.set_key(Some(KEY));
    let pages = || paged(&mock, Pagination::offset("offset"));
    let client = only(&mock, pages()).start().unwrap();
    error_with(&client, "or set `send_sdk_key`");

    other.set_key(Some(KEY));
    mock.fault(Endpoint::FlagPages, Fault::redirect(307, other.url()));
    let client = only(&mock, pages().header("Authorization", KEY));
    error_with(&client.start().unwrap(), "without the source's `headers`");
}

#[test]
fn a_refusal_after_a_redirect_that_dropped_the_key_says_so() {
    let (mock, other) = (service(), service());
    other.fault(Endpoint::Poll, Fault::status(401));
    mock.fault(Endpoint::Poll, Fault::redirect(307, other.url()));
    let client = only(&mock, Polling::new()).start().unwrap();
    let error = error_with(&client, "HTTP 401");
    let message = error.to_string();
    assert!(
        message.contains(&format!("redirect to {}", other.url()))
            && message.contains("without the SDK key")
            && !message.contains("check the SDK key"),
        "{message}"
    );
    assert_eq!(error.status_code(), Some(401));

    other.fault(Endpoint::Poll, Fault::redirect(307, "/moved").once());
    let client = only(&other, Polling::new()).start().unwrap();
    error_with(&client, "HTTP 401 Unauthorized (check the SDK key)");
}

#[test]
fn redirects_end_after_ten_or_where_they_lead_nowhere() {
    let mock = service();
    let poll = |fault| {
        mock.fault(Endpoint::Poll, fault);
        only(&mock, Polling::new()).start().unwrap()
    };
    error_with(
        &poll(Fault::redirect(307, mock.url())),
        "more than 10 redirects",
    );
    assert_eq!(mock.request_count(Endpoint::Poll), 11);
    error_with(&poll(Fault::status(302)), "HTTP 302");
    error_with(&poll(Fault::redirect(302, "ftp://127.0.0.1")), "scheme");
}

#[test]
fn customize_reaches_the_client_but_cannot_take_over_redirects() {
    let (mock, other) = (service(), service());
    mock.fault(Endpoint::FlagPages, Fault::redirect(307, other.url()));
    let settings = HttpSettings::new().customize(|client| {
        let team = HeaderMap::from_iter([("x-team".parse().unwrap(), "web".parse().unwrap())]);
        client
            .default_headers(team)
            .redirect(reqwest::redirect::Policy::limited(5))
    });
    let pages = paged(&mock, Pagination::offset("offset")).header("X-Token", "t");
    ready(only(&mock, pages).http(settings));
    assert_eq!(
        mock.requests(Endpoint::FlagPages)[0].header("x-team"),
        Some("web")
    );
    assert_eq!(
        other.requests(Endpoint::FlagPages)[0].header("x-token"),
        None
    );
}

#[test]
fn every_way_of_saying_nothing_times_out() {
    let timers = quick().response_timeout(INSTANT).read_timeout(INSTANT);
    for (endpoint, fault, message) in [
        (Endpoint::Poll, Fault::hang(), "no answer within"),
        (Endpoint::Poll, Fault::stall(), "no answer within"),
        (Endpoint::Stream, Fault::hang(), "no answer within"),
        (Endpoint::Stream, Fault::silence(), "silent for 10ms"),
    ] {
        let mock = service();
        mock.fault(endpoint, fault);
        let sources = match endpoint {
            Endpoint::Poll => DataSystem::custom().synchronizer(Polling::new()),
            _ => DataSystem::custom().synchronizer(Streaming::new()),
        };
        let client = builder(&mock)
            .data_system(sources.timers(timers.clone()))
            .start()
            .unwrap();
        assert_eq!(
            error_with(&client, message).kind(),
            SourceErrorKind::NetworkError
        );
    }
}

#[test]
fn the_application_s_own_requests_do_not_start_to_ask_for_gzip() {
    let mock = service();
    // With no provider of its own, reqwest needs the one that starting a client settles on.
    ready(only(&mock, Polling::new()));
    let own = reqwest::Client::builder().no_proxy().build().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let sent = runtime.block_on(async { own.get(format!("{}/flags", mock.url())).send().await });
    sent.unwrap();
    let request = mock.requests(Endpoint::FlagPages).remove(0);
    assert_eq!(request.header("accept-encoding"), None);
}
