//! An item's JSON: its full form, one spelling for each value, and which members are notes.

use std::collections::BTreeMap;

use flagkeel::RawItem;
use serde_json::Value;

/// What a relay adds to an item.
const MARKS: [&str; 4] = [
    "flagkeel",
    "flagkeelHash",
    "flagkeelOffset",
    "flagkeelOriginal",
];
/// The members that `check` takes for notes. A test holds this list to the schema's.
const NOTES: [&str; 8] = [
    "comment",
    "description",
    "expires",
    "name",
    "note",
    "notes",
    "owner",
    "tags",
];
/// The members that are themselves made of members, or are lists of such.
const PARTS: [&str; 12] = [
    "clauses",
    "clientSideAvailability",
    "contextTargets",
    "excludedContexts",
    "fallthrough",
    "includedContexts",
    "migration",
    "prerequisites",
    "rollout",
    "rules",
    "targets",
    "variations",
];
/// The settings of analytics events, each with the value that it has when it is left out.
const EVENT_SETTINGS: [(&str, &str); 8] = [
    ("checkRatio", "1"),
    ("debugEventsUntilDate", "0"),
    ("excludeFromSummaries", "false"),
    ("kind", "\"rollout\""),
    ("samplingRatio", "1"),
    ("trackEvents", "false"),
    ("trackEventsFallthrough", "false"),
    ("untracked", "false"),
];

type ByPath = BTreeMap<String, String>;

/// The form that a relay serves, without its marks. `None` if a `Value` cannot hold it.
pub(super) fn full_form(item: RawItem<'_>) -> Option<Value> {
    let mut json: Value = item.full_json()?.parse().ok()?;
    let members = json.as_object_mut()?;
    let mark = members.get("flagkeel").and_then(Value::as_str);
    // The library takes an item with such a mark to be complete, but a saved one may be edited.
    let is_trusted = matches!(mark, Some("file" | "override" | "passed-on"));
    if mark != Some("stand-in") {
        members.retain(|name, _| !MARKS.contains(&&**name));
    }
    if is_trusted {
        return full_form(RawItem::parse(item.kind(), item.key(), &json.to_string())?);
    }
    for name in ["version", "deleted", "flagkeelReplaced"] {
        members.remove(name);
    }
    Some(json)
}

/// Returns the settings of events and the other members, without notes and nulls.
pub(super) fn left_in(item: Value) -> (ByPath, ByPath) {
    let mut left = Default::default();
    collect(item, "", &mut left);
    left
}

fn collect(part: Value, path: &str, left: &mut (ByPath, ByPath)) {
    let members = match part {
        Value::Object(members) => members,
        Value::Array(list) => {
            for (index, entry) in list.into_iter().enumerate() {
                collect(entry, &format!("{path}/{index}"), left);
            }
            return;
        }
        _ => return,
    };
    for (name, value) in members {
        if value.is_null() || is_note(&name) {
            continue;
        }
        let path = format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"));
        if PARTS.contains(&&*name) && has_only_parts(&value) {
            collect(value, &path, left);
            continue;
        }
        let value = canonical(value);
        match EVENT_SETTINGS.iter().find(|(setting, _)| *setting == name) {
            Some((_, idle)) if *idle == value => None,
            Some(_) => left.0.insert(path, value),
            None => left.1.insert(path, value),
        };
    }
}

fn has_only_parts(value: &Value) -> bool {
    value.is_object() || (value.as_array()).is_some_and(|list| list.iter().all(Value::is_object))
}

fn is_note(name: &str) -> bool {
    name.starts_with(['_', '$']) || name.starts_with("x-") || NOTES.contains(&name)
}

/// JSON in which members are sorted and `5.0` is `5`, so that equal values have equal text.
pub(super) fn canonical(mut value: Value) -> String {
    make_numbers_plain(&mut value);
    value.sort_all_objects();
    value.to_string()
}

fn make_numbers_plain(value: &mut Value) {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Array(list) => list.iter_mut().for_each(make_numbers_plain),
        Value::Object(members) => members.values_mut().for_each(make_numbers_plain),
        _ => {
            if let Some(whole) = (value.as_f64()).filter(|it| it.fract() == 0.0 && it.abs() < EXACT)
            {
                *value = (whole as i64).into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use flagkeel::sources::Files;

    use super::NOTES;

    #[test]
    fn the_notes_are_those_of_the_schema_and_the_expiry_date() {
        let (_, rest) = Files::JSON_SCHEMA.split_once("^([_$]|x-|(").unwrap();
        let listed = rest
            .split_once(')')
            .unwrap()
            .0
            .replace("notes?", "note|notes");
        let mut names = Vec::from_iter(listed.split('|').chain(["expires"]));
        names.sort_unstable();
        assert_eq!(names, NOTES);
    }
}
