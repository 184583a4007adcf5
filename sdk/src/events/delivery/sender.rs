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

use super::Platform;
use super::dispatcher::Post;
use super::foreign_batch::{PAYLOAD_ID, SCHEMA};
use super::forwarder::SingleTry;
use crate::error::SourceError;
use crate::http::Http;
use crate::logging;
use crate::runtime::compute;
use crate::sdk_key::SdkKey;

/// The slowest upload that is waited for, on top of the response timeout.
const SLOWEST_BYTES_PER_SECOND: u64 = 100_000;

/// Where one kind of SDK's events go.
#[derive(Debug, PartialEq)]
pub(super) struct Address {
    bulk_url: Url,
    diagnostic_url: Url,
    credential: Credential,
}

#[derive(Debug, PartialEq)]
pub(super) enum Credential {
    /// The one that the events were recorded under.
    SdkKey,
    MobileKey(SdkKey),
    /// The client-side ID.
    InPath,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Route {
    Bulk,
    Diagnostic,
}

impl Address {
    pub(super) fn new(base: &Url, bulk: &str, diagnostic: &str, credential: Credential) -> Self {
        let [bulk_url, diagnostic_url] = [bulk, diagnostic].map(|path| {
            let mut url = base.clone();
            url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
            url
        });
        Self {
            bulk_url,
            diagnostic_url,
            credential,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Sender {
    pub(super) http: Http,
    pub(super) address: Arc<ArcSwap<Address>>,
    /// `None` for server-side events.
    pub(super) platform: Option<Platform>,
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

    /// What describes a batch: its schema or its own sender's headers, and its ID if it has one.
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
        let patience =
            self.timeout + Duration::from_secs(body.len() as u64 / SLOWEST_BYTES_PER_SECOND);
        let reply = loop {
            let address = self.address.load_full();
            let url = match route {
                Route::Bulk => &address.bulk_url,
                Route::Diagnostic => &address.diagnostic_url,
            };
            let mut request = Request::new(Method::POST, url.clone());
            *request.headers_mut() = headers.clone();
            *request.body_mut() = Some(body.clone().into());
            let reply = match &address.credential {
                Credential::SdkKey => http.send(request, key, patience).await?,
                Credential::MobileKey(own) => http.send(request, own, patience).await?,
                Credential::InPath => http.send_without_key(request, patience).await?,
            };
            // The refusal of a credential that has been replaced meanwhile must not park the new one.
            if !reply.status().is_client_error() || Arc::ptr_eq(&address, &self.address.load()) {
                break reply;
            }
        };
        let reply = reply.success().await.map_err(|error| {
            let is_stand_in = self.key.load().stand_in().as_ref() == Some(key);
            match is_stand_in && error.status_code() == Some(401) {
                // It parks nothing, since the new key may be proven at any moment.
                true => SourceError::network(
                    "the old SDK key is refused, and the new one is not proven",
                ),
                false => self.explained(error),
            }
        })?;
        // Closing asks a batch's key whether the service has ever taken one.
        if self.platform.is_some() {
            key.set_accepted();
        }
        Ok(reply
            .header("date")
            .and_then(|date| httpdate::parse_http_date(date).ok()))
    }

    /// Names the credential to check, where that is not the SDK key.
    fn explained(&self, error: SourceError) -> SourceError {
        match (self.platform, error.status_code()) {
            (Some(platform), Some(status @ (401 | 403 | 404))) => {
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
