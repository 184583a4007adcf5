//! What sources and the cache file can tell the dataset.

use std::sync::Arc;
use std::time::SystemTime;

use super::contenders::Holding;
use super::update::{Touched, touched_by};
use super::{
    Basis, Dataset, Family, Freshness, Label, Origin, Rank, Supplier, Undecodable, Validator,
};
use crate::error::SourceError;
use crate::model::{ChangeSet, Contents};
use crate::sdk_key::SdkKey;

/// After this many invalid transfers in a row, the selector itself is the suspect.
const MAX_INVALID_TRANSFERS: u32 = 3;

/// Fewer flags than this are checked in under a millisecond, and so before they are served.
const MIN_LATE_AUDIT_BYTES: usize = 128 << 10;

/// Flags that wait to be committed. Dropping them instead changes nothing.
#[derive(Clone, Debug)]
#[must_use]
pub(crate) struct Draft {
    pub(super) contents: Contents,
    pub(super) label: Label,
    /// `None` if they replace everything.
    pub(super) touched: Option<Touched>,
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
            let contenders = &self.guarded.lock().contenders;
            match changes.replaces_all {
                true => contenders.served(),
                false => contenders.base(from, key, "the client was sent only changes")?,
            }
            .contents
            .clone()
        };
        let origin = Origin::Source {
            name: Arc::clone(&from.name),
        };
        let mut draft = self.compile(&base, changes, from.rank, origin);
        (draft.label.family, draft.label.key) = (Some(from.family.clone()), key.clone());
        Ok(draft)
    }

    /// About how many bytes [`draft`](Self::draft) would read.
    pub(crate) fn work_for(&self, changes: &ChangeSet) -> usize {
        let held = &self.guarded.lock().contenders.own.contents;
        changes.byte_size() + held.work_beyond(changes)
    }

    /// Serves a source's update, unless better flags are held. Returns whether it was kept.
    pub(crate) fn commit(&self, mut draft: Draft, freshness: Freshness) -> bool {
        if draft.label.rank == Rank::Live {
            draft.label.freshness = freshness;
            draft.label.heard_at = Some(freshness.heard_at(self.clock.moment()));
        }
        self.keep(draft)
    }

    /// [`draft`](Self::draft) and [`commit`](Self::commit) in one, under the key now in force.
    pub(crate) fn commit_now(
        &self,
        changes: ChangeSet,
        from: &Supplier,
        freshness: Freshness,
    ) -> Result<bool, SourceError> {
        Ok(self.commit(self.draft(changes, from, &self.key())?, freshness))
    }

    /// A source says that the flags which it can build on are current.
    pub(crate) fn confirm(
        &self,
        from: &Supplier,
        key: &SdkKey,
        freshness: Freshness,
    ) -> Result<(), SourceError> {
        let mut guarded = self.guarded.lock();
        let what = "the client was said to be current";
        let mut confirmed = guarded.contenders.base(from, key, what)?.clone();
        let label = &mut confirmed.label;
        (label.rank, label.freshness) = (from.rank, freshness);
        label.heard_at = Some(freshness.heard_at(self.clock.moment()));
        label.origin = Some(Origin::Source {
            name: Arc::clone(&from.name),
        });
        guarded.contenders.take(confirmed);
        guarded.invalid_transfers = 0;
        self.publish(guarded, None);
        Ok(())
    }

    /// Says how fresh a source's flags are, now that its stream has ended, stalled or gone on.
    pub(crate) fn set_freshness(&self, freshness: Freshness) {
        let mut guarded = self.guarded.lock();
        guarded.contenders.own.label.freshness = freshness;
        self.publish(guarded, None);
    }

    /// What a source may resume from: nothing, unless the flags held are its family's.
    pub(crate) fn basis_for(&self, source: &Supplier, key: &SdkKey) -> Basis {
        let label = &self.guarded.lock().contenders.own.label;
        match label.belongs_to(&source.family, key) {
            true => label.basis.clone(),
            false => Basis::default(),
        }
    }

    pub(crate) fn set_validator(&self, validator: Validator) {
        let label = &mut self.guarded.lock().contenders.own.label;
        // Relay Proxy's offline mode gives no selector, and one ETag whatever its flags are.
        if label.family != Some(Family::Fdv2) || label.basis.selector.is_some() {
            label.basis.validator = Some(validator);
        }
    }

    pub(crate) fn note_invalid_transfer(&self, from: &Supplier, key: &SdkKey) {
        let guarded = &mut *self.guarded.lock();
        let label = &mut guarded.contenders.own.label;
        guarded.invalid_transfers += u32::from(label.belongs_to(&from.family, key));
        if guarded.invalid_transfers == MAX_INVALID_TRANSFERS {
            (label.basis, guarded.invalid_transfers) = (Basis::default(), 0);
        }
    }

    /// Whether an FDv1 change of this version is newer than what it would replace.
    pub(crate) fn is_newer(&self, changes: &ChangeSet, version: u64) -> bool {
        let contents = &self.guarded.lock().contenders.own.contents;
        let changes = changes.changes.iter();
        let mut held = changes.filter_map(|change| contents.text_of(change.kind, &change.key));
        held.all(|held| version > held.version)
    }

    /// Whether flags of this rank would be kept.
    pub(crate) fn admits(&self, rank: Rank) -> bool {
        self.guarded.lock().contenders.admits(rank)
    }

    /// Takes the cache file's flags. `family` owns their selector.
    pub(crate) fn restore(&self, flags: ChangeSet, family: Option<Family>, confirmed: SystemTime) {
        let mut draft = self.compile(&Contents::default(), flags, Rank::Cache, Origin::Cache);
        draft.label.family = family;
        draft.label.freshness = Freshness::dated(confirmed, self.clock.moment());
        self.keep(draft);
    }

    pub(super) fn compile(
        &self,
        base: &Contents,
        mut changes: ChangeSet,
        rank: Rank,
        origin: Origin,
    ) -> Draft {
        let touched = (!changes.replaces_all).then(|| touched_by(&changes));
        let mut label = Label::of_nothing(self.key(), self.started);
        (label.rank, label.origin) = (rank, Some(origin));
        label.basis.selector = changes.selector.take();
        let contents = base.after(changes);
        // Telling listeners what has changed takes an audit, and this is the place for long work.
        let is_needed = base.has_data && !self.listeners.is_empty();
        if is_needed || contents.is_audited() || contents.byte_size() < MIN_LATE_AUDIT_BYTES {
            label.undecodable = Undecodable::list(&contents);
        } else {
            label.awaits_audit = true;
        }
        Draft {
            contents,
            label,
            touched,
        }
    }

    pub(super) fn keep(&self, draft: Draft) -> bool {
        let mut guarded = self.guarded.lock();
        guarded.revisions += 1;
        let holding = Holding {
            contents: draft.contents,
            label: draft.label,
            revision: guarded.revisions,
        };
        let is_from_source = holding.label.rank != Rank::Store;
        if !guarded.contenders.take(holding) {
            return false;
        }
        if is_from_source {
            guarded.invalid_transfers = 0;
        }
        self.publish(guarded, draft.touched);
        true
    }
}
