//! Keeping slow readers from holding memory.
//!
//! All readers of a payload share it, so one costs nothing while its revision is the latest. After
//! that its slowest reader keeps it alive, and every change of the flags could add another.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The system takes this much at once, read or not.
const TOO_SMALL_TO_MATTER: usize = 16 << 10;

#[derive(Default)]
pub(in crate::relay) struct Loans(Mutex<Vec<Weak<Loan>>>);

struct Loan {
    payload: Bytes,
    revision: u64,
    hang_up: Arc<Notify>,
}

struct Lent(Arc<Loan>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0.payload
    }
}

impl Loans {
    /// The same bytes. Until they have all been written, `hang_up` may be told to give them back.
    pub(in crate::relay) fn lend(
        &self,
        payload: Bytes,
        revision: u64,
        hang_up: &Arc<Notify>,
    ) -> Bytes {
        if payload.len() <= TOO_SMALL_TO_MATTER {
            return payload;
        }
        let loan = Arc::new(Loan {
            payload,
            revision,
            hang_up: Arc::clone(hang_up),
        });
        let mut loans = self.0.lock();
        let count = loans.len();
        if count == loans.capacity() {
            loans.retain(|loan| loan.strong_count() > 0);
            // Or else the next loan might have to look through them all again.
            let open = loans.len();
            loans.reserve(open);
        }
        loans.push(Arc::downgrade(&loan));
        Bytes::from_owner(Lent(loan))
    }

    /// Hangs up on the readers of the oldest payloads, once newer ones have used up the `budget`.
    pub(super) fn recall(&self, latest_revision: u64, budget: usize) {
        let mut open = Vec::new();
        self.0
            .lock()
            .retain(|loan| loan.upgrade().map(|loan| open.push(loan)).is_some());
        open.retain(|loan| loan.revision < latest_revision);
        open.sort_by_key(|loan| Reverse(loan.revision));
        let (mut spared, mut bytes) = (HashSet::new(), 0);
        for loan in open {
            if bytes < budget && spared.insert(loan.payload.as_ptr()) {
                bytes += loan.payload.len();
            }
            if !spared.contains(&loan.payload.as_ptr()) {
                loan.hang_up.notify_one();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_readers_of_the_oldest_payloads_are_hung_up_on() {
        let (loans, size) = (Loans::default(), 2 * TOO_SMALL_TO_MATTER);
        let payloads = [(); 5].map(|()| Bytes::from(vec![0; size]));
        let mut readers = Vec::from_iter([0, 0, 1, 2, 2, 2, 3, 4].map(|revision| {
            let hang_up = Arc::default();
            let lent = loans.lend(payloads[revision].clone(), revision as u64, &hang_up);
            (hang_up, Some(lent))
        }));
        // This one has read it all.
        readers[0].1 = None;

        loans.recall(4, 2 * size);
        let is_dropped =
            |(hang_up, _): &(Arc<Notify>, _)| hang_up.notified().now_or_never().is_some();
        let dropped = Vec::from_iter(readers.iter().map(is_dropped));
        assert_eq!(
            dropped,
            [false, true, true, false, false, false, false, false]
        );
    }
}
