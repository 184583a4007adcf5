//! An override, as a flag or segment that any SDK evaluates as the relay's own client does.

use std::collections::BTreeMap;
use std::ptr;

use flagkeel::sources::ItemKind;
use flagkeel::{Client, FlagSet, RawItem};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::raw_members::{RawMembers, readable};
use crate::same_json::is_same;

/// Where a flag names its own variations.
const CHOICES: [&str; 5] = [
    "offVariation",
    "fallthrough",
    "rules",
    "targets",
    "contextTargets",
];

/// Beside its variations, the members of an override that depend on the flags beneath it.
const FITTED: [&str; 3] = ["clientSide", "clientSideAvailability", "prerequisites"];

/// A position that stays out of range, however many values are added.
const NO_POSITION: i32 = i32::MAX;

/// Where a prerequisite keeps a position that is out of range, for callers with newer flags.
const ASKED_VARIATION: &str = "flagkeelVariation";

/// Each override's definition, by kind and key.
#[derive(Default, PartialEq)]
pub(super) struct Overrides(BTreeMap<ItemKind, BTreeMap<String, Value>>);

impl Overrides {
    pub(super) fn of(client: &Client) -> Self {
        Self(BTreeMap::from([
            (ItemKind::Flag, client.override_definitions()),
            (ItemKind::Segment, client.segment_override_definitions()),
        ]))
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = (ItemKind, &str)> {
        let kinds = self.0.iter();
        kinds.flat_map(|(kind, items)| items.keys().map(|key| (*kind, key.as_str())))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ids().next().is_none()
    }

    /// The overrides that may go out differently in `next`, though no item beneath them has changed.
    pub(super) fn suspects<'a>(
        &'a self,
        next: &'a Self,
    ) -> impl Iterator<Item = (ItemKind, &'a str)> {
        self.ids().chain(next.ids()).filter(move |&(kind, key)| {
            let definition = self.get(kind, key);
            (!ptr::eq(self, next) && definition != next.get(kind, key))
                || definition.is_some_and(|it| it["prerequisites"].get(0).is_some())
        })
    }

    fn get(&self, kind: ItemKind, key: &str) -> Option<&Value> {
        self.0.get(&kind)?.get(key)
    }

    /// What takes the place of this item of `flags`, if it is overridden.
    pub(super) fn stand_in(&self, kind: ItemKind, key: &str, flags: &FlagSet) -> Option<String> {
        let definition = match self.get(kind, key)? {
            // Like missing ones, an empty flag gives the default and an empty segment has nobody.
            deleted if deleted["deleted"] == true => &json!({}),
            definition => definition,
        };
        Some(match kind {
            ItemKind::Flag => flag_stand_in(definition, key, flags),
            _ => definition.to_string(),
        })
    }
}

#[derive(Serialize)]
struct StandIn<'a> {
    #[serde(flatten)]
    rest: Value,
    variations: Vec<StandInVariation<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum StandInVariation<'a> {
    Original(&'a RawValue),
    Added(Value),
}

/// Other flags name this one's variations by their positions in the original, so those are kept.
fn flag_stand_in(definition: &Value, key: &str, flags: &FlagSet) -> String {
    let real = real_flag(flags, key);
    let original = RawMembers::of(real.as_deref());
    let mut flag = Value::Object(definition.as_object().cloned().unwrap_or_default());
    // As a prerequisite an override counts by its value, whereas a flag that is off never does.
    if flag["on"] != true && flag["offVariation"].is_number() {
        let fallthrough = json!({"variation": flag["offVariation"]});
        flag = json!({"on": true, "variations": flag["variations"], "fallthrough": fallthrough});
    }

    let texts = original.list("variations");
    let values = Vec::from_iter(texts.iter().map(|text| readable(text)));
    // A value that cannot be read could spoil the override, and only its position is needed.
    let kept = |(text, value): (_, &Option<_>)| match value {
        Some(_) => StandInVariation::Original(text),
        None => StandInVariation::Added(Value::Null),
    };
    let mut variations = Vec::from_iter(texts.into_iter().zip(&values).map(kept));
    let place = |value| {
        let is_known = |known: &Option<Value>| known.as_ref().is_some_and(|it| is_same(it, &value));
        values.iter().position(is_known).unwrap_or_else(|| {
            variations.push(StandInVariation::Added(value));
            variations.len() - 1
        })
    };
    let own = match flag
        .as_object_mut()
        .and_then(|flag| flag.remove("variations"))
    {
        Some(Value::Array(own)) => own,
        _ => Vec::new(),
    };
    let places = Vec::from_iter(own.into_iter().map(place));
    for name in CHOICES {
        if let Some(choice) = flag.get_mut(name) {
            renumber(name, choice, &places);
        }
    }
    if let Some(Value::Array(prerequisites)) = flag.get_mut("prerequisites") {
        let prerequisites = prerequisites.iter_mut().filter_map(Value::as_object_mut);
        prerequisites.for_each(|prerequisite| fit_prerequisite(prerequisite, flags));
    }
    // An override is as visible as the flag beneath it, and hidden if there is none.
    flag["clientSide"] = original.value("clientSide");
    flag["clientSideAvailability"] = match real {
        Some(_) => original.value("clientSideAvailability"),
        None => json!({}),
    };
    // Some SDKs store an item without its mark. Another salt still shows that the version is not the
    // service's, but it would move a rollout's contexts.
    if !flag.to_string().contains("rollout") {
        flag["salt"] = "flagkeel-override".into();
    }
    // The service would count these reads under a version that never gave such a value.
    flag["excludeFromSummaries"] = true.into();
    serde_json::to_string(&StandIn {
        rest: flag,
        variations,
    })
    .expect("a flag is plain JSON")
}

/// Upstream's override made again, if it was made for flags with other variations or visibility.
/// That happens while this relay has newer flags than upstream.
pub(super) fn refitted_stand_in(json: &str, key: &str, flags: &FlagSet) -> Option<String> {
    let definition = json.parse::<Value>().ok()?;
    let remade = flag_stand_in(&definition, key, flags);
    let remade = RawItem::parse(ItemKind::Flag, key, &remade)?.full_json()?;
    let (members, real) = (RawMembers::of(Some(&remade)), real_flag(flags, key));
    let has_same_members = FITTED.iter().all(|it| members.value(it) == definition[it]);
    let is_in_place = |(position, value): (usize, Option<Value>)| {
        let held = definition["variations"].get(position);
        held.is_some_and(|held| value.is_none_or(|value| is_same(held, &value)))
    };
    let values = RawMembers::of(real.as_deref()).list("variations");
    let fits = has_same_members
        && values
            .into_iter()
            .map(readable)
            .enumerate()
            .all(is_in_place);
    (!fits).then(|| remade.to_string())
}

/// The flag beneath any override of a relay upstream, in the full form. If that is a stand-in, it is
/// what the stand-in has kept.
fn real_flag(flags: &FlagSet, key: &str) -> Option<String> {
    let flag = flags.get(ItemKind::Flag, key)?;
    // A flag file may be a relay's answer that someone has edited, so its marks prove nothing.
    let json = match flags.is_from_files() {
        true => flag.json()?.into(),
        false => flag.original_json()?,
    };
    let json = RawItem::parse(ItemKind::Flag, key, &json)?.full_json()?;
    let members = RawMembers::of(Some(&json));
    Some(match members.value("flagkeelReplaced") {
        // A stand-in that someone has given variations is a flag again.
        Value::String(kept) if members.list("variations").is_empty() => kept,
        _ => json.into_owned(),
    })
}

/// A position that the needed flag lacks can never hold, but another override may add a value there.
fn fit_prerequisite(prerequisite: &mut Map<String, Value>, flags: &FlagSet) {
    let asked = prerequisite.remove(ASKED_VARIATION);
    let Some(given) = prerequisite.remove("variation") else {
        return;
    };
    let asked = asked.filter(|_| given == NO_POSITION).unwrap_or(given);
    let key = prerequisite.get("key").and_then(Value::as_str);
    let needed = key.and_then(|key| real_flag(flags, key));
    let count = RawMembers::of(needed.as_deref()).list("variations").len();
    // With no values beneath an override, a position is one among the override's own.
    if count > 0 && asked.as_f64() >= Some(count as f64) {
        prerequisite.insert("variation".into(), NO_POSITION.into());
        prerequisite.insert(ASKED_VARIATION.into(), asked);
    } else {
        prerequisite.insert("variation".into(), asked);
    }
}

fn renumber(name: &str, value: &mut Value, places: &[usize]) {
    match value {
        _ if name == "clauses" => {}
        Value::Number(index) if matches!(name, "variation" | "offVariation") => {
            // A file may write `1.0` for `1`.
            let position = index.as_f64().filter(|position| *position >= 0.0);
            let place = position.and_then(|position| places.get(position as usize));
            *index = place.map_or(NO_POSITION.into(), |place| (*place).into());
        }
        Value::Array(list) => list.iter_mut().for_each(|each| renumber("", each, places)),
        Value::Object(members) => {
            let members = members.iter_mut();
            members.for_each(|(name, each)| renumber(name, each, places));
        }
        _ => {}
    }
}
