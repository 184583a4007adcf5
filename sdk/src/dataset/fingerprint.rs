//! A short name for a set of flags, which is the same in every process that holds them.
//!
//! It is the sum of a hash of each item. An item keeps its hash, so only those that have changed are
//! read again. Nothing is worked out until somebody asks. A caller that cannot wait leaves long work
//! to the background, which from then on keeps up with each change.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::model::{Contents, Snapshot, item_hash};
use crate::runtime::blocking;

/// Hashing this much text takes about a fifth of a millisecond.
const BRIEF_BYTES: usize = 32 << 10;
/// Each sum visits every item, so a burst of changes shares one.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(crate) struct Fingerprints {
    /// The flags that were last asked about, and their sum unless it is left to the background.
    last: ArcSwapOption<(Weak<Snapshot>, Option<u64>)>,
    is_followed: AtomicBool,
    wanted: Notify,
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
            self.is_followed.store(true, Relaxed);
            self.wanted.notify_one();
        }
        sum.filter(|_| flags.has_data())
    }

    fn last_of(&self, flags: &Arc<Snapshot>) -> Option<Option<u64>> {
        let last = self.last.load_full()?;
        (last.0.as_ptr() == Arc::as_ptr(flags)).then_some(last.1)
    }

    pub(super) fn note_change(&self) {
        if self.is_followed.load(Relaxed) {
            self.wanted.notify_one();
        }
    }

    /// Hashes the `current` flags whenever that is wanted.
    pub(crate) async fn follow(self: &Arc<Self>, current: impl Fn() -> Arc<Snapshot>) {
        loop {
            self.wanted.notified().await;
            let (this, flags) = (Arc::clone(self), current());
            blocking(move || this.of(&flags)).await;
            sleep(PAUSE).await;
        }
    }
}

/// `None` if that would read more than `budget` bytes of text.
fn sum_beneath_overrides(flags: &Contents, mut budget: usize) -> Option<u64> {
    let sum = flags.sum_of_hashes(&mut budget)?;
    flags.relay_overrides().try_fold(sum, |sum, item| {
        let item = item.text();
        budget = budget.checked_sub(2 * item.json.len())?;
        let real = item.original().filter(|real| !real.is_deleted);
        let sum = sum.wrapping_sub(item_hash(item));
        Some(sum.wrapping_add(real.map_or(0, item_hash)))
    })
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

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
    async fn large_sets_are_hashed_in_the_background_only_once_somebody_has_asked() {
        let json = format!(r#"{{"salt": "{}"}}"#, "s".repeat(BRIEF_BYTES));
        let large = || {
            Arc::new(Snapshot::from_items([Item::compile(
                ItemKind::Flag,
                "f",
                &json,
            )]))
        };
        let expected = Fingerprints::default().of(&large()).unwrap();
        let fingerprints = Arc::<Fingerprints>::default();
        let after_change = async |flags: Arc<Snapshot>| {
            fingerprints.note_change();
            let _ = timeout(PAUSE / 2, fingerprints.follow(|| Arc::clone(&flags))).await;
            fingerprints.if_known(&flags)
        };
        assert_eq!(after_change(large()).await, None);
        for _ in 0..2 {
            assert_eq!(after_change(large()).await, Some(expected));
        }
    }
}
