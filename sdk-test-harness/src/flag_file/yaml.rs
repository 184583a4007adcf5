//! Flag files in YAML.

use granit_parser::{Event, Parser};
use serde::de::DeserializeOwned;
use serde_saphyr::{budget, options};

/// Fields that hold only text, where a bare `no` can mean only one thing.
const TEXT_FIELDS: [&str; 5] = ["included", "excluded", "key", "id", "attribute"];
/// Fields that mean "none" when everything under them is commented out.
const COLLECTIONS: [&str; 13] = [
    "flags",
    "flagValues",
    "segments",
    "unchecked",
    "rules",
    "targets",
    "contextTargets",
    "prerequisites",
    "values",
    "included",
    "excluded",
    "includedContexts",
    "excludedContexts",
];

pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    // The defaults would refuse a few thousand flags. These still stop aliases that multiply.
    let room = text.len().saturating_mul(8).max(1 << 20);
    let budget = budget! {
        max_events: room,
        max_nodes: room,
        max_total_scalar_bytes: room.saturating_mul(8),
        max_aliases: room,
        max_merge_keys: room,
        enforce_alias_anchor_ratio: false,
    };
    let options = options! { strict_booleans: true, with_snippet: false, budget: budget };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}

/// A list or map that has begun.
enum Open {
    List,
    /// It has the key whose value comes next, or `None` if a key does.
    Map(Option<String>),
}

/// A wrong guess at a value would make some flag fall to its default without a word.
pub(super) fn refuse_ambiguous_values(text: &str) -> Result<(), String> {
    let mut path = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let refuse = |problem| Err(format!("the value at line {} {problem}", span.start.line()));
        if event.tag().is_some_and(|tag| tag.is_custom()) {
            return refuse("has a tag; put quotes round it if it is text".into());
        }
        match (&event, path.last_mut()) {
            (Event::SequenceStart { .. }, _) => path.push(Open::List),
            (Event::MappingStart { .. }, _) => path.push(Open::Map(None)),
            (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => {
                path.pop();
                end_value(&mut path);
            }
            (_, None) => {}
            (_, _) if !event.is_node() => {}
            (_, Some(Open::Map(key @ None))) => {
                *key = Some(event.scalar().map_or("", |(name, _)| name).to_owned());
            }
            _ => {
                let is_folded = span.end.line() > span.start.line();
                let bare = event.scalar().filter(|_| event.tag().is_none());
                if let Some((value, style)) = bare.filter(|(_, style)| style.is_plain())
                    && let Some(problem) = ambiguity(
                        if style.is_omitted() { "" } else { value },
                        is_folded,
                        &path,
                    )
                {
                    return refuse(problem);
                }
                end_value(&mut path);
            }
        }
    }
    Ok(())
}

fn end_value(path: &mut [Open]) {
    if let Some(Open::Map(key)) = path.last_mut() {
        *key = None;
    }
}

fn ambiguity(value: &str, is_folded: bool, path: &[Open]) -> Option<String> {
    let mut keys = path.iter().rev().filter_map(|open| match open {
        Open::Map(key) => key.as_deref(),
        Open::List => None,
    });
    let field = keys.next().unwrap_or_default();
    let is_served = keys.any(|key| ["flagValues", "variations", "clauses"].contains(&key));
    let holds_text = !is_served && (TEXT_FIELDS.contains(&field) || field == "values");
    let word = value.to_lowercase();
    let is_unclear = match &*word {
        "" if is_served || !COLLECTIONS.contains(&field) => {
            return Some(
                "is missing; put quotes round text that starts with #, or write null".into(),
            );
        }
        "yes" | "no" | "on" | "off" => !holds_text,
        "true" | "false" => !["true", "True", "TRUE", "false", "False", "FALSE"].contains(&value),
        "ture" | "treu" | "flase" | "fasle" | "fales" => true,
        _ => {
            value.starts_with(['“', '”', '‘', '’'])
                || value.trim() != value
                || (holds_text && value.contains(" - "))
                || ((holds_text || field == "values") && (is_folded || value.contains(',')))
                || is_unclear_number(&word)
                || is_badly_ended(&word)
        }
    };
    is_unclear.then(|| format!("is a bare `{value}`; write it in another way, or in quotes"))
}

/// Whether it is a boolean or a number that ends as it might in JSON or in a program.
fn is_badly_ended(word: &str) -> bool {
    let code = word.split("//").next().unwrap_or(word);
    let code = code.trim_end().trim_end_matches(';');
    let mut booleans = ["true", "false"].iter();
    let rest = booleans.find_map(|boolean| word.strip_prefix(boolean));
    (code != word && code.parse::<f64>().is_ok())
        || rest.map(str::trim_start).is_some_and(|rest| {
            rest.starts_with([',', ';', '#'])
                || rest.starts_with("//")
                || rest.parse::<bool>().is_ok()
        })
}

/// Whether it looks like a number, and would lose part of what was typed if it were read as one.
fn is_unclear_number(word: &str) -> bool {
    let digits = word.trim_start_matches('-');
    let is_numeric = word.contains(|c: char| c.is_ascii_digit())
        && word.replace([',', '_'], "").parse::<f64>().is_ok();
    let is_padded = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let is_too_long = digits.bytes().all(|b| b.is_ascii_digit()) && digits.parse::<u64>().is_err();
    let is_hash = digits.split_once('e').is_some_and(|(before, after)| {
        before.len() > 2 && !before.contains('.') && !after.starts_with(['+', '-'])
    });
    let is_misgrouped = digits.split('_').skip(1).any(|group| group.len() < 3);
    is_numeric
        && (is_padded
            || is_too_long
            || is_hash
            || is_misgrouped
            || word.contains(',')
            || word.starts_with('+'))
}
