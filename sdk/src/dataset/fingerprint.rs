//! A short name for a set of flags, which is the same in every process that holds them.
//!
//! It is the sum of a hash of each item. An item keeps its hash, so only those that have changed are
//! read again. A large set is hashed in the background, where it delays no update and no caller.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::model::{Contents, Snapshot, item_hash};
use crate::runtime::blocking;

/// Hashing this much text takes about a fifth of a millisecond.
const BRIEF_BYTES: usize = 32 << 10;
/// The background waits this long unless somebody asks, so that a process starts up first.
const DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Fingerprints {
    /// The flags that were last asked about, and their sum unless it is left to the background.
    last: ArcSwapOption<(Weak<Snapshot>, Option<u64>)>,
    changed: Notify,
    asked: Notify,
}

impl Fingerprints {
    /// `None` if there is no full set. Overrides do not count.
    pub(crate) fn of(&self, flags: &Arc<Snapshot>) -> Option<u64> {
        let known = self.last_of(flags).flatten();
        let sum = known.or_else(|| sum_beneath_overrides(&flags.contents, usize::MAX));
        self.last
            .store(Some(Arc::new((Arc::downgrade(flags), sum))));
        sum.filter(|_| flags.has_data())
    }

    /// Like [`of`](Self::of), but it leaves long work to the background, and gives `None` meanwhile.
    pub(crate) fn if_known(&self, flags: &Arc<Snapshot>) -> Option<u64> {
        let before = self.last.load_full();
        let sum = self.last_of(flags).unwrap_or_else(|| {
            let sum = sum_beneath_overrides(&flags.contents, BRIEF_BYTES);
            // The background may have finished in the meantime.
            let last = Some(Arc::new((Arc::downgrade(flags), sum)));
            self.last.compare_and_swap(&before, last);
            sum
        });
        if sum.is_none() {
            self.changed.notify_one();
            self.asked.notify_one();
        }
        sum.filter(|_| flags.has_data())
    }

    fn last_of(&self, flags: &Arc<Snapshot>) -> Option<Option<u64>> {
        let last = self.last.load_full()?;
        (last.0.as_ptr() == Arc::as_ptr(flags)).then_some(last.1)
    }

    pub(super) fn note_change(&self, flags: &Contents) {
        if flags.byte_size() > BRIEF_BYTES {
            self.changed.notify_one();
        }
    }

    /// Hashes the `current` flags after each change.
    pub(crate) async fn follow(self: &Arc<Self>, current: impl Fn() -> Arc<Snapshot>) {
        loop {
            self.changed.notified().await;
            let _ = timeout(DELAY, self.asked.notified()).await;
            let (this, flags) = (Arc::clone(self), current());
            blocking(move || this.of(&flags)).await;
        }
    }
}

fn sum_beneath_overrides(flags: &Contents, max_bytes: usize) -> Option<u64> {
    let sum = flags.sum_of_hashes(max_bytes)?;
    Some(flags.relay_overrides().fold(sum, |sum, item| {
        let real = item.text().original().filter(|real| !real.is_deleted);
        sum.wrapping_sub(item_hash(item.text()))
            .wrapping_add(real.map_or(0, item_hash))
    }))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::time::sleep;

    use super::*;
    use crate::model::{Item, ItemKind};

    #[test]
    fn asking_keeps_no_flag_in_memory() {
        let flag = Item::compile(ItemKind::Flag, "f", "{}");
        let flags = Arc::new(Snapshot::from_items([flag]));
        let entry = Arc::downgrade(flags.find_flag("f").unwrap());
        let fingerprints = Fingerprints::default();
        assert!(fingerprints.if_known(&flags).is_some());
        drop(flags);
        assert!(entry.upgrade().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_set_is_hashed_after_a_delay_or_as_soon_as_somebody_asks() {
        let json = format!(r#"{{"salt": "{}"}}"#, "s".repeat(BRIEF_BYTES));
        let large = || {
            Arc::new(Snapshot::from_items([Item::compile(
                ItemKind::Flag,
                "f",
                &json,
            )]))
        };
        let expected = Fingerprints::default().of(&large()).unwrap();
        for (is_asked, wait) in [(false, DELAY * 2), (true, DELAY / 2)] {
            let (fingerprints, flags) = (Arc::<Fingerprints>::default(), large());
            fingerprints.note_change(&flags.contents);
            if is_asked {
                assert_eq!(fingerprints.if_known(&flags), None);
            }
            let follow = fingerprints.follow(|| Arc::clone(&flags));
            futures_util::future::select(follow.boxed_local(), sleep(wait).boxed()).await;
            assert_eq!(fingerprints.if_known(&flags), Some(expected));
        }
    }
}
