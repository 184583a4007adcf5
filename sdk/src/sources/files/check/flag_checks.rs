//! Checks that a flag can give each context one of its variations, and as it seems to say.

use std::collections::{HashMap, HashSet};

use super::inspector::Inspector;
use super::links::ItemLink;
use super::shapes;
use crate::model::ItemKind;
use crate::sources::files::tree::{Element, Parsed, short};

impl<'a> Inspector<'a> {
    /// `key` is where the flag's key is written.
    pub(super) fn flag(&mut self, key: &str, flag: &'a Element<'a>) {
        self.shape(flag, &shapes::FLAG);
        let text = "it has no `on`, so it would be off; write `on: true` or `on: false`";
        let is_on = self
            .require(flag, "on", key, text)
            .and_then(Element::as_bool);
        if is_on == Some(true) {
            let text = "it is on and has no `fallthrough`, which is what a context gets if no \
                        rule matches; add one, such as `fallthrough: {variation: 0}`";
            self.require(flag, "fallthrough", key, text);
        }
        self.off_variation(key, flag, is_on == Some(false));
        self.variations(flag);
        if let Some(fallthrough) = flag.get("fallthrough").filter(|choice| choice.is_map())
            && (is_on != Some(false) || fallthrough.fields().iter().any(|f| !f.value.is_null()))
        {
            self.choice(flag, fallthrough, shapes::FALLTHROUGH.noun);
        }
        for rule in flag.maps("rules") {
            self.clauses(rule);
            self.choice(flag, rule, "the rule");
        }
        self.rules_in_reach(flag);
        self.targets(flag);
        self.misleading_indexes(flag);
        for prerequisite in flag.maps("prerequisites") {
            self.prerequisite(prerequisite);
        }
    }

    fn off_variation(&mut self, key: &str, flag: &'a Element<'a>, is_off: bool) {
        self.index(flag, flag.get("offVariation"));
        // Only a warning, so that turning a flag off never gets a good file refused.
        if (is_off || !flag.list("prerequisites").is_empty())
            && flag.field("offVariation").is_none()
            && !self.is_explained(flag, "offVariation")
            && !self.is_from_service
        {
            let text = "with no `offVariation`, a flag that is off or whose prerequisite fails \
                        gives the default in the code; add one, or write `offVariation: null`";
            self.warn(key, text.into());
        }
    }

    /// Text among booleans or numbers would make a typed read fall to its default.
    fn variations(&mut self, flag: &Element<'a>) {
        let variations = flag.list("variations");
        let has_booleans = variations.iter().any(|value| value.as_bool().is_some());
        let has_numbers = variations.iter().any(|value| value.as_number().is_some());
        if let [_, .., last] = variations
            && has_booleans
            && variations.iter().all(|it| it.as_bool() == last.as_bool())
        {
            let text = format!("every variation is {last}; write `[false, true]`");
            self.refuse_if_typed(last.source, text);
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
                self.refuse_if_typed(value.source, text);
            }
        }
    }

    /// Checks that `index` is the position of one of the flag's variations.
    pub(super) fn index(&mut self, flag: &'a Element<'a>, index: Option<&Element<'a>>) {
        let Some((index, position)) = index.and_then(|index| Some((index, index.as_count()?)))
        else {
            return;
        };
        let count = match flag.get("variations").map(|list| &list.content) {
            Some(Parsed::List(variations)) => variations.len(),
            None if !self.is_explained(flag, "variations") => 0,
            _ => return,
        };
        if let Some(text) = out_of_range(position, count, "the flag") {
            self.refuse(index.source, text);
        }
    }

    fn choice(&mut self, flag: &'a Element<'a>, choice: &'a Element<'a>, noun: &str) {
        let variation = choice.get("variation");
        self.index(flag, variation);
        match (variation, choice.get("rollout")) {
            (Some(variation), Some(rollout)) if !rollout.list("variations").is_empty() => {
                let text = format!(
                    "{noun} has both `variation` and `rollout`, so the rollout would be ignored; \
                     remove one"
                );
                self.refuse(variation.source, text);
            }
            (Some(_), _) => {}
            (None, Some(rollout)) => self.rollout(flag, rollout),
            (None, None) if self.is_explained(choice, "rollout") => {}
            (None, None) => {
                let text = format!("{noun} gives nothing; add a `variation` or a `rollout`");
                self.require(choice, "variation", choice.source, &text);
            }
        }
    }

    fn targets(&mut self, flag: &'a Element<'a>) {
        let mut given = HashMap::new();
        for target in flag.maps("targets").chain(flag.maps("contextTargets")) {
            let text = "the target has no `variation`; add the position of the one that it gives";
            let variation = self.require(target, "variation", target.source, text);
            self.index(flag, variation);
            let (kind, variation) = (self.kind(target), variation.and_then(Element::as_count));
            if target.field("values").is_none() && !is_for_users(target) {
                let text = "the target has no `values`; list the keys of its contexts";
                self.require(target, "values", target.source, text);
            }
            for (key, place) in keys(target.list("values")) {
                self.whole_text(key, place);
                if *given.entry((kind, key)).or_insert(variation) != variation {
                    let key = short(key);
                    let text = format!("{key:?} is also a target of another variation; keep one");
                    self.refuse_if_typed(place, text);
                }
            }
        }
        self.user_targets(flag);
    }

    /// Beside `contextTargets`, a user target is tried only through an empty entry of that list.
    fn user_targets(&mut self, flag: &'a Element<'a>) {
        let variation = |target: &Element<'_>| target.get("variation")?.as_count();
        let mut stand_ins: HashSet<_> = flag
            .maps("contextTargets")
            .filter(|target| is_for_users(target) && target.list("values").is_empty())
            .map(variation)
            .collect();
        for target in flag.maps("targets") {
            if target.field("values").is_none() {
                let text = "the target has no `values`; list the keys of its contexts";
                self.require(target, "values", target.source, text);
            }
            let is_tried =
                flag.list("contextTargets").is_empty() || stand_ins.remove(&variation(target));
            if !is_tried && !target.list("values").is_empty() {
                let text = "`targets` is not tried when there are `contextTargets`; move this \
                            one there, with `contextKind: user`";
                self.refuse_if_typed(target.source, text);
            }
        }
    }

    fn prerequisite(&mut self, prerequisite: &'a Element<'a>) {
        let place = prerequisite.source;
        let text = "the prerequisite has no `key`; name the flag that it needs";
        let key = self.require(prerequisite, "key", place, text);
        let text = "the prerequisite has no `variation`; add the position of the one it needs";
        let variation = self.require(prerequisite, "variation", place, text);
        self.links
            .extend(key.and_then(|key| ItemLink::new(ItemKind::Flag, key, variation)));
    }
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
