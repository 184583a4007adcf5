//! The hash that proves to the flag service that a browser's context came from our server.

use hmac::Mac;

use crate::context::Context;
use crate::sdk_key::SdkKey;

const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

/// HMAC-SHA-256 of the context's canonical key, in lower-case hex.
pub(crate) fn secure_mode_hash(sdk_key: &SdkKey, context: &Context) -> String {
    let mut hmac = sdk_key.hmac();
    hmac.update(context.canonical_key().as_bytes());
    let digest: [u8; 32] = hmac.finalize().into_bytes().into();
    let digits = digest.map(|byte| [byte >> 4, byte & 15].map(|it| HEX_DIGITS[usize::from(it)]));
    String::from_utf8(digits.concat()).unwrap_or_default()
}
