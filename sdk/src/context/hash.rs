//! The one hash of text, so that a key is hashed once and then looked up in any table.

use std::hash::Hasher;

use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;

/// Any irregular bits will do: the randomness comes from the shared seed.
const SEED: u64 = 0x243f_6a88_85a3_08d3;

/// Hashes text. The result holds for the life of the process, and differs in the next.
#[inline(always)]
pub(crate) fn hash_text(text: &str) -> u64 {
    hash_salted(text, 0)
}

/// Hashes text in a way that is unrelated for each `salt`.
#[inline(always)]
pub(crate) fn hash_salted(text: &str, salt: u64) -> u64 {
    let (bytes, seed) = (text.as_bytes(), SEED ^ salt);
    let hasher = |seed| FoldHasher::with_seed(seed, SharedSeed::global_random());
    let Some([a, b, c, d]) = covering_words(bytes) else {
        let mut hasher = hasher(seed);
        hasher.write(bytes);
        return hasher.finish();
    };
    // Texts of two lengths can have the same words.
    let mut hasher = hasher(seed.rotate_right(bytes.len() as u32));
    hasher.write_u128(u128::from(a) << 64 | u128::from(b));
    hasher.write_u128(u128::from(c) << 64 | u128::from(d));
    hasher.finish()
}

/// Four words that together hold every byte of a text of 8 to 32 bytes. Most keys have such a
/// length, and the hasher's own branch at 16 bytes would often be mispredicted.
#[inline(always)]
fn covering_words(bytes: &[u8]) -> Option<[u64; 4]> {
    let last = bytes.len().checked_sub(8).filter(|last| *last <= 24)?;
    let word = |at: usize| Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let (second, third) = (last.min(8), last.min(16));
    Some([word(0)?, word(second)?, word(third)?, word(last)?])
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_length_and_every_byte_count() {
        let mut hashes = HashSet::new();
        for length in 0..400 {
            let text = "a".repeat(length);
            let edited = (0..length).map(|at| format!("{}b{}", &text[..at], &text[at + 1..]));
            for text in edited.chain([text.clone()]) {
                assert!(hashes.insert(hash_text(&text)), "{text}");
            }
        }
    }
}
