//! Reading a public caller's context. No refusal quotes any of it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flagkeel::Context;
use hyper::StatusCode;
use percent_encoding::percent_decode_str;

use crate::relay::routes::body;
use crate::relay::routes::reply::Refusal;

/// How much memory a context may take before its stream counts as two.
const BYTES_OF_A_STREAM: u64 = 16 << 10;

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

/// Also returns how many streams one counts as that keeps this context.
pub(super) fn parse(json: &[u8]) -> Result<(Context, u32), Refusal> {
    let context = serde_json::from_slice(json).or(Err(bad_context()))?;
    Ok((context, weight(json)))
}

/// Goes by about how much memory the JSON takes once it is read, which can be 80 times its size.
fn weight(json: &[u8]) -> u32 {
    let memory = json.iter().map(|byte| match byte {
        b'{' => 640,
        b'[' | b',' => 64,
        _ => 1,
    });
    u32::try_from(memory.sum::<u64>().div_ceil(BYTES_OF_A_STREAM)).unwrap_or(u32::MAX)
}

fn bad_context() -> Refusal {
    Refusal::new(
        StatusCode::BAD_REQUEST,
        "the context must be a valid one in JSON, and in base64url if it is in the path",
    )
}
