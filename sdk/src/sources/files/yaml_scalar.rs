//! What a YAML value without quotes means. Where parsers or people would differ, it means nothing.

use std::borrow::Cow;

use serde_json::Number;

use super::tree::{Parsed, short, ticked};

const MISTYPED_BOOLEANS: [&str; 7] = ["true", "false", "ture", "treu", "flase", "fasle", "fales"];
const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '«'];

/// `source` is the value as it was typed, and `text` the same with its lines folded into one.
pub(super) fn read<'a>(text: Cow<'a, str>, source: &str) -> Parsed<'a> {
    let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(&text));
    let mut later_lines = source.lines().skip(1);
    let problem = match &*text {
        "~" | "null" | "Null" | "NULL" => return Parsed::Null,
        "true" | "True" | "TRUE" => return Parsed::Bool(true),
        "false" | "False" | "FALSE" => return Parsed::Bool(false),
        _ if is_one_of(&["yes", "on"]) => return Parsed::Word(true),
        _ if is_one_of(&["no", "off"]) => return Parsed::Word(false),
        _ if is_one_of(&MISTYPED_BOOLEANS) => "is not a boolean; write true or false",
        _ if has_a_tail(&text) => {
            "is a value with more behind it; remove the rest, and begin a comment with ` #`"
        }
        _ if text.starts_with(CURLY_QUOTES) => {
            let advice = format!("{} has curly quotes; type straight ones", ticked(&text));
            return Parsed::Unreadable(advice.into());
        }
        _ if text.trim() != text => "has an invisible space at one end; remove it",
        _ if later_lines.any(|line| line.trim_start().starts_with("- ")) => {
            "takes in the line below it; line the dashes up"
        }
        _ => match number(&text) {
            Some(Ok(number)) => return Parsed::Number(number),
            Some(Err(problem)) => problem,
            None => return Parsed::Text(text),
        },
    };
    let advice = format!(
        "{} {problem}, or write {:?} for the text",
        ticked(&text),
        short(&text)
    );
    Parsed::Unreadable(advice.into())
}

/// Whether it is a boolean or a number, followed by another language's punctuation or comment.
fn has_a_tail(text: &str) -> bool {
    let is_boolean = |word: &str| word.to_lowercase().parse::<bool>().is_ok();
    let Some(end) = text.find([',', ';', '#', '/', ' ']) else {
        return false;
    };
    let (head, tail) = (&text[..end], text[end..].trim_start());
    match tail.starts_with("//") || tail == ";" {
        true => is_boolean(head) || number(head).is_some(),
        false => is_boolean(head) && (tail.starts_with([',', ';', '#']) || is_boolean(tail)),
    }
}

/// Returns `None` for what looks like no number.
fn number(text: &str) -> Option<Result<Number, &'static str>> {
    const NOT_FINITE: &str = "is not a number that JSON can hold; write a finite one";
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if unsigned.eq_ignore_ascii_case(".inf") || unsigned.eq_ignore_ascii_case(".nan") {
        return Some(Err(NOT_FINITE));
    }
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        let digits = unsigned.strip_prefix(prefix).unwrap_or_default();
        if let Ok(number) = u64::from_str_radix(digits, radix) {
            let plain = (text == unsigned).then(|| number.into());
            return Some(plain.ok_or("has a sign and a base; write the number in decimal"));
        }
    }
    let is_numeric = |c: char| c.is_ascii_digit() || "._,eE+-".contains(c);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        || !unsigned.chars().all(is_numeric)
    {
        return None;
    }
    let plain = text.replace(['_', ','], "");
    let float: f64 = plain.parse().ok()?;
    let mut groups = unsigned.split(['.', 'e', 'E']).next()?.split('_').skip(1);
    Some(match unsigned.as_bytes() {
        _ if text.contains(',') => Err("has a comma; write the number without one"),
        _ if groups.any(|group| group.len() != 3) => Err("has underscores; remove them"),
        _ if text.starts_with('+') => Err("would lose its plus sign; remove that"),
        [b'0', b'0'..=b'9' | b'_', ..] => {
            Err("is octal to some parsers and decimal to others; remove the leading zero")
        }
        _ if looks_like_a_hash(unsigned) => Err("would be read as a power of ten; write it out"),
        _ if plain.contains(['.', 'e', 'E']) => Number::from_f64(float).ok_or(NOT_FINITE),
        _ => (plain.parse::<i64>().map(Number::from))
            .or_else(|_| plain.parse::<u64>().map(Number::from))
            .map_err(|_| "has more digits than a number can hold; shorten it"),
    })
}

/// `1e6` is a million, but nobody writes a number as `8312e45`.
fn looks_like_a_hash(text: &str) -> bool {
    text.split_once(['e', 'E']).is_some_and(|(before, after)| {
        before.len() > 2 && !before.contains('.') && !after.starts_with(['+', '-'])
    })
}
