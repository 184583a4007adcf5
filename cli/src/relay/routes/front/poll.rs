//! Polls of browsers and phones, and the same for a caller with the SDK key.

use std::hash::BuildHasher;
use std::sync::Arc;

use flagkeel::{Context, VisibleFlags, VisibleResults};
use foldhash::quality::FixedState;
use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, ETAG, HeaderMap, HeaderValue};
use tokio::sync::Notify;
use tokio::task::block_in_place;

use super::{Call, context};
use crate::relay::Relay;
use crate::relay::directory::Audience;
use crate::relay::environment::Environment;
use crate::relay::flags::{Protocol, ReaderBudget};
use crate::relay::front::{ResultOptions, poll_body, state_in};
use crate::relay::routes::body::{self, Content};
use crate::relay::routes::reply::{self, Refusal, Reply, ReplyExt};
use crate::relay::routes::{Request, large_reply, parameter};

pub(super) async fn answer(
    call: Call,
    context: Context,
    hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    let (environment, options, basis) = (&call.environment, options_of(&call), basis_of(&call));
    let (threads, budget) = (&environment.public_threads, &environment.public_budget);
    let flags = current_flags(environment, call.audience).await?;
    let results = looked_up(environment, &flags, &context).await?;
    large_reply::public_room(environment).await?;
    let (budget, hang_up, headers) = (Arc::clone(budget), Arc::clone(hang_up), call.head.headers);
    // Other requests that waited for a thread may have taken the room meanwhile.
    let work = move || {
        let json = budget
            .has_room()
            .then(|| poll_body(&results, options, basis))?;
        Some(tagged(json, &headers, &budget, &hang_up))
    };
    let reply = threads.try_run(work).await.ok_or_else(Refusal::busy)?;
    Ok(reply
        .ok_or_else(Refusal::busy)?
        .about(&environment.published.borrow()))
}

pub(super) async fn current_flags(
    environment: &Environment,
    audience: Audience,
) -> Result<VisibleFlags, Refusal> {
    let latest = environment.front.flags_of(audience).clone();
    let flags = match latest.if_current() {
        Some(flags) => Some(flags),
        None => {
            environment
                .public_threads
                .try_run(move || latest.catch_up())
                .await
        }
    };
    let flags = flags.ok_or_else(Refusal::busy)?;
    if !flags.is_valid() {
        return Err(Refusal::no_flags());
    }
    Ok(flags)
}

pub(super) async fn looked_up(
    environment: &Environment,
    flags: &VisibleFlags,
    context: &Context,
) -> Result<VisibleResults, Refusal> {
    if flags.needing_lookups().next().is_none() {
        return Ok(flags.for_context(context));
    }
    let permit = environment.public_lookups.permit(context.kinds().count());
    let _permit = permit.await.ok_or_else(Refusal::busy)?;
    Ok(flags.for_context_async(context).await)
}

/// For the path of a poll under the SDK key: its context in base64, or `None` if the body has it.
pub(in crate::relay::routes) fn keyed_context_in(path: &str) -> Option<Option<&str>> {
    let rest = path.trim_matches('/').strip_prefix("sdk/evalx/")?;
    match rest.split_once('/') {
        Some(("contexts" | "users", context)) => Some(Some(context)),
        None if matches!(rest, "context" | "user") => Some(None),
        _ => None,
    }
}

/// Every flag's result, for a caller with the SDK key.
pub(in crate::relay::routes) async fn answer_keyed(
    relay: &Relay,
    environment: &Environment,
    request: Request,
    hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    environment.usage.polls.up();
    let (head, body) = request.into_parts();
    let context = match keyed_context_in(head.uri.path()).flatten() {
        Some(text) => context::parse(&context::decode(text, relay.limits.context_bytes)?)?,
        None => {
            let body = body::receive(relay, environment, &head.headers, body, Content::Context);
            body.await?.read(|json| context::parse(&json)).await??
        }
    };
    let latest = &environment.front.all_flags;
    let flags = match latest.if_current() {
        Some(flags) => flags,
        None => {
            let _permit = large_reply::permit(environment).await?;
            block_in_place(|| latest.catch_up())
        }
    };
    if !flags.is_valid() {
        return Err(Refusal::no_flags());
    }
    let results = flags.for_context_async(&context).await;
    let options = ResultOptions {
        protocol: Protocol::Fdv1,
        with_reasons: parameter(&head.uri, "withReasons").is_some_and(|it| it == "true"),
    };
    let _permit = large_reply::permit(environment).await?;
    let json = block_in_place(|| poll_body(&results, options, None));
    let reply = tagged(json, &head.headers, &environment.answer_budget, hang_up);
    Ok(reply.about(&environment.published.borrow()))
}

pub(super) fn options_of(call: &Call) -> ResultOptions {
    ResultOptions {
        protocol: call.protocol,
        with_reasons: call.with_reasons,
    }
}

pub(super) fn basis_of(call: &Call) -> Option<u64> {
    state_in(&parameter(&call.head.uri, "basis")?)
}

pub(super) fn tagged(
    json: Vec<u8>,
    request: &HeaderMap,
    budget: &Arc<ReaderBudget>,
    hang_up: &Arc<Notify>,
) -> Reply {
    let hash = FixedState::default().hash_one(&json);
    let etag = HeaderValue::try_from(format!("W/\"{hash:016x}\""));
    let etag = etag.expect("hexadecimal digits can stand in a header");
    let reply = match reply::is_held(request, &etag) {
        true => reply::empty(StatusCode::NOT_MODIFIED),
        false => large_reply::json(budget, json.into(), hang_up),
    };
    reply
        .with_value(ETAG, etag)
        .with(CACHE_CONTROL, "private, no-cache")
}
