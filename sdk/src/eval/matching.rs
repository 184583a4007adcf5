//! Clauses and segments, each of which can contain the other.

use super::bucket;
use super::evaluator::{Evaluator, Malformed, Path};
use super::observer::{Flaw, Observer, Question, Remark};
use crate::context::{AttributeValue, Member};
use crate::model::{Clause, Entry, Key, KeyList, Segment, SegmentMembers, SegmentRule, Test};

impl<'a, O: Observer<'a> + ?Sized> Evaluator<'a, '_, O> {
    #[inline(always)]
    pub(super) fn all_match(
        &mut self,
        clauses: &'a [Clause],
        path: &Path<'_>,
    ) -> Result<bool, Malformed> {
        for clause in clauses {
            if !self.ask(Question::Clause(clause), |this| this.clause(clause, path))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    pub(super) fn is_named(&mut self, question: Question<'a>, keys: &KeyList) -> bool {
        self.ask(question, |this| Ok(keys.names(this.context))) == Ok(true)
    }

    #[inline(always)]
    fn clause(&mut self, clause: &'a Clause, path: &Path<'_>) -> Result<bool, Malformed> {
        let hit = match &clause.test {
            Test::Attribute {
                kind,
                attribute,
                operator,
            } => {
                // What is absent matches neither a clause nor its negation.
                match self
                    .context
                    .member(kind)
                    .and_then(|member| member.get(attribute))
                {
                    Some(value) => operator.accepts(value),
                    None => return Ok(false),
                }
            }
            Test::AnyKind(operator) => {
                let accepts =
                    |member: &Member| operator.accepts(AttributeValue::Text(member.kind.as_str()));
                self.context.members().iter().any(accepts)
            }
            Test::Segments(keys) => self.in_any_segment(keys, path)?,
            Test::Malformed => return Err(self.fail(Flaw::BadReference)),
        };
        Ok(hit != clause.negate)
    }

    #[inline(never)]
    fn in_any_segment(&mut self, keys: &'a [Key], path: &Path<'_>) -> Result<bool, Malformed> {
        for key in keys {
            if self.ask(Question::Segment(key), |this| this.in_segment(key, path))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn in_segment(&mut self, key: &Key, path: &Path<'_>) -> Result<bool, Malformed> {
        let overriding = self.snapshot.overriding_segment(key);
        self.has_met_override |= overriding.is_some();
        let found = overriding.or_else(|| self.snapshot.original_segment(key));
        let Some(entry) = found.filter(|entry| !entry.is_deleted()) else {
            self.observer.note(Remark::NotFound);
            return Ok(false);
        };
        self.visit(
            &entry.key,
            path,
            |shared| &mut shared.segments,
            |this, path| this.segment(entry, path),
        )
    }

    fn segment(&mut self, entry: &'a Entry<Segment>, path: &Path<'_>) -> Result<bool, Malformed> {
        // An undecodable segment is no miss, which a negated clause would turn into a match.
        let Some(segment) = entry.live() else {
            return Err(self.fail(Flaw::Undecodable(entry.failure())));
        };
        if let Some(is_included) = self.listing(&segment.membership) {
            return Ok(is_included);
        }
        for (index, rule) in (0..).zip(&segment.rules) {
            let matches = |this: &mut Self| {
                Ok(this.all_match(&rule.clauses, path)? && this.within_weight(rule)?)
            };
            if self.ask(Question::Rule(index, None), matches)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns `None` if it is for the segment's rules to say.
    #[inline]
    fn listing(&mut self, members: &'a SegmentMembers) -> Option<bool> {
        match members {
            SegmentMembers::Listed { included, excluded } => {
                if included
                    .iter()
                    .any(|keys| self.is_named(Question::Included(keys), keys))
                {
                    return Some(true);
                }
                let is_excluded = excluded
                    .iter()
                    .any(|keys| self.is_named(Question::Excluded(keys), keys));
                is_excluded.then_some(false)
            }
            SegmentMembers::Big(list) => {
                let listing = self.big_segments.includes(list, self.context);
                self.observer.note(Remark::BigSegment(list, listing));
                listing
            }
        }
    }

    fn within_weight(&mut self, rule: &'a SegmentRule) -> Result<bool, Malformed> {
        let Some(weight) = &rule.weight else {
            return Ok(true);
        };
        let Some(bucketing) = &weight.bucketing else {
            return Err(self.fail(Flaw::BadReference));
        };
        let (bucket, below) = (bucket::of(bucketing, self.context), weight.below);
        self.observer.note(Remark::Weight {
            bucketing,
            bucket,
            below,
        });
        Ok(bucket.is_some_and(|bucket| bucket < below))
    }
}
