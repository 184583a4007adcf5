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

pub(super) fn struct_to_json(value: &StructValue) -> Json {
    value
        .fields
        .iter()
        .map(|(name, value)| (name.clone(), to_json(value)))
        .collect()
}

pub(super) fn to_json(value: &Value) -> Json {
    match value {
        Value::Bool(value) => (*value).into(),
        Value::Int(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => text.as_str().into(),
        Value::Array(elements) => elements.iter().map(to_json).collect(),
        Value::Struct(value) => struct_to_json(value),
    }
}
