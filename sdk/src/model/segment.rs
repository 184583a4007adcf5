//! A compiled segment.

use super::item::{DecodeError, Definition};
use super::key_set::KeySet;
use super::pattern::PatternCompiler;
use super::rollout::{Salt, fraction};
use super::wire::{Int, WireSegment, WireSegmentRule, WireTarget, list, text};
use super::{Bucketing, Clause, Clauses, Key, read_item};
use crate::context::{Context, Kind};
use crate::model::ItemKind;

#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) membership: SegmentMembers,
    pub(crate) rules: Box<[SegmentRule]>,
}

/// Where the contexts that a segment names one by one are kept.
#[derive(Debug)]
pub(crate) enum SegmentMembers {
    Listed {
        included: Box<[KeyList]>,
        excluded: Box<[KeyList]>,
    },
    Big(ExternalList),
}

#[derive(Debug)]
pub(crate) struct ExternalList {
    pub(crate) kind: Kind,
    /// The segment's name in the big segment store, if it has a generation.
    pub(crate) reference: Option<Box<str>>,
}

/// Keys of contexts of one kind.
#[derive(Debug)]
pub(crate) struct KeyList {
    pub(crate) kind: Kind,
    keys: KeySet,
}

#[derive(Debug)]
pub(crate) struct SegmentRule {
    pub(crate) clauses: Clauses,
    pub(crate) weight: Option<Weight>,
}

/// Limits a rule to a fraction of the contexts that match its clauses.
#[derive(Debug)]
pub(crate) struct Weight {
    pub(crate) below: f32,
    /// `None` if the attribute to bucket by is invalid.
    pub(crate) bucketing: Option<Box<Bucketing>>,
}

impl Definition for Segment {
    const KIND: ItemKind = ItemKind::Segment;

    fn decode(key: &str, json: &str, patterns: PatternCompiler) -> Result<Self, DecodeError> {
        Self::compile(key, read_item(json, &mut String::new())?, patterns)
    }

    fn references(&self) -> impl Iterator<Item = (ItemKind, &Key)> {
        let clauses = self.rules.iter().flat_map(|rule| &rule.clauses);
        clauses
            .flat_map(Clause::segments)
            .map(|key| (ItemKind::Segment, key))
    }
}

impl Segment {
    fn compile(
        key: &str,
        segment: WireSegment<'_>,
        mut patterns: PatternCompiler,
    ) -> Result<Self, DecodeError> {
        let key = segment.key.as_deref().unwrap_or(key);
        let salt = Salt {
            key,
            salt: text(&segment.salt),
        };
        let membership = if segment.unbounded.unwrap_or_default() {
            SegmentMembers::Big(ExternalList {
                kind: Kind::new(text(&segment.unbounded_context_kind)),
                reference: segment
                    .generation
                    .map(|Int(number)| format!("{key}.g{number}").into()),
            })
        } else {
            SegmentMembers::Listed {
                included: KeyList::join(segment.included, segment.included_contexts),
                excluded: KeyList::join(segment.excluded, segment.excluded_contexts),
            }
        };
        let rules = list(segment.rules)
            .map(|rule| SegmentRule::compile(rule, salt, &mut patterns))
            .collect::<Result<_, _>>()?;
        Ok(Self { membership, rules })
    }
}

impl SegmentRule {
    fn compile(
        rule: WireSegmentRule<'_>,
        salt: Salt<'_>,
        patterns: &mut PatternCompiler,
    ) -> Result<Self, &'static str> {
        let (kind, bucket_by) = (text(&rule.rollout_context_kind), text(&rule.bucket_by));
        let weight = rule.weight.map(|weight| Weight {
            below: fraction(weight),
            bucketing: Bucketing::compile(kind, bucket_by, None, salt).map(Box::new),
        });
        let clauses = Clause::compile_all(rule.clauses, patterns)?;
        Ok(Self { clauses, weight })
    }
}

impl KeyList {
    pub(super) fn compile(target: WireTarget<'_>) -> Self {
        Self {
            kind: Kind::new(text(&target.context_kind)),
            keys: target.values.unwrap_or_default(),
        }
    }

    fn join(users: Option<KeySet>, others: Option<Vec<WireTarget<'_>>>) -> Box<[Self]> {
        let users = users.map(|keys| Self {
            kind: Kind::User,
            keys,
        });
        let all = users.into_iter().chain(list(others).map(Self::compile));
        all.filter(|keys| !keys.is_empty()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    #[inline]
    pub(crate) fn names(&self, context: &Context) -> bool {
        let member = context.member(&self.kind);
        member.is_some_and(|member| self.keys.contains(member.key_hash, member.key()))
    }
}
