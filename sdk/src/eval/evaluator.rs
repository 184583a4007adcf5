//! The steps of a flag, in order, and the limits on where they may lead.

use std::iter::successors;
use std::{mem, ptr};

use super::membership::BigSegmentMemo;
use super::observer::{Flaw, Observer, Question, Remark};
use super::shared_results::{ByEntry, SharedResults};
use super::{Cause, FlagEntry, Outcome, PrerequisiteResult, Scope, bucket};
use crate::context::Context;
use crate::model::{Choice, CompiledFlag, Key, Prerequisite, Rollout, Snapshot};

/// How deep prerequisites and segments may nest, together.
pub(super) const MAX_DEPTH: u32 = 100;
/// How many flags and segments one evaluation may visit.
pub(super) const MAX_VISITS: u32 = 100_000;

#[inline(always)]
pub(super) fn walk<'a, O: Observer<'a> + ?Sized>(
    scope: Scope<'a>,
    flag: &'a FlagEntry,
    shared: Option<&mut SharedResults>,
    observer: &mut O,
) -> Outcome {
    let has_met_override = scope.snapshot.is_overridden(&flag.key);
    let mut evaluation = Evaluator {
        snapshot: scope.snapshot,
        context: scope.context,
        big_segments: BigSegmentMemo::new(scope.big_segments),
        observer,
        shared,
        has_met_override,
        visits: 1,
        deepest: 0,
    };
    let path = Path {
        key: &flag.key,
        parent: None,
        depth: 0,
    };
    let mut outcome = match evaluation.flag(flag, &path) {
        // This is checked only here, since of a prerequisite's variation only the index is needed.
        Ok(outcome) if !flag.is_unreadable(outcome.variation()) => outcome,
        _ => Outcome::MALFORMED,
    };
    outcome.big_segments = evaluation.big_segments.worst;
    if evaluation.has_met_override {
        outcome.mark_override();
    }
    outcome
}

/// A fault in the data that ends the whole evaluation, however deep it is found.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Malformed;

/// The flags and segments being evaluated, innermost first. It lives on the stack.
pub(super) struct Path<'p> {
    /// The entry's own key. Its address identifies the entry.
    pub(super) key: &'p Key,
    parent: Option<&'p Path<'p>>,
    pub(super) depth: u32,
}

pub(super) struct Evaluator<'a, 'o, O: ?Sized> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) context: &'a Context,
    pub(super) big_segments: BigSegmentMemo<'a>,
    pub(super) observer: &'o mut O,
    pub(super) shared: Option<&'o mut SharedResults>,
    /// Whether the innermost flag, or anything that it has reached so far, is overridden.
    pub(super) has_met_override: bool,
    pub(super) visits: u32,
    /// The greatest depth reached. Only shared results need it.
    pub(super) deepest: u32,
}

impl<'a, O: Observer<'a> + ?Sized> Evaluator<'a, '_, O> {
    #[inline(always)]
    fn flag(&mut self, entry: &'a FlagEntry, path: &Path<'_>) -> Result<Outcome, Malformed> {
        let Some(flag) = entry.live() else {
            return Err(self.fail(Flaw::Undecodable(entry.failure())));
        };
        if !flag.on {
            self.observer.note(Remark::Off);
            return Ok(self.serve(flag, flag.off_variation, Cause::Off));
        }
        for (index, needed) in (0..).zip(&flag.prerequisites) {
            if !self.ask(Question::Prerequisite(needed), |this| {
                this.passes(needed, entry, path)
            })? {
                let cause = Cause::PrerequisiteFailed;
                return Ok(self.serve(flag, flag.off_variation, cause).at(index));
            }
        }
        for target in &flag.targets {
            if self.is_named(Question::Target(target), &target.keys) {
                return Ok(self.serve(flag, Some(target.variation), Cause::Target));
            }
        }
        for (index, rule) in (0..).zip(&flag.rules) {
            let question = Question::Rule(index, rule.id.as_deref());
            if self.ask(question, |this| this.all_match(&rule.clauses, path))? {
                let outcome = self.choose(flag, &rule.choice, Cause::Rule, rule.track_events);
                return Ok(outcome.at(index));
            }
        }
        self.observer.note(Remark::Fallthrough);
        let tracked = flag.analytics.track_fallthrough;
        Ok(self.choose(flag, &flag.fallthrough, Cause::Fallthrough, tracked))
    }

    #[inline(never)]
    fn passes(
        &mut self,
        Prerequisite { key, variation, .. }: &Prerequisite,
        of: &'a FlagEntry,
        path: &Path<'_>,
    ) -> Result<bool, Malformed> {
        let is_overridden = self.snapshot.is_overridden(key);
        let Some(flag) = self.snapshot.flag(key) else {
            self.has_met_override |= is_overridden;
            self.observer.note(Remark::NotFound);
            return Ok(false);
        };
        // A prerequisite is affected only by what lies below it, and so may keep its own events.
        let had_met_override = mem::replace(&mut self.has_met_override, is_overridden);
        let outcome = self.visit(
            &flag.key,
            path,
            |shared| &mut shared.flags,
            |this, path| this.flag(flag, path),
        );
        let is_affected = self.has_met_override;
        self.has_met_override |= had_met_override;
        let mut outcome = outcome?;
        if is_affected {
            outcome.mark_override();
        }
        self.observer.prerequisite(PrerequisiteResult {
            flag,
            outcome,
            is_override: is_overridden,
            of,
        });
        if is_overridden {
            let originals = self.snapshot.original_variations(key);
            if originals.is_empty() {
                // The service has no values for this flag, so the index is one of the override's own.
                return Ok(outcome.variation() == Some(*variation));
            }
            // The index is one of the service's flag, so only the values can be compared.
            let pair = (originals.get(*variation as usize)).zip(outcome.value(flag.live()));
            return Ok(pair.is_some_and(|(needed, given)| needed.is_same(given)));
        }
        Ok(outcome.cause != Cause::Off && outcome.variation() == Some(*variation))
    }

    #[inline(always)]
    fn choose(
        &mut self,
        flag: &'a CompiledFlag,
        choice: &'a Choice,
        cause: Cause,
        tracked: bool,
    ) -> Outcome {
        let picked = match choice {
            Choice::Fixed(variation) => Some((*variation, false)),
            Choice::Rollout(rollout) => self.roll_out(rollout),
            Choice::NoValue => return self.serve(flag, None, cause),
            Choice::Malformed => None,
        };
        let Some((variation, in_experiment)) = picked else {
            self.observer.note(Remark::Flaw(Flaw::BadChoice));
            return Outcome::MALFORMED;
        };
        self.serve(flag, Some(variation), cause)
            .tracked(tracked, in_experiment)
    }

    /// Returns the variation, and whether the context is thereby in an experiment.
    #[inline(always)]
    fn roll_out(&mut self, rollout: &'a Rollout) -> Option<(u32, bool)> {
        let bucket = bucket::of(&rollout.bucketing, self.context);
        let (share, picked) = bucket::pick(&rollout.shares, bucket.unwrap_or(0.0))?;
        self.observer.note(Remark::Rollout {
            rollout,
            bucket,
            share,
        });
        Some((picked.variation, picked.in_experiment && bucket.is_some()))
    }

    #[inline]
    fn serve(&mut self, flag: &'a CompiledFlag, variation: Option<u32>, cause: Cause) -> Outcome {
        self.observer.note(Remark::Chosen(flag, variation));
        Outcome::new(flag, variation, cause)
    }

    /// Steps into a prerequisite or segment, unless that closes a cycle or passes a limit.
    #[inline]
    pub(super) fn visit<T: Copy>(
        &mut self,
        key: &'a Key,
        parent: &Path<'_>,
        table: fn(&mut SharedResults) -> &mut ByEntry<T>,
        evaluate: impl FnOnce(&mut Self, &Path<'_>) -> Result<T, Malformed>,
    ) -> Result<T, Malformed> {
        self.visits += 1;
        if self.visits > MAX_VISITS {
            return Err(self.fail(Flaw::TooManyVisits));
        }
        if parent.depth >= MAX_DEPTH {
            return Err(self.fail(Flaw::TooDeep));
        }
        if successors(Some(parent), |path| path.parent).any(|path| ptr::eq(path.key, key)) {
            return Err(self.fail(Flaw::Cycle));
        }
        self.observer.note(Remark::Entered(key));
        let path = Path {
            key,
            parent: Some(parent),
            depth: parent.depth + 1,
        };
        match self.shared {
            Some(_) => self.recall(&path, table, evaluate),
            None => evaluate(self, &path),
        }
    }

    #[inline(always)]
    pub(super) fn ask(
        &mut self,
        question: Question<'a>,
        find_out: impl FnOnce(&mut Self) -> Result<bool, Malformed>,
    ) -> Result<bool, Malformed> {
        self.observer.ask(question);
        let answer = find_out(self);
        self.observer.answer(answer.ok());
        answer
    }

    #[inline]
    pub(super) fn fail(&mut self, flaw: Flaw<'a>) -> Malformed {
        self.observer.note(Remark::Flaw(flaw));
        Malformed
    }
}
