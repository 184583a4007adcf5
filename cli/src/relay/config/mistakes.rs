//! Reading TOML, with errors that give the place and the key. They quote no value and no line,
//! since any may hold a secret.

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue, Deserializer, Error};

/// The keys of each environment that are `left_out` are for another reader.
pub(super) fn parse<T: DeserializeOwned>(text: &str, left_out: &[&str]) -> Result<T, String> {
    let mut table = DeTable::parse(text).map_err(|error| syntax_error(&error, text))?;
    let environments = table.get_mut().get_mut("environments");
    if let Some(DeValue::Table(environments)) = environments.map(|it| it.get_mut()) {
        for (_, environment) in environments.iter_mut() {
            if let DeValue::Table(settings) = environment.get_mut() {
                left_out.iter().for_each(|key| drop(settings.remove(*key)));
            }
        }
    }
    let root = DeValue::Table(table.get_ref().clone());
    serde_path_to_error::deserialize(Deserializer::from(table)).map_err(|error| {
        let (path, cause) = (error.path(), error.inner().message());
        let message = match Vec::from_iter(path)[..] {
            // An environment's settings name their own keys, and leave out their own values.
            [Segment::Map { key }, _, ..] if key == "environments" => {
                let names = left_out.iter().map(|name| format!("`{name}`, "));
                let all = format!("one of `sdk_key`, {}", String::from_iter(names));
                cause.replace("one of `sdk_key`, ", &all)
            }
            _ if cause.starts_with("unknown field") => without_value(cause),
            _ => format!("{path}: {}", without_value(cause)),
        };
        at(text, offset_of(path.iter(), &root, &message), &message)
    })
}

/// Gives the place of a mistake in the table at `path`, and not the path, which may have an SDK key.
pub(super) fn in_table(text: &str, path: &[&str], message: &str) -> String {
    let root = DeValue::Table(DeTable::parse_recoverable(text).0.into_inner());
    let path = Vec::from_iter(path.iter().map(|&key| Segment::Map { key: key.into() }));
    at(text, offset_of(path.iter(), &root, message), message)
}

/// Puts the line and column of the byte `offset` before `message`.
fn at(text: &str, offset: usize, message: &str) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.split('\n').count();
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    format!("line {line}, column {column}: {message}")
}

/// Where the last key or element of `path` stands, of those that the file has, or else the key
/// within it that `message` is about.
fn offset_of<'a>(
    path: impl Iterator<Item = &'a Segment>,
    root: &DeValue<'_>,
    message: &str,
) -> usize {
    let (mut value, mut offset) = (root, 0);
    for step in path {
        let found = match step {
            Segment::Seq { index } => value.get(*index).map(|it| (it.span(), it)),
            Segment::Map { key } | Segment::Enum { variant: key } => (value.as_table())
                .and_then(|table| table.get_key_value(key.as_str()))
                .map(|(key, it)| (key.span(), it)),
            Segment::Unknown => None,
        };
        let Some((span, inner)) = found else { break };
        (value, offset) = (inner.get_ref(), span.start);
    }
    named_key(value, message).unwrap_or(offset)
}

/// A setting's error names its key first, as in ``events: `capacity` is 0``. If several tables have
/// that key, the words before it must tell which is meant.
fn named_key(table: &DeValue<'_>, message: &str) -> Option<usize> {
    let (before, rest) = message.split_once('`')?;
    let mut places = places_of(rest.split_once('`')?.0, table, before, 0);
    places.sort_unstable();
    match places[..] {
        [.., (second, _), (best, _)] if second == best => None,
        _ => places.last().map(|(_, offset)| *offset),
    }
}

/// For each key called `name`: how many of the tables around it `words` names, and its offset.
fn places_of(name: &str, value: &DeValue<'_>, words: &str, named: usize) -> Vec<(usize, usize)> {
    let mut places = Vec::new();
    for element in value.as_array().into_iter().flatten() {
        places.extend(places_of(name, element.get_ref(), words, named));
    }
    for (key, inner) in value.as_table().into_iter().flatten() {
        if key.get_ref() == name {
            places.push((named, key.span().start));
        }
        let named = named + usize::from(words.contains(key.get_ref().as_ref()));
        places.extend(places_of(name, inner.get_ref(), words, named));
    }
    places
}

/// Serde writes `invalid type: string "VALUE", expected ..` and ``unknown field `NAME`, expected ..``.
fn without_value(cause: &str) -> String {
    let is_word = |text: &str| {
        text.bytes()
            .all(|c| c.is_ascii_alphabetic() || b"_-`".contains(&c))
    };
    if let Some((found, expected)) = cause.rsplit_once(", expected ")
        && let Some((kind, quoted)) = found.split_once(['"', '`'])
        && !(kind.starts_with("unknown") && is_word(quoted))
    {
        return format!("{}, expected {expected}", kind.trim_end());
    }
    cause.to_owned()
}

fn syntax_error(error: &Error, text: &str) -> String {
    let offset = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
    let (offset, message) = pasting_mistake(text, offset).unwrap_or((offset, error.message()));
    at(text, offset, message)
}

/// What pasting has left on the line that failed, outside its strings and its comment. The parser
/// blames that on something else.
fn pasting_mistake(text: &str, failed_at: usize) -> Option<(usize, &'static str)> {
    let start = text[..failed_at].rfind('\n').map_or(0, |at| at + 1);
    let line = text[start..].lines().next()?;
    let (mut characters, mut quote) = (line.char_indices(), None);
    while let Some((at, character)) = characters.next() {
        let mistake = match (quote, character) {
            (None, '#') => return None,
            (None, '\u{a0}' | '\u{202f}') => "this is a no-break space; type a plain one",
            (None, space) if space.is_whitespace() && !space.is_ascii() => {
                "this is a special kind of space; type a plain one"
            }
            (None, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{2060}' | '\u{feff}') => {
                "there is an invisible character here; remove it"
            }
            (None, '“' | '”' | '‘' | '’') => "this is a curly quote; type a straight one",
            (None, '`') if line.starts_with("```") => {
                "this is a fence from Markdown; remove it, and the one at the other end"
            }
            _ => {
                match (quote, character) {
                    (None, '"' | '\'') => quote = Some(character),
                    (Some('"'), '\\') => drop(characters.next()),
                    _ => quote = quote.filter(|quote| *quote != character),
                }
                continue;
            }
        };
        return Some((start + at, mistake));
    }
    None
}
