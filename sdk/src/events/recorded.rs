//! Events as they are recorded, and as they are sent.
//!
//! Recording keeps handles to the context and the flag. Text is made at the flush.

use std::time::SystemTime;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::redact::{Anonymous, Redacted, Redactor};
use super::weight;
use crate::context::{Context, hash_text};
use crate::duration::unix_millis;
use crate::eval::{FlagEntry, Outcome, Reason};
use crate::model::Variation;

/// One evaluation, of a requested flag or of a prerequisite.
#[derive(Clone, Copy)]
pub(crate) struct Evaluation<'a> {
    pub(crate) key: &'a str,
    /// `None` if no flag was found.
    pub(crate) flag: Option<&'a FlagEntry>,
    pub(crate) context: &'a Context,
    pub(crate) outcome: Outcome,
    /// Whether the flag itself is overridden.
    pub(crate) is_override: bool,
    /// Gives the caller's default. Most evaluations never need it.
    pub(crate) default: &'a dyn Fn() -> Value,
    /// Whether the caller asked for the reason.
    pub(crate) with_reason: bool,
    pub(crate) prerequisite_of: Option<&'a FlagEntry>,
}

impl Evaluation<'_> {
    #[inline]
    pub(super) fn key_hash(&self) -> u64 {
        self.flag
            .map_or_else(|| hash_text(self.key), |flag| flag.key.text_hash())
    }
}

pub(super) struct RecordedEvent {
    pub(super) created: SystemTime,
    pub(super) context: Context,
    pub(super) body: EventBody,
}

pub(super) enum EventBody {
    Index,
    Identify,
    Feature(Feature),
    Debug(Feature),
    Custom(Custom),
    MigrationOp(MigrationOp),
}

pub(super) struct MigrationOp {
    /// Gives the members that are particular to this kind.
    pub(super) members: Box<dyn Fn() -> Value + Send>,
    /// About how many bytes that holds.
    pub(super) weight: usize,
}

pub(super) struct Feature {
    pub(super) flag: FlagEntry,
    pub(super) outcome: Outcome,
    pub(super) default: Value,
    pub(super) with_reason: bool,
    pub(super) prerequisite_of: Option<FlagEntry>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Custom {
    pub(super) key: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(super) data: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) metric_value: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WireEvent<'a> {
    kind: &'static str,
    creation_date: u64,
    context: Redacted<'a>,
    #[serde(flatten)]
    members: Option<KindFields<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum KindFields<'a> {
    Feature(WireFeature<'a>),
    Custom(&'a Custom),
    Json(Value),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WireFeature<'a> {
    key: &'a str,
    version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    variation: Option<u32>,
    value: &'a Value,
    default: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    prereq_of: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sampling_ratio: Option<u64>,
}

impl RecordedEvent {
    /// The one place where a context becomes text that leaves the process.
    pub(super) fn render(&self, redactor: &Redactor) -> serde_json::Result<Box<RawValue>> {
        let (kind, anonymous, members) = match &self.body {
            EventBody::Index => ("index", Anonymous::Describe, None),
            EventBody::Identify => ("identify", Anonymous::Describe, None),
            EventBody::Feature(feature) => ("feature", Anonymous::Strip, Some(feature.members())),
            EventBody::Debug(feature) => ("debug", Anonymous::Keep, Some(feature.members())),
            EventBody::Custom(custom) => {
                ("custom", Anonymous::Strip, Some(KindFields::Custom(custom)))
            }
            EventBody::MigrationOp(operation) => (
                "migration_op",
                Anonymous::Strip,
                Some(KindFields::Json((operation.members)())),
            ),
        };
        to_raw_value(&WireEvent {
            kind,
            creation_date: unix_millis(self.created),
            context: redactor.redact(&self.context, anonymous),
            members,
        })
    }
}

impl EventBody {
    /// The bytes of the application's values in it.
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Index | Self::Identify => 0,
            Self::Feature(feature) | Self::Debug(feature) => weight::of_value(&feature.default),
            Self::Custom(custom) => weight::of_value(&custom.data).saturating_add(custom.key.len()),
            Self::MigrationOp(operation) => operation.weight,
        }
    }
}

impl Feature {
    fn members(&self) -> KindFields<'_> {
        let flag = self.flag.live();
        KindFields::Feature(WireFeature {
            key: self.flag.key.as_str(),
            version: self.flag.version,
            variation: self.outcome.variation(),
            value: self
                .outcome
                .value(flag)
                .map_or(&self.default, Variation::json),
            default: &self.default,
            prereq_of: self.prerequisite_of.as_ref().map(|of| of.key.as_str()),
            reason: self.with_reason.then(|| self.outcome.reason(flag)),
            sampling_ratio: flag
                .map(|flag| flag.analytics.sampling_ratio)
                .filter(|&ratio| ratio != 1),
        })
    }
}

/// Says yes one time in `ratio`, and never if that is 0.
pub(crate) fn is_sampled(ratio: u64) -> bool {
    ratio == 1 || (ratio > 1 && rand::random_range(0..ratio) == 0)
}
