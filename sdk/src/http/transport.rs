//! What carries a request.

use futures_util::future::BoxFuture;
use reqwest::{Request, Response};

use super::network_error;
use crate::error::SourceError;

/// Sends one request, and follows no redirect. The simulation has one that needs no socket.
pub(crate) trait Transport: Send + Sync {
    fn execute(&self, request: Request) -> BoxFuture<'_, Result<Response, SourceError>>;
}

impl Transport for reqwest::Client {
    fn execute(&self, request: Request) -> BoxFuture<'_, Result<Response, SourceError>> {
        Box::pin(async { self.execute(request).await.map_err(network_error) })
    }
}
