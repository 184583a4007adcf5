//! What carries a request.

use std::cell::Cell;

use futures_util::future::BoxFuture;
use reqwest::{Client, ClientBuilder, Request, Response};
use tower::util::MapResponseLayer;

use super::proxy::Exceptions;
use super::{gzip, network_error};
use crate::error::SourceError;

/// Idle connections to one host. A request may meet that many dead ones before it gets a new one.
/// Only a forwarder of events opens more than a few, and it would otherwise keep opening new ones.
const MAX_KEPT_CONNECTIONS: usize = 1024;

tokio::task_local! {
    /// Whether the request being polled has made a connection of its own.
    static HAS_CONNECTED: Cell<bool>;
}

/// Sends one request, and follows no redirect. The simulation has one that needs no socket.
pub(crate) trait Transport: Send + Sync {
    fn execute(&self, request: Request) -> BoxFuture<'_, Result<Response, SourceError>>;
}

/// The transport that uses sockets.
pub(super) struct Sockets {
    pub(super) client: Client,
    /// A client with no proxy, and the hosts that it is for.
    pub(super) direct: Option<(Client, Exceptions)>,
}

impl Sockets {
    /// Sets up how a client keeps its connections.
    pub(super) fn configure(builder: ClientBuilder) -> ClientBuilder {
        builder
            // Any crate can turn on HTTP/2, under which every retry shares the connection that hung.
            .http1_only()
            .pool_max_idle_per_host(MAX_KEPT_CONNECTIONS)
            .connector_layer(MapResponseLayer::new(|connection| {
                // A connection that completes after its request has taken another belongs to no
                // request.
                let _ = HAS_CONNECTED.try_with(|has_connected| has_connected.set(true));
                connection
            }))
    }
}

impl Transport for Sockets {
    fn execute(&self, mut request: Request) -> BoxFuture<'_, Result<Response, SourceError>> {
        let client = match &self.direct {
            Some((direct, exceptions)) if exceptions.cover(request.url()) => direct,
            _ => &self.client,
        };
        gzip::offer(&mut request);
        let response = retry_on_dead_connection(client, request);
        Box::pin(async { response.await.map(gzip::decode).map_err(network_error) })
    }
}

/// A server may drop a kept connection just as a request arrives, which says nothing of its health.
/// Sending again is safe: our only POSTs are events, which the service tells apart by their ID.
async fn retry_on_dead_connection(client: &Client, request: Request) -> reqwest::Result<Response> {
    for _ in 0..MAX_KEPT_CONNECTIONS {
        let Some(copy) = request.try_clone() else {
            break;
        };
        let attempt = async { (client.execute(copy).await, HAS_CONNECTED.with(Cell::get)) };
        match HAS_CONNECTED.scope(Cell::new(false), attempt).await {
            (Err(error), false) if is_dropped(&error) => {}
            (outcome, _) => return outcome,
        }
    }
    client.execute(request).await
}

fn is_dropped(error: &reqwest::Error) -> bool {
    error.is_request() && !error.is_connect()
}
