//! What streams and polls of the flag service have in common.

use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::{Request, Url};

use super::{Attempt, Report, SourceError};
use crate::dataset::Family;
use crate::http::{Http, RelayAges, Reply};

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[derive(Clone, Debug)]
pub(super) enum Protocol {
    Fdv2,
    Fdv1 { filter: Option<String> },
}

impl Protocol {
    pub(super) fn family(&self) -> Family {
        match self {
            Self::Fdv2 => Family::Fdv2,
            Self::Fdv1 { .. } => Family::Fdv1,
        }
    }
}

/// One of the service's four data endpoints.
#[derive(Debug)]
pub(super) struct DataRoute {
    pub(super) http: Http,
    pub(super) url: Url,
    pub(super) protocol: Protocol,
}

impl DataRoute {
    pub(super) fn url_for(&self, attempt: &Attempt) -> Url {
        let parameter = match &self.protocol {
            Protocol::Fdv2 => attempt.selector().map(|selector| ("basis", selector)),
            Protocol::Fdv1 { filter } => filter.as_deref().map(|filter| ("filter", filter)),
        };
        with_query(&self.url, parameter.as_slice())
    }

    /// Sends a request, and reports what the headers of any response say. A 304 is a success if
    /// `can_be_unchanged`.
    pub(super) async fn get(
        &self,
        url: Url,
        headers: HeaderMap,
        can_be_unchanged: bool,
        attempt: &Attempt,
    ) -> Result<Reply, SourceError> {
        let mut request = Request::new(Method::GET, url);
        *request.headers_mut() = headers;
        let mut reply = self
            .http
            .send(request, &attempt.key, attempt.response_timeout)
            .await?;

        if reply
            .header("x-ld-fd-fallback")
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
        {
            let ttl = reply
                .header("x-ld-fd-fallback-ttl")
                .and_then(|seconds| seconds.parse().ok());
            attempt
                .report(Report::Directive(ttl.map(Duration::from_secs)))
                .await;
        }
        if !(reply.status() == StatusCode::NOT_MODIFIED && can_be_unchanged) {
            reply = reply.success().await?;
        }
        match reply.header("x-ld-envid").filter(|id| !id.is_empty()) {
            Some(id) => attempt.report(Report::Environment(id.to_owned())).await,
            None => attempt.key.expect_nothing(),
        }
        if let Some(ages) = RelayAges::of(&reply) {
            attempt.report(Report::Heartbeat(Some(ages))).await;
        }
        Ok(reply)
    }
}

/// `url` with `parameters` in its query, in place of any with the same names. A space becomes
/// `%20`, which every server reads.
pub(super) fn with_query(url: &Url, parameters: &[(impl AsRef<str>, impl AsRef<str>)]) -> Url {
    let encode = |text| utf8_percent_encode(text, UNRESERVED);
    let is_replaced = |pair: &str| {
        let name = pair.split_once('=').map_or(pair, |(name, _)| name);
        let name = percent_decode_str(name).decode_utf8_lossy();
        parameters.iter().any(|(new, _)| new.as_ref() == name)
    };
    let kept = url.query().unwrap_or_default().split_terminator('&');
    let kept = kept.filter(|pair| !is_replaced(pair)).map(str::to_owned);
    let added = parameters
        .iter()
        .map(|(name, value)| format!("{}={}", encode(name.as_ref()), encode(value.as_ref())));
    let query = kept.chain(added).collect::<Vec<_>>().join("&");
    let mut url = url.clone();
    url.set_query((!query.is_empty()).then_some(&query));
    url
}
