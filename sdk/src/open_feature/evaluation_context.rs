//! From OpenFeature's contexts to ours, by way of our JSON form.

use std::any::Any;

use ::open_feature::{
    EvaluationContext, EvaluationContextFieldValue as Field, EvaluationErrorCode, EvaluationResult,
};
use serde_json::{Map, Value, json};

use super::error;
use super::value::{struct_to_json, to_json};
use crate::context::{Context, MAX_NESTING, nests_within};

const TARGETING_KEY: &str = "targetingKey";
/// A member of a multi-context is one level, and its attributes have the rest. The context applies
/// the exact limit; this one keeps the conversion from overflowing the stack.
const MAX_LEVELS: usize = 1 + MAX_NESTING;

pub(super) fn convert(context: &EvaluationContext) -> EvaluationResult<Context> {
    let mut members = fields(context, MAX_LEVELS)?;
    if members.get("kind").is_some_and(|kind| kind == "multi") {
        let private_to_all = take_private(&mut members);
        // An application's global context may have put plain fields beside the members.
        members.retain(|name, member| name == "kind" || member.is_object());
        for member in members.values_mut().filter_map(Value::as_object_mut) {
            settle(member, private_to_all.clone())?;
        }
    } else {
        members.entry("kind").or_insert("user".into());
        settle(&mut members, Vec::new())?;
    }
    serde_json::from_value(members.into())
        .map_err(|why| error(EvaluationErrorCode::InvalidContext, why))
}

/// Puts the key and the private attributes of one context where our form has them.
fn settle(context: &mut Map<String, Value>, mut private: Vec<Value>) -> EvaluationResult<()> {
    if let Some(key) = context.remove(TARGETING_KEY) {
        context.insert("key".into(), key);
    }
    private.extend(take_private(context));
    // A member given as JSON may have them in our own form already.
    if let Some(Value::Object(meta)) = context.get_mut("_meta") {
        private.extend(take_private(meta));
    }
    context.insert("_meta".into(), json!({"privateAttributes": private}));
    match context.get("key") {
        Some(key) if key != "" => Ok(()),
        _ => Err(error(
            EvaluationErrorCode::TargetingKeyMissing,
            "a context has no targeting key",
        )),
    }
}

fn take_private(fields: &mut Map<String, Value>) -> Vec<Value> {
    match fields.remove("privateAttributes") {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(references)) => references,
        Some(reference) => vec![reference],
    }
}

/// Each field may nest `levels` deep.
fn fields(context: &EvaluationContext, levels: usize) -> EvaluationResult<Map<String, Value>> {
    let custom = context
        .custom_fields
        .iter()
        .map(|(name, value)| Ok((name.clone(), field(name, value, levels)?)));
    let key = context
        .targeting_key
        .iter()
        .map(|key| Ok((TARGETING_KEY.into(), key.as_str().into())));
    custom.chain(key).collect()
}

fn field(name: &str, value: &Field, levels: usize) -> EvaluationResult<Value> {
    Ok(match value {
        Field::Bool(value) => (*value).into(),
        Field::Int(number) => (*number).into(),
        Field::Float(number) => (*number).into(),
        Field::String(text) => text.as_str().into(),
        Field::DateTime(time) => {
            (time.unix_timestamp() * 1000 + i64::from(time.millisecond())).into()
        }
        Field::Struct(value) => return structure(name, &**value, levels),
    })
}

/// A field of another type fails the evaluation: leaving it out could change the answer unseen.
fn structure(name: &str, value: &dyn Any, levels: usize) -> EvaluationResult<Value> {
    let refusal = |why: &str| {
        error(
            EvaluationErrorCode::InvalidContext,
            format!("the field {name:?} {why}"),
        )
    };
    let json = if let Some(context) = value.downcast_ref() {
        let inside = levels.checked_sub(1).map(|levels| fields(context, levels));
        inside.transpose()?.map(Value::Object)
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
    json.ok_or_else(|| refusal(&format!("is nested more than {MAX_NESTING} levels deep")))
}
