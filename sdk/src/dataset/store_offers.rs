//! What a store can tell the dataset, and when the dataset wants to hear it.

use std::sync::Arc;
use std::time::Duration;

use super::candidates::Candidate;
use super::{Dataset, Freshness, Origin, Provenance, Rank};
use crate::error::{SourceError, SourceErrorKind};
use crate::model::Contents;
use crate::runtime::Moment;

/// However short the cache time, a stream has this long to reconnect, and a poll to be answered.
const MIN_STORE_DELAY: Duration = Duration::from_secs(1);

/// A whole set of flags from a store.
#[derive(Clone, Debug)]
pub(crate) struct StoredCopy {
    pub(crate) contents: Contents,
    pub(crate) freshness: Freshness,
    /// `None` unless the store's record dates these flags.
    pub(crate) heard: Option<Freshness>,
    /// When the store was first found to have them.
    pub(crate) seen_at: Moment,
    pub(crate) environment: Option<Arc<String>>,
}

impl Dataset {
    /// How long until a store should be read: at once unless a source's flags are served, and
    /// otherwise when they are staler than a cache time and a poll interval.
    pub(crate) fn time_until_store_is_wanted(&self, cache_time: Duration) -> Option<Duration> {
        time_until_wanted(&self.load().provenance, cache_time, self.clock.moment())
    }

    /// Fails if a store that names this environment is not this client's.
    pub(crate) fn check_store(&self, environment: Option<&str>) -> Result<(), SourceError> {
        match environment.zip(self.key().environment_id()) {
            Some((theirs, ours)) if theirs != *ours => Err(SourceError::new(
                SourceErrorKind::StoreError,
                format_args!("it has the flags of the environment {theirs:?}, and not {ours:?}"),
            )),
            _ => Ok(()),
        }
    }

    /// Serves a store's flags, unless newer ones are held. With no sources, none are newer.
    pub(crate) fn offer_stored(&self, copy: StoredCopy, cache_time: Duration, has_sources: bool) {
        let mut provenance = Provenance {
            rank: Rank::Store,
            origin: Some(Origin::Store),
            environment: copy.environment,
            freshness: copy.freshness,
            heard: copy.heard,
            ..Provenance::of_nothing(self.key(), copy.seen_at)
        };
        provenance.note_audit(&copy.contents, false);
        let (mut guarded, now) = (self.guarded.lock(), self.clock.moment());
        let candidates = &mut guarded.candidates;
        let served = &candidates.served.provenance;
        if time_until_wanted(served, cache_time, now) != Some(Duration::ZERO) {
            return;
        }
        // A store that names no environment is taken for that of the flags that are served.
        provenance.key = served.key.clone();
        let stored = Candidate {
            contents: copy.contents,
            provenance,
            revision: candidates.next_revision(),
        };
        let touched = candidates.offer_stored(stored, !has_sources, now);
        self.publish(guarded, touched);
    }
}

fn time_until_wanted(served: &Provenance, cache_time: Duration, now: Moment) -> Option<Duration> {
    match (served.rank, served.freshness) {
        (Rank::Live, Freshness::Live) => None,
        (Rank::Live, freshness) => {
            let delay = cache_time
                .max(MIN_STORE_DELAY)
                .saturating_add(served.poll_interval);
            Some(delay.saturating_sub(freshness.age(now)))
        }
        _ => Some(Duration::ZERO),
    }
}
