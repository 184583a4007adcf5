//! A compiled operator, put back into the words of a clause.

use std::cmp::Ordering;
use std::iter;

use serde_json::Value;

use super::clause::{Comparison, Operator};
use crate::context::plain_number;

impl Operator {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::InTexts(_) | Self::InMixed(_) => "in",
            Self::StartsWith(_) => "startsWith",
            Self::EndsWith(_) => "endsWith",
            Self::Contains(_) => "contains",
            Self::Matches(_) => "matches",
            Self::Number(Comparison::Below, _) => "lessThan",
            Self::Number(Comparison::AtMost, _) => "lessThanOrEqual",
            Self::Number(Comparison::Above, _) => "greaterThan",
            Self::Number(Comparison::AtLeast, _) => "greaterThanOrEqual",
            Self::Date(Ordering::Less, _) => "before",
            Self::Date(..) => "after",
            Self::Version(Ordering::Less, _) => "semVerLessThan",
            Self::Version(Ordering::Equal, _) => "semVerEqual",
            Self::Version(Ordering::Greater, _) => "semVerGreaterThan",
            Self::Unknown(name) => name,
        }
    }

    /// The values that it compares with. Those of the clause that it cannot use are not among them.
    pub(crate) fn values(&self) -> Box<dyn Iterator<Item = Value> + '_> {
        let number = |number: &f64| Value::from(plain_number(*number));
        match self {
            Self::InTexts(texts) => Box::new(texts.iter().map(Value::from)),
            Self::InMixed(mixed) => {
                let bools = [
                    mixed.has_true.then_some(true),
                    mixed.has_false.then_some(false),
                ];
                let texts = mixed.texts.iter().map(Value::from);
                let numbers = mixed.numbers.iter().map(number);
                Box::new(
                    texts
                        .chain(numbers)
                        .chain(bools.into_iter().flatten().map(Value::from)),
                )
            }
            Self::StartsWith(parts) | Self::EndsWith(parts) | Self::Contains(parts) => {
                Box::new(parts.iter().map(|part| part.as_str().into()))
            }
            Self::Matches(patterns) => {
                Box::new(patterns.iter().map(|pattern| Value::from(&*pattern.source)))
            }
            Self::Number(_, bounds) => Box::new(bounds.iter().map(number)),
            Self::Date(_, dates) => Box::new(dates.iter().map(|date| date.to_json())),
            Self::Version(_, versions) => {
                Box::new(versions.iter().map(|version| version.to_string().into()))
            }
            Self::Unknown(_) => Box::new(iter::empty()),
        }
    }
}
