//! The result of an evaluation, as a few indexes into its flag.

use super::{BigSegmentsStatus, EvalError, Reason, ReasonKind};
use crate::model::{CompiledFlag, FastPath, Variation};

const NO_VARIATION: u32 = u32::MAX;

/// What an evaluation came to. It owns nothing: the value and reason are read off the flag. So it
/// fits in two registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    /// Always within the flag's variations, or else [`NO_VARIATION`].
    variation: u32,
    pub(crate) cause: Cause,
    /// Whether an experiment needs a full event for this outcome, with its reason.
    pub(crate) tracks_reason: bool,
    pub(super) in_experiment: bool,
    /// Whether the flag, or a prerequisite or segment that it reached, is overridden.
    pub(crate) is_override_affected: bool,
    pub(crate) big_segments: Option<BigSegmentsStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Off,
    PrerequisiteFailed { index: u32 },
    Target,
    Rule { index: u32 },
    Fallthrough,
    Error(EvalError),
}

impl Outcome {
    pub(super) const MALFORMED: Self = Self::error(EvalError::MalformedFlag);

    #[inline]
    pub(super) fn new(flag: &CompiledFlag, variation: Option<u32>, cause: Cause) -> Self {
        if variation.is_some_and(|index| index as usize >= flag.variations.len()) {
            return Self::MALFORMED;
        }
        Self {
            variation: variation.unwrap_or(NO_VARIATION),
            cause,
            tracks_reason: false,
            in_experiment: false,
            is_override_affected: false,
            big_segments: None,
        }
    }

    /// The outcome of a flag that is off, or gives its fallthrough to everyone.
    #[inline(always)]
    pub(super) fn constant(flag: FastPath) -> Option<Self> {
        Some(Self {
            variation: flag.constant?.into(),
            cause: match flag.is_on {
                true => Cause::Fallthrough,
                false => Cause::Off,
            },
            tracks_reason: flag.is_on & flag.tracks_fallthrough,
            in_experiment: false,
            is_override_affected: false,
            big_segments: None,
        })
    }

    #[inline(always)]
    pub(crate) fn variation(self) -> Option<u32> {
        (self.variation != NO_VARIATION).then_some(self.variation)
    }

    pub(crate) const fn error(error: EvalError) -> Self {
        Self {
            variation: NO_VARIATION,
            cause: Cause::Error(error),
            tracks_reason: false,
            in_experiment: false,
            is_override_affected: false,
            big_segments: None,
        }
    }

    /// Marks the outcome of a rule or of the fallthrough. An error stays as it is.
    #[inline]
    pub(super) fn tracked(self, by_flag: bool, in_experiment: bool) -> Self {
        let picked = self.variation().is_some();
        Self {
            tracks_reason: picked && (by_flag || in_experiment),
            in_experiment: picked && in_experiment,
            ..self
        }
    }

    /// Marks an outcome that an override had a part in. No experiment may count it.
    #[cold]
    #[inline(never)]
    pub(super) fn mark_override(&mut self) {
        self.is_override_affected = true;
        (self.tracks_reason, self.in_experiment) = (false, false);
    }

    /// The outcome for a caller who cannot use the variation that was picked.
    pub(crate) fn wrong_type(self) -> Self {
        Self {
            tracks_reason: self.tracks_reason,
            is_override_affected: self.is_override_affected,
            big_segments: self.big_segments,
            ..Self::error(EvalError::WrongType)
        }
    }

    #[inline]
    pub(crate) fn value(self, flag: Option<&CompiledFlag>) -> Option<&Variation> {
        flag?.variations.get(self.variation()? as usize)
    }

    pub(crate) fn reason(self, flag: Option<&CompiledFlag>) -> Reason {
        let in_experiment = self.in_experiment;
        let kind = match self.cause {
            Cause::Off => ReasonKind::Off,
            Cause::PrerequisiteFailed { index } => {
                let failed = flag.and_then(|flag| flag.prerequisites.get(index as usize));
                ReasonKind::PrerequisiteFailed {
                    prerequisite_key: failed.map(|failed| failed.name.clone()).unwrap_or_default(),
                }
            }
            Cause::Target => ReasonKind::TargetMatch,
            Cause::Rule { index } => ReasonKind::RuleMatch {
                rule_index: index as usize,
                rule_id: flag.and_then(|flag| flag.rules.get(index as usize)?.id.clone()),
                in_experiment,
            },
            Cause::Fallthrough => ReasonKind::Fallthrough { in_experiment },
            Cause::Error(error) => ReasonKind::Error { error },
        };
        Reason {
            kind,
            big_segments_status: self.big_segments,
            override_affected: self.is_override_affected,
        }
    }
}
