//! From OpenFeature's contexts to ours.

use std::any::Any;

use ::open_feature::{
    EvaluationContext, EvaluationContextFieldValue as FieldValue, EvaluationErrorCode,
    EvaluationResult,
};
use serde_json::{Value, json};

use super::error;
use super::value::{struct_to_json, to_json};
use crate::context::{Context, Field, Fields, MAX_NESTING, nests_within};

/// A member of a multi-context is one level, and its attributes have the rest. The context applies
/// the exact limit; this one keeps the conversion from overflowing the stack.
const MAX_LEVELS: usize = 1 + MAX_NESTING;

pub(super) fn convert(context: &EvaluationContext) -> EvaluationResult<Context> {
    Context::from_open_feature_fields(fields(context, MAX_LEVELS)?).map_err(|why| {
        match why.is_missing_key() {
            true => error(EvaluationErrorCode::TargetingKeyMissing, why),
            false => error(EvaluationErrorCode::InvalidContext, why),
        }
    })
}

/// Each field may nest `levels` deep.
fn fields(context: &EvaluationContext, levels: usize) -> EvaluationResult<Fields> {
    let custom = context
        .custom_fields
        .iter()
        .map(|(name, value)| Ok((name.as_str(), field(name, value, levels)?)));
    let key = context
        .targeting_key
        .iter()
        .map(|key| Ok(("targetingKey", key.as_str().into())));
    custom.chain(key).collect()
}

fn field(name: &str, value: &FieldValue, levels: usize) -> EvaluationResult<Field> {
    let json: Value = match value {
        FieldValue::String(text) => return Ok(text.as_str().into()),
        FieldValue::Struct(value) => return structure(name, &**value, levels),
        FieldValue::Bool(value) => (*value).into(),
        FieldValue::Int(number) => (*number).into(),
        FieldValue::Float(number) => (*number).into(),
        FieldValue::DateTime(time) => {
            (time.unix_timestamp() * 1000 + i64::from(time.millisecond())).into()
        }
    };
    Ok(json.into())
}

/// A field of another type fails the evaluation: leaving it out could change the answer unseen.
fn structure(name: &str, value: &dyn Any, levels: usize) -> EvaluationResult<Field> {
    let refusal = |why: &str| {
        error(
            EvaluationErrorCode::InvalidContext,
            format!("the field {name:?} {why}"),
        )
    };
    let json = if let Some(context) = value.downcast_ref() {
        let inside = levels.checked_sub(1).map(|levels| fields(context, levels));
        inside.transpose()?.map(Field::Object)
    } else if let Some(json) = value.downcast_ref() {
        nests_within(json, levels).then(|| json.clone().into())
    } else if let Some(value) = value.downcast_ref() {
        struct_to_json(value, levels).map(Field::from)
    } else if let Some(value) = value.downcast_ref() {
        to_json(value, levels).map(Field::from)
    } else if let Some(texts) = value.downcast_ref::<Vec<String>>() {
        Some(json!(texts).into())
    } else {
        return Err(refusal(
            "is of a type that cannot be read; pass a `serde_json::Value`",
        ));
    };
    json.ok_or_else(|| refusal(&format!("is nested more than {MAX_NESTING} levels deep")))
}
