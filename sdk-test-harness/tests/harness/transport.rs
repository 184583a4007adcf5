//! HTTPS and the proxy.

use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use sdk_test_harness::mock::{Endpoint, MockService};
use sdk_test_harness::proxy::Proxy;

use crate::client::{connect, send};

/// Polls over TLS on `socket`, trusting only the authority of `issuer`.
fn poll_securely(socket: TcpStream, issuer: &MockService) -> Result<u16, String> {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(issuer.ca_pem().unwrap().as_bytes()).unwrap())
        .unwrap();
    #[expect(
        deprecated,
        reason = "a loopback test needs no post-quantum key exchange"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let tls = ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap();
    let reply = send(StreamOwned::new(tls, socket), "GET /sdk/poll", &[], b"");
    reply
        .map(|reply| reply.status)
        .map_err(|error| error.to_string())
}

#[test]
fn https_verifies_only_with_its_own_authority_and_host() {
    let mock = MockService::builder().https().start();
    assert!(mock.url().starts_with("https://"));
    assert_eq!(poll_securely(connect(mock.address()), &mock), Ok(200));

    let misnamed = MockService::builder().https_for_wrong_host().start();
    let untrusted = poll_securely(connect(mock.address()), &misnamed).unwrap_err();
    assert!(
        untrusted.contains("invalid peer certificate"),
        "{untrusted}"
    );
    let wrong_host = poll_securely(connect(misnamed.address()), &misnamed).unwrap_err();
    assert!(wrong_host.contains("not valid for name"), "{wrong_host}");
}

#[test]
fn the_proxy_forwards_with_the_password_and_keeps_it_to_itself() {
    let (mock, proxy) = (MockService::start(), Proxy::start_with_password("me", "pw"));
    let ask = |credentials| {
        let line = format!("GET {}/sdk/stream?basis=b", mock.url());
        send(
            connect(proxy.address()),
            &line,
            &[("Proxy-Authorization", credentials)],
            b"",
        )
        .unwrap()
    };
    assert_eq!(ask("Basic bWU6bm8=").status, 407);
    let mut stream = ask("Basic bWU6cHc=");
    mock.set_value("a", 1);
    assert_eq!(stream.streamed(3)[2], "put-object flag a v1");

    let [request] = &mock.requests(Endpoint::Stream)[..] else {
        panic!("not one request")
    };
    assert_eq!(
        (
            request.query.as_str(),
            request.header("proxy-authorization")
        ),
        ("basis=b", None)
    );
    assert_eq!(
        proxy
            .requests()
            .iter()
            .map(|seen| seen.status)
            .collect::<Vec<_>>(),
        [407, 200]
    );
    drop(stream);
    mock.wait_for_streams(0);
}

#[test]
fn the_proxy_tunnels_tls() {
    let (mock, proxy) = (MockService::builder().https().start(), Proxy::start());
    let tunnel = send(
        connect(proxy.address()),
        &format!("CONNECT {}", mock.address()),
        &[],
        b"",
    )
    .unwrap();
    assert_eq!(tunnel.status, 200);
    assert_eq!(poll_securely(tunnel.reader.into_inner(), &mock), Ok(200));
}
