//! The OpenFeature Remote Evaluation Protocol.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::Arc;

use flagkeel::{AllFlags, AllFlagsOptions, Context, ContextView, EvalError};
use foldhash::quality::FixedState;
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::{ETAG, HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::block_in_place;

use super::ofrep_json::{Disclosure, Failure, read_context, write_result};
use super::reply::{self, JSON, Refusal, Reply, ReplyExt};
use super::{Request, body, large_reply};
use crate::relay::Relay;
use crate::relay::environment::Environment;
use crate::relay::key_order::KeyOrder;

/// Enough for most answers, so that a buffer seldom has to grow.
const RESULT_BYTES: usize = 256;
/// Flags times bytes of context. With more, other environments' requests move to another thread.
const BRIEF_WORK: usize = 1 << 20;

thread_local! {
    /// A second large buffer for each bulk answer could double its time, in page faults.
    static UNSORTED: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The escaped key in the path of a request for one flag. It keeps all of its slashes.
pub(super) fn key_in(path: &str) -> Option<&str> {
    let path = path.trim_start_matches('/');
    path.strip_prefix("ofrep/v1/evaluate/flags/")
}

pub(super) async fn one_flag(
    relay: &Relay,
    environment: &Environment,
    request: Request,
) -> Result<Reply, Refusal> {
    environment.usage.ofrep_requests.up();
    let (head, body) = request.into_parts();
    let key = key_in(head.uri.path()).unwrap_or_default();
    let key = percent_decode_str(key).decode_utf8_lossy();
    let (context, _) = match context_of(relay, environment, &head.headers, body).await? {
        Ok(context) => context,
        Err(failure) => return Ok(bad_request(Some(&key), &failure)),
    };
    let flags = environment.client.for_context_async(&context).await;
    // The caller keeps its default to itself.
    let detail = flags.variation_detail(&key, Value::Null);
    let status = match detail.reason.error() {
        None => StatusCode::OK,
        Some(EvalError::ClientNotReady | EvalError::StoreError) => return Err(Refusal::no_flags()),
        Some(EvalError::FlagNotFound) => StatusCode::NOT_FOUND,
        Some(_) => StatusCode::BAD_REQUEST,
    };
    let mut json = Vec::with_capacity(RESULT_BYTES);
    let has_floats = || flags.has_floats(&key);
    write_result(&mut json, &key, &detail, has_floats, Disclosure::Full);
    Ok(reply::whole(status, JSON, json).with_staleness(&environment.published.borrow()))
}

pub(super) async fn all_flags(
    relay: &Relay,
    environment: &Environment,
    request: Request,
    hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    environment.usage.ofrep_requests.up();
    let (head, body) = request.into_parts();
    let (context, size) = match context_of(relay, environment, &head.headers, body).await? {
        Ok(context) => context,
        Err(failure) => return Ok(bad_request(None, &failure)),
    };
    let flags = environment.client.for_context_async(&context).await;
    let _permit = large_reply::permit(environment).await?;
    let evaluate = || {
        let results = flags.all_flags(AllFlagsOptions::new());
        (results.is_valid()).then(|| bulk_json(&flags, &results, &environment.key_order))
    };
    let is_brief = (environment.key_order.count())
        .is_some_and(|count| count.saturating_mul(size.max(256)) <= BRIEF_WORK);
    let json = if is_brief {
        evaluate()
    } else {
        block_in_place(evaluate)
    };
    let json = json.ok_or_else(Refusal::no_flags)?;
    let hash = FixedState::default().hash_one(&json);
    let etag = HeaderValue::try_from(format!("W/\"{hash:016x}\""));
    let etag = etag.expect("hexadecimal digits can stand in a header");
    let reply = match reply::is_held(&head.headers, &etag) {
        true => reply::empty(StatusCode::NOT_MODIFIED),
        false => large_reply::json(&environment.answer_budget, json.into(), hang_up),
    };
    Ok(reply
        .with_value(ETAG, etag)
        .with_staleness(&environment.published.borrow()))
}

/// The results are written in the client's order, which is much faster, and then moved into place.
fn bulk_json(flags: &ContextView, results: &AllFlags, order: &KeyOrder) -> Vec<u8> {
    const START: &[u8] = br#"{"flags":["#;
    const END: &[u8] = b"]}";

    let mut unsorted = UNSORTED.take();
    unsorted.clear();
    let mut spans = Vec::with_capacity(order.count().unwrap_or_default());
    results.details().for_each(|(key, detail)| {
        let start = unsorted.len();
        let has_floats = || flags.has_floats(key);
        write_result(&mut unsorted, key, &detail, has_floats, Disclosure::Full);
        unsorted.push(b',');
        spans.push((key, start..unsorted.len()));
    });
    let mut json = Vec::with_capacity(START.len() + unsorted.len() + END.len());
    json.extend(START);
    for position in &*order.of(&spans) {
        let (_, span) = &spans[*position];
        json.extend(&unsorted[span.clone()]);
    }
    json.pop_if(|last| *last == b',');
    json.extend(END);
    UNSORTED.set(unsorted);
    json
}

/// The context, and the size of its JSON.
async fn context_of(
    relay: &Relay,
    environment: &Environment,
    headers: &HeaderMap,
    body: Incoming,
) -> Result<Result<(Context, usize), Failure>, Refusal> {
    let body = body::receive(relay, environment, headers, body, body::Content::Context).await?;
    body.read(|json| Ok((read_context(&json)?, json.len())))
        .await
}

pub(super) fn bad_request(key: Option<&str>, failure: &Failure) -> Reply {
    let mut json = Vec::new();
    failure.write(&mut json, key);
    reply::whole(StatusCode::BAD_REQUEST, JSON, json)
}
