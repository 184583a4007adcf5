//! TLS and proxy settings.

use std::fs;

use flagkeel::HttpSettings;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::with::With;

#[derive(Deserialize)]
pub(super) struct HttpConfig {
    tls: Option<Tls>,
    proxy: Option<Proxy>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tls {
    skip_verify_peer: Option<bool>,
    #[serde(rename = "customCAFile")]
    custom_ca_file: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Proxy {
    http_proxy: Option<String>,
}

impl HttpConfig {
    pub(super) fn into_settings(self) -> Result<HttpSettings> {
        let tls = self.tls.unwrap_or_default();
        let proxy = self.proxy.and_then(|proxy| proxy.http_proxy);
        let roots = tls.custom_ca_file.filter(|path| !path.is_empty());
        let settings = HttpSettings::new().with(proxy, HttpSettings::proxy).with(
            roots.map(read).transpose()?,
            HttpSettings::root_certificates,
        );
        Ok(settings.danger_accept_invalid_certificates(tls.skip_verify_peer == Some(true)))
    }
}

fn read(path: String) -> Result<Vec<u8>> {
    fs::read(&path).map_err(|error| Error::bad_request(format!("cannot read {path:?}: {error}")))
}
