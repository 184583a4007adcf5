//! What a store can tell the dataset.

use super::{Dataset, Draft, Freshness, Origin, Rank};
use crate::model::{ChangeSet, Contents};

impl Draft {
    pub(crate) fn contents(&self) -> &Contents {
        &self.contents
    }

    /// For changes to flags that were never served, which subscribers cannot build on.
    pub(crate) fn replacing_all(mut self, replaces_all: bool) -> Self {
        self.touched.take_if(|_| replaces_all);
        self
    }
}

impl Dataset {
    /// Does the work of what a store holds, or of changes to `base`, which can take long.
    pub(crate) fn draft_store(&self, base: &Contents, flags: ChangeSet) -> Draft {
        self.compile(base, flags, Rank::Store, Origin::Store)
    }

    /// Serves a store's flags, unless better ones are held. `confirmed` is `None` if nothing new is
    /// known of their age.
    pub(crate) fn commit_store(&self, mut draft: Draft, confirmed: Option<Freshness>) {
        let served = self.current();
        if served.label.rank == Rank::Store
            && served.has_data()
            && served.contents.differences(&draft.contents).is_empty()
        {
            self.note_store(confirmed);
        } else {
            draft.label.freshness = confirmed.unwrap_or(served.label.freshness);
            self.keep(draft);
        }
    }

    /// Notes that a store has flags. Returns whether they are the ones served, which they are not
    /// until they have been [committed](Self::commit_store) if there are others to take the place of.
    pub(crate) fn note_store(&self, confirmed: Option<Freshness>) -> bool {
        let mut guarded = self.guarded.lock();
        let mut stored = guarded.contenders.served().clone();
        let hides_others = guarded.contenders.own.contents.has_data && !stored.contents.has_data;
        if hides_others || !matches!(stored.label.rank, Rank::Nothing | Rank::Store) {
            return false;
        }
        (stored.label.rank, stored.label.origin) = (Rank::Store, Some(Origin::Store));
        stored.label.freshness = confirmed.unwrap_or(stored.label.freshness);
        guarded.contenders.take(stored);
        self.publish(guarded, None);
        true
    }
}
