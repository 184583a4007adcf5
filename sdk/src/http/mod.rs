//! The one HTTP client: headers, timeouts, redirects and size limits.

mod endpoints;
mod gzip;
mod http_settings;
mod identity;
mod proxy;
mod sse;
mod tls;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderMap, StatusCode};
use reqwest::{Request, Response};
use tokio::time::timeout;

pub(crate) use self::endpoints::{Endpoints, Service, UrlSetting};
pub use self::http_settings::HttpSettings;
pub(crate) use self::identity::Identity;
pub(crate) use self::sse::{EventStream, StreamItem};
#[cfg(feature = "redis")]
pub(crate) use self::tls::{crypto_provider, with_cure};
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
    /// Sends `request` and waits up to `patience` for the headers of the final response.
    pub(crate) async fn send(
        &self,
        mut request: Request,
        key: &SdkKey,
        patience: Duration,
    ) -> Result<Reply, SourceError> {
        let headers = request.headers_mut();
        headers.entry(AUTHORIZATION).or_insert_with(|| key.header());
        for (name, value) in self.identity.iter() {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        let (response, went_without_key) = timeout(patience, self.follow(request))
            .await
            .map_err(|_| SourceError::slow_response(patience))??;
        if response.status().as_u16() < 400 {
            key.set_accepted();
        }
        Ok(Reply {
            response,
            went_without_key,
            patience,
            max_transfer: self.max_transfer,
        })
    }

    /// reqwest's own redirects would turn a POST of events into a GET that "succeeds", and would
    /// carry a paged source's secret headers to another origin.
    ///
    /// With the response comes its origin, if the key was dropped on the way there.
    async fn follow(
        &self,
        mut request: Request,
    ) -> Result<(Response, Option<String>), SourceError> {
        for _ in 0..=MAX_REDIRECTS {
            let again = request.try_clone();
            let went_without_key = (!request.headers().contains_key(AUTHORIZATION))
                .then(|| request.url().origin().ascii_serialization());
            // The libraries underneath log, and start threads to look names up. Either can panic.
            let sent = contain::future(self.transport.execute(request)).await;
            let response = sent.map_err(SourceError::network)??;
            match again.and_then(|again| redirected(again, &response)) {
                Some(next) => request = next,
                None => return Ok((response, went_without_key)),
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
    SourceError::network(tls::with_cure(with_causes(&error.without_url())))
}

/// A response whose body is still to be read.
#[derive(Debug)]
pub(crate) struct Reply {
    response: Response,
    /// The origin that answered, if a redirect to it dropped the key.
    went_without_key: Option<String>,
    patience: Duration,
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
        Err(match self.went_without_key {
            Some(origin) if matches!(status.as_u16(), 401 | 403) => error.saying(format_args!(
                "HTTP {status} after a redirect to {origin}, which was asked without the SDK key \
                 because it is another origin; if it is yours, set it as the URL"
            )),
            _ => error,
        })
    }

    /// As much of a short body as comes in time. The status matters more, so nothing here fails.
    pub(crate) async fn start_of_body(&mut self) -> Vec<u8> {
        let mut body = Vec::new();
        let _ = timeout(self.patience, async {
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
        let patience = self.patience;
        let mut body = Vec::new();
        while let Some(chunk) = timeout(patience, self.chunk())
            .await
            .map_err(|_| SourceError::slow_response(patience))??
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
