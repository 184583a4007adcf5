//! The hash that proves to the flag service that a browser's context came from our server.

use hmac::Mac;

use crate::context::Context;
use crate::sdk_key::SdkKey;

/// HMAC-SHA-256 of the context's canonical key, in lower-case hex.
pub(crate) fn secure_mode_hash(sdk_key: &SdkKey, context: &Context) -> String {
    let mut hmac = sdk_key.hmac();
    hmac.update(context.canonical_key().as_bytes());
    const_hex::encode(hmac.finalize().into_bytes())
}
