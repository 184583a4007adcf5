//! Evaluation: a pure function from a snapshot, a flag and a context to an outcome.

mod bucket;
mod matching;
mod membership;
mod outcome;
mod reason;
#[cfg(test)]
mod tests;

use std::ptr;
use std::sync::Arc;

use crate::context::{Context, same_json};
use crate::model::Snapshot;
use crate::model::{Choice, CompiledFlag, Entry, Key};
use membership::BigSegmentMemo;
pub(crate) use membership::{BigSegmentLookup, LookupResult};
pub(crate) use outcome::{Cause, Outcome};
pub use reason::{BigSegmentsStatus, EvalError, Reason, ReasonKind};

/// How deep prerequisites and segments may nest, together.
const MAX_DEPTH: u32 = 100;
/// How many flags and segments one evaluation may visit.
const MAX_VISITS: u32 = 100_000;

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
    /// The flag that lists it.
    pub(crate) of: &'a FlagEntry,
}

/// Evaluates a flag, reporting each prerequisite as it finishes, the deepest first.
#[inline]
pub(crate) fn evaluate<'a>(
    scope: Scope<'a>,
    flag: &'a FlagEntry,
    on_prerequisite: &mut dyn FnMut(PrerequisiteResult<'a>),
) -> Outcome {
    let settled = flag.live().and_then(same_for_everyone);
    settled.unwrap_or_else(|| walk(scope, flag, on_prerequisite))
}

/// Most flags are off or give one variation to all, and need nothing of an [`Evaluator`].
#[inline]
fn same_for_everyone(flag: &CompiledFlag) -> Option<Outcome> {
    if !flag.on {
        return Some(Outcome::new(flag, flag.off_variation, Cause::Off));
    }
    let Choice::Fixed(variation) = flag.fallthrough else {
        return None;
    };
    (flag.prerequisites.is_empty() && flag.targets.is_empty() && flag.rules.is_empty()).then(|| {
        Outcome::new(flag, Some(variation), Cause::Fallthrough)
            .tracked(flag.analytics.track_fallthrough, false)
    })
}

fn walk<'a>(
    scope: Scope<'a>,
    flag: &'a FlagEntry,
    on_prerequisite: &mut dyn FnMut(PrerequisiteResult<'a>),
) -> Outcome {
    let mut evaluation = Evaluator {
        snapshot: scope.snapshot,
        context: scope.context,
        big_segments: BigSegmentMemo::new(scope.big_segments),
        on_prerequisite,
        visits: 1,
    };
    let path = Path {
        key: &flag.key,
        parent: None,
        depth: 0,
    };
    let outcome = evaluation.flag(flag, &path).unwrap_or(Outcome::MALFORMED);
    Outcome {
        big_segments: evaluation.big_segments.status(),
        ..outcome
    }
}

/// A fault in the data that ends the whole evaluation, however deep it is found.
struct Malformed;

/// The flags and segments being evaluated, innermost first. It lives on the stack.
struct Path<'p> {
    /// The entry's own key. Its address identifies the entry.
    key: &'p Key,
    parent: Option<&'p Path<'p>>,
    depth: u32,
}

struct Evaluator<'a, 'f> {
    snapshot: &'a Snapshot,
    context: &'a Context,
    big_segments: BigSegmentMemo<'a>,
    on_prerequisite: &'f mut dyn FnMut(PrerequisiteResult<'a>),
    visits: u32,
}

impl<'a> Evaluator<'a, '_> {
    fn flag(&mut self, entry: &'a FlagEntry, path: &Path<'_>) -> Result<Outcome, Malformed> {
        let flag = entry.live().ok_or(Malformed)?;
        if !flag.on {
            return Ok(Outcome::new(flag, flag.off_variation, Cause::Off));
        }
        for (index, needed) in (0..).zip(&flag.prerequisites) {
            if !self.passes(&needed.key, needed.variation, entry, path)? {
                let cause = Cause::PrerequisiteFailed { index };
                return Ok(Outcome::new(flag, flag.off_variation, cause));
            }
        }
        if let Some(target) = flag
            .targets
            .iter()
            .find(|target| target.keys.names(self.context))
        {
            return Ok(Outcome::new(flag, Some(target.variation), Cause::Target));
        }
        for (index, rule) in (0..).zip(&flag.rules) {
            if self.all_match(&rule.clauses, path)? {
                return Ok(self.choose(
                    flag,
                    &rule.choice,
                    Cause::Rule { index },
                    rule.track_events,
                ));
            }
        }
        let tracked = flag.analytics.track_fallthrough;
        Ok(self.choose(flag, &flag.fallthrough, Cause::Fallthrough, tracked))
    }

    fn passes(
        &mut self,
        key: &Key,
        variation: u32,
        of: &'a FlagEntry,
        path: &Path<'_>,
    ) -> Result<bool, Malformed> {
        let Some(flag) = self.snapshot.flag(key) else {
            return Ok(false);
        };
        let path = self.enter(&flag.key, path)?;
        let outcome = self.flag(flag, &path)?;
        (self.on_prerequisite)(PrerequisiteResult { flag, outcome, of });
        if self.snapshot.is_overridden(key) {
            // The index is one of the service's flag, so only the values can be compared.
            let original = self.snapshot.original_flag(key);
            let needed = original.and_then(|original| original.variations.get(variation as usize));
            let pair = needed.zip(outcome.value(flag.live()));
            return Ok(pair.is_some_and(|(needed, given)| same_json(needed.json(), given.json())));
        }
        Ok(outcome.cause != Cause::Off && outcome.variation == Some(variation))
    }

    #[inline]
    fn choose(&self, flag: &CompiledFlag, choice: &Choice, cause: Cause, tracked: bool) -> Outcome {
        let picked = match choice {
            Choice::Fixed(variation) => Some((*variation, false)),
            Choice::Rollout(rollout) => bucket::pick(rollout, self.context),
            Choice::Malformed => None,
        };
        picked.map_or(Outcome::MALFORMED, |(variation, in_experiment)| {
            Outcome::new(flag, Some(variation), cause).tracked(tracked, in_experiment)
        })
    }

    /// Steps into a prerequisite or segment, unless that closes a cycle or passes a limit.
    fn enter<'p>(&mut self, key: &'p Key, parent: &'p Path<'p>) -> Result<Path<'p>, Malformed> {
        self.visits += 1;
        let mut outer = std::iter::successors(Some(parent), |path| path.parent);
        if self.visits > MAX_VISITS
            || parent.depth >= MAX_DEPTH
            || outer.any(|path| ptr::eq(path.key, key))
        {
            return Err(Malformed);
        }
        Ok(Path {
            key,
            parent: Some(parent),
            depth: parent.depth + 1,
        })
    }
}
