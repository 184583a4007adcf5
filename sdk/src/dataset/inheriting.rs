//! Taking over another client's flags.

use std::sync::{Arc, Weak};

use super::{Cached, Dataset, Freshness, Rank};
use crate::model::ChangeSet;

/// While this lives, the dataset goes on serving the flags that it had.
#[derive(Debug)]
pub(crate) struct Frozen(Weak<Dataset>);

impl Dataset {
    /// Takes the flags of `other` as a cache file's, if it is of this environment. It is frozen,
    /// since whoever moved from it to this one would otherwise go backward.
    pub(crate) fn inherit(&self, other: &Arc<Self>) -> Option<Frozen> {
        let (key, their_key) = (self.key(), other.key());
        if !key.is_sibling_of(&their_key) {
            return None;
        }
        key.expect_environment_of(&their_key);
        other.guarded.lock().freezes += 1;
        let (served, now) = (other.current(), self.clock.moment());
        let theirs = &served.provenance;
        if theirs.rank > Rank::LastResort && theirs.key.is_sibling_of(&their_key) {
            self.history.inherit(&other.history);
            let mut flags = ChangeSet::full();
            for item in served.contents.texts() {
                flags.put_text(item.kind, item.key, item.json.into());
            }
            flags.selector = theirs.basis.selector.clone();
            // The other client's stream vouches for them no longer.
            let dated = |freshness: Freshness| Freshness::dated(freshness.confirmed_at(now), now);
            let about = Cached {
                family: theirs.family.clone(),
                environment: theirs.environment.clone(),
                freshness: dated(theirs.freshness),
                heard: theirs.heard().and_then(dated),
            };
            self.restore(flags, about);
        }
        Some(Frozen(Arc::downgrade(other)))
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
