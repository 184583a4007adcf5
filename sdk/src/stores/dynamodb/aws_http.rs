//! Carrying the AWS SDK's requests. Its own HTTPS client would choose rustls's crypto provider for
//! the whole application.

use std::convert::identity;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use reqwest::{Client, ClientBuilder, Request, Url};
use tokio::sync::OnceCell;

use super::REQUESTS_AT_ONCE;
use crate::error::ConfigError;
use crate::http::HttpSettings;
use crate::stores::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Each client is made when it is first needed, since that reads the system's root certificates.
#[derive(Debug, Default)]
struct HttpClients {
    https: OnceCell<Client>,
    /// Credentials come from a host's own services in plain HTTP, which no proxy may see.
    direct: OnceCell<Client>,
}

#[derive(Clone, Debug)]
struct AwsConnector {
    clients: Arc<HttpClients>,
    limit: Option<Duration>,
}

pub(super) fn client() -> SharedHttpClient {
    let clients = Arc::new(HttpClients::default());
    http_client_fn(move |wanted, _| {
        let connecting = wanted.connect_timeout().unwrap_or_default();
        SharedHttpConnector::new(AwsConnector {
            clients: Arc::clone(&clients),
            limit: wanted.read_timeout().map(|t| t.saturating_add(connecting)),
        })
    })
}

impl HttpClients {
    async fn for_url(&self, url: &Url) -> Result<&Client, ConfigError> {
        let (client, choose_proxy): (_, fn(_) -> ClientBuilder) = match url.scheme() {
            "https" => (&self.https, identity),
            _ => (&self.direct, ClientBuilder::no_proxy),
        };
        let settings = HttpSettings::new().connect_timeout(CONNECT_TIMEOUT);
        let pooled = |builder| choose_proxy(builder).pool_max_idle_per_host(REQUESTS_AT_ONCE);
        client
            .get_or_try_init(|| ready(settings.client(pooled)))
            .await
    }
}

impl HttpConnector for AwsConnector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let connector = self.clone();
        // The AWS SDK tries again after an error of this kind.
        HttpConnectorFuture::new(async {
            connector.send(request).await.map_err(ConnectorError::io)
        })
    }
}

impl AwsConnector {
    async fn send(self, request: HttpRequest) -> Result<HttpResponse, StoreError> {
        let request = request.try_into_http1x()?;
        let body = request
            .body()
            .bytes()
            .ok_or("the body is a stream")?
            .to_vec();
        let mut request = Request::try_from(request.map(|_| body))?;
        *request.timeout_mut() = self.limit;
        let client = self.clients.for_url(request.url()).await?;
        let answer = client.execute(request).await?;
        let (status, headers) = (answer.status(), answer.headers().clone());
        let mut response = HttpResponse::new(status.into(), SdkBody::from(answer.bytes().await?));
        *response.headers_mut() = headers.try_into()?;
        Ok(response)
    }
}
