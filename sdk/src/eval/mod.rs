//! Evaluation: a pure function from a snapshot, a flag and a context to an outcome.

mod bucket;
mod evaluator;
mod matching;
mod membership;
mod observer;
mod outcome;
mod reason;
mod shared_results;
#[cfg(test)]
mod tests;
mod trace;

use std::sync::Arc;

use crate::context::Context;
use crate::model::{CompiledFlag, Entry, Snapshot};
use evaluator::walk;
pub(crate) use membership::{BigSegmentLookup, LookupResult};
pub(crate) use outcome::{Cause, Outcome};
pub use reason::{BigSegmentsStatus, EvalError, Reason, ReasonKind};
pub(crate) use shared_results::SharedResults;
pub(crate) use trace::{TraceStep, trace, why_malformed};

/// A flag as the store holds it.
pub(crate) type FlagEntry = Arc<Entry<CompiledFlag>>;

/// What a flag is evaluated against.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) context: &'a Context,
    pub(crate) big_segments: Option<&'a dyn BigSegmentLookup>,
}

/// A prerequisite whose evaluation has finished.
pub(crate) struct PrerequisiteResult<'a> {
    pub(crate) flag: &'a FlagEntry,
    pub(crate) outcome: Outcome,
    pub(crate) is_override: bool,
    /// The flag that lists it.
    pub(crate) of: &'a FlagEntry,
}

/// Evaluates a flag step by step, reporting each prerequisite as it finishes, the deepest first.
#[inline(always)]
pub(crate) fn evaluate<'a>(
    scope: Scope<'a>,
    flag: &'a FlagEntry,
    on_prerequisite: &mut dyn FnMut(PrerequisiteResult<'a>),
) -> Outcome {
    walk(scope, flag, None, on_prerequisite)
}

/// Like [`evaluate`], for one of many flags. A prerequisite whose result is already known is
/// reported without those below it.
#[inline]
pub(crate) fn evaluate_sharing<'a>(
    scope: Scope<'a>,
    flag: &'a FlagEntry,
    shared: &mut SharedResults,
    on_prerequisite: &mut dyn FnMut(PrerequisiteResult<'a>),
) -> Outcome {
    let constant = same_for_everyone(scope.snapshot, flag);
    constant.unwrap_or_else(|| walk(scope, flag, Some(shared), on_prerequisite))
}

/// Most flags are off or give one variation to all, and need no walk. An override takes the walk,
/// which marks its outcome.
#[inline(always)]
pub(crate) fn same_for_everyone(snapshot: &Snapshot, entry: &FlagEntry) -> Option<Outcome> {
    if snapshot.is_overridden(&entry.key) {
        return None;
    }
    Outcome::constant(entry.fast_path())
}
