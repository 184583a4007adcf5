//! Calls from the service back to the suite.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

/// Posts to the suite's callback URLs. Clones are cheap.
#[derive(Clone, Debug)]
pub(crate) struct Caller(reqwest::Client);

impl Caller {
    pub(crate) fn new() -> reqwest::Result<Self> {
        // Calls also come from the runtimes of clients, whose connections end with them.
        let client = reqwest::Client::builder().pool_max_idle_per_host(0);
        // Callbacks are plain HTTP, and rustls refuses to start where it looks for roots in vain.
        let client = client.tls_certs_only([]);
        client.no_proxy().timeout(TIMEOUT).build().map(Self)
    }

    /// Returns the body of a successful response.
    pub(crate) async fn post(&self, url: &str, body: String) -> reqwest::Result<String> {
        let request = self.0.post(url).header(CONTENT_TYPE, "application/json");
        let response = request.body(body).send().await?;
        response.error_for_status()?.text().await
    }

    /// Tells the suite of something. A failure is only logged: the suite notices the silence.
    pub(crate) async fn notify(&self, url: &str, notice: Value) {
        if let Err(error) = self.post(url, notice.to_string()).await {
            tracing::warn!(%error, "a callback failed");
        }
    }
}
