//! TLS to Redis. The redis crate's own would change how the application's Redis clients connect.

use std::io;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use crate::error::{ConfigError, ensure};
use crate::http::{crypto_provider, with_cure};

/// Whom to trust, and how to shake hands.
#[derive(Clone)]
pub(super) struct RedisTls(TlsConnector);

impl RedisTls {
    pub(super) fn trusting_the_system() -> Result<Self, ConfigError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        // A minimal container image has none.
        if roots.is_empty() {
            roots.add_parsable_certificates(TLS_SERVER_ROOT_CERTS.iter().cloned());
        }
        Self::trusting(roots)
    }

    pub(super) fn trusting_only(pem: &[u8]) -> Result<Self, ConfigError> {
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        let mut roots = RootCertStore::empty();
        let all_are_sound = CertificateDer::pem_slice_iter(pem)
            .all(|found| found.is_ok_and(|certificate| roots.add(certificate).is_ok()));
        ensure(
            all_are_sound && !roots.is_empty(),
            "the text for `trust_only` holds no certificate, or a damaged one; pass the contents \
             of a PEM file, which has a line -----BEGIN CERTIFICATE-----",
        )?;
        Self::trusting(roots)
    }

    fn trusting(roots: RootCertStore) -> Result<Self, ConfigError> {
        let config = ClientConfig::builder_with_provider(crypto_provider()?)
            .with_safe_default_protocol_versions()
            .map_err(|error| ConfigError::new(format!("the crypto provider is unfit: {error}")))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self(Arc::new(config).into()))
    }

    pub(super) async fn connect(&self, host: &str, port: u16) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let socket = TcpStream::connect((host, port)).await?;
        let secured = self.0.connect(name, socket).await;
        secured.map_err(|error| io::Error::new(error.kind(), with_cure(error.to_string())))
    }
}
