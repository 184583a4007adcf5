//! Placing a context between 0 and 1, exactly where every other SDK places it.

use sha1::block_api::compress;
use sha1::{Digest, Sha1};

use crate::context::{AttributeValue, Context};
use crate::model::{Bucketing, Share};

/// The largest number that 15 hex digits can hold.
const SCALE: f32 = 0xFFF_FFFF_FFFF_FFFF_u64 as f32;
/// SHA-1's block size and initial state.
const BLOCK: usize = 64;
const INITIAL_STATE: [u32; 5] = [
    0x6745_2301,
    0xEFCD_AB89,
    0x98BA_DCFE,
    0x1032_5476,
    0xC3D2_E1F0,
];

/// Returns the share that takes the bucket, with its position. The last takes whatever is left.
pub(super) fn pick(shares: &[Share], bucket: f32) -> Option<(usize, &Share)> {
    let all = || shares.iter().enumerate();
    all()
        .find(|(_, share)| bucket < share.below)
        .or_else(|| all().next_back())
}

/// Returns `None` if the context lacks the kind, and 0 if it lacks a usable attribute.
pub(super) fn of(bucketing: &Bucketing, context: &Context) -> Option<f32> {
    const I64_RANGE: std::ops::Range<f64> = i64::MIN as f64..i64::MAX as f64;
    Some(
        match context.member(&bucketing.kind)?.get(&bucketing.attribute) {
            Some(AttributeValue::Text(text)) => hash(&bucketing.prefix, text),
            Some(AttributeValue::Number(number))
                if number.fract() == 0.0 && I64_RANGE.contains(&number) =>
            {
                hash(&bucketing.prefix, itoa::Buffer::new().format(number as i64))
            }
            _ => 0.0,
        },
    )
}

pub(super) fn hash(prefix: &str, value: &str) -> f32 {
    let start = short_digest(prefix, value).unwrap_or_else(|| any_digest(prefix, value));
    (start >> 4) as f32 / SCALE
}

/// The first 64 bits of the SHA-1 of both texts.
fn any_digest(prefix: &str, value: &str) -> u64 {
    let hasher = Sha1::new().chain_update(prefix).chain_update(value);
    let [a, b, c, d, e, f, g, h, ..]: [u8; 20] = hasher.finalize().into();
    u64::from_be_bytes([a, b, c, d, e, f, g, h])
}

/// The same for texts of a usual length, which are padded in place and hashed in one call.
fn short_digest(prefix: &str, value: &str) -> Option<u64> {
    let length = prefix.len() + value.len();
    let mut buffer = [[0; BLOCK]; 3];
    // The text is followed by a set bit, zeros, and its length in bits.
    let blocks = buffer.get_mut(..(length + 1 + size_of::<u64>()).div_ceil(BLOCK))?;
    let bytes = blocks.as_flattened_mut();
    bytes[..prefix.len()].copy_from_slice(prefix.as_bytes());
    bytes[prefix.len()..length].copy_from_slice(value.as_bytes());
    bytes[length] = 0x80;
    *bytes.last_chunk_mut()? = (length as u64 * 8).to_be_bytes();
    let mut state = INITIAL_STATE;
    compress(&mut state, blocks);
    Some(u64::from(state[0]) << 32 | u64::from(state[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_text_of_any_length_has_the_same_digest_either_way() {
        let text: String = ('a'..='z').cycle().take(200).collect();
        for length in 0..=text.len() {
            let (prefix, value) = text[..length].split_at(length / 3);
            let expected = (length < 184).then(|| any_digest(prefix, value));
            assert_eq!(short_digest(prefix, value), expected, "{length}");
        }
    }
}
