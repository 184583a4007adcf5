//! Between OpenFeature's values and JSON.

use ::open_feature::{StructValue, Value};
use serde_json::{Map, Value as Json};

/// OpenFeature has no null, so null members and elements are left out.
pub(super) fn struct_from_json(members: Map<String, Json>) -> StructValue {
    let fields = members
        .into_iter()
        .filter_map(|(name, json)| Some((name, from_json(json)?)));
    StructValue {
        fields: fields.collect(),
    }
}

fn from_json(json: Json) -> Option<Value> {
    Some(match json {
        Json::Null => return None,
        Json::Bool(value) => Value::Bool(value),
        Json::Number(number) => number
            .as_i64()
            .map(Value::Int)
            .or(number.as_f64().map(Value::Float))?,
        Json::String(text) => Value::String(text),
        Json::Array(elements) => Value::Array(elements.into_iter().filter_map(from_json).collect()),
        Json::Object(members) => Value::Struct(struct_from_json(members)),
    })
}

/// Returns `None` if the value nests deeper than `levels`.
pub(super) fn struct_to_json(value: &StructValue, levels: usize) -> Option<Json> {
    let inside = levels.checked_sub(1)?;
    let fields = value.fields.iter();
    fields
        .map(|(name, value)| Some((name.clone(), to_json(value, inside)?)))
        .collect()
}

/// Returns `None` if the value nests deeper than `levels`.
pub(super) fn to_json(value: &Value, levels: usize) -> Option<Json> {
    match value {
        Value::Bool(value) => Some((*value).into()),
        Value::Int(number) => Some((*number).into()),
        Value::Float(number) => Some((*number).into()),
        Value::String(text) => Some(text.as_str().into()),
        Value::Array(elements) => {
            let inside = levels.checked_sub(1)?;
            elements
                .iter()
                .map(|element| to_json(element, inside))
                .collect()
        }
        Value::Struct(value) => struct_to_json(value, levels),
    }
}
