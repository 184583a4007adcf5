//! Clauses and segments, each of which can contain the other.

use super::{Evaluator, Malformed, Path, bucket};
use crate::context::{AttributeValue, Member};
use crate::model::{Clause, Key, KeyList, Segment, SegmentMembers, SegmentRule, Test};

impl Evaluator<'_, '_> {
    #[inline]
    pub(super) fn all_match(
        &mut self,
        clauses: &[Clause],
        path: &Path<'_>,
    ) -> Result<bool, Malformed> {
        for clause in clauses {
            if !self.clause(clause, path)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn clause(&mut self, clause: &Clause, path: &Path<'_>) -> Result<bool, Malformed> {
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
            Test::Malformed => return Err(Malformed),
        };
        Ok(hit != clause.negate)
    }

    fn in_any_segment(&mut self, keys: &[Key], path: &Path<'_>) -> Result<bool, Malformed> {
        let snapshot = self.snapshot;
        for entry in keys.iter().filter_map(|key| snapshot.segment(key)) {
            let path = self.enter(&entry.key, path)?;
            // An undecodable segment is no miss, which a negated clause would turn into a match.
            if self.in_segment(entry.live().ok_or(Malformed)?, &path)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn in_segment(&mut self, segment: &Segment, path: &Path<'_>) -> Result<bool, Malformed> {
        let context = self.context;
        let named_in = |lists: &[KeyList]| lists.iter().any(|keys| keys.names(context));
        let listed = match &segment.membership {
            SegmentMembers::Listed { included, .. } if named_in(included) => Some(true),
            SegmentMembers::Listed { excluded, .. } => named_in(excluded).then_some(false),
            SegmentMembers::Big(big) => self.big_segments.includes(big, context),
        };
        if let Some(included) = listed {
            return Ok(included);
        }
        for rule in &segment.rules {
            if self.all_match(&rule.clauses, path)? && self.within_weight(rule)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn within_weight(&self, rule: &SegmentRule) -> Result<bool, Malformed> {
        let Some(weight) = &rule.weight else {
            return Ok(true);
        };
        let bucketing = weight.bucketing.as_ref().ok_or(Malformed)?;
        Ok(bucket::of(bucketing, self.context).is_some_and(|bucket| bucket < weight.below))
    }
}
