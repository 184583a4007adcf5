//! Gzip, put together from parts that were each compressed alone.

use bytes::Bytes;
use flate2::{Compress, Compression, Crc, FlushCompress};

/// Deflate, with no name and no time, from an unknown system (RFC 1952).
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// How the empty block ends that a flush writes.
const FLUSHED: [u8; 4] = [0, 0, 0xff, 0xff];
/// An empty block that is marked as the last (RFC 1951).
const LAST_BLOCK: [u8; 2] = [3, 0];

/// Blocks that end on a whole byte and refer to nothing before them, so any others can follow.
pub(super) struct Deflated {
    blocks: Bytes,
    crc: Crc,
}

impl Deflated {
    pub(super) fn of(text: &[u8]) -> Self {
        let mut deflate = Compress::new(Compression::default(), false);
        let mut blocks = Vec::new();
        // A flush that runs out of room stops early and does not say so, but its end is missing.
        while deflate.total_in() < text.len() as u64
            || !(text.is_empty() || blocks.ends_with(&FLUSHED))
        {
            let rest = &text[deflate.total_in() as usize..];
            blocks.reserve(rest.len() + 1024);
            let status = deflate.compress_vec(rest, &mut blocks, FlushCompress::Sync);
            status.expect("any bytes can be compressed");
        }
        let mut crc = Crc::new();
        crc.update(text);
        Self {
            blocks: Bytes::copy_from_slice(&blocks),
            crc,
        }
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

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::read::GzDecoder;

    use super::*;

    #[test]
    fn parts_that_compress_badly_come_out_whole_at_every_size() {
        let mut random = fastrand::Rng::with_seed(1);
        let text = Vec::from_iter((0..90_000).map(|_| random.digit(16) as u8));
        let end = Deflated::of(b"end");
        // Each step is shorter than the longest match, which the compressor holds back.
        for size in [0, 1].into_iter().chain((50_000..text.len()).step_by(200)) {
            let parts = [&Deflated::of(&text[..size]), &end];
            let (joined, mut plain) = (join(parts).concat(), Vec::new());
            let read = GzDecoder::new(&*joined).read_to_end(&mut plain);
            assert!(
                read.is_ok() && plain == [&text[..size], b"end"].concat(),
                "{size}"
            );
        }
    }
}
