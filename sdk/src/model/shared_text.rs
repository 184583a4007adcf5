//! Text that is either its own allocation or a part of a larger one.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// An item's text. A part saves a copy, but keeps the whole transfer in memory.
#[derive(Clone)]
pub(crate) enum SharedText {
    Own(Box<str>),
    Part(Arc<String>, Range<usize>),
}

impl SharedText {
    /// The size of the transfer that this keeps in memory, if it is a part of one.
    pub(super) fn transfer_bytes(&self) -> Option<usize> {
        match self {
            Self::Own(_) => None,
            Self::Part(whole, _) => Some(whole.capacity()),
        }
    }

    pub(super) fn into_own(self) -> Self {
        match self {
            Self::Own(_) => self,
            Self::Part(..) => Self::Own(Box::from(&*self)),
        }
    }
}

impl Deref for SharedText {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Own(text) => text,
            Self::Part(whole, range) => whole.get(range.clone()).unwrap_or_default(),
        }
    }
}

impl fmt::Debug for SharedText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
