//! The form in which LaunchDarkly's service sends an item.
//!
//! Most SDKs refuse a whole transfer for one member that is missing, null or `1.0` in place of `1`,
//! and some look for users' keys only where the service puts them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::wire::{Int, WireFlag, WireSegment};
use super::{ItemKind, ItemText, Mark, read_item, read_roughly, stand_in};

/// What a member holds. Each is given its empty value if it is missing, unless it is `Optional`.
#[derive(Clone, Copy)]
enum Member {
    Bool,
    Text,
    Integer,
    /// An integer, or null if it is missing.
    IntegerOrNull,
    Values,
    /// Any but `experiment` is a plain rollout.
    RolloutKind,
    Object(Shape),
    List(Shape),
    /// Left out if it is null or empty text.
    Optional(&'static Member),
}

use Member::{Bool, Integer, IntegerOrNull, List, Object, Optional, RolloutKind, Text, Values};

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
    ("debugEventsUntilDate", IntegerOrNull),
    ("excludeFromSummaries", Optional(&Bool)),
    ("samplingRatio", Optional(&Integer)),
    ("migration", Optional(&Object(MIGRATION))),
];
const PREREQUISITE: Shape = &[("key", Text), ("variation", Integer)];
const TARGET: Shape = &[
    ("contextKind", Optional(&Text)),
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
    ("contextKind", Optional(&Text)),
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
    ("contextKind", Optional(&Text)),
    ("attribute", Text),
    ("op", Text),
    ("values", Values),
    ("negate", Bool),
];
const AVAILABILITY: Shape = &[("usingEnvironmentId", Bool), ("usingMobileKey", Bool)];
const MIGRATION: Shape = &[("checkRatio", Optional(&Integer))];

const SEGMENT: Shape = &[
    ("salt", Text),
    ("deleted", Bool),
    ("included", Values),
    ("excluded", Values),
    ("includedContexts", List(KEY_LIST)),
    ("excludedContexts", List(KEY_LIST)),
    ("rules", List(SEGMENT_RULE)),
    ("unbounded", Optional(&Bool)),
    ("unboundedContextKind", Optional(&Text)),
    ("generation", IntegerOrNull),
];
const KEY_LIST: Shape = &[("contextKind", Optional(&Text)), ("values", Values)];
const SEGMENT_RULE: Shape = &[
    ("id", Text),
    ("clauses", List(CLAUSE)),
    ("weight", Optional(&Integer)),
    ("bucketBy", Optional(&Text)),
    ("rolloutContextKind", Optional(&Text)),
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
            Err(why) => stand_in(self.kind, self.key, self.version, &why.to_string()).into(),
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
    let members = item.as_object().into_iter().flatten().map(|(name, value)| {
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
}

fn complete_flag(flag: &mut Value) {
    fill(&mut flag["variations"], Values);
    // A flag that is off never reaches its fallthrough.
    if flag["fallthrough"].is_null() && flag["on"] != true {
        flag["fallthrough"] = json!({"variation": 0});
    }
    fill(flag, Object(FLAG));
    if list(&flag["targets"]).iter().any(|it| !is_of_users(it))
        || list(&flag["contextTargets"]).iter().any(names_users)
    {
        move_targets(flag);
        fill(flag, Object(FLAG));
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
}

fn fill(value: &mut Value, member: Member) {
    match (member, &mut *value) {
        (Optional(member), _) => fill(value, *member),
        (Object(shape), Value::Object(members)) => fill_members(members, shape),
        (List(shape), Value::Array(list)) => list.iter_mut().for_each(|it| fill(it, Object(shape))),
        (Integer | IntegerOrNull, Value::Number(number)) => {
            *value = Int::try_from(number.clone()).unwrap_or_default().0.into();
        }
        (Bool, Value::Bool(_)) | (Text, Value::String(_)) | (Values, Value::Array(_)) => {}
        (RolloutKind, kind) if *kind == "experiment" => {}
        (RolloutKind, _) => *value = "rollout".into(),
        (Bool, _) => *value = false.into(),
        (Text, _) => *value = "".into(),
        (Integer, _) => *value = 0.into(),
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

fn is_of_users(keys: &Value) -> bool {
    keys["contextKind"].is_null() || keys["contextKind"] == "user"
}

fn names_users(keys: &Value) -> bool {
    is_of_users(keys) && !list(&keys["values"]).is_empty()
}
