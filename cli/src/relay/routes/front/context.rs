//! Reading a public caller's context. No refusal quotes any of it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flagkeel::Context;
use hyper::body::Incoming;
use hyper::{HeaderMap, StatusCode};
use percent_encoding::percent_decode_str;

use crate::lone_surrogates;
use crate::relay::Relay;
use crate::relay::body_budget::Claim;
use crate::relay::environment::Environment;
use crate::relay::routes::body::{self, Content};
use crate::relay::routes::reply::Refusal;

/// A context that takes no more memory than this counts for nothing beside its connection.
const LIGHT_BYTES: usize = 16 << 10;

/// A context's share of the limits, to be held until the request is answered.
pub(super) struct Weight {
    /// How many streams a stream with this context counts as.
    pub(super) streams: u32,
    _claim: Option<Claim>,
}

/// The JSON of a context in a path, where it may be padded or not.
pub(super) fn decode(text: &str, limit: usize) -> Result<Vec<u8>, Refusal> {
    let mut text = Vec::from_iter(percent_decode_str(text));
    while text.pop_if(|last| *last == b'=').is_some() {}
    let json = URL_SAFE_NO_PAD.decode(text).or(Err(bad_context()))?;
    match json.len() <= limit {
        true => Ok(json),
        false => Err(body::too_large()),
    }
}

/// The JSON of a context in a body.
pub(super) async fn receive(
    relay: &Relay,
    environment: &Environment,
    headers: &HeaderMap,
    body: Incoming,
) -> Result<Vec<u8>, Refusal> {
    let body = body::receive(relay, environment, headers, body, Content::PublicContext).await?;
    body.read(|json| json).await
}

/// Hands the JSON to `parse`. A heavy context needs room first, and a turn on the public threads.
pub(super) async fn read<T: Send + 'static>(
    relay: &Relay,
    environment: &Environment,
    json: Vec<u8>,
    parse: fn(&[u8]) -> T,
) -> Result<(T, Weight), Refusal> {
    let memory = memory_for(&json);
    let weight = |_claim| Weight {
        streams: u32::try_from(memory.div_ceil(LIGHT_BYTES)).unwrap_or(u32::MAX),
        _claim,
    };
    if memory <= LIGHT_BYTES {
        return Ok((parse(&json), weight(None)));
    }
    let claim = body::claim_for_public(relay, environment, memory)?;
    let parsed = environment.public_threads.try_run(move || parse(&json));
    Ok((parsed.await.ok_or_else(Refusal::busy)?, weight(Some(claim))))
}

pub(super) fn parse(json: &[u8]) -> Result<Context, Refusal> {
    serde_json::from_slice(&lone_surrogates::replaced(json)).or(Err(bad_context()))
}

/// About how much the JSON takes once it is read, which can be 80 times its size.
fn memory_for(json: &[u8]) -> usize {
    let sizes = json.iter().map(|byte| match byte {
        b'{' => 640,
        b'[' | b',' => 64,
        // Each part of a private attribute's path is kept apart, and an escape can spell a slash.
        b'/' | b'\\' => 48,
        _ => 1,
    });
    sizes.fold(0, usize::saturating_add)
}

fn bad_context() -> Refusal {
    Refusal::new(
        StatusCode::BAD_REQUEST,
        "the context must be a valid one in JSON, and in base64url if it is in the path",
    )
}
