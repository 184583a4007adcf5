//! The flags that a client holds, and the one rule for which are served. No I/O.

use super::{Label, Rank, Supplier};
use crate::error::SourceError;
use crate::model::Contents;
use crate::sdk_key::SdkKey;

#[derive(Clone, Debug)]
pub(super) struct Holding {
    pub(super) contents: Contents,
    pub(super) label: Label,
    /// Tells the contents from any others that the dataset has held.
    pub(super) revision: u64,
}

#[derive(Debug)]
pub(super) struct Contenders {
    /// A source's flags, or the cache file's. They stay while a store's outrank them, since a
    /// request that names them may be under way.
    pub(super) own: Holding,
    /// A store's flags. Their contents have no data while the store is read a flag at a time.
    pub(super) stored: Option<Holding>,
}

impl Contenders {
    pub(super) fn served(&self) -> &Holding {
        let stored = self.stored.as_ref();
        let outranking = stored.filter(|stored| stored.label.rank > self.own.label.rank);
        outranking.unwrap_or(&self.own)
    }

    /// Whether flags of this rank would be kept.
    pub(super) fn admits(&self, rank: Rank) -> bool {
        rank >= self.own.label.rank
    }

    /// Keeps `holding`, unless better flags are held.
    pub(super) fn take(&mut self, holding: Holding) -> bool {
        if !self.admits(holding.label.rank) {
            return false;
        }
        match holding.label.rank {
            Rank::Store => self.stored = Some(holding),
            Rank::Live => (self.own, self.stored) = (holding, None),
            Rank::Nothing | Rank::LastResort | Rank::Cache => self.own = holding,
        }
        true
    }

    /// The flags that a delta or a confirmation is about. `what` says which of the two came.
    pub(super) fn base(
        &self,
        from: &Supplier,
        key: &SdkKey,
        what: &str,
    ) -> Result<&Holding, SourceError> {
        if self.own.label.belongs_to(&from.family, key) {
            return Ok(&self.own);
        }
        Err(SourceError::invalid_data(format_args!(
            "{what}, but it holds no full set of flags from this source"
        )))
    }
}
