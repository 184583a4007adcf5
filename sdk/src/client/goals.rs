//! Asking the flag service for the clicks and page views that its browser SDKs report.

use std::time::Duration;

use reqwest::{Method, Request, Url};
use serde::de::IgnoredAny;
use tokio::runtime::Handle;

use crate::error::SourceError;
use crate::http::Http;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct GoalService {
    pub(super) http: Http,
    pub(super) base: Url,
    pub(super) runtime: Handle,
}

impl GoalService {
    pub(super) async fn fetch(&self, client_id: &str) -> Result<Vec<u8>, SourceError> {
        let (http, mut url) = (self.http.clone(), self.base.clone());
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["sdk", "goals", client_id]);
        }
        let fetch = self.runtime.spawn(async move {
            let reply = http.send_without_key(Request::new(Method::GET, url), TIMEOUT);
            let json = reply.await?.success().await?.body(async |_| ()).await?;
            match serde_json::from_slice::<Vec<IgnoredAny>>(&json) {
                Ok(_) => Ok(json),
                Err(_) => Err(SourceError::invalid_data("the goals are no JSON list")),
            }
        });
        let closed = |_| Err(SourceError::network("the client is closed"));
        fetch.await.unwrap_or_else(closed)
    }
}
