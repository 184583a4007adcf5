//! Whom to trust, told to whichever TLS library is built in.

use std::fmt;

use reqwest::{Client, ClientBuilder};

use crate::error::ConfigError;

#[derive(Clone, Default)]
pub(super) struct Trust {
    /// PEM texts.
    pub(super) extra_roots: Vec<Vec<u8>>,
    pub(super) anyone: bool,
}

// A PEM bundle may hold a private key beside its certificates.
impl fmt::Debug for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut trust = f.debug_struct("Trust");
        trust
            .field("extra_roots", &self.extra_roots.len())
            .field("anyone", &self.anyone)
            .finish()
    }
}

#[cfg(any(feature = "rustls", feature = "native-tls"))]
impl Trust {
    /// Hands a builder with the TLS settings to `finish`.
    pub(super) fn build(
        &self,
        finish: impl Fn(ClientBuilder) -> Result<Client, ConfigError>,
    ) -> Result<Client, ConfigError> {
        let mut roots = Vec::new();
        for pem in &self.extra_roots {
            let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
            match reqwest::Certificate::from_pem_bundle(pem) {
                Ok(found) if !found.is_empty() => roots.extend(found),
                _ => return Err(bad_roots("no sound certificate is in it")),
            }
        }
        let builder = || {
            let builder = ClientBuilder::new().tls_certs_merge(roots.clone());
            builder.tls_danger_accept_invalid_certs(self.anyone)
        };
        cfg_select! {
            feature = "native-tls" => finish(builder().tls_backend_native()),
            // rustls refuses to start on a system with no roots, as in a minimal container image.
            _ => finish(builder()).or_else(|_| {
                let bundled = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
                let bundled = bundled.filter_map(|der| reqwest::Certificate::from_der(der).ok());
                finish(builder().tls_certs_merge(bundled))
            }),
        }
    }
}

#[cfg(not(any(feature = "rustls", feature = "native-tls")))]
impl Trust {
    pub(super) fn build(
        &self,
        finish: impl Fn(ClientBuilder) -> Result<Client, ConfigError>,
    ) -> Result<Client, ConfigError> {
        if !self.extra_roots.is_empty() {
            return Err(bad_roots(
                "it needs flagkeel's `rustls` or `native-tls` feature",
            ));
        }
        finish(ClientBuilder::new())
    }
}

fn bad_roots(problem: &str) -> ConfigError {
    ConfigError::new(format!(
        "`root_certificates` cannot be used ({problem}); pass the contents of a PEM file, which \
         has a line -----BEGIN CERTIFICATE-----"
    ))
}
