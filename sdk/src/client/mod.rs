//! The handle that an application holds, and its builder.

use std::sync::Arc;

use crate::read::Reader;

/// A handle to the SDK. Clones are cheap and share everything.
#[derive(Clone, Debug)]
pub struct Client {
    inner: Arc<Inner>,
}

#[derive(Debug)]
struct Inner {
    reader: Reader,
}

impl Client {
    pub(crate) fn reader(&self) -> &Reader {
        &self.inner.reader
    }
}
