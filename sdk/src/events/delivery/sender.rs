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
use super::foreign_batch::{PAYLOAD_ID, SCHEMA};
use crate::error::SourceError;
use crate::http::Http;
use crate::logging;
use crate::runtime::compute;
use crate::sdk_key::SdkKey;

/// The slowest upload that is waited for, on top of the response timeout.
const SLOWEST_BYTES_PER_SECOND: u64 = 100_000;

#[derive(Clone, Debug)]
pub(super) struct Sender {
    pub(super) http: Http,
    pub(super) bulk_url: Url,
    pub(super) diagnostic_url: Url,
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
        self.post(http, &self.bulk_url, &post.key, headers, post.json)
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

    pub(super) async fn forward_diagnostic(&self, headers: HeaderMap, json: Bytes) {
        let (http, key) = (self.http.without_identity(), self.key.load_full());
        if let Err(error) = self
            .post(&http, &self.diagnostic_url, &key, headers, json)
            .await
        {
            logging::debug!(%error, "a forwarded diagnostic event was not delivered");
        }
    }

    pub(super) async fn post_diagnostic(&self, json: Vec<u8>) -> Result<(), SourceError> {
        self.post(
            &self.http,
            &self.diagnostic_url,
            &self.key.load_full(),
            HeaderMap::new(),
            json.into(),
        )
        .await
        .map(drop)
    }

    async fn post(
        &self,
        http: &Http,
        url: &Url,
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
        let mut request = Request::new(Method::POST, url.clone());
        *request.headers_mut() = headers;
        *request.body_mut() = Some(body.into());
        let stand_in = key.stand_in();
        let reply = http.send(request, stand_in.as_ref().unwrap_or(key), patience);
        let reply = reply.await?.success().await.map_err(|error| {
            match stand_in.is_some() && error.status_code() == Some(401) {
                // It parks nothing, since the new key may be proven at any moment.
                true => SourceError::network(
                    "the old SDK key is refused, and the new one is not proven",
                ),
                false => error,
            }
        })?;
        Ok(reply
            .header("date")
            .and_then(|date| httpdate::parse_http_date(date).ok()))
    }
}

fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}
