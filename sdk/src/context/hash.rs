//! The one hash of text, so that a key is hashed once and then looked up in any table.

use std::hash::Hasher;

use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;

/// Any irregular bits will do: the randomness comes from the shared seed.
const SEED: u64 = 0x243f_6a88_85a3_08d3;

/// Hashes text. The result holds for the life of the process, and differs in the next.
#[inline]
pub(crate) fn hash_text(text: &str) -> u64 {
    hash_salted(text, 0)
}

/// Hashes text in a way that is unrelated for each `salt`.
#[inline]
pub(crate) fn hash_salted(text: &str, salt: u64) -> u64 {
    let mut hasher = FoldHasher::with_seed(SEED ^ salt, SharedSeed::global_random());
    hasher.write(text.as_bytes());
    hasher.finish()
}
