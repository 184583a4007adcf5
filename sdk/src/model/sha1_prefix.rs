//! SHA-1 of many texts that begin alike.

use sha1::block_api::compress;

const BLOCK: usize = 64;
const INITIAL_STATE: [u32; 5] = [
    0x6745_2301,
    0xEFCD_AB89,
    0x98BA_DCFE,
    0x1032_5476,
    0xC3D2_E1F0,
];

/// The start of a text, with its whole blocks hashed and the rest laid out in the next block.
#[derive(Clone, Debug)]
pub(crate) struct Sha1Prefix {
    state: [u32; 5],
    length: usize,
    /// Zeros follow the text.
    block: [u8; BLOCK],
}

impl Sha1Prefix {
    pub(crate) fn new(prefix: &str) -> Self {
        let nothing = Self {
            state: INITIAL_STATE,
            length: 0,
            block: [0; BLOCK],
        };
        nothing.followed_by(prefix.as_bytes())
    }

    /// The first 64 bits of the digest of the prefix and then `rest`.
    #[inline]
    pub(crate) fn digest(&self, rest: &str) -> u64 {
        let digest = self.short_digest(rest.as_bytes());
        digest.unwrap_or_else(|| self.long_digest(rest.as_bytes()))
    }

    /// Returns `None` unless the text ends, with its padding, within two blocks.
    #[inline]
    fn short_digest(&self, rest: &[u8]) -> Option<u64> {
        let start = self.length % BLOCK;
        let end = start + rest.len();
        let mut buffer = [self.block, [0; BLOCK]];
        // The text is followed by a set bit, zeros, and its length in bits.
        let blocks = buffer.get_mut(..(end + 1 + size_of::<u64>()).div_ceil(BLOCK))?;
        let bytes = blocks.as_flattened_mut();
        bytes[start..end].copy_from_slice(rest);
        bytes[end] = 0x80;
        *bytes.last_chunk_mut()? = ((self.length + rest.len()) as u64 * 8).to_be_bytes();
        let mut state = self.state;
        compress(&mut state, blocks);
        Some(u64::from(state[0]) << 32 | u64::from(state[1]))
    }

    #[inline(never)]
    fn long_digest(&self, rest: &[u8]) -> u64 {
        self.clone().followed_by(rest).digest("")
    }

    fn followed_by(mut self, mut text: &[u8]) -> Self {
        while !text.is_empty() {
            let free = &mut self.block[self.length % BLOCK..];
            let part;
            (part, text) = text.split_at(text.len().min(free.len()));
            free[..part.len()].copy_from_slice(part);
            self.length += part.len();
            if self.length.is_multiple_of(BLOCK) {
                compress(&mut self.state, &[self.block]);
                self.block = [0; BLOCK];
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use sha1::{Digest, Sha1};

    use super::*;

    #[test]
    fn a_text_of_any_length_has_its_digest_wherever_it_is_split() {
        let text: String = ('a'..='z').cycle().take(270).collect();
        for length in 0..=text.len() {
            let expected = Sha1::digest(&text[..length]);
            for split in 0..=length {
                let digest = Sha1Prefix::new(&text[..split]).digest(&text[split..length]);
                assert_eq!(digest.to_be_bytes(), expected[..8], "{split} of {length}");
            }
        }
    }
}
