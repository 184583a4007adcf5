//! Flags and segments as they arrive, borrowing from the JSON text.
//!
//! Every member is optional, and a null counts as missing.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::de::{Error as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Number;
use serde_json::value::RawValue;

use super::key_set::KeySet;
use crate::context::number_from_member;

pub(super) const OUT_OF_RANGE: &str = "number out of range";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a flag")]
pub(super) struct WireFlag<'a> {
    #[serde(borrow)]
    pub(super) key: Option<Text<'a>>,
    #[expect(dead_code, reason = "only its type is checked")]
    version: Option<Int>,
    #[expect(dead_code, reason = "only its type is checked")]
    deleted: Option<bool>,
    pub(super) on: Option<bool>,
    pub(super) variations: Option<Vec<&'a RawValue>>,
    pub(super) off_variation: Option<Int>,
    pub(super) prerequisites: Option<Vec<WirePrerequisite<'a>>>,
    pub(super) targets: Option<Vec<WireTarget<'a>>>,
    pub(super) context_targets: Option<Vec<WireTarget<'a>>>,
    pub(super) rules: Option<Vec<WireRule<'a>>>,
    pub(super) fallthrough: Option<WireChoice<'a>>,
    pub(super) salt: Option<Text<'a>>,
    pub(super) track_events: Option<bool>,
    pub(super) track_events_fallthrough: Option<bool>,
    pub(super) exclude_from_summaries: Option<bool>,
    pub(super) debug_events_until_date: Option<Int>,
    pub(super) sampling_ratio: Option<Int>,
    pub(super) migration: Option<WireMigration>,
    pub(super) client_side_availability: Option<Availability>,
    pub(super) client_side: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "migration settings")]
pub(super) struct WireMigration {
    pub(super) check_ratio: Option<Int>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "client-side availability")]
pub(super) struct Availability {
    pub(super) using_environment_id: Option<bool>,
    pub(super) using_mobile_key: Option<bool>,
}

#[derive(Deserialize)]
#[serde(expecting = "a prerequisite")]
pub(super) struct WirePrerequisite<'a> {
    #[serde(borrow)]
    pub(super) key: Option<Text<'a>>,
    pub(super) variation: Option<Int>,
    #[serde(default, rename = "flagkeelVariation")]
    asked_variation: Option<Int>,
}

impl WirePrerequisite<'_> {
    /// A relay sends `i32::MAX` for a position that its copy of the needed flag lacks. This client
    /// may have a newer copy, so it goes by the position that was asked for.
    pub(super) fn position(&self) -> u32 {
        let given = self.variation.unwrap_or_default();
        let asked = self
            .asked_variation
            .filter(|_| given.0 == i64::from(i32::MAX));
        asked.unwrap_or(given).index()
    }
}

/// A flag's target or, with no variation, a segment's list of keys.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a target")]
pub(super) struct WireTarget<'a> {
    #[serde(borrow)]
    pub(super) context_kind: Option<Text<'a>>,
    pub(super) values: Option<KeySet>,
    pub(super) variation: Option<Int>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a rule")]
pub(super) struct WireRule<'a> {
    #[serde(borrow)]
    pub(super) id: Option<Text<'a>>,
    pub(super) clauses: Option<Vec<WireClause<'a>>>,
    pub(super) track_events: Option<bool>,
    pub(super) variation: Option<Int>,
    pub(super) rollout: Option<WireRollout<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object with a variation or a rollout")]
pub(super) struct WireChoice<'a> {
    pub(super) variation: Option<Int>,
    #[serde(borrow)]
    pub(super) rollout: Option<WireRollout<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a rollout")]
pub(super) struct WireRollout<'a> {
    #[serde(borrow)]
    pub(super) kind: Option<Text<'a>>,
    pub(super) context_kind: Option<Text<'a>>,
    pub(super) bucket_by: Option<Text<'a>>,
    pub(super) seed: Option<Int>,
    pub(super) variations: Option<Vec<WireShare>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a weighted variation")]
pub(super) struct WireShare {
    pub(super) variation: Option<Int>,
    pub(super) weight: Option<Int>,
    pub(super) untracked: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a clause")]
pub(super) struct WireClause<'a> {
    #[serde(borrow)]
    pub(super) context_kind: Option<Text<'a>>,
    pub(super) attribute: Option<Text<'a>>,
    pub(super) op: Option<Text<'a>>,
    pub(super) values: Option<Vec<Operand<'a>>>,
    pub(super) negate: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a segment")]
pub(super) struct WireSegment<'a> {
    #[serde(borrow)]
    pub(super) key: Option<Text<'a>>,
    #[expect(dead_code, reason = "only its type is checked")]
    version: Option<Int>,
    #[expect(dead_code, reason = "only its type is checked")]
    deleted: Option<bool>,
    pub(super) salt: Option<Text<'a>>,
    pub(super) included: Option<KeySet>,
    pub(super) excluded: Option<KeySet>,
    pub(super) included_contexts: Option<Vec<WireTarget<'a>>>,
    pub(super) excluded_contexts: Option<Vec<WireTarget<'a>>>,
    pub(super) rules: Option<Vec<WireSegmentRule<'a>>>,
    pub(super) unbounded: Option<bool>,
    pub(super) unbounded_context_kind: Option<Text<'a>>,
    pub(super) generation: Option<Int>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a rule")]
pub(super) struct WireSegmentRule<'a> {
    #[serde(borrow)]
    pub(super) clauses: Option<Vec<WireClause<'a>>>,
    pub(super) weight: Option<Int>,
    pub(super) bucket_by: Option<Text<'a>>,
    pub(super) rollout_context_kind: Option<Text<'a>>,
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

pub(super) fn text<'a>(member: &'a Option<Text<'_>>) -> &'a str {
    member.as_deref().unwrap_or_default()
}

pub(super) fn list<T>(member: Option<Vec<T>>) -> impl Iterator<Item = T> {
    member.unwrap_or_default().into_iter()
}

/// Any JSON number, cut to an integer: `1.0` is as good as `1`.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "Number")]
pub(super) struct Int(pub(super) i64);

impl Int {
    /// A negative number counts as 0.
    pub(super) fn unsigned(self) -> u64 {
        u64::try_from(self.0).unwrap_or(0)
    }

    /// A number that cannot be an index becomes one that is out of every list's range.
    pub(super) fn index(self) -> u32 {
        u32::try_from(self.0).unwrap_or(u32::MAX)
    }
}

impl TryFrom<Number> for Int {
    type Error = &'static str;

    fn try_from(number: Number) -> Result<Self, Self::Error> {
        let truncated = || Some(number.as_f64()? as i64);
        number
            .as_i64()
            .or_else(truncated)
            .map(Self)
            .ok_or(OUT_OF_RANGE)
    }
}

/// Any JSON value. Lists and objects are checked in full and then forgotten.
pub(super) enum Operand<'a> {
    Text(Cow<'a, str>),
    Number(f64),
    Bool(bool),
    Other,
}

impl Operand<'_> {
    pub(super) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn as_number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Operand<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OperandVisitor)
    }
}

struct OperandVisitor;

impl<'de> Visitor<'de> for OperandVisitor {
    type Value = Operand<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Operand::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Operand::Text(text.to_owned().into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Operand::Number(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Operand::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Operand::Number(number as f64))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Operand::Bool(value))
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Operand::Other)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        while list.next_element::<Operand<'de>>()?.is_some() {}
        Ok(Operand::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        while let Some((name, value)) = object.next_entry::<Text<'de>, Operand<'de>>()? {
            if let Some(number) = value
                .as_text()
                .and_then(|text| number_from_member(&name, text))
            {
                let number = number.as_f64().map(Operand::Number);
                return number.ok_or_else(|| A::Error::custom(OUT_OF_RANGE));
            }
        }
        Ok(Operand::Other)
    }
}
