//! `GET /sdk/flags`, `GET /sdk/flags/{key}` and `GET /sdk/segments/{key}`, with the SDK key.

use std::sync::Arc;

use tokio::sync::Notify;

use super::Request;
use super::reply::{Refusal, Reply};
use crate::relay::environment::Environment;

pub(super) fn has_route(path: &str) -> bool {
    let path = path.trim_matches('/');
    path == "sdk/flags" || path.starts_with("sdk/flags/") || path.starts_with("sdk/segments/")
}

pub(super) async fn answer(
    _: &Arc<Environment>,
    _: Request,
    _hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    Err(Refusal::no_flags())
}
