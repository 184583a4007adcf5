//! Which flags and segments differ in meaning, and why.
//!
//! An item is left out only if it is proven to give every context what it did.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use flagkeel::sources::ItemKind;
use serde::Serialize;

use super::catalog::{Catalog, Name};
use super::definition::Definition;
use super::plan::{Plan, Question, Step};
use super::reason::{Member, Place, Reason};
use super::split::Split;
use super::steps::{compare_rules, compare_splits, compare_targets};

pub(super) struct Change<'a> {
    pub(super) kind: ItemKind,
    pub(super) key: &'a str,
    pub(super) status: Status,
    pub(super) reasons: Vec<Reason<'a>>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Status {
    Added,
    Removed,
    Changed,
}

/// Flags come first, and each kind is in the order of its keys.
pub(super) fn changes<'a>(old: &'a Catalog<'a>, new: &'a Catalog<'a>) -> Vec<Change<'a>> {
    let mut comparison = Comparison {
        sides: [old, new],
        touched: old.touched(new),
        fallible: old.fallible().chain(new.fallible()).collect(),
        known: BTreeMap::new(),
    };
    let names = comparison.touched.clone().into_iter();
    names.filter_map(|name| comparison.change(name)).collect()
}

struct Comparison<'a> {
    sides: [&'a Catalog<'a>; 2],
    touched: BTreeSet<Name<'a>>,
    fallible: BTreeSet<Name<'a>>,
    known: BTreeMap<(Name<'a>, [Question; 2]), Rc<[Reason<'a>]>>,
}

impl<'a> Comparison<'a> {
    fn change(&mut self, name @ (kind, key): Name<'a>) -> Option<Change<'a>> {
        let question = match kind {
            ItemKind::Flag => Question::Value,
            _ => Question::Membership,
        };
        let mut reasons = self.reasons(name, [question; 2]).to_vec();
        let [old, new] = self.sides.map(|side| side.get(name));
        let status = match (old, new) {
            (None, None) => return None,
            (None, _) => Status::Added,
            (_, None) => Status::Removed,
            _ => Status::Changed,
        };
        if let Some(new) = new {
            compare_audiences(old, new, &mut reasons);
            let events = members([old, Some(new)], |it| &it.events);
            reasons.extend(events.map(Reason::Events));
        }
        (status != Status::Changed || !reasons.is_empty()).then_some(Change {
            kind,
            key,
            status,
            reasons,
        })
    }

    /// Why the item may answer the new question otherwise than it did the old one.
    fn reasons(&mut self, name: Name<'a>, questions: [Question; 2]) -> Rc<[Reason<'a>]> {
        if questions[0] == questions[1] && !self.touched.contains(&name) {
            return Rc::default();
        }
        if let Some(reasons) = self.known.get(&(name, questions)) {
            return Rc::clone(reasons);
        }
        let items @ [old, new] = self.sides.map(|side| side.get(name));
        let plans = [Plan::of(old, questions[0]), Plan::of(new, questions[1])];
        let mut reasons = self.compare_plans(name, &plans);
        if self.fallible.contains(&name) {
            reasons.push(Reason::Unproven);
        } else if !reasons.is_empty()
            && (self.compare_plans(name, &plans.map(Plan::without_idle_steps))).is_empty()
        {
            reasons.clear();
        }
        if let (Some(old), Some(new)) = (old, new)
            && old.is_on != new.is_on
            && !reasons.is_empty()
        {
            reasons.insert(0, Reason::Switched { on: new.is_on });
        }
        reasons.extend(members(items, |it| &it.others).map(Reason::Member));
        let reasons = Rc::from(reasons);
        self.known.insert((name, questions), Rc::clone(&reasons));
        reasons
    }

    fn compare_plans(&mut self, name: Name<'a>, [old, new]: &[Plan<'a>; 2]) -> Vec<Reason<'a>> {
        // A fallible item's references are not followed, since they may lead back to it.
        let is_followed = !self.fallible.contains(&name);
        let mut reasons = Vec::new();
        self.compare_prerequisites([old, new], is_followed, &mut reasons);
        compare_targets(old, new, &mut reasons);
        let pairs = compare_rules([old, new], name.0 == ItemKind::Flag, &mut reasons);
        for pair in pairs.into_iter().filter(|_| is_followed) {
            self.compare_segments(pair, &mut reasons);
        }
        let place = || match old.is_flat() && new.is_flat() {
            true => Place::Everyone,
            false => Place::Fallthrough,
        };
        compare_splits(place, [&old.fallthrough, &new.fallthrough], &mut reasons);
        reasons
    }

    fn compare_prerequisites(
        &mut self,
        [old, new]: [&Plan<'a>; 2],
        is_followed: bool,
        reasons: &mut Vec<Reason<'a>>,
    ) {
        let sides = self.sides;
        let value = |side: usize, key, variation| {
            Question::Value.outcome(sides[side].get((ItemKind::Flag, key)), Some(variation))
        };
        let mut left = old.prerequisites.clone();
        for &(key, needed) in &new.prerequisites {
            let needs = value(1, key, needed);
            let at = (left.iter()).position(|it| it.0 == key && value(0, key, it.1) == needs);
            let Some(at) = at.or_else(|| left.iter().position(|it| it.0 == key)) else {
                let otherwise = new.unmet;
                reasons.push(Reason::PrerequisiteAdded {
                    key,
                    needs,
                    otherwise,
                });
                continue;
            };
            let before = left.remove(at).1;
            let questions = [before, needed].map(Question::Prerequisite);
            let own = is_followed.then(|| self.reasons((ItemKind::Flag, key), questions));
            if let Some(own) = own.filter(|own| !own.is_empty()) {
                reasons.push(Reason::Prerequisite {
                    key,
                    needed: value(0, key, before),
                    needs,
                    reasons: own,
                });
            }
        }
        if left.len() < old.prerequisites.len() {
            let splits = [&Split::all(old.unmet), &Split::all(new.unmet)];
            compare_splits(|| Place::PrerequisiteUnmet, splits, reasons);
        }
        reasons.extend((left.into_iter()).map(|(key, _)| Reason::PrerequisiteRemoved { key }));
    }

    fn compare_segments(&mut self, pair: [&Step<'a>; 2], reasons: &mut Vec<Reason<'a>>) {
        let [old, new] = pair.map(|rule| {
            BTreeSet::from_iter(rule.clauses.iter().flat_map(|&clause| &clause.segments))
        });
        for &key in old.intersection(&new) {
            let name = (ItemKind::Segment, &**key);
            if !self.reasons(name, [Question::Membership; 2]).is_empty() {
                let rule = pair[1].index;
                reasons.push(Reason::Segment { rule, key });
            }
        }
    }
}

fn compare_audiences(old: Option<&Definition>, new: &Definition, reasons: &mut Vec<Reason<'_>>) {
    let was_for_browsers = old.is_some_and(|it| it.for_browsers);
    let was_for_phones = old.is_some_and(|it| it.for_phones);
    for (clients, before, is_visible) in [
        ("browsers", was_for_browsers, new.for_browsers),
        ("phones", was_for_phones, new.for_phones),
    ] {
        if before != is_visible {
            reasons.push(Reason::Visibility {
                clients,
                is_visible,
            });
        }
    }
}

fn members<'a>(
    items: [Option<&'a Definition>; 2],
    of: fn(&Definition) -> &BTreeMap<String, String>,
) -> impl Iterator<Item = Member<'a>> {
    let paths = BTreeSet::from_iter(items.into_iter().flatten().flat_map(|it| of(it).keys()));
    paths.into_iter().filter_map(move |path| {
        let [from, to] = items.map(|item| Some(&**of(item?).get(path)?));
        (from != to).then_some(Member { path, from, to })
    })
}
