//! What readers hold in memory, and which of them have stalled.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::Notify;

use super::{Format, Payload, is_small};

#[derive(Default)]
pub(super) struct Readers {
    readers: HashMap<u64, Reader>,
    next_reader: u64,
    /// How many readers each piece has, by its address.
    pieces: foldhash::HashMap<usize, usize>,
    /// The size of those pieces.
    bytes: usize,
    /// The last full transfers, which are kept whether anyone reads them or not.
    current: HashMap<Format, Payload>,
}

pub(super) struct Reader {
    payload: Payload,
    hang_up: Arc<Notify>,
    last_progress: Instant,
    pub(super) longest_pause: Duration,
    pub(super) is_hung_up_on: bool,
}

fn address(piece: &Bytes) -> usize {
    piece.as_ptr().addr()
}

impl Readers {
    pub(super) fn open(&mut self, payload: Payload, hang_up: Arc<Notify>, now: Instant) -> u64 {
        for piece in payload.pieces() {
            let readers = self.pieces.entry(address(piece)).or_default();
            self.bytes += if *readers == 0 { piece.len() } else { 0 };
            *readers += 1;
        }
        let reader = Reader {
            payload,
            hang_up,
            last_progress: now,
            longest_pause: Duration::ZERO,
            is_hung_up_on: false,
        };
        self.next_reader += 1;
        self.readers.insert(self.next_reader, reader);
        self.next_reader
    }

    pub(super) fn note_progress(&mut self, reader: u64, now: Instant) {
        if let Some(reader) = self.readers.get_mut(&reader) {
            reader.longest_pause = reader.longest_pause.max(now - reader.last_progress);
            reader.last_progress = now;
        }
    }

    pub(super) fn close(&mut self, reader: u64) -> Option<Reader> {
        let reader = self.readers.remove(&reader)?;
        for piece in reader.payload.pieces() {
            if let Entry::Occupied(mut readers) = self.pieces.entry(address(piece)) {
                *readers.get_mut() -= 1;
                if *readers.get() == 0 {
                    readers.remove();
                    self.bytes -= piece.len();
                }
            }
        }
        Some(reader)
    }

    pub(super) fn set_current(&mut self, format: Format, payload: Payload) {
        self.current.insert(format, payload);
    }

    pub(super) fn has_readers(&self, piece: &Bytes) -> bool {
        self.pieces.contains_key(&address(piece))
    }

    /// Whether a new payload in this format would leave readers with the last one.
    pub(super) fn is_being_read(&self, format: Format) -> bool {
        let pieces = self
            .current
            .get(&format)
            .into_iter()
            .flat_map(Payload::pieces);
        !is_small(
            pieces
                .filter(|it| self.has_readers(it))
                .map(Bytes::len)
                .sum(),
        )
    }

    /// Whether what is kept only for its readers takes up less than `max_bytes`.
    pub(super) fn is_within(&self, max_bytes: usize) -> bool {
        let current = || {
            let pieces = self.current.values().flat_map(Payload::pieces);
            // The formats may have a constant piece in common.
            let mut seen = HashSet::new();
            let being_read = pieces.filter(|it| self.has_readers(it) && seen.insert(address(it)));
            being_read.map(Bytes::len).sum::<usize>()
        };
        self.bytes < max_bytes || self.bytes - current() < max_bytes
    }

    /// Spares the readers of a current payload, since dropping them would free nothing.
    pub(super) fn hang_up_on_stalled(&mut self, stall_timeout: Duration, now: Instant) {
        for reader in self.readers.values_mut() {
            let is_current = || self.current.values().any(|it| it.is(&reader.payload));
            if !reader.is_hung_up_on && now - reader.last_progress >= stall_timeout && !is_current()
            {
                reader.is_hung_up_on = true;
                reader.hang_up.notify_one();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::relay::flags::Protocol;

    const STALLED: Duration = Duration::from_secs(3);
    const PIECE: usize = 100_000;
    const FORMAT: Format = Format::Stream(Protocol::Fdv2);

    fn piece() -> Bytes {
        vec![0; PIECE].into()
    }

    #[test]
    fn a_piece_counts_once_and_only_after_it_is_replaced() {
        let (mut readers, now, shared) = (Readers::default(), Instant::now(), piece());
        let [old, new] = [(); 2].map(|()| Payload::new(vec![shared.clone(), piece()]));
        readers.set_current(FORMAT, old.clone());
        let opened = [&old, &old].map(|it| readers.open(it.clone(), Arc::default(), now));
        assert!(readers.is_within(1));

        readers.set_current(FORMAT, new.clone());
        readers.open(new, Arc::default(), now);
        for reader in opened {
            assert!(!readers.is_within(PIECE) && readers.is_within(PIECE + 1));
            readers.close(reader);
        }
        assert!(readers.is_within(1));
    }

    #[test]
    fn only_a_stalled_reader_of_a_replaced_payload_is_hung_up_on() {
        let (mut readers, start) = (Readers::default(), Instant::now());
        let [old, new] = [(); 2].map(|()| Payload::from(piece()));
        readers.set_current(FORMAT, new.clone());
        let opened = [&old, &old, &new].map(|payload| {
            let hang_up = Arc::<Notify>::default();
            (
                readers.open(payload.clone(), hang_up.clone(), start),
                hang_up,
            )
        });
        readers.note_progress(opened[0].0, start + 99 * STALLED + STALLED / 2);
        readers.hang_up_on_stalled(STALLED, start + 100 * STALLED);
        let dropped = opened.map(|(_, hang_up)| hang_up.notified().now_or_never().is_some());
        assert_eq!(dropped, [false, true, false]);
    }
}
