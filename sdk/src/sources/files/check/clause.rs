//! Checks that a clause can match, and matches what its writer meant. A clause that cannot match
//! matches everyone once it is negated.

use icu_normalizer::ComposingNormalizerBorrowed;

use super::inspector::Inspector;
use super::links::ItemLink;
use super::spelling;
use crate::context::{AttributeRef, Context};
use crate::model::{ItemKind, OPERATORS, is_date, is_pattern, is_version};
use crate::sources::files::tree::{Element, Parsed, short, ticked};

/// A smaller number of milliseconds is before March 1973, and so is seconds or a date's digits.
const EARLIEST_MILLIS: f64 = 1e11;
/// Above this, neighbouring whole numbers are one and the same `f64`.
const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
/// A larger number of milliseconds is after the year 2286.
const LATEST_MILLIS: f64 = 1e13;
/// Invisible characters that a copy from a web page or a chat brings along.
const INVISIBLE: [char; 7] = [
    '\u{a0}', '\u{ad}', '\u{200b}', '\u{200e}', '\u{202f}', '\u{2060}', '\u{feff}',
];

pub(super) fn check_clauses<'a>(cx: &mut Inspector<'a>, rule: &'a Element<'a>) {
    let text = "the rule has no `clauses`, so it would match everyone; add some, or write \
                `clauses: []` if that is meant";
    // A segment's rule with only a weight is a share of everyone.
    if rule.field("clauses").is_some() || rule.get("weight").is_none() {
        cx.require(rule, "clauses", rule.source, text);
    }
    for clause in rule.maps("clauses") {
        check_clause(cx, clause);
    }
}

/// A segment's rule with a weight lets the contexts outside its share go on.
pub(super) fn check_rules_in_reach<'a>(cx: &mut Inspector<'a>, item: &'a Element<'a>) {
    let takes_everyone =
        |rule: &&Element<'_>| rule.has_empty_list("clauses") && rule.get("weight").is_none();
    let mut from_there = item.maps("rules").skip_while(|rule| !takes_everyone(rule));
    if let Some(rule) = from_there.nth(1) {
        let text = "the rule would never be tried, since the one above has `clauses: []` and \
                    matches everyone; move that one to the end";
        cx.refuse_if_typed(rule.source, text);
    }
}

fn check_clause<'a>(cx: &mut Inspector<'a>, clause: &'a Element<'a>) {
    let place = clause.source;
    let text = "the clause has no `op`; add one, such as `op: in`";
    if let Some(operator) = cx.require(clause, "op", place, text) {
        check_operator(cx, operator, clause.is_true("negate"));
    }
    let text = "the clause has no `values`; list what it compares with";
    cx.require(clause, "values", place, text);
    if clause.has_empty_list("values") && clause.is_true("negate") {
        let text = "the clause is negated and its `values` are empty, so it rules nobody out; \
                    list some, or remove the clause";
        cx.refuse_if_typed(place, text);
    }
    let (operator, attribute) = (clause.text("op"), clause.text("attribute"));
    if OPERATORS.contains(&operator) && operator != "segmentMatch" {
        let text = "the clause has no `attribute`; name what it compares";
        let named = cx.require(clause, "attribute", place, text);
        if let Some(empty) = named.filter(|name| name.as_text() == Some("")) {
            cx.refuse(empty.source, text);
        }
        check_attribute(cx, clause, "attribute", "contextKind");
        check_kind(cx, clause);
    }
    for value in clause.list("values") {
        let attribute = attribute.trim_start_matches('/');
        check_operand(cx, operator, attribute, value);
        if let Some(mistake) = mistake_in(operator, attribute, value) {
            cx.refuse_if_typed(value.source, format!("{value} {mistake}"));
        }
        match (operator, value.as_text()) {
            ("in", Some(text)) => check_whole_text(cx, text, value.source),
            ("startsWith" | "endsWith" | "contains", Some(text)) => {
                check_partial_text(cx, text, value.source)
            }
            _ => {}
        }
    }
}

fn check_operator(cx: &mut Inspector<'_>, operator: &Element<'_>, is_negated: bool) {
    let Some(name) = operator.as_text().filter(|name| !OPERATORS.contains(name)) else {
        return;
    };
    let unknown = format!("unknown operator {}", ticked(name));
    let guess = |name: &str| Some(spelling::meant(name, OPERATORS.into_iter())?.name);
    let advice = match (guess(name), opposite(name).and_then(|name| guess(&name))) {
        (_, Some(known)) => format!("write `{known}` with `negate: true`"),
        (Some(known), _) => format!("write `{known}`"),
        _ if cx.is_from_service && !is_negated => {
            return cx.warn_once_in_file(operator.source, format!("{unknown} matches nothing"));
        }
        _ => format!("write one of {}", OPERATORS.join(", ")),
    };
    cx.refuse(operator.source, format!("{unknown}; {advice}"));
}

fn check_operand<'a>(
    cx: &mut Inspector<'a>,
    operator: &str,
    attribute: &str,
    value: &'a Element<'a>,
) {
    let (text, number) = (value.as_text(), value.as_number());
    let is_scalar = text.is_some() || number.is_some() || value.as_bool().is_some();
    let wanted = match operator {
        // The check of types has already reported these values.
        _ if matches!(
            value.content,
            Parsed::Unreadable(_) | Parsed::Omitted | Parsed::Word(_)
        ) =>
        {
            return;
        }
        "in" if !is_scalar => "text, a number or a boolean",
        "in" if matches!(attribute, "key" | "name" | "kind") && text.is_none() => {
            "text for this attribute; put quotes round it"
        }
        "in" if attribute == "anonymous" && value.as_bool().is_none() => {
            "true or false for this attribute, without quotes"
        }
        "startsWith" | "endsWith" | "contains" | "matches" | "segmentMatch" if text.is_none() => {
            "text; put quotes round it"
        }
        "segmentMatch" => {
            return cx
                .links
                .extend(ItemLink::new(ItemKind::Segment, value, None));
        }
        "matches" if !text.is_some_and(is_pattern) => {
            "a valid pattern in RE2's syntax, which has no look-around; write `.*` for any \
             text, and put `\\` before a bracket that stands for itself"
        }
        "lessThan" | "lessThanOrEqual" | "greaterThan" | "greaterThanOrEqual" => {
            match (number, attribute) {
                (None, _) => {
                    "a number, without quotes; versions and dates have operators \
                              of their own"
                }
                (_, "key" | "name") => {
                    let text = format!(
                        "`{attribute}` is text, so `{operator}` never holds for it; compare an attribute that is a number"
                    );
                    return cx.refuse_if_typed(value.source, text);
                }
                _ => return,
            }
        }
        "before" | "after" => match number {
            Some(millis) if millis <= 0.0 || millis >= EARLIEST_MILLIS => return,
            Some(_) if cx.is_from_service => return,
            Some(_) => "Unix milliseconds, not seconds, or a time like \"2030-01-31T00:00:00Z\"",
            None if text.is_some_and(is_date) => return,
            None => "a date, a `T`, a time and a zone, as in \"2030-01-31T00:00:00Z\"",
        },
        "semVerEqual" | "semVerLessThan" | "semVerGreaterThan" if !text.is_some_and(is_version) => {
            "a version in quotes and with no `v`, like \"2.1.0\""
        }
        _ => return,
    };
    let text = format!("`{operator}` can never match {value}; it needs {wanted}");
    cx.refuse_if_typed(value.source, text);
}

/// Checks the attribute in the field `name`, which is a path only if `kind` is there too.
pub(super) fn check_attribute<'a>(
    cx: &mut Inspector<'a>,
    map: &'a Element<'a>,
    name: &str,
    kind: &'static str,
) {
    let (Some(attribute), path) = (map.get(name), map.text(name)) else {
        return;
    };
    check_whole_text(cx, path, attribute.source);
    // Only a warning, since a program may set an attribute of that name itself.
    if matches!(path, "targetingKey" | "/targetingKey") {
        let text = "OpenFeature's `targetingKey` becomes the context's key, so no context has \
                    it as an attribute; write `key`";
        cx.warn(attribute.source, text.into());
    }
    if !path.starts_with('/') || cx.is_explained(map, kind) {
        return;
    }
    let (place, quoted) = (attribute.source, short(path));
    if map.text(kind).is_empty() {
        let advice = format!("is read as a path only beside `{kind}`; add `{kind}: user`");
        cx.refuse_if_typed(place, format!("{quoted:?} {advice}"));
    } else if !AttributeRef::new(path).is_valid() {
        let advice = "leave no part empty, and write ~0 for ~ and ~1 for /";
        cx.refuse(place, format!("{quoted:?} is not a valid path; {advice}"));
    }
}

/// Checks the map's `contextKind`, and returns the kind that it names.
pub(super) fn check_kind<'a>(cx: &mut Inspector<'a>, map: &'a Element<'a>) -> &'a str {
    check_kind_in(cx, map, "contextKind")
}

pub(super) fn check_kind_in<'a>(
    cx: &mut Inspector<'a>,
    map: &'a Element<'a>,
    name: &str,
) -> &'a str {
    let kind = match map.text(name) {
        "" | "user" => return "user",
        kind => kind,
    };
    let place = map.get(name).unwrap_or(map).source;
    if Context::builder("key").kind(kind).build().is_err() {
        let text = format!(
            "no context can be of the kind {}; name one kind, such as `user`, in letters, \
             digits, `.`, `_` and `-`",
            ticked(kind)
        );
        cx.refuse_if_typed(place, text);
    } else if kind.eq_ignore_ascii_case("user") {
        cx.refuse_if_typed(
            place,
            format!("the kind `{kind}` is not `user`; write `user`"),
        );
    }
    kind
}

/// The operator that `notIn` or `!=` denies.
fn opposite(operator: &str) -> Option<String> {
    let name = spelling::letters(operator);
    let positive = match &*name {
        "ne" | "neq" | "nin" | "isnot" | "<>" => Some("in"),
        name => ["doesnot", "isnot", "not", "!"]
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix)),
    };
    positive.map(str::to_owned)
}

/// What is wrong with `value`, and the fix.
fn mistake_in(operator: &str, attribute: &str, value: &Element<'_>) -> Option<&'static str> {
    match value.as_number() {
        Some(number) => in_number(operator, number, value.source),
        None => in_text(operator, attribute, value.as_text()?),
    }
}

fn in_number(operator: &str, number: f64, written: &str) -> Option<&'static str> {
    Some(match operator {
        "in" if number.abs() >= MAX_EXACT => {
            "is too long to compare exactly, so its neighbours match too; make it and the \
             attribute text"
        }
        "in" if loses_a_zero(written) => {
            "loses its last zero; put quotes round it if it is a version, or else remove the zero"
        }
        "before" | "after" if number >= LATEST_MILLIS => {
            "is centuries away in Unix milliseconds; write a time like \"2030-01-31T00:00:00Z\""
        }
        _ => return None,
    })
}

/// Whether reading drops a zero, as from `2.10`. `2.0` is how many programs write a whole number.
fn loses_a_zero(number: &str) -> bool {
    number.split_once('.').is_some_and(|(_, decimals)| {
        decimals.len() > 1 && decimals.ends_with('0') && !decimals.contains(['e', 'E'])
    })
}

fn in_text(operator: &str, attribute: &str, text: &str) -> Option<&'static str> {
    const WILDCARD: &str = "has a `*`, which stands only for itself; remove it, or use `matches`";
    let ends_in_a_bar = text.ends_with('|') && !text.ends_with("\\|");
    Some(match operator {
        "startsWith" | "endsWith" | "contains" | "matches" if text.is_empty() => {
            "is empty, so all text matches; write what to look for"
        }
        "startsWith" if text.len() > 1 && text.ends_with('*') => WILDCARD,
        "endsWith" if text.len() > 1 && text.starts_with('*') => WILDCARD,
        "matches" if text.starts_with('|') || ends_in_a_bar => {
            "has nothing on one side of a `|`, so all text matches; remove that `|`"
        }
        "matches" if text.contains('\u{8}') => {
            "has a backspace, which is what `\\b` means in double quotes; write `\\\\b`"
        }
        "matches" if text.starts_with("/^") || text.ends_with("$/") => {
            "is between slashes, which are part of the pattern; remove them"
        }
        "in" if attribute == "kind" && text != "user" && text.eq_ignore_ascii_case("user") => {
            "is not the kind `user`; write `user`"
        }
        _ => return None,
    })
}

/// Checks text that must equal a key or an attribute's value. Text is compared byte for byte, so a
/// value that only looks right would never match.
pub(super) fn check_whole_text(cx: &mut Inspector<'_>, text: &str, place: &str) {
    let is_bare = !place.starts_with(['"', '\'']);
    let advice = if text.trim_matches([' ', '\t', '\r', '\n']) != text {
        "has a space at one end; remove it"
    } else if is_bare && place.contains([',', '\n']) {
        "is read as one value; list each by itself, or put quotes round it if it is one"
    } else {
        return check_partial_text(cx, text, place);
    };
    cx.refuse_if_typed(place, format!("{:?} {advice}", short(text)));
}

/// Checks text that is looked for in an attribute's value.
fn check_partial_text(cx: &mut Inspector<'_>, text: &str, place: &str) {
    let problem = if text.is_ascii() {
        return;
    } else if text.contains(INVISIBLE) {
        "has an invisible character or a no-break space"
    } else if !ComposingNormalizerBorrowed::new_nfc().is_normalized(text) {
        "has a letter and its accent as two characters, unlike typed text"
    } else {
        return;
    };
    cx.refuse_if_typed(place, format!("{:?} {problem}; retype it", short(text)));
}
