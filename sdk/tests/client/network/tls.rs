//! Whom the client trusts.

use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::thread;

use flagkeel::sources::{Polling, SourceErrorKind};
use flagkeel::{Client, ClientBuilder, DataSystem, Events, HttpSettings};
use rcgen::{CertificateParams, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection};
use sdk_test_harness::mock::{Endpoint, Fault, MockService};
use sdk_test_harness::proxy::Proxy;

use super::{INSTANT, error_with, only, quick, service};
use crate::child::{is_child, rerun};
use crate::support::{KEY, PATIENCE, ready};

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
fn an_extra_authority_costs_no_second_client() {
    if !is_child() {
        return rerun(&[]);
    }
    let (mock, (built, clients)) = (secure(), mpsc::channel());
    let settings = trusting(&mock).customize(move |client| {
        built.send(()).unwrap();
        client
    });
    ready(polling(&mock, settings));
    assert_eq!(clients.try_iter().count(), 1);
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

/// A client that trusts a server with a self-signed certificate. The server offers HTTP/2 and never
/// answers. The receiver hears of each handshake.
fn with_mute_server(is_ca: IsCa) -> (Client, mpsc::Receiver<()>) {
    let key = KeyPair::generate().unwrap();
    let mut certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    certificate.is_ca = is_ca;
    let certificate = certificate.self_signed(&key).unwrap();
    #[expect(
        deprecated,
        reason = "a test server needs no post-quantum key exchange"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            key.serialize_der().try_into().unwrap(),
        )
        .unwrap();
    config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let (tell, handshakes) = mpsc::channel();
    thread::spawn(move || {
        let (config, mut held) = (Arc::new(config), Vec::new());
        for mut socket in listener.incoming().flatten() {
            let mut tls = ServerConnection::new(Arc::clone(&config)).unwrap();
            if tls.complete_io(&mut socket).is_ok() && tell.send(()).is_err() {
                return;
            }
            held.push(socket);
        }
    });
    let sources = DataSystem::custom()
        .synchronizer(Polling::new().interval(INSTANT))
        .timers(quick().response_timeout(20 * INSTANT));
    let client = Client::builder(KEY)
        .base_url(url)
        .data_system(sources)
        .events(Events::off())
        .http(HttpSettings::new().root_certificates(certificate.pem()));
    (client.start().unwrap(), handshakes)
}

/// It can fail only where some crate has turned on `reqwest/http2`.
#[test]
fn a_connection_that_hangs_is_not_used_again() {
    let (_client, handshakes) = with_mute_server(IsCa::ExplicitNoCa);
    for _ in 0..2 {
        handshakes.recv_timeout(PATIENCE).unwrap();
    }
}

/// `openssl req -x509` makes such a certificate. OpenSSL itself accepts it.
#[cfg(not(feature = "native-tls"))]
#[test]
fn a_server_that_shows_an_authority_s_certificate_is_told_the_cure() {
    let (client, _handshakes) = with_mute_server(IsCa::Ca(rcgen::BasicConstraints::Unconstrained));
    error_with(&client, "CA:FALSE");
}

/// The tests turn on rustls's `ring`, as an application might. Were a second provider turned on,
/// rustls would panic here.
#[cfg(not(feature = "rustls"))]
#[test]
fn the_application_s_own_tls_is_left_as_it_was() {
    if !is_child() {
        return rerun(&[]);
    }
    #[expect(deprecated, reason = "applications still call it")]
    let _ = rustls::ClientConfig::builder();
    let mock = secure();
    ready(polling(&mock, trusting(&mock)));
}
