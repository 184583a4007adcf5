//! Checks that a segment holds the contexts that it seems to.

use std::collections::HashSet;

use super::flag_checks::keys;
use super::inspector::Inspector;
use super::rollout_checks::WHOLE;
use super::shapes;
use crate::sources::files::tree::{Element, short};

impl<'a> Inspector<'a> {
    /// `key` is where the segment's key is written.
    pub(super) fn segment(&mut self, key: &str, segment: &'a Element<'a>) {
        self.shape(segment, &shapes::SEGMENT);
        let included = self.listed(segment, "included", "includedContexts");
        let excluded = self.listed(segment, "excluded", "excludedContexts");
        if segment.is_true("unbounded") {
            self.kind_in(segment, "unboundedContextKind");
            if segment.get("generation").is_none() && !self.is_explained(segment, "generation") {
                let text = "a big segment with no `generation` matches nobody; add it";
                self.refuse_if_typed(key, text);
            }
            if let Some((_, place)) = included.iter().chain(&excluded).next() {
                let text = "a big segment's members are in its store, so this list would be \
                            ignored; remove it, or `unbounded`";
                self.refuse_if_typed(place, text);
            }
        } else if !excluded.is_empty() {
            let included: HashSet<_> = included.iter().map(|(context, _)| context).collect();
            for (context, place) in &excluded {
                if included.contains(context) {
                    let key = short(context.1);
                    let text = format!("{key:?} is also included, which wins; keep one");
                    self.refuse_if_typed(place, text);
                }
            }
        }
        for rule in segment.maps("rules") {
            self.clauses(rule);
            self.weight(rule);
        }
        self.rules_in_reach(segment);
    }

    /// The kind and key of each context in a list of users and a list of lists, and its place.
    fn listed(
        &mut self,
        segment: &'a Element<'a>,
        users: &str,
        lists: &'static str,
    ) -> Vec<((&'a str, &'a str), &'a str)> {
        let of_kind = |kind, list| keys(list).map(move |(key, place)| ((kind, key), place));
        let mut contexts: Vec<_> = of_kind("user", segment.list(users)).collect();
        for list in segment.maps(lists) {
            if list.field("values").is_none() {
                let text = "the list has no `values`; add the keys of its contexts";
                self.require(list, "values", list.source, text);
            }
            contexts.extend(of_kind(self.kind(list), list.list("values")));
        }
        for ((_, key), place) in &contexts {
            self.whole_text(key, place);
        }
        contexts
    }

    fn weight(&mut self, rule: &'a Element<'a>) {
        self.kind_in(rule, "rolloutContextKind");
        self.attribute(rule, "bucketBy", "rolloutContextKind");
        let Some(weight) = rule.get("weight") else {
            let is_divided = ["bucketBy", "rolloutContextKind"].map(|name| rule.text(name));
            if is_divided != ["", ""] && !self.is_from_service {
                let text = "the rule says how to divide contexts but has no `weight`, so it \
                            would take them all; add one, such as 25000 for 25%";
                self.require(rule, "weight", rule.source, text);
            }
            return;
        };
        match weight.as_count() {
            Some(count @ 1..=100) => self.refuse_if_typed(
                weight.source,
                format!(
                    "the weight {count} is {}%; write {count}000 for {count}%, or list the \
                     segment under `unchecked` if so few are meant",
                    count as f64 / 1000.0
                ),
            ),
            Some(count) if count > WHOLE => self.refuse(
                weight.source,
                format!("the weight {count} is more than everyone; write at most {WHOLE}"),
            ),
            _ => {}
        }
    }
}
