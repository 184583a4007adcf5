//! `GET /changes`.

use std::time::SystemTime;

use flagkeel::Client;
use flagkeel::sources::ItemKind;
use futures_util::FutureExt;
use hyper::header::CACHE_CONTROL;
use hyper::{StatusCode, Uri};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::reply::{self, JSON, Refusal, Reply, ReplyExt};
use crate::relay::environment::Environment;

pub(super) async fn answer(environment: &Environment, uri: &Uri) -> Result<Reply, Refusal> {
    let since = parameter(uri, "since").map(|text| humantime::parse_duration(&text));
    let since = since.transpose().or(Err(Refusal::new(
        StatusCode::BAD_REQUEST,
        "`since` must be a duration, such as 30m",
    )))?;
    let start = since.and_then(|since| SystemTime::now().checked_sub(since));
    let (client, key) = (environment.client.clone(), parameter(uri, "key"));
    // Finding what a flag depends on decodes its segments, which may be large.
    let body = spawn_blocking(move || changes(&client, key.as_deref(), start).to_string());
    let body = body.await.or(Err(Refusal::stopping()))?;
    let reply = reply::whole(StatusCode::OK, JSON, body + "\n").with(CACHE_CONTROL, "no-store");
    Ok(reply.with_staleness(&environment.published.borrow()))
}

fn changes(client: &Client, key: Option<&str>, start: Option<SystemTime>) -> Value {
    let mut changes = key.map_or_else(|| client.history(), |key| client.history_of(key));
    changes.retain(|entry| start.is_none_or(|start| entry.time >= start));
    let flags = client.updates().changed().now_or_never().flatten();
    let is_unknown = key.zip(flags.as_ref()).is_some_and(|(key, flags)| {
        flags.snapshot().get(ItemKind::Flag, key).is_none()
            && !client.status().overrides().contains(&key)
    });
    json!({"changes": changes, "hasData": flags.is_some(), "isUnknownFlag": is_unknown})
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = uri.query()?.split('&');
    let text = pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
    Some(
        percent_decode_str(&text.replace('+', " "))
            .decode_utf8_lossy()
            .into(),
    )
}
