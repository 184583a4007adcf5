//! Checks that a flag gives each context one of its variations, in the shares that it seems to.

use std::collections::{HashMap, HashSet};

use super::clause::{
    check_attribute, check_clauses, check_kind, check_rules_in_reach, check_whole_text,
};
use super::inspector::Inspector;
use super::links::ItemLink;
use super::shapes;
use super::structure::check_shape;
use crate::model::ItemKind;
use crate::sources::files::tree::{Element, Parsed, short, ticked};

/// The weight of everyone.
pub(super) const WHOLE: u64 = 100_000;

/// `key` is where the flag's key is written.
pub(super) fn check_flag<'a>(cx: &mut Inspector<'a>, key: &str, flag: &'a Element<'a>) {
    check_shape(cx, flag, &shapes::FLAG);
    let text = "it has no `on`, so it would be off; write `on: true` or `on: false`";
    let is_on = cx.require(flag, "on", key, text).and_then(Element::as_bool);
    if is_on == Some(true) {
        let text = "it is on and has no `fallthrough`, which is what a context gets if no \
                    rule matches; add one, such as `fallthrough: {variation: 0}`";
        cx.require(flag, "fallthrough", key, text);
    }
    check_off_variation(cx, key, flag, is_on == Some(false));
    check_variations(cx, flag);
    if let Some(fallthrough) = flag.get("fallthrough").filter(|choice| choice.is_map())
        && (is_on != Some(false) || fallthrough.fields().iter().any(|f| !f.value.is_null()))
    {
        check_choice(cx, flag, fallthrough, shapes::FALLTHROUGH.noun);
    }
    for rule in flag.maps("rules") {
        check_clauses(cx, rule);
        check_choice(cx, flag, rule, "the rule");
    }
    check_rules_in_reach(cx, flag);
    check_targets(cx, flag);
    warn_of_misleading_indexes(cx, flag);
    for prerequisite in flag.maps("prerequisites") {
        check_prerequisite(cx, prerequisite);
    }
}

fn check_off_variation<'a>(cx: &mut Inspector<'a>, key: &str, flag: &'a Element<'a>, is_off: bool) {
    check_index(cx, flag, flag.get("offVariation"));
    // Only a warning, so that turning a flag off never gets a good file refused.
    if (is_off || !flag.list("prerequisites").is_empty())
        && flag.field("offVariation").is_none()
        && !cx.is_explained(flag, "offVariation")
        && !cx.is_from_service
    {
        let text = "with no `offVariation`, a flag that is off or whose prerequisite fails \
                    gives the default in the code; add one, or write `offVariation: null`";
        cx.warn(key, text.into());
    }
}

/// Text among booleans or numbers would make a typed read fall to its default.
fn check_variations<'a>(cx: &mut Inspector<'a>, flag: &Element<'a>) {
    let variations = flag.list("variations");
    let has_booleans = variations.iter().any(|value| value.as_bool().is_some());
    let has_numbers = variations.iter().any(|value| value.as_number().is_some());
    if let [_, .., last] = variations
        && has_booleans
        && variations.iter().all(|it| it.as_bool() == last.as_bool())
    {
        let text = format!("every variation is {last}; write `[false, true]`");
        cx.refuse_if_typed(last.source, text);
    }
    for value in variations {
        let Parsed::Text(text) = &value.content else {
            continue;
        };
        if (has_booleans && text.to_lowercase().parse::<bool>().is_ok())
            || (has_numbers && text.parse::<serde_json::Number>().is_ok())
        {
            let text = format!(
                "one variation is {value} and another is not text; put quotes round all or none"
            );
            cx.refuse_if_typed(value.source, text);
        }
    }
}

/// Checks that `index` is the position of one of the flag's variations.
fn check_index<'a>(cx: &mut Inspector<'a>, flag: &'a Element<'a>, index: Option<&Element<'a>>) {
    let Some((index, position)) = index.and_then(|index| Some((index, index.as_count()?))) else {
        return;
    };
    let count = match flag.get("variations").map(|list| &list.content) {
        Some(Parsed::List(variations)) => variations.len(),
        None if !cx.is_explained(flag, "variations") => 0,
        _ => return,
    };
    if let Some(text) = out_of_range(position, count, "the flag") {
        cx.refuse(index.source, text);
    }
}

fn check_choice<'a>(
    cx: &mut Inspector<'a>,
    flag: &'a Element<'a>,
    choice: &'a Element<'a>,
    noun: &str,
) {
    let variation = choice.get("variation");
    check_index(cx, flag, variation);
    match (variation, choice.get("rollout")) {
        (Some(variation), Some(rollout)) if !rollout.list("variations").is_empty() => {
            let text = format!(
                "{noun} has both `variation` and `rollout`, so the rollout would be ignored; \
                 remove one"
            );
            cx.refuse(variation.source, text);
        }
        (Some(_), _) => {}
        (None, Some(rollout)) => check_rollout(cx, flag, rollout),
        (None, None) if cx.is_explained(choice, "rollout") => {}
        (None, None) => {
            let text = format!("{noun} gives nothing; add a `variation` or a `rollout`");
            cx.require(choice, "variation", choice.source, &text);
        }
    }
}

fn check_targets<'a>(cx: &mut Inspector<'a>, flag: &'a Element<'a>) {
    let mut given = HashMap::new();
    for target in flag.maps("targets").chain(flag.maps("contextTargets")) {
        let text = "the target has no `variation`; add the position of the one that it gives";
        let variation = cx.require(target, "variation", target.source, text);
        check_index(cx, flag, variation);
        let (kind, variation) = (
            check_kind(cx, target),
            variation.and_then(Element::as_count),
        );
        if target.field("values").is_none() && !is_for_users(target) {
            let text = "the target has no `values`; list the keys of its contexts";
            cx.require(target, "values", target.source, text);
        }
        for (key, place) in keys(target.list("values")) {
            check_whole_text(cx, key, place);
            if *given.entry((kind, key)).or_insert(variation) != variation {
                let key = short(key);
                let text = format!("{key:?} is also a target of another variation; keep one");
                cx.refuse_if_typed(place, text);
            }
        }
    }
    check_user_targets(cx, flag);
}

/// Beside `contextTargets`, a user target is tried only through an empty entry of that list.
fn check_user_targets<'a>(cx: &mut Inspector<'a>, flag: &'a Element<'a>) {
    let variation = |target: &Element<'_>| target.get("variation")?.as_count();
    let mut stand_ins: HashSet<_> = flag
        .maps("contextTargets")
        .filter(|target| is_for_users(target) && target.list("values").is_empty())
        .map(variation)
        .collect();
    for target in flag.maps("targets") {
        if target.field("values").is_none() {
            let text = "the target has no `values`; list the keys of its contexts";
            cx.require(target, "values", target.source, text);
        }
        let is_tried =
            flag.list("contextTargets").is_empty() || stand_ins.remove(&variation(target));
        if !is_tried && !target.list("values").is_empty() {
            let text = "`targets` is not tried when there are `contextTargets`; move this \
                        one there, with `contextKind: user`";
            cx.refuse_if_typed(target.source, text);
        }
    }
}

fn check_prerequisite<'a>(cx: &mut Inspector<'a>, prerequisite: &'a Element<'a>) {
    let place = prerequisite.source;
    let text = "the prerequisite has no `key`; name the flag that it needs";
    let key = cx.require(prerequisite, "key", place, text);
    let text = "the prerequisite has no `variation`; add the position of the one it needs";
    let variation = cx.require(prerequisite, "variation", place, text);
    cx.links
        .extend(key.and_then(|key| ItemLink::new(ItemKind::Flag, key, variation)));
}

fn is_for_users(target: &Element<'_>) -> bool {
    matches!(target.text("contextKind"), "" | "user")
}

/// The context keys in a list, each with its place.
pub(super) fn keys<'a>(list: &'a [Element<'a>]) -> impl Iterator<Item = (&'a str, &'a str)> {
    list.iter()
        .filter_map(|key| Some((key.as_text()?, key.source)))
}

pub(super) fn out_of_range(position: u64, count: usize, owner: &str) -> Option<String> {
    let advice = match count {
        _ if position < count as u64 => return None,
        0 => format!("{owner} has no `variations`, so list its values there"),
        1 => format!("{owner} has only one, so write 0"),
        _ => format!(
            "{owner} has {count}, so write a position from 0 to {}",
            count - 1
        ),
    };
    Some(format!("there is no variation {position}; {advice}"))
}

/// Warns, once for a flag, of a position in `variations` that a reader could take for the value.
fn warn_of_misleading_indexes<'a>(cx: &mut Inspector<'a>, flag: &'a Element<'a>) {
    let choices = || {
        flag.get("fallthrough")
            .into_iter()
            .chain(flag.maps("rules"))
    };
    let rollouts = choices().filter_map(|choice| choice.get("rollout"));
    let givers = choices()
        .chain(rollouts.flat_map(|rollout| rollout.maps("variations")))
        .chain(flag.maps("targets"))
        .chain(flag.maps("contextTargets"));
    let indexes = givers.filter_map(|giver| giver.get("variation"));
    let variations = flag.list("variations");
    let mut indexes = indexes.chain(flag.get("offVariation"));
    indexes.any(|index| warn_of_misleading_index(cx, index, variations));
}

/// Warns, and returns true, if `index` is one of a list of whole numbers, but gives another.
pub(super) fn warn_of_misleading_index(
    cx: &mut Inspector<'_>,
    index: &Element<'_>,
    values: &[Element<'_>],
) -> bool {
    let Some(number) = index.as_count().filter(|_| !cx.is_from_service) else {
        return false;
    };
    let is_number = |value: &Element<'_>| value.as_count() == Some(number);
    let given = usize::try_from(number).ok().and_then(|at| values.get(at));
    let is_whole = |value: &Element<'_>| value.as_number().is_some_and(|n| n.fract() == 0.0);
    let given = given.filter(|given| !is_number(given) && values.iter().all(is_whole));
    let Some((given, position)) = given.zip(values.iter().position(is_number)) else {
        return false;
    };
    let text = format!(
        "{number} is a position in `variations`, and gives {given}; for the value {number}, \
         write {position}"
    );
    cx.warn(index.source, text);
    true
}

fn check_rollout<'a>(cx: &mut Inspector<'a>, flag: &'a Element<'a>, rollout: &'a Element<'a>) {
    if !rollout.is_map() {
        return;
    }
    check_kind(cx, rollout);
    check_rollout_kind(cx, rollout);
    let text = "the rollout has no `variations`; list each `variation` with its `weight`";
    let Some(shares) = cx.require(rollout, "variations", rollout.source, text) else {
        return;
    };
    let mut total = Some(0_u64);
    for share in shares.elements() {
        let weight = check_share(cx, flag, share);
        total = total.zip(weight).map(|(sum, w)| sum.saturating_add(w));
    }
    check_variety(cx, shares.elements());
    match (shares.elements(), total) {
        ([], _) => cx.refuse(shares.source, text),
        // Thirds, say, cannot add up exactly.
        (all, Some(total)) if total.abs_diff(WHOLE) < all.len() as u64 => {}
        ([first, rest @ ..], Some(total)) => {
            let place = first.get("weight").unwrap_or(first).source;
            cx.refuse(place, wrong_total(total, rest.is_empty()));
        }
        (_, None) => {}
    }
}

fn check_variety<'a>(cx: &mut Inspector<'a>, shares: &[Element<'a>]) {
    let given = |share: &Element<'_>| share.get("variation")?.as_count();
    if let [_, .., last] = shares
        && given(last).is_some()
        && shares.iter().all(|share| given(share) == given(last))
    {
        let text = "every share gives the same variation, so everyone gets it; change one";
        cx.refuse_if_typed(last.source, text);
    }
}

fn check_rollout_kind<'a>(cx: &mut Inspector<'a>, rollout: &'a Element<'a>) {
    let place_of = |name| rollout.get(name).unwrap_or(rollout).source;
    match (rollout.text("kind"), rollout.text("bucketBy")) {
        ("experiment", "" | "key") => {}
        ("experiment", _) => cx.refuse_if_typed(
            place_of("bucketBy"),
            "an experiment always divides contexts by their key; remove `bucketBy`",
        ),
        ("" | "rollout", "anonymous") => cx.refuse_if_typed(
            place_of("bucketBy"),
            "a boolean cannot divide contexts, so everyone gets the first share; remove \
             `bucketBy`",
        ),
        ("" | "rollout", _) => check_attribute(cx, rollout, "bucketBy", "contextKind"),
        (kind, _) => {
            let text = format!(
                "{} is no kind of rollout; write `experiment` or `rollout`, and name a kind \
                 of context with `contextKind`",
                ticked(kind)
            );
            cx.refuse(place_of("kind"), text);
        }
    }
}

/// Returns its weight.
fn check_share<'a>(
    cx: &mut Inspector<'a>,
    flag: &'a Element<'a>,
    share: &'a Element<'a>,
) -> Option<u64> {
    if !share.is_map() {
        return None;
    }
    let text = "the share has no `variation`; add the position of the one that it gives";
    let variation = cx.require(share, "variation", share.source, text);
    check_index(cx, flag, variation);
    let text = "the share has no `weight`; add one, such as 25000 for 25%";
    cx.require(share, "weight", share.source, text)?.as_count()
}

fn wrong_total(total: u64, is_alone: bool) -> String {
    let advice = match total {
        _ if is_alone && total < WHOLE && total > 100 => format!(
            "the last share takes all the rest, so add one with the weight {}",
            WHOLE - total
        ),
        ..=100 => "they are thousandths of a percent, so write 25000 for 25%".into(),
        _ => "change them so that they do".into(),
    };
    format!("the rollout's weights add up to {total}, and must add up to {WHOLE}; {advice}")
}
