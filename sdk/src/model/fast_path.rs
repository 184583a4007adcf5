//! The little that most reads need of a flag. It lies beside the flag's key, so that those reads
//! wait for no other memory.

use serde_json::Value;

use super::{Choice, CompiledFlag, Entry, Variation};

/// The variations of nearly every bool flag.
static TRUE_FALSE: [Value; 2] = [Value::Bool(true), Value::Bool(false)];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FastPath {
    /// The variation that everyone gets, if the flag is off or has only a fixed fallthrough.
    pub(crate) constant: Option<u8>,
    pub(crate) is_on: bool,
    pub(crate) tracks_fallthrough: bool,
    /// Whether the flag asks no more of analytics than a count in the summary.
    pub(crate) is_only_counted: bool,
    is_true_false: bool,
    has_unreadable: bool,
}

impl FastPath {
    pub(super) fn of(flag: &CompiledFlag) -> Self {
        let analytics = &flag.analytics;
        let has_no_steps =
            flag.prerequisites.is_empty() && flag.targets.is_empty() && flag.rules.is_empty();
        let variation = match flag.fallthrough {
            _ if !flag.on => flag.off_variation,
            Choice::Fixed(variation) if has_no_steps => Some(variation),
            _ => None,
        };
        let existing = variation.filter(|index| {
            let value = flag.variations.get(*index as usize);
            value.is_some_and(|value| !value.is_unreadable())
        });
        Self {
            constant: existing.and_then(|index| u8::try_from(index).ok()),
            is_on: flag.on,
            tracks_fallthrough: analytics.track_fallthrough,
            is_only_counted: !(analytics.track_events || analytics.exclude_from_summaries)
                && analytics.debug_until == 0,
            has_unreadable: flag.variations.iter().any(Variation::is_unreadable),
            is_true_false: matches!(
                *flag.variations,
                [
                    Variation::Inline(Value::Bool(true)),
                    Variation::Inline(Value::Bool(false))
                ]
            ),
        }
    }
}

impl Entry<CompiledFlag> {
    #[inline(always)]
    pub(crate) fn is_unreadable(&self, variation: Option<u32>) -> bool {
        let value = || self.live()?.variations.get(variation? as usize);
        self.fast_path().has_unreadable && value().is_some_and(Variation::is_unreadable)
    }

    #[inline(always)]
    pub(crate) fn value(&self, variation: u32) -> Option<&Value> {
        match self.fast_path().is_true_false {
            true => TRUE_FALSE.get(variation as usize),
            false => self
                .live()?
                .variations
                .get(variation as usize)
                .map(Variation::json),
        }
    }
}
