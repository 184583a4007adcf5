//! Keeping the memory that slow readers hold within a budget.
//!
//! Readers share the pieces of a payload, so they cost nothing until a change replaces a piece.
//! Once such pieces fill the budget, readers that have stalled are dropped, and whoever needs a new
//! payload waits for the others to finish. A reader that makes progress is not dropped.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::Span;

use super::readers::Readers;
use super::{Format, Payload, is_small};
use crate::relay::config::Limits;
use crate::relay::counters::Count;

/// A reader shows its progress by taking a frame, which is at most this large.
const FRAME_BYTES: usize = 64 << 10;
/// How often a waiting caller looks for room, and for readers that have stalled.
const RECHECK: Duration = Duration::from_millis(20);
const WORTH_A_WARNING: Duration = Duration::from_secs(2);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// A running SDK may exceed the budget by half, so that slow newcomers cannot delay a kill switch.
#[derive(Clone, Copy)]
pub(in crate::relay) enum Precedence {
    Newcomer,
    Running,
}

pub(in crate::relay) struct ReaderBudget {
    span: Span,
    max_bytes: usize,
    /// What the log says when the budget is used up.
    full: &'static str,
    /// A reader that has taken nothing for so long is making no progress.
    stall_timeout: Duration,
    send_timeout: Duration,
    readers: Mutex<Readers>,
    changes_queue: tokio::sync::Mutex<()>,
    pub(in crate::relay) dropped_readers: Count,
    last_warning: Mutex<Option<Instant>>,
}

impl ReaderBudget {
    /// For transfers, which a caller on a slow line would have to begin again.
    pub(in crate::relay) fn of_flags(span: &Span, limits: &Limits) -> Self {
        Self {
            span: span.clone(),
            max_bytes: limits.history_bytes,
            full: "slow readers hold as much as `history_bytes` allows",
            stall_timeout: Duration::from_secs(30),
            send_timeout: limits.send_timeout,
            readers: Mutex::default(),
            changes_queue: tokio::sync::Mutex::default(),
            dropped_readers: Count::default(),
            last_warning: Mutex::default(),
        }
    }

    /// For answers that no other caller shares, and that are of no use for long.
    pub(in crate::relay) fn of_answers(span: &Span, limits: &Limits) -> Self {
        Self {
            max_bytes: limits.history_bytes.div_ceil(2),
            stall_timeout: Duration::from_secs(3),
            ..Self::of_flags(span, limits)
        }
    }

    /// The same for browsers and phones.
    pub(in crate::relay) fn of_public_answers(span: &Span, limits: &Limits) -> Self {
        Self {
            max_bytes: limits.public_unread_bytes,
            full: "slow readers hold as much as `public_unread_bytes` allows",
            ..Self::of_answers(span, limits)
        }
    }

    /// The payload as frames. Until they are all written, `hang_up` may be notified to free them.
    pub(in crate::relay) fn frames(
        self: &Arc<Self>,
        payload: Payload,
        hang_up: &Arc<Notify>,
    ) -> PayloadFrames {
        let registration = (!is_small(payload.size())).then(|| {
            let (payload, hang_up) = (payload.clone(), Arc::clone(hang_up));
            let reader = self.readers.lock().open(payload, hang_up, Instant::now());
            let budget = Arc::clone(self);
            Arc::new(Registration { budget, reader })
        });
        PayloadFrames {
            payload,
            registration,
            next_piece: 0,
            rest: Bytes::new(),
        }
    }

    /// Whether these bytes are being read already, so that another reader would hold no more
    /// memory.
    pub(in crate::relay) fn has_readers(&self, bytes: &Bytes) -> bool {
        self.readers.lock().has_readers(bytes)
    }

    /// This payload is kept in any case, so its pieces do not count.
    pub(super) fn set_current(&self, format: Format, payload: &Payload) {
        self.readers.lock().set_current(format, payload.clone());
    }

    pub(in crate::relay) fn has_room(&self) -> bool {
        self.readers.lock().is_within(self.max_bytes)
    }

    /// Waits until there is room for another payload.
    pub(in crate::relay) async fn room(&self) {
        self.wait_until(|readers| readers.is_within(self.max_bytes))
            .await;
    }

    /// The same for all the flags. If nobody reads the last such payload, it costs nothing to replace.
    pub(super) async fn room_for_all(&self, format: Format, precedence: Precedence) {
        let max_bytes = self.max_bytes_for(precedence);
        self.wait_until(|readers| !readers.is_being_read(format) || readers.is_within(max_bytes))
            .await;
    }

    pub(in crate::relay) async fn room_for_changes(&self) {
        let _first = self.changes_queue.lock().await;
        let max_bytes = self.max_bytes_for(Precedence::Running);
        self.wait_until(|readers| readers.is_within(max_bytes))
            .await;
    }

    fn max_bytes_for(&self, precedence: Precedence) -> usize {
        match precedence {
            Precedence::Newcomer => self.max_bytes,
            Precedence::Running => self.max_bytes.saturating_add(self.max_bytes / 2),
        }
    }

    async fn wait_until(&self, has_room: impl Fn(&Readers) -> bool) {
        let began = Instant::now();
        while !has_room(&self.readers.lock()) {
            self.readers
                .lock()
                .hang_up_on_stalled(self.stall_timeout, Instant::now());
            if began.elapsed() >= WORTH_A_WARNING {
                self.warn(format_args!(
                    "callers are kept waiting, since {}",
                    self.full
                ));
            }
            sleep(RECHECK).await;
        }
    }

    fn note_dropped_reader(&self, why: &str) {
        self.dropped_readers.up();
        self.warn(format_args!(
            "a caller that had stopped reading was dropped, since {why}"
        ));
    }

    fn warn(&self, text: fmt::Arguments<'_>) {
        let mut last_warning = self.last_warning.lock();
        if last_warning.is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS) {
            *last_warning = Some(Instant::now());
            let dropped = self.dropped_readers.get();
            tracing::warn!(parent: &self.span, dropped, "{text}");
        }
    }
}

struct Registration {
    budget: Arc<ReaderBudget>,
    reader: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let budget = &self.budget;
        let Some(reader) = budget.readers.lock().close(self.reader) else {
            return;
        };
        if reader.is_hung_up_on {
            budget.note_dropped_reader(budget.full);
        } else if cfg!(target_os = "linux") && reader.longest_pause >= budget.send_timeout {
            budget.note_dropped_reader("`send_timeout` had passed");
        }
    }
}

/// The frames of a payload that are still to be sent.
pub(in crate::relay) struct PayloadFrames {
    payload: Payload,
    registration: Option<Arc<Registration>>,
    next_piece: usize,
    rest: Bytes,
}

impl Iterator for PayloadFrames {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        if self.rest.is_empty() {
            self.rest = self.payload.pieces().get(self.next_piece)?.clone();
            self.next_piece += 1;
        }
        let bytes = self.rest.split_to(self.rest.len().min(FRAME_BYTES));
        Some(match self.registration.clone() {
            Some(registration) => Bytes::from_owner(Frame {
                bytes,
                registration,
            }),
            None => bytes,
        })
    }
}

/// The connection drops a frame once the system has taken it, which shows the reader's progress.
struct Frame {
    bytes: Bytes,
    registration: Arc<Registration>,
}

impl AsRef<[u8]> for Frame {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        let mut readers = self.registration.budget.readers.lock();
        readers.note_progress(self.registration.reader, Instant::now());
    }
}
