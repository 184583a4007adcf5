//! What flags read from a context, and warnings of contexts that seem not to fit.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use flagkeel::sources::ItemKind;
use flagkeel::{Context, FlagSet, RawItem};
use serde_json::Value;

use crate::mismatch;
use crate::output::warn;
use crate::raw_members::RawMembers;

const KIND_MEMBERS: [&str; 3] = ["contextKind", "rolloutContextKind", "unboundedContextKind"];
const PARTS: [&str; 7] = [
    "rules",
    "fallthrough",
    "prerequisites",
    "targets",
    "contextTargets",
    "includedContexts",
    "excludedContexts",
];

/// The kinds that any flag or segment names.
pub(crate) struct Kinds(BTreeSet<String>);

impl Kinds {
    pub(crate) fn of(sets: &[&FlagSet]) -> Self {
        let mut kinds = BTreeSet::from(["user".into()]);
        for item in sets.iter().flat_map(|set| set.items()) {
            visit_parts(item, &mut |part| {
                let named = KIND_MEMBERS.iter().map(|name| &part[name]);
                let compared = part["values"]
                    .as_array()
                    .filter(|_| part["attribute"] == "kind");
                let all = named.chain(compared.into_iter().flatten());
                kinds.extend(all.filter_map(Value::as_str).map(String::from));
            });
        }
        Self(kinds)
    }

    /// One for each kind that differs only in letter case from one that the flags use.
    pub(crate) fn warnings(&self, context: &Context) -> impl Iterator<Item = String> {
        let unused = context.kinds().filter(|kind| !self.0.contains(*kind));
        unused.filter_map(|kind| {
            let used = self.0.iter().find(|it| it.eq_ignore_ascii_case(kind))?;
            Some(format!(
                "the context's kind is {kind:?}, but the flags use {used:?}, and letter case counts"
            ))
        })
    }
}

/// It warns of each kind of slip once, at its first line, and is cheap enough for every context.
pub(crate) struct ContextNeeds {
    kinds: Kinds,
    /// By kind and name.
    attributes: BTreeMap<(String, String), Need>,
    warned: BTreeSet<String>,
}

#[derive(Default)]
struct Need {
    /// By operator, an operand of each type that it is given.
    operands: BTreeMap<String, Vec<Value>>,
    has_met_kind: bool,
    has_met_attribute: bool,
    has_warned: bool,
}

impl ContextNeeds {
    /// For the flags with these keys, and whatever they refer to.
    pub(crate) fn of(sets: &[&FlagSet], keys: &[&str]) -> Self {
        let mut needs = Self {
            kinds: Kinds::of(sets),
            attributes: BTreeMap::new(),
            warned: BTreeSet::new(),
        };
        for set in sets {
            let mut waiting =
                Vec::from_iter(keys.iter().filter_map(|it| set.get(ItemKind::Flag, it)));
            let mut seen = BTreeSet::new();
            while let Some(item) = waiting.pop() {
                if seen.insert((item.kind(), item.key())) {
                    visit_parts(item, &mut |part| {
                        needs.add(item, part);
                        waiting
                            .extend(references(part).filter_map(|(kind, key)| set.get(kind, key)));
                    });
                }
            }
        }
        needs
    }

    fn add(&mut self, item: RawItem<'_>, part: &Value) {
        if part["unbounded"] == true {
            let key = item.key();
            self.warn_once(
                format!("{key:?} is a big segment, whose members this program cannot look up"),
                "",
            );
        }
        let operator = part["op"].as_str();
        let name = part["attribute"].as_str().or(part["bucketBy"].as_str());
        let is_custom = |name: &&str| {
            !["", "kind", "key", "anonymous"].contains(name) && !name.starts_with('/')
        };
        let Some(name) = name
            .filter(is_custom)
            .filter(|_| operator != Some("segmentMatch"))
        else {
            return;
        };
        let kind = KIND_MEMBERS.iter().find_map(|name| part[name].as_str());
        let kind = kind.filter(|it| !it.is_empty()).unwrap_or("user");
        let need = self
            .attributes
            .entry((kind.into(), name.into()))
            .or_default();
        if let (Some(operator), Some(values)) = (operator, part["values"].as_array()) {
            let operands = need.operands.entry(operator.into()).or_default();
            for value in values {
                if !(operands.iter())
                    .any(|it| std::mem::discriminant(it) == std::mem::discriminant(value))
                {
                    operands.push(value.clone());
                }
            }
        }
    }

    pub(crate) fn check(&mut self, context: &Context, place: &dyn Display) {
        for warning in Vec::from_iter(self.kinds.warnings(context)) {
            self.warn_once(warning, format_args!("{place}: "));
        }
        for ((kind, name), need) in &mut self.attributes {
            need.has_met_kind = need.has_met_kind || context.key(kind).is_some();
            let Some(value) = context.attribute(kind, name).filter(|_| !need.has_warned) else {
                continue;
            };
            need.has_met_attribute = true;
            let mut operands = need.operands.iter();
            if let Some(problem) =
                operands.find_map(|(op, list)| mismatch::problem(op, list, value))
            {
                warn(format_args!(
                    "{place}: the context's {name:?} is {value}, {problem}"
                ));
                need.has_warned = true;
            }
        }
    }

    /// Warns of what no context had, which is how a misnamed column shows.
    pub(crate) fn finish(self) {
        let lacking =
            (self.attributes.iter()).filter(|(_, it)| it.has_met_kind && !it.has_met_attribute);
        let lacking = Vec::from_iter(lacking.map(|((kind, name), _)| format!("{kind} {name:?}")));
        if !lacking.is_empty() {
            warn(format_args!(
                "no context has {}, which the flags read",
                lacking.join(" or ")
            ));
        }
    }

    fn warn_once(&mut self, warning: String, prefix: impl Display) {
        if !self.warned.contains(&warning) {
            warn(format_args!("{prefix}{warning}"));
            self.warned.insert(warning);
        }
    }
}

/// The segments of a clause, or the flag of a prerequisite.
fn references(part: &Value) -> impl Iterator<Item = (ItemKind, &str)> {
    let segments = part["values"]
        .as_array()
        .filter(|_| part["op"] == "segmentMatch");
    let segments = segments.into_iter().flatten().filter_map(Value::as_str);
    let flag = part["key"].as_str().map(|key| (ItemKind::Flag, key));
    segments.map(|key| (ItemKind::Segment, key)).chain(flag)
}

/// Visits a big segment's settings, and each target, prerequisite, rule, clause and rollout.
fn visit_parts(item: RawItem<'_>, visit: &mut dyn FnMut(&Value)) {
    let members = RawMembers::of(item.json());
    if members.value("unbounded") == true {
        let kind = members.value("unboundedContextKind");
        visit(&serde_json::json!({"unbounded": true, "unboundedContextKind": kind}));
    }
    for name in PARTS {
        descend(&members.value(name), visit);
    }
}

fn descend(part: &Value, visit: &mut dyn FnMut(&Value)) {
    match part {
        Value::Array(list) => list.iter().for_each(|it| descend(it, visit)),
        Value::Object(_) => {
            visit(part);
            descend(&part["clauses"], visit);
            descend(&part["rollout"], visit);
        }
        _ => {}
    }
}
