//! Base URLs, and the rule that keeps the SDK key from a default host once any URL is set.

use std::fmt;

use reqwest::Url;
use serde::Deserialize;

use crate::error::{ConfigError, ensure};
use crate::secret::Secret;

/// A URL as the application gave it. It is never shown, since it may hold a password or token.
#[derive(Clone, Deserialize)]
#[serde(from = "Secret")]
pub(crate) struct UrlSetting(String);

impl From<Secret> for UrlSetting {
    fn from(url: Secret) -> Self {
        Self(url.text)
    }
}

impl From<UrlSetting> for String {
    fn from(url: UrlSetting) -> Self {
        url.0
    }
}

impl UrlSetting {
    pub(crate) fn new(url: impl Into<String>) -> Self {
        Self(url.into())
    }

    /// Any HTTP or HTTPS URL.
    pub(crate) fn parse(&self, setting: &str) -> Result<Url, ConfigError> {
        let refuse = |problem: &dyn fmt::Display| {
            ConfigError::new(format!(
                "`{setting}` is not a usable URL ({problem}); write it like https://host:8030"
            ))
        };
        let url = Url::parse(self.0.trim()).map_err(|error| refuse(&error).caused_by(error))?;
        match url.scheme() {
            "https" if !cfg!(any(feature = "rustls-no-provider", feature = "native-tls")) => Err(
                refuse(&"HTTPS needs flagkeel's `rustls` or `native-tls` feature"),
            ),
            "http" | "https" => Ok(url),
            _ => Err(refuse(&"it must start with http:// or https://")),
        }
    }

    /// A URL that requests go to.
    pub(crate) fn parse_target(&self, setting: &str) -> Result<Url, ConfigError> {
        let url = self.parse(setting)?;
        ensure(
            url.username().is_empty() && url.password().is_none(),
            format_args!(
                "`{setting}` has a user or password in it; remove them, since requests are \
                 authorized by a header"
            ),
        )?;
        Ok(url)
    }

    pub(super) fn parse_proxy(&self) -> Result<Url, ConfigError> {
        let url = self.parse("proxy")?;
        // An unescaped password would otherwise have a part of it looked up as the host.
        ensure(
            url.path() == "/" && url.query().is_none() && url.fragment().is_none(),
            "`proxy` has more after its host and port; remove that, and in a password write \
             `/` as %2F, `?` as %3F and `#` as %23",
        )?;
        Ok(url)
    }

    fn parse_base(&self, setting: &str) -> Result<Url, ConfigError> {
        let url = self.parse_target(setting)?;
        ensure(
            url.query().is_none() && url.fragment().is_none(),
            format_args!("`{setting}` has a query or fragment; remove all from the `?` or `#` on"),
        )?;
        Ok(url)
    }
}

impl fmt::Debug for UrlSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // With some characters in a password, part of it would pass for the host.
        let url = Url::parse(&self.0).ok().filter(|_| !self.0.contains('@'));
        f.debug_struct("Url")
            .field("host", &url.as_ref().and_then(Url::host_str))
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    Stream,
    Poll,
    Events,
}

impl Service {
    const ALL: [Self; 3] = [Self::Stream, Self::Poll, Self::Events];

    fn default_url(self) -> &'static str {
        match self {
            Self::Stream => "https://stream.launchdarkly.com",
            Self::Poll => "https://sdk.launchdarkly.com",
            Self::Events => "https://events.launchdarkly.com",
        }
    }

    fn setting(self) -> &'static str {
        match self {
            Self::Stream => "stream_url",
            Self::Poll => "poll_url",
            Self::Events => "events_url",
        }
    }
}

/// The client's base URLs. It notes what each component takes, to check the whole at the end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Endpoints {
    pub(crate) base: Option<UrlSetting>,
    by_service: [Option<UrlSetting>; 3],
    any_own_url: bool,
    /// Whether any component sends the SDK key.
    pub(crate) is_key_sent: bool,
    /// The origins, without the path or query that may hold a token.
    in_use: Vec<Url>,
    customised: Vec<Service>,
    on_default_host: Vec<String>,
}

impl Endpoints {
    pub(crate) fn set(&mut self, service: Service, url: UrlSetting) {
        self.by_service[service as usize] = Some(url);
    }

    /// The URL of `path` for `component`, which may have a base URL of its `own`.
    pub(crate) fn url(
        &mut self,
        component: &str,
        service: Service,
        own: Option<&UrlSetting>,
        path: &str,
    ) -> Result<Url, ConfigError> {
        let shared = || {
            self.by_service[service as usize]
                .as_ref()
                .map(|url| (url, service.setting()))
        };
        let base = || self.base.as_ref().map(|url| (url, "base_url"));
        let mut url = match own
            .map(|url| (url, "base_url"))
            .or_else(shared)
            .or_else(base)
        {
            Some((url, setting)) => {
                let url = url.parse_base(setting)?;
                self.customised.push(service);
                url
            }
            None => {
                let entry = format!("{component} (`{}`)", service.setting());
                if !self.on_default_host.contains(&entry) {
                    self.on_default_host.push(entry);
                }
                UrlSetting::new(service.default_url()).parse_base(service.setting())?
            }
        };
        self.note(&url);
        self.is_key_sent = true;
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        Ok(url)
    }

    /// The client's URL for a service, if the application gave one.
    pub(crate) fn given(&self, service: Service) -> Option<&UrlSetting> {
        self.by_service[service as usize]
            .as_ref()
            .or(self.base.as_ref())
    }

    /// Where browsers would poll. It is a default host only if one is in use anyway.
    pub(crate) fn browser_base(&self) -> Option<Url> {
        match self.given(Service::Poll) {
            Some(url) => url.parse_base(Service::Poll.setting()).ok(),
            None if self.on_default_host.is_empty() => None,
            None => Url::parse("https://clientsdk.launchdarkly.com").ok(),
        }
    }

    /// Notes a source whose URLs are wholly its own.
    pub(crate) fn note_own_url(&mut self, url: &Url) {
        self.any_own_url = true;
        self.note(url);
    }

    fn note(&mut self, url: &Url) {
        self.in_use.extend(url.join("/"));
    }

    pub(super) fn in_use(&self) -> impl Iterator<Item = &Url> {
        self.in_use.iter()
    }

    pub(crate) fn is_customised(&self, service: Service) -> bool {
        self.customised.contains(&service)
    }

    /// Checks that every URL given is sound, and that none in use was left at its default beside them.
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let by_service =
            Service::ALL.map(|service| (&self.by_service[service as usize], service.setting()));
        let mut any_given = self.any_own_url || !self.customised.is_empty();
        for (url, setting) in by_service.into_iter().chain([(&self.base, "base_url")]) {
            any_given |= url
                .as_ref()
                .map(|url| url.parse_base(setting))
                .transpose()?
                .is_some();
        }
        ensure(
            !any_given || self.on_default_host.is_empty(),
            format_args!(
                "a URL was set, but not for {}, which would send the SDK key to LaunchDarkly's own \
                 host; set those too, or set them all with the client's `base_url`",
                self.on_default_host.join(", ")
            ),
        )
    }
}
