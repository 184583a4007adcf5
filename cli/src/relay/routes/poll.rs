//! `GET /sdk/poll` and `GET /sdk/latest-all`.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, ETAG, HeaderMap, HeaderValue, IF_NONE_MATCH,
    VARY,
};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::basis::Basis;
use super::reply::{self, Refusal, Reply, ReplyExt};
use super::{Request, large_reply};
use crate::relay::environment::Environment;
use crate::relay::flags::{Extent, Format, Precedence, Protocol};

/// Most SDKs would give up soon after.
const LONGEST_WAIT: Duration = Duration::from_secs(8);

pub(super) async fn answer(
    environment: &Environment,
    request: Request,
    protocol: Protocol,
    hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    environment.usage.polls.up();
    let basis = Basis::of(request.uri(), protocol);
    // The revision and its staleness are read together, or older flags might go out as fresh.
    let lacks = {
        let published = environment.published.borrow();
        let revision = published.revision.as_ref().ok_or_else(Refusal::no_flags)?;
        let lacks = basis.lacks_of(revision);
        // A caller may keep the ETag of an answer that it could not apply.
        let holds_other_flags = basis.is_given() && lacks != Extent::Nothing;
        if !holds_other_flags && reply::is_held(request.headers(), &revision.etag) {
            let unchanged = reply::empty(StatusCode::NOT_MODIFIED);
            return Ok(tagged(unchanged, revision.etag.clone()).about(&published));
        }
        lacks
    };

    let format = match lacks != Extent::Nothing && accepts_gzip(request.headers()) {
        true => Format::GzippedPoll(protocol),
        false => Format::Poll(protocol),
    };
    let precedence = match basis.is_given() || request.headers().contains_key(IF_NONE_MATCH) {
        true => Precedence::Running,
        false => Precedence::Newcomer,
    };
    let transfer = environment
        .encoder
        .transfer(format, precedence, |it| basis.lacks_of(it));
    // The future is boxed, or its size would count for every connection.
    let encoded = Box::pin(timeout(LONGEST_WAIT, transfer)).await;
    let encoded = encoded.or(Err(Refusal::try_later("slow readers have left no room")))?;
    let encoded = encoded.ok_or_else(Refusal::stopping)?;
    if encoded.extent == Extent::Everything {
        environment.usage.full_transfers.up();
    }
    let mut published = environment.published.borrow().clone();
    if published.revision.as_ref().map(|it| it.number) != Some(encoded.revision) {
        published.staleness = encoded.staleness;
    }
    let reply = large_reply::json(&environment.budget, encoded.payload, hang_up);
    let reply = tagged(reply, encoded.etag).about(&published);
    Ok(match format {
        Format::GzippedPoll(_) => reply.with(CONTENT_ENCODING, "gzip"),
        _ => reply,
    })
}

fn tagged(reply: Reply, etag: HeaderValue) -> Reply {
    reply
        .with_value(ETAG, etag)
        .with(CACHE_CONTROL, "private, no-cache")
        .with(VARY, "Accept-Encoding")
}

fn accepts_gzip(request: &HeaderMap) -> bool {
    let lists = request.get_all(ACCEPT_ENCODING).into_iter();
    let mut codings = lists.flat_map(|list| list.to_str().unwrap_or_default().split(','));
    codings.any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
        let weight = weight.trim().strip_prefix("q=").map(str::parse::<f32>);
        name.trim().eq_ignore_ascii_case("gzip") && weight != Some(Ok(0.0))
    })
}
