//! What the evaluator tells of its work as it goes.

use super::PrerequisiteResult;
use crate::model::{
    Bucketing, Clause, CompiledFlag, ExternalList, Key, KeyList, Prerequisite, Rollout, Target,
};

/// Hears of each step of an evaluation. The evaluator is compiled once for each observer, so what
/// one does not listen to costs nothing.
pub(super) trait Observer<'a> {
    /// The evaluator starts on a question. What it tells until the answer belongs to that question.
    #[inline]
    fn ask(&mut self, _: Question<'a>) {}

    /// `None` if a fault ended the evaluation first.
    #[inline]
    fn answer(&mut self, _: Option<bool>) {}

    #[inline]
    fn note(&mut self, _: Remark<'a>) {}

    #[inline]
    fn prerequisite(&mut self, _: PrerequisiteResult<'a>) {}
}

/// The observer of an ordinary read, which needs only its prerequisites, for events.
impl<'a> Observer<'a> for dyn FnMut(PrerequisiteResult<'a>) + '_ {
    #[inline]
    fn prerequisite(&mut self, result: PrerequisiteResult<'a>) {
        self(result);
    }
}

#[derive(Clone, Copy)]
pub(super) enum Question<'a> {
    Prerequisite(&'a Prerequisite),
    Target(&'a Target),
    /// A flag's or a segment's, by its position and ID.
    Rule(u32, Option<&'a str>),
    Clause(&'a Clause),
    Segment(&'a Key),
    Included(&'a KeyList),
    Excluded(&'a KeyList),
}

/// A bucket is `None` for a context that lacks the kind.
#[derive(Clone, Copy)]
pub(super) enum Remark<'a> {
    /// The evaluator steps into the flag or segment whose own key this is.
    Entered(&'a Key),
    NotFound,
    Off,
    Fallthrough,
    /// What the big segment store says, if it has a say.
    BigSegment(&'a ExternalList, Option<bool>),
    Rollout {
        rollout: &'a Rollout,
        bucket: Option<f32>,
        share: usize,
    },
    Weight {
        bucketing: &'a Bucketing,
        bucket: Option<f32>,
        below: f32,
    },
    /// The variation that was chosen, which the flag may not have.
    Chosen(&'a CompiledFlag, Option<u32>),
    Flaw(Flaw<'a>),
}

/// What makes a flag malformed.
#[derive(Clone, Copy)]
pub(super) enum Flaw<'a> {
    Undecodable(Option<&'a str>),
    BadReference,
    BadChoice,
    Cycle,
    TooDeep,
    TooManyVisits,
}
