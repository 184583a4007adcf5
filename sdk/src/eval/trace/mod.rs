//! The record of one evaluation, made by listening to the evaluator.

mod malformation;
mod near_miss;
mod reading;
mod step;
mod wording;

use std::collections::HashSet;
use std::ptr;

pub(crate) use self::malformation::why_malformed;
use self::reading::Redacting;
pub(crate) use self::step::TraceStep;
use self::step::{StepKind, WantedKey};
use super::evaluator::{MAX_DEPTH, MAX_VISITS, walk};
use super::observer::{Flaw, Observer, Question, Remark};
use super::{FlagEntry, Outcome, Scope};
use crate::context::{Kind, Privacy};
use crate::model::{Clause, CompiledFlag, ItemKind, Key, Snapshot, Test};

/// Evaluates a flag as a read does, and also gives the steps that it took.
pub(crate) fn trace<'a>(
    scope: Scope<'a>,
    flag: &'a FlagEntry,
    privacy: &'a Privacy,
) -> (Outcome, Vec<TraceStep>) {
    let mut tracer = Tracer {
        snapshot: scope.snapshot,
        context: Redacting {
            context: scope.context,
            privacy,
        },
        steps: Vec::new(),
        open: Vec::new(),
        entered: HashSet::new(),
        unheard: 0,
    };
    tracer.note_override(&flag.key);
    let outcome = walk(scope, flag, None, &mut tracer);
    (outcome, tracer.steps)
}

struct Tracer<'a> {
    snapshot: &'a Snapshot,
    context: Redacting<'a>,
    steps: Vec<TraceStep>,
    /// The questions that have no answer yet, outermost first.
    open: Vec<TraceStep>,
    /// The flags and segments traced so far, by the address of their keys. Tracing each once keeps
    /// the trace no larger than the data, however that forks.
    entered: HashSet<*const Key>,
    /// How many answers must come before a flag or segment that was entered again is over.
    unheard: usize,
}

impl<'a> Observer<'a> for Tracer<'a> {
    fn ask(&mut self, question: Question<'a>) {
        if self.unheard > 0 {
            self.unheard += 1;
        } else {
            self.open.push(self.describe(question).into());
        }
    }

    fn answer(&mut self, holds: Option<bool>) {
        self.unheard = self.unheard.saturating_sub(1);
        if self.unheard == 0
            && let Some(step) = self.open.pop()
        {
            self.add(TraceStep { holds, ..step });
        }
    }

    fn note(&mut self, remark: Remark<'a>) {
        let kind = match remark {
            // A limit can be met on any visit, and always ends the evaluation.
            Remark::Flaw(flaw @ (Flaw::TooDeep | Flaw::TooManyVisits)) => malformed(flaw),
            _ if self.unheard > 0 => return,
            Remark::Flaw(flaw) => malformed(flaw),
            Remark::Entered(key) if self.entered.insert(ptr::from_ref(key)) => {
                return self.note_override(key);
            }
            Remark::Entered(_) => {
                self.unheard = 1;
                StepKind::Repeated
            }
            Remark::NotFound => StepKind::NotFound,
            Remark::Off => StepKind::Off,
            Remark::Fallthrough => StepKind::Fallthrough,
            Remark::BigSegment(list, included) => StepKind::BigSegment {
                wanted: self.key_of(&list.kind),
                included,
            },
            Remark::Rollout {
                rollout,
                bucket,
                share,
            } => {
                let (earlier, rest) = rollout.shares.split_at(share);
                StepKind::Bucket {
                    by: self
                        .context
                        .read(&rollout.bucketing.kind, &rollout.bucketing.attribute),
                    bucket: Some(bucket.unwrap_or(0.0)),
                    from: earlier.last().map_or(0.0, |share| share.below),
                    to: rest.first().map_or(0.0, |share| share.below),
                    variation: rest.first().map(|share| share.variation),
                }
            }
            Remark::Weight {
                bucketing,
                bucket,
                below,
            } => StepKind::Bucket {
                by: self.context.read(&bucketing.kind, &bucketing.attribute),
                bucket,
                from: 0.0,
                to: below,
                variation: None,
            },
            Remark::Chosen(flag, variation) => chosen(flag, variation),
        };
        self.add(kind.without_private_bucket().into());
    }
}

impl Tracer<'_> {
    fn add(&mut self, step: TraceStep) {
        let parent = self.open.last_mut().map(|parent| &mut parent.steps);
        parent.unwrap_or(&mut self.steps).push(step);
    }

    /// `key` is an entry's own, so a segment is not taken for the flag of the same name.
    fn note_override(&mut self, key: &Key) {
        let flag = self.snapshot.overriding(key).map(|flag| &flag.key);
        let segment = self.snapshot.overriding_segment(key).map(|it| &it.key);
        for (kind, own) in [(ItemKind::Flag, flag), (ItemKind::Segment, segment)] {
            if own.is_some_and(|own| ptr::eq(own, key)) {
                let step = match self.snapshot.is_overridden_by_relay(kind, key.as_str()) {
                    true => StepKind::RelayOverride,
                    false => StepKind::Override,
                };
                self.add(step.into());
            }
        }
    }

    fn describe(&self, question: Question<'_>) -> StepKind {
        match question {
            Question::Prerequisite(needed) => {
                let originals = self.snapshot.original_variations(&needed.key);
                let value = originals.get(needed.variation as usize);
                StepKind::Prerequisite {
                    key: needed.key.as_str().into(),
                    variation: needed.variation,
                    value: value.map(|value| value.json().clone()),
                }
            }
            Question::Target(target) => StepKind::Target {
                wanted: self.key_of(&target.keys.kind),
                variation: target.variation,
            },
            Question::Rule(index, id) => StepKind::Rule {
                index,
                id: id.map(String::from),
            },
            Question::Clause(clause) => self.clause(clause),
            Question::Segment(key) => StepKind::Segment {
                key: key.as_str().into(),
            },
            Question::Included(keys) => StepKind::Included(self.key_of(&keys.kind)),
            Question::Excluded(keys) => StepKind::Excluded(self.key_of(&keys.kind)),
        }
    }

    fn clause(&self, clause: &Clause) -> StepKind {
        let negate = clause.negate;
        match &clause.test {
            Test::Attribute {
                kind,
                attribute,
                operator,
            } => StepKind::Clause {
                attribute: self.context.read(kind, attribute),
                operands: self.context.operands(kind, attribute, operator),
                negate,
            },
            Test::AnyKind(operator) => StepKind::KindClause {
                kinds: self.context.context.kinds().map(String::from).collect(),
                operands: operator.into(),
                negate,
            },
            Test::Segments(_) => StepKind::SegmentClause { negate },
            Test::Malformed => StepKind::InvalidClause,
        }
    }

    fn key_of(&self, kind: &Kind) -> WantedKey {
        WantedKey {
            context_kind: kind.as_str().into(),
            key: self.context.context.key(kind.as_str()).map(String::from),
        }
    }
}

fn chosen(flag: &CompiledFlag, variation: Option<u32>) -> StepKind {
    let Some(variation) = variation else {
        return StepKind::NoVariation;
    };
    match flag.variations.get(variation as usize) {
        Some(value) if value.is_unreadable() => StepKind::Malformed {
            cause: format!(
                "variation {variation} cannot be read, since it has a number that is out of range \
                 or half a surrogate pair"
            ),
        },
        Some(value) => StepKind::Variation {
            variation,
            value: value.json().clone(),
        },
        None => StepKind::Malformed {
            cause: format!(
                "the variation to give is not among the flag's {}",
                flag.variations.len()
            ),
        },
    }
}

fn malformed(flaw: Flaw<'_>) -> StepKind {
    let cause = match flaw {
        Flaw::Undecodable(cause) => {
            format!("it could not be decoded: {}", cause.unwrap_or_default())
        }
        Flaw::BadReference => "the attribute is neither a name nor a valid path".into(),
        Flaw::BadChoice => "there is neither a variation nor a valid rollout to give".into(),
        Flaw::Cycle => "it depends on itself".into(),
        Flaw::TooDeep => format!("prerequisites and segments nest more than {MAX_DEPTH} deep"),
        Flaw::TooManyVisits => format!("more than {MAX_VISITS} flags and segments were visited"),
    };
    StepKind::Malformed { cause }
}
