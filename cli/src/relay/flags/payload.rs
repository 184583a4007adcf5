//! The bytes of one answer, in pieces that other answers may share.

use std::sync::Arc;

use bytes::Bytes;

/// The system takes this much at once, read or not.
const TOO_SMALL_TO_MATTER: usize = 16 << 10;

/// Clones are cheap.
#[derive(Clone)]
pub(in crate::relay) struct Payload {
    pieces: Arc<[Bytes]>,
    size: usize,
}

impl Payload {
    pub(super) fn new(mut pieces: Vec<Bytes>) -> Self {
        pieces.retain(|piece| !piece.is_empty());
        let size = pieces.iter().map(Bytes::len).sum();
        if is_small(size) && pieces.len() > 1 {
            pieces = vec![pieces.concat().into()];
        }
        let pieces = pieces.into();
        Self { pieces, size }
    }

    pub(in crate::relay) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn pieces(&self) -> &[Bytes] {
        &self.pieces
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pieces, &other.pieces)
    }
}

impl From<Bytes> for Payload {
    fn from(bytes: Bytes) -> Self {
        Self::new(vec![bytes])
    }
}

impl From<Vec<u8>> for Payload {
    /// Spare capacity would be held and not counted.
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes.into_boxed_slice()).into()
    }
}

/// Whether so many bytes are gone as soon as they are written, however slow their reader is.
pub(in crate::relay) fn is_small(size: usize) -> bool {
    size <= TOO_SMALL_TO_MATTER
}
