//! How a rule picks its variation: outright, or by the context's bucket.

use smallvec::SmallVec;

use super::Sha1Prefix;
use super::clause::attribute_of;
use super::wire::{Int, WireChoice, WireRollout, list, text};
use crate::context::{Attribute, Kind};

const TOTAL_WEIGHT: f32 = 100_000.0;

/// The key and salt that make one flag's or segment's buckets differ from another's.
#[derive(Clone, Copy)]
pub(super) struct Salt<'a> {
    pub(super) key: &'a str,
    pub(super) salt: &'a str,
}

#[derive(Debug)]
pub(crate) enum Choice {
    Fixed(u32),
    Rollout(Box<Rollout>),
    /// The caller gets its default, and no error. No JSON compiles to this.
    NoValue,
    /// There is nothing to pick, or the attribute to bucket by is invalid.
    Malformed,
}

#[derive(Debug)]
pub(crate) struct Rollout {
    pub(crate) bucketing: Bucketing,
    pub(crate) shares: SmallVec<[Share; 2]>,
}

#[derive(Debug)]
pub(crate) struct Share {
    /// The share takes the buckets below this that no earlier one took. It never falls from one
    /// share to the next, even after a negative weight.
    pub(crate) below: f32,
    pub(crate) variation: u32,
    pub(crate) in_experiment: bool,
}

/// What is hashed to find a context's bucket.
#[derive(Debug)]
pub(crate) struct Bucketing {
    pub(crate) kind: Kind,
    pub(crate) attribute: Attribute,
    pub(crate) prefix: Sha1Prefix,
}

impl Choice {
    pub(super) fn compile(choice: WireChoice<'_>, salt: Salt<'_>) -> Self {
        if let Some(variation) = choice.variation {
            return Self::Fixed(variation.index());
        }
        let rollout = choice
            .rollout
            .and_then(|rollout| Rollout::compile(rollout, salt));
        rollout.map_or(Self::Malformed, |rollout| Self::Rollout(Box::new(rollout)))
    }
}

impl Rollout {
    fn compile(rollout: WireRollout<'_>, salt: Salt<'_>) -> Option<Self> {
        let experiment = text(&rollout.kind) == "experiment";
        let bucket_by = if experiment {
            ""
        } else {
            text(&rollout.bucket_by)
        };
        let bucketing =
            Bucketing::compile(text(&rollout.context_kind), bucket_by, rollout.seed, salt)?;
        let (mut sum, mut below) = (0.0, 0.0);
        let shares = list(rollout.variations).map(|share| {
            sum += fraction(share.weight.unwrap_or_default());
            below = f32::max(below, sum);
            Share {
                below,
                variation: share.variation.unwrap_or_default().index(),
                in_experiment: experiment && !share.untracked.unwrap_or_default(),
            }
        });
        let shares = shares.collect();
        Some(Self { bucketing, shares })
    }
}

impl Bucketing {
    /// Returns `None` if `bucket_by` is invalid.
    pub(super) fn compile(
        kind: &str,
        bucket_by: &str,
        seed: Option<Int>,
        salt: Salt<'_>,
    ) -> Option<Self> {
        let attribute = match bucket_by {
            "" => Attribute::Key,
            name => attribute_of(kind, name)?,
        };
        let prefix = match seed {
            Some(Int(seed)) => format!("{seed}."),
            None => format!("{}.{}.", salt.key, salt.salt),
        };
        Some(Self {
            kind: Kind::new(kind),
            attribute,
            prefix: Sha1Prefix::new(&prefix),
        })
    }
}

/// In 32-bit floats, so that contexts on a boundary fall on the same side as in other SDKs.
pub(super) fn fraction(weight: Int) -> f32 {
    weight.0 as f32 / TOTAL_WEIGHT
}
