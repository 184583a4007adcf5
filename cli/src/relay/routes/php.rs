//! `GET /sdk/flags`, `GET /sdk/flags/{key}` and `GET /sdk/segments/{key}`, with the SDK key.

use std::sync::Arc;

use flagkeel::sources::ItemKind;
use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, ETAG, VARY};
use percent_encoding::percent_decode_str;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use super::reply::{self, Refusal, Reply, ReplyExt};
use super::{Request, large_reply};
use crate::relay::environment::Environment;
use crate::relay::flags::{BareJson, Published, Wanted, is_small};

pub(super) fn has_route(path: &str) -> bool {
    let path = path.trim_matches('/');
    path == "sdk/flags" || path.starts_with("sdk/flags/") || path.starts_with("sdk/segments/")
}

pub(super) async fn answer(
    environment: &Arc<Environment>,
    request: Request,
    hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    environment.usage.polls.up();
    let (found, published) = find(environment, wanted_by(request.uri().path())?).await?;
    let found = found.ok_or_else(no_such_item)?;
    let etag = found.etag();
    let reply = if reply::is_held(request.headers(), &etag) {
        reply::empty(StatusCode::NOT_MODIFIED)
    } else {
        if !is_small(found.json.size()) {
            drop(large_reply::permit(environment).await?);
        }
        large_reply::json(&environment.answer_budget, found.json, hang_up)
    };
    Ok(reply
        .with_value(ETAG, etag)
        .with(CACHE_CONTROL, "private, no-cache")
        .with(VARY, "Authorization")
        .about(&published))
}

/// A key is all that follows its kind, since PHP does not escape a slash in one.
fn wanted_by(path: &str) -> Result<Wanted, Refusal> {
    let path = path.trim_start_matches('/');
    let (kind, key) = match path.strip_prefix("sdk/segments/") {
        Some(key) => (ItemKind::Segment, key),
        None if path.trim_end_matches('/') == "sdk/flags" => return Ok(None),
        None => (
            ItemKind::Flag,
            path.strip_prefix("sdk/flags/").unwrap_or(path),
        ),
    };
    let key = percent_decode_str(key).decode_utf8();
    Ok(Some((kind, key.or(Err(no_such_item()))?.into_owned())))
}

async fn find(
    environment: &Environment,
    wanted: Wanted,
) -> Result<(Option<BareJson>, Published), Refusal> {
    // The lock comes first, so that no request takes the items back to an older revision.
    let mut items = Arc::clone(&environment.bare_items).lock_owned().await;
    let published = environment.published.borrow().clone();
    let revision = published.revision.clone().ok_or_else(Refusal::no_flags)?;
    if let Some(found) = items.ready(&revision, &wanted) {
        return Ok((found, published));
    }
    let made = spawn_blocking(move || items.make(&revision, &wanted)).await;
    Ok((made.or(Err(Refusal::stopping()))?, published))
}

fn no_such_item() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "there is no such flag or segment")
}
