//! Taking over another client's flags.

use std::sync::{Arc, Weak};

use super::{Cached, Dataset, Freshness, Rank, Served, Transition};
use crate::model::ChangeSet;

/// While this lives, the dataset goes on serving the flags that it had.
#[derive(Debug)]
pub(crate) struct Frozen(Weak<Dataset>);

impl Dataset {
    /// Takes the flags of `other` as a cache file's, if it is of this environment. It is frozen,
    /// since whoever moved from it to this one would otherwise go backward.
    pub(crate) fn inherit(&self, other: &Arc<Self>) -> Option<Frozen> {
        let (key, their_key) = (self.key(), other.key());
        if !key.shares_key_with(&their_key) {
            return None;
        }
        key.replace(&their_key);
        let (served, now) = (other.freeze(), self.clock.moment());
        let theirs = &served.provenance;
        if theirs.rank > Rank::LastResort && theirs.key.is_sibling_of(&their_key) {
            let mut flags = ChangeSet::full();
            for item in served.contents.texts() {
                flags.put_text(item.kind, item.key, item.json.into());
            }
            flags.selector = theirs.basis.selector.clone();
            let dated = |freshness: Freshness| Freshness::dated(freshness.confirmed_at(now), now);
            let about = Cached {
                family: theirs.family.clone(),
                environment: theirs.environment.clone(),
                freshness: dated(theirs.freshness),
                heard: theirs.heard().and_then(dated),
            };
            match their_key.stand_in() {
                // The flags are the stand-in's, and say nothing of another key.
                Some(_) => self.take_cached(flags, about),
                None => self.restore(flags, about),
            }
        }
        Some(Frozen(Arc::downgrade(other)))
    }

    /// Gives the flags that stay. No stream vouches for them any longer.
    fn freeze(&self) -> Arc<Served> {
        let mut guarded = self.guarded.lock();
        guarded.freezes += 1;
        let mut served = Served::clone(&self.current());
        if served.provenance.freshness == Freshness::Live {
            served.provenance.freshness = Freshness::as_of(self.clock.moment());
        }
        self.served.store(Arc::new(served));
        self.current()
    }

    /// Puts the other's history, and whatever differs in the overrides, in place of the first load.
    pub(crate) fn continue_history(&self, Frozen(other): &Frozen) {
        let Some(other) = other.upgrade() else { return };
        let [before, after] = [&*other, self].map(|it| Arc::clone(&it.current().snapshot));
        if before.has_data() != after.has_data() {
            return;
        }
        let [old, new] = [&before, &after].map(|it| it.overrides.as_deref().cloned());
        self.history.inherit(&other.history);
        self.history.note(Transition {
            changed_items: old
                .unwrap_or_default()
                .differences(&new.unwrap_or_default()),
            before,
            after,
            origin: "overrides file".into(),
            at: self.clock.moment(),
        });
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        if let Some(dataset) = self.0.upgrade() {
            let mut guarded = dataset.guarded.lock();
            guarded.freezes -= 1;
            dataset.publish(guarded, None);
        }
    }
}
