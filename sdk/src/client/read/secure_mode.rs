//! The hash that proves to the flag service that a browser's context came from our server.

use hmac::Mac;

use crate::context::Context;
use crate::sdk_key::SdkKey;

const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

/// HMAC-SHA-256 of the context's canonical key, in lower-case hex.
pub(crate) fn secure_mode_hash(sdk_key: &SdkKey, context: &Context) -> String {
    let mut hmac = sdk_key.hmac();
    hmac.update(context.canonical_key().as_bytes());
    let mut hex = vec![0; 64];
    for (digits, byte) in hex
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(hmac.finalize().into_bytes())
    {
        *digits = [
            HEX_DIGITS[usize::from(byte >> 4)],
            HEX_DIGITS[usize::from(byte & 15)],
        ];
    }
    String::from_utf8(hex).unwrap_or_default()
}
