//! What clauses compare one attribute with, and values of it that only seem to match.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::discriminant;
use std::slice;

use icu_normalizer::ComposingNormalizerBorrowed;
use serde_json::Value;

use crate::mismatch;

#[derive(Default)]
pub(crate) struct Comparisons {
    /// By operator, one operand of each type that it is given.
    operands: BTreeMap<String, Vec<Value>>,
    /// The texts that `in` looks for, and the same by their loose form.
    texts: HashSet<String>,
    by_loose_form: HashMap<String, String>,
}

impl Comparisons {
    pub(crate) fn add(&mut self, operator: &str, values: &[Value]) {
        let operands = self.operands.entry(operator.into()).or_default();
        for value in values {
            if !(operands.iter()).any(|it| discriminant(it) == discriminant(value)) {
                operands.push(value.clone());
            }
            if let ("in", Value::String(text)) = (operator, value) {
                self.texts.insert(text.clone());
                self.by_loose_form.insert(loose_form(text), text.clone());
            }
        }
    }

    /// The problem is worded to follow "the context's attribute is this value, ".
    pub(crate) fn problem(&self, value: &Value) -> Option<String> {
        let elements = value.as_array().map_or(slice::from_ref(value), |list| list);
        elements.iter().find_map(|element| {
            let mut operands = self.operands.iter();
            let problem = operands.find_map(|(it, list)| mismatch::problem(it, list, element));
            problem
                .map(String::from)
                .or_else(|| self.near_miss(element.as_str()?))
        })
    }

    fn near_miss(&self, text: &str) -> Option<String> {
        if self.texts.is_empty() || self.texts.contains(text) {
            return None;
        }
        let meant = self.by_loose_form.get(&loose_form(text))?;
        Some(format!("but a rule needs exactly {meant:?}"))
    }
}

/// Without letter case, wide letters, and spaces or a full stop at the ends.
fn loose_form(text: &str) -> String {
    let text = ComposingNormalizerBorrowed::new_nfkc().normalize(text);
    text.trim().trim_end_matches('.').to_lowercase()
}
