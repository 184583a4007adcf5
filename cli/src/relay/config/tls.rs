//! The certificate that the relay serves HTTPS with.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::secret_files::is_pipe;

#[derive(Clone)]
pub(in crate::relay) struct Tls {
    pub(super) files: TlsFiles,
    pub(in crate::relay) acceptor: TlsAcceptor,
}

#[derive(Clone, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table with `certificate` and `key`"
)]
pub(super) struct TlsFiles {
    certificate: PathBuf,
    key: PathBuf,
}

impl Tls {
    /// Reads the certificate and its key again, and keeps the old ones if the new cannot be used.
    pub(super) fn renewed(self) -> Self {
        match is_pipe(&self.files.certificate) || is_pipe(&self.files.key) {
            true => self,
            false => self.files.clone().load().unwrap_or(self),
        }
    }
}

impl TlsFiles {
    pub(super) fn load(self) -> Result<Tls, String> {
        let chain = CertificateDer::pem_file_iter(&self.certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|why| unreadable("certificate", &self.certificate, why))?;
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .map_err(|why| unreadable("key", &self.key, why))?;
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|why| format!("the TLS certificate and key cannot be used together: {why}"))?;
        Ok(Tls {
            files: self,
            acceptor: Arc::new(config).into(),
        })
    }
}

/// The parser's other errors quote the file.
fn unreadable(what: &str, path: &Path, why: pem::Error) -> String {
    let why: &dyn Display = match &why {
        pem::Error::Io(why) => why,
        _ => &"it has none in PEM form",
    };
    match path.exists() {
        true => format!("tls: `{what}`: {} cannot be read: {why}", path.display()),
        // The value is not quoted, since it may be the private key itself.
        false => format!("tls: `{what}` must be the path of a PEM file: {why}"),
    }
}
