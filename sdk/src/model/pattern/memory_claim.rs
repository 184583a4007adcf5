//! The bound on the memory of all compiled patterns in the process.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const TOTAL_BYTES: usize = 128 << 20;
/// A claim larger than [`ORDINARY_BYTES`] is granted only within this much, so that large patterns
/// cannot crowd out the others.
const SHARED_BYTES: usize = TOTAL_BYTES / 2;
pub(super) const ORDINARY_BYTES: usize = 32 << 10;

static CLAIMED: AtomicUsize = AtomicUsize::new(0);

/// Bytes that count against the bound until this is dropped.
#[derive(Debug, Default)]
pub(super) struct MemoryClaim(usize);

impl MemoryClaim {
    /// The largest new claim that would be granted now.
    pub(super) fn room() -> usize {
        let claimed = CLAIMED.load(Relaxed);
        let for_ordinary = TOTAL_BYTES.saturating_sub(claimed).min(ORDINARY_BYTES);
        SHARED_BYTES.saturating_sub(claimed).max(for_ordinary)
    }

    /// Tells whether the claim now covers `bytes`.
    pub(super) fn grow_to(&mut self, bytes: usize) -> bool {
        if bytes <= self.0 {
            return true;
        }
        let limit = match bytes {
            ..=ORDINARY_BYTES => TOTAL_BYTES,
            _ => SHARED_BYTES,
        };
        let grown = |claimed: usize| Some(claimed + bytes - self.0).filter(|sum| *sum <= limit);
        let is_granted = CLAIMED.try_update(Relaxed, Relaxed, grown).is_ok();
        if is_granted {
            self.0 = bytes;
        }
        is_granted
    }
}

impl Drop for MemoryClaim {
    fn drop(&mut self) {
        CLAIMED.fetch_sub(self.0, Relaxed);
    }
}
