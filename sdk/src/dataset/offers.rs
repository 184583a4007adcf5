//! What sources and the cache file can tell the dataset.

use std::sync::Arc;
use std::time::Duration;

use super::candidates::Candidate;
use super::update::{Touched, touched_by};
use super::{Basis, Dataset, Family, Freshness, Origin, Provenance, Rank, Supplier, Validator};
use crate::error::SourceError;
use crate::logging;
use crate::model::{ChangeSet, Contents};
use crate::runtime::Moment;
use crate::sdk_key::SdkKey;

/// After this many invalid transfers in a row, the selector itself is the suspect.
const MAX_INVALID_TRANSFERS: u32 = 3;

/// Flags that wait to be committed. Dropping them instead changes nothing.
#[derive(Clone, Debug)]
#[must_use]
pub(crate) struct Draft {
    contents: Contents,
    provenance: Provenance,
    /// `None` if they replace everything.
    touched: Option<Touched>,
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
    fn stamp(self, provenance: &mut Provenance, from: &Supplier, now: Moment) {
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
        provenance.heard = Some(heard).filter(|heard| !heard.is_unknown());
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

impl Dataset {
    /// Does the work of a source's update, which can take long.
    ///
    /// One source delivers at a time, so no other's update comes between this and its commit.
    pub(crate) fn draft(
        &self,
        changes: ChangeSet,
        from: &Supplier,
        key: &SdkKey,
    ) -> Result<Draft, SourceError> {
        let base = {
            let candidates = &self.guarded.lock().candidates;
            match changes.replaces_all {
                true => &candidates.served,
                false => candidates.base(from, key, "the client was sent only changes")?,
            }
            .contents
            .clone()
        };
        let mut draft = self.compile(&base, changes, key.clone());
        draft.provenance.family = Some(from.family.clone());
        Ok(draft)
    }

    /// About how many bytes [`draft`](Self::draft) would read.
    pub(crate) fn work_for(&self, changes: &ChangeSet) -> usize {
        let guarded = self.guarded.lock();
        changes.byte_size() + guarded.candidates.own().contents.work_beyond(changes)
    }

    /// Keeps a source's update, and serves it unless newer flags are held. Returns false for a last
    /// resort that is of no use.
    pub(crate) fn commit(&self, mut draft: Draft, from: &Supplier, receipt: Receipt) -> bool {
        let (mut guarded, now) = (self.guarded.lock(), self.clock.moment());
        let candidates = &mut guarded.candidates;
        if from.rank < candidates.own().provenance.rank {
            return false;
        }
        receipt.stamp(&mut draft.provenance, from, now);
        let base = candidates.own().revision;
        let is_new_connection = candidates.own().provenance.connection != Some(receipt.connection);
        let own = Candidate {
            contents: draft.contents,
            provenance: draft.provenance,
            revision: candidates.next_revision(),
        };
        let revisions = (base, own.revision);
        let before = candidates.served.revision;
        candidates.offer_own(own, now);
        let is_delta_served = (before, candidates.served.revision) == revisions;
        let is_set_aside = candidates.served.revision != revisions.1 && !from.is_last_resort();
        guarded.invalid_transfers = 0;
        self.publish(guarded, draft.touched.filter(|_| is_delta_served));
        if is_set_aside && is_new_connection {
            logging::warn!(source = %from.name, "the source has older flags than those that are served");
        }
        true
    }

    /// [`draft`](Self::draft) and [`commit`](Self::commit) in one, under the key now in force.
    pub(crate) fn commit_now(
        &self,
        changes: ChangeSet,
        from: &Supplier,
        freshness: Freshness,
    ) -> Result<bool, SourceError> {
        let receipt = Receipt {
            connection: 0,
            poll_interval: Duration::ZERO,
            freshness,
            heard: None,
        };
        Ok(self.commit(self.draft(changes, from, &self.key())?, from, receipt))
    }

    /// A source says that the flags which it can build on are current.
    pub(crate) fn confirm(
        &self,
        from: &Supplier,
        key: &SdkKey,
        receipt: Receipt,
    ) -> Result<(), SourceError> {
        let (mut guarded, now) = (self.guarded.lock(), self.clock.moment());
        let what = "the client was said to be current";
        let mut own = guarded.candidates.base(from, key, what)?.clone();
        receipt.stamp(&mut own.provenance, from, now);
        guarded.candidates.offer_own(own, now);
        guarded.invalid_transfers = 0;
        self.publish(guarded, None);
        Ok(())
    }

    /// Says how fresh a source's flags are, now that its stream has ended, stalled or gone on.
    pub(crate) fn set_freshness(&self, freshness: Freshness) {
        let mut guarded = self.guarded.lock();
        guarded.candidates.own_mut().provenance.freshness = freshness;
        self.publish(guarded, None);
    }

    /// What a source may resume from: nothing, unless the flags held are its family's.
    pub(crate) fn basis_for(&self, source: &Supplier, key: &SdkKey) -> Basis {
        let guarded = self.guarded.lock();
        let own = &guarded.candidates.own().provenance;
        match own.belongs_to(&source.family, key) {
            true => own.basis.clone(),
            false => Basis::default(),
        }
    }

    pub(crate) fn set_validator(&self, validator: Validator) {
        let mut guarded = self.guarded.lock();
        let own = &mut guarded.candidates.own_mut().provenance;
        // Relay Proxy's offline mode gives no selector, and one ETag whatever its flags are.
        if own.family != Some(Family::Fdv2) || own.basis.selector.is_some() {
            own.basis.validator = Some(validator);
        }
    }

    pub(crate) fn note_invalid_transfer(&self, from: &Supplier, key: &SdkKey) {
        let guarded = &mut *self.guarded.lock();
        let own = &mut guarded.candidates.own_mut().provenance;
        guarded.invalid_transfers += u32::from(own.belongs_to(&from.family, key));
        if guarded.invalid_transfers == MAX_INVALID_TRANSFERS {
            (own.basis, guarded.invalid_transfers) = (Basis::default(), 0);
        }
    }

    /// Whether an FDv1 change of this version is newer than what it would replace.
    pub(crate) fn is_newer(&self, changes: &ChangeSet, version: u64) -> bool {
        let guarded = self.guarded.lock();
        let contents = &guarded.candidates.own().contents;
        let changes = changes.changes.iter();
        let mut held = changes.filter_map(|change| contents.text_of(change.kind, &change.key));
        held.all(|held| version > held.version)
    }

    /// Whether a last resort would be kept.
    pub(crate) fn admits_last_resort(&self) -> bool {
        self.guarded.lock().candidates.own().provenance.rank <= Rank::LastResort
    }

    /// Takes the cache file's flags, unless a source has delivered any.
    pub(crate) fn restore(&self, flags: ChangeSet, about: Cached) {
        let key = self.key();
        // The file says which environment its key opens, unless that key has yet to be proven.
        if let Some(id) = about
            .environment
            .as_ref()
            .filter(|_| key.stand_in().is_none())
        {
            key.set_environment_id(id);
        }
        self.take_cached(flags, about);
    }

    pub(super) fn take_cached(&self, flags: ChangeSet, about: Cached) {
        let draft = self.compile(&Contents::default(), flags, self.key());
        let (mut guarded, now) = (self.guarded.lock(), self.clock.moment());
        let provenance = Provenance {
            rank: Rank::Cache,
            origin: Some(Origin::Cache),
            family: about.family,
            environment: about.environment,
            freshness: about.freshness.unwrap_or(Freshness::unknown(now)),
            heard: about.freshness.and(about.heard),
            seen_at: now,
            ..draft.provenance
        };
        let candidates = &mut guarded.candidates;
        if candidates.own().provenance.rank < Rank::Cache {
            let cached = Candidate {
                contents: draft.contents,
                provenance,
                revision: candidates.next_revision(),
            };
            candidates.offer_own(cached, now);
            self.publish(guarded, None);
        }
    }

    fn compile(&self, base: &Contents, mut changes: ChangeSet, key: SdkKey) -> Draft {
        let touched = (!changes.replaces_all).then(|| touched_by(&changes));
        let mut provenance = Provenance::of_nothing(key, self.started);
        provenance.basis.selector = changes.selector.take();
        let contents = base.after(changes);
        // Telling listeners what has changed takes an audit, and this is the place for long work.
        provenance.note_audit(&contents, base.has_data && !self.listeners.is_empty());
        Draft {
            contents,
            provenance,
            touched,
        }
    }
}
