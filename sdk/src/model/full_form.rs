//! The form in which LaunchDarkly's service sends an item.
//!
//! Most SDKs refuse a whole transfer for one member that is missing, null or `1.0` in place of `1`,
//! and some look for users' keys only where the service puts them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::date::Date;
use super::pattern::portable_pattern;
use super::wire::{Int, WireFlag, WireSegment};
use super::{ItemKind, ItemText, Mark, read_item, read_roughly};
use crate::context;

/// It takes the place of a kind that no context can have.
const UNUSED_KIND: &str = "flagkeel-nobody";

/// What a member holds. Each is given its empty value if it is missing, unless it is `Optional`.
#[derive(Clone, Copy)]
enum Member {
    Bool,
    Text,
    Integer,
    /// An integer, or null if it is missing.
    IntegerOrNull,
    /// An integer from 0 to this.
    UpTo(u64),
    Values,
    Kind,
    /// Any but `experiment` is a plain rollout.
    RolloutKind,
    Object(Shape),
    List(Shape),
    /// Left out if it is null or empty text.
    Optional(&'static Member),
}

use Member::{
    Bool, Integer, IntegerOrNull, Kind, List, Object, Optional, RolloutKind, Text, UpTo, Values,
};

type Shape = &'static [(&'static str, Member)];

const FLAG: Shape = &[
    ("on", Bool),
    ("salt", Text),
    ("deleted", Bool),
    ("offVariation", IntegerOrNull),
    ("prerequisites", List(PREREQUISITE)),
    ("targets", List(TARGET)),
    ("contextTargets", List(TARGET)),
    ("rules", List(RULE)),
    ("fallthrough", Object(FALLTHROUGH)),
    ("clientSide", Bool),
    ("clientSideAvailability", Optional(&Object(AVAILABILITY))),
    ("trackEvents", Bool),
    ("trackEventsFallthrough", Bool),
    ("debugEventsUntilDate", Optional(&UpTo(u64::MAX))),
    ("excludeFromSummaries", Optional(&Bool)),
    ("samplingRatio", Optional(&UpTo(u32::MAX as u64))),
    ("migration", Optional(&Object(MIGRATION))),
];
const PREREQUISITE: Shape = &[("key", Text), ("variation", Integer)];
const TARGET: Shape = &[
    ("contextKind", Optional(&Kind)),
    ("values", Values),
    ("variation", Integer),
];
const RULE: Shape = &[
    ("id", Text),
    ("clauses", List(CLAUSE)),
    ("trackEvents", Bool),
    ("variation", Optional(&Integer)),
    ("rollout", Optional(&Object(ROLLOUT))),
];
const FALLTHROUGH: Shape = &[
    ("variation", Optional(&Integer)),
    ("rollout", Optional(&Object(ROLLOUT))),
];
const ROLLOUT: Shape = &[
    ("kind", Optional(&RolloutKind)),
    ("contextKind", Optional(&Kind)),
    ("bucketBy", Optional(&Text)),
    ("seed", Optional(&Integer)),
    ("variations", List(SHARE)),
];
const SHARE: Shape = &[
    ("variation", Integer),
    ("weight", Integer),
    ("untracked", Optional(&Bool)),
];
const CLAUSE: Shape = &[
    ("contextKind", Optional(&Kind)),
    ("attribute", Text),
    ("op", Text),
    ("values", Values),
    ("negate", Bool),
];
const AVAILABILITY: Shape = &[("usingEnvironmentId", Bool), ("usingMobileKey", Bool)];
const MIGRATION: Shape = &[("checkRatio", Optional(&UpTo(u32::MAX as u64)))];

const SEGMENT: Shape = &[
    ("salt", Text),
    ("deleted", Bool),
    ("included", Values),
    ("excluded", Values),
    ("includedContexts", List(KEY_LIST)),
    ("excludedContexts", List(KEY_LIST)),
    ("rules", List(SEGMENT_RULE)),
    ("unbounded", Optional(&Bool)),
    ("unboundedContextKind", Optional(&Kind)),
    ("generation", IntegerOrNull),
];
const KEY_LIST: Shape = &[("contextKind", Optional(&Kind)), ("values", Values)];
const SEGMENT_RULE: Shape = &[
    ("id", Text),
    ("clauses", List(CLAUSE)),
    ("weight", Optional(&Integer)),
    ("bucketBy", Optional(&Text)),
    ("rolloutContextKind", Optional(&Kind)),
];

impl<'a> ItemText<'a> {
    /// Its own text if that lacks nothing, and a stand-in if it cannot be decoded.
    pub(crate) fn full_form(self) -> Cow<'a, str> {
        // What flagkeel has made is complete, and its mark must stay in front.
        if Mark::of(self.json).is_some() {
            return self.json.into();
        }
        match self.completed() {
            Ok(completed) => completed.map_or(self.json.into(), Cow::Owned),
            Err(why) => self.stand_in(&why.to_string()).into(),
        }
    }

    fn completed(self) -> serde_json::Result<Option<String>> {
        let (json, mut spare) = (self.json, String::new());
        let variations = match self.kind {
            ItemKind::Flag => read_item::<WireFlag>(json, &mut spare)?.variations,
            ItemKind::Segment => read_item::<WireSegment>(json, &mut spare).map(|_| None)?,
        };
        let given = read_item(json, &mut String::new()).or_else(|_| read_roughly(json))?;
        let given: Map<_, _> = serde_json::from_value(given)?;
        let mut item = Value::Object(given.clone());
        if item["key"].is_null() {
            item["key"] = self.key.into();
        }
        item["version"] = self.version.into();
        complete(self.kind, &mut item);
        if item.as_object() == Some(&given) {
            return Ok(None);
        }
        write(&item, &variations.unwrap_or_default()).map(Some)
    }
}

/// Variations keep their text, since a `Value` would round some numbers.
fn write(item: &Value, variations: &[&RawValue]) -> serde_json::Result<String> {
    let members = item.as_object().into_iter().flatten();
    // An earlier mark would no longer be true.
    let members =
        members.filter(|(name, _)| !matches!(name.as_str(), "flagkeel" | "flagkeelOffset"));
    let members = members.map(|(name, value)| {
        let text = match name.as_str() {
            "variations" => serde_json::value::to_raw_value(variations),
            _ => serde_json::value::to_raw_value(value),
        };
        Ok((name, text?))
    });
    serde_json::to_string(&members.collect::<serde_json::Result<BTreeMap<_, _>>>()?)
}

pub(super) fn complete(kind: ItemKind, item: &mut Value) {
    match kind {
        ItemKind::Flag => complete_flag(item),
        ItemKind::Segment => complete_segment(item),
    }
    for rule in list_mut(&mut item["rules"]) {
        let clauses = list_mut(&mut rule["clauses"]);
        clauses.iter_mut().for_each(rewrite_operands);
    }
}

/// Other SDKs leave patterns and times to their languages, which read less than flagkeel does.
fn rewrite_operands(clause: &mut Value) {
    let rewrite: fn(&str) -> Option<Value> = match clause["op"].as_str() {
        Some("matches") => |text| portable_pattern(text).map(Value::from),
        Some("before" | "after") => |text| {
            Date::parse(text)
                .map(Date::to_json)
                .filter(Value::is_string)
        },
        _ => return,
    };
    for value in list_mut(&mut clause["values"]) {
        if let Some(rewritten) = value.as_str().and_then(rewrite) {
            *value = rewritten;
        }
    }
}

fn complete_flag(flag: &mut Value) {
    fill(&mut flag["variations"], Values);
    fill(flag, Object(FLAG));
    if list(&flag["targets"]).iter().any(|it| !is_of_users(it))
        || list(&flag["contextTargets"]).iter().any(names_users)
    {
        move_targets(flag);
        fill(flag, Object(FLAG));
    }
    drop_unreached_targets(flag);
    drop_empty_first_shares(&mut flag["fallthrough"]);
    list_mut(&mut flag["rules"])
        .iter_mut()
        .for_each(drop_empty_first_shares);
}

/// An entry of `contextTargets` stands for the first target with its variation. Rust's SDK tries all.
fn drop_unreached_targets(flag: &mut Value) {
    if !list(&flag["contextTargets"]).is_empty()
        && let Value::Array(targets) = &mut flag["targets"]
    {
        let mut seen = BTreeSet::new();
        targets.retain(|it| seen.insert(it["variation"].as_i64()));
    }
}

/// Python gives the first share to a context that lacks the rollout's kind, even at a weight of 0.
fn drop_empty_first_shares(choice: &mut Value) {
    if let Some(Value::Array(shares)) = choice.pointer_mut("/rollout/variations") {
        let empty = shares.iter().position(|share| share["weight"] != 0);
        shares.drain(..empty.unwrap_or(0));
    }
}

/// Users' keys go in `targets`, and an entry with no keys holds their place in `contextTargets`.
fn move_targets(flag: &mut Value) {
    let mut ordered = targets_in_order(flag).into_iter().peekable();
    let (mut users, mut contexts) = (Vec::<Value>::new(), Vec::new());
    // Such an entry finds its keys by the variation, so each variation can have only one.
    while let Some(target) = ordered.next_if(|target| {
        !is_of_users(target)
            || users
                .iter()
                .all(|it| it["variation"] != target["variation"])
    }) {
        if is_of_users(&target) {
            contexts.push(json!({"contextKind": "user", "variation": target["variation"]}));
            users.push(target);
        } else {
            contexts.push(target);
        }
    }
    let as_rule = |target: Value| {
        let (kind, keys) = (&target["contextKind"], &target["values"]);
        let clause = json!({"contextKind": kind, "attribute": "key", "op": "in", "values": keys});
        json!({"variation": target["variation"], "clauses": [clause]})
    };
    let rules = list(&flag["rules"]).iter().cloned();
    flag["rules"] = ordered.map(as_rule).chain(rules).collect();
    (flag["targets"], flag["contextTargets"]) = (users.into(), contexts.into());
}

/// As the evaluator tries them.
fn targets_in_order(flag: &Value) -> Vec<Value> {
    let (targets, contexts) = (list(&flag["targets"]), list(&flag["contextTargets"]));
    let with_keys = |entry: &'_ Value| match is_of_users(entry) && !names_users(entry) {
        true => (targets
            .iter()
            .find(|it| it["variation"] == entry["variation"]))
        .cloned(),
        false => Some(entry.clone()),
    };
    match contexts {
        [] => targets.to_vec(),
        _ => contexts.iter().filter_map(with_keys).collect(),
    }
}

fn complete_segment(segment: &mut Value) {
    fill(segment, Object(SEGMENT));
    for (users, contexts) in [
        ("included", "includedContexts"),
        ("excluded", "excludedContexts"),
    ] {
        let lists = list(&segment[contexts]).iter().cloned();
        let (of_users, of_others): (Vec<_>, Vec<_>) = lists.partition(is_of_users);
        let moved = of_users.iter().flat_map(|it| list(&it["values"]));
        segment[users] = list(&segment[users]).iter().chain(moved).cloned().collect();
        segment[contexts] = of_others.into();
    }
    list_mut(&mut segment["rules"])
        .iter_mut()
        .for_each(require_weighted_kind);
}

/// A rule with a weight takes no context that lacks the kind it divides. Python, Node and Rust
/// would take them all, so a clause says so.
fn require_weighted_kind(rule: &mut Value) {
    let kind = rule["rolloutContextKind"].as_str().unwrap_or("user");
    let clause = json!({"attribute": "kind", "op": "in", "values": [kind], "negate": false});
    if rule["weight"].is_number()
        && let Value::Array(clauses) = &mut rule["clauses"]
        && !clauses.contains(&clause)
    {
        clauses.push(clause);
    }
}

fn fill(value: &mut Value, member: Member) {
    match (member, &mut *value) {
        (Optional(member), _) => fill(value, *member),
        (Object(shape), Value::Object(members)) => fill_members(members, shape),
        (List(shape), Value::Array(list)) => list.iter_mut().for_each(|it| fill(it, Object(shape))),
        (Integer | IntegerOrNull, Value::Number(number)) => {
            *value = Int::try_from(number.clone()).unwrap_or_default().0.into();
        }
        (UpTo(most), Value::Number(number)) => {
            let number = Int::try_from(number.clone()).unwrap_or_default();
            *value = number.unsigned().min(most).into();
        }
        (Kind, Value::String(kind)) if context::Kind::new(kind).is_valid() => {}
        (Kind, _) => *value = UNUSED_KIND.into(),
        (Bool, Value::Bool(_)) | (Text, Value::String(_)) | (Values, Value::Array(_)) => {}
        (RolloutKind, kind) if *kind == "experiment" => {}
        (RolloutKind, _) => *value = "rollout".into(),
        (Bool, _) => *value = false.into(),
        (Text, _) => *value = "".into(),
        (Integer | UpTo(_), _) => *value = 0.into(),
        (IntegerOrNull, _) => *value = Value::Null,
        (Values | List(_), _) => *value = json!([]),
        (Object(_), _) => {
            *value = json!({});
            fill(value, member);
        }
    }
}

fn fill_members(members: &mut Map<String, Value>, shape: Shape) {
    for &(name, member) in shape {
        let value = members.entry(name).or_insert(Value::Null);
        match member {
            Optional(_) if value.is_null() || *value == "" => drop(members.remove(name)),
            _ => fill(value, member),
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn list_mut(value: &mut Value) -> &mut [Value] {
    value.as_array_mut().map_or(&mut [], Vec::as_mut_slice)
}

fn is_of_users(keys: &Value) -> bool {
    keys["contextKind"].is_null() || keys["contextKind"] == "user"
}

fn names_users(keys: &Value) -> bool {
    is_of_users(keys) && !list(&keys["values"]).is_empty()
}
