//! A file's contents, with the place of each part. JSON and YAML are both read into this.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use hashbrown::HashSet;
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::Number;

/// How deep lists and maps may nest. It is within what `serde_json` reads back.
pub(super) const MAX_NESTING: usize = 120;
pub(super) const TOO_DEEP: &str = "lists and maps are nested more than 120 deep";

const MAX_QUOTED_CHARS: usize = 60;

/// Clones share their lists and maps, so a YAML alias costs nothing.
#[derive(Clone)]
pub(super) struct Element<'a> {
    /// A slice of the file that begins where this does. For JSON and for scalars it is all of it.
    pub(super) source: &'a str,
    pub(super) content: Parsed<'a>,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "yaml"), expect(dead_code))]
pub(super) enum Parsed<'a> {
    Null,
    /// Nothing was written, as in YAML's `colour: #fff`.
    Omitted,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    /// A bare `yes`, `no`, `on` or `off`: text in YAML 1.2, and this boolean in YAML 1.1.
    Word(bool),
    List(Rc<[Element<'a>]>),
    Map(Rc<[Field<'a>]>),
    /// The value could be read in several ways. This says why, and what to write.
    Unreadable(Box<str>),
}

#[derive(Clone)]
pub(super) struct Field<'a> {
    pub(super) name: Cow<'a, str>,
    /// Where the name is written.
    pub(super) source: &'a str,
    pub(super) value: Element<'a>,
}

/// Why a file could not be read to its end.
pub(super) struct SyntaxError {
    pub(super) offset: usize,
    pub(super) message: String,
}

impl<'a> Element<'a> {
    pub(super) fn is_null(&self) -> bool {
        matches!(self.content, Parsed::Null | Parsed::Omitted)
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self.content, Parsed::Map(_))
    }

    pub(super) fn as_bool(&self) -> Option<bool> {
        match self.content {
            Parsed::Bool(value) => Some(value),
            _ => None,
        }
    }

    pub(super) fn as_number(&self) -> Option<f64> {
        match &self.content {
            Parsed::Number(number) => number.as_f64(),
            _ => None,
        }
    }

    /// `1.0` is as whole as `1`.
    pub(super) fn as_count(&self) -> Option<u64> {
        let is_count = |number: &f64| number.fract() == 0.0 && *number >= 0.0;
        Some(self.as_number().filter(is_count)? as u64)
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        match &self.content {
            Parsed::Text(text) => Some(text),
            Parsed::Word(_) => Some(self.source),
            _ => None,
        }
    }

    /// Empty unless this is a list.
    pub(super) fn elements(&self) -> &[Self] {
        match &self.content {
            Parsed::List(elements) => elements,
            _ => &[],
        }
    }

    /// Empty unless this is a map.
    pub(super) fn fields(&self) -> &[Field<'a>] {
        match &self.content {
            Parsed::Map(fields) => fields,
            _ => &[],
        }
    }

    /// Each field that has the name of an earlier one.
    pub(super) fn repeated_fields(&self) -> impl Iterator<Item = &Field<'a>> {
        let mut names = HashSet::new();
        let fields = self.fields().iter();
        fields.filter(move |field| !names.insert(&*field.name))
    }

    pub(super) fn field(&self, name: &str) -> Option<&Field<'a>> {
        self.fields().iter().find(|field| field.name == name)
    }

    /// A null counts as missing, as it does in data from the service.
    pub(super) fn get(&self, name: &str) -> Option<&Self> {
        Some(&self.field(name)?.value).filter(|value| !value.is_null())
    }

    /// Empty if the field is missing or is not a list.
    pub(super) fn list(&self, name: &str) -> &[Self] {
        self.get(name).map_or(&[], Self::elements)
    }

    /// Whether the field is written as `[]`.
    pub(super) fn has_empty_list(&self, name: &str) -> bool {
        let content = self.get(name).map(|value| &value.content);
        matches!(content, Some(Parsed::List(elements)) if elements.is_empty())
    }

    /// The maps in a list.
    pub(super) fn maps(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.list(name).iter().filter(|element| element.is_map())
    }

    /// Empty if the field is missing or is not text.
    pub(super) fn text(&self, name: &str) -> &str {
        self.get(name).and_then(Self::as_text).unwrap_or_default()
    }

    pub(super) fn is_true(&self, name: &str) -> bool {
        self.get(name).and_then(Self::as_bool) == Some(true)
    }
}

/// Names the element in a message.
impl fmt::Display for Element<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.content {
            Parsed::Null => f.write_str("null"),
            Parsed::Omitted => f.write_str("nothing"),
            Parsed::Bool(value) => write!(f, "{value}"),
            Parsed::Number(_) => write!(f, "the number {}", short(self.source)),
            Parsed::Text(text) => write!(f, "the text {:?}", short(text)),
            Parsed::Word(_) | Parsed::Unreadable(_) => f.write_str(&ticked(self.source)),
            Parsed::List(_) => f.write_str("a list"),
            Parsed::Map(_) => f.write_str("a map"),
        }
    }
}

impl Serialize for Element<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.content {
            Parsed::Null | Parsed::Omitted => serializer.serialize_unit(),
            Parsed::Bool(value) => value.serialize(serializer),
            Parsed::Number(number) => number.serialize(serializer),
            Parsed::Text(text) => text.serialize(serializer),
            Parsed::Word(_) => self.source.serialize(serializer),
            Parsed::List(elements) => elements[..].serialize(serializer),
            Parsed::Map(fields) => {
                serializer.collect_map(fields.iter().map(|field| (&field.name, &field.value)))
            }
            Parsed::Unreadable(why) => Err(S::Error::custom(why)),
        }
    }
}

/// As much of a user's text as a message can hold.
pub(super) fn short(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// A user's word between backticks, with anything invisible spelt out.
pub(super) fn ticked(word: &str) -> String {
    format!("`{}`", short(word).escape_debug())
}

/// Where `part`, which is a slice of `text`, begins.
pub(super) fn offset_in(text: &str, part: &str) -> usize {
    let offset = part.as_ptr().addr().saturating_sub(text.as_ptr().addr());
    offset.min(text.len())
}
