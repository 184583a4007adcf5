//! Which requests go round the proxy.

use std::env;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;

/// The entries of `NO_PROXY` that reqwest passes over, though other programs obey them:
/// `host:8030`, `*.example.com` and `[::1]`.
#[derive(Debug)]
pub(super) struct Exceptions(Vec<(String, Option<u16>)>);

impl Exceptions {
    /// `None` if there is no such entry.
    pub(super) fn from_env() -> Option<Self> {
        Self::parse(&no_proxy())
    }

    fn parse(list: &str) -> Option<Self> {
        let entries = list.split(',').filter_map(|entry| {
            let entry = entry.trim();
            let with_port = entry
                .rsplit_once(':')
                // The end of a bare IPv6 address is no port.
                .filter(|(host, _)| host.ends_with(']') || !host.contains(':'))
                .and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
            let (host, port) = with_port.unwrap_or((entry, None));
            let host = host.trim_start_matches("*.").trim_matches(['[', ']']);
            (host != entry).then(|| (host.to_owned(), port))
        });
        let entries: Vec<_> = entries.collect();
        (!entries.is_empty()).then_some(Self(entries))
    }

    pub(super) fn cover(&self, url: &Url) -> bool {
        self.0.iter().any(|(host, port)| {
            port.is_none_or(|port| url.port_or_known_default() == Some(port)) && lists(host, url)
        })
    }
}

/// Whether a request for `url` goes through a proxy: the application's own if it `has_own`, or
/// else the environment's.
pub(super) fn carries(url: &Url, has_own: bool) -> bool {
    let is_meant = if has_own {
        !lists(&no_proxy(), url)
    } else {
        intercepts(&Matcher::from_system(), url)
    };
    is_meant && !Exceptions::from_env().is_some_and(|exceptions| exceptions.cover(url))
}

fn no_proxy() -> String {
    let list = env::var("NO_PROXY").or_else(|_| env::var("no_proxy"));
    list.unwrap_or_default()
}

/// Whether `hosts` has the host of `url`, by reqwest's own rules for domains and networks.
fn lists(hosts: &str, url: &Url) -> bool {
    let any_proxy = Matcher::builder().all("http://proxy.invalid");
    !intercepts(&any_proxy.no(hosts).build_lossy(), url)
}

fn intercepts(proxies: &Matcher, url: &Url) -> bool {
    let uri = url.as_str().parse();
    uri.is_ok_and(|uri| proxies.intercept(&uri).is_some())
}

#[cfg(test)]
mod tests {
    use super::Exceptions;

    #[test]
    fn an_entry_covers_its_host_on_its_port() {
        for (list, url, is_covered) in [
            ("localhost:8030", "http://localhost:8030/all", true),
            ("localhost:8030", "http://localhost:8031", false),
            ("localhost:8030", "http://notlocalhost:8030", false),
            ("a, .Corp.example:443 ", "https://relay.corp.example", true),
            ("corp.example:443", "http://relay.corp.example", false),
            ("*.corp.example", "http://relay.corp.example:1", true),
            ("[::1]:8030", "http://[::1]:8030", true),
            ("[::1]", "http://[::1]:8030", true),
            (":8030", "http://localhost:8030", false),
        ] {
            let exceptions = Exceptions::parse(list).unwrap();
            let url = url.parse().unwrap();
            assert_eq!(exceptions.cover(&url), is_covered, "{list} for {url}");
        }
        assert!(Exceptions::parse("localhost,::1,10.0.0.0/8,*,").is_none());
    }
}
