//! Gzip, put together from parts that were each compressed alone.

use std::io::Write;

use bytes::Bytes;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

/// Deflate, with no name and no time, from an unknown system (RFC 1952).
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block that is marked as the last (RFC 1951).
const LAST_BLOCK: [u8; 2] = [3, 0];

/// Blocks that end on a whole byte and refer to nothing before them, so any others can follow.
pub(super) struct Deflated {
    blocks: Bytes,
    crc: Crc,
}

impl Deflated {
    pub(super) fn of(text: &[u8]) -> Self {
        let (mut blocks, mut crc) = (Bytes::new(), Crc::new());
        if !text.is_empty() {
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
            let written = encoder.write_all(text).and_then(|()| encoder.flush());
            written.expect("writing to memory cannot fail");
            blocks = Bytes::copy_from_slice(encoder.get_ref());
            crc.update(text);
        }
        Self { blocks, crc }
    }
}

/// One gzip member, since many HTTP clients would read only the first of several.
pub(super) fn join<'a>(parts: impl IntoIterator<Item = &'a Deflated>) -> Vec<Bytes> {
    let (mut pieces, mut crc) = (vec![Bytes::from_static(&HEADER)], Crc::new());
    for part in parts {
        pieces.push(part.blocks.clone());
        crc.combine(&part.crc);
    }
    let (sum, size) = (crc.sum().to_le_bytes(), crc.amount().to_le_bytes());
    pieces.push([&LAST_BLOCK[..], &sum, &size].concat().into());
    pieces
}
