//! A set of strings that costs two allocations, however many it holds.

use std::fmt;

use hashbrown::HashTable;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::wire::Text;
use crate::context::hash_text;

/// Follows each string. UTF-8 never has this byte.
const END: u8 = 0xFF;

/// Strings laid end to end, with a table of where each one starts.
///
/// Lists of keys are half of a typical environment's size, so each key is given few extra bytes.
#[derive(Debug, Default)]
pub(crate) struct KeySet {
    bytes: Box<[u8]>,
    starts: HashTable<u32>,
    /// The [`mark`] of each string. It settles most misses of a short list with no hashing.
    marks: u64,
}

impl KeySet {
    pub(super) fn new<'a>(keys: impl Iterator<Item = &'a str>) -> Result<Self, &'static str> {
        let mut builder = KeySetBuilder::default();
        for key in keys {
            builder.push(key)?;
        }
        Ok(builder.finish())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// Lists the strings as they were given, repeats included.
    pub(super) fn iter(&self) -> impl Iterator<Item = &str> {
        let keys = self.bytes.split_inclusive(|&byte| byte == END);
        keys.filter_map(|key| str::from_utf8(key.strip_suffix(&[END])?).ok())
    }

    #[inline]
    pub(super) fn contains_text(&self, text: &str) -> bool {
        self.marks & mark(text) != 0 && self.contains(hash_text(text), text)
    }

    /// `hash` is `hash_text` of the key.
    #[inline]
    pub(crate) fn contains(&self, hash: u64, key: &str) -> bool {
        let is_key = |&start: &u32| {
            let rest = self
                .bytes
                .get(start as usize..)
                .and_then(|from| from.strip_prefix(key.as_bytes()));
            matches!(rest, Some([END, ..]))
        };
        self.starts.find(hash, is_key).is_some()
    }
}

/// One of 64 bits, by the length and the ends of the text.
#[inline]
fn mark(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let [first, last] = [bytes.first(), bytes.last()].map(|end| usize::from(*end.unwrap_or(&0)));
    1 << ((first * 5 + last + bytes.len() * 11) % 64)
}

#[derive(Default)]
struct KeySetBuilder {
    marks: u64,
    bytes: Vec<u8>,
    /// Each key's hash and start.
    keys: Vec<(u64, u32)>,
}

impl KeySetBuilder {
    fn push(&mut self, key: &str) -> Result<(), &'static str> {
        let start = u32::try_from(self.bytes.len()).map_err(|_| "a list of keys is over 4 GiB")?;
        self.keys.push((hash_text(key), start));
        self.bytes.extend_from_slice(key.as_bytes());
        self.bytes.push(END);
        self.marks |= mark(key);
        Ok(())
    }

    fn finish(self) -> KeySet {
        let key_at = |start: u32| {
            self.bytes
                .iter()
                .skip(start as usize)
                .take_while(|&&byte| byte != END)
        };
        let rehash = |start: &u32| {
            let at = self.keys.partition_point(|(_, held)| held < start);
            self.keys.get(at).map_or(0, |&(hash, _)| hash)
        };
        let mut starts = HashTable::with_capacity(self.keys.len());
        for &(hash, start) in &self.keys {
            // Leaving repeats in would make a list of one key many times over quadratic.
            let is_repeat = |&held: &u32| key_at(held).eq(key_at(start));
            starts.entry(hash, is_repeat, rehash).or_insert(start);
        }
        KeySet {
            bytes: self.bytes.into(),
            starts,
            marks: self.marks,
        }
    }
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(KeySetBuilder::default())
    }
}

impl<'de> Visitor<'de> for KeySetBuilder {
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
