//! What flags read from a context, and warnings of contexts that seem not to fit.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use flagkeel::sources::ItemKind;
use flagkeel::{Context, FlagSet, RawItem};
use serde_json::Value;

use crate::comparisons::Comparisons;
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
        context.kinds().filter_map(|kind| {
            let is_near = |it: &&String| *it != kind && it.eq_ignore_ascii_case(kind);
            let used = self.0.iter().find(is_near)?;
            Some(format!(
                "the context's kind is {kind:?}, but the flags use {used:?}, and letter case counts"
            ))
        })
    }
}

/// Warns of each kind of mistake once, at its first line. It is cheap enough for every context.
pub(crate) struct ContextNeeds {
    kinds: Kinds,
    /// By kind, name and the JSON pointer into the attribute.
    attributes: BTreeMap<(String, String, String), Need>,
    warned: BTreeSet<String>,
}

#[derive(Default)]
struct Need {
    comparisons: Comparisons,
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
        let Some(name) = attribute(part) else {
            return;
        };
        let need = self.attributes.entry(name).or_default();
        if let (Some(operator), Some(values)) = (part["op"].as_str(), part["values"].as_array()) {
            need.comparisons.add(operator, values);
        }
    }

    pub(crate) fn check(&mut self, context: &Context, place: &dyn Display) {
        for warning in Vec::from_iter(self.kinds.warnings(context)) {
            self.warn_once(warning, format_args!("{place}: "));
        }
        for ((kind, name, pointer), need) in &mut self.attributes {
            need.has_met_kind = need.has_met_kind || context.key(kind).is_some();
            let value = context
                .attribute(kind, name)
                .and_then(|it| it.pointer(pointer));
            let Some(value) = value.filter(|_| !need.has_warned) else {
                continue;
            };
            need.has_met_attribute = true;
            if let Some(problem) = need.comparisons.problem(value) {
                let name = format!("{name}{pointer}");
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
        let lacking =
            Vec::from_iter(lacking.map(|((kind, name, pointer), _)| {
                format!("{kind} {:?}", format!("{name}{pointer}"))
            }));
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

/// The kind, the name and the rest of the path of what a clause or rollout reads, unless every
/// context of that kind has it.
fn attribute(part: &Value) -> Option<(String, String, String)> {
    let text = part["attribute"].as_str().or(part["bucketBy"].as_str())?;
    let kind = KIND_MEMBERS.iter().find_map(|name| part[name].as_str());
    let kind = kind.filter(|it| !it.is_empty());
    let (name, pointer) = match kind.and(text.strip_prefix('/')) {
        Some(path) => {
            let (name, pointer) = path.split_at(path.find('/').unwrap_or(path.len()));
            (name.replace("~1", "/").replace("~0", "~"), pointer)
        }
        None => (text.into(), ""),
    };
    let is_custom =
        !["", "kind", "key", "anonymous"].contains(&&*name) && part["op"] != "segmentMatch";
    is_custom.then(|| (kind.unwrap_or("user").into(), name, pointer.into()))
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
