//! The settings of the HTTP client as a settings file has them.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{HttpSettings, UrlSetting};
use crate::declaring::{Given, InnerTable, naming_keys};
use crate::duration;
use crate::secret::Secret;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of settings")]
struct DeclaredHttp {
    proxy: Option<UrlSetting>,
    root_certificates: Option<Secret>,
    danger_accept_invalid_certificates: bool,
    #[serde(with = "duration")]
    connect_timeout: Option<Duration>,
    max_transfer_size: Option<usize>,
}

/// The keys are the setters' names.
impl<'de> Deserialize<'de> for HttpSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        naming_keys(deserializer)
    }
}

impl<'de> Deserialize<'de> for InnerTable<HttpSettings> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let it = DeclaredHttp::deserialize(deserializer)?;
        let roots = it.root_certificates.map(|pem| pem.text);
        let settings = HttpSettings::new()
            .given(it.proxy, HttpSettings::proxy)
            .given(roots, HttpSettings::root_certificates)
            .danger_accept_invalid_certificates(it.danger_accept_invalid_certificates)
            .given(it.connect_timeout, HttpSettings::connect_timeout)
            .given(it.max_transfer_size, HttpSettings::max_transfer_size);
        Ok(Self(settings))
    }
}
