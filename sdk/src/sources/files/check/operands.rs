//! Values that a clause can compare with, but not as their writer meant.

use crate::sources::files::tree::Element;

/// Above this, neighbouring whole numbers are one and the same `f64`.
const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
/// A larger number of milliseconds is after the year 2286.
const LATEST_MILLIS: f64 = 1e13;

/// What is wrong with `value`, and the fix.
pub(super) fn mistake_in(
    operator: &str,
    attribute: &str,
    value: &Element<'_>,
) -> Option<&'static str> {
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

/// `2.10` does. `2.0` is how many programs write a whole number.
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
