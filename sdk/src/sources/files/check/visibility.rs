//! Which of a file's flags browsers and phones may see.
//!
//! The protocol lets phones see a flag that has no `clientSideAvailability`. So a file's flag
//! gains one as it is read, and is then hidden wherever its text goes.

use std::collections::BTreeMap;

use serde_json::json;
use serde_json::value::RawValue;

use super::inspector::Inspector;
use super::sections::is_from_service;
use super::structure::check_shape;
use super::{Purpose, shapes, spelling};
use crate::sources::files::tree::{Element, Field, offset_in, short};

const AVAILABILITY: &str = "clientSideAvailability";
const KEPT_BY_OVERRIDE: &str =
    "is ignored, since an override is as visible as the flag beneath it; remove it";

/// Who may see a flag.
#[derive(Clone, Copy, Default)]
pub(super) struct Visibility {
    browsers: bool,
    phones: bool,
}

/// What a file's `visibleTo` says of each flag that it names.
pub(super) type Listed<'a> = BTreeMap<&'a str, Visibility>;

pub(super) fn check_visible_to<'a>(cx: &mut Inspector<'a>, root: &'a Element<'a>) -> Listed<'a> {
    let mut listed = Listed::new();
    let Some(lists) = root.get("visibleTo") else {
        return listed;
    };
    if !lists.is_map() {
        let text = "`visibleTo` must be a map, such as `{browsers: [new-cart]}`";
        cx.refuse(lists.source, text);
    }
    check_shape(cx, lists, &shapes::VISIBLE_TO);
    if cx.purpose == Purpose::Overrides {
        cx.warn(lists.source, format!("`visibleTo` {KEPT_BY_OVERRIDE}"));
        return listed;
    }
    let fields = |name| root.get(name).map_or(&[][..], Element::fields);
    let defined = fields("flags")
        .iter()
        .map(|it| (&*it.name, Some(&it.value)));
    let plain = fields("flagValues").iter().map(|it| (&*it.name, None));
    let flags = BTreeMap::from_iter(defined.chain(plain));
    for clients in shapes::VISIBLE_TO.names() {
        for entry in lists.list(clients) {
            let Some(key) = entry.as_text() else { continue };
            check_listed_flag(cx, key, entry.source, &flags);
            let visibility = listed.entry(key).or_default();
            visibility.browsers |= clients == "browsers";
            visibility.phones |= clients == "phones";
        }
    }
    listed
}

fn check_listed_flag(
    cx: &mut Inspector<'_>,
    key: &str,
    place: &str,
    flags: &BTreeMap<&str, Option<&Element>>,
) {
    let problem = match flags.get(key) {
        Some(flag) => match flag.and_then(own_setting) {
            Some(own) => format!("it has its own `{}`; keep one of the two", own.name),
            None => return,
        },
        // Looking for a near miss reads every key, so it is done for the first mistake alone.
        None => match (cx.errors == 0).then(|| spelling::nearest(key, flags.keys().copied())) {
            Some(Some(guess)) => {
                format!("this file has no such flag; write {:?}", short(guess.name))
            }
            _ => "this file has no such flag; list it in the file that has it".into(),
        },
    };
    let text = format!("`visibleTo` names {:?}, but {problem}", short(key));
    cx.refuse(place, text);
}

/// The `json` of an entry of `flags`, with the visibility that the file gives it.
pub(super) fn with_visibility(
    cx: &mut Inspector<'_>,
    item: &Field<'_>,
    listed: &Listed<'_>,
    json: Box<RawValue>,
) -> Box<RawValue> {
    let (flag, listed) = (&item.value, listed.get(&*item.name).copied());
    if cx.purpose == Purpose::Overrides {
        // An override is often a copy of the service's flag.
        if let Some(own) = own_setting(flag).filter(|_| !is_from_service(flag)) {
            cx.warn(own.source, format!("`{}` {KEPT_BY_OVERRIDE}", own.name));
        }
        return json;
    }
    if !flag.is_map() || flag.is_true("deleted") || flag.get(AVAILABILITY).is_some() {
        return json;
    }
    let own = Visibility {
        browsers: flag.is_true("clientSide"),
        phones: false,
    };
    listed.unwrap_or(own).written_into(json)
}

/// The same for an entry of `flagValues`.
pub(super) fn plain_with_visibility(
    cx: &Inspector<'_>,
    item: &Field<'_>,
    listed: &Listed<'_>,
    json: Box<RawValue>,
) -> Box<RawValue> {
    let visibility = listed.get(&*item.name).copied().unwrap_or_default();
    match cx.purpose {
        Purpose::AllFlags => visibility.written_into(json),
        Purpose::Overrides => json,
    }
}

fn own_setting<'a, 'b>(flag: &'b Element<'a>) -> Option<&'b Field<'a>> {
    let settings = [AVAILABILITY, "clientSide"].into_iter();
    settings
        .filter_map(|name| flag.field(name))
        .find(|it| !it.value.is_null())
}

impl Visibility {
    fn written_into(self, flag: Box<RawValue>) -> Box<RawValue> {
        let availability =
            json!({"usingEnvironmentId": self.browsers, "usingMobileKey": self.phones});
        let mut text = with_member(flag.get(), AVAILABILITY, &availability.to_string());
        // Some server-side SDKs read only this when they pass flags to a browser.
        if self.browsers {
            text = with_member(&text, "clientSide", "true");
        }
        RawValue::from_string(text).unwrap_or(flag)
    }
}

/// Sets one member of an object. The rest keeps its text, as an `unchecked` flag's must.
fn with_member(object: &str, name: &str, value: &str) -> String {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(object).unwrap_or_default();
    if let Some(old) = members.get(name).map(|old| old.get()) {
        let start = offset_in(object, old);
        return [&object[..start], value, &object[start + old.len()..]].concat();
    }
    let open = object.strip_suffix('}').unwrap_or(object).trim_end();
    let comma = if open == "{" { "" } else { "," };
    format!(r#"{open}{comma}"{name}":{value}}}"#)
}
