//! Finding an attribute by its name without comparing that with each of the others.

/// How many attributes have a tag. Any more are found by binary search.
const TAGGED: usize = 16;
const LOW_BITS: u128 = u128::from_le_bytes([0x01; TAGGED]);
const HIGH_BITS: u128 = u128::from_le_bytes([0x80; TAGGED]);

/// A byte for each of a context's first attributes, which few names share. A search of all of them
/// is a few instructions, with no branch to mispredict.
#[derive(Clone, Copy, Default)]
pub(super) struct NameTags([u8; TAGGED]);

impl NameTags {
    pub(super) fn of<'a>(names: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut tags = [0; TAGGED];
        for (slot, name) in tags.iter_mut().zip(names) {
            *slot = tag(name);
        }
        Self(tags)
    }

    /// No attribute before this position has the name.
    #[inline]
    pub(super) fn first_candidate(self, name: &[u8]) -> usize {
        let differences = u128::from_le_bytes(self.0) ^ (LOW_BITS * u128::from(tag(name)));
        let zero_bytes = differences.wrapping_sub(LOW_BITS) & !differences & HIGH_BITS;
        zero_bytes.trailing_zeros() as usize / 8
    }
}

#[inline]
fn tag(bytes: &[u8]) -> u8 {
    let [first, last] = [bytes.first(), bytes.last()].map(|byte| byte.copied().unwrap_or(0));
    first ^ last.rotate_left(3) ^ (bytes.len() as u8).rotate_left(5)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::context::Context;
    use crate::test_support::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_attribute_is_found_however_many_and_alike_they_are(
            attributes in prop::collection::btree_map("[ab\0é]{1,4}", any::<u8>(), 0..40),
            other in "[ab\0é]{0,4}",
        ) {
            let set = |builder: crate::ContextBuilder, (name, value): (_, &u8)| builder.set(name, *value);
            let context = attributes.iter().fold(Context::builder("u"), set).build()?;
            for name in attributes.keys().chain([&other]) {
                let found = context.attribute("user", name).and_then(|value| value.as_u64());
                prop_assert_eq!(found, attributes.get(name).map(|value| u64::from(*value)));
            }
        }
    }
}
