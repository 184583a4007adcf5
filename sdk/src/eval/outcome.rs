//! The result of an evaluation, as a few indexes into its flag.

use super::{BigSegmentsStatus, EvalError, Reason, ReasonKind};
use crate::model::{CompiledFlag, FastPath, Variation};

const NO_VARIATION: u32 = u32::MAX;

/// What an evaluation came to. It owns nothing: the value and reason are read off the flag.
/// It is kept small, since each step of a read passes it on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    /// Always within the flag's variations, or else [`NO_VARIATION`].
    variation: u32,
    /// The position of the rule that matched, or of the prerequisite that failed.
    pub(crate) index: u32,
    pub(crate) cause: Cause,
    tracking: Tracking,
    /// Whether the flag, or a prerequisite or segment that it reached, is overridden.
    pub(crate) is_override_affected: bool,
    pub(crate) big_segments: Option<BigSegmentsStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Off,
    PrerequisiteFailed,
    Target,
    Rule,
    Fallthrough,
    Error(EvalError),
}

/// Why an outcome needs a full event, with its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tracking {
    None,
    /// Its rule or fallthrough asks for one.
    Asked,
    Experiment,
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
            index: 0,
            tracking: Tracking::None,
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
            index: 0,
            tracking: match flag.is_on & flag.tracks_fallthrough {
                true => Tracking::Asked,
                false => Tracking::None,
            },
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
            index: 0,
            tracking: Tracking::None,
            is_override_affected: false,
            big_segments: None,
        }
    }

    /// Whether an experiment needs a full event for this outcome, with its reason.
    #[inline(always)]
    pub(crate) fn tracks_reason(self) -> bool {
        self.tracking != Tracking::None
    }

    /// Says which rule or prerequisite is the cause. An error stays as it is.
    #[inline(always)]
    pub(super) fn at(self, index: u32) -> Self {
        match self.cause {
            Cause::Error(_) => self,
            _ => Self { index, ..self },
        }
    }

    /// Marks the outcome of a rule or of the fallthrough. An error stays as it is.
    #[inline]
    pub(super) fn tracked(self, by_flag: bool, in_experiment: bool) -> Self {
        let tracking = match (by_flag, in_experiment) {
            _ if self.variation().is_none() => Tracking::None,
            (_, true) => Tracking::Experiment,
            (true, false) => Tracking::Asked,
            (false, false) => Tracking::None,
        };
        Self { tracking, ..self }
    }

    /// Marks an outcome that an override had a part in. No experiment may count it.
    #[inline]
    pub(super) fn mark_override(&mut self) {
        self.is_override_affected = true;
        self.tracking = Tracking::None;
    }

    /// The outcome for a caller who cannot use the variation that was picked.
    pub(crate) fn wrong_type(self) -> Self {
        Self {
            tracking: self.tracking.min(Tracking::Asked),
            is_override_affected: self.is_override_affected,
            big_segments: self.big_segments,
            ..Self::error(EvalError::WrongType)
        }
    }

    #[inline]
    pub(crate) fn value(self, flag: Option<&CompiledFlag>) -> Option<&Variation> {
        flag?.variations.get(self.variation()? as usize)
    }

    #[inline(always)]
    pub(crate) fn reason(self, flag: Option<&CompiledFlag>) -> Reason {
        let (index, in_experiment) = (self.index, self.tracking == Tracking::Experiment);
        let kind = match self.cause {
            Cause::Off => ReasonKind::Off,
            Cause::PrerequisiteFailed => {
                let failed = flag.and_then(|flag| flag.prerequisites.get(index as usize));
                ReasonKind::PrerequisiteFailed {
                    prerequisite_key: failed.map(|failed| failed.name.clone()).unwrap_or_default(),
                }
            }
            Cause::Target => ReasonKind::TargetMatch,
            Cause::Rule => ReasonKind::RuleMatch {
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
