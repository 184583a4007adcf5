//! Which certificates to trust, for whichever TLS library is built in.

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

#[cfg(any(feature = "rustls-no-provider", feature = "native-tls"))]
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
                Ok(_) => return Err(bad_roots("no sound certificate is in it")),
                Err(error) => {
                    return Err(bad_roots("no sound certificate is in it").caused_by(error));
                }
            }
        }
        let builder = || {
            let builder = ClientBuilder::new().tls_certs_merge(roots.clone());
            builder.tls_danger_accept_invalid_certs(self.anyone)
        };
        cfg_select! {
            feature = "native-tls" => finish(builder().tls_backend_native()),
            _ => {
                // reqwest would panic if there were none.
                crypto_provider()?;
                // By default reqwest prefers native-tls, which any other crate can turn on.
                let builder = || builder().tls_backend_rustls();
                let with_bundled_roots = || {
                    let bundled = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
                    let bundled = bundled.filter_map(|der| reqwest::Certificate::from_der(der).ok());
                    finish(builder().tls_certs_merge(bundled))
                };
                // rustls refuses to start on a system with no roots, as in a minimal container
                // image. An extra root would hide that, and be the only one trusted.
                if !roots.is_empty() && rustls_native_certs::load_native_certs().certs.is_empty() {
                    return with_bundled_roots();
                }
                finish(builder()).or_else(|_| with_bundled_roots())
            }
        }
    }
}

#[cfg(not(any(feature = "rustls-no-provider", feature = "native-tls")))]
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

/// The process's provider if it has one. If not, aws-lc-rs where the feature `rustls` brings it, or
/// else the one that the application's own features of rustls name.
#[cfg(any(
    feature = "redis",
    all(feature = "rustls-no-provider", not(feature = "native-tls"))
))]
pub(crate) fn crypto_provider()
-> Result<std::sync::Arc<rustls::crypto::CryptoProvider>, ConfigError> {
    if let Some(installed) = rustls::crypto::CryptoProvider::get_default() {
        return Ok(installed.clone());
    }
    cfg_select! {
        feature = "rustls" => Ok(rustls::crypto::aws_lc_rs::default_provider().into()),
        _ => {
            #[expect(deprecated, reason = "nothing else tells which provider the features name")]
            let named = crate::contain::call(rustls::ClientConfig::builder).map_err(|_| {
                ConfigError::new(
                    "rustls has no crypto provider; call `CryptoProvider::install_default` \
                     first, or turn on flagkeel's `rustls` feature",
                )
            })?;
            Ok(named.crypto_provider().clone())
        }
    }
}

/// The message of a failed connection, with advice on the fix if rustls's own words give none.
pub(crate) fn with_advice(message: String) -> String {
    if !message.contains("CaUsedAsEndEntity") {
        return message;
    }
    format!(
        "{message}; the server's certificate is marked as an authority's, as `openssl req -x509` \
         marks it by default; make it again with `-addext basicConstraints=critical,CA:FALSE` and \
         `-addext subjectAltName=DNS:<host>`"
    )
}

fn bad_roots(problem: &str) -> ConfigError {
    ConfigError::new(format!(
        "`root_certificates` cannot be used ({problem}); pass the contents of a PEM file, which \
         has a line -----BEGIN CERTIFICATE-----, or in a settings file {{ file = \"ca.pem\" }}"
    ))
}
