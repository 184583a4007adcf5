//! Splitting a transfer into its items in one pass, which checks its syntax and builds nothing.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use serde::de::{Error as _, IgnoredAny};
use serde_json::{Error, Result};

use super::LossyText;
use super::shared_text::SharedText;
use super::syntax;
use super::wire::Int;

/// A flag or segment as it was received, with the little that is read before its first use.
#[derive(Clone, Debug)]
pub(crate) struct ItemJson {
    pub(super) text: SharedText,
    pub(super) version: u64,
    /// A tombstone is one whatever else it holds.
    pub(super) is_deleted: bool,
    /// The flag's fallthrough gives the caller's default. Only `TestFlags` sets this, since the
    /// protocol cannot say it. It is kept out of the JSON so that no source can.
    pub(crate) falls_to_default: bool,
}

impl From<Box<str>> for ItemJson {
    fn from(text: Box<str>) -> Self {
        let header = Scanner::copying(&text).whole(Scanner::header);
        let (version, is_deleted) = header.unwrap_or_default();
        Self {
            text: SharedText::Own(text),
            version,
            is_deleted,
            falls_to_default: false,
        }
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
    /// Where the JSON begins.
    start: usize,
    at: usize,
}

impl<'a> Scanner<'a> {
    /// Each item gets a copy of its text.
    pub(crate) fn copying(text: &'a str) -> Self {
        Self {
            text,
            transfer: None,
            start: 0,
            at: 0,
        }
    }

    /// Items share `transfer`, whose JSON begins at the byte `start`.
    pub(crate) fn sharing(transfer: &'a Arc<String>, start: usize) -> Self {
        Self {
            text: transfer,
            transfer: Some(transfer),
            start,
            at: start,
        }
    }

    /// Has `read` take one value, which must be all that there is.
    pub(crate) fn whole<T>(mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = read(&mut self)?;
        match self.peek() {
            None => Ok(value),
            Some(_) => Err(self.expected("the end")),
        }
    }

    pub(crate) fn is_at_object(&mut self) -> bool {
        self.peek() == Some(b'{')
    }

    /// Passes over a null, and tells whether there was one.
    pub(crate) fn take_null(&mut self) -> Result<bool> {
        match self.peek() {
            Some(b'n') => self.skip().map(|()| true),
            _ => Ok(false),
        }
    }

    /// Calls `member` with each name of an object. It must read that member's value.
    pub(crate) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        self.members(|scanner, quoted| member(scanner, &unquoted(quoted)?))
    }

    /// Calls `element` for each element of a list. It must read that element.
    pub(crate) fn list(&mut self, element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(*b"[]", "a list", element)
    }

    /// The text of each element of a list.
    pub(crate) fn raw_list(&mut self) -> Result<Vec<&'a str>> {
        let mut elements = Vec::new();
        self.list(|scanner| scanner.raw().map(|element| elements.push(element)))?;
        Ok(elements)
    }

    pub(crate) fn string(&mut self) -> Result<Cow<'a, str>> {
        self.quoted().and_then(unquoted)
    }

    /// The text of any value.
    #[inline]
    pub(crate) fn raw(&mut self) -> Result<&'a str> {
        self.peek();
        self.advance(syntax::value(self.text.as_bytes(), self.at), "a value")
    }

    #[inline]
    pub(crate) fn skip(&mut self) -> Result<()> {
        self.raw().map(drop)
    }

    /// Any value, as an item.
    pub(crate) fn item(&mut self) -> Result<ItemJson> {
        self.peek();
        let start = self.at;
        let (version, is_deleted) = self.header()?;
        let text = match self.transfer {
            Some(transfer) => SharedText::Part(Arc::clone(transfer), start..self.at),
            None => SharedText::Own(self.text.get(start..self.at).unwrap_or_default().into()),
        };
        Ok(ItemJson {
            text,
            version,
            is_deleted,
            falls_to_default: false,
        })
    }

    /// An item's version, and whether it is deleted. What makes no sense counts as missing.
    pub(super) fn header(&mut self) -> Result<(u64, bool)> {
        let (mut version, mut is_deleted) = (0, false);
        if !self.is_at_object() {
            return self.skip().map(|()| (version, is_deleted));
        }
        self.members(|scanner, quoted| {
            let value = scanner.raw()?;
            // Either name begins with its own letter, or with an escape.
            if !matches!(quoted.as_bytes(), [_, b'v' | b'd' | b'\\', ..]) {
                return Ok(());
            }
            match unquoted(quoted).as_deref() {
                Ok("version") => version = serde_json::from_str(value).map_or(0, Int::unsigned),
                Ok("deleted") => is_deleted = value == "true",
                _ => {}
            }
            Ok(())
        })?;
        Ok((version, is_deleted))
    }

    #[inline]
    fn members(&mut self, mut member: impl FnMut(&mut Self, &'a str) -> Result<()>) -> Result<()> {
        self.sequence(*b"{}", "a JSON object", |scanner| {
            let quoted = scanner.quoted()?;
            scanner.require(b':', "a colon")?;
            member(scanner, quoted)
        })
    }

    #[inline]
    fn sequence(
        &mut self,
        [opener, closer]: [u8; 2],
        what: &str,
        mut part: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.require(opener, what)?;
        if self.take(closer) {
            return Ok(());
        }
        loop {
            part(self)?;
            if !self.take(b',') {
                return self.require(closer, "a comma");
            }
        }
    }

    #[inline]
    fn quoted(&mut self) -> Result<&'a str> {
        let end = match self.peek() {
            Some(b'"') => syntax::rest_of_string(self.text.as_bytes(), self.at + 1),
            _ => None,
        };
        self.advance(end, "a string")
    }

    #[inline]
    fn require(&mut self, byte: u8, what: &str) -> Result<()> {
        match self.take(byte) {
            true => Ok(()),
            false => Err(self.expected(what)),
        }
    }

    #[inline]
    fn take(&mut self, byte: u8) -> bool {
        let after = syntax::token(self.text.as_bytes(), self.at, byte);
        after.map(|after| self.at = after).is_some()
    }

    /// Moves to `end`, and gives the text up to there.
    #[inline]
    fn advance(&mut self, end: Option<usize>, what: &str) -> Result<&'a str> {
        let passed = end.and_then(|end| self.text.get(self.at..end));
        let passed = passed.ok_or_else(|| self.expected(what))?;
        self.at += passed.len();
        Ok(passed)
    }

    /// Passes over white space, and gives the byte after it.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        self.at = syntax::space(self.text.as_bytes(), self.at);
        self.text.as_bytes().get(self.at).copied()
    }

    /// Serde says best what is wrong with the syntax, if anything is.
    #[cold]
    fn expected(&self, what: &str) -> Error {
        let json = self.text.get(self.start..).unwrap_or_default();
        let wrong_shape = || Error::custom(format_args!("expected {what} at byte {}", self.at));
        serde_json::from_str::<IgnoredAny>(json)
            .err()
            .unwrap_or_else(wrong_shape)
    }
}

#[inline]
fn unquoted(quoted: &str) -> Result<Cow<'_, str>> {
    match quoted.get(1..quoted.len() - 1) {
        Some(text) if !text.contains('\\') => Ok(text.into()),
        _ => serde_json::from_str(quoted).map(|LossyText(text)| text.into()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use serde_json::value::RawValue;

    use super::*;
    use crate::test_support::seeded;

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
            let item = format!(r#"{{"a":{odd}, "\u0076ersion":3.0, "deleted" : true}}"#);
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

    fn assert_splits_as_serde_does(list: &str) {
        let expected = serde_json::from_str::<Vec<&RawValue>>(list).ok();
        let found = items(list).ok();
        assert_eq!(
            found
                .as_ref()
                .map(|items| Vec::from_iter(items.iter().map(|it| &**it))),
            expected.map(|items| Vec::from_iter(items.into_iter().map(RawValue::get))),
            "{list}"
        );
    }

    #[test]
    fn no_change_of_one_character_is_judged_otherwise_than_by_serde() {
        let sound = r#"[{"a":[1,-0.5e+10,{"b":null,"c":[ ]}],"d" : "long é \"\u00e9\n text"}, {},[true,false]]"#;
        assert_eq!(items(sound).unwrap().len(), 3);
        let others = || (0..=127).map(char::from).chain(['é']).map(String::from);
        for (at, old) in sound.char_indices() {
            let (before, after) = (&sound[..at], &sound[at + old.len_utf8()..]);
            assert_splits_as_serde_does(before);
            for new in others().chain([String::new()]) {
                assert_splits_as_serde_does(&format!("{before}{new}{after}"));
                assert_splits_as_serde_does(&format!("{before}{new}{old}{after}"));
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..seeded() })]

        #[test]
        fn it_splits_just_what_serde_does(pieces in prop::collection::vec(select(PIECES), 0..6)) {
            assert_splits_as_serde_does(&format!("[{}]", pieces.concat()));
            assert_splits_as_serde_does(&format!("[[{}]]", pieces.concat()));
        }
    }
}
