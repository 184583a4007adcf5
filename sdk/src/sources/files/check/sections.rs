//! The top of a file, and the items in its sections.

use std::collections::HashSet;
use std::{mem, slice};

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::inspector::{Inspector, ItemId};
use super::links::{Offer, Outline, Outlines};
use super::structure::is_private;
use super::{shapes, spelling};
use crate::model::{ChangeSet, Item, ItemKind};
use crate::sources::files::json::without_position;
use crate::sources::files::parse::Format;
use crate::sources::files::tree::{Element, Field, Parsed, ticked};

const SECTIONS: [&str; 5] = ["flags", "flagValues", "segments", "unchecked", "visibleTo"];

/// A flag that gives everyone `value`.
pub(crate) fn constant_flag(value: &Value) -> Value {
    json!({"on": true, "variations": [value], "fallthrough": {"variation": 0}})
}

/// The items of all the files.
pub(super) struct MergedItems<'a> {
    pub(super) outlines: Outlines<'a>,
    pub(super) changes: ChangeSet,
}

impl<'a> Inspector<'a> {
    pub(super) fn root(&mut self, root: &'a Element<'a>, all: &mut MergedItems<'a>) {
        if !root.is_map() {
            let text = format!(
                "the file is {root}, but must be a map with `flags`, `flagValues` or `segments`"
            );
            return self.refuse(root.source, text);
        }
        self.repeats(root);
        let (unchecked, is_dump) = (self.unchecked(root), is_dump(root));
        let listed = self.visible_to(root);
        for section in root.fields() {
            (self.item, self.is_from_service) = (None, false);
            let (name, items) = (&*section.name, &section.value);
            let kind = match name {
                "flags" | "flagValues" => ItemKind::Flag,
                "segments" => ItemKind::Segment,
                _ if SECTIONS.contains(&name) || is_private(name) => continue,
                _ => {
                    self.unknown_section(section, is_dump);
                    continue;
                }
            };
            if !items.is_map() && !items.is_null() {
                let text = format!("`{name}` is {items}, but must be a map from keys to {kind}s");
                self.refuse(items.source, text);
            }
            for item in items.fields() {
                let id = (kind, &*item.name);
                self.item = Some(id);
                let (offer, json) = match name {
                    _ if unchecked.contains(&id) && name != "flagValues" => self.verbatim(item),
                    "flagValues" => self.plain_value(item),
                    _ => self.definition(kind, item),
                };
                let json = json.map(|json| match name {
                    "flags" => self.with_visibility(item, &listed, json),
                    "flagValues" => self.plain_with_visibility(item, &listed, json),
                    _ => json,
                });
                self.gather(id, item.source, offer, json, all);
            }
        }
    }

    /// The items that the file asks to have served as they are.
    fn unchecked(&mut self, root: &'a Element<'a>) -> HashSet<ItemId<'a>> {
        let Some(lists) = root.get("unchecked") else {
            return HashSet::new();
        };
        if !lists.is_map() {
            let text = "`unchecked` must be a map, such as `{flags: [new-cart]}`";
            self.refuse(lists.source, text);
        }
        self.shape(lists, &shapes::UNCHECKED);
        let keys = |kind, name| {
            let keys = lists.list(name).iter().filter_map(Element::as_text);
            keys.map(move |key| (kind, key))
        };
        keys(ItemKind::Flag, "flags")
            .chain(keys(ItemKind::Segment, "segments"))
            .collect()
    }

    fn unknown_section(&mut self, section: &Field<'_>, is_dump: bool) {
        let unknown = format!("unknown field {} at the top", ticked(&section.name));
        let advice = match spelling::meant(&section.name, SECTIONS.into_iter()) {
            Some(guess) => format!("write `{}`", guess.name),
            None if is_dump && !looks_like_a_flag(&section.value) => {
                return self.warn(section.source, format!("{unknown} is ignored"));
            }
            None => "indent it under `flags`, `flagValues` or `segments`, or begin a field of \
                     your own with `x-`"
                .into(),
        };
        self.refuse(section.source, format!("{unknown}; {advice}"));
    }

    fn verbatim(&mut self, item: &Field<'_>) -> (Offer<'a>, Option<Box<RawValue>>) {
        let json = if self.files[self.file].format == Format::Json {
            RawValue::from_string(item.value.source.into())
        } else {
            to_raw_value(&item.value)
        };
        let json = json.map_err(|error| self.refuse(item.source, error.to_string()));
        (Offer::Unknown, json.ok())
    }

    fn plain_value(&mut self, item: &'a Field<'a>) -> (Offer<'a>, Option<Box<RawValue>>) {
        let (errors, value) = (self.errors, &item.value);
        self.item_key(item);
        if looks_like_a_flag(value) {
            let text = "everyone would get this whole map as the value; move it under `flags`";
            self.refuse(item.source, text);
        } else if value.is_map() && SECTIONS.contains(&&*item.name) {
            let text = "this section is indented under `flagValues`; move it to the left";
            self.refuse(item.source, text);
        } else {
            self.any_value(value, item.source);
        }
        let offer = match value.content {
            Parsed::Bool(false) => Offer::PlainFalse,
            _ => Offer::Variations(slice::from_ref(value)),
        };
        let flag = serde_json::to_value(value).map(|value| constant_flag(&value));
        (offer, self.finish(ItemKind::Flag, item, flag, errors))
    }

    fn definition(
        &mut self,
        kind: ItemKind,
        item: &'a Field<'a>,
    ) -> (Offer<'a>, Option<Box<RawValue>>) {
        let (errors, value) = (self.errors, &item.value);
        self.is_from_service = is_from_service(value);
        self.item_key(item);
        let mut offer = Offer::Unknown;
        match (kind, &value.content) {
            _ if value.is_true("deleted") => offer = Offer::Deleted,
            (ItemKind::Flag, Parsed::Map(_)) => {
                self.flag(item.source, value);
                if self.errors == errors {
                    offer = Offer::Variations(value.list("variations"));
                }
            }
            (ItemKind::Segment, Parsed::Map(_)) => self.segment(item.source, value),
            (ItemKind::Flag, _) => self.refuse(
                item.source,
                format!("it is {value}, not a map; a plain value goes under `flagValues`"),
            ),
            (ItemKind::Segment, _) => self.refuse(
                item.source,
                format!("it is {value}, not a map; list its keys as `{{included: [...]}}`"),
            ),
        }
        let json = serde_json::to_value(value);
        (offer, self.finish(kind, item, json, errors))
    }

    fn item_key(&mut self, item: &Field<'_>) {
        self.whole_text(&item.name, item.source);
        if item.name.is_empty() || item.name.starts_with(['“', '”', '‘', '’']) {
            let text = "the key is empty, or is in curly quotes; retype it";
            self.refuse_if_typed(item.source, text);
        }
    }

    /// Gives the item its key and version, unless there have been more than `errors` errors.
    fn finish(
        &mut self,
        kind: ItemKind,
        item: &Field<'_>,
        json: serde_json::Result<Value>,
        errors: usize,
    ) -> Option<Box<RawValue>> {
        if self.errors > errors {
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
        self.refuse(item.source, format!("it cannot be read: {failure}"));
        None
    }

    fn gather(
        &mut self,
        id: ItemId<'a>,
        place: &str,
        offer: Offer<'a>,
        json: Option<Box<RawValue>>,
        all: &mut MergedItems<'a>,
    ) {
        let (file, links) = (self.file, mem::take(&mut self.links));
        match all.outlines.get(&id).map(|earlier| earlier.file) {
            Some(earlier) if earlier == file => self.refuse(place, "it is defined twice; keep one"),
            Some(earlier) => {
                let path = self.files[earlier].path.display();
                self.refuse(place, format!("it is also in {path}; keep one"));
            }
            None => {
                let outline = Outline {
                    file,
                    is_from_service: self.is_from_service,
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
