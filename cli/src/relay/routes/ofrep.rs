//! The OpenFeature Remote Evaluation Protocol.

use std::hash::BuildHasher;

use flagkeel::{AllFlagsOptions, Context, EvalError};
use foldhash::quality::FixedState;
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::{ETAG, HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::ofrep_json::{Failure, read_context, write_result};
use super::reply::{self, JSON, Refusal, Reply, ReplyExt};
use super::{Request, body};
use crate::relay::Relay;
use crate::relay::environment::Environment;

/// A flag's key follows this.
pub(super) const ONE_FLAG: &str = "/ofrep/v1/evaluate/flags/";
/// Enough for most answers, so that a buffer seldom has to grow.
const RESULT_BYTES: usize = 256;
const BULK_BYTES: usize = 64 << 10;

pub(super) async fn one_flag(
    relay: &Relay,
    environment: &Environment,
    request: Request,
) -> Result<Reply, Refusal> {
    environment.usage.ofrep_requests.up();
    let (head, body) = request.into_parts();
    let key = head.uri.path().strip_prefix(ONE_FLAG).unwrap_or_default();
    let key = percent_decode_str(key).decode_utf8_lossy();
    let context = match context_of(relay, environment, &head.headers, body).await? {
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
    write_result(&mut json, &key, &detail);
    Ok(reply::whole(status, JSON, json).with_staleness(&environment.bulletin.borrow()))
}

pub(super) async fn all_flags(
    relay: &Relay,
    environment: &Environment,
    request: Request,
) -> Result<Reply, Refusal> {
    environment.usage.ofrep_requests.up();
    let (head, body) = request.into_parts();
    let context = match context_of(relay, environment, &head.headers, body).await? {
        Ok(context) => context,
        Err(failure) => return Ok(bad_request(None, &failure)),
    };
    let flags = environment.client.for_context_async(&context).await;
    let results = flags.all_flags(AllFlagsOptions::new());
    if !results.is_valid() {
        return Err(Refusal::no_flags());
    }

    let mut json = Vec::with_capacity(BULK_BYTES);
    json.extend(br#"{"flags":["#);
    // A sum, since each replica has the flags in an order of its own.
    let mut hash = 0_u64;
    for (place, (key, detail)) in results.details().enumerate() {
        json.extend((place > 0).then_some(b','));
        let start = json.len();
        write_result(&mut json, key, &detail);
        hash = hash.wrapping_add(FixedState::default().hash_one(&json[start..]));
    }
    json.extend(b"]}");

    let etag = HeaderValue::try_from(format!("W/\"{hash:016x}\""));
    let etag = etag.expect("hexadecimal digits can stand in a header");
    let reply = match reply::is_held(&head.headers, &etag) {
        true => reply::empty(StatusCode::NOT_MODIFIED),
        false => reply::whole(StatusCode::OK, JSON, json),
    };
    Ok(reply
        .with_value(ETAG, etag)
        .with_staleness(&environment.bulletin.borrow()))
}

async fn context_of(
    relay: &Relay,
    environment: &Environment,
    headers: &HeaderMap,
    body: Incoming,
) -> Result<Result<Context, Failure>, Refusal> {
    let body = body::receive(relay, environment, headers, body, body::Content::Context).await?;
    body.read(|json| read_context(&json)).await
}

fn bad_request(key: Option<&str>, failure: &Failure) -> Reply {
    let mut json = Vec::new();
    failure.write(&mut json, key);
    reply::whole(StatusCode::BAD_REQUEST, JSON, json)
}
