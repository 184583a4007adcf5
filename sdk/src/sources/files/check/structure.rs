//! Checks that each field is known, and holds what it should.

use std::ptr;

use super::inspector::Inspector;
use super::shapes::{Expected, Shape, home_of};
use super::spelling;
use crate::sources::files::tree::{Element, Field, Parsed, ticked};

/// Fields that describe, and that nobody expects to change a value.
const DESCRIPTIONS: [&str; 7] = [
    "description",
    "name",
    "comment",
    "note",
    "notes",
    "owner",
    "tags",
];
/// How many of a shape's fields a message offers.
const MAX_OFFERED: usize = 8;

/// Whether a field is the writer's own, and is not looked at.
pub(super) fn is_private(name: &str) -> bool {
    name.starts_with(['_', '$']) || name.starts_with("x-")
}

pub(super) fn check_shape<'a>(cx: &mut Inspector<'a>, map: &'a Element<'a>, shape: &Shape) {
    check_repeats(cx, map);
    for field in map.fields() {
        let known = shape.fields.iter().find(|(name, _)| *name == field.name);
        match (known, &field.value.content) {
            (None, _) => check_unknown_field(cx, map, field, shape),
            (Some(_), Parsed::Null) | (Some((_, Expected::List(_))), Parsed::Omitted) => {}
            // Some tools write the service's nulls this way.
            (Some(_), Parsed::Omitted) if cx.is_from_service => {}
            (Some((name, _)), Parsed::Omitted) => {
                cx.explained.insert((ptr::from_ref(map), name));
                let text = format!("`{name}` has no value; give it one, or remove it");
                cx.refuse(field.source, text);
            }
            (Some((name, expected)), _) => check_type(cx, &field.value, *expected, name, false),
        }
    }
}

pub(super) fn check_repeats(cx: &mut Inspector<'_>, map: &Element<'_>) {
    for field in map.repeated_fields() {
        let text = format!("the key {} is repeated; keep one", ticked(&field.name));
        cx.refuse(field.source, text);
    }
}

/// Checks a value that may be of any type, so that nothing around it tells what was meant.
pub(super) fn check_any_value(cx: &mut Inspector<'_>, value: &Element<'_>, place: &str) {
    match &value.content {
        Parsed::Unreadable(why) => cx.refuse(value.source, &**why),
        Parsed::Word(meaning) => {
            let word = value.source;
            let text = format!(
                "a bare `{word}` can be read in two ways; write {meaning} for the boolean, \
                 or \"{word}\" for the text"
            );
            cx.refuse(word, text);
        }
        Parsed::Omitted => cx.refuse(
            place,
            "there is no value; put quotes round text that starts with #, or write null",
        ),
        Parsed::List(elements) => {
            for element in elements.iter() {
                check_any_value(cx, element, element.source);
            }
        }
        Parsed::Map(fields) => {
            check_repeats(cx, value);
            for field in fields.iter() {
                check_any_value(cx, &field.value, field.source);
            }
        }
        Parsed::Null | Parsed::Bool(_) | Parsed::Number(_) | Parsed::Text(_) => {}
    }
}

fn check_type<'a>(
    cx: &mut Inspector<'a>,
    value: &'a Element<'a>,
    expected: Expected,
    name: &str,
    is_entry: bool,
) {
    let is_whole = value.as_number().is_some_and(|n| n.fract() == 0.0);
    let wanted = match (expected, &value.content) {
        (Expected::Anything, _) | (_, Parsed::Unreadable(_)) => {
            return check_any_value(cx, value, value.source);
        }
        (Expected::Map(shape), Parsed::Map(_)) => return check_shape(cx, value, shape),
        (Expected::List(each), Parsed::List(elements)) => {
            for element in elements.iter() {
                check_type(cx, element, *each, name, true);
            }
            return;
        }
        (Expected::Bool, Parsed::Bool(_)) => return,
        (Expected::Text, Parsed::Text(_) | Parsed::Word(_)) => return,
        (Expected::Count | Expected::Index, _) if value.as_count().is_some() => return,
        (Expected::Integer, _) if is_whole => return,
        (Expected::Date, Parsed::Text(text)) if is_day(text) => return,
        (Expected::Date, _) => {
            let text = format!("`{name}` is {value}, but must be a date, such as 2030-01-31");
            return cx.refuse_if_typed(value.source, text);
        }
        (Expected::Bool, _) => "a boolean; write true or false, without quotes".into(),
        (Expected::Text, Parsed::List(_) | Parsed::Map(_)) => "one text".into(),
        (Expected::Text, _) => "text; put quotes round it".into(),
        (Expected::Count, _) if name == "weight" => {
            "a whole number of thousandths of a percent; write 25000 for 25%".into()
        }
        (Expected::Count, _) => "a whole number, 0 or more".into(),
        (Expected::Integer, _) => "a whole number".into(),
        (Expected::Index, _) => "a position in `variations`; the first is 0".into(),
        (Expected::List(_), _) => "a list; put [ ] round it, or a dash before it".into(),
        (Expected::Map(shape), _) => format!("a map with {}", offer(shape)),
    };
    let subject = if is_entry { "an entry of " } else { "" };
    let text = format!("{subject}`{name}` is {value}, but must be {wanted}");
    cx.refuse(value.source, text);
}

fn check_unknown_field<'a>(
    cx: &mut Inspector<'a>,
    map: &'a Element<'a>,
    field: &Field<'_>,
    shape: &Shape,
) {
    let name = &*field.name;
    if is_private(name) || DESCRIPTIONS.contains(&name) {
        return;
    }
    let unknown = format!("unknown field {} in {}", ticked(name), shape.noun);
    let is_idle = cx.is_from_service && field.value.is_null();
    // In an item of the service's, a field beside the one it resembles is more likely new than
    // wrong.
    let guess = spelling::meant(name, shape.names()).filter(|guess| {
        let is_likely = guess.is_close || map.field(guess.name).is_none();
        // The service has no field `expires`, so it cannot have misspelt it.
        !cx.is_from_service || (is_likely && guess.name != "expires")
    });
    let advice = match (guess, home_of(name)) {
        (Some(guess), _) if !is_idle => {
            cx.explained.insert((ptr::from_ref(map), guess.name));
            format!("write `{}`", guess.name)
        }
        (_, Some(home)) if !is_idle => format!("it belongs in {home}"),
        _ if cx.is_from_service => {
            return cx.warn_once_in_file(field.source, format!("{unknown} is ignored"));
        }
        _ => format!(
            "it may have {}, and fields of your own that begin with `x-`",
            offer(shape)
        ),
    };
    cx.refuse(field.source, format!("{unknown}; {advice}"));
}

fn is_day(text: &str) -> bool {
    text.len() == 10 && humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).is_ok()
}

fn offer(shape: &Shape) -> String {
    let names: Vec<_> = shape.names().take(MAX_OFFERED).map(ticked).collect();
    names.join(", ")
}
