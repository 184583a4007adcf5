//! The lists of private attributes in a context's JSON. Each form has its own spelling, but passing
//! over another would send what is meant to be private, so every spelling counts in every form.

use serde_json::Value;

use super::{AttributeRef, Fields};

pub(super) const REFERENCES: &str = "privateAttributes";
pub(super) const NAMES: &str = "privateAttributeNames";

/// Whether there is anything for [`take_entries`] to take. In most contexts there is not.
#[inline]
pub(super) fn has_lists(fields: &Fields) -> bool {
    fields.contains("_meta") || fields.contains(REFERENCES) || fields.contains(NAMES)
}

/// Removes `_meta` and the lists beside it. Returns all their entries, with each name as a reference.
pub(super) fn take_entries(fields: &mut Fields) -> Vec<Value> {
    let mut entries = take_lists(fields);
    match fields.remove_object("_meta") {
        Some(Ok(mut meta)) => entries.extend(take_lists(&mut meta)),
        Some(Err(other)) => entries.extend(as_list(Some(other))),
        None => {}
    }
    entries
}

fn take_lists(fields: &mut Fields) -> Vec<Value> {
    let as_reference = |name| match name {
        Value::String(name) => AttributeRef::literal(&name).as_str().into(),
        other => other,
    };
    let mut entries = as_list(fields.remove(REFERENCES));
    entries.extend(as_list(fields.remove(NAMES)).into_iter().map(as_reference));
    entries
}

/// The reference that `entry` is, and whatever else in a context it may be meant to name. `has`
/// tells whether the context has an attribute.
pub(super) fn readings(entry: &str, has: impl Fn(&str) -> bool) -> Vec<AttributeRef> {
    let stated = AttributeRef::new(entry);
    let text = match stated.path() {
        [name] => name.as_str(),
        _ => entry,
    };
    // A name may be meant as a path, and a path as a name.
    let mut others = vec![AttributeRef::new(text), AttributeRef::literal(entry)];
    // Only the older form lifts attributes out of `custom`, and a list may be written for either.
    let path = match text.starts_with('/') {
        true => text.to_owned(),
        false => format!("/{}", text.replace('~', "~0").replace('/', "~1")),
    };
    others.push(AttributeRef::new(&format!("/custom{path}")));
    let lifted = path
        .strip_prefix("/custom")
        .filter(|rest| rest.starts_with('/'));
    others.extend(lifted.map(AttributeRef::new));
    others.retain(|other| {
        other.path() != stated.path() && other.path().first().is_some_and(|name| has(name))
    });
    others.push(stated);
    others
}

fn as_list(entries: Option<Value>) -> Vec<Value> {
    match entries {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(entries)) => entries,
        Some(entry) => vec![entry],
    }
}
