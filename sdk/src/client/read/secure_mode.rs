//! The hash that proves to the flag service that a browser's context came from our server.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::context::Context;

/// HMAC-SHA-256 of the context's canonical key, in lower-case hex.
pub(crate) fn secure_mode_hash(sdk_key: &str, context: &Context) -> String {
    let mac =
        Hmac::<Sha256>::new_from_slice(sdk_key.as_bytes()).expect("HMAC takes a key of any length");
    let digest = mac
        .chain_update(context.canonical_key().as_bytes())
        .finalize()
        .into_bytes();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
