//! About how much memory the application's values take while events hold them.

use serde_json::Value;

use crate::context::Context;

/// The weight of a value that is nested too deep to be written safely. No limit has room for it.
pub(super) const TOO_DEEP: usize = usize::MAX;
const MAX_DEPTH: usize = 127;
const PER_MEMBER: usize = size_of::<(String, Value)>();

/// The bytes that `value` owns, beyond its own size.
#[inline]
pub(super) fn of_value(value: &Value) -> usize {
    within_depth(value, MAX_DEPTH)
}

pub(super) fn of_context(context: &Context) -> usize {
    total(context.members().iter().map(|member| {
        let (bytes, values) = member.attributes.held();
        let fixed = size_of_val(member) + member.key().len() + size_of_val(&*member.private);
        total(values.iter().map(of_value)).saturating_add(fixed + bytes)
    }))
}

fn within_depth(value: &Value, depth: usize) -> usize {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        Value::String(text) => text.len(),
        Value::Array(_) | Value::Object(_) if depth == 0 => TOO_DEEP,
        Value::Array(list) => total(list.iter().map(|item| within_depth(item, depth - 1)))
            .saturating_add(size_of_val(list.as_slice())),
        Value::Object(members) => total(
            members
                .iter()
                .map(|(name, value)| of_member(name, value, depth - 1)),
        ),
    }
}

fn of_member(name: &str, value: &Value, depth: usize) -> usize {
    within_depth(value, depth).saturating_add(PER_MEMBER + name.len())
}

fn total(weights: impl Iterator<Item = usize>) -> usize {
    weights.fold(0, usize::saturating_add)
}
