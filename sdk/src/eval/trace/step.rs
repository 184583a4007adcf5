//! The steps of a trace, in the form that they are serialized in.

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct TraceStep {
    #[serde(flatten)]
    pub(super) kind: StepKind,
    /// The answer, if the step is a question and no fault cut it short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) holds: Option<bool>,
    /// What it took to find the answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) steps: Vec<Self>,
}

impl From<StepKind> for TraceStep {
    fn from(kind: StepKind) -> Self {
        Self {
            kind,
            holds: None,
            steps: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "step", rename_all = "camelCase")]
pub(super) enum StepKind {
    Override,
    RelayOverride,
    Off,
    Prerequisite {
        key: String,
        variation: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        value: Option<Value>,
    },
    Target {
        #[serde(flatten)]
        wanted: WantedKey,
        variation: u32,
    },
    Rule {
        index: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<String>,
    },
    Clause {
        #[serde(flatten)]
        attribute: AttributeReading,
        #[serde(flatten)]
        operands: ShownOperator,
        negate: bool,
    },
    KindClause {
        kinds: Vec<String>,
        #[serde(flatten)]
        operands: ShownOperator,
        negate: bool,
    },
    SegmentClause {
        negate: bool,
    },
    InvalidClause,
    Segment {
        key: String,
    },
    Included(WantedKey),
    Excluded(WantedKey),
    BigSegment {
        #[serde(flatten)]
        wanted: WantedKey,
        included: Option<bool>,
    },
    Fallthrough,
    /// A rollout's, with the variation that it picks, or a segment rule's.
    Bucket {
        #[serde(flatten)]
        by: AttributeReading,
        bucket: Option<f32>,
        from: f32,
        to: f32,
        #[serde(skip_serializing_if = "Option::is_none")]
        variation: Option<u32>,
    },
    Variation {
        variation: u32,
        value: Value,
    },
    NoVariation,
    NotFound,
    Repeated,
    Malformed {
        cause: String,
    },
}

impl StepKind {
    /// Anyone who has the flag can work out the bucket of each likely value, and so find the value.
    pub(super) fn without_private_bucket(mut self) -> Self {
        if let Self::Bucket { by, bucket, .. } = &mut self
            && matches!(by.found, Found::Private)
        {
            *bucket = None;
        }
        self
    }
}

/// The key that is looked for in a list. It is `None` if the context lacks the list's kind.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WantedKey {
    pub(super) context_kind: String,
    pub(super) key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AttributeName {
    pub(super) context_kind: String,
    pub(super) attribute: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AttributeReading {
    #[serde(flatten)]
    pub(super) name: AttributeName,
    #[serde(flatten)]
    pub(super) found: Found,
    /// What the context has that may have been meant, if it lacks the attribute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) near_miss: Option<AttributeName>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "found", content = "value", rename_all = "camelCase")]
pub(super) enum Found {
    Value(Value),
    Private,
    /// It satisfies no operator, so what is in it is of no interest.
    Object,
    NoAttribute,
    NoKind,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ShownOperator {
    pub(super) op: String,
    pub(super) values: Vec<Value>,
    /// How many are left out, for length or because they would give a private value away.
    pub(super) more_values: usize,
}
