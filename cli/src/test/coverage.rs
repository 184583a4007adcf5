//! Which rules the cases have reached. A rule is reached when it matches a case's context.

use std::collections::BTreeMap;

use flagkeel::sources::ItemKind;
use flagkeel::{Explanation, FlagSet};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

/// For each flag and segment, whether each of its rules has been reached.
pub(super) struct Coverage(BTreeMap<(ItemKind, String), Vec<bool>>);

#[derive(Deserialize)]
struct Rules {
    rules: Vec<IgnoredAny>,
}

impl Coverage {
    pub(super) fn new(flags: &FlagSet) -> Self {
        let items = flags.items().filter_map(|item| {
            let Rules { rules } = serde_json::from_str(item.json()?).ok()?;
            Some(((item.kind(), item.key().into()), vec![false; rules.len()]))
        });
        Self(items.collect())
    }

    pub(super) fn add(&mut self, flag: &str, explanation: &Explanation) {
        self.add_steps(ItemKind::Flag, flag, &json!(explanation));
    }

    /// The steps under a prerequisite or a segment are about that item's rules.
    fn add_steps(&mut self, kind: ItemKind, key: &str, parent: &Value) {
        for step in parent["steps"].as_array().into_iter().flatten() {
            if step["step"] == "rule"
                && step["holds"] == true
                && let Some(rules) = self.0.get_mut(&(kind, key.into()))
                && let Some(rule) =
                    (step["index"].as_u64()).and_then(|at| rules.get_mut(at as usize))
            {
                *rule = true;
            }
            match (step["step"].as_str(), step["key"].as_str()) {
                (Some("prerequisite"), Some(key)) => self.add_steps(ItemKind::Flag, key, step),
                (Some("segment"), Some(key)) => self.add_steps(ItemKind::Segment, key, step),
                _ => self.add_steps(kind, key, step),
            }
        }
    }

    /// Each item that has rules that were not reached, with their positions.
    pub(super) fn unreached(&self) -> impl Iterator<Item = (ItemKind, &str, Vec<usize>)> {
        self.0.iter().filter_map(|((kind, key), rules)| {
            let positions = Vec::from_iter((0..rules.len()).filter(|at| !rules[*at]));
            (!positions.is_empty()).then_some((*kind, &**key, positions))
        })
    }
}
