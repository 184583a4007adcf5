//! How the targets and rules of two plans differ.

use std::collections::{BTreeMap, BTreeSet};

use super::definition::Clause;
use super::plan::{Plan, Step};
use super::reason::{Place, Reason};
use super::split::Split;

pub(super) fn compare_targets<'a>(old: &Plan<'a>, new: &Plan<'a>, reasons: &mut Vec<Reason<'a>>) {
    let mut changed = BTreeMap::<_, Vec<_>>::new();
    let mut kept = BTreeSet::new();
    for name @ &(kind, key) in BTreeSet::from_iter(old.targets.keys().chain(new.targets.keys())) {
        match (old.targets.get(name), new.targets.get(name)) {
            (Some(&(before, from)), Some(&(after, to))) if from == to => {
                kept.insert((before, after, kind, to));
            }
            (from, to) => {
                let change = (kind, from.map(|it| it.1), to.map(|it| it.1));
                changed.entry(change).or_default().push(key);
            }
        }
    }
    for ((context_kind, from, to), keys) in changed {
        reasons.push(Reason::Keys {
            context_kind,
            keys,
            from,
            to,
        });
    }
    // The order matters only to a multi-context, which two targets of different kinds can list.
    let mut swapped = BTreeSet::new();
    for first in &kept {
        for second in kept.range(first..) {
            if second.1 < first.1 && second.2 != first.2 && second.3 != first.3 {
                swapped.insert((second.2, first.2));
            }
        }
    }
    reasons.extend(
        (swapped.into_iter()).map(|(context_kind, before)| Reason::TargetOrder {
            context_kind,
            before,
        }),
    );
}

/// Returns the rules that both have, if only with other clauses. A segment's have no order.
pub(super) fn compare_rules<'p, 'a>(
    [old, new]: [&'p Plan<'a>; 2],
    is_ordered: bool,
    reasons: &mut Vec<Reason<'a>>,
) -> Vec<[&'p Step<'a>; 2]> {
    let (partners, removed) = pair(&old.rules, &new.rules);
    reasons.extend(removed.into_iter().map(|rule| Reason::RuleRemoved {
        place: Place::of(rule),
        gave: rule.split.shares(),
    }));
    let mut pairs = Vec::<[&Step<'_>; 2]>::new();
    for (partner, rule) in partners.into_iter().zip(&new.rules) {
        let Some(former) = partner else {
            reasons.push(Reason::RuleAdded {
                place: Place::of(rule),
                gives: rule.split.shares(),
            });
            continue;
        };
        if former.clauses != rule.clauses {
            reasons.push(Reason::Clauses {
                rule: rule.index,
                removed: former.clauses.difference(&rule.clauses).copied().collect(),
                added: rule.clauses.difference(&former.clauses).copied().collect(),
            });
        }
        compare_splits(|| Place::of(rule), [&former.split, &rule.split], reasons);
        let overtook = |[was, is]: &&[&Step<'_>; 2]| {
            was.index > former.index && (was.split != former.split || is.split != rule.split)
        };
        if is_ordered && let Some([_, earlier]) = pairs.iter().find(overtook) {
            reasons.push(Reason::RuleOrder {
                place: Place::of(rule),
                after: earlier.index,
            });
        }
        pairs.push([former, rule]);
    }
    pairs
}

/// Returns the old rule that each new one stands for, and the old ones that are left.
fn pair<'p, 'a>(
    old: &'p [Step<'a>],
    new: &[Step<'a>],
) -> (Vec<Option<&'p Step<'a>>>, Vec<&'p Step<'a>>) {
    let likenesses: [fn(&Step<'a>, &Step<'a>) -> bool; 4] = [
        |a, b| a.clauses == b.clauses && a.split == b.split,
        |a, b| a.clauses == b.clauses,
        |a, b| a.split == b.split && share_a_subject(a, b),
        |a, b| a.index == b.index && share_a_subject(a, b),
    ];
    let (mut partners, mut left) = (vec![None; new.len()], Vec::from_iter(old));
    for is_like in likenesses {
        for (partner, rule) in partners.iter_mut().zip(new) {
            if partner.is_none() {
                let found = left.iter().position(|former| is_like(former, rule));
                *partner = found.map(|at| left.remove(at));
            }
        }
    }
    (partners, left)
}

fn share_a_subject(a: &Step<'_>, b: &Step<'_>) -> bool {
    let in_b = |clause: &&Clause| b.clauses.iter().any(|it| it.attribute == clause.attribute);
    a.clauses.iter().any(in_b)
}

pub(super) fn compare_splits<'a>(
    place: impl Fn() -> Place<'a>,
    [old, new]: [&Split<'a>; 2],
    reasons: &mut Vec<Reason<'a>>,
) {
    if old == new {
        return;
    }
    reasons.push(Reason::Shares {
        place: place(),
        dealt_afresh_by: old.dealt_afresh_by(new),
        moves: old.moves(new),
    });
    for (lacking, [from, to]) in old.moves_of_unplaced(new) {
        reasons.push(Reason::Unplaced {
            place: place(),
            lacking,
            from,
            to,
        });
    }
}
