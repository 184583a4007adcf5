//! Posting to the events service.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use reqwest::{Request, Url};
use uuid::Uuid;

use super::dispatcher::Post;
use super::forwarder::SingleTry;
use super::{PAYLOAD_ID, Platform, SCHEMA};
use crate::error::SourceError;
use crate::http::Http;
use crate::logging;
use crate::runtime::compute;
use crate::sdk_key::SdkKey;

/// The slowest upload that is waited for, on top of the response timeout.
const SLOWEST_BYTES_PER_SECOND: u64 = 100_000;

#[derive(Clone, Copy, Debug)]
pub(super) enum Route {
    Bulk,
    Diagnostic,
}

#[derive(Clone, Debug)]
pub(super) struct Sender {
    pub(super) http: Http,
    pub(super) base_url: Url,
    /// `None` for server-side events.
    pub(super) platform: Option<Platform>,
    /// With a platform, it is the client-side ID or the mobile key.
    pub(super) key: Arc<ArcSwap<SdkKey>>,
    /// Random. A batch's payload ID is this, with the batch's number mixed into its last bits.
    pub(super) first_payload_id: Uuid,
    pub(super) gzip: bool,
    pub(super) timeout: Duration,
}

impl Sender {
    /// Gives the time by the service's clock, if it says.
    pub(super) async fn post_events(&self, post: Post) -> Result<Option<SystemTime>, SourceError> {
        let http = match post.sender_headers {
            Some(_) => &self.http.without_identity(),
            None => &self.http,
        };
        let headers = self.batch_headers(post.sender_headers, Some(post.batch));
        self.post(http, Route::Bulk, &post.key, headers, post.json)
            .await
    }

    /// A batch's headers: its schema or its own sender's headers, and its ID if it has one.
    pub(super) fn batch_headers(
        &self,
        senders: Option<HeaderMap>,
        batch: Option<u64>,
    ) -> HeaderMap {
        let schema = (
            HeaderName::from_static(SCHEMA),
            HeaderValue::from_static("4"),
        );
        let mut headers = senders.unwrap_or_else(|| HeaderMap::from_iter([schema]));
        if let Some(batch) = batch {
            let id = Uuid::from_u128(self.first_payload_id.as_u128() ^ u128::from(batch));
            let id = HeaderValue::try_from(id.to_string()).expect("a UUID can stand in a header");
            headers.entry(PAYLOAD_ID).or_insert(id);
        }
        headers
    }

    pub(super) async fn post_once(&self, post: SingleTry) {
        let (http, key) = (self.http.without_identity(), self.key.load().for_events());
        let sent = self.post(&http, post.route, &key, post.headers, post.json);
        match sent.await {
            Ok(_) => drop(post.delivered.send(())),
            Err(error) => logging::debug!(%error, "an event that gets one try was not delivered"),
        }
    }

    pub(super) async fn post_diagnostic(&self, json: Vec<u8>) -> Result<(), SourceError> {
        let key = self.key.load().for_events();
        self.post(
            &self.http,
            Route::Diagnostic,
            &key,
            HeaderMap::new(),
            json.into(),
        )
        .await
        .map(drop)
    }

    async fn post(
        &self,
        http: &Http,
        route: Route,
        key: &SdkKey,
        mut headers: HeaderMap,
        mut body: Bytes,
    ) -> Result<Option<SystemTime>, SourceError> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if self.gzip {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            body = compute(body.len(), move || gzip(&body))
                .await
                .map_err(SourceError::terminal)?
                .into();
        }
        let time_limit =
            self.timeout + Duration::from_secs(body.len() as u64 / SLOWEST_BYTES_PER_SECOND);
        let mut request = Request::new(Method::POST, self.url(route, key));
        *request.headers_mut() = headers;
        *request.body_mut() = Some(body.into());
        let reply = match self.platform {
            Some(Platform::Browser) => http.send_without_key(request, time_limit).await?,
            _ => http.send(request, key, time_limit).await?,
        };
        let reply = reply.success().await.map_err(|error| {
            let is_stand_in = self.key.load().stand_in().as_ref() == Some(key);
            match is_stand_in && error.status_code() == Some(401) {
                // This error does not park delivery, since the new key may be proven at any moment.
                true => SourceError::network(
                    "the old SDK key is refused, and the new one is not proven",
                ),
                false => self.explained(error),
            }
        })?;
        // `Http` marks a key as accepted only if it is in a header, and a client-side ID is in the
        // path.
        key.set_accepted();
        Ok(reply
            .header("date")
            .and_then(|date| httpdate::parse_http_date(date).ok()))
    }

    fn url(&self, route: Route, key: &SdkKey) -> Url {
        let (path, id) = match (self.platform, route) {
            (None, Route::Bulk) => ("/bulk", ""),
            (None, Route::Diagnostic) => ("/diagnostic", ""),
            (Some(Platform::Browser), Route::Bulk) => ("/events/bulk/", key.expose()),
            (Some(Platform::Browser), Route::Diagnostic) => ("/events/diagnostic/", key.expose()),
            (Some(Platform::Mobile), Route::Bulk) => ("/mobile", ""),
            (Some(Platform::Mobile), Route::Diagnostic) => ("/mobile/events/diagnostic", ""),
        };
        let (mut url, base) = (self.base_url.clone(), self.base_url.path());
        url.set_path(&format!("{}{path}{id}", base.trim_end_matches('/')));
        url
    }

    /// Names the credential to check, where that is not the SDK key.
    fn explained(&self, error: SourceError) -> SourceError {
        match (self.platform, error.status_code()) {
            (Some(platform), Some(status)) if Platform::REFUSALS.contains(&status) => {
                let credential = platform.credential_name();
                error.saying(format_args!("HTTP {status} (check the {credential})"))
            }
            _ => error,
        }
    }
}

fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}
