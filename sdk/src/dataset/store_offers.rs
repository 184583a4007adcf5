//! What a store can tell the dataset.

use super::{Dataset, Freshness, Origin, Rank};
use crate::model::ChangeSet;

impl Dataset {
    /// Takes everything that a store holds, which can take long. `confirmed` is `None` if the
    /// store cannot say how old its flags are.
    pub(crate) fn load_store(&self, flags: ChangeSet, confirmed: Option<Freshness>) {
        let served = self.current();
        let mut draft = self.compile(&served.contents, flags, Rank::Store, Origin::Store);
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
    /// until they have been [loaded](Self::load_store) if there are others to take the place of.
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
