//! The one HTTP client: headers, timeouts, redirects and size limits.

mod endpoints;
mod gzip;
mod identity;
mod proxy;
mod relay_ages;
mod settings;
mod sse;
mod tls;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderMap, HeaderValue, StatusCode};
use reqwest::{Request, Response};
use tokio::time::timeout;

pub(crate) use self::endpoints::{Endpoints, Service, UrlSetting};
pub(crate) use self::identity::Identity;
pub(crate) use self::relay_ages::RelayAges;
pub use self::settings::HttpSettings;
pub(crate) use self::sse::{EventStream, StreamItem};
#[cfg(feature = "redis")]
pub(crate) use self::tls::{crypto_provider, with_advice};
pub(crate) use self::transport::Transport;
use crate::callback::Callback;
use crate::contain;
use crate::error::{SourceError, with_causes};
use crate::sdk_key::SdkKey;

const MAX_REDIRECTS: usize = 10;
const MAX_ERROR_BODY: usize = 64 * 1024;

#[derive(Clone, Debug)]
pub(crate) struct Http {
    transport: Callback<dyn Transport>,
    identity: Arc<HeaderMap>,
    max_transfer: usize,
}

impl Http {
    /// The same client, for requests that are made on another SDK's behalf.
    pub(crate) fn without_identity(&self) -> Self {
        Self {
            identity: Arc::default(),
            ..self.clone()
        }
    }

    /// Sends `request` with the key, and waits up to `time_limit` for the headers of the final response.
    pub(crate) async fn send(
        &self,
        mut request: Request,
        key: &SdkKey,
        time_limit: Duration,
    ) -> Result<Reply, SourceError> {
        key.check_environment()?;
        request.headers_mut().insert(AUTHORIZATION, key.header());
        let mut reply = self.send_without_key(request, time_limit).await?;
        if reply.status().as_u16() < 400 {
            key.set_accepted();
        }
        reply.had_key = true;
        Ok(reply)
    }

    pub(crate) async fn send_without_key(
        &self,
        mut request: Request,
        time_limit: Duration,
    ) -> Result<Reply, SourceError> {
        let headers = request.headers_mut();
        for (name, value) in self.identity.iter() {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        let (response, other_origin) = timeout(time_limit, self.follow(request))
            .await
            .map_err(|_| SourceError::slow_response(time_limit))??;
        Ok(Reply {
            response,
            had_key: false,
            other_origin,
            time_limit,
            max_transfer: self.max_transfer,
        })
    }

    /// reqwest's own redirects would turn a POST of events into a GET that "succeeds", and would
    /// carry a paged source's secret headers to another origin.
    ///
    /// It also returns the response's origin, if secrets were dropped on the way there.
    async fn follow(
        &self,
        mut request: Request,
    ) -> Result<(Response, Option<String>), SourceError> {
        let has_secrets = |it: &Request| it.headers().values().any(HeaderValue::is_sensitive);
        let had_secrets = has_secrets(&request);
        for _ in 0..=MAX_REDIRECTS {
            let again = request.try_clone();
            let other_origin = (had_secrets && !has_secrets(&request))
                .then(|| request.url().origin().ascii_serialization());
            // The libraries underneath log, and start threads to look names up. Either can panic.
            let sent = contain::future(self.transport.execute(request)).await;
            let response = sent.map_err(SourceError::network)??;
            match again.and_then(|again| redirected(again, &response)) {
                Some(next) => request = next,
                None => return Ok((response, other_origin)),
            }
        }
        Err(SourceError::network(format_args!(
            "more than {MAX_REDIRECTS} redirects"
        )))
    }
}

fn redirected(mut request: Request, response: &Response) -> Option<Request> {
    if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
        return None;
    }
    let target = request
        .url()
        .join(response.headers().get(LOCATION)?.to_str().ok()?)
        .ok()?;
    if target.origin() != request.url().origin() {
        let public = request
            .headers()
            .iter()
            .filter(|(_, value)| !value.is_sensitive());
        *request.headers_mut() = public
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
    }
    *request.url_mut() = target;
    Some(request)
}

fn network_error(error: reqwest::Error) -> SourceError {
    // A paged source's URL may have a token in it.
    let error = error.without_url();
    SourceError::network(tls::with_advice(with_causes(&error))).caused_by(error)
}

/// A response whose body is still to be read.
#[derive(Debug)]
pub(crate) struct Reply {
    response: Response,
    /// Whether the first request had the SDK key.
    had_key: bool,
    /// The origin that answered, if a redirect to it dropped the key or other secret headers.
    other_origin: Option<String>,
    time_limit: Duration,
    max_transfer: usize,
}

impl Reply {
    pub(crate) fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub(crate) fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers().get(name)?.to_str().ok()?.trim())
    }

    /// Turns anything but a 2xx into an error that has the start of the body.
    pub(crate) async fn success(mut self) -> Result<Self, SourceError> {
        if self.status().is_success() {
            return Ok(self);
        }
        let body = self.start_of_body().await;
        let status = self.status();
        let error = SourceError::response(status, self.headers().clone(), body);
        let secrets = match self.had_key {
            true => "the SDK key",
            false => "the source's `headers`",
        };
        Err(match (status.as_u16(), self.other_origin) {
            (401 | 403, Some(origin)) => error.saying(format_args!(
                "HTTP {status} after a redirect to {origin}, which was asked without {secrets} \
                 because it is another origin; if it is yours, set it as the URL"
            )),
            (401 | 403, None) if !self.had_key => error.saying(format_args!(
                "HTTP {status} (check {secrets}, or set `send_sdk_key` if the service takes the \
                 SDK key)"
            )),
            _ => error,
        })
    }

    /// As much of a short body as comes in time. The status matters more, so nothing here fails.
    pub(crate) async fn start_of_body(&mut self) -> Vec<u8> {
        let mut body = Vec::new();
        let _ = timeout(self.time_limit, async {
            while body.len() < MAX_ERROR_BODY
                && let Ok(Some(chunk)) = self.response.chunk().await
            {
                body.extend_from_slice(&chunk);
            }
        })
        .await;
        body.truncate(MAX_ERROR_BODY);
        body
    }

    /// Reads the whole body, calling `progress` with the size of each piece as it arrives.
    pub(crate) async fn body<F>(
        mut self,
        progress: impl Fn(usize) -> F,
    ) -> Result<Vec<u8>, SourceError>
    where
        F: Future<Output = ()>,
    {
        let time_limit = self.time_limit;
        let mut body = Vec::new();
        while let Some(chunk) = timeout(time_limit, self.chunk())
            .await
            .map_err(|_| SourceError::slow_response(time_limit))??
        {
            check_size("the response", body.len() + chunk.len(), self.max_transfer)?;
            body.extend_from_slice(&chunk);
            progress(chunk.len()).await;
        }
        Ok(body)
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, SourceError> {
        self.response.chunk().await.map_err(network_error)
    }
}

/// Refuses `what` if it has grown past the limit on a transfer.
pub(crate) fn check_size(what: &str, bytes: usize, limit: usize) -> Result<(), SourceError> {
    if bytes <= limit {
        return Ok(());
    }
    Err(SourceError::invalid_data(format_args!(
        "{what} is larger than `max_transfer_size`, which is {limit} bytes"
    )))
}
