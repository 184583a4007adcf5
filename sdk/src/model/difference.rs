//! How two versions of a flag or segment differ, in a few words.
//!
//! The words go to logs, so they quote no text from an item: keys and compared values are only
//! counted, and a variation is named by its position unless it is a boolean or a short number.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::hash::Hash;

use serde_json::Value;

use super::key_set::KeySet;
use super::wire::{
    Int, Operand, Text, WireClause, WireFlag, WireRollout, WireSegment, WireTarget, text,
};
use super::{ItemKind, ItemText, Key, Mark, Variation, read_item};
use crate::context::same_json;

/// A longer number may be an account's or a card's.
const MAX_NUMBER_CHARS: usize = 6;
/// More shares than this are not listed one by one.
const MAX_SHARES: usize = 8;
const TOTAL_WEIGHT: i64 = 100_000;

const UNDECODABLE: &str = "it cannot be decoded";

/// A phrase for each change that can alter a value.
pub(crate) fn differences(old: ItemText<'_>, new: ItemText<'_>) -> Vec<String> {
    let (mut old_spare, mut new_spare) = (String::new(), String::new());
    match (decode(old, &mut old_spare), decode(new, &mut new_spare)) {
        (Some(Decoded::Flag(old)), Some(Decoded::Flag(new))) => flag_differences(&old, &new),
        (Some(Decoded::Segment(old)), Some(Decoded::Segment(new))) => {
            segment_differences(&old, &new)
        }
        (_, None) => vec![UNDECODABLE.into()],
        (_, Some(_)) => vec!["it can be decoded again".into()],
    }
}

/// Whether a position names another value than it did, which matters to the flags that need this one.
pub(crate) fn has_other_variations(old: ItemText<'_>, new: ItemText<'_>) -> bool {
    let (mut old_spare, mut new_spare) = (String::new(), String::new());
    let (Some(Decoded::Flag(old)), Some(Decoded::Flag(new))) =
        (decode(old, &mut old_spare), decode(new, &mut new_spare))
    else {
        return false;
    };
    let mut both = old.values.iter().zip(&new.values);
    !both.all(|(old, new)| same_json(old.json(), new.json()))
}

/// What a flag gives, if that is the same for everyone and may be shown.
pub(crate) fn constant_value(item: ItemText<'_>) -> Option<String> {
    let mut spare = String::new();
    let Decoded::Flag(flag) = decode(item, &mut spare)? else {
        return None;
    };
    let has_steps = !(all(&flag.wire.prerequisites).is_empty()
        && all(&flag.wire.rules).is_empty()
        && flag.targets().is_empty());
    let index = match flag.wire.on {
        Some(true) if has_steps => None,
        Some(true) => flag.wire.fallthrough.as_ref()?.variation,
        _ => flag.wire.off_variation,
    };
    flag.given(index).shown()
}

/// The prerequisites and segments that an item names.
pub(crate) fn references(item: ItemText<'_>) -> HashSet<(ItemKind, Key)> {
    let mut spare = String::new();
    let decoded = decode(item, &mut spare);
    let (prerequisites, rules): (_, Vec<_>) = match &decoded {
        Some(Decoded::Flag(flag)) => {
            let rules = all(&flag.wire.rules).iter().map(|rule| &rule.clauses);
            (all(&flag.wire.prerequisites), rules.collect())
        }
        Some(Decoded::Segment(segment)) => {
            let rules = all(&segment.rules).iter().map(|rule| &rule.clauses);
            (&[], rules.collect())
        }
        None => return HashSet::new(),
    };
    let clauses = rules.into_iter().flat_map(all);
    let segments = (clauses.filter(|clause| text(&clause.op) == "segmentMatch"))
        .flat_map(|clause| all(&clause.values).iter().filter_map(Operand::as_text))
        .map(|key| (ItemKind::Segment, Key::new(key)));
    let flags = prerequisites.iter();
    let flags = flags.map(|needed| (ItemKind::Flag, Key::new(text(&needed.key))));
    flags.chain(segments).collect()
}

enum Decoded<'a> {
    Flag(Box<DecodedFlag<'a>>),
    Segment(Box<WireSegment<'a>>),
}

struct DecodedFlag<'a> {
    wire: WireFlag<'a>,
    values: Vec<Variation>,
}

fn decode<'a>(item: ItemText<'a>, spare: &'a mut String) -> Option<Decoded<'a>> {
    if !item.json.trim_start().starts_with('{') || Mark::of(item.json) == Some(Mark::StandIn) {
        return None;
    }
    if item.kind == ItemKind::Segment {
        return read_item(item.json, spare).ok().map(Decoded::Segment);
    }
    let wire: WireFlag<'_> = read_item(item.json, spare).ok()?;
    let values = all(&wire.variations).iter().map(|it| Variation::new(it));
    let values = values.collect::<Result<_, _>>().ok()?;
    Some(Decoded::Flag(Box::new(DecodedFlag { wire, values })))
}

fn flag_differences(old: &DecodedFlag<'_>, new: &DecodedFlag<'_>) -> Vec<String> {
    let mut phrases = Vec::new();
    match [old, new].map(|flag| flag.wire.on.unwrap_or_default()) {
        [true, false] => phrases.push("switched off".into()),
        [false, true] => phrases.push("switched on".into()),
        _ => {}
    }
    let [before, after] = [old, new].map(|flag| {
        let needed = all(&flag.wire.prerequisites).iter();
        HashMap::from_iter(needed.map(|it| (text(&it.key), it.variation.unwrap_or_default())))
    });
    phrases.extend(list_difference("prerequisites", &before, &after));
    phrases.extend(list_difference("targets", &old.targets(), &new.targets()));

    let [before, after] = [old, new].map(|flag| {
        let rules = all(&flag.wire.rules).iter();
        Vec::from_iter(rules.map(|rule| {
            let split = flag.split(rule.variation, rule.rollout.as_ref());
            (conditions(&rule.clauses), split)
        }))
    });
    phrases.extend(rule_differences(&before, &after, split_difference));

    let [before, after] = [old, new].map(|flag| {
        let choice = flag.wire.fallthrough.as_ref();
        let rollout = choice.and_then(|it| it.rollout.as_ref());
        flag.split(choice.and_then(|it| it.variation), rollout)
    });
    if before != after {
        phrases.push(format!(
            "fallthrough: {}",
            split_difference(&before, &after)
        ));
    }
    let [before, after] = [old, new].map(|flag| flag.split(flag.wire.off_variation, None));
    if before != after {
        phrases.push(format!("off value: {}", split_difference(&before, &after)));
    }
    phrases
}

fn segment_differences(old: &WireSegment<'_>, new: &WireSegment<'_>) -> Vec<String> {
    let mut phrases = Vec::new();
    let [before, after] = [old, new].map(|it| members(&it.included, &it.included_contexts));
    phrases.extend(list_difference("included", &before, &after));
    let [before, after] = [old, new].map(|it| members(&it.excluded, &it.excluded_contexts));
    phrases.extend(list_difference("excluded", &before, &after));

    let [before, after] = [old, new].map(|segment| {
        Vec::from_iter(all(&segment.rules).iter().map(|rule| {
            let kind = kind_of(&rule.rollout_context_kind);
            let bucketing = (kind, text(&rule.bucket_by), text(&segment.salt));
            let share = rule.weight.map(|weight| (weight.0, bucketing));
            (conditions(&rule.clauses), share)
        }))
    });
    phrases.extend(rule_differences(&before, &after, |old, new| {
        match [old, new].map(|share| share.map_or(TOTAL_WEIGHT, |(weight, _)| weight)) {
            [old, new] if old == new => REDIVIDED.into(),
            [old, new] => format!("takes {}, now {}", percent(old), percent(new)),
        }
    }));

    let [before, after] = [old, new].map(|it| {
        let store = (it.generation, kind_of(&it.unbounded_context_kind));
        it.unbounded.unwrap_or_default().then_some(store)
    });
    if before != after {
        phrases.push("its big segment was replaced".into());
    }
    phrases
}

/// Such as "targets: 2 added, 1 removed".
fn list_difference<K: Eq + Hash, V: PartialEq>(
    name: &str,
    old: &HashMap<K, V>,
    new: &HashMap<K, V>,
) -> Option<String> {
    let kept = || {
        old.iter()
            .filter_map(|(key, old)| Some((old, new.get(key)?)))
    };
    let (kept, changed) = (kept().count(), kept().filter(|(a, b)| a != b).count());
    let counts = [
        (new.len() - kept, "added"),
        (old.len() - kept, "removed"),
        (changed, "changed"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts = Vec::from_iter(counts.map(|(count, what)| format!("{count} {what}")));
    (!counts.is_empty()).then(|| format!("{name}: {}", counts.join(", ")))
}

/// Rules are numbered from 0, as `explain` numbers them.
fn rule_differences<T: PartialEq>(
    old: &[(Conditions<'_>, T)],
    new: &[(Conditions<'_>, T)],
    effect_difference: impl Fn(&T, &T) -> String,
) -> Vec<String> {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[start..], &new[start..]);
    let ends = old.iter().rev().zip(new.iter().rev());
    let end = ends.take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);
    match (old, new) {
        ([], [_]) => return vec![format!("rule {start} added")],
        ([_], []) => return vec![format!("rule {start} removed")],
        _ if old.len() != new.len() => {
            let [old, new] = [old, new].map(|rules| start + rules.len() + end);
            return vec![format!(
                "rules: {old}, now {new}, changed from rule {start} on"
            )];
        }
        ([first, rest @ ..], [moved @ .., last]) | ([moved @ .., last], [first, rest @ ..])
            if first == last && rest == moved =>
        {
            return vec![format!("rules reordered from rule {start} on")];
        }
        _ => {}
    }
    let mut phrases = Vec::new();
    for (index, (old, new)) in (start..).zip(old.iter().zip(new)) {
        if old.0 != new.0 {
            phrases.push(format!("rule {index}: other conditions"));
        }
        if old.1 != new.1 {
            phrases.push(format!(
                "rule {index}: {}",
                effect_difference(&old.1, &new.1)
            ));
        }
    }
    phrases
}

/// A rule's clauses, however their values are ordered and their defaults written.
type Conditions<'a> = BTreeSet<([&'a str; 3], bool, BTreeSet<String>)>;

fn conditions<'a>(clauses: &'a Option<Vec<WireClause<'_>>>) -> Conditions<'a> {
    let operand = |value: &Operand<'_>| match value {
        Operand::Text(text) => format!("\"{text}"),
        Operand::Number(number) => number.to_string(),
        Operand::Bool(value) => value.to_string(),
        Operand::Other => String::new(),
    };
    let condition = |clause: &'a WireClause<'_>| {
        let test = match text(&clause.op) {
            op @ "segmentMatch" => [op, "", ""],
            op => [op, kind_of(&clause.context_kind), text(&clause.attribute)],
        };
        let values = all(&clause.values).iter().map(operand).collect();
        (test, clause.negate.unwrap_or_default(), values)
    };
    all(clauses).iter().map(condition).collect()
}

/// A context's kind and key.
type Member<'a> = (&'a str, &'a str);

fn members<'a>(
    users: &'a Option<KeySet>,
    others: &'a Option<Vec<WireTarget<'_>>>,
) -> HashMap<Member<'a>, ()> {
    let users = users.iter().flat_map(KeySet::iter).map(|key| ("user", key));
    let all = users.chain(all(others).iter().flat_map(listed));
    all.map(|member| (member, ())).collect()
}

fn listed<'a>(target: &'a WireTarget<'_>) -> impl Iterator<Item = Member<'a>> {
    let keys = target.values.iter().flat_map(KeySet::iter);
    keys.map(|key| (kind_of(&target.context_kind), key))
}

impl DecodedFlag<'_> {
    fn given(&self, index: Option<Int>) -> Given<'_> {
        let index = index.map(Int::index);
        let variation = index.and_then(|index| self.values.get(index as usize));
        let value = variation.map(Variation::json);
        Given { index, value }
    }

    fn targets(&self) -> HashMap<Member<'_>, Given<'_>> {
        let targets = all(&self.wire.targets).iter();
        // The first target that lists a context decides, so it is put in last.
        let targets = targets.chain(all(&self.wire.context_targets)).rev();
        let entries = targets.flat_map(|target| {
            let given = self.given(Some(target.variation.unwrap_or_default()));
            listed(target).map(move |member| (member, given))
        });
        entries.collect()
    }

    fn split<'a>(&'a self, fixed: Option<Int>, rollout: Option<&'a WireRollout<'_>>) -> Split<'a> {
        let Some(rollout) = rollout.filter(|_| fixed.is_none()) else {
            return Split {
                shares: vec![(self.given(fixed), TOTAL_WEIGHT)],
                bucketing: None,
            };
        };
        let (listed, mut left) = (all(&rollout.variations), TOTAL_WEIGHT);
        let shares = listed.iter().enumerate().map(|(position, share)| {
            // The last share takes whoever is left, whatever its weight.
            let weight = match position + 1 == listed.len() {
                true => left,
                false => share.weight.unwrap_or_default().0.clamp(0, left),
            };
            left -= weight;
            (
                self.given(Some(share.variation.unwrap_or_default())),
                weight,
            )
        });
        let is_experiment = text(&rollout.kind) == "experiment";
        let salt = rollout.seed.map_or(text(&self.wire.salt), |_| "");
        let by = [
            kind_of(&rollout.context_kind),
            if is_experiment {
                ""
            } else {
                text(&rollout.bucket_by)
            },
            salt,
        ];
        Split {
            shares: shares.filter(|(_, weight)| *weight > 0).collect(),
            bucketing: Some((by, rollout.seed)),
        }
    }
}

/// A variation. Two are equal if their values are, wherever they stand in their flags.
#[derive(Clone, Copy)]
struct Given<'a> {
    index: Option<u32>,
    value: Option<&'a Value>,
}

impl Given<'_> {
    fn shown(self) -> Option<String> {
        let value = self.value.filter(|it| it.is_boolean() || it.is_number())?;
        Some(value.to_string()).filter(|text| text.len() <= MAX_NUMBER_CHARS)
    }
}

impl PartialEq for Given<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self.value, other.value) {
            (Some(ours), Some(theirs)) => same_json(ours, theirs),
            (ours, theirs) => ours == theirs,
        }
    }
}

impl fmt::Display for Given<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.shown(), self.index.filter(|_| self.value.is_some())) {
            (Some(value), _) => f.write_str(&value),
            (None, Some(index)) => write!(f, "variation {index}"),
            (None, None) => f.write_str("no value"),
        }
    }
}

/// Who gets what from a rule or the fallthrough. A fixed variation is one share.
#[derive(PartialEq)]
struct Split<'a> {
    shares: Vec<(Given<'a>, i64)>,
    bucketing: Option<([&'a str; 3], Option<Int>)>,
}

const REDIVIDED: &str = "contexts are divided afresh";

fn split_difference(old: &Split<'_>, new: &Split<'_>) -> String {
    if let ([(old, _)], [(new, _)]) = (&*old.shares, &*new.shares) {
        return match (old.to_string(), new.to_string()) {
            (_, words) if old == new => format!("still {words} for everyone"),
            (old, new) if old == new => format!("{new} has another value"),
            (old, new) => format!("{old}, now {new}"),
        };
    }
    let places =
        |split: &Split<'_>| Vec::from_iter(split.shares.iter().map(|it| (it.0.index, it.1)));
    let mut edited = old
        .shares
        .iter()
        .zip(&new.shares)
        .filter(|(old, new)| old != new);
    if places(old) == places(new)
        && old.bucketing == new.bucketing
        && let Some((_, (given, _))) = edited.find(|(_, new)| new.0.shown().is_none())
    {
        return match edited.next() {
            None => format!("{given} has another value"),
            Some(_) => "several variations have other values".into(),
        };
    }
    if old.shares.len().max(new.shares.len()) > MAX_SHARES {
        return "other shares".into();
    }
    let mut moved: Vec<(Given<'_>, [i64; 2])> = Vec::new();
    for (given, _) in new.shares.iter().chain(&old.shares) {
        let weights = [old, new].map(|split| {
            let shares = split.shares.iter().filter(|share| share.0 == *given);
            shares.map(|(_, weight)| weight).sum()
        });
        if weights[0] != weights[1] && moved.iter().all(|known| known.0 != *given) {
            moved.push((*given, weights));
        }
    }
    // What one of two values gains the other loses, so one is enough: `true`, or the one that grew.
    if moved.len() == 2 {
        moved.sort_by_key(|(given, [old, new])| (given.value != Some(&true.into()), new < old));
        moved.truncate(1);
    }
    let mut parts = Vec::from_iter(moved.iter().map(|(given, [old, new])| {
        format!("{given} for {}, now {}", percent(*old), percent(*new))
    }));
    let bucketings = old.bucketing.zip(new.bucketing);
    if parts.is_empty() || bucketings.is_some_and(|(old, new)| old != new) {
        parts.push(REDIVIDED.into());
    }
    parts.join(" and ")
}

fn percent(weight: i64) -> String {
    format!("{}%", weight as f64 / 1000.0)
}

fn kind_of<'a>(kind: &'a Option<Text<'_>>) -> &'a str {
    Some(text(kind))
        .filter(|it| !it.is_empty())
        .unwrap_or("user")
}

fn all<T>(list: &Option<Vec<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}
