//! Placing a context between 0 and 1, exactly where every other SDK places it.

use sha1::{Digest, Sha1};

use crate::context::{AttributeValue, Context};
use crate::model::{Bucketing, Share};

/// The largest number that 15 hex digits can hold.
const SCALE: f32 = 0xFFF_FFFF_FFFF_FFFF_u64 as f32;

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
    let digest: [u8; 20] = Sha1::new()
        .chain_update(prefix)
        .chain_update(value)
        .finalize()
        .into();
    let [a, b, c, d, e, f, g, h, ..] = digest;
    (u64::from_be_bytes([a, b, c, d, e, f, g, h]) >> 4) as f32 / SCALE
}
