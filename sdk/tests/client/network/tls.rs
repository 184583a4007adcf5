//! Whom the client trusts.

use flagkeel::sources::{Polling, SourceErrorKind};
use flagkeel::{ClientBuilder, HttpSettings};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use sdk_test_harness::proxy::Proxy;

use super::{error_with, only, service};
use crate::child::{is_child, rerun};
use crate::support::ready;

fn secure() -> MockService {
    MockService::builder().https().start()
}

fn trusting(mock: &MockService) -> HttpSettings {
    HttpSettings::new().root_certificates(mock.ca_pem().unwrap())
}

fn polling(mock: &MockService, settings: HttpSettings) -> ClientBuilder {
    only(mock, Polling::new()).http(settings)
}

#[track_caller]
fn assert_refused(mock: &MockService, settings: HttpSettings) {
    let client = polling(mock, settings).start().unwrap();
    assert_eq!(
        error_with(&client, "certificate").kind(),
        SourceErrorKind::NetworkError
    );
    assert_eq!(client.status().synchronizers()[0].park_count, 0);
    assert!(mock.all_requests().is_empty());
}

#[test]
fn an_authority_is_trusted_from_a_bundle_as_an_editor_saves_it() {
    let (mock, other) = (secure(), secure());
    let bundle = format!(
        "\u{feff}{}# ours\n{}",
        other.ca_pem().unwrap(),
        mock.ca_pem().unwrap()
    );
    let settings = HttpSettings::new().root_certificates(bundle.replace('\n', "\r\n"));
    ready(polling(&mock, settings.clone()));
    ready(polling(&other, settings));
}

#[test]
fn an_unknown_authority_and_a_wrong_host_are_refused_unless_anything_goes() {
    let (mock, impostor) = (
        secure(),
        MockService::builder().https_for_wrong_host().start(),
    );
    assert_refused(&mock, HttpSettings::new());
    assert_refused(&impostor, trusting(&impostor));
    ready(polling(
        &impostor,
        HttpSettings::new().danger_accept_invalid_certificates(true),
    ));
}

#[test]
fn the_key_does_not_follow_a_redirect_to_plain_http() {
    let (mock, plain) = (secure(), service());
    mock.fault(Endpoint::Poll, Fault::redirect(307, plain.url()));
    ready(polling(&mock, trusting(&mock)));
    assert_eq!(
        plain.requests(Endpoint::Poll)[0].header("authorization"),
        None
    );
}

#[test]
fn https_is_tunnelled_through_a_proxy_with_a_password() {
    if !is_child() {
        return rerun(&[]);
    }
    let (mock, proxy) = (secure(), Proxy::start_with_password("me", "secret"));
    let through =
        |password| trusting(&mock).proxy(format!("http://me:{password}@{}", proxy.address()));
    ready(polling(&mock, through("secret")));
    assert_eq!(proxy.requests()[0].method, http::Method::CONNECT);
    error_with(
        &polling(&mock, through("wrong")).start().unwrap(),
        "proxy authorization",
    );
}

#[test]
fn another_crate_may_have_picked_the_crypto_provider() {
    if !is_child() {
        return rerun(&[]);
    }
    #[expect(deprecated, reason = "any provider but the default one will do")]
    rustls::crypto::ring::default_provider()
        .install_default()
        .unwrap();
    let mock = secure();
    ready(polling(&mock, trusting(&mock)));
}

#[test]
fn a_system_with_no_root_certificates_still_starts_and_still_verifies() {
    if !is_child() {
        let empty = tempfile::tempdir().unwrap();
        let file = empty.path().join("none.pem");
        let [directory, file] = [empty.path(), &file].map(|path| path.to_str().unwrap());
        return rerun(&[("SSL_CERT_DIR", directory), ("SSL_CERT_FILE", file)]);
    }
    let mock = secure();
    assert_refused(&mock, HttpSettings::new());
    ready(polling(&mock, trusting(&mock)));
    ready(polling(&service(), HttpSettings::new()));
}
