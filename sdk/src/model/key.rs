//! The key of a flag or segment.

use std::fmt;
use std::hash::{Hash, Hasher};

use compact_str::CompactString;

use crate::context::hash_text;

/// A flag's or segment's key, with its hash worked out once.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Key {
    hash: u64,
    text: CompactString,
}

impl Key {
    pub(crate) fn new(text: &str) -> Self {
        Self {
            hash: hash_text(text),
            text: text.into(),
        }
    }

    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    #[inline(always)]
    pub(crate) fn is(&self, text: &str) -> bool {
        self.as_str() == text
    }

    /// `hash_text` of the key.
    #[inline]
    pub(crate) fn text_hash(&self) -> u64 {
        self.hash
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl AsRef<Self> for Key {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
