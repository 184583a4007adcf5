//! What streams and polls of the flag service have in common.

use std::fmt;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Request, Url};
use serde::Deserialize;

use super::{Attempt, Provenance, Report, SourceError};
use crate::http::{Http, Reply};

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
    pub(super) fn provenance(&self) -> Provenance {
        match self {
            Self::Fdv2 => Provenance::Fdv2,
            Self::Fdv1 { .. } => Provenance::Fdv1,
        }
    }
}

/// One of the service's four data endpoints.
#[derive(Debug)]
pub(super) struct Endpoint {
    pub(super) http: Http,
    pub(super) url: Url,
    pub(super) protocol: Protocol,
}

impl Endpoint {
    pub(super) fn url_for(&self, attempt: &Attempt) -> Url {
        let parameter = match &self.protocol {
            Protocol::Fdv2 => attempt.selector().map(|selector| ("basis", selector)),
            Protocol::Fdv1 { filter } => filter.as_deref().map(|filter| ("filter", filter)),
        };
        with_query(&self.url, parameter)
    }

    /// Gets a 2xx, or a 304, and reports what the headers of any response say.
    pub(super) async fn get(
        &self,
        url: Url,
        headers: HeaderMap,
        attempt: &Attempt,
    ) -> Result<Reply, SourceError> {
        let is_conditional = headers.contains_key(http::header::IF_NONE_MATCH);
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
        let can_be_unchanged = is_conditional || attempt.selector().is_some();
        if !(reply.status() == StatusCode::NOT_MODIFIED && can_be_unchanged) {
            reply = reply.success().await?;
        }
        if let Some(id) = reply.header("x-ld-envid").filter(|id| !id.is_empty()) {
            attempt.report(Report::Environment(id.to_owned())).await;
        }
        Ok(reply)
    }
}

/// `url` with `parameters` added to its query. A space becomes `%20`, which every server reads.
pub(super) fn with_query<'a>(
    url: &Url,
    parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Url {
    let encode = |text| utf8_percent_encode(text, UNRESERVED);
    let added = parameters
        .into_iter()
        .map(|(name, value)| format!("{}={}", encode(name), encode(value)));
    let query = url
        .query()
        .map(str::to_owned)
        .into_iter()
        .chain(added)
        .collect::<Vec<_>>();
    let mut url = url.clone();
    url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
    url
}

/// Reads a response as JSON. Bad UTF-8 fails it even in a member that is skipped.
pub(super) fn parse_body<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, SourceError> {
    let malformed = |cause: &dyn fmt::Display| {
        SourceError::invalid_data(format_args!("the response is malformed: {cause}"))
    };
    let text = str::from_utf8(body).map_err(|cause| malformed(&cause))?;
    serde_json::from_str(text).map_err(|cause| malformed(&cause))
}
