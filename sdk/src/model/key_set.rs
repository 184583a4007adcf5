//! A set of strings that costs two allocations, however many it holds.

use std::fmt;
use std::ops::Range;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::wire::Text;
use crate::context::hash_text;

/// Strings laid end to end, with a table of where each one lies.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeySet {
    text: Box<str>,
    spans: HashTable<Span>,
}

#[derive(Clone, Copy, Debug)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl KeySet {
    pub(super) fn new<'a>(keys: impl Iterator<Item = &'a str>) -> Result<Self, &'static str> {
        let mut builder = Builder::default();
        for key in keys {
            builder.push(key)?;
        }
        Ok(builder.finish())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// `hash` is `hash_text` of the key.
    #[inline]
    pub(crate) fn contains(&self, hash: u64, key: &str) -> bool {
        let text = self.text.as_bytes();
        let is_key = |span: &Span| text.get(span.range()) == Some(key.as_bytes());
        self.spans.find(hash, is_key).is_some()
    }
}

#[derive(Default)]
struct Builder {
    text: String,
    spans: Vec<Span>,
}

impl Builder {
    fn push(&mut self, key: &str) -> Result<(), &'static str> {
        let start = self.spans.last().map_or(0, |span| span.end);
        self.text.push_str(key);
        let end = u32::try_from(self.text.len()).map_err(|_| "a list of keys is over 4 GiB")?;
        self.spans.push(Span { start, end });
        Ok(())
    }

    fn finish(self) -> KeySet {
        let key = |span: &Span| self.text.get(span.range()).unwrap_or_default();
        let hash = |span: &Span| hash_text(key(span));
        let mut spans = HashTable::with_capacity(self.spans.len());
        for span in &self.spans {
            // Leaving repeats in would make a list of one key many times over quadratic.
            if let Entry::Vacant(slot) =
                spans.entry(hash(span), |held| key(held) == key(span), hash)
            {
                slot.insert(*span);
            }
        }
        KeySet {
            text: self.text.into(),
            spans,
        }
    }
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Builder::default())
    }
}

impl<'de> Visitor<'de> for Builder {
    type Value = KeySet;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of keys")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut keys: A) -> Result<KeySet, A::Error> {
        while let Some(key) = keys.next_element::<Text<'de>>()? {
            self.push(&key).map_err(A::Error::custom)?;
        }
        Ok(self.finish())
    }
}
