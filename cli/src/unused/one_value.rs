//! Finds the flags that give one value to everyone. A rule is taken to match some contexts and not
//! others unless it has no clauses, so a flag may be missed, but none is listed wrongly.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::items::{Table, objects};
use crate::raw_members::{RawMembers, readable};

const TOTAL_WEIGHT: f64 = 100_000.0;
/// A longer chain of prerequisites is not followed, which also ends a cycle.
const MAX_DEPTH: usize = 32;

/// The positions of the variations that a flag can give. `None` is the default in the code.
type Positions = BTreeSet<Option<usize>>;

pub(super) struct OneValue<'a> {
    flags: &'a Table<'a>,
    /// `None` for a flag that is malformed, or whose prerequisites lie too deep.
    known: HashMap<&'a str, Option<Positions>>,
}

impl<'a> OneValue<'a> {
    pub(super) fn new(flags: &'a Table<'a>) -> Self {
        Self {
            flags,
            known: HashMap::new(),
        }
    }

    /// What everyone gets, in words, if that is one thing.
    pub(super) fn of(&mut self, key: &str) -> Option<String> {
        let positions = self.positions(key, 0)?;
        let variations = self.flags.get(key)?.list("variations");
        let values = positions.into_iter().map(|position| match position {
            Some(position) => Some(readable(variations.get(position)?)?.to_string()),
            None => Some("the default in the code".into()),
        });
        let mut values = values.collect::<Option<BTreeSet<_>>>()?;
        values.pop_first().filter(|_| values.is_empty())
    }

    fn positions(&mut self, key: &str, depth: usize) -> Option<Positions> {
        let (key, flag) = self.flags.get_key_value(key)?;
        if !self.known.contains_key(key) && depth < MAX_DEPTH {
            let positions = self.work_out(flag, depth);
            self.known.insert(key, positions);
        }
        self.known.get(key)?.clone()
    }

    fn work_out(&mut self, flag: &RawMembers<'_>, depth: usize) -> Option<Positions> {
        let off = position(&flag.value("offVariation"));
        if flag.value("on") != true {
            return Some([off].into());
        }
        let mut positions = Positions::new();
        for needed in objects(flag, "prerequisites") {
            let (key, variation) = (needed.value("key"), position(&needed.value("variation")));
            let key = key.as_str()?;
            let is_on = (self.flags.get(key)).is_some_and(|it| it.value("on") == true);
            let given = if is_on {
                self.positions(key, depth + 1)?
            } else {
                Positions::new()
            };
            if !given.contains(&Some(variation?)) {
                return Some([off].into());
            }
            if given.len() > 1 {
                positions.insert(off);
            }
        }
        for target in objects(flag, "targets").chain(objects(flag, "contextTargets")) {
            if !target.list("values").is_empty() {
                positions.insert(Some(position(&target.value("variation"))?));
            }
        }
        for rule in objects(flag, "rules") {
            positions.extend(chosen(&rule)?);
            if rule.list("clauses").is_empty() {
                return Some(positions);
            }
        }
        positions.extend(chosen(&RawMembers::of(Some(flag.text("fallthrough"))))?);
        Some(positions)
    }
}

/// What a rule or a fallthrough can give. The last share also gets what the weights leave over.
fn chosen(choice: &RawMembers<'_>) -> Option<Positions> {
    if let Some(fixed) = position(&choice.value("variation")) {
        return Some([Some(fixed)].into());
    }
    let rollout = choice.value("rollout");
    let shares = rollout["variations"].as_array()?;
    let weight = |share: &Value| share["weight"].as_f64().unwrap_or_default();
    let is_short = shares.iter().map(weight).sum::<f64>() < TOTAL_WEIGHT;
    let last = shares.last()?;
    (shares.iter().filter(|share| weight(share) > 0.0))
        .chain(is_short.then_some(last))
        .map(|share| position(&share["variation"]).map(Some))
        .collect()
}

fn position(value: &Value) -> Option<usize> {
    value.as_f64().filter(|it| *it >= 0.0).map(|it| it as usize)
}
