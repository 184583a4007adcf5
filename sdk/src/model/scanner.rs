//! Splitting a transfer into its items in one pass, which checks its syntax and builds nothing.

use std::ops::Deref;
use std::sync::Arc;

use compact_str::CompactString;
use jiter::{Jiter, JiterError, Peek};
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Error, Result};

use super::shared_text::SharedText;
use super::wire::{Int, WireHeader};

/// A flag or segment as it was received, with the little that is read before its first use.
#[derive(Clone, Debug)]
pub(crate) struct ItemJson {
    pub(super) text: SharedText,
    pub(super) version: u64,
    /// A tombstone is one whatever else it holds.
    pub(super) is_deleted: bool,
}

impl ItemJson {
    fn new(text: SharedText, WireHeader { version, deleted }: WireHeader) -> Self {
        Self {
            text,
            version: version.map_or(0, Int::unsigned),
            is_deleted: deleted == Some(true),
        }
    }
}

impl From<Box<str>> for ItemJson {
    fn from(text: Box<str>) -> Self {
        let scanned = Scanner::copying(&text).whole(Scanner::header);
        Self::new(SharedText::Own(text), scanned.unwrap_or_default())
    }
}

impl Deref for ItemJson {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

/// A position in a JSON text. Each method reads the one value that comes next.
pub(crate) struct Scanner<'a> {
    text: &'a str,
    /// What holds `text`, if items are to be parts of it.
    transfer: Option<&'a Arc<String>>,
    /// It reads `text` from `offset`.
    jiter: Jiter<'a>,
    offset: usize,
}

impl<'a> Scanner<'a> {
    /// Each item gets a copy of its text.
    pub(crate) fn copying(text: &'a str) -> Self {
        Self {
            text,
            transfer: None,
            jiter: Jiter::new(text.as_bytes()),
            offset: 0,
        }
    }

    /// Items share `transfer`, whose JSON begins at the byte `start`.
    pub(crate) fn sharing(transfer: &'a Arc<String>, start: usize) -> Self {
        let mut scanner = Self::copying(transfer);
        scanner.transfer = Some(transfer);
        scanner.move_to(start);
        scanner
    }

    /// Has `read` take one value, which must be all that there is.
    pub(crate) fn whole<T>(mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = read(&mut self)?;
        self.step(Jiter::finish).map(|()| value)
    }

    pub(crate) fn is_at_object(&mut self) -> bool {
        self.jiter.peek().is_ok_and(|next| next == Peek::Object)
    }

    /// Passes over a null, and tells whether there was one.
    pub(crate) fn take_null(&mut self) -> Result<bool> {
        match self.step(Jiter::peek)? {
            Peek::Null => self.step(Jiter::known_null).map(|()| true),
            _ => Ok(false),
        }
    }

    /// Calls `member` with each name of an object. It must read that member's value.
    pub(crate) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        let mut next = self.step(|jiter| Ok(jiter.next_object()?.map(CompactString::from)))?;
        while let Some(name) = next {
            member(self, &name)?;
            next = self.step(|jiter| Ok(jiter.next_key()?.map(CompactString::from)))?;
        }
        Ok(())
    }

    /// Calls `element` for each element of a list. It must read that element.
    pub(crate) fn list(&mut self, mut element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let mut next = self.step(Jiter::next_array)?;
        while next.is_some() {
            element(self)?;
            next = self.step(Jiter::array_step)?;
        }
        Ok(())
    }

    pub(crate) fn string(&mut self) -> Result<CompactString> {
        self.step(|jiter| jiter.next_str().map(CompactString::from))
    }

    /// The text of any value.
    pub(crate) fn raw(&mut self) -> Result<&'a str> {
        let start = self.start_of_value()?;
        match self.step(Jiter::next_skip) {
            Ok(()) => Ok(self.text.get(start..self.position()).unwrap_or_default()),
            Err(refusal) => self.raw_without_limits(start).ok_or(refusal),
        }
    }

    pub(crate) fn skip(&mut self) -> Result<()> {
        self.raw().map(drop)
    }

    /// Any value, as an item.
    pub(crate) fn item(&mut self) -> Result<ItemJson> {
        let start = self.start_of_value()?;
        let header = self.header()?;
        let range = start..self.position();
        let text = match self.transfer {
            Some(transfer) => SharedText::Part(Arc::clone(transfer), range),
            None => SharedText::Own(self.text.get(range).unwrap_or_default().into()),
        };
        Ok(ItemJson::new(text, header))
    }

    fn header(&mut self) -> Result<WireHeader> {
        if !self.is_at_object() {
            return self.skip().map(|()| WireHeader::default());
        }
        let start = self.position();
        self.step(read_header).or_else(|refusal| {
            let item = self.raw_without_limits(start).ok_or(refusal)?;
            Ok(serde_json::from_str(item).unwrap_or_default())
        })
    }

    /// `jiter` refuses some JSON that is sound, such as a very deep list or half of a surrogate
    /// pair. That may spoil an item, but not its transfer.
    #[cold]
    fn raw_without_limits(&mut self, start: usize) -> Option<&'a str> {
        let mut rest = Deserializer::from_str(self.text.get(start..)?);
        let value = <&RawValue>::deserialize(&mut rest).ok()?.get();
        self.move_to(start + value.len());
        Some(value)
    }

    fn move_to(&mut self, offset: usize) {
        let rest = self.text.as_bytes().get(offset..).unwrap_or_default();
        (self.jiter, self.offset) = (Jiter::new(rest), offset);
    }

    fn start_of_value(&mut self) -> Result<usize> {
        self.step(Jiter::peek).map(|_| self.position())
    }

    fn position(&self) -> usize {
        self.offset + self.jiter.current_index()
    }

    #[inline]
    fn step<T>(&mut self, step: impl FnOnce(&mut Jiter<'a>) -> Scanned<T>) -> Result<T> {
        step(&mut self.jiter).map_err(|JiterError { error_type, index }| {
            Error::custom(format_args!("{error_type} at byte {}", self.offset + index))
        })
    }
}

type Scanned<T> = std::result::Result<T, JiterError>;

/// Passes over an object. A member of the wrong type counts as missing.
fn read_header(jiter: &mut Jiter<'_>) -> Scanned<WireHeader> {
    let mut header = WireHeader::default();
    let mut next = jiter.known_object()?;
    while let Some(name) = next {
        let (is_version, is_deleted) = (name == "version", name == "deleted");
        let value = jiter.peek()?;
        let start = jiter.current_index();
        jiter.known_skip(value)?;
        if is_version {
            header.version = serde_json::from_slice(jiter.slice_to_current(start)).ok();
        } else if is_deleted {
            header.deleted = Some(value == Peek::True);
        }
        next = jiter.next_key()?;
    }
    Ok(header)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::client::read::fixtures::seeded;

    fn items(list: &str) -> Result<Vec<ItemJson>> {
        let mut items = Vec::new();
        let mut push = |scanner: &mut Scanner<'_>| scanner.item().map(|item| items.push(item));
        Scanner::copying(list).whole(|scanner| scanner.list(&mut push))?;
        Ok(items)
    }

    #[test]
    fn sound_json_of_any_kind_is_an_item_and_keeps_its_header() {
        let deep = "[".repeat(1000) + &"]".repeat(1000);
        for odd in [&deep, r#""\ud800""#, &"7".repeat(5000), "1e999"] {
            let item = format!(r#"{{"a":{odd}, "version":3.0, "deleted":true}}"#);
            let found = items(&format!("[ {item} , {odd}, {{}} ]")).unwrap();
            let found = found.iter().map(|it| (&**it, it.version, it.is_deleted));
            assert!(found.eq([(&*item, 3, true), (odd, 0, false), ("{}", 0, false)]));
        }
    }

    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "{", "}", "[", "]", ",", ":", " ", "\"", "\"version\"", "{\"a\":", "\\", "\\u12", "\n", "é",
        "1", "-", "0", ".", "e", "NaN", "true", "null",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..seeded() })]

        #[test]
        fn it_splits_just_what_serde_does(pieces in prop::collection::vec(select(PIECES), 0..6)) {
            let list = format!("[{}]", pieces.concat());
            let expected = serde_json::from_str::<Vec<&RawValue>>(&list).ok();
            let found = items(&list).ok();
            prop_assert_eq!(
                found.as_ref().map(|items| items.iter().map(|it| &**it).collect::<Vec<_>>()),
                expected.map(|items| items.into_iter().map(RawValue::get).collect())
            );
        }
    }
}
