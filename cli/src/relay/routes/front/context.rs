//! Reading a public caller's context. No refusal quotes any of it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flagkeel::Context;
use hyper::StatusCode;
use percent_encoding::percent_decode_str;

use crate::relay::routes::body;
use crate::relay::routes::reply::Refusal;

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

pub(super) fn parse(json: &[u8]) -> Result<Context, Refusal> {
    serde_json::from_slice(json).or(Err(bad_context()))
}

fn bad_context() -> Refusal {
    Refusal::new(
        StatusCode::BAD_REQUEST,
        "the context must be a valid one in JSON, and in base64url if it is in the path",
    )
}
