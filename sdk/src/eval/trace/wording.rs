//! A trace as people read it. Whatever comes from a flag or a context is quoted or escaped, so that
//! it cannot pass for a line of the trace.

use std::fmt::{self, Display, Formatter};

use serde_json::Value;

use super::step::{
    AttributeName, AttributeReading, Found, ShownOperator, StepKind, TraceStep, WantedKey,
};

impl TraceStep {
    /// Writes a new line for this step, and for each step inside it.
    pub(crate) fn write_lines(&self, f: &mut Formatter<'_>, depth: usize) -> fmt::Result {
        let mark = match self.holds {
            Some(true) => "[yes] ",
            Some(false) => "[no] ",
            None => "",
        };
        write!(f, "\n{:indent$}{mark}{}", "", self.kind, indent = 2 * depth)?;
        self.steps
            .iter()
            .try_for_each(|step| step.write_lines(f, depth + 1))
    }
}

impl Display for StepKind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let not = |negate: &bool| if *negate { "not " } else { "" };
        match self {
            Self::Override => f.write_str("a local override takes its place"),
            Self::RelayOverride => f.write_str("a relay's override takes its place"),
            Self::Off => f.write_str("the flag is off"),
            Self::Prerequisite {
                key,
                variation,
                value,
            } => {
                write!(
                    f,
                    "prerequisite {key:?} is on and gives variation {variation}"
                )?;
                value.iter().try_for_each(|value| write!(f, ": {value}"))
            }
            Self::Target { wanted, variation } => {
                write!(f, "the target for variation {variation} lists {wanted}")
            }
            Self::Rule { index, id } => {
                write!(f, "rule {index}")?;
                id.iter().try_for_each(|id| write!(f, " ({id:?})"))
            }
            Self::Clause {
                attribute,
                operands,
                negate,
            } => {
                write!(
                    f,
                    "{} {}{operands}; {attribute}",
                    attribute.name,
                    not(negate)
                )
            }
            Self::KindClause {
                kinds,
                operands,
                negate,
            } => {
                write!(
                    f,
                    "kind {}{operands}; the context has {kinds:?}",
                    not(negate)
                )
            }
            Self::SegmentClause { negate: false } => f.write_str("in one of these segments"),
            Self::SegmentClause { negate: true } => f.write_str("in none of these segments"),
            Self::InvalidClause => f.write_str("a clause"),
            Self::Segment { key } => write!(f, "in segment {key:?}"),
            Self::Included(wanted) => write!(f, "it includes {wanted}"),
            Self::Excluded(wanted) => write!(f, "it excludes {wanted}"),
            Self::BigSegment { wanted, included } => match included {
                Some(true) => write!(f, "the big segment includes {wanted}"),
                Some(false) => write!(f, "the big segment leaves out {wanted}"),
                None => write!(f, "the big segment has no entry for {wanted}"),
            },
            Self::Fallthrough => f.write_str("no target or rule applies, so the fallthrough does"),
            Self::Bucket {
                by,
                bucket,
                from,
                to,
                variation,
            } => {
                write!(f, "bucket by {}; {by}; ", by.name)?;
                match (bucket, &by.found) {
                    (_, Found::Private) => f.write_str("so is its bucket, which must be within"),
                    (None, _) => return f.write_str("there is no bucket"),
                    (Some(at), _) if at < to => write!(f, "{}% is within", percent(*at)),
                    (Some(at), _) => write!(f, "{}% is past", percent(*at)),
                }?;
                write!(f, " {}% to {}%", percent(*from), percent(*to))?;
                variation
                    .iter()
                    .try_for_each(|variation| write!(f, ", the range of variation {variation}"))
            }
            Self::Variation { variation, value } => {
                write!(f, "gives variation {variation}: {value}")
            }
            Self::NoVariation => f.write_str("gives nothing, since it has no off variation"),
            Self::NotFound => f.write_str("it does not exist"),
            Self::Repeated => f.write_str("as traced above"),
            Self::Malformed { cause } => {
                write!(f, "malformed: {}", cause.replace(char::is_control, " "))
            }
        }
    }
}

/// To the thousandth, which is the unit of weights.
fn percent(fraction: f32) -> f64 {
    (f64::from(fraction) * 100_000.0).round() / 1000.0
}

impl Display for WantedKey {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let kind = self.context_kind.escape_debug();
        match &self.key {
            Some(key) => write!(f, "{kind} {key:?}"),
            None => write!(f, "the context's {kind}; it has none"),
        }
    }
}

impl Display for AttributeName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {:?}",
            self.context_kind.escape_debug(),
            self.attribute
        )
    }
}

impl Display for AttributeReading {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.found {
            Found::Value(value) => write!(f, "it is {value}"),
            Found::Private => f.write_str("it is private"),
            Found::Object => f.write_str("it is an object"),
            Found::NoAttribute => f.write_str("the context lacks it"),
            Found::NoKind => write!(
                f,
                "the context has no {}",
                self.name.context_kind.escape_debug()
            ),
        }?;
        match &self.near_miss {
            Some(near) if *near == self.name => f.write_str(
                ", since a path is taken for a plain name unless the context kind is given",
            ),
            Some(near) => write!(f, ", but has {near}"),
            None => Ok(()),
        }
    }
}

impl Display for ShownOperator {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut items: Vec<_> = self.values.iter().map(Value::to_string).collect();
        if self.more_values > 0 {
            items.push(format!("{} not shown", self.more_values));
        } else if items.is_empty() {
            items.push("no value that it can use".into());
        }
        write!(f, "{} [{}]", self.op.escape_debug(), items.join(", "))
    }
}
