//! HTTP calls to the test service.

use std::error::Error;
use std::sync::mpsc;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};

use super::check::{Check, TIMEOUT};
use super::client::Client;
use super::config::Config;
use crate::background::Background;

type AnyError = Box<dyn Error + Send + Sync>;

pub(super) struct Service {
    url: String,
    capabilities: Vec<String>,
    http: HttpClient<HttpConnector, Full<Bytes>>,
    background: Background,
}

impl Service {
    pub(super) fn connect(url: &str) -> Check<Self> {
        if !url.starts_with("http://") {
            return Err(format!(
                "the test service's URL must begin with http://, unlike {url:?}"
            ));
        }
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let mut service = Self {
            url: url.trim_end_matches('/').to_owned(),
            capabilities: Vec::new(),
            http: HttpClient::builder(TokioExecutor::new()).build(connector),
            background: Background::start().map_err(|error| error.to_string())?,
        };
        let status = service.call(Method::GET, &format!("{}/", service.url), None);
        let status = status.map_err(|why| format!("no test service answers at {url}: {why}"))?;
        let capabilities = status.body()["capabilities"]
            .as_array()
            .into_iter()
            .flatten();
        service.capabilities = capabilities
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect();
        Ok(service)
    }

    pub(super) fn has(&self, capability: &str) -> bool {
        self.capabilities
            .iter()
            .any(|declared| declared == capability)
    }

    /// The body of a 2xx response is JSON or null; any other response is a failure.
    pub(super) fn call(
        &self,
        method: Method,
        url: &str,
        body: Option<Value>,
    ) -> Check<Response<Value>> {
        let response = self
            .exchange(method, url, body)
            .map_err(|error| describe(&*error))?;
        if !response.status().is_success() {
            let text = String::from_utf8_lossy(response.body());
            return Err(format!(
                "the test service answered {}: {text:?}",
                response.status()
            ));
        }
        Ok(response.map(|body| serde_json::from_slice(&body).unwrap_or_default()))
    }

    fn exchange(
        &self,
        method: Method,
        url: &str,
        body: Option<Value>,
    ) -> Result<Response<Bytes>, AnyError> {
        let request = Request::builder()
            .method(method)
            .uri(url)
            .header(CONTENT_TYPE, "application/json");
        let request = request.body(body.map(|body| body.to_string()).unwrap_or_default().into())?;
        let http = self.http.clone();
        let exchange = async move {
            let (head, body) = http.request(request).await?.into_parts();
            Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
        };
        let (sender, answer) = mpsc::channel();
        // Longer than a client is given to start, so that the service's own error comes first.
        let timed = async move { sender.send(tokio::time::timeout(2 * TIMEOUT, exchange).await) };
        self.background.runtime.spawn(timed);
        answer.recv()??
    }
}

/// The test service, as one named test uses it.
pub(super) struct Sdk<'a> {
    pub(super) service: &'a Service,
    pub(super) test: &'a str,
}

impl Sdk<'_> {
    pub(super) fn start(&self, config: Config) -> Check<Client<'_>> {
        let base = &self.service.url;
        let body = json!({"tag": self.test, "configuration": config.into_json()});
        let created = self
            .service
            .call(Method::POST, &format!("{base}/"), Some(body));
        let created = created.map_err(|why| format!("creating a client: {why}"))?;
        let location = created
            .headers()
            .get(LOCATION)
            .and_then(|location| location.to_str().ok());
        let location = location.ok_or("creating a client: the answer has no Location header")?;
        let url = if location.starts_with("http://") {
            location.to_owned()
        } else {
            format!("{base}/{}", location.trim_start_matches('/'))
        };
        Ok(Client::new(self.service, url))
    }
}

fn describe(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
