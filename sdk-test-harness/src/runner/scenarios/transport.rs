//! Certificates, proxies and redirects.

use std::fs;

use serde_json::json;
use tempfile::NamedTempFile;

use super::{CUSTOM_CA, EXTENSIONS, FLAG, faulty_mock, healthy_mock, one_flag, scenarios};
use crate::mock::{Endpoint, Fault, MockService};
use crate::proxy::Proxy;
use crate::runner::PROXY_PASSWORD;
use crate::runner::check::{Check, ensure, equal, eventually, request_count, requests};
use crate::runner::client::DEFAULT;
use crate::runner::config::{Config, SDK_KEY};
use crate::runner::service::Sdk;

const PROXY: &str = "http-proxy";

scenarios! {
    "transport":
    an_unknown_authority_is_refused [EXTENSIONS],
    a_custom_authority_is_trusted [CUSTOM_CA],
    a_certificate_for_another_host_is_refused [CUSTOM_CA, EXTENSIONS],
    a_proxy_is_given_its_password [PROXY],
    https_is_tunnelled_through_a_proxy [PROXY, CUSTOM_CA],
    a_wrong_proxy_password_is_reported_and_not_shown [PROXY, EXTENSIONS],
    the_key_does_not_follow_a_redirect_to_another_origin [EXTENSIONS],
    a_redirect_loop_ends [EXTENSIONS],
}

/// Streams from `mock` and trusts its authority, for as long as the file is kept.
fn trusting(mock: &MockService) -> Check<(Config, NamedTempFile)> {
    let file = NamedTempFile::with_suffix(".pem").map_err(|error| error.to_string())?;
    fs::write(&file, mock.ca_pem().unwrap_or_default()).map_err(|error| error.to_string())?;
    Ok((
        Config::streaming(mock).set("tls.customCAFile", file.path().to_string_lossy()),
        file,
    ))
}

fn through(proxy: &Proxy, password: &str, config: Config) -> Config {
    config.set(
        "proxy.httpProxy",
        format!("http://user:{password}@{}", proxy.address()),
    )
}

/// A certificate failure is a normal one: the source is not parked.
fn is_refused(sdk: &Sdk<'_>, mock: &MockService, config: Config) -> Check {
    let client = sdk.start(config.without_waiting())?;
    client.comes_to_report(
        &json!({"/lastError/kind": "NETWORK_ERROR", "/synchronizers/0/parkCount": 0}),
    )?;
    client.serves(FLAG, DEFAULT)?;
    request_count(mock, Endpoint::Stream, 0)
}

fn an_unknown_authority_is_refused(sdk: &Sdk<'_>) -> Check {
    let mock = MockService::builder().data(one_flag()).https().start();
    is_refused(sdk, &mock, Config::streaming(&mock))
}

fn a_custom_authority_is_trusted(sdk: &Sdk<'_>) -> Check {
    let mock = MockService::builder().data(one_flag()).https().start();
    let (config, _file) = trusting(&mock)?;
    sdk.start(config)?.serves(FLAG, 1)
}

fn a_certificate_for_another_host_is_refused(sdk: &Sdk<'_>) -> Check {
    let mock = MockService::builder()
        .data(one_flag())
        .https_for_wrong_host()
        .start();
    let (config, _file) = trusting(&mock)?;
    is_refused(sdk, &mock, config)
}

fn works_through_a_proxy(sdk: &Sdk<'_>, mock: &MockService, config: Config, method: &str) -> Check {
    let proxy = Proxy::start_with_password("user", PROXY_PASSWORD);
    let client = sdk.start(through(&proxy, PROXY_PASSWORD, config))?;
    mock.set_value(FLAG, 2);
    client.sees(FLAG, 2)?;
    let seen = proxy.requests();
    let passed = seen
        .iter()
        .any(|request| request.method == method && request.status == 200);
    ensure(&format!("a {method} through the proxy"), passed, seen)?;
    let [stream] = requests(mock, Endpoint::Stream)?;
    equal(
        "the Proxy-Authorization that the service sees",
        stream.header("proxy-authorization"),
        None,
    )
}

fn a_proxy_is_given_its_password(sdk: &Sdk<'_>) -> Check {
    let mock = healthy_mock();
    works_through_a_proxy(sdk, &mock, Config::streaming(&mock), "GET")
}

fn https_is_tunnelled_through_a_proxy(sdk: &Sdk<'_>) -> Check {
    let mock = MockService::builder().data(one_flag()).https().start();
    let (config, _file) = trusting(&mock)?;
    works_through_a_proxy(sdk, &mock, config, "CONNECT")
}

fn a_wrong_proxy_password_is_reported_and_not_shown(sdk: &Sdk<'_>) -> Check {
    let (mock, proxy) = (
        healthy_mock(),
        Proxy::start_with_password("user", "another"),
    );
    let client =
        sdk.start(through(&proxy, PROXY_PASSWORD, Config::streaming(&mock)).without_waiting())?;
    client.comes_to_report(&json!({"/lastError/statusCode": 407}))?;
    let status = client.status()?.to_string();
    ensure(
        "no secret in the status",
        !status.contains(PROXY_PASSWORD) && !status.contains(SDK_KEY),
        status,
    )?;
    request_count(&mock, Endpoint::Stream, 0)
}

fn the_key_does_not_follow_a_redirect_to_another_origin(sdk: &Sdk<'_>) -> Check {
    let elsewhere = healthy_mock();
    let mock = healthy_mock();
    for endpoint in [Endpoint::Poll, Endpoint::Stream] {
        mock.fault(endpoint, Fault::redirect(307, elsewhere.url()));
    }
    let client = sdk.start(Config::streaming(&mock).initializers(&[&mock]))?;
    for endpoint in [Endpoint::Poll, Endpoint::Stream] {
        let [redirected] = requests(&elsewhere, endpoint)?;
        equal(
            "Authorization after a redirect",
            redirected.header("authorization"),
            None,
        )?;
    }
    client.serves(FLAG, 1)
}

fn a_redirect_loop_ends(sdk: &Sdk<'_>) -> Check {
    let mock = faulty_mock(Endpoint::Stream, Fault::redirect(307, ""));
    let client = sdk.start(Config::streaming(&mock).without_waiting())?;
    eventually(|| {
        let status = client.status()?;
        ensure(
            "an error in the status",
            status["lastError"].is_object(),
            format_args!("{status}"),
        )
    })?;
    mock.heal_all();
    client.sees(FLAG, 1)
}
