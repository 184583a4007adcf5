//! Placing a context between 0 and 1, exactly where every other SDK places it.

use crate::context::{AttributeValue, Context};
use crate::model::{Bucketing, Sha1Prefix, Share};

/// The largest number that 15 hex digits can hold.
const SCALE: f32 = 0xFFF_FFFF_FFFF_FFFF_u64 as f32;

/// Returns the share that takes the bucket, with its position. The last takes whatever is left.
#[inline]
pub(super) fn pick(shares: &[Share], bucket: f32) -> Option<(usize, &Share)> {
    // Counting has no branch on the bucket, which no processor can predict.
    let (_, others) = shares.split_last()?;
    let passed = others.iter().filter(|share| share.below <= bucket).count();
    Some((passed, shares.get(passed)?))
}

/// Returns `None` if the context lacks the kind, and 0 if it lacks a usable attribute.
#[inline]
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

#[inline]
pub(super) fn hash(prefix: &Sha1Prefix, value: &str) -> f32 {
    // The number fits in 60 bits, and a signed one becomes a float in one instruction.
    (prefix.digest(value) >> 4) as i64 as f32 / SCALE
}
