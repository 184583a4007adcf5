//! A flag or segment, read from its full form.
//!
//! Each member that is understood is taken out of the JSON. Whatever is left is compared as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use flagkeel::sources::ItemKind;
use flagkeel::{AttributeRef, RawItem};
use serde::Serialize;
use serde_json::Value;

use super::members::{self, canonical};

/// A segment is read as a flag with these two variations.
pub(super) const IN: i64 = 0;
const OUT: i64 = 1;

#[derive(Default, PartialEq)]
pub(super) struct Definition {
    pub(super) is_on: bool,
    /// Each as canonical JSON.
    pub(super) variations: Vec<String>,
    pub(super) off_variation: Option<i64>,
    pub(super) prerequisites: Vec<(String, i64)>,
    /// In the order in which they are tried.
    pub(super) targets: Vec<Target>,
    pub(super) rules: Vec<Rule>,
    pub(super) fallthrough: Choice,
    /// The flags and segments that an evaluation may visit, in its order.
    pub(super) references: Vec<(ItemKind, String)>,
    /// Whether it has a fault that ends any evaluation that reaches it.
    pub(super) is_faulty: bool,
    /// Whether its JSON is beyond a `Value`, so that nothing is known of it.
    pub(super) is_unreadable: bool,
    pub(super) for_browsers: bool,
    pub(super) for_phones: bool,
    /// The settings of analytics events, by their paths.
    pub(super) events: BTreeMap<String, String>,
    /// All other members, which may have a say in values.
    pub(super) others: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Target {
    pub(super) kind: String,
    pub(super) keys: Vec<String>,
    pub(super) variation: i64,
}

#[derive(PartialEq)]
pub(super) struct Rule {
    pub(super) clauses: Vec<Clause>,
    pub(super) choice: Choice,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Clause {
    /// `None` for a clause on segments.
    pub(super) attribute: Option<Attribute>,
    pub(super) operator: String,
    pub(super) negate: bool,
    /// Each as canonical JSON.
    pub(super) values: BTreeSet<String>,
    pub(super) segments: BTreeSet<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Attribute {
    /// It is empty for the attribute `kind`, which is read from every kind.
    #[serde(rename = "contextKind")]
    pub(super) kind: String,
    #[serde(rename = "attribute")]
    pub(super) reference: String,
}

#[derive(Default, PartialEq)]
pub(super) enum Choice {
    #[default]
    Malformed,
    Fixed(i64),
    /// Variations with their weights.
    Rollout(Bucketing, Vec<(i64, i64)>),
}

/// What is hashed to place a context.
#[derive(PartialEq)]
pub(super) struct Bucketing {
    pub(super) by: Attribute,
    pub(super) seed: Option<i64>,
    /// The item's key and salt, unless a seed takes their place.
    pub(super) salt: Option<(String, String)>,
}

impl Definition {
    pub(super) fn of(item: RawItem<'_>) -> Self {
        let Some(mut json) = members::full_form(item) else {
            return Self {
                is_faulty: true,
                is_unreadable: true,
                ..Self::default()
            };
        };
        let salt = (text(&mut json, "key"), text(&mut json, "salt"));
        let mut definition = Self {
            is_faulty: json["flagkeel"] == "stand-in",
            ..Self::default()
        };
        match item.kind() {
            ItemKind::Flag => definition.read_flag(&mut json, &salt),
            ItemKind::Segment => definition.read_segment(&mut json, &salt),
            _ => {}
        }
        (definition.events, definition.others) = members::left_in(json);
        definition
    }

    fn read_flag(&mut self, flag: &mut Value, salt: &(String, String)) {
        self.is_on = take(flag, "on") == true;
        self.variations = list(flag, "variations").map(canonical).collect();
        self.off_variation = take(flag, "offVariation").as_i64();
        for needed in parts(flag, "prerequisites") {
            let key = text(needed, "key");
            self.references.push((ItemKind::Flag, key.clone()));
            self.prerequisites.push((key, number(needed, "variation")));
        }
        self.targets = flag_targets(flag);
        let is_stand_in = self.is_faulty;
        for rule in parts(flag, "rules") {
            let (clauses, choice) = (self.clauses(rule), choice(rule, salt));
            self.rules.push(Rule { clauses, choice });
        }
        self.fallthrough = choice(&mut flag["fallthrough"], salt);
        if !self.is_on {
            self.references.clear();
            self.is_faulty = is_stand_in;
        }
        self.for_browsers = take(flag, "clientSide") == true;
        // Only a service's flag can lack this member, and phones then see it.
        self.for_phones = true;
        if let Some(availability) = flag.get_mut("clientSideAvailability") {
            self.for_browsers = take(availability, "usingEnvironmentId") == true;
            self.for_phones = take(availability, "usingMobileKey") == true;
        }
    }

    fn read_segment(&mut self, segment: &mut Value, salt: &(String, String)) {
        (self.is_on, self.fallthrough) = (true, Choice::Fixed(OUT));
        for (users, others, variation) in [
            ("included", "includedContexts", IN),
            ("excluded", "excludedContexts", OUT),
        ] {
            let (kind, keys) = ("user".into(), texts(segment, users));
            self.targets.push(Target {
                kind,
                keys,
                variation,
            });
            let others = parts(segment, others).map(target);
            (self.targets).extend(others.map(|it| Target { variation, ..it }));
        }
        // A big segment's members are in a store, under its key and `generation`.
        let kind = kind(&text(segment, "unboundedContextKind"));
        if segment["unbounded"] == true {
            self.targets.clear();
            (segment["key"], segment["unboundedContextKind"]) =
                (salt.0.clone().into(), kind.into());
        } else {
            take(segment, "unbounded");
            take(segment, "generation");
        }
        for rule in parts(segment, "rules") {
            let clauses = self.clauses(rule);
            let by = bucket_by(&text(rule, "rolloutContextKind"), &text(rule, "bucketBy"));
            let choice = match (take(rule, "weight").as_i64(), by) {
                (None, _) => Choice::Fixed(IN),
                (Some(weight), Some(by)) => {
                    let (seed, salt) = (None, Some(salt.clone()));
                    Choice::Rollout(Bucketing { by, seed, salt }, vec![(IN, weight), (OUT, 0)])
                }
                (Some(_), None) => Choice::Malformed,
            };
            self.is_faulty |= choice == Choice::Malformed;
            self.rules.push(Rule { clauses, choice });
        }
    }

    fn clauses(&mut self, rule: &mut Value) -> Vec<Clause> {
        take(rule, "id");
        parts(rule, "clauses").map(|it| self.clause(it)).collect()
    }

    fn clause(&mut self, json: &mut Value) -> Clause {
        let (kind, name) = (text(json, "contextKind"), text(json, "attribute"));
        let mut clause = Clause {
            attribute: None,
            operator: text(json, "op"),
            negate: take(json, "negate") == true,
            values: BTreeSet::new(),
            segments: BTreeSet::new(),
        };
        if clause.operator == "segmentMatch" {
            let keys = texts(json, "values");
            (self.references).extend(keys.iter().map(|key| (ItemKind::Segment, key.clone())));
            clause.segments = keys.into_iter().collect();
            return clause;
        }
        clause.values = list(json, "values").map(canonical).collect();
        clause.attribute = match &*name {
            "kind" => Some(Attribute {
                kind: String::new(),
                reference: name,
            }),
            _ => attribute(&kind, &name),
        };
        self.is_faulty |= clause.attribute.is_none();
        clause
    }
}

/// Beside `contextTargets`, one of `targets` is tried only in the place of an entry with no keys.
fn flag_targets(flag: &mut Value) -> Vec<Target> {
    let users = Vec::from_iter(parts(flag, "targets").map(target));
    let contexts = Vec::from_iter(parts(flag, "contextTargets").map(target));
    if contexts.is_empty() {
        return users;
    }
    let with_keys = |entry: Target| match entry.kind == "user" && entry.keys.is_empty() {
        true => (users.iter().find(|it| it.variation == entry.variation)).cloned(),
        false => Some(entry),
    };
    contexts.into_iter().filter_map(with_keys).collect()
}

fn target(json: &mut Value) -> Target {
    Target {
        kind: kind(&text(json, "contextKind")),
        keys: texts(json, "values"),
        variation: number(json, "variation"),
    }
}

fn choice(json: &mut Value, salt: &(String, String)) -> Choice {
    if let Some(variation) = take(json, "variation").as_i64() {
        take(json, "rollout");
        return Choice::Fixed(variation);
    }
    let Some(rollout) = json.get_mut("rollout") else {
        return Choice::Malformed;
    };
    let (kind, mut name) = (text(rollout, "contextKind"), text(rollout, "bucketBy"));
    if rollout["kind"] == "experiment" {
        name.clear();
    }
    let seed = take(rollout, "seed").as_i64();
    let salt = seed.is_none().then(|| salt.clone());
    let share = |it: &mut Value| (number(it, "variation"), number(it, "weight"));
    let shares = Vec::from_iter(parts(rollout, "variations").map(share));
    match bucket_by(&kind, &name) {
        Some(by) if !shares.is_empty() => Choice::Rollout(Bucketing { by, seed, salt }, shares),
        _ => Choice::Malformed,
    }
}

fn bucket_by(kind: &str, name: &str) -> Option<Attribute> {
    attribute(kind, if name.is_empty() { "key" } else { name })
}

/// `None` if it is invalid. Without a kind it is a plain name, and never a path.
fn attribute(given_kind: &str, name: &str) -> Option<Attribute> {
    let reference = match given_kind {
        "" => AttributeRef::literal(name),
        _ => AttributeRef::new(name),
    };
    let text = reference.as_str();
    let plain = text.strip_prefix('/').filter(|it| !it.contains(['/', '~']));
    reference.is_valid().then(|| Attribute {
        kind: kind(given_kind),
        reference: plain.unwrap_or(text).into(),
    })
}

fn kind(given: &str) -> String {
    if given.is_empty() { "user" } else { given }.into()
}

fn take(json: &mut Value, name: &str) -> Value {
    json.get_mut(name).map(mem::take).unwrap_or_default()
}

fn number(json: &mut Value, name: &str) -> i64 {
    take(json, name).as_i64().unwrap_or_default()
}

fn text(json: &mut Value, name: &str) -> String {
    into_text(take(json, name)).unwrap_or_default()
}

fn texts(json: &mut Value, name: &str) -> Vec<String> {
    list(json, name).filter_map(into_text).collect()
}

fn into_text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        _ => None,
    }
}

fn list(json: &mut Value, name: &str) -> impl Iterator<Item = Value> + use<> {
    match take(json, name) {
        Value::Array(list) => list.into_iter(),
        _ => Vec::new().into_iter(),
    }
}

/// The entries of a list, which stay in place with whatever is not taken out of them.
fn parts<'a>(json: &'a mut Value, name: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    let list = json.get_mut(name).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}
