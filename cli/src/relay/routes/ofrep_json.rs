//! OFREP's requests and results.
//!
//! Results are written piece by piece, since a bulk answer has thousands of the same few names.

use std::borrow::Borrow;
use std::fmt::Display;

use flagkeel::{BigSegmentsStatus, Context, Detail, EvalError, OpenFeatureContext, ReasonKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lone_surrogates;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Request {
    #[serde(default)]
    context: OpenFeatureContext,
}

pub(super) struct Failure {
    code: &'static str,
    details: String,
}

/// How much a result says of how it was reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Disclosure {
    Full,
    /// It names no rule and no other flag.
    Public,
}

impl Failure {
    pub(super) fn new(code: &'static str, details: impl Display) -> Self {
        let details = details.to_string();
        Self { code, details }
    }

    pub(super) fn of(error: EvalError) -> Self {
        match error {
            EvalError::FlagNotFound => Self::new("FLAG_NOT_FOUND", error),
            EvalError::MalformedFlag => Self::new("PARSE_ERROR", error),
            _ => Self::new("GENERAL", error),
        }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>, key: Option<&str>) {
        put(out, r#"{"errorCode":"#, self.code);
        put(out, r#","errorDetails":"#, &self.details);
        key.inspect(|key| put(out, r#","key":"#, key));
        out.push(b'}');
    }
}

pub(super) fn read_context(body: &[u8]) -> Result<Context, Failure> {
    let body = lone_surrogates::replaced(body);
    let unreadable = |why: &dyn Display| {
        Failure::new(
            "PARSE_ERROR",
            format_args!("the body cannot be read: {why}"),
        )
    };
    // Serde would also fill a struct from a list.
    if body.trim_ascii_start().starts_with(b"[") {
        return Err(unreadable(&"it is a list, and not an object"));
    }
    let Request { context } = serde_json::from_slice(&body).map_err(|why| unreadable(&why))?;
    Context::try_from(context).map_err(|why| match why.is_missing_key() {
        true => Failure::new("TARGETING_KEY_MISSING", "a context needs a `targetingKey`"),
        false => Failure::new("INVALID_CONTEXT", why),
    })
}

/// `has_floats` is as [`flagkeel::ContextView::has_floats`] says of the flag.
#[inline(always)]
pub(super) fn write_result(
    out: &mut Vec<u8>,
    key: &str,
    detail: &Detail<impl Borrow<Value>>,
    has_floats: impl FnOnce() -> bool,
    disclosure: Disclosure,
) {
    let (reason, own_reason) = match &detail.reason.kind {
        ReasonKind::Error { error, .. } => return Failure::of(*error).write(out, Some(key)),
        _ if detail.is_override => ("STATIC", "OVERRIDE"),
        ReasonKind::Off => ("STATIC", "OFF"),
        ReasonKind::PrerequisiteFailed { .. } => ("STATIC", "PREREQUISITE_FAILED"),
        ReasonKind::TargetMatch => ("TARGETING_MATCH", "TARGET_MATCH"),
        ReasonKind::RuleMatch { .. } => ("TARGETING_MATCH", "RULE_MATCH"),
        ReasonKind::Fallthrough { .. } => ("STATIC", "FALLTHROUGH"),
        _ => ("UNKNOWN", "UNKNOWN"),
    };
    put_text(out, r#"{"key":"#, key);
    // With no value the caller uses its own default. Python's provider needs a variant even so.
    let value: &Value = detail.value.borrow();
    let has_value = detail.variation_index.is_some() || !value.is_null();
    match value {
        _ if !has_value => {}
        // Picking the text has no branch on the value, which no processor can predict.
        Value::Bool(value) => {
            out.extend_from_slice(
                [r#","value":false"#, r#","value":true"#][usize::from(*value)].as_bytes(),
            );
        }
        value => put(out, r#","value":"#, value),
    }
    // Python's provider refuses `1` for a float.
    if (value.is_i64() || value.is_u64()) && has_floats() {
        out.extend(b".0");
    }
    let mut digits = itoa::Buffer::new();
    let variant = match detail.variation_index {
        _ if detail.is_override => "override",
        Some(index) => digits.format(index),
        None => "default",
    };
    put_word(out, r#","variant":""#, variant);
    let reason = match has_value {
        // Go's provider gives the caller's default for this reason alone, whatever the value.
        false => "DISABLED",
        true if detail.is_split => "SPLIT",
        true => reason,
    };
    put_word(out, r#","reason":""#, reason);
    put_word(out, r#","metadata":{"reason":""#, own_reason);
    if let Some(version) = detail.flag_version {
        put(out, r#","version":"#, version);
    }
    match &detail.reason.kind {
        _ if disclosure == Disclosure::Public => {}
        ReasonKind::RuleMatch {
            rule_index,
            rule_id,
            ..
        } => {
            put(out, r#","ruleIndex":"#, rule_index);
            rule_id
                .iter()
                .for_each(|id| put_text(out, r#","ruleId":"#, id));
        }
        ReasonKind::PrerequisiteFailed {
            prerequisite_key, ..
        } => {
            put(out, r#","prerequisiteKey":"#, &**prerequisite_key);
        }
        _ => {}
    }
    match detail.reason.big_segments_status {
        None | Some(BigSegmentsStatus::Healthy) => {}
        Some(status) => put(out, r#","bigSegmentsStatus":"#, status),
    }
    out.extend(b"}}");
}

#[inline]
fn put(out: &mut Vec<u8>, before: &str, value: impl Serialize) {
    out.extend_from_slice(before.as_bytes());
    serde_json::to_writer(out, &value).expect("text, numbers and JSON can always be written");
}

/// Like [`put`], and faster for the usual text, which needs no escaping.
#[inline(always)]
fn put_text(out: &mut Vec<u8>, before: &str, text: &str) {
    let needs_escape = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    // With no early exit, many bytes are checked at once.
    if text
        .bytes()
        .fold(false, |any, byte| any | needs_escape(byte))
    {
        return put(out, before, text);
    }
    out.extend_from_slice(before.as_bytes());
    put_word(out, "\"", text);
}

/// For text that needs no escaping. `before` has its opening quote.
#[inline(always)]
fn put_word(out: &mut Vec<u8>, before: &str, word: &str) {
    out.extend_from_slice(before.as_bytes());
    out.extend_from_slice(word.as_bytes());
    out.push(b'"');
}
