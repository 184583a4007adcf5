//! A flag's type and default, as Rust has them.

use serde_json::Value;

use super::rust_type::RustType;
use crate::raw_members::{RawMembers, readable};

/// The most characters in a variation that becomes a variant of an enum.
const SHORT_TEXT: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ValueType {
    Bool,
    Integer,
    Float,
    Text,
    Json,
}

impl ValueType {
    pub(super) fn in_rust(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::Integer => "i64",
            Self::Float => "f64",
            Self::Text => "String",
            Self::Json => "flagkeel::serde_json::Value",
        }
    }
}

pub(super) struct TypedFlag {
    variations: Vec<Value>,
    off_value: Option<Value>,
    /// From `x-default`.
    chosen_default: Option<Value>,
    /// From `x-rust-type`.
    pub(super) chosen_type: Option<RustType>,
    pub(super) description: String,
}

impl TypedFlag {
    /// A variation that cannot be read is left out, since no read gives it. The error says what is
    /// wrong with `x-default` or `x-rust-type`.
    pub(super) fn new(json: Option<&str>) -> Result<Self, String> {
        let flag = RawMembers::of(json);
        let variations = flag.list("variations");
        let off = flag
            .value("offVariation")
            .as_f64()
            .filter(|index| *index >= 0.0);
        let note = |name| flag.has(name).then(|| flag.value(name));
        let chosen_type = note("x-rust-type").map(|note| {
            RustType::parse(note.as_str().unwrap_or_default())
                .map_err(|why| format!("`x-rust-type` is {note}, {why}"))
        });
        let flag = Self {
            off_value: off.and_then(|index| readable(variations.get(index as usize)?)),
            variations: variations.into_iter().filter_map(readable).collect(),
            chosen_default: note("x-default"),
            chosen_type: chosen_type.transpose()?,
            description: flag.value("description").as_str().unwrap_or("").into(),
        };
        flag.check_notes()?;
        Ok(flag)
    }

    fn check_notes(&self) -> Result<(), String> {
        if let Some(chosen) = &self.chosen_type
            && let Some(value) = self.variations.iter().find(|it| !chosen.holds(it))
        {
            return Err(format!(
                "`x-rust-type` is `{chosen}`, which cannot hold the variation {value}"
            ));
        }
        let Some(default) = &self.chosen_default else {
            return Ok(());
        };
        let rust_type = self.rust_type();
        if !rust_type.holds(default) {
            return Err(format!(
                "`x-default` is {default}, which the flag's type `{rust_type}` cannot hold; \
                 change it, or name another type in `x-rust-type`"
            ));
        }
        Ok(())
    }

    pub(super) fn variations(&self) -> &[Value] {
        &self.variations
    }

    pub(super) fn rust_type(&self) -> RustType {
        let inferred = || RustType::from(self.value_type());
        self.chosen_type.clone().unwrap_or_else(inferred)
    }

    /// The texts that an enum needs, if the flag is a choice among short ones. A flag with one text,
    /// such as a banner, is changed by editing that text, which an enum could then not read.
    pub(super) fn choices(&self) -> Option<Vec<&str>> {
        let mut texts = Vec::new();
        for value in self.variations.iter().chain(&self.chosen_default) {
            let text = value.as_str()?;
            if !texts.contains(&text) {
                texts.push(text);
            }
        }
        let is_short = |text: &&str| text.chars().count() <= SHORT_TEXT;
        let is_choice = self.variations.len() > 1 && texts.iter().all(is_short);
        (is_choice && self.chosen_type.is_none()).then_some(texts)
    }

    /// The narrowest type that holds every variation.
    pub(super) fn value_type(&self) -> ValueType {
        let all = |is: fn(&Value) -> bool| self.variations.iter().all(is);
        match () {
            () if self.variations.is_empty() => ValueType::Json,
            () if all(Value::is_boolean) => ValueType::Bool,
            () if all(Value::is_i64) => ValueType::Integer,
            () if all(|value| value.is_i64() || value.is_f64()) => ValueType::Float,
            () if all(Value::is_string) => ValueType::Text,
            () => ValueType::Json,
        }
    }

    /// Whether a constant of this type still suits the flag. `1` and `1.0` are one number.
    pub(super) fn suits(&self, declared: ValueType) -> bool {
        let is_whole = |value: &Value| {
            value
                .as_f64()
                .is_some_and(|n| n.fract() == 0.0 && n.abs() < i64::MAX as f64)
        };
        match (declared, self.value_type()) {
            (ValueType::Float, ValueType::Integer) => true,
            (ValueType::Integer, ValueType::Float) => self.variations.iter().all(is_whole),
            (declared, actual) => declared == actual,
        }
    }

    /// The `x-default`, or the off value. Without either it is false, so that an outage turns no
    /// feature on, or else the first variation.
    pub(super) fn default(&self) -> &Value {
        match self.chosen_default.as_ref().or(self.off_value.as_ref()) {
            Some(value) => value,
            None if self.value_type() == ValueType::Bool => &Value::Bool(false),
            None => self.variations.first().unwrap_or(&Value::Null),
        }
    }

    /// Why the default is not the off value.
    pub(super) fn remark(&self) -> Option<&'static str> {
        match (&self.chosen_default, &self.off_value) {
            (Some(_), _) => Some("This default is the flag's `x-default`."),
            (None, None) => Some("This flag has no off value."),
            (None, Some(_)) => None,
        }
    }
}
