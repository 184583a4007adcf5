//! What a trace may say of a context's values.

use compact_str::CompactString;
use serde_json::Value;

use super::near_miss::near_miss;
use super::step::{AttributeName, AttributeReading, Found, ShownOperator};
use crate::context::{
    Attribute, AttributeValue, Context, Kind, Member, Privacy, plain_number, same_json,
};
use crate::model::Operator;

/// A clause can list many thousands.
const MAX_SHOWN_VALUES: usize = 10;

/// A context whose private values stay hidden.
#[derive(Clone, Copy)]
pub(super) struct Redacting<'a> {
    pub(super) context: &'a Context,
    pub(super) privacy: &'a Privacy,
}

impl Redacting<'_> {
    pub(super) fn read(self, kind: &Kind, attribute: &Attribute) -> AttributeReading {
        let path = path_of(attribute);
        let member = self.context.member(kind);
        let found = match member.map(|member| (member, member.get(attribute))) {
            None => Found::NoKind,
            Some((_, None)) => Found::NoAttribute,
            Some((member, _)) if self.hides(member, attribute) => Found::Private,
            Some((_, Some(value))) => json_of(value).map_or(Found::Object, Found::Value),
        };
        let is_lacking = matches!(found, Found::NoKind | Found::NoAttribute);
        AttributeReading {
            name: AttributeName::new(kind, &path),
            found,
            near_miss: is_lacking.then(|| near_miss(self, kind, &path)).flatten(),
        }
    }

    /// A clause's own values can give a private one away, by being the same.
    pub(super) fn operands(
        self,
        kind: &Kind,
        attribute: &Attribute,
        operator: &Operator,
    ) -> ShownOperator {
        let member = self.context.member(kind);
        let private = member.filter(|member| self.hides(member, attribute));
        let Some(private) = private.and_then(|member| member.get(attribute)) else {
            return operator.into();
        };
        if ["in", "semVerEqual"].contains(&operator.name()) && operator.accepts(private) {
            return ShownOperator::new(operator, |_| false);
        }
        let secrets = match json_of(private) {
            Some(Value::Array(list)) => list,
            other => Vec::from_iter(other),
        };
        ShownOperator::new(operator, |value| {
            !secrets.iter().any(|secret| same_json(secret, value))
        })
    }

    /// The kind, the key and `anonymous` are never private.
    fn hides(self, member: &Member, attribute: &Attribute) -> bool {
        matches!(attribute, Attribute::Custom { .. })
            && self.privacy.hides(member, &path_of(attribute))
    }
}

impl AttributeName {
    pub(super) fn new(kind: &Kind, path: &[CompactString]) -> Self {
        let escaped =
            |part: &CompactString| format!("/{}", part.replace('~', "~0").replace('/', "~1"));
        Self {
            context_kind: kind.as_str().into(),
            attribute: match path {
                [name] => name.to_string(),
                path => path.iter().map(escaped).collect(),
            },
        }
    }
}

impl ShownOperator {
    fn new(operator: &Operator, may_show: impl Fn(&Value) -> bool) -> Self {
        let values: Vec<_> = operator
            .values()
            .filter(may_show)
            .take(MAX_SHOWN_VALUES)
            .collect();
        Self {
            op: operator.name().into(),
            more_values: operator.values().count() - values.len(),
            values,
        }
    }
}

impl From<&Operator> for ShownOperator {
    fn from(operator: &Operator) -> Self {
        Self::new(operator, |_| true)
    }
}

fn path_of(attribute: &Attribute) -> Vec<CompactString> {
    match attribute {
        Attribute::Key => vec!["key".into()],
        Attribute::Kind => vec!["kind".into()],
        Attribute::Anonymous => vec!["anonymous".into()],
        Attribute::Custom { name, inside } => [name].into_iter().chain(inside).cloned().collect(),
    }
}

fn json_of(value: AttributeValue<'_>) -> Option<Value> {
    match value {
        AttributeValue::Text(text) => Some(text.into()),
        AttributeValue::Number(number) => plain_number(number).map(Value::from),
        AttributeValue::Bool(value) => Some(value.into()),
        AttributeValue::List(list) => Some(list.into()),
        AttributeValue::Opaque => None,
    }
}
