//! TLS to Redis. The redis crate's own would change how the application's Redis clients connect.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use ::redis::{ErrorKind, RedisError};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use crate::error::{ConfigError, ensure};
use crate::http::{crypto_provider, with_advice};

/// The certificates to trust, and the other settings of the handshake.
#[derive(Clone)]
pub(super) struct RedisTls {
    config: Arc<ClientConfig>,
    /// A server at an IP address may show a certificate for one of these names instead.
    other_names: Arc<[String]>,
}

impl RedisTls {
    pub(super) fn trusting_the_system(other_names: Vec<String>) -> Result<Self, ConfigError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        // A minimal container image has no root certificates.
        if roots.is_empty() {
            roots.add_parsable_certificates(TLS_SERVER_ROOT_CERTS.iter().cloned());
        }
        Ok(Self {
            config: config_trusting(roots)?.into(),
            other_names: other_names.into(),
        })
    }

    pub(super) fn trusting_only(mut self, pem: &[u8]) -> Result<Self, ConfigError> {
        let mut roots = RootCertStore::empty();
        let (_, damaged) = roots.add_parsable_certificates(certificates_in(pem));
        ensure(
            damaged == 0 && !roots.is_empty(),
            no_certificate("trust_only"),
        )?;
        let mut config = config_trusting(roots)?;
        config.client_auth_cert_resolver = Arc::clone(&self.config.client_auth_cert_resolver);
        self.config = config.into();
        Ok(self)
    }

    pub(super) fn showing(mut self, certificate: &[u8], key: &[u8]) -> Result<Self, ConfigError> {
        let chain = certificates_in(certificate);
        ensure(!chain.is_empty(), no_certificate("client_certificate"))?;
        // The parser's error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(without_mark(key)).map_err(|_| {
            ConfigError::new(
                "the key for `client_certificate` is missing, damaged or encrypted; pass the \
                 contents of a PEM file, which has a line like -----BEGIN PRIVATE KEY-----",
            )
        })?;
        let key = self
            .config
            .crypto_provider()
            .key_provider
            .load_private_key(key);
        let key = key.map_err(|error| {
            ConfigError::new(format!(
                "the key for `client_certificate` cannot be used: {error}"
            ))
        })?;
        // rustls would parse the certificate to compare them, and it refuses X.509 version 1.
        let holds = |public: &[u8]| {
            chain[0]
                .windows(public.len().max(1))
                .any(|part| part == public)
        };
        ensure(
            key.public_key().is_none_or(|public| holds(&public)),
            "`client_certificate` is for another key; pass the key that it was made with, and put \
             the client's own certificate first",
        )?;
        let identity = CertifiedKey::new(chain, key);
        // A session that was made without this certificate must not be resumed.
        let config = Arc::make_mut(&mut self.config);
        config.resumption = Default::default();
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        Ok(self)
    }

    pub(super) async fn connect(&self, host: &str, port: u16) -> io::Result<TlsStream<TcpStream>> {
        let mut secured = self.connect_as(host, host, port).await;
        if host.parse::<IpAddr>().is_ok() {
            for name in self.other_names.iter() {
                if secured.as_ref().is_err_and(is_for_another_name) {
                    secured = self.connect_as(name, host, port).await;
                }
            }
        }
        secured.map_err(|error| io::Error::new(error.kind(), with_advice(error.to_string())))
    }

    /// A server that misses a client's certificate says so in TLS 1.3, after the handshake. In TLS
    /// 1.2 it only fails the handshake.
    pub(super) fn with_certificate_advice(&self, error: RedisError) -> RedisError {
        let text = error.to_string();
        let has_certificate = self.config.client_auth_cert_resolver.has_certs();
        let cure = if text.contains("CertificateRequired") {
            "Redis asks for a client certificate; give one as `client_certificate`"
        } else if text.contains("HandshakeFailure") && !has_certificate {
            "Redis failed the TLS handshake, so it shares no cipher with us or asks for a client \
             certificate; give one as `client_certificate`"
        } else {
            return error;
        };
        (ErrorKind::AuthenticationFailed, cure).into()
    }

    /// Connects to `host`, whose certificate must be valid for `name`.
    async fn connect_as(
        &self,
        name: &str,
        host: &str,
        port: u16,
    ) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let socket = TcpStream::connect((host, port)).await?;
        TlsConnector::from(Arc::clone(&self.config))
            .connect(name, socket)
            .await
    }
}

fn config_trusting(roots: RootCertStore) -> Result<ClientConfig, ConfigError> {
    Ok(ClientConfig::builder_with_provider(crypto_provider()?)
        .with_safe_default_protocol_versions()
        .map_err(|error| ConfigError::new(format!("the crypto provider is unfit: {error}")))?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

/// The certificates in a PEM text, or none if any is damaged.
fn certificates_in(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    Result::from_iter(CertificateDer::pem_slice_iter(without_mark(pem))).unwrap_or_default()
}

/// Editors on Windows begin a file with a byte order mark.
fn without_mark(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

fn no_certificate(setting: &str) -> String {
    format!(
        "the text for `{setting}` holds no certificate, or a damaged one; pass the contents of a \
         PEM file, which has a line -----BEGIN CERTIFICATE-----"
    )
}

fn is_for_another_name(error: &io::Error) -> bool {
    matches!(
        error.get_ref().and_then(|cause| cause.downcast_ref()),
        Some(rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. }
        ))
    )
}
