//! Flag files in YAML. A value without quotes is refused if parsers or people would differ on what
//! it means.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, Span, StrInput, Tag};
use serde_json::Number;

use super::tree::{
    Element, Field, MAX_NESTING, Parsed, SyntaxError, TOO_DEEP, offset_in, short, ticked,
};

/// What an element counts for, besides its text, against the limit on size.
const ELEMENT_BYTES: usize = 4;
const MISTYPED_BOOLEANS: [&str; 7] = ["true", "false", "ture", "treu", "flase", "fasle", "fales"];
const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '«'];

/// Returns `None` if there is no document. With its aliases written out, it may be `max_bytes` long.
pub(super) fn parse(text: &str, max_bytes: usize) -> Result<Option<Element<'_>>, SyntaxError> {
    let mut reader = YamlReader {
        text,
        events: Parser::new_from_str(text),
        anchors: HashMap::new(),
        bytes_left: max_bytes,
    };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(root),
            (Event::DocumentStart { .. }, _) => {
                let first = reader.next()?;
                let (document, _) = reader.element(first, 0)?;
                let source = document.source;
                if !document.is_null() && root.replace(document).is_some() {
                    let message = "a second YAML document begins here; remove the `---` above it";
                    return Err(reader.error(source, message));
                }
            }
            _ => {}
        }
    }
}

/// How large an element is with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: usize,
    height: usize,
}

impl Extent {
    fn hold(&mut self, inner: Self) {
        self.bytes = self.bytes.saturating_add(inner.bytes);
        self.height = self.height.max(inner.height + 1);
    }
}

struct YamlReader<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, (Element<'a>, Extent)>,
    /// How much more aliases may add.
    bytes_left: usize,
}

impl<'a> YamlReader<'a> {
    /// The next event that is not a comment, and its text.
    fn next(&mut self) -> Result<(Event<'a>, &'a str), SyntaxError> {
        loop {
            let (event, span) = match self.events.next() {
                Some(Ok(next)) => next,
                Some(Err(error)) => {
                    return Err(SyntaxError {
                        offset: error.marker().byte_offset().unwrap_or_default(),
                        message: format!("invalid YAML: {}", error.info()),
                    });
                }
                None => return Err(self.error(self.text, "invalid YAML: it ends too soon")),
            };
            let is_boundary = matches!(
                event,
                Event::StreamEnd { .. }
                    | Event::DocumentStart { .. }
                    | Event::SequenceEnd { .. }
                    | Event::MappingEnd { .. }
            );
            if event.is_node() || is_boundary {
                return Ok((event, self.source_of(span)));
            }
        }
    }

    fn source_of(&self, span: Span) -> &'a str {
        span.slice(self.text).unwrap_or(&self.text[..0])
    }

    fn element(
        &mut self,
        (event, source): (Event<'a>, &'a str),
        depth: usize,
    ) -> Result<(Element<'a>, Extent), SyntaxError> {
        if let Some(anchor) = event.alias_id() {
            return self.alias(anchor, source, depth);
        }
        let mut extent = Extent {
            bytes: ELEMENT_BYTES + source.len(),
            height: 0,
        };
        let (anchor, tag) = (event.anchor_id(), event.tag().cloned());
        let is_text = tag.as_ref().and_then(Tag::core_suffix) == Some("str");
        let content = match event {
            Event::Scalar { value, .. } if is_text => Parsed::Text(value),
            Event::Scalar { style, .. } if style.is_omitted() => Parsed::Omitted,
            Event::Scalar { value, style, .. } if style.is_plain() => read(value, source),
            Event::Scalar { value, .. } => Parsed::Text(value),
            _ if depth >= MAX_NESTING => return Err(self.error(source, TOO_DEEP)),
            Event::SequenceStart { .. } => self.list(&mut extent, depth)?,
            _ => self.map(&mut extent, depth)?,
        };
        if let Some(tag) = tag.filter(|tag| !is_fitting(tag, &content)) {
            let tag = ticked(&tag.original());
            let message = format!("YAML reads {tag} as a tag; put quotes round it if it is text");
            return Err(self.error(source, message));
        }
        let element = Element { source, content };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (element.clone(), extent));
        }
        Ok((element, extent))
    }

    fn alias(
        &mut self,
        anchor: usize,
        source: &str,
        depth: usize,
    ) -> Result<(Element<'a>, Extent), SyntaxError> {
        let Some((element, extent)) = self.anchors.get(&anchor).cloned() else {
            return Err(self.error(source, "this alias stands inside its own anchor"));
        };
        if depth + extent.height > MAX_NESTING {
            return Err(self.error(source, TOO_DEEP));
        }
        let too_large = "with its aliases written out, the file is larger than `max_transfer_size`";
        self.bytes_left = (self.bytes_left.checked_sub(extent.bytes))
            .ok_or_else(|| self.error(source, too_large))?;
        Ok((element, extent))
    }

    /// The next element of a list or map, or `None` at its end.
    fn child(
        &mut self,
        parent: &mut Extent,
        depth: usize,
    ) -> Result<Option<Element<'a>>, SyntaxError> {
        let next = self.next()?;
        if !next.0.is_node() {
            return Ok(None);
        }
        let (element, extent) = self.element(next, depth + 1)?;
        parent.hold(extent);
        Ok(Some(element))
    }

    fn list(&mut self, extent: &mut Extent, depth: usize) -> Result<Parsed<'a>, SyntaxError> {
        let mut elements = Vec::new();
        while let Some(element) = self.child(extent, depth)? {
            elements.push(element);
        }
        Ok(Parsed::List(elements.into()))
    }

    fn map(&mut self, extent: &mut Extent, depth: usize) -> Result<Parsed<'a>, SyntaxError> {
        let (mut fields, mut merged) = (Vec::new(), Vec::new());
        while let Some(key) = self.child(extent, depth)?
            && let Some(value) = self.child(extent, depth)?
        {
            if key.source == "<<" {
                merged.extend(self.fields_to_merge(&value, key.source)?);
            } else {
                let source = key.source;
                let name = self.name(key)?;
                fields.push(Field {
                    name,
                    source,
                    value,
                });
            }
        }
        if !merged.is_empty() {
            let mut names: HashSet<_> = fields.iter().map(|field| field.name.clone()).collect();
            merged.retain(|field| names.insert(field.name.clone()));
            fields.append(&mut merged);
        }
        Ok(Parsed::Map(fields.into()))
    }

    /// A key is the text that was typed, whatever it would mean as a value.
    fn name(&self, key: Element<'a>) -> Result<Cow<'a, str>, SyntaxError> {
        match key.content {
            Parsed::Text(text) => Ok(text),
            Parsed::List(_) | Parsed::Map(_) | Parsed::Omitted => {
                Err(self.error(key.source, "a key must be text; put quotes round it"))
            }
            _ => Ok(key.source.into()),
        }
    }

    fn fields_to_merge(
        &self,
        value: &Element<'a>,
        source: &str,
    ) -> Result<Vec<Field<'a>>, SyntaxError> {
        let maps = match &value.content {
            Parsed::List(maps) => &maps[..],
            _ => std::slice::from_ref(value),
        };
        for map in maps {
            if !map.is_map() {
                return Err(self.error(source, "`<<` needs a map, or a list of maps"));
            }
            // A repeated key is refused first, since merging would hide it.
            if let Some(field) = map.repeated_fields().next() {
                let message = format!("the key {} is repeated", ticked(&field.name));
                return Err(self.error(field.source, message));
            }
        }
        Ok(maps.iter().flat_map(Element::fields).cloned().collect())
    }

    fn error(&self, source: &str, message: impl Into<String>) -> SyntaxError {
        SyntaxError {
            offset: offset_in(self.text, source),
            message: message.into(),
        }
    }
}

/// Whether a tag only says what the content is anyway.
fn is_fitting(tag: &Tag, content: &Parsed<'_>) -> bool {
    matches!(
        (tag.core_suffix(), content),
        (Some("str"), Parsed::Text(_))
            | (Some("int" | "float"), Parsed::Number(_))
            | (Some("bool"), Parsed::Bool(_))
            | (Some("null"), Parsed::Null | Parsed::Omitted)
            | (Some("seq"), Parsed::List(_))
            | (Some("map"), Parsed::Map(_))
    )
}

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
