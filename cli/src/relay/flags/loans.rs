//! Keeping the memory that slow readers hold within a budget.
//!
//! Readers share the pieces of a payload, so they cost nothing until a change replaces a piece.
//! Once such pieces fill the budget, readers that have stalled are dropped, and whoever needs a new
//! payload waits for the others to finish. A reader that makes progress is never dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::ledger::Ledger;
use super::{Format, Payload, is_small};
use crate::relay::config::Limits;
use crate::relay::tally::Count;

/// A reader shows its progress by taking a frame, which is at most this large.
const FRAME_BYTES: usize = 64 << 10;
/// How often one who waits looks for room, and for readers that have stalled.
const RECHECK: Duration = Duration::from_millis(20);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

pub(in crate::relay) struct Loans {
    environment: String,
    limits: Limits,
    ledger: Mutex<Ledger>,
    flags_queue: tokio::sync::Mutex<()>,
    pub(in crate::relay) dropped_readers: Count,
    last_warning: Mutex<Option<Instant>>,
}

impl Loans {
    pub(in crate::relay) fn new(environment: &str, limits: Limits) -> Self {
        Self {
            environment: environment.to_owned(),
            limits,
            ledger: Mutex::default(),
            flags_queue: tokio::sync::Mutex::default(),
            dropped_readers: Count::default(),
            last_warning: Mutex::default(),
        }
    }

    /// The payload as frames. Until they are all written, `hang_up` may be told to give them back.
    pub(in crate::relay) fn lend(
        self: &Arc<Self>,
        payload: Payload,
        hang_up: &Arc<Notify>,
    ) -> Lent {
        let loan = (!is_small(payload.size())).then(|| {
            let (payload, hang_up) = (payload.clone(), Arc::clone(hang_up));
            let reader = self.ledger.lock().open(payload, hang_up, Instant::now());
            let loans = Arc::clone(self);
            Arc::new(Loan { loans, reader })
        });
        Lent {
            payload,
            loan,
            next_piece: 0,
            rest: Bytes::new(),
        }
    }

    /// Whether one more reader of these bytes would hold no more memory.
    pub(in crate::relay) fn is_lent(&self, bytes: &Bytes) -> bool {
        self.ledger.lock().has_readers(bytes)
    }

    /// This payload is kept in any case, so its pieces do not count.
    pub(super) fn set_current(&self, format: Format, payload: &Payload) {
        self.ledger.lock().set_current(format, payload.clone());
    }

    /// Waits until another payload of flags may be lent.
    pub(in crate::relay) async fn room_for_flags(&self) {
        let _first = self.flags_queue.lock().await;
        self.room_within(self.limits.history_bytes).await;
    }

    /// Waits until an answer may be lent that no other caller shares. Such answers get only half of
    /// the budget, so that they do not keep flags waiting.
    pub(in crate::relay) async fn room_for_answer(&self) {
        self.room_within(self.limits.history_bytes.div_ceil(2))
            .await;
    }

    async fn room_within(&self, budget: usize) {
        while !self.ledger.lock().is_within(budget) {
            self.ledger.lock().hang_up_on_stalled(Instant::now());
            sleep(RECHECK).await;
        }
    }

    fn note_dropped_reader(&self, why: &str) {
        self.dropped_readers.up();
        let mut last_warning = self.last_warning.lock();
        if last_warning.is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS) {
            *last_warning = Some(Instant::now());
            tracing::warn!(
                environment = self.environment,
                total = self.dropped_readers.get(),
                "a caller that had stopped reading was dropped, since {why}"
            );
        }
    }
}

struct Loan {
    loans: Arc<Loans>,
    reader: u64,
}

impl Drop for Loan {
    fn drop(&mut self) {
        let loans = &self.loans;
        let Some(reader) = loans.ledger.lock().close(self.reader) else {
            return;
        };
        if reader.is_hung_up_on {
            loans.note_dropped_reader("slow readers held as much as `history_bytes` allows");
        } else if cfg!(target_os = "linux") && reader.longest_pause >= loans.limits.send_timeout {
            loans.note_dropped_reader("`send_timeout` had passed");
        }
    }
}

/// The frames of a payload that are still to be sent.
pub(in crate::relay) struct Lent {
    payload: Payload,
    loan: Option<Arc<Loan>>,
    next_piece: usize,
    rest: Bytes,
}

impl Iterator for Lent {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        if self.rest.is_empty() {
            self.rest = self.payload.pieces().get(self.next_piece)?.clone();
            self.next_piece += 1;
        }
        let bytes = self.rest.split_to(self.rest.len().min(FRAME_BYTES));
        Some(match self.loan.clone() {
            Some(loan) => Bytes::from_owner(Frame { bytes, loan }),
            None => bytes,
        })
    }
}

/// The connection drops it once the system has taken it.
struct Frame {
    bytes: Bytes,
    loan: Arc<Loan>,
}

impl AsRef<[u8]> for Frame {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        let mut ledger = self.loan.loans.ledger.lock();
        ledger.note_progress(self.loan.reader, Instant::now());
    }
}
