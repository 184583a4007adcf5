//! Checks that a segment holds the contexts that it seems to.

use std::collections::HashSet;

use super::clause::{
    check_attribute, check_clauses, check_kind, check_kind_in, check_rules_in_reach,
    check_whole_text,
};
use super::flag::{WHOLE, keys};
use super::inspector::Inspector;
use super::shapes;
use super::structure::check_shape;
use crate::sources::files::tree::{Element, short};

/// `key` is where the segment's key is written.
pub(super) fn check_segment<'a>(cx: &mut Inspector<'a>, key: &str, segment: &'a Element<'a>) {
    check_shape(cx, segment, &shapes::SEGMENT);
    let included = listed_contexts(cx, segment, "included", "includedContexts");
    let excluded = listed_contexts(cx, segment, "excluded", "excludedContexts");
    if segment.is_true("unbounded") {
        check_kind_in(cx, segment, "unboundedContextKind");
        if segment.get("generation").is_none() && !cx.is_explained(segment, "generation") {
            let text = "a big segment with no `generation` matches nobody; add it";
            cx.refuse_if_typed(key, text);
        }
        if let Some((_, place)) = included.iter().chain(&excluded).next() {
            let text = "a big segment's members are in its store, so this list would be \
                        ignored; remove it, or `unbounded`";
            cx.refuse_if_typed(place, text);
        }
    } else if !excluded.is_empty() {
        let included: HashSet<_> = included.iter().map(|(context, _)| context).collect();
        for (context, place) in &excluded {
            if included.contains(context) {
                let key = short(context.1);
                let text = format!("{key:?} is also included, which wins; keep one");
                cx.refuse_if_typed(place, text);
            }
        }
    }
    for rule in segment.maps("rules") {
        check_clauses(cx, rule);
        check_weight(cx, rule);
    }
    check_rules_in_reach(cx, segment);
}

/// The kind and key of each context in a list of users and a list of lists, and its place.
fn listed_contexts<'a>(
    cx: &mut Inspector<'a>,
    segment: &'a Element<'a>,
    users: &str,
    lists: &'static str,
) -> Vec<((&'a str, &'a str), &'a str)> {
    let of_kind = |kind, list| keys(list).map(move |(key, place)| ((kind, key), place));
    let mut contexts: Vec<_> = of_kind("user", segment.list(users)).collect();
    for list in segment.maps(lists) {
        if list.field("values").is_none() {
            let text = "the list has no `values`; add the keys of its contexts";
            cx.require(list, "values", list.source, text);
        }
        contexts.extend(of_kind(check_kind(cx, list), list.list("values")));
    }
    for ((_, key), place) in &contexts {
        check_whole_text(cx, key, place);
    }
    contexts
}

fn check_weight<'a>(cx: &mut Inspector<'a>, rule: &'a Element<'a>) {
    check_kind_in(cx, rule, "rolloutContextKind");
    check_attribute(cx, rule, "bucketBy", "rolloutContextKind");
    let Some(weight) = rule.get("weight") else {
        let is_divided = ["bucketBy", "rolloutContextKind"].map(|name| rule.text(name));
        if is_divided != ["", ""] && !cx.is_from_service {
            let text = "the rule says how to divide contexts but has no `weight`, so it \
                        would take them all; add one, such as 25000 for 25%";
            cx.require(rule, "weight", rule.source, text);
        }
        return;
    };
    match weight.as_count() {
        Some(count @ 1..=100) => cx.refuse_if_typed(
            weight.source,
            format!(
                "the weight {count} is {}%; write {count}000 for {count}%, or list the \
                 segment under `unchecked` if so few are meant",
                count as f64 / 1000.0
            ),
        ),
        Some(count) if count > WHOLE => cx.refuse(
            weight.source,
            format!("the weight {count} is more than everyone; write at most {WHOLE}"),
        ),
        _ => {}
    }
}
