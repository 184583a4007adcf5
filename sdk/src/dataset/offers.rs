//! What sources, the cache file and a store offer to the dataset.

use std::sync::Arc;
use std::time::Duration;

use super::feed::Touched;
use super::{Family, Freshness, Origin, Provenance, Rank, Supplier};
use crate::model::Contents;
use crate::runtime::Moment;

/// Flags that wait to be committed. Dropping them instead changes nothing.
#[derive(Clone, Debug)]
#[must_use]
pub(crate) struct Draft {
    pub(super) contents: Contents,
    pub(super) provenance: Provenance,
    /// `None` if they replace everything.
    pub(super) touched: Option<Touched>,
}

/// How a source came to deliver or confirm flags.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receipt {
    /// The same for all that one request brings.
    pub(crate) connection: u64,
    pub(crate) poll_interval: Duration,
    pub(crate) freshness: Freshness,
    /// When a relay says that it last heard from the service. Any other source has just done so.
    pub(crate) heard: Option<Freshness>,
}

impl Receipt {
    pub(super) fn stamp(self, provenance: &mut Provenance, from: &Supplier, now: Moment) {
        provenance.origin = Some(Origin::Source {
            name: Arc::clone(&from.name),
        });
        if from.is_last_resort() {
            provenance.rank = Rank::LastResort;
            return;
        }
        provenance.rank = match self.freshness.is_unknown() {
            true => Rank::LastResort,
            false => Rank::Live,
        };
        let named = provenance.key.environment_id();
        provenance.environment = named.or(provenance.environment.take());
        provenance.connection = Some(self.connection);
        provenance.poll_interval = self.poll_interval;
        provenance.freshness = self.freshness;
        let heard = self.heard.unwrap_or(Freshness::as_of(now));
        provenance.reported_heard = Some(heard).filter(|heard| !heard.is_unknown());
        provenance.seen_at = now;
    }
}

/// What the cache file says of its flags.
#[derive(Debug, Default)]
pub(crate) struct Cached {
    /// The owner of their selector.
    pub(crate) family: Option<Family>,
    pub(crate) environment: Option<Arc<String>>,
    /// `None` if the file's date is in the future.
    pub(crate) freshness: Option<Freshness>,
    pub(crate) heard: Option<Freshness>,
}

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
