//! Clauses, with each operator's values in the form that it compares.

use std::cmp::Ordering;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::Key;
use super::date::Date;
use super::key_set::KeySet;
use super::pattern::{Pattern, PatternCompiler};
use super::version::Version;
use super::wire::{Operand, WireClause, list, text};
use crate::context::{Attribute, AttributeRef, AttributeValue, Kind};

/// Most rules have one clause, which then lies in the rule itself.
pub(crate) type Clauses = SmallVec<[Clause; 1]>;

#[derive(Debug)]
pub(crate) struct Clause {
    pub(crate) test: Test,
    pub(crate) negate: bool,
}

#[derive(Debug)]
pub(crate) enum Test {
    /// The context is in one of these segments.
    Segments(Box<[Key]>),
    /// One of the context's kinds satisfies the operator.
    AnyKind(Operator),
    Attribute {
        kind: Kind,
        attribute: Attribute,
        operator: Operator,
    },
    /// The reference is invalid, which is an error only if evaluation gets here.
    Malformed,
}

impl Clause {
    pub(super) fn compile_all(
        clauses: Option<Vec<WireClause<'_>>>,
        patterns: &mut PatternCompiler,
    ) -> Result<Clauses, &'static str> {
        let mut compiled = Clauses::with_capacity(clauses.as_ref().map_or(0, Vec::len));
        for clause in list(clauses) {
            compiled.push(Self::compile(&clause, patterns)?);
        }
        Ok(compiled)
    }

    fn compile(
        clause: &WireClause<'_>,
        patterns: &mut PatternCompiler,
    ) -> Result<Self, &'static str> {
        let (op, kind, name) = (
            text(&clause.op),
            text(&clause.context_kind),
            text(&clause.attribute),
        );
        let values = clause.values.as_deref().unwrap_or_default();
        let test = if op == "segmentMatch" {
            Test::Segments(
                values
                    .iter()
                    .filter_map(Operand::as_text)
                    .map(Key::new)
                    .collect(),
            )
        } else if name == "kind" {
            Test::AnyKind(Operator::compile(op, values, patterns)?)
        } else if let Some(attribute) = attribute_of(kind, name) {
            Test::Attribute {
                kind: Kind::new(kind),
                attribute,
                operator: Operator::compile(op, values, patterns)?,
            }
        } else {
            Test::Malformed
        };
        let negate = clause.negate.unwrap_or_default();
        Ok(Self { test, negate })
    }

    pub(super) fn segments(&self) -> &[Key] {
        match &self.test {
            Test::Segments(keys) => keys,
            _ => &[],
        }
    }
}

/// Data that names no kind predates references, so its attribute is a plain name.
pub(super) fn attribute_of(kind: &str, name: &str) -> Option<Attribute> {
    let read = if kind.is_empty() {
        AttributeRef::literal
    } else {
        AttributeRef::new
    };
    Attribute::new(&read(name))
}

/// An operator and those of its values that it can use.
#[derive(Debug)]
pub(crate) enum Operator {
    InTexts(KeySet),
    InMixed(Box<Mixed>),
    StartsWith(Box<[CompactString]>),
    EndsWith(Box<[CompactString]>),
    Contains(Box<[CompactString]>),
    Matches(Box<[Pattern]>),
    Number(Comparison, Box<[f64]>),
    Date(Ordering, Box<[Date]>),
    Version(Ordering, Box<[Version]>),
    Unknown(CompactString),
}

/// How a context's number must compare with a clause's.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Comparison {
    Below,
    AtMost,
    Above,
    AtLeast,
}

impl Comparison {
    fn holds(self, number: f64, bound: f64) -> bool {
        match self {
            Self::Below => number < bound,
            Self::AtMost => number <= bound,
            Self::Above => number > bound,
            Self::AtLeast => number >= bound,
        }
    }
}

/// The values of an `in` clause that has more than strings.
#[derive(Debug)]
pub(crate) struct Mixed {
    pub(super) texts: KeySet,
    /// Sorted.
    pub(super) numbers: Box<[f64]>,
    pub(super) has_true: bool,
    pub(super) has_false: bool,
}

/// The name of every operator.
pub(crate) const OPERATORS: [&str; 15] = [
    "in",
    "startsWith",
    "endsWith",
    "contains",
    "matches",
    "lessThan",
    "lessThanOrEqual",
    "greaterThan",
    "greaterThanOrEqual",
    "before",
    "after",
    "semVerLessThan",
    "semVerEqual",
    "semVerGreaterThan",
    "segmentMatch",
];

impl Operator {
    fn compile(
        op: &str,
        values: &[Operand<'_>],
        patterns: &mut PatternCompiler,
    ) -> Result<Self, &'static str> {
        let texts = || values.iter().filter_map(Operand::as_text);
        let owned = || texts().map(CompactString::from).collect();
        let numbers = || values.iter().filter_map(Operand::as_number).collect();
        let versions = || {
            texts()
                .filter_map(Version::parse)
                .map(Version::into_owned)
                .collect()
        };
        let dates = || {
            let date = |value: &Operand<'_>| match value {
                Operand::Number(millis) => Some(Date::from_millis(*millis)),
                value => Date::parse(value.as_text()?),
            };
            values.iter().filter_map(date).collect()
        };
        Ok(match op {
            "in" if texts().count() == values.len() => Self::InTexts(KeySet::new(texts())?),
            "in" => Self::InMixed(Box::new(Mixed::new(
                KeySet::new(texts())?,
                numbers(),
                values,
            ))),
            "startsWith" => Self::StartsWith(owned()),
            "endsWith" => Self::EndsWith(owned()),
            "contains" => Self::Contains(owned()),
            "matches" => {
                let valid = texts().filter_map(|pattern| patterns.compile(pattern).transpose());
                Self::Matches(valid.collect::<Result<_, _>>()?)
            }
            "lessThan" => Self::Number(Comparison::Below, numbers()),
            "lessThanOrEqual" => Self::Number(Comparison::AtMost, numbers()),
            "greaterThan" => Self::Number(Comparison::Above, numbers()),
            "greaterThanOrEqual" => Self::Number(Comparison::AtLeast, numbers()),
            "before" => Self::Date(Ordering::Less, dates()),
            "after" => Self::Date(Ordering::Greater, dates()),
            "semVerLessThan" => Self::Version(Ordering::Less, versions()),
            "semVerEqual" => Self::Version(Ordering::Equal, versions()),
            "semVerGreaterThan" => Self::Version(Ordering::Greater, versions()),
            _ => Self::Unknown(op.into()),
        })
    }

    /// Tells whether the value, or an element of a list, satisfies the operator.
    #[inline(always)]
    pub(crate) fn accepts(&self, value: AttributeValue<'_>) -> bool {
        match value {
            // The commonest test is made without a call.
            AttributeValue::Text(text) if let Self::InTexts(set) = self => set.contains_text(text),
            AttributeValue::List(list) => list.iter().any(|item| self.accepts_one(item.into())),
            value => self.accepts_one(value),
        }
    }

    fn accepts_one(&self, value: AttributeValue<'_>) -> bool {
        use AttributeValue::{Number, Text};
        let any_date =
            |date: Date, order, dates: &[Date]| dates.iter().any(|d| date.cmp(d) == order);
        match (self, value) {
            (Self::InTexts(set), Text(text)) => set.contains_text(text),
            (Self::InMixed(set), value) => set.contains(value),
            (Self::StartsWith(parts), Text(text)) => parts.iter().any(|p| text.starts_with(&**p)),
            (Self::EndsWith(parts), Text(text)) => parts.iter().any(|p| text.ends_with(&**p)),
            (Self::Contains(parts), Text(text)) => parts.iter().any(|p| text.contains(&**p)),
            (Self::Matches(patterns), Text(text)) => patterns.iter().any(|p| p.is_match(text)),
            (Self::Number(comparison, bounds), Number(n)) => {
                bounds.iter().any(|bound| comparison.holds(n, *bound))
            }
            (Self::Date(order, dates), Number(ms)) => {
                any_date(Date::from_millis(ms), *order, dates)
            }
            (Self::Date(order, dates), Text(text)) => {
                Date::parse(text).is_some_and(|date| any_date(date, *order, dates))
            }
            (Self::Version(order, versions), Text(text)) => Version::parse(text)
                .is_some_and(|version| versions.iter().any(|v| version.precedence(v) == *order)),
            _ => false,
        }
    }
}

impl Mixed {
    fn new(texts: KeySet, mut numbers: Box<[f64]>, values: &[Operand<'_>]) -> Self {
        numbers.sort_unstable_by(f64::total_cmp);
        let has = |wanted| {
            values
                .iter()
                .any(|value| matches!(value, Operand::Bool(b) if *b == wanted))
        };
        Self {
            texts,
            numbers,
            has_true: has(true),
            has_false: has(false),
        }
    }

    fn contains(&self, value: AttributeValue<'_>) -> bool {
        match value {
            AttributeValue::Text(text) => self.texts.contains_text(text),
            AttributeValue::Number(number) => {
                let at = self.numbers.partition_point(|held| *held < number);
                self.numbers.get(at) == Some(&number)
            }
            AttributeValue::Bool(true) => self.has_true,
            AttributeValue::Bool(false) => self.has_false,
            AttributeValue::List(_) | AttributeValue::Opaque => false,
        }
    }
}
