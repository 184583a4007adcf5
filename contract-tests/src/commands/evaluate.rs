//! Reading flags.

use flagkeel::{AllFlagsOptions, Client};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Subject;
use crate::error::Result;
use crate::with::With;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OneFlag {
    flag_key: String,
    #[serde(flatten)]
    subject: Subject,
    value_type: Option<ValueType>,
    #[serde(default)]
    default_value: Value,
    detail: Option<bool>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ValueType {
    Bool,
    Int,
    Double,
    String,
    Any,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct EveryFlag {
    #[serde(flatten)]
    subject: Subject,
    with_reasons: Option<bool>,
    client_side_only: Option<bool>,
    details_only_for_tracked_flags: Option<bool>,
}

pub(super) fn one(client: &Client, request: OneFlag) -> Result<Value> {
    match request.value_type.unwrap_or(ValueType::Any) {
        ValueType::Bool => read::<bool>(client, request),
        ValueType::Int => read::<i64>(client, request),
        ValueType::Double => read::<f64>(client, request),
        ValueType::String => read::<String>(client, request),
        ValueType::Any => read::<Value>(client, request),
    }
}

fn read<T: DeserializeOwned + Serialize>(client: &Client, request: OneFlag) -> Result<Value> {
    let (key, Subject(context)) = (&request.flag_key, &request.subject);
    let default = T::deserialize(request.default_value)?;
    Ok(match request.detail {
        Some(true) => json!(client.variation_detail(key, context, default)),
        _ => json!({"value": client.variation(key, context, default)}),
    })
}

pub(super) fn all(client: &Client, request: EveryFlag) -> Value {
    let options = AllFlagsOptions::new()
        .with(request.with_reasons, AllFlagsOptions::with_reasons)
        .with(request.client_side_only, AllFlagsOptions::client_side_only)
        .with(
            request.details_only_for_tracked_flags,
            AllFlagsOptions::details_only_for_tracked_flags,
        );
    json!({"state": client.all_flags(&request.subject.0, options)})
}
