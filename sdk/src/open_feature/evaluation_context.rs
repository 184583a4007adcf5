//! From OpenFeature's contexts to ours.

use std::any::Any;

use ::open_feature::{
    EvaluationContext, EvaluationContextFieldValue as Field, EvaluationErrorCode, EvaluationResult,
};
use serde_json::json;

use super::error;
use super::value::{struct_to_json, to_json};
use crate::context::{Context, Fields, MAX_NESTING, nests_within};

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
    Fields::new(|fields| {
        for (name, value) in &context.custom_fields {
            push(fields, name, value, levels)?;
        }
        if let Some(key) = &context.targeting_key {
            fields.values.push_text("targetingKey", key);
        }
        Ok(())
    })
}

#[inline]
fn push(fields: &mut Fields, name: &str, value: &Field, levels: usize) -> EvaluationResult<()> {
    let values = &mut fields.values;
    match value {
        Field::String(text) => values.push_text(name, text),
        Field::Bool(value) => values.push_json(name, (*value).into()),
        Field::Int(number) => values.push_json(name, (*number).into()),
        Field::Float(number) => values.push_json(name, (*number).into()),
        Field::DateTime(time) => {
            let millis = time.unix_timestamp() * 1000 + i64::from(time.millisecond());
            values.push_json(name, millis.into());
        }
        Field::Struct(value) => push_struct(fields, name, &**value, levels)?,
    }
    Ok(())
}

/// A field of another type fails the evaluation: leaving it out could change the answer unseen.
fn push_struct(
    fields: &mut Fields,
    name: &str,
    value: &dyn Any,
    levels: usize,
) -> EvaluationResult<()> {
    let refusal = |why: &str| {
        error(
            EvaluationErrorCode::InvalidContext,
            format!("the field {name:?} {why}"),
        )
    };
    let too_deep = || refusal(&format!("is nested more than {MAX_NESTING} levels deep"));
    let json = if let Some(context) = value.downcast_ref() {
        let inside = levels.checked_sub(1).ok_or_else(too_deep)?;
        fields.push_object(name, self::fields(context, inside)?);
        return Ok(());
    } else if let Some(json) = value.downcast_ref() {
        nests_within(json, levels).then(|| json.clone())
    } else if let Some(value) = value.downcast_ref() {
        struct_to_json(value, levels)
    } else if let Some(value) = value.downcast_ref() {
        to_json(value, levels)
    } else if let Some(texts) = value.downcast_ref::<Vec<String>>() {
        Some(json!(texts))
    } else {
        return Err(refusal(
            "is of a type that cannot be read; pass a `serde_json::Value`",
        ));
    };
    fields.values.push_json(name, json.ok_or_else(too_deep)?);
    Ok(())
}
