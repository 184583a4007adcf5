//! The settings of the HTTP client, in code or in a settings file.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{ClientBuilder, NoProxy, Proxy, redirect};
use serde::{Deserialize, Deserializer};

use super::proxy::{self, Exceptions};
use super::tls::Trust;
use super::transport::Sockets;
use super::{Endpoints, Http, Identity, Transport, UrlSetting};
use crate::callback::Callback;
use crate::declaring::{Given, InnerTable, naming_keys};
use crate::duration;
use crate::error::{ConfigError, ensure, positive, with_causes};
use crate::secret::Secret;

type Customize = dyn Fn(ClientBuilder) -> ClientBuilder + Send + Sync;

/// How the SDK connects, for flags and events alike.
///
/// By default it trusts the system's root certificates and obeys `HTTPS_PROXY`, `HTTP_PROXY`,
/// `ALL_PROXY` and `NO_PROXY`.
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpSettings {
    proxy: Option<UrlSetting>,
    trust: Trust,
    pub(crate) connect_timeout: Duration,
    pub(crate) max_transfer: usize,
    customize: Option<Callback<Customize>>,
    /// The simulation's transport, which takes the place of the network.
    pub(crate) transport: Option<Callback<dyn Transport>>,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            proxy: None,
            trust: Trust::default(),
            connect_timeout: Duration::from_secs(10),
            max_transfer: 256 * 1024 * 1024,
            customize: None,
            transport: None,
        }
    }
}

impl HttpSettings {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends requests through this proxy, as in `http://user:password@proxy:3128`, in place of
    /// the environment's. `NO_PROXY` still holds.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.proxy = Some(UrlSetting::new(url));
        self
    }

    /// Also trusts the certificate authorities in this PEM text.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.trust.extra_roots.push(pem.into());
        self
    }

    /// Accepts any certificate at all. Whoever is on the path can then read the SDK key and
    /// choose your flags; prefer [`root_certificates`](Self::root_certificates).
    pub fn danger_accept_invalid_certificates(mut self, on: bool) -> Self {
        self.trust.anyone = on;
        self
    }

    /// How long to wait for a connection. The default is 10 seconds.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// The most bytes that one transfer, poll body or stream event may have after decompression.
    /// The default is 256 MiB.
    pub fn max_transfer_size(mut self, bytes: usize) -> Self {
        self.max_transfer = bytes;
        self
    }

    /// Adjusts the `reqwest` client last of all, for a client certificate, a resolver or the like.
    ///
    /// Do not set a `timeout`, which would end healthy streams. The SDK follows redirects itself,
    /// and `reqwest` adds any `default_headers` wherever they lead.
    ///
    /// ```
    /// let settings = flagkeel::HttpSettings::new().customize(|client| client.no_proxy());
    /// ```
    pub fn customize(
        mut self,
        customize: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.customize = Some(Callback(Arc::new(customize)));
        self
    }

    /// Whether a request to any URL in use goes through a proxy.
    pub(crate) fn uses_proxy(&self, endpoints: &Endpoints) -> bool {
        let has_own = self.proxy.is_some();
        endpoints.in_use().any(|url| proxy::carries(url, has_own))
    }

    pub(crate) fn build(&self, identity: &Identity) -> Result<Http, ConfigError> {
        ensure(
            self.max_transfer > 0,
            "`max_transfer_size` is 0; set it to a number of bytes",
        )?;
        let transport = match self.transport.clone() {
            Some(transport) => transport,
            None => Callback(Arc::new(self.sockets()?) as _),
        };
        Ok(Http {
            transport,
            identity: Arc::new(identity.headers()?),
            max_transfer: self.max_transfer,
        })
    }

    fn sockets(&self) -> Result<Sockets, ConfigError> {
        let client = match &self.proxy {
            Some(url) => {
                let proxy = Proxy::all(url.parse_proxy()?).map_err(unusable)?;
                let proxy = proxy.no_proxy(NoProxy::from_env());
                self.client(|builder| builder.proxy(proxy.clone()))?
            }
            None => self.client(|builder| builder)?,
        };
        let direct = match Exceptions::from_env() {
            Some(exceptions) => Some((self.client(ClientBuilder::no_proxy)?, exceptions)),
            None => None,
        };
        Ok(Sockets { client, direct })
    }

    pub(crate) fn client(
        &self,
        choose_proxy: impl Fn(ClientBuilder) -> ClientBuilder,
    ) -> Result<reqwest::Client, ConfigError> {
        let connect_timeout = positive("connect_timeout", self.connect_timeout)?;
        self.trust.build(|mut builder| {
            builder = choose_proxy(Sockets::configure(builder)).connect_timeout(connect_timeout);
            if let Some(customize) = &self.customize {
                builder = customize(builder);
            }
            builder
                .redirect(redirect::Policy::none())
                .build()
                .map_err(unusable)
        })
    }
}

fn unusable(error: reqwest::Error) -> ConfigError {
    let error = error.without_url();
    let cause = with_causes(&error);
    ConfigError::new(format!("the HTTP settings cannot be used: {cause}")).caused_by(error)
}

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
