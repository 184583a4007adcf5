//! The top of a file, and the items in its sections.

use std::collections::HashSet;
use std::{mem, slice};

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::clause::check_whole_text;
use super::flag::check_flag;
use super::inspector::{Inspector, ItemId};
use super::links::{Offer, Outline, Outlines};
use super::segment::check_segment;
use super::structure::{check_any_value, check_repeats, check_shape, is_private};
use super::visibility::{check_visible_to, plain_with_visibility, with_visibility};
use super::{shapes, spelling};
use crate::model::{ChangeSet, Item, ItemKind};
use crate::sources::files::json::without_position;
use crate::sources::files::parse::Format;
use crate::sources::files::tree::{Element, Field, Parsed, ticked};

const SECTIONS: [&str; 5] = ["flags", "flagValues", "segments", "unchecked", "visibleTo"];

/// A flag that gives everyone `value`.
pub(crate) fn constant_flag(value: &Value) -> Value {
    json!({"version": 1, "on": true, "variations": [value], "fallthrough": {"variation": 0}})
}

/// The items of all the files.
pub(super) struct MergedItems<'a> {
    pub(super) outlines: Outlines<'a>,
    pub(super) changes: ChangeSet,
}

pub(super) fn check_root<'a>(
    cx: &mut Inspector<'a>,
    root: &'a Element<'a>,
    all: &mut MergedItems<'a>,
) {
    if !root.is_map() {
        let text = format!(
            "the file is {root}, but must be a map with `flags`, `flagValues` or `segments`"
        );
        return cx.refuse(root.source, text);
    }
    check_repeats(cx, root);
    let (unchecked, is_dump) = (unchecked_items(cx, root), is_dump(root));
    let listed = check_visible_to(cx, root);
    for section in root.fields() {
        (cx.item, cx.is_from_service) = (None, false);
        let (name, items) = (&*section.name, &section.value);
        let kind = match name {
            "flags" | "flagValues" => ItemKind::Flag,
            "segments" => ItemKind::Segment,
            _ if SECTIONS.contains(&name) || is_private(name) => continue,
            _ => {
                check_unknown_section(cx, section, is_dump);
                continue;
            }
        };
        if !items.is_map() && !items.is_null() {
            let text = format!("`{name}` is {items}, but must be a map from keys to {kind}s");
            cx.refuse(items.source, text);
        }
        for item in items.fields() {
            let id = (kind, &*item.name);
            cx.item = Some(id);
            let (offer, json) = match name {
                _ if unchecked.contains(&id) && name != "flagValues" => take_unchecked(cx, item),
                "flagValues" => check_plain_value(cx, item),
                _ => check_definition(cx, kind, item),
            };
            let json = json.map(|json| match name {
                "flags" => with_visibility(cx, item, &listed, json),
                "flagValues" => plain_with_visibility(cx, item, &listed, json),
                _ => json,
            });
            merge_item(cx, id, item.source, offer, json, all);
        }
    }
}

/// The items that the file asks to have served as they are.
fn unchecked_items<'a>(cx: &mut Inspector<'a>, root: &'a Element<'a>) -> HashSet<ItemId<'a>> {
    let Some(lists) = root.get("unchecked") else {
        return HashSet::new();
    };
    if !lists.is_map() {
        let text = "`unchecked` must be a map, such as `{flags: [new-cart]}`";
        cx.refuse(lists.source, text);
    }
    check_shape(cx, lists, &shapes::UNCHECKED);
    let keys = |kind, name| {
        let keys = lists.list(name).iter().filter_map(Element::as_text);
        keys.map(move |key| (kind, key))
    };
    keys(ItemKind::Flag, "flags")
        .chain(keys(ItemKind::Segment, "segments"))
        .collect()
}

fn check_unknown_section(cx: &mut Inspector<'_>, section: &Field<'_>, is_dump: bool) {
    let unknown = format!("unknown field {} at the top", ticked(&section.name));
    let advice = match spelling::meant(&section.name, SECTIONS.into_iter()) {
        Some(guess) => format!("write `{}`", guess.name),
        None if is_dump && !looks_like_a_flag(&section.value) => {
            return cx.warn(section.source, format!("{unknown} is ignored"));
        }
        None => "indent it under `flags`, `flagValues` or `segments`, or begin a field of \
                 your own with `x-`"
            .into(),
    };
    cx.refuse(section.source, format!("{unknown}; {advice}"));
}

fn take_unchecked<'a>(
    cx: &mut Inspector<'a>,
    item: &Field<'_>,
) -> (Offer<'a>, Option<Box<RawValue>>) {
    let json = if cx.files[cx.file].format == Format::Json {
        RawValue::from_string(item.value.source.into())
    } else {
        to_raw_value(&item.value)
    };
    let json = json.map_err(|error| cx.refuse(item.source, error.to_string()));
    (Offer::Unknown, json.ok())
}

fn check_plain_value<'a>(
    cx: &mut Inspector<'a>,
    item: &'a Field<'a>,
) -> (Offer<'a>, Option<Box<RawValue>>) {
    let (errors, value) = (cx.errors, &item.value);
    check_item_key(cx, item);
    if looks_like_a_flag(value) {
        let text = "everyone would get this whole map as the value; move it under `flags`";
        cx.refuse(item.source, text);
    } else if value.is_map() && SECTIONS.contains(&&*item.name) {
        let text = "this section is indented under `flagValues`; move it to the left";
        cx.refuse(item.source, text);
    } else {
        check_any_value(cx, value, item.source);
    }
    let offer = match value.content {
        Parsed::Bool(false) => Offer::PlainFalse,
        _ => Offer::Variations(slice::from_ref(value)),
    };
    let flag = serde_json::to_value(value).map(|value| constant_flag(&value));
    (offer, finish_item(cx, ItemKind::Flag, item, flag, errors))
}

fn check_definition<'a>(
    cx: &mut Inspector<'a>,
    kind: ItemKind,
    item: &'a Field<'a>,
) -> (Offer<'a>, Option<Box<RawValue>>) {
    let (errors, value) = (cx.errors, &item.value);
    cx.is_from_service = is_from_service(value);
    check_item_key(cx, item);
    let mut offer = Offer::Unknown;
    match (kind, &value.content) {
        _ if value.is_true("deleted") => offer = Offer::Deleted,
        (ItemKind::Flag, Parsed::Map(_)) => {
            check_flag(cx, item.source, value);
            if cx.errors == errors {
                offer = Offer::Variations(value.list("variations"));
            }
        }
        (ItemKind::Segment, Parsed::Map(_)) => check_segment(cx, item.source, value),
        (ItemKind::Flag, _) => cx.refuse(
            item.source,
            format!("it is {value}, not a map; a plain value goes under `flagValues`"),
        ),
        (ItemKind::Segment, _) => cx.refuse(
            item.source,
            format!("it is {value}, not a map; list its keys as `{{included: [...]}}`"),
        ),
    }
    let json = serde_json::to_value(value);
    (offer, finish_item(cx, kind, item, json, errors))
}

fn check_item_key(cx: &mut Inspector<'_>, item: &Field<'_>) {
    check_whole_text(cx, &item.name, item.source);
    if item.name.is_empty() || item.name.starts_with(['“', '”', '‘', '’']) {
        let text = "the key is empty, or is in curly quotes; retype it";
        cx.refuse_if_typed(item.source, text);
    }
}

/// Gives the item its key and version, unless there have been more than `errors` errors.
fn finish_item(
    cx: &mut Inspector<'_>,
    kind: ItemKind,
    item: &Field<'_>,
    json: serde_json::Result<Value>,
    errors: usize,
) -> Option<Box<RawValue>> {
    if cx.errors > errors {
        return None;
    }
    let json = json.and_then(|mut json| {
        json["key"] = item.name.as_ref().into();
        if json["version"].is_null() {
            json["version"] = 1.into();
        }
        to_raw_value(&json)
    });
    // The decoder has limits of its own, such as the size of patterns.
    let failure = match json {
        Ok(json) => match Item::compile(kind, &item.name, json.get()).failure() {
            Some(failure) => without_position(&failure),
            None => return Some(json),
        },
        Err(error) => error.to_string(),
    };
    cx.refuse(item.source, format!("it cannot be read: {failure}"));
    None
}

fn merge_item<'a>(
    cx: &mut Inspector<'a>,
    id: ItemId<'a>,
    place: &str,
    offer: Offer<'a>,
    json: Option<Box<RawValue>>,
    all: &mut MergedItems<'a>,
) {
    let (file, links) = (cx.file, mem::take(&mut cx.links));
    match all.outlines.get(&id).map(|earlier| earlier.file) {
        Some(earlier) if earlier == file => cx.refuse(place, "it is defined twice; keep one"),
        Some(earlier) => {
            let path = cx.files[earlier].path.display();
            cx.refuse(place, format!("it is also in {path}; keep one"));
        }
        None => {
            let outline = Outline {
                file,
                is_from_service: cx.is_from_service,
                offer,
                links,
            };
            all.outlines.insert(id, outline);
            if let Some(json) = json {
                all.changes.put_raw(id.0, id.1, json);
            }
        }
    }
}

/// The service writes both of these in every item, and a person needs neither.
pub(super) fn is_from_service(item: &Element<'_>) -> bool {
    item.get("key").is_some() && item.get("version").is_some()
}

fn is_dump(root: &Element<'_>) -> bool {
    let flags = root.get("flags").map_or(&[][..], Element::fields);
    root.get("flagValues").is_none()
        && !flags.is_empty()
        && flags.iter().all(|flag| is_from_service(&flag.value))
}

fn looks_like_a_flag(value: &Element<'_>) -> bool {
    let has = |name| value.field(name).is_some();
    has("variations") && (has("on") || has("fallthrough"))
}
