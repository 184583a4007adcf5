//! The steps by which a flag or segment decides, with outcomes in the place of positions.

use std::collections::{BTreeMap, BTreeSet};

use super::definition::{Clause, Definition, IN};
use super::split::{Outcome, Split};

/// What an evaluation wants to know of an item.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    Value,
    Membership,
    /// Whether it is on and gives this variation.
    Prerequisite(i64),
}

#[derive(Clone)]
pub(super) struct Plan<'a> {
    pub(super) prerequisites: Vec<(&'a str, i64)>,
    /// The outcome when a prerequisite is not met.
    pub(super) unmet: Outcome<'a>,
    /// By kind and key: the position of the first target that lists it, and its outcome.
    pub(super) targets: BTreeMap<(&'a str, &'a str), (usize, Outcome<'a>)>,
    pub(super) rules: Vec<Step<'a>>,
    pub(super) fallthrough: Split<'a>,
}

#[derive(Clone)]
pub(super) struct Step<'a> {
    /// Its position among the item's rules.
    pub(super) index: usize,
    pub(super) clauses: BTreeSet<&'a Clause>,
    pub(super) split: Split<'a>,
}

impl Question {
    /// `variation` is `None` where the item gives none, or does not exist.
    pub(super) fn outcome(self, item: Option<&Definition>, variation: Option<i64>) -> Outcome<'_> {
        let value = || item?.variations.get(usize::try_from(variation?).ok()?);
        match self {
            Self::Value => value().map_or(Outcome::Default, |json| Outcome::Value(json)),
            Self::Membership if variation == Some(IN) => Outcome::Answer("in"),
            Self::Membership => Outcome::Answer("out"),
            Self::Prerequisite(needed) => {
                let is_on = item.is_some_and(|it| it.is_on);
                let is_met = is_on && variation == Some(needed) && value().is_some();
                Outcome::Answer(if is_met { "met" } else { "unmet" })
            }
        }
    }
}

impl<'a> Plan<'a> {
    pub(super) fn of(item: Option<&'a Definition>, question: Question) -> Self {
        let outcome = |variation| question.outcome(item, variation);
        let unmet = outcome(item.and_then(|it| it.off_variation));
        let mut plan = Self {
            prerequisites: Vec::new(),
            unmet,
            targets: BTreeMap::new(),
            rules: Vec::new(),
            fallthrough: Split::all(unmet),
        };
        let Some(item) = item.filter(|it| it.is_on) else {
            return plan;
        };
        (plan.prerequisites).extend(item.prerequisites.iter().map(|(key, it)| (&**key, *it)));
        plan.prerequisites.sort_unstable();
        plan.prerequisites.dedup();
        for (position, target) in item.targets.iter().enumerate() {
            let listing = (position, outcome(Some(target.variation)));
            for key in &target.keys {
                plan.targets.entry((&target.kind, key)).or_insert(listing);
            }
        }
        plan.fallthrough = Split::of(&item.fallthrough, &outcome);
        for (index, rule) in item.rules.iter().enumerate() {
            let split = Split::of(&rule.choice, &outcome);
            if rule.clauses.is_empty() {
                plan.fallthrough = split;
                break;
            }
            let clauses = rule.clauses.iter().collect();
            plan.rules.push(Step {
                index,
                clauses,
                split,
            });
        }
        plan
    }

    /// Whether every context reaches the fallthrough.
    pub(super) fn is_flat(&self) -> bool {
        self.prerequisites.is_empty() && self.targets.is_empty() && self.rules.is_empty()
    }

    /// Drops the steps that give a context what it would get without them.
    pub(super) fn without_idle_steps(mut self) -> Self {
        while (self.rules.pop_if(|it| it.split == self.fallthrough)).is_some() {}
        if !self.rules.is_empty() {
            return self;
        }
        let is_idle = |outcome| Split::all(outcome) == self.fallthrough;
        // A multi-context may be listed under another kind further on.
        let mut last_active = BTreeMap::<&str, usize>::new();
        for (&(kind, _), &(position, outcome)) in &self.targets {
            if !is_idle(outcome) {
                let last = last_active.entry(kind).or_default();
                *last = position.max(*last);
            }
        }
        self.targets.retain(|(kind, _), (position, outcome)| {
            let hides = |(other, last): (&&str, &usize)| other != kind && last > position;
            !is_idle(*outcome) || last_active.iter().any(hides)
        });
        if self.targets.is_empty() && is_idle(self.unmet) {
            self.prerequisites.clear();
        }
        self
    }
}
