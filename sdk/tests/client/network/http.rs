//! Proxies, gzip, redirects and timeouts.

use std::env;

use flagkeel::sources::{Pagination, Polling, SourceErrorKind, Streaming};
use flagkeel::{Client, DataSystem, Events, HttpSettings};
use http::{HeaderMap, Method};
use sdk_test_harness::mock::{Endpoint, Fault};
use sdk_test_harness::proxy::Proxy;

use super::{INSTANT, error_with, only, paged, quick, service};
use crate::child::{is_child, rerun};
use crate::support::{KEY, builder, number, ready, user};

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

#[test]
fn the_environment_s_proxy_is_used_but_for_its_exceptions() {
    if is_child() {
        let url = env::var("SERVICE_URL").unwrap();
        let once = DataSystem::custom().initializer(Polling::new());
        ready(
            Client::builder(KEY)
                .base_url(url)
                .data_system(once)
                .events(Events::off()),
        );
        return;
    }
    let (mock, proxy) = (service(), Proxy::start());
    let (service_url, proxy_url) = (mock.url(), proxy.url());
    for (variable, exceptions, carried) in [
        ("HTTP_PROXY", "", 1),
        ("all_proxy", "", 2),
        ("HTTP_PROXY", "127.0.0.1", 2),
    ] {
        rerun(&[
            ("SERVICE_URL", &service_url),
            (variable, &proxy_url),
            ("NO_PROXY", exceptions),
        ]);
        assert_eq!(proxy.requests().len(), carried);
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
        let pages =
            paged(&mock, Pagination::cursor("cursor", "/nextCursor")).header("X-Token", "t");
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
