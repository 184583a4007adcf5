//! OFREP for browsers and phones. Nothing here records analytics, which would go under the SDK key.

use std::sync::Arc;

use flagkeel::{EvalError, FlagResult, VisibleResults};
use hyper::StatusCode;
use percent_encoding::percent_decode_str;
use tokio::sync::Notify;

use super::{Caller, context, poll};
use crate::relay::Relay;
use crate::relay::routes::ofrep::{bad_request, key_in};
use crate::relay::routes::ofrep_json::{Disclosure, Failure, read_context, write_result};
use crate::relay::routes::reply::{Refusal, Reply};
use crate::relay::routes::{Request, large_reply};

/// What a stream sends in place of a ping.
pub(super) const REFETCH: &[u8] = b"event: message\ndata: {\"type\":\"refetchEvaluation\"}\n\n";

pub(super) async fn answer(
    relay: &Relay,
    mut caller: Caller,
    request: Request,
    hang_up: &Arc<Notify>,
) -> Result<Reply, Refusal> {
    let environment = &Arc::clone(&caller.environment);
    environment.usage.ofrep_requests.up();
    let (head, body) = request.into_parts();
    let key = key_in(head.uri.path());
    let key = key.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
    let json = context::receive(relay, environment, &head.headers, body).await?;
    let (context, _weight) = context::read(relay, environment, json, read_context).await?;
    let context = context.and_then(|context| match caller.check_hash(&context, &head.uri) {
        Ok(()) => Ok(context),
        Err(refusal) => Err(Failure::new("INVALID_CONTEXT", refusal.why)),
    });
    let context = match context {
        Ok(context) => context,
        Err(failure) => return Ok(bad_request(key.as_deref(), &failure)),
    };
    let mut flags = poll::current_flags(environment, caller.audience).await?;
    if let Some(key) = &key {
        flags = flags.only([key]);
    }
    let results = poll::looked_up(environment, &flags, &context).await?;
    large_reply::public_room(environment).await?;
    let (budget, hang_up) = (Arc::clone(&environment.public_budget), Arc::clone(hang_up));
    let answer = move || {
        // Other requests that waited for a thread may have taken the room meanwhile.
        budget.has_room().then(|| match key {
            Some(key) => {
                let (status, json) = one_flag(&results, &key);
                let mut reply = large_reply::json(&budget, json.into(), &hang_up);
                *reply.status_mut() = status;
                reply
            }
            None => {
                let json = all_flags(&results, caller.credential.text());
                poll::tagged(json, &head.headers, &budget, &hang_up)
            }
        })
    };
    let reply = environment.public_threads.try_run(answer).await;
    reply.flatten().ok_or_else(Refusal::busy)
}

fn one_flag(results: &VisibleResults, key: &str) -> (StatusCode, Vec<u8>) {
    let mut json = Vec::new();
    let Some(result) = results.iter().next() else {
        Failure::of(EvalError::FlagNotFound).write(&mut json, Some(key));
        return (StatusCode::NOT_FOUND, json);
    };
    write(&mut json, &result);
    match result.detail().reason.error() {
        None => (StatusCode::OK, json),
        Some(_) => (StatusCode::BAD_REQUEST, json),
    }
}

fn all_flags(results: &VisibleResults, credential: &str) -> Vec<u8> {
    let mut json = Vec::from(br#"{"flags":["#);
    for result in results.iter() {
        write(&mut json, &result);
        json.push(b',');
    }
    json.pop_if(|last| *last == b',');
    // An `EventSource` can send no header. A credential has nothing that needs escaping.
    let endpoint = format!(r#"{{"requestUri":"/ofrep/v1/events?auth={credential}"}}"#);
    json.extend(format!(r#"],"eventStreams":[{{"type":"sse","endpoint":{endpoint}}}]}}"#).bytes());
    json
}

fn write(json: &mut Vec<u8>, result: &FlagResult) {
    let (has_floats, detail) = (|| result.has_floats(), result.detail());
    write_result(json, result.key(), &detail, has_floats, Disclosure::Public);
}
