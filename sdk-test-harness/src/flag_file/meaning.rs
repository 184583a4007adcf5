//! Warnings that a schema cannot give, since they compare one part of a file with another.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::Warning;
use super::one_sided::one_sided_parts;

const WHOLE_WEIGHT: f64 = 100_000.0;
/// How deep an SDK follows prerequisites and segments.
const MAX_CHAIN: usize = 100;

/// A section and a key.
type Id<'a> = (&'static str, &'a str);

pub(super) fn warnings(file: &Value, text: &str) -> Vec<Warning> {
    let items = ["flags", "segments"].into_iter().flat_map(|section| {
        let items = file[section].as_object().into_iter().flatten();
        items.map(move |(key, item)| ((section, &**key), item))
    });
    let items: Vec<_> = items.filter(|(_, item)| item["deleted"] != true).collect();
    let endless = endless_chains(&items);
    let mut warnings = Vec::new();
    for (id @ (section, key), item) in items {
        let mut texts = missing(file, item);
        texts.extend(bad_patterns(item));
        texts.extend(lookalikes(item));
        texts.extend(bad_choices(item));
        texts.extend(bad_lists(item));
        texts.extend(one_sided_parts(item, text));
        if endless.contains(&id) {
            texts.push("its prerequisites or segments go round in a cycle, or too deep".into());
        }
        warnings.extend(
            texts
                .into_iter()
                .map(|text| (section.into(), key.into(), text)),
        );
    }
    for section in ["flags", "segments"] {
        if file["flagValues"][section].is_object() {
            let text = "this section is indented too far".into();
            warnings.push(("flagValues".into(), section.into(), text));
        }
    }
    warnings
}

pub(super) fn list<'a>(
    value: &'a Value,
    pointer: &str,
) -> impl Iterator<Item = &'a Value> + use<'a> {
    value
        .pointer(pointer)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
}

fn operands<'a>(item: &'a Value, operator: &'static str) -> impl Iterator<Item = &'a str> {
    list(item, "/rules")
        .flat_map(|rule| list(rule, "/clauses"))
        .filter(move |clause| clause["op"] == operator)
        .flat_map(|clause| list(clause, "/values"))
        .filter_map(Value::as_str)
}

fn links(item: &Value) -> impl Iterator<Item = Id<'_>> {
    let flags = list(item, "/prerequisites").filter_map(|needed| needed["key"].as_str());
    let segments = operands(item, "segmentMatch").map(|key| ("segments", key));
    flags.map(|key| ("flags", key)).chain(segments)
}

fn missing(file: &Value, item: &Value) -> Vec<String> {
    let exists = |&(section, key): &Id<'_>| match file[section].get(key) {
        Some(other) => other["deleted"] != true,
        None => section == "flags" && file["flagValues"].get(key).is_some(),
    };
    let absent = links(item).filter(|link| !exists(link));
    let absent = absent.map(|(section, key)| format!("{key:?} is not among the {section}"));
    let unreachable = list(item, "/prerequisites").filter_map(|needed| {
        let (key, position) = (needed["key"].as_str()?, needed["variation"].as_f64()?);
        let count = match file["flagValues"].get(key) {
            Some(Value::Bool(false)) => return Some(format!("{key:?} cannot turn it off")),
            Some(_) => 1,
            None => list(file["flags"].get(key)?, "/variations").count(),
        };
        (position >= count as f64).then(|| format!("{key:?} has no variation {position}"))
    });
    absent.chain(unreachable).collect()
}

/// Takes away, round by round, the items that refer to none that is left.
fn endless_chains<'a>(items: &[(Id<'a>, &'a Value)]) -> HashSet<Id<'a>> {
    let mut left: HashMap<_, _> = items.iter().copied().collect();
    for _ in 0..=MAX_CHAIN {
        let before = left.clone();
        left.retain(|_, item| links(item).any(|link| before.contains_key(&link)));
    }
    left.into_keys().collect()
}

fn bad_patterns(item: &Value) -> impl Iterator<Item = String> {
    operands(item, "matches")
        .filter(|pattern| regex_syntax::parse(pattern).is_err())
        .map(|pattern| format!("the pattern {pattern:?} is not valid"))
}

/// Keys and values with a stray space, an invisible character or an accent of its own.
fn lookalikes(item: &Value) -> impl Iterator<Item = String> {
    let entries = [
        "/targets",
        "/contextTargets",
        "/includedContexts",
        "/excludedContexts",
    ];
    let keys = (entries.into_iter().flat_map(|name| list(item, name)))
        .flat_map(|entry| list(entry, "/values"))
        .chain(list(item, "/included"))
        .chain(list(item, "/excluded"))
        .filter_map(Value::as_str);
    let whole = keys
        .chain(operands(item, "in"))
        .map(|text| (text, text.trim() != text));
    let parts = ["startsWith", "endsWith", "contains"]
        .into_iter()
        .flat_map(|op| operands(item, op));
    let is_hidden = |c| {
        matches!(
            c,
            '\u{a0}' | '\u{ad}' | '\u{300}'
                ..='\u{36f}' | '\u{200b}' | '\u{200e}' | '\u{202f}' | '\u{2060}' | '\u{feff}'
        )
    };
    whole
        .chain(parts.map(|text| (text, false)))
        .filter(move |(text, is_padded)| *is_padded || text.contains(is_hidden))
        .map(|(text, _)| format!("{text:?} is not the text that it looks like"))
}

fn bad_choices(flag: &Value) -> Vec<String> {
    let mut texts = Vec::new();
    let mut positions = vec![&flag["offVariation"]];
    let choices = ["/rules", "/targets", "/contextTargets"].into_iter();
    for choice in choices
        .flat_map(|name| list(flag, name))
        .chain([&flag["fallthrough"]])
    {
        let shares: Vec<_> = list(choice, "/rollout/variations").collect();
        positions.extend(
            shares
                .iter()
                .chain([&choice])
                .map(|given| &given["variation"]),
        );
        let total: f64 = shares
            .iter()
            .filter_map(|share| share["weight"].as_f64())
            .sum();
        if !shares.is_empty() && (total - WHOLE_WEIGHT).abs() >= shares.len() as f64 {
            texts.push(format!(
                "a rollout's weights add up to {total}, not {WHOLE_WEIGHT}"
            ));
        }
    }
    let variations: Vec<_> = list(flag, "/variations").collect();
    let beyond = positions.into_iter().filter_map(Value::as_f64);
    let beyond = beyond.filter(|position| *position >= variations.len() as f64);
    texts.extend(beyond.map(|position| format!("there is no variation {position}")));
    let has = |is: fn(&Value) -> bool| variations.iter().any(|value| is(value));
    let (has_booleans, has_numbers) = (has(Value::is_boolean), has(Value::is_number));
    for text in variations.iter().filter_map(|value| value.as_str()) {
        let unquoted: Value = text.to_lowercase().parse().unwrap_or_default();
        if (unquoted.is_boolean() && has_booleans) || (unquoted.is_number() && has_numbers) {
            texts.push(format!(
                "the variation {text:?} is text, and another is not"
            ));
        }
    }
    texts
}

/// Keys that stand in two lists that disagree, and targets that are never tried.
fn bad_lists(item: &Value) -> Vec<String> {
    let (included, excluded) = (Value::Bool(true), Value::Bool(false));
    let mut lists = vec![
        ("user", &item["included"], &included),
        ("user", &item["excluded"], &excluded),
    ];
    for (name, outcome) in [
        ("/includedContexts", Some(&included)),
        ("/excludedContexts", Some(&excluded)),
        ("/targets", None),
        ("/contextTargets", None),
    ] {
        lists.extend(list(item, name).map(|entry| {
            (
                kind(entry),
                &entry["values"],
                outcome.unwrap_or(&entry["variation"]),
            )
        }));
    }
    let (mut texts, mut outcomes) = (Vec::new(), HashMap::new());
    for (kind, keys, outcome) in lists {
        for key in list(keys, "") {
            if *outcomes.entry((kind, key)).or_insert(outcome) != outcome {
                texts.push(format!("{key} is in two lists that disagree"));
            }
        }
    }
    let has_keys = |target: &&Value| list(target, "/values").next().is_some();
    let mut stand_ins: HashSet<_> = list(item, "/contextTargets")
        .filter(|target| kind(target) == "user" && !has_keys(target))
        .map(|target| &target["variation"])
        .collect();
    let mut untried =
        list(item, "/targets").filter(|target| !stand_ins.remove(&target["variation"]));
    if list(item, "/contextTargets").next().is_some() && untried.any(|target| has_keys(&target)) {
        texts.push("one of its `targets` is never tried, since it has `contextTargets`".into());
    }
    texts
}

fn kind(entry: &Value) -> &str {
    let named = entry["contextKind"].as_str();
    named.filter(|kind| !kind.is_empty()).unwrap_or("user")
}
