//! The HTTP endpoints.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use crate::callback::Caller;
use crate::capabilities;
use crate::commands::Command;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::instance::Instance;

const MAX_REQUEST_BYTES: usize = 64 * 1024 * 1024;

struct Service {
    instances: Mutex<HashMap<u64, Arc<Instance>>>,
    next_id: AtomicU64,
    caller: Caller,
    stop: Notify,
}

#[derive(Deserialize)]
struct Creation {
    /// The name of the test.
    tag: Option<String>,
    configuration: Config,
}

/// Answers on `listener` until `DELETE /`. It needs a multi-thread runtime, since hooks block.
///
/// # Errors
///
/// If the HTTP client for callbacks cannot be built.
pub async fn serve(listener: TcpListener) -> io::Result<()> {
    let service = Arc::new(Service {
        instances: Mutex::default(),
        next_id: AtomicU64::new(1),
        caller: Caller::new().map_err(io::Error::other)?,
        stop: Notify::new(),
    });
    let routes = Router::new()
        .route("/", get(describe).post(create).delete(stop))
        .route("/clients/{id}", post(command).delete(close))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(Arc::clone(&service));
    axum::serve(listener, routes)
        .with_graceful_shutdown(async move { service.stop.notified().await })
        .await
}

async fn describe() -> Json<Value> {
    Json(json!({
        "name": "flagkeel",
        "clientVersion": env!("CARGO_PKG_VERSION"),
        "capabilities": capabilities::declared(),
    }))
}

async fn stop(State(service): State<Arc<Service>>) -> StatusCode {
    service.stop.notify_one();
    StatusCode::NO_CONTENT
}

async fn create(State(service): State<Arc<Service>>, body: Bytes) -> Result<Response> {
    let Creation { tag, configuration } = serde_json::from_slice(&body)?;
    let id = service.next_id.fetch_add(1, Ordering::Relaxed);
    tracing::info!(id, test = ?tag.unwrap_or_default(), "starting a client");
    let instance = Instance::start(configuration, service.caller.clone()).await?;
    service.instances.lock().insert(id, Arc::new(instance));
    Ok((StatusCode::CREATED, [(LOCATION, format!("/clients/{id}"))]).into_response())
}

async fn command(
    State(service): State<Arc<Service>>,
    Path(id): Path<u64>,
    body: Bytes,
) -> Result<Response> {
    let instance = service.instances.lock().get(&id).cloned();
    let instance = instance.ok_or_else(|| no_client(id))?;
    let command: Command = serde_json::from_slice(&body)?;
    Ok(match command.run(&instance).await? {
        Value::Null => StatusCode::NO_CONTENT.into_response(),
        answer => Json(answer).into_response(),
    })
}

async fn close(State(service): State<Arc<Service>>, Path(id): Path<u64>) -> Result<StatusCode> {
    let instance = service.instances.lock().remove(&id);
    instance.ok_or_else(|| no_client(id))?.close().await;
    Ok(StatusCode::NO_CONTENT)
}

fn no_client(id: u64) -> Error {
    Error::not_found(format_args!("there is no client {id}"))
}
