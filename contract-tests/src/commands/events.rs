//! Tracking and flushing.

use flagkeel::{Client, CustomEvent};
use serde::Deserialize;
use serde_json::Value;

use super::Subject;
use crate::with::With;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Track {
    event_key: String,
    #[serde(flatten)]
    subject: Subject,
    data: Option<Value>,
    metric_value: Option<f64>,
}

pub(super) fn track(client: &Client, request: Track) {
    let event = CustomEvent::new(request.event_key)
        .with(request.data, CustomEvent::data)
        .with(request.metric_value, CustomEvent::metric);
    client.track(event, &request.subject.0);
}

/// Suites go on while a flush is under way, and may be the ones holding it up.
pub(super) fn start_flush(client: &Client) {
    let client = client.clone();
    tokio::spawn(async move {
        if let Err(error) = client.flush().await {
            tracing::info!(%error, "a flush left events undelivered");
        }
    });
}
